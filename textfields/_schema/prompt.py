"""`Prompt`: a text that a schema makes of a row's columns."""

import numbers
import string
from collections.abc import Sequence
from typing import Any

from .._data.columns import Key
from .._fields.base import BaseField
from .._fields.wrapper import unwrap
from .._steps.text_input import MISSING_HINT
from .._utils.errors import DataError, UsageError, excerpt, listing
from .._utils.pickling import pickle_as_public
from .._utils.row_errors import is_missing, wrong_value


@pickle_as_public
class Prompt:
    """A text with places for a row's cells. In a `Schema`, it stands where a column's name does.

    It is saved with the schema and is part of its fingerprint, so serving cannot use another. Cells
    are texts or integers, and are never read as a template. One that would add a special token raises.

    Args:
        text: The text, with `{column}` where a cell goes. `{{` and `}}` are plain braces.

    >>> from textfields import Field, Schema
    >>> schema = Schema(query=(Prompt("query: {question}"), Field()))
    >>> schema.build_vocab([{"question": "why"}])
    >>> schema["query"].decode(schema.process([{"question": "why"}])["query"])
    ['query: why']
    """

    def __init__(self, text: str) -> None:
        fix = "Write {column} where a cell goes, and {{ or }} for a plain brace."
        try:
            pieces = list(string.Formatter().parse(text))
        except (TypeError, ValueError):
            raise UsageError(f"{excerpt(text)} is not the text of a Prompt. {fix}") from None
        for _, name, spec, conversion in pieces:
            if name is not None and (not name or "[" in name or spec or conversion):
                raise UsageError(f"A Prompt's place {excerpt(name)} is not plain. {fix}")
        self._text, self._columns = text, tuple(n for _, n, _, _ in pieces if n is not None)
        self._format = "".join(
            plain.replace("%", "%%") + ("%s" if name else "") for plain, name, _, _ in pieces
        )
        if not self._columns:
            raise UsageError(f"{self!r} reads no column. Is it an f-string by mistake? {fix}")

    @property
    def text(self) -> str:
        """The text as it was given."""
        return self._text

    @property
    def columns(self) -> tuple[str, ...]:
        """The column of each place, in order."""
        return self._columns

    def __repr__(self) -> str:
        return f"Prompt({self._text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prompt) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Prompt, (self._text,)

    def _fill(self, field: BaseField, rows: Sequence[Sequence[Any]]) -> list[str]:
        """The text that `field` gets for each row, which has a cell for each place."""
        field = unwrap(field)
        texts = [self._format % tuple(_to_text(cell, field) for cell in row) for row in rows]
        alone = self._format % (("x",) * len(self._columns))
        spelled = getattr(field, "_list_spelled", lambda texts: None)([alone, *texts])
        if spelled and len(most := max(spelled, key=len)) > len(spelled[0]):
            raise DataError(
                "a cell spells a special token, which only the Prompt's own text may do. That has "
                f"{listing(spelled[0])}, and this row {listing(most)}. Remove it from the cell."
            )
        return texts


Source = Key | Prompt
Sources = Source | tuple[Source, ...]  # several give a field tuples, such as pairs of texts


def _to_text(cell: object, field: BaseField) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, numbers.Integral) and not isinstance(cell, bool):
        return str(cell)
    if is_missing(cell) and isinstance(filler := getattr(field, "missing", None), str):
        return filler
    raise wrong_value(
        cell,
        "a text or an integer for a Prompt",
        "Other values have several spellings, so give the one that you mean as a text.",
        if_missing=MISSING_HINT if hasattr(field, "missing") else "",
    )


def sources_to_json(sources: Sources) -> Any:
    """What an output reads, as it is saved, and as a config writes it."""
    if isinstance(sources, tuple):
        return list(map(sources_to_json, sources))
    return {"prompt": sources.text} if isinstance(sources, Prompt) else sources


def sources_from_json(value: Any) -> Any:
    """What `sources_to_json` was given. Anything else is left for the schema to refuse."""
    if isinstance(value, list):
        return [v if isinstance(v, list) else sources_from_json(v) for v in value]
    is_prompt = isinstance(value, dict) and value.keys() == {"prompt"}
    return Prompt(value["prompt"]) if is_prompt else value
