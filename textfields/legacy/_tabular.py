"""Datasets from CSV, TSV and JSON Lines."""

import csv
import functools
import importlib.util
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .._data.read import open_files, read_jsonl
from .._data.rows import Rows, no_such_column
from .._io.text import MAX_RECORD
from .._utils.atomic import StrPath
from .._utils.checks import check_choice
from .._utils.errors import DataError, UsageError, add_place, excerpt, printable
from ._dataset import Dataset, Example, list_pairs, select_json_values
from ._portable import pickle_under

_DIALECT = (
    *("delimiter", "doublequote", "escapechar", "quotechar", "quoting", "skipinitialspace"),
    "strict",
)
_QUOTE_NONE_HINT = "If quotes are plain text, pass csv_reader_params={'quoting': csv.QUOTE_NONE}."


@pickle_under("data")
class TabularDataset(Dataset):
    """A dataset from a CSV, TSV or JSON Lines file.

    Args:
        path: The file.
        format: `"csv"`, `"tsv"` or `"json"`.
        fields: A `(name, field)` pair for each column, or a dict from header names or JSON keys to
            such pairs.
        skip_header: Drop the first row.
        csv_reader_params: Options for `csv.reader`.
        filter_pred: Keep only the examples for which this function returns True.
        **kwargs: Passed to the base class, as in torchtext. It has no further options.
    """

    def __init__(
        self,
        path: StrPath,
        format: str,
        fields: Any,
        skip_header: bool = False,
        csv_reader_params: Mapping[str, Any] | None = {},
        *,
        filter_pred: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        kind = check_choice("format", str(format).lower(), ("csv", "tsv", "json"))
        by_key = isinstance(fields, Mapping)
        fields = fields if by_key else list(fields)
        if kind == "json":
            if not by_key:
                raise UsageError("For JSON, fields is a dict, such as {'text': ('text', TEXT)}.")
            examples = list(_read_json(path, fields, skip_header))
        else:
            if by_key and skip_header:
                raise UsageError("A dict of fields needs the file's header. Drop skip_header.")
            options = {"delimiter": "\t"} if kind == "tsv" else {}
            examples = list(
                _read_table(path, options | dict(csv_reader_params or {}), fields, skip_header)
            )
        if by_key:
            fields = [pair for target in fields.values() for pair in list_pairs(target)]
        super().__init__(examples, fields, filter_pred=filter_pred, **kwargs)


def _read_json(path: StrPath, fields: Mapping[str, Any], skip_header: bool) -> Iterator[Example]:
    rows = read_jsonl(path)
    for index, row in itertools.islice(enumerate(rows), bool(skip_header), None):
        try:
            yield Example.fromdict(*select_json_values(row, fields))
        except DataError as error:
            raise add_place(error, rows._where(index), DataError) from error


def _read_table(
    path: StrPath, options: Mapping[str, Any], fields: Any, skip_header: bool
) -> Iterator[Example]:
    rows = open_files(path, "lines", "utf-8")  # quoted cells may hold any number of CRs
    records = parse_records(rows, options)
    if (first := next(records, None)) is None:
        return
    start, header = first
    positions = None
    if isinstance(fields, Mapping):
        for key in fields:
            if key not in header:
                raise DataError(str(no_such_column(key, header)), place=rows._where(start))
        positions = {key: header.index(key) for key in fields}
        used, width = list(positions.values()), len(header)
    else:
        used = [at for at, (_, field) in enumerate(fields) if field is not None]
        width = max(len(header), len(fields))
        if not skip_header:
            records = itertools.chain([first], records)
    min_cells = max(used, default=-1) + 1
    for start, cells in records:
        if len(cells) < min_cells or any(cells[width:]):
            raise DataError(
                f"{excerpt(cells)} has {len(cells)} cell(s), where {width} are expected.",
                place=rows._where(start),
                hint="Add what is missing, or quote a cell that holds the delimiter.",
            )
        yield Example.fromCSV(cells, fields, positions)


def parse_records(rows: Rows, options: Mapping[str, Any]) -> Iterator[tuple[int, list[str]]]:
    """Yield the index of each record's first line, and its cells.

    This uses Python's parser, because old models were trained on its output and `read_csv` differs
    on `"So" good`. A stray quote that would merge the following lines into one cell is an error.
    """
    try:
        dialect = csv.reader([], **options).dialect
    except (TypeError, ValueError, csv.Error) as error:
        raise UsageError(
            f"csv_reader_params are not valid for csv.reader: {printable(error)}."
        ) from None
    engine, settings = _load_private_csv(), {name: getattr(dialect, name) for name in _DIALECT}
    check_ambiguity = dialect.delimiter == "\t" and "quoting" not in options
    lines = [line + "\n" for line in rows]
    reader, start = engine.reader(lines, **settings), 0
    try:
        for cells in reader:
            spanned = lines[start : reader.line_num]
            if len(spanned) > 1 or (cells and str(cells[-1]).endswith("\n")):
                next(
                    engine.reader(spanned, **settings | {"strict": True})
                )  # raises if a quote is unclosed
            if (
                check_ambiguity
                and len(spanned) > 1
                and all(line.count("\t") + 1 >= len(cells) for line in spanned if line.strip())
            ):
                raise DataError(
                    f"a quote joins {len(spanned)} lines that could each be a row.",
                    place=rows._where(start),
                    hint=f"{_QUOTE_NONE_HINT} If they are one row, pass csv.QUOTE_MINIMAL there.",
                )
            if len(cells) > 1 or spanned[0].strip():
                yield start, cells
            start = reader.line_num
    except engine.Error as error:
        raise DataError(
            f"a quote or a line end is out of place ({printable(error)}), so rows would be lost.",
            place=rows._where(start),
            hint=_QUOTE_NONE_HINT,
        ) from None


@functools.cache
def _load_private_csv() -> Any:
    """Load a second copy of `_csv`, so that raising its cell size limit is not process-wide."""
    spec: Any = importlib.util.find_spec("_csv")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(MAX_RECORD)
    return module
