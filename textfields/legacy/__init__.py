"""torchtext's interfaces on today's torch, for old programs and the files that they saved.

from textfields.legacy import data, datasets, vocab  # or install("0.6"), then import torchtext
"""

from .._utils.optional import HAS_TORCH
from ._convert import convert
from ._install import install

if HAS_TORCH:  # importing them also lets plain torch.load rebuild their objects
    from . import data, datasets, v018, vocab

__all__ = ["convert", "data", "datasets", "install", "v018", "vocab"]
