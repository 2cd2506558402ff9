"""The `read_` functions: they check their options, and open each file."""

import collections
import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Never

from .._io.source import Source
from .._io.stream import COMPRESSED_SUFFIX
from .._io.text import MIXED_LINE_ENDS, refuse_lfs_pointer
from .._utils.atomic import StrPath
from .._utils.checks import check_bool, check_encoding, check_int, check_optional_int
from .._utils.errors import DataError, UsageError, excerpt, listing, printable
from .._utils.folders import cache_folder
from .._utils.optional import require
from .._utils.progress import progress
from . import index_store, partitions
from .formats import csv_quoting
from .formats.csv_header import MAX_COLUMNS
from .reader import FileReader, ParallelReader, Reader, get_shard_class
from .shard import RULES, FileShard

Paths = StrPath | Iterable[StrPath]

_SMALL = 8 << 20  # up to this many bytes in all, a reader's indexes are held in memory
_MAX_POINTER = 1024  # Git LFS keeps its pointers below this many bytes
_WORD_ID = re.compile(r"([0-9]{1,9})(?:[-.][0-9]+)?")
_TSV = re.compile(r"\.(tsv|tab)" + COMPRESSED_SUFFIX, re.IGNORECASE)


def read_csv(
    path: Paths,
    *,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    quoting: bool | None = None,
    skip: int | None = None,
    encoding: str = "utf-8",
) -> Reader:
    """Read CSV or TSV files as dicts of strings. `NA` and `007` stay as they are.

    Options left as None are detected from the file. If it is ambiguous, the error says which to pass.

    Shards must have the same columns, in any order. Spaces around a name are dropped, and if the
    header has a space after each delimiter, cells lose that space too.

        rows = read_csv("reviews.tsv", columns=["text", "label"])

    Args:
        path: A file, or a list of files to read one after another. They may be compressed with
            gzip, bzip2, xz or zstd.
        columns: The column names, for a file that has no header. A first row equal to them is
            dropped, and one that looks like another header is refused unless `skip` is given.
        delimiter: The character between cells. Detection tries comma, tab, `;` and `|`.
        quoting: Whether double quotes enclose cells. It is detected for TSV, and otherwise True.
        skip: How many lines to skip at the top, such as a title, or a header that `columns` renames.
        encoding: The files' text encoding. A byte-order mark overrides it.
    """
    if delimiter is not None and not (
        isinstance(delimiter, str) and re.fullmatch(r'[^\0\1\r\n"\x80-\U0010ffff]', delimiter)
    ):
        raise UsageError(
            "must be one ASCII character other than a quote or a line end, such as ';' or '\\t'; "
            f"got {excerpt(delimiter)}.",
            option="delimiter",
        )
    rows = open_files(
        path,
        "csv",
        encoding,
        columns=None if columns is None else _check_names(columns),
        delimiter=delimiter,
        quoting=None if quoting is None else check_bool("quoting", quoting),
        skip=check_optional_int("skip", skip),
    )
    _settle_quoting(rows.shards)
    for shard in rows.shards:
        if found := shard.notes.get("header"):
            raise DataError(
                f"{listing(found['cells'])} looks like a header, but the columns are given as "
                f"{listing(shard.names or ())}.",
                place=shard.source.label,
                line=found["line"],
                hint="To use the header's names, leave out columns=. To rename its columns in order, "
                f"pass skip={found['line']}. If the line is a row, pass skip=0.",
            )
        if cut := shard.notes.get("cut"):
            raise DataError(
                f"text stands after the last named column, {excerpt((shard.names or [])[-1])}, and "
                f"would be lost. {cut[0]:,} row(s) are like this.",
                place=shard.source.label,
                line=cut[1],
                hint=f"Quote a cell that holds {shard.layout['delimiter']!r}. Or name all "
                f"{shard.layout['width']} columns, in the header or with columns= and skip=.",
            )
    return rows


def read_jsonl(path: Paths, *, encoding: str = "utf-8") -> Reader:
    """Read JSON Lines files as dicts. A dotted column name reaches into nested objects.

    Such a name gives None if an object on the way is null. Blank lines are skipped. A line is
    parsed when it is read, so a bad one may raise only then.

        names = read_jsonl("posts.jsonl.gz").column("user.name")

    Args:
        path: A file, or a list of files to read one after another. They may be compressed with
            gzip, bzip2, xz or zstd.
        encoding: The files' text encoding. A byte-order mark overrides it.
    """
    return open_files(path, "jsonl", encoding)


