"""What entities and answers share: reading the spans in a user's data."""

import numbers
from collections.abc import Sequence

from .._utils.errors import DataError, excerpt


def is_offset(value: object) -> bool:
    """Whether a value is a whole number. pandas and NumPy turn many into floats."""
    return isinstance(value, numbers.Integral) or (
        isinstance(value, numbers.Real) and float(value).is_integer()
    )


def check_span_text(stated: object, found: str | Sequence[str], start: int) -> None:
    """Refuse a span that states another text than the characters or words that it covers."""
    found = found if isinstance(found, str) else " ".join(found)
    if isinstance(stated, str) and "".join(stated.split()) != "".join(found.split()):
        raise DataError(
            f"the span's text is {excerpt(stated)}, and the text at {start} is {excerpt(found)}.",
            hint="Offsets count Python's characters. Convert any that count bytes, or UTF-16 units "
            "as those from JavaScript and Java do, in which an emoji is two.",
        )
