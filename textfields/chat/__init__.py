"""Conversations as ids and a loss mask, through a model's own chat template.

A chat template is a program, so `ChatField` is registered only when this module is imported. A
process that does not import it runs no template, whatever it loads.
"""

from .._arrays.outputs import PaddedChat
from ._field import ChatField

__all__ = ["ChatField", "PaddedChat"]
