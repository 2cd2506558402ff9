"""A raw value as one text: `missing=` fills it in, and `join=` makes one of several."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.strings import Strings
from .._utils.checks import check_optional_str
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.row_errors import is_missing, wrong_value

MISSING_HINT = 'missing=""'


class TextInput:
    """The first stage of every text field. What it gives passes through it again unchanged."""

    def __init__(self, missing: Any = None, join: Any = None, *, is_split: bool = False) -> None:
        """With `is_split`, values are lists of tokens, and so is `missing`."""
        self.join = check_optional_str("join", join)
        if is_split and join is not None:
            raise UsageError("makes one text, so it needs a tokenize step.", option="join")
        if not is_split or missing is None:
            self.missing: str | tuple[str, ...] | None = check_optional_str("missing", missing)
        elif isinstance(missing, list | tuple) and all(isinstance(t, str) for t in missing):
            self.missing = tuple(missing)
        else:
            raise UsageError(
                f"must be a list of tokens, such as [], as the values are; got {excerpt(missing)}.",
                option="missing",
            )

    def read(self, values: Sequence[Any]) -> Sequence[Any]:
        """Fill in and join `values`. Any other value is left for the field to take or refuse."""
        if (self.missing is None and self.join is None) or type(values) is Strings:
            return values
        return [value if type(value) is str else self._read_one(value) for value in values]

    def _read_one(self, value: Any) -> Any:
        parts = value.tolist() if isinstance(value, np.ndarray) else value
        if self.join is None or not isinstance(parts, list | tuple):
            return self._fill(value)
        texts = list(map(self._fill, parts))
        for text in texts:
            if not isinstance(text, str):
                raise wrong_value(text, "only texts to join", if_missing=MISSING_HINT)
        return self.join.join(texts)

    def _fill(self, value: Any) -> Any:
        return self.missing if self.missing is not None and is_missing(value) else value


def not_one_text(value: object, hint: str = "") -> DataError:
    """The error for a value where a text is expected, with the option that would take it."""
    if isinstance(value, tuple) and all(isinstance(v, str) or is_missing(v) for v in value):
        hint += ' To make one text of several, give the field join=" ".'
    return wrong_value(value, "one text", hint, if_missing=MISSING_HINT)
