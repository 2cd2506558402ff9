"""Other tools' saved fields and vocabularies as ours, without running anything from the file."""

from .entry import convert

__all__ = ["convert"]
