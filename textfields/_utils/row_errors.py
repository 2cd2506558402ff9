"""Errors for bad values, and finding the row that a bad value is in."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from .errors import (
    DataError,
    MissingPackageError,
    StepDiffersError,
    TextFieldsError,
    UsageError,
    add_place,
    describe,
    excerpt,
    listing,
)

T = TypeVar("T")
Where = Callable[[int], str]

DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_USE_A_SCHEMA = (
    "For whole rows, use a schema:\n\n    schema = Schema(text=field, label=LabelField())\n"
    "    schema.build_vocab(rows)\n    DataLoader(rows, collate_fn=schema.collator())"
)
_SEVERAL_COLUMNS = (
    'A field that reads several columns gets a tuple of their values. For one text, use join=" "; '
    "for a pair, SubwordField(pairs=True); for numbers, ArrayField; or give each column a field."
)


def is_missing(value: object) -> bool:
    """Whether a value is None, NaN or pandas' NA."""
    is_nan = "float" in type(value).__name__ and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def wrong_value(value: object, expected: str, hint: str = "", *, if_missing: str = "") -> DataError:
    """The error for a value of the wrong type. Some types have a better hint than the given one.

    `if_missing` is the option with which the field would take a missing value, if it has one.
    """
    if is_missing(value):
        option = if_missing and f", or give the field {if_missing}"
        hint = (
            f"The value is missing: fill it in or drop the row{option}. (pandas reads 'NA' as NaN "
            "unless keep_default_na=False.)"
        )
    elif isinstance(value, bytes):
        hint = "Decode bytes first."
    more = _USE_A_SCHEMA if isinstance(value, tuple | Mapping) else ""
    return DataError(
        f"expected {expected}; got {type(value).__name__} {excerpt(value)}.",
        hint=f"{hint} {more}".strip(),
    )


def in_batch(values: Sequence[Any]) -> Where:
    """Name each value by its index in the batch, for values that have no row number."""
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
        cause = error.__cause__ or (None if isinstance(error, TextFieldsError) else error)
        raise find_bad_row(error, work, values, where or in_batch(values), column) from cause


def find_bad_row(
    error: Exception,
    work: Callable[[Sequence[Any]], object],
    values: Sequence[Any],
    where: Where,
    column: object = None,
) -> Exception:
    """Find the row behind `error` by trying each, so that the fast path need not keep track.

    Each is tried together with the first, because some errors arise only when two rows differ.
    """
    named = [] if column is None else [_name_column(column)]
    if isinstance(error, UsageError | MissingPackageError | StepDiffersError):
        return add_place(error, named[0]) if named else copy.copy(error)
    place = f"{where(0)} or a row after it" if len(values) else "an empty batch"
    for index in range(len(values)):
        try:
            work([values[0], values[index]] if index else [values[0]])
        except Exception as own:
            place = where(index)
            error = _advise_in_schema(own, values[index]) if named else own
            break
    if not isinstance(error, TextFieldsError):
        error = DataError(f"the field raised {describe(error)}.")
    return add_place(error, ", ".join([place, *named]), DataError)


def _name_column(column: object) -> str:
    """Name a column, or all that a field reads, since the fault may be in any of them."""
    return (
        f"columns {listing(column)}" if isinstance(column, tuple) else f"column {excerpt(column)}"
    )


def _advise_in_schema(error: Exception, value: object) -> Exception:
    """Replace the advice to use a schema, for a field that is in one already."""
    if not isinstance(error, DataError) or not error.hint.endswith(_USE_A_SCHEMA):
        return error
    more = _SEVERAL_COLUMNS if isinstance(value, tuple) else ""
    hint = f"{error.hint.removesuffix(_USE_A_SCHEMA)}{more}".strip()
    return DataError(error.reason, place=error.place, hint=hint)
