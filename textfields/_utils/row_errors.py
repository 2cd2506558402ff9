"""Saying which value is wrong, where it is, and why."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from .errors import DataError, MissingPackageError, TextFieldsError, UsageError, describe, excerpt

T = TypeVar("T")
Where = Callable[[int], str]

DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN or pandas' NA."""
    is_nan = "float" in type(value).__name__ and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def wrong_value(value: object, expected: str, fix: str = "") -> DataError:
    """The error for a value of the wrong type, with the fix that its type suggests."""
    if is_missing(value):
        fix = " The value is missing: fill it in or drop the row. (pandas reads 'NA' as NaN unless "
        fix += "keep_default_na=False.)"
    elif isinstance(value, bytes):
        fix = " Decode bytes first."
    elif isinstance(value, tuple | Mapping):
        fix += (
            " For whole rows, use a schema:\n\n    schema = Schema(text=field, label=LabelField())\n"
            "    schema.build_vocab(rows)\n    DataLoader(rows, collate_fn=schema.collator())"
        )
    return DataError(f"expected {expected}; got {type(value).__name__} {excerpt(value)}.{fix}")


def in_batch(values: Sequence[Any]) -> Where:
    """Places for values that come with no row numbers."""
    return lambda index: f"item {index} of the batch ({excerpt(values[index])})"


def with_row_context(
    work: Callable[[Sequence[Any]], T],
    values: Sequence[Any],
    where: Where | None = None,
    column: object = None,
) -> T:
    """`work(values)`, but an error names the row at fault."""
    try:
        return work(values)
    except Exception as error:
        raise find_bad_row(error, work, values, where or in_batch(values), column) from (
            error.__cause__ or _foreign(error)
        )


def find_bad_row(
    error: Exception,
    work: Callable[[Sequence[Any]], object],
    values: Sequence[Any],
    where: Where,
    column: object = None,
) -> Exception:
    """Find the row behind `error` by trying each, so that the fast path need not keep track.

    Each is tried beside the first, because some faults lie in how two rows differ.
    """
    named = [] if column is None else [f"column {excerpt(column)}"]
    if isinstance(error, UsageError | MissingPackageError):
        return type(error)(": ".join([*named, str(error)]))
    place = f"{where(0)} or a row after it" if len(values) else "an empty batch"
    for index in range(len(values)):
        try:
            work([values[0], values[index]] if index else [values[0]])
        except Exception as own:
            place, error = where(index), own
            break
    cause = error if isinstance(error, TextFieldsError) else f"the field raised {describe(error)}."
    return DataError(f"{', '.join([place, *named])}: {cause}")


def _foreign(error: Exception) -> Exception | None:
    return None if isinstance(error, TextFieldsError) else error