def read_lines(path: Paths, *, encoding: str = "utf-8") -> Reader:
    """Read text files as one string for each line, without its line end. Empty lines are kept.

        field.build_vocab(read_lines("corpus.txt"))

    Args:
        path: A file, or a list of files to read one after another. They may be compressed with
            gzip, bzip2, xz or zstd.
        encoding: The files' text encoding. A byte-order mark overrides it.
    """
    return _open_lines(path, encoding)


def read_parallel(*unnamed: Never, encoding: str = "utf-8", **paths: Paths) -> Reader:
    """Read line-aligned files, such as a translation corpus, as one dict for each line.

        rows = read_parallel(src="train.de", trg="train.en")

    Args:
        *unnamed: Not allowed. It exists to explain that files must be passed by keyword.
        encoding: The files' text encoding. A byte-order mark overrides it.
        **paths: For each column, its file or list of files. All must have the same number of lines.
    """
    if unnamed or not paths:
        raise UsageError(
            'read_parallel takes each file by name: read_parallel(src="train.de", trg="train.en").'
        )
    sides = {name: _open_lines(path, encoding) for name, path in paths.items()}
    lists = [side.shards for side in sides.values()]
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
    return ParallelReader(sides)


def read_conll(
    path: Paths,
    *,
    columns: Mapping[str, int] | None = None,
    comments: str | Sequence[str] | None = None,
    encoding: str = "utf-8",
) -> Reader:
    """Read files that have one word on each line, as one dict of string lists for each sentence.

    Cells are separated by tabs, or by spaces on a line without tabs. Every word has as many as the
    first, but if all `columns` count from the left, each sentence may have its own width.

        rows = read_conll("train.conll", columns={"tokens": 0, "pos": 1, "tags": -1})

    Args:
        path: A file, or a list of files to read one after another. They may be compressed with
            gzip, bzip2, xz or zstd.
        columns: For each name, the position of its cell in a line. Negative positions count from
            the end. The default is `{"tokens": 0, "tags": -1}`.
        comments: What comment lines start with: a prefix such as "#", several, or `[]` for none.
            By default a line that starts with `#` is a word if it looks like one.
        encoding: The files' text encoding. A byte-order mark overrides it.
    """
    is_default = columns is None
    columns = {"tokens": 0, "tags": -1} if columns is None else columns
    if not isinstance(columns, Mapping):
        raise UsageError(
            "columns must give each name a position, as in {'tokens': 0, 'tags': -1}; "
            f"got {excerpt(columns)}."
        )
    names = _check_names(list(columns))
    places = [check_int(f"columns[{excerpt(name)}]", columns[name], -MAX_COLUMNS) for name in names]
    options = {} if comments is None else {"comments": _check_prefixes(comments)}
    rows = open_files(path, "conll", encoding, names=names, places=places, **options)
    if is_default:
        _refuse_numbered_words(rows)
    return rows


def read_conllu(path: Paths, *, encoding: str = "utf-8") -> Reader:
    """Read the sentences of CoNLL-U files, without multiword tokens and empty nodes.

    Each is a dict of string lists: id, form, lemma, upos, xpos, feats, head, deprel, deps, misc.

        words = read_conllu("train.conllu").column("form")

    Args:
        path: A file, or a list of files to read one after another. They may be compressed with
            gzip, bzip2, xz or zstd.
        encoding: The files' text encoding. A byte-order mark overrides it.
    """
    return open_files(path, "conllu", encoding)


def read_parquet(path: Paths) -> Reader:
    """Read Parquet files as dicts of Python values. It needs pyarrow.

        rows = read_parquet("data/train")

    Args:
        path: A file, a folder of files with the same columns, or a list of those to read one after
            another. Folders such as `lang=en` add a column, as in `pyarrow.parquet.read_table`.
    """
    require("pyarrow.parquet", "read_parquet")
    paths = [source.path for source in _list_sources(path)]
    files = partitions.list_files(paths, not isinstance(path, str | os.PathLike))
    shards = _open_shards([file for file, _ in files], "parquet", {})
    in_all = set.intersection(*(set(shard.layout["names"]) for shard in shards))
    for shard, (_, values) in zip(shards, files, strict=True):
        added = {
            # pandas writes its index only if that is not 0, 1, 2...
            "dropped": [name for name in shard.notes["index"] if name not in in_all],
            "partition": {k: v for k, v in values.items() if k not in shard.layout["names"]},
        }
        shard.layout = shard.layout | {key: value for key, value in added.items() if value}
    return _join(shards)


