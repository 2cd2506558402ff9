"""The arguments that name data files, and reading those files as rows."""

import argparse
import contextlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any, cast

from .._data import read as readers
from .._data.folder import read_folder
from .._data.reader import get_column
from .._data.rows import Rows
from .._io.stream import COMPRESSED_SUFFIX
from .._utils.errors import UsageError, excerpt, listing
from .flags import Flag, decode_argument, get_given, text_flag

STDIN = "stdin"

_READERS: dict[str, Callable[..., Rows]] = {
    "lines": readers.read_lines,
    "jsonl": readers.read_jsonl,
    "csv": readers.read_csv,
    "tsv": readers.read_csv,
    "conll": readers.read_conll,
    "conllu": readers.read_conllu,
    "parquet": readers.read_parquet,
    "parallel": readers.read_parallel,
    "folder": read_folder,
}
_SUFFIXES = {name: name for name in _READERS.keys() - {"lines", "parallel", "folder"}}
_SUFFIXES |= {"json": "jsonl", "ndjson": "jsonl", "tab": "tsv", "pq": "parquet"}
_flag, _text = partial(Flag, group="reading"), partial(text_flag, group="reading")
_CSV = {"csv", "tsv"}
# The flags that are a reader's options, and the formats that have each.
_FORMATS_BY_FLAG = {
    _flag("--encoding", "such as cp1252; by default UTF-8, or what a byte-order mark says"): (
        _READERS.keys() - {"parquet"}
    ),
    _text("--columns", "names if CSV has no header; CoNLL: A=0,B=-1", "A,B"): _CSV | {"conll"},
    _flag("--delimiter", r"of CSV cells, such as ';' or '\t'", metavar="CHAR"): _CSV,
    _flag("--quoting", "whether quotes in a TSV enclose cells", choices=("yes", "no")): _CSV,
    _flag("--skip", "lines above the header of a CSV", type=int, metavar="N"): _CSV,
    _flag("--comments", "of CoNLL comments; '' for none", action="append", metavar="PREFIX"): {
        "conll"
    },
}


def list_flags(column_help: str = "the column that a lone field reads") -> tuple[Flag, ...]:
    """The arguments that name the files and say how to read them."""
    return (
        Flag("files", "data; standard input by default", nargs="*", metavar="FILE"),
        _flag("--format", "by default from the suffix; parallel takes NAME=FILE", choices=_READERS),
        _text("--column", column_help, "NAME", action="append", default=[]),
        *_FORMATS_BY_FLAG,
    )


def paths(args: argparse.Namespace) -> list[str]:
    """The data files that the arguments name."""
    return [name.partition("=")[2] if args.format == "parallel" else name for name in args.files]


def format_of(args: argparse.Namespace, is_schema: bool) -> str:
    """The format from --format or the suffixes. Raises if another flag does not apply to it."""
    needs_columns = is_schema or bool(args.column)
    found = {args.format or _guess_format(path, needs_columns) for path in args.files or ["-"]}
    if len(found) > 1:
        raise UsageError(f"The files are {listing(sorted(found))}. Give files of one format.")
    format = found.pop()
    if format == "lines" and needs_columns:
        raise UsageError(
            "Lines of text have no columns. Name another --format or, for one field of a schema, "
            "pass --field; without columns, leave out --column."
        )
    if is_schema and args.column:
        raise UsageError("A schema names its own columns. Leave out --column.")
    for flag, formats in _FORMATS_BY_FLAG.items():
        if getattr(args, flag.dest) is not None and format not in formats:
            raise UsageError(
                f"{flag} is not for the format {format}. Leave it out, or pass another --format."
            )
    return str(format)


