"""Converting other tools' saved fields and vocabularies, without running code from the file."""

from .entry import convert

__all__ = ["convert"]
