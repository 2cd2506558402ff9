"""Datasets from CSV, TSV and JSON Lines."""

import csv
import functools
import importlib.util
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from .._data.read import read_jsonl, read_lines
from .._data.rows import no_such_column
from .._data.text import MAX_RECORD
from .._utils.atomic import StrPath
from .._utils.checks import check_choice
from .._utils.errors import DataError, UsageError, excerpt, printable
from ._dataset import Dataset, Example, pairs_of
from ._portable import exported

_DIALECT = (
    *("delimiter", "doublequote", "escapechar", "quotechar", "quoting", "skipinitialspace"),
    "strict",
)
_PLAIN = "If quotes are plain text, pass csv_reader_params={'quoting': csv.QUOTE_NONE}."


@exported("data")
class TabularDataset(Dataset):
    """The rows of a "csv", "tsv" or "json" file.

    `fields` is a list of `(name, field)` by column, or a dict from the header's names, or JSON's
    keys, to such pairs.
    """

    def __init__(
        self,
        path: StrPath,
        format: str,
        fields: Any,
        skip_header: bool = False,
        csv_reader_params: Mapping[str, Any] = {},
        **kwargs: Any,
    ) -> None:
        kind = check_choice("format", str(format).lower(), ("csv", "tsv", "json"))
        by_key = isinstance(fields, Mapping)
        fields = fields if by_key else list(fields)
        if kind == "json":
            if not by_key:
                raise UsageError("For JSON, fields is a dict, such as {'text': ('text', TEXT)}.")
            examples = list(_from_json(path, fields, skip_header))
        else:
            if by_key and skip_header:
                raise UsageError("A dict of fields needs the file's header. Drop skip_header.")
            options = {"delimiter": "\t"} if kind == "tsv" else {}
            records = _records(path, options | dict(csv_reader_params))
            examples = list(_from_cells(records, fields, skip_header))
        if by_key:
            fields = [pair for target in fields.values() for pair in pairs_of(target)]
        super().__init__(examples, fields, **kwargs)


def _from_json(path: StrPath, fields: Mapping[str, Any], skip_header: bool) -> Iterator[Example]:
    rows = read_jsonl(path)
    for index, row in itertools.islice(enumerate(rows), bool(skip_header), None):
        try:
            yield Example._from_object(row, fields)
        except DataError as error:
            raise DataError(f"{rows._where(index)}: {error}") from error


def _from_cells(
    records: Iterator[tuple[str, list[str]]], fields: Any, skip_header: bool
) -> Iterator[Example]:
    if (first := next(records, None)) is None:
        return
    place, header = first
    positions = None
    if isinstance(fields, Mapping):
        for key in fields:
            if key not in header:
                raise DataError(f"{place}: {no_such_column(key, header)}")
        positions = {key: header.index(key) for key in fields}
        used, width = list(positions.values()), len(header)
    else:
        used = [at for at, (_, field) in enumerate(fields) if field is not None]
        width = max(len(header), len(fields))
        if not skip_header:
            records = itertools.chain([first], records)
    least = max(used, default=-1) + 1
    for place, cells in records:
        if len(cells) < least or any(cells[width:]):
            raise DataError(
                f"{place}: {excerpt(cells)} has {len(cells)} cell(s), where {width} are due. "
                "Add what is missing, or quote a cell that holds the delimiter."
            )
        yield Example.fromCSV(cells, fields, positions)


def _records(path: StrPath, options: Mapping[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells of each record.

    They are Python's cells, which is what old models were trained on; `read_csv` differs on
    `"So" good`. A quote that would swallow the lines below it is refused.
    """
    try:
        dialect = csv.reader([], **options).dialect
    except (TypeError, ValueError, csv.Error) as error:
        raise UsageError(f"csv_reader_params do not suit csv.reader: {printable(error)}.") from None
    engine, settings = _own_csv(), {name: getattr(dialect, name) for name in _DIALECT}
    doubtful = dialect.delimiter == "\t" and "quoting" not in options
    rows = read_lines(path)
    lines = [line + "\n" for line in rows]
    label = rows._where(0).rpartition(", line")[0] if lines else ""
    reader, start = engine.reader(lines, **settings), 0
    try:
        for cells in reader:
            place, own = f"{label}, line {start + 1}", lines[start : reader.line_num]
            if len(own) > 1 or (cells and str(cells[-1]).endswith("\n")):
                next(engine.reader(own, **settings | {"strict": True}))  # is it closed properly?
            if doubtful and len(own) > 1 and _each_is_a_row(own, len(cells)):
                raise DataError(
                    f"{place}: a quote joins {len(own)} lines that could each be a row. "
                    f"{_PLAIN} If they are one row, pass csv.QUOTE_MINIMAL there."
                )
            if len(cells) > 1 or own[0].strip():
                yield place, cells
            start = reader.line_num
    except engine.Error as error:
        raise DataError(
            f"{label}, line {start + 1}: a quote or a line end is out of place "
            f"({printable(error)}), so rows would be lost. {_PLAIN}"
        ) from None


def _each_is_a_row(lines: list[str], width: int) -> bool:
    return all(line.count("\t") + 1 >= width for line in lines if line.strip())


@functools.cache
def _own_csv() -> Any:
    """A second instance of Python's parser, whose limit on cells is not the whole process's."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_RECORD)
    return module