@contextlib.contextmanager
def read(args: argparse.Namespace, is_schema: bool) -> Iterator[Rows]:
    """Read the files: whole rows for a schema, or one column for a single field."""
    format = format_of(args, is_schema)
    options = _reader_options(args, format)
    with contextlib.ExitStack() as stack:
        if format == "parallel":
            sides: dict[str, list[str]] = {}
            for name, _, path in (argument.partition("=") for argument in args.files or ["-"]):
                if not path or name == "encoding":
                    raise UsageError("Name each parallel file, as in: src=train.de trg=train.en")
                sides.setdefault(decode_argument(name), []).append(_make_seekable(path, stack))
            rows = _READERS[format](**sides, **options)
        elif format == "folder":
            if len(args.files) != 1:
                raise UsageError("Name one folder, which holds a folder for each class.")
            rows = _READERS[format](args.files[0], **options)
        else:
            shards = [_make_seekable(path, stack) for path in args.files or ["-"]]
            rows = _READERS[format](shards, **options)
        yield rows if is_schema or format == "lines" else values_of(rows, args.column)


def values_of(rows: Rows, columns: Sequence[str]) -> Rows:
    """Select the column that a single field reads: the named one, or else the only one."""
    if len(columns) > 1:
        raise UsageError("One field reads one column. Give --column once.")
    if not columns and len(rows):
        first = rows[0]
        if not isinstance(first, Mapping):
            return rows
        if len(columns := list(first)) != 1:
            raise UsageError(f"Choose a column with --column, from {listing(first)}.")
    return get_column(rows, columns[0]) if len(rows) else rows


@contextlib.contextmanager
def open_input(path: str) -> Iterator[BufferedReader]:
    """Open a file, or standard input for '-'."""
    if path != "-":
        with open(path, "rb") as file:
            yield file
    elif sys.stdin is None:
        raise UsageError("Standard input is closed. Name a file.")
    else:
        yield cast(BufferedReader, sys.stdin.buffer)


def _is_pipe(path: str) -> bool:
    mode = 0 if path == "-" else os.stat(path).st_mode
    return not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


def _guess_format(path: str, needs_columns: bool) -> str:
    suffix = re.search(r"\.(\w+?)" + COMPRESSED_SUFFIX, path.lower())
    if suffix and suffix[1] in _SUFFIXES:
        return _SUFFIXES[suffix[1]]
    if os.path.isdir(path) and any(Path(path).rglob("*.parquet")):
        return "parquet"
    if os.path.isdir(path):
        raise UsageError(
            f"{path}: Is a directory. If it has a folder for each class, pass --format folder. "
            "Otherwise name its files, or pass their --format."
        )
    if needs_columns and not _is_pipe(path):
        raise UsageError(
            f"{path}: Columns are needed, and the suffix does not tell how to find them. "
            "Pass --format, such as csv or jsonl."
        )
    return "jsonl" if needs_columns else "lines"


def _make_seekable(path: str, stack: contextlib.ExitStack) -> str:
    """Return a seekable path. Readers need random access, so a pipe is copied to a file."""
    if not _is_pipe(path):
        return path
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="textfields-"))
    copy = os.path.join(folder, STDIN if path == "-" else os.path.basename(path))
    with open_input(path) as pipe, open(copy, "wb") as file:
        if pipe.isatty():
            raise UsageError("Name a data file, or pipe the data in.")
        shutil.copyfileobj(pipe, file)
    return copy


def _reader_options(args: argparse.Namespace, format: str) -> dict[str, Any]:
    options = get_given(args, _FORMATS_BY_FLAG)
    if args.delimiter == r"\t" or (args.format == "tsv" and args.delimiter is None):
        options["delimiter"] = "\t"
    if args.quoting is not None:
        options["quoting"] = args.quoting == "yes"
    if args.comments is not None:
        options["comments"] = list(filter(None, args.comments))
    if args.columns is not None:
        names = [name.strip() for name in args.columns.split(",")]
        options["columns"] = dict(map(_parse_position, names)) if format == "conll" else names
    return options


def _parse_position(column: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"(.+)=(-?[0-9]{1,9})", column)):
        raise UsageError(
            f"For CoNLL, --columns gives positions, as in tokens=0,tags=-1; got {excerpt(column)}."
        )
    return match[1], int(match[2])