def _open_lines(path: Paths, encoding: str) -> FileReader:
    rows = open_files(path, "lines", encoding)
    for shard in rows.shards:
        if shard.notes.get("cr"):
            raise DataError(MIXED_LINE_ENDS, place=shard.source.label)
    return rows


def open_files(path: Paths, kind: str, encoding: str, **options: Any) -> FileReader:
    """Index files of one format, without refusing what their notes say."""
    return _join(_open_shards(path, kind, options | {"encoding": check_encoding(encoding)}))


def _open_shards(path: Paths, kind: str, options: dict[str, Any]) -> list[FileShard]:
    sources = _list_sources(path)
    shards: list[FileShard] = []
    with contextlib.ExitStack() as stack:
        stack.callback(index_store.sweep, cache_folder("rows"))
        sizes = [source.look()[0] for source in sources]
        advance = stack.enter_context(progress("Indexing", total := sum(sizes), "B"))
        for source, size in zip(sources, sizes, strict=True):
            if size < _MAX_POINTER:
                with source.opened() as file:
                    refuse_lfs_pointer(file.read(size), source.label)
            more: dict[str, Any] = {"rules": RULES}
            if kind == "csv":
                more["usual"] = "\t" if _TSV.search(source.path) else ","
            shard = get_shard_class(kind)(source, kind, options | more, large=total > _SMALL)
            shard.open()
            shards.append(shard)
            advance(size)
    return shards


def _settle_quoting(shards: Sequence[FileShard]) -> None:
    """Index TSV files again where needed, so that all those that can be are read one way."""
    shown = [set(shard.notes.get("quotes", ())) for shard in shards]
    signs = set().union(*shown)
    quoted = csv_quoting.is_quoted(signs)
    for shard, own in zip(shards, shown, strict=True):
        is_free = not own & {csv_quoting.ONLY_PLAIN, csv_quoting.ONLY_QUOTED}
        if csv_quoting.OPENING not in own or not is_free:
            continue
        if csv_quoting.is_contradictory(signs):
            raise DataError(
                "some cells are quoted as in CSV, and some are not, so quotes may enclose cells or "
                "be plain text.",
                place=shard.source.label,
                hint="Pass quoting=True or quoting=False. Give files that differ a reader each.",
            )
        if shard.layout["quoting"] != quoted:
            shard.options["settled"] = quoted
            shard.open()


def _refuse_numbered_words(rows: FileReader) -> None:
    """Raise if the words of the first sentences count up, as their ids do."""
    sentences = [row["tokens"] for row in rows[:10]]
    ids = [[int(found[1]) for found in map(_WORD_ID.fullmatch, s) if found] for s in sentences]
    if not ids or list(map(len, ids)) != list(map(len, sentences)) or ids != list(map(sorted, ids)):
        return
    if ids[0][0] <= 1 and (rows.shards[0].layout["width"] > 2 or max(map(len, ids)) > 1):
        raise DataError(
            f"the words would be {listing(sentences[0], 3)}, as the first column numbers them.",
            place=rows._where(0),
            hint="For CoNLL-U use read_conllu. Otherwise say where the words are, as in "
            "columns={'tokens': 1, 'tags': -1}.",
        )


def _check_prefixes(comments: object) -> list[str]:
    prefixes = [comments] if isinstance(comments, str) else comments
    if not isinstance(prefixes, list | tuple) or not all(
        p and isinstance(p, str) for p in prefixes
    ):
        raise UsageError(
            f'must be what comment lines start with, such as "#", or [] for no comments; got '
            f"{excerpt(comments)}.",
            option="comments",
        )
    return list(prefixes)


def _list_sources(path: Any) -> list[Source]:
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


def _join(shards: list[FileShard]) -> FileReader:
    first = shards[0]
    for other in shards:
        if set(first.names or ()) != set(other.names or ()):
            raise DataError(
                f"{other.source.label} has the columns {listing(other.names or ())}, but "
                f"{first.source.label} has {listing(first.names or ())}.",
                hint="Shards need the same columns; for CSV files without headers, pass columns=.",
            )
    return FileReader(shards)


def _check_names(columns: object) -> list[str]:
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
        )
    return [str(name) for name in names]
