"""The `read_` functions: they check their options, and open each file."""

import collections
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Never

from .._io.source import Source
from .._utils.atomic import StrPath
from .._utils.checks import check_bool, check_encoding, check_int, check_optional_int
from .._utils.errors import DataError, UsageError, excerpt, listing, printable, warn
from .._utils.optional import require
from .._utils.progress import progress
from . import index_store
from .files import Files, Parallel
from .formats.csv_header import MAX_COLUMNS
from .formats.parquet import ParquetShard
from .reader import Reader
from .shard import Shard

Paths = StrPath | Iterable[StrPath]

_SMALL = 8 << 20  # up to this many bytes in all, a reader's indexes are held in memory
_TSV = re.compile(r"\.(tsv|tab)(\.(gz|bz2|xz))?$", re.IGNORECASE)


def read_csv(
    path: Paths,
    *,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    quoting: bool | None = None,
    skip: int | None = None,
    encoding: str = "utf-8",
) -> Reader:
    """The rows of CSV or TSV files, as dicts of strings. `NA` and `007` stay as they are.

    `columns` names the columns of a file that has no header. The delimiter, the quoting of a TSV
    and the lines of title to `skip` are found from the file; if it is ambiguous, the error says so.

        rows = read_csv("reviews.tsv", columns=["text", "label"])
    """
    if delimiter is not None and not (
        isinstance(delimiter, str) and re.fullmatch(r'[^\0\1\r\n"\x80-\U0010ffff]', delimiter)
    ):
        raise UsageError(
            "must be one ASCII character other than a quote or a line end, such as ';' or '\\t'; "
            f"got {excerpt(delimiter)}.",
            option="delimiter",
        )
    options = {
        "columns": None if columns is None else _names(columns),
        "delimiter": delimiter,
        "quoting": None if quoting is None else check_bool("quoting", quoting),
        "skip": check_optional_int("skip", skip),
    }
    rows = _open(path, "csv", options | _encoding(encoding))
    for shard in rows._shards:
        if lines := shard.layout["title"]:
            warn(
                f"{shard.source.label}: the {lines} line(s) above the header were taken for a title.",
                hint=f"Pass skip={lines} to confirm that, or skip=0 if the header is on line 1.",
                cli_hint=f"Pass --skip {lines} to confirm that, or --skip 0 if the header is on line 1.",
            )
    return rows


def read_jsonl(path: Paths, *, encoding: str = "utf-8") -> Reader:
    """The objects of JSON Lines files. A dotted name reaches into nested objects.

    names = read_jsonl("posts.jsonl.gz").column("user.name")
    """
    return _open(path, "jsonl", _encoding(encoding))


def read_lines(path: Paths, *, encoding: str = "utf-8") -> Reader:
    """The lines of text files, as strings without their line ends. Empty lines are kept.

    field.build_vocab(read_lines("corpus.txt"))
    """
    return _open(path, "lines", _encoding(encoding))


def read_parallel(*unnamed: Never, encoding: str = "utf-8", **paths: Paths) -> Reader:
    """Dicts of the same line of several files, under the names that you give the files.

    rows = read_parallel(src="train.de", trg="train.en")
    """
    if unnamed or not paths:
        raise UsageError(
            'read_parallel takes each file by name: read_parallel(src="train.de", trg="train.en").'
        )
    sides = {name: _open(path, "lines", _encoding(encoding)) for name, path in paths.items()}
    lists = [side._shards for side in sides.values()]
    groups = [[(repr(name), len(side)) for name, side in sides.items()]]
    if len({len(shards) for shards in lists}) == 1:  # then each shard has its own partners
        groups = [[(s.source.label, s.count) for s in group] for group in zip(*lists, strict=True)]
    for group in groups:
        if len({count for _, count in group}) > 1:
            counts = ", ".join(f"{label} has {count:,}" for label, count in group)
            raise DataError(
                f"Parallel files must have the same number of lines, but {counts}. "
                "Look for a missing line, a sentence broken in two, or blank lines at the end."
            )
    return Parallel(sides)


