"""Statistics on how a field or a schema encodes some rows, as JSON, as text and as HTML."""

from .survey import Report, report

__all__ = ["Report", "report"]
