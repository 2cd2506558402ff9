"""Picking a schema's columns out of rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._utils.errors import DataError, add_place, excerpt, listing
from .._utils.row_errors import Where
from .rows import no_such_column

Key = str | int
Source = Key | tuple[Key, ...]  # several columns give a field tuples, such as pairs of texts

_OTHER_COLUMNS = (
    'To read another column, write Schema(name=("column", field)); to do without one, pass '
    "only=[...]; for bare values, call schema[name].process. A file with no header needs columns=."
)


def pick_columns(
    rows: Sequence[Any], wanted: Sequence[Key], order: Sequence[Key], where: Where
) -> dict[Key, list[Any]]:
    """The `wanted` columns of mappings, or of tuples that hold the columns of `order`."""
    if set(map(type, rows)) <= {dict}:
        try:
            return {key: [row[key] for row in rows] for key in wanted}
        except KeyError:
            pass
    columns: dict[Key, list[Any]] = {key: [] for key in wanted}
    for index, row in enumerate(rows):
        try:
            cells = _cells(row, wanted, order)
            for key in wanted:
                if key not in cells:
                    raise DataError(
                        no_such_column(key, list(cells)),
                        hint=_OTHER_COLUMNS,
                        cli_hint="To encode without an output, name the others with --only.",
                    )
                columns[key].append(cells[key])
        except DataError as error:
            raise add_place(error, where(index)) from None
    return columns


def _cells(row: Any, wanted: Sequence[Key], order: Sequence[Key]) -> Mapping[Any, Any]:
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "to_dict"):  # a row of a DataFrame
        return dict(row.to_dict())
    if not isinstance(row, tuple | list):
        raise DataError(
            f"a row must be a mapping or a tuple; got {excerpt(row)}. Write it as "
            f"{{{excerpt(order[0])}: ...}}, or use one field without a schema."
        )
    if set(wanted) <= set(getattr(row, "_fields", ())):
        return dict(zip(row._fields, row, strict=True))  # type: ignore[union-attr]
    if all(isinstance(key, int) for key in wanted):
        return dict(enumerate(row))
    distinct = list(dict.fromkeys(order))
    for keys in (distinct, [key for key in distinct if key in wanted]):
        if len(row) == len(keys):
            return dict(zip(keys, row, strict=True))
    raise DataError(
        f"the row has {len(row)} values, and the schema reads {len(distinct)} columns: "
        f"{listing(distinct)}. Give one value for each, in that order, or use mappings."
    )