def read_conll(
    path: Paths, *, columns: Mapping[str, int] | None = None, encoding: str = "utf-8"
) -> Reader:
    """The sentences of files with one word to a line, as dicts of lists of strings.

    `columns` gives each name the position of its cell; by default `{"tokens": 0, "tags": -1}`.

        rows = read_conll("train.conll", columns={"tokens": 0, "pos": 1, "tags": -1})
    """
    columns = {"tokens": 0, "tags": -1} if columns is None else columns
    if not isinstance(columns, Mapping):
        raise UsageError(
            "columns must give each name a position, as in {'tokens': 0, 'tags': -1}; "
            f"got {excerpt(columns)}."
        )
    names = _names(list(columns))
    places = [check_int(f"columns[{excerpt(name)}]", columns[name], -MAX_COLUMNS) for name in names]
    return _open(path, "conll", {"names": names, "places": places} | _encoding(encoding))


def read_conllu(path: Paths, *, encoding: str = "utf-8") -> Reader:
    """The sentences of CoNLL-U files, without multiword tokens and empty nodes.

    Each is a dict of string lists: id, form, lemma, upos, xpos, feats, head, deprel, deps, misc.

        words = read_conllu("train.conllu").column("form")
    """
    return _open(path, "conllu", _encoding(encoding))


def read_parquet(path: Paths) -> Reader:
    """The rows of Parquet files, as dicts of Python values. It needs pyarrow.

    rows = read_parquet(sorted(Path("data").glob("train-*.parquet")))
    """
    require("pyarrow.parquet", "read_parquet")
    return _open(path, "parquet", {})


def _open(path: Paths, kind: str, options: dict[str, Any]) -> Files:
    sources = _sources(path)
    sizes = [source.look()[0] for source in sources]
    total, written = sum(sizes), False
    shards: list[Shard] = []
    with progress("Indexing", total, "B") as advance:
        for source, size in zip(sources, sizes, strict=True):
            usual = {"usual": "\t" if _TSV.search(source.path) else ","} if kind == "csv" else {}
            make = ParquetShard if kind == "parquet" else Shard
            shard = make(source, kind, options | usual, large=total > _SMALL)
            written |= shard.open() and shard.large
            shards.append(shard)
            _check_same_columns(shards[0], shard)
            advance(size)
    if written:
        index_store.sweep()
    return Files(shards)


def _sources(path: Any) -> list[Source]:
    many = isinstance(path, Iterable) and not isinstance(path, str | bytes | Mapping)
    given = list(path) if many and not hasattr(path, "read") else [path]
    if not given or not all(isinstance(one, str | os.PathLike) for one in given):
        raise UsageError(f"A reader takes a path or a list of paths; got {excerpt(path)}.")
    # Not abspath, which would resolve ".." differently from the system after a link.
    paths = [os.path.expanduser(os.fsdecode(one)) for one in given]
    paths = [one if os.path.isabs(one) else os.path.join(os.getcwd(), one) for one in paths]
    if isinstance(path, set | frozenset):  # its order differs from process to process
        paths.sort()
    uses = collections.Counter(map(os.path.basename, paths))
    labels = [name if uses[name := os.path.basename(one)] == 1 else one for one in paths]
    return [Source(one, printable(label)) for one, label in zip(paths, labels, strict=True)]


def _check_same_columns(first: Shard, other: Shard) -> None:
    if set(first.names or ()) != set(other.names or ()):
        raise DataError(
            f"{other.source.label} has the columns {listing(other.names or ())}, but "
            f"{first.source.label} has {listing(first.names or ())}.",
            hint="Shards need the same columns; for CSV files without headers, pass columns=.",
            cli_hint="Shards need the same columns; for CSV files without headers, pass --columns.",
        )


def _names(columns: object) -> list[str]:
    ordered = isinstance(columns, Iterable) and not isinstance(columns, str | Mapping | set)
    names = list(columns) if ordered and isinstance(columns, Iterable) else []
    if (
        not names
        or not all(isinstance(name, str) and name for name in names)
        or len(set(names)) < len(names)
    ):
        raise UsageError(
            "must be distinct names,",
            option="columns",
            hint=f"such as ['text', 'label']; got {excerpt(columns)}.",
            cli_hint=f"such as text,label; got {excerpt(columns)}.",
        )
    return [str(name) for name in names]


def _encoding(encoding: str) -> dict[str, Any]:
    return {"encoding": check_encoding(encoding)}
