"""The one place that picks columns out of rows, for schemas, reports, `column` and `split`."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._utils.errors import DataError, add_place, excerpt, listing, printable
from .._utils.row_errors import Where
from .rows import Rows, no_such_column

Key = str | int

_OTHER_COLUMNS = (
    'To read another column, write Schema(name=("column", field)); to do without one, pass '
    "only=[...]; for bare values, call schema[name].process. A file with no header needs columns=."
)


def fetch_columns(
    rows: Rows,
    indices: Sequence[int],
    wanted: Sequence[Key],
    order: Sequence[Key] = (),
    optional: Sequence[str] = (),
    *,
    missing_ok: bool = False,
) -> Mapping[Key, Sequence[Any]]:
    """Return the `wanted` columns at `indices`, without building whole rows if that is possible.

    `order` and `optional` are as in `pick_columns`. With `missing_ok`, a mapping that lacks any
    column gives None.
    """
    if (columns := fetch_stored_columns(rows, indices, wanted)) is not None:
        return columns
    whole = rows._fetch(indices)
    if missing_ok and all(isinstance(row, Mapping) for row in whole):
        columns = {}
        for key in wanted:  # one at a time, since a reader also matches a name in another case
            found = fetch_stored_columns(rows, indices, [key])
            columns |= found or {key: [row.get(_match_key(row, key)) for row in whole]}
        return columns
    return pick_columns(whole, wanted, order, lambda at: rows._where(indices[at]), optional)


def fetch_stored_columns(
    rows: Rows, indices: Sequence[int], wanted: Sequence[Key]
) -> dict[Key, Sequence[Any]] | None:
    """Return the `wanted` columns if `rows` can read them directly, else None."""
    names = [key for key in wanted if isinstance(key, str)]
    columns = rows._fetch_columns(indices, names) if len(names) == len(wanted) else None
    return None if columns is None else dict(zip(wanted, columns, strict=True))


def pick_columns(
    rows: Sequence[Any],
    wanted: Sequence[Key],
    order: Sequence[Key],
    where: Where,
    optional: Sequence[str] = (),
) -> dict[Key, list[Any]]:
    """Return the `wanted` columns of rows that are in memory.

    `order` lists all the columns of a schema, and so names the values of a plain tuple. Without a
    schema it is empty: one column is wanted, and a plain tuple has only positions. Those of `wanted`
    that are `optional` give None in a row that lacks them.
    """
    if optional:
        needed = [key for key in wanted if key not in optional]
        picked = pick_columns(rows, needed, order, where)
        named = [r if isinstance(r, Mapping) else _to_mapping(r, needed, order) for r in rows]
        return picked | {key: [row.get(_match_key(row, key)) for row in named] for key in optional}
    kinds, keys = set(map(type, rows)), wanted
    if kinds == {str} and len(set(order)) == 1:
        return {key: list(rows) for key in wanted}
    is_plain = kinds <= ({dict} if order else {dict, tuple, list})
    if not order and len(kinds) == 1 and isinstance(rows[0], tuple):  # perhaps named tuples
        fields = getattr(rows[0], "_fields", ())
        is_plain, keys = True, [fields.index(key) if key in fields else key for key in wanted]
    if is_plain and (found := index_columns(rows, keys)) is not None:
        return dict(zip(wanted, found, strict=True))
    columns: dict[Key, list[Any]] = {key: [] for key in wanted}
    for index, row in enumerate(rows):
        try:
            cells = row if isinstance(row, Mapping) else _to_mapping(row, wanted, order)
            for key in wanted:
                if (own := _match_key(cells, key)) not in cells:
                    raise _no_column_error(cells, key, bool(order))
                columns[key].append(cells[own])
        except DataError as error:
            raise add_place(error, where(index)) from None
    return columns


def index_columns(rows: Sequence[Any], keys: Sequence[Key]) -> list[list[Any]] | None:
    """Return `row[key]` for each key and row, or None if any lookup fails. This is the fast path."""
    try:
        return [[row[key] for row in rows] for key in keys]
    except (LookupError, TypeError):
        return None


def find_positions(names: Sequence[str], header: Sequence[str]) -> list[int] | None:
    """Return the position of each name in a file's header, or None if one is missing.

    A name also matches in another case, if only one column does.
    """
    positions = []
    for name in names:
        if name in header:
            matches = [header.index(name)]
        else:
            folded = name.strip().casefold()
            matches = [at for at, known in enumerate(header) if known.casefold() == folded]
        if not name or len(matches) != 1:
            return None
        positions += matches
    return positions


def _match_key(row: Mapping[Any, Any], key: Key) -> Key:
    """`key` as the row spells it, by the rule that readers apply to a header."""
    if key in row or not isinstance(key, str):
        return key
    names = [name for name in row if isinstance(name, str)]
    positions = find_positions([key], names)
    return names[positions[0]] if positions else key


def _no_column_error(row: Mapping[Any, Any], key: Key, is_schema: bool) -> DataError:
    hint = _OTHER_COLUMNS if is_schema else ""
    if any(isinstance(value, str) and value.strip() == key for value in row.values()):
        hint = "This row holds that name. If it is the header, give the number of lines above it as skip=."
    elif path := _find_in_lists(row, key):
        hint = (
            f"It lies deeper, in the objects of the list {printable('[].'.join(path))}. A file that "
            "is one JSON document is not JSON Lines: use json.load, and pass a list of rows."
        )
    return DataError(no_such_column(key, list(row)), hint=hint)


def _find_in_lists(row: Mapping[Any, Any], key: Key, depth: int = 4) -> list[str]:
    """The names of the nested lists that lead to objects with this key, if there are any."""
    for name, value in row.items() if depth else ():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            rest = [] if key in value[0] else _find_in_lists(value[0], key, depth - 1)
            if rest or key in value[0]:
                return [str(name)[:60], *rest]
    return []


def _to_mapping(row: Any, wanted: Sequence[Key], order: Sequence[Key]) -> Mapping[Any, Any]:
    if not order:
        (key,) = wanted
        if isinstance(row, tuple | list):
            if isinstance(key, int) and -len(row) <= key < len(row):
                return {key: row[key]}
            if key in getattr(row, "_fields", ()):
                return {key: getattr(row, str(key))}
        raise DataError(
            f"{excerpt(row)} has no column {excerpt(key)}. "
            "Mappings have columns by name, and tuples by position."
        )
    if isinstance(row, str) and len(set(order)) == 1:
        return {order[0]: row}
    if isinstance(row, Rows):
        raise DataError("this row is a whole dataset. Pass one, or join them with ConcatDataset.")
    if hasattr(row, "to_dict"):  # a row of a DataFrame
        return dict(row.to_dict())
    if not isinstance(row, tuple | list):
        raise DataError(
            f"a row must be a mapping or a tuple; got {excerpt(row)}. Write it as "
            f"{{{excerpt(order[0])}: ...}}, or use one field without a schema."
        )
    if set(wanted) <= set(fields := getattr(row, "_fields", ())):
        return dict(zip(fields, row, strict=True))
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
