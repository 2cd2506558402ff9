"""What a field or a schema makes of some rows, as figures, as text and as a page."""

from .survey import report

__all__ = ["report"]
