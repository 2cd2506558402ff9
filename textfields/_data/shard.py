"""Random access to the rows of files, through an index that other processes can find again."""

import bisect
import contextlib
import copy
import dataclasses
import functools
import hashlib
import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._io.source import Source
from .._utils.errors import DataError
from . import index_store
from .formats import TEXT_FORMATS
from .formats.base import Format, Ints, ParseError, Text, prepare
from .index_store import FileIndex, IndexWriter

_VERSION = 1  # it is part of every identity, which saved Loader states hold
# Options whose whole effect shows in the layout, and the part of a layout that has no effect.
_NOT_IN_IDENTITY = ("usual", "rules", "settled", "notes")
_ROWS_PER_PARSE = 4096  # so that a large fetch needs little more memory than its result


def hash_values(*values: object) -> str:
    """Return a digest of plain values, for identities and cache keys."""
    return hashlib.sha256(json.dumps([_VERSION, values], sort_keys=True).encode()).hexdigest()


@dataclasses.dataclass
class FileShard:
    """`count` rows of a file, from row `first`. The fields are small plain data, for pickling."""

    source: Source
    kind: str
    options: dict[str, Any]
    large: bool  # whether the index is kept on disk
    layout: dict[str, Any] = dataclasses.field(default_factory=dict)
    copied: bool = False  # whether rows are read from a decompressed or transcoded copy
    first: int = 0
    count: int = 0
    window: list[int] | None = None  # a range's start, stop and first line

    def __post_init__(self) -> None:
        self._in_memory: tuple[FileIndex, int] | None = None
        self._index_path: str | None = None

    def to_saved(self) -> dict[str, Any]:
        """What a pickled reader holds for this shard. The keys must never change."""
        source = self.source
        return {
            "source": {
                "path": source.path,
                "label": source.label,
                "stamp": list(source.stamp),
                "digest": source.digest,
            },
            "kind": self.kind,
            "options": copy.deepcopy(self.options),
            "large": self.large,
            "layout": copy.deepcopy(self.layout),
            "copied": self.copied,
            "first": self.first,
            "count": self.count,
            "window": copy.copy(self.window),
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        """The shard that `to_saved` described."""
        source = Source(*(saved["source"][key] for key in ("path", "label", "stamp", "digest")))
        keys = ("kind", "options", "large", "layout", "copied", "first", "count", "window")
        return cls(source, *(saved[key] for key in keys))

    def open(self) -> bool:
        """Index the file, unless an index of the same bytes is cached. Return whether one was built."""
        source = self.source
        entry = index_store.find(self._entry_name()) if self.large else None
        if entry and entry.metadata["stamp"] == source.look():
            source.stamp, source.digest = entry.metadata["stamp"], entry.metadata["digest"]
        else:
            source.measure()
        if entry and entry.metadata["digest"] != source.digest:
            entry = None  # unmap it, so that Windows can replace it
        is_new = entry is None
        entry = entry or self._build()
        self._keep(entry)
        self.layout, self.copied = entry.metadata["layout"], entry.metadata["copy"] > 0
        self.count = self._count_rows(entry)
        return is_new

    @property
    def names(self) -> list[str] | None:
        """The columns, if the format fixes them."""
        names = self.layout.get("names")
        return None if names is None else [name for name in names if name]

    def identity(self) -> str:
        """A digest of the bytes, the options and the range."""
        self.source.check()
        options, layout = (
            {key: value for key, value in values.items() if key not in _NOT_IN_IDENTITY}
            for values in (self.options, self.layout)
        )
        return hash_values(self.source.digest, self.kind, options, layout, self.first, self.count)

    def locate(self, row: int) -> str:
        """Return a row's place in the file, such as 'line 812'."""
        return f"line {self._get_records(np.array([row]))[1][0, 2]}"

    def fetch(self, rows: Ints, names: Sequence[str] | None) -> list[Any] | None:
        """Some rows, or with `names` their columns (None if one is missing)."""
        entry, records = self._get_records(rows)
        data, sizes = self._read_records(entry, records), records[:, 1] - records[:, 0]
        try:
            if names is None:
                return self._format.parse_rows(data, sizes)
            return self._format.parse_columns(data, sizes, names)
        except ParseError as error:
            raise DataError(
                error.message,
                place=f"{self.source.label}, {self.locate(int(rows[error.at]))}",
                hint=error.hint,
            ) from None

    def find_splits(self, size: int) -> list[int]:
        """The first row of each range of about `size` bytes."""
        entry, base = self._get_index()
        starts = entry.records[self.first - base :][: self.count, 0]
        return split_by_size(starts, size)

    def slice(self, start: int, stop: int) -> Self:
        """The rows from `start` to `stop`, of which there is at least one."""
        part = copy.copy(self)  # it shares our index
        part.first, part.count = self.first + start, stop - start
        if not self.copied:
            ends = self._get_records(np.array([start, stop - 1]))[1].tolist()
            part.window = [ends[0][0], min(ends[1][1], self.source.stamp[0]), ends[0][2]]
        return part

    @functools.cached_property
    def _format(self) -> Format:
        return TEXT_FORMATS[self.kind].from_saved(self.layout)

    def _write_index(self, writer: IndexWriter) -> dict[str, Any]:
        """Write the copy and the index, and give the layout."""
        ends_with_cr = TEXT_FORMATS[self.kind].make_cr_test(self.options)
        text = prepare(self.source, self.options["encoding"], writer, ends_with_cr)
        writer.begin_index()
        return TEXT_FORMATS[self.kind].build_index(text, self.options, writer).to_saved()

    def _count_rows(self, entry: FileIndex) -> int:
        return len(entry.records)

    def _entry_name(self) -> str:
        return hash_values(self.source.path, self.kind, self.options)[:32] + ".index"

    def _build(self) -> FileIndex:
        source = self.source

        def fill(writer: IndexWriter) -> None:
            try:
                layout = self._write_index(writer)
            finally:
                source.check()  # a parse error may only mean that the file is being written
            metadata = {"path": source.path, "stamp": source.stamp, "digest": source.digest}
            writer.finish(metadata | {"layout": layout})

        if not self.large:
            with contextlib.suppress(index_store.TooLargeForMemoryError):
                return index_store.build_in_memory(fill)
        self.large = True
        entry = index_store.build_on_disk(self._entry_name(), source.digest, fill)
        if entry.metadata["digest"] != source.digest:  # another process has indexed a later version
            raise source.changed()
        return entry

    def _keep(self, entry: FileIndex) -> None:
        self._index_path = entry.file
        self._in_memory = None if entry.file else (entry, 0)

    def _get_index(self) -> tuple[FileIndex, int]:
        """Return an index that covers this shard, and the row at which that index begins."""
        if self._in_memory:
            return self._in_memory
        source = self.source
        if self._index_path and (entry := index_store.reopen(self._index_path, source.digest)):
            return entry, 0
        source.check()
        entry = index_store.find_version(self._entry_name(), source.digest) if self.large else None
        if entry is None:
            if self.window:
                text = Text(source.label, source.read_range, *self.window)
                index = np.concatenate(list(self._format.find_records(text)))
                self._in_memory = FileIndex(index, memoryview(b""), {}), self.first
                return self._in_memory
            entry = self._build()
        self._keep(entry)
        return entry, 0

    def _get_records(self, rows: Ints) -> tuple[FileIndex, Ints]:
        entry, base = self._get_index()
        return entry, entry.records.take(rows + (self.first - base), axis=0)

    def _read_records(self, entry: FileIndex, records: Ints) -> bytes:
        """The records end to end, taken in one read if they lie close together."""
        starts, stops = records[:, 0], records[:, 1]
        low, high = int(starts.min()), int(stops.max())
        if (starts[1:] == stops[:-1]).all():
            return self._read(entry, [[low, high]])[0]
        if high - low > int((stops - starts).sum()) + 2048 * len(records):
            return b"".join(self._read(entry, records[:, :2].tolist()))
        data = self._read(entry, [[low, high]])[0]
        return b"".join([data[start:stop] for start, stop in (records[:, :2] - low).tolist()])

    def _read(self, entry: FileIndex, spans: list[list[int]]) -> list[bytes]:
        if self.copied:
            self.source.check()
            found = [bytes(entry.copy[start:stop]) for start, stop in spans]
        else:
            found = self.source.read(spans)
        # The file's last line may lack the LF that the index counts.
        return [data if data[-1:] == b"\n" else data + b"\n" for data in found]


class ShardList(tuple[FileShard, ...]):
    """Shards one after another, with rows numbered through all of them."""

    def __init__(self, shards: Iterable[FileShard]) -> None:
        self.edges = [0, *itertools.accumulate(shard.count for shard in self)]
        self._edge_array = np.array(self.edges, np.int64)

    def fetch(self, rows: Ints, names: Sequence[str] | None) -> list[list[Any]] | None:
        """Return a list for each name (None if one is missing), or else one list of whole rows."""
        order = None
        if len(self) == 1:
            runs = [(0, 0, len(rows))]
        else:
            if (rows[1:] < rows[:-1]).any():  # visit each file once
                order = np.argsort(rows)
                rows = rows[order]
            owners = np.searchsorted(self._edge_array, rows, "right") - 1
            starts = np.flatnonzero(np.diff(owners, prepend=-1)).tolist()
            runs = [(owners[a], a, b) for a, b in itertools.pairwise([*starts, len(rows)])]
        lists: list[list[Any]] = [[] for _ in ([0] if names is None else names)]
        for owner, start, stop in runs:
            for low in range(start, stop, _ROWS_PER_PARSE):
                wanted = rows[low : min(low + _ROWS_PER_PARSE, stop)] - self.edges[owner]
                if (found := self[owner].fetch(wanted, names)) is None:
                    return None
                for values, more in zip(lists, [found] if names is None else found, strict=True):
                    values += more
        if order is None:
            return lists
        back = np.argsort(order).tolist()
        return [[values[at] for at in back] for values in lists]

    def locate(self, row: int) -> tuple[str, str]:
        """Return the name of a row's file, and its place in that file."""
        owner = bisect.bisect_right(self.edges, row) - 1
        return self[owner].source.label, self[owner].locate(row - self.edges[owner])

    def find_splits(self, size: int) -> list[int]:
        """Return the first row of each range of about `size` bytes, then the number of rows."""
        firsts = zip(self, self.edges, strict=False)
        splits = [first + row for shard, first in firsts for row in shard.find_splits(size)]
        return [*splits, self.edges[-1]]

    def slice(self, start: int, stop: int) -> "ShardList":
        """Return the rows from `start` to `stop`."""
        low, high = bisect.bisect_right(self.edges, start) - 1, bisect.bisect_left(self.edges, stop)
        return ShardList(
            shard.slice(max(start - first, 0), min(stop - first, shard.count))
            for shard, first in zip(self[low:high], self.edges[low:high], strict=True)
            if shard.count
        )


def split_by_size(starts: Ints, size: int) -> list[int]:
    """Return the first record of each run of about `size` bytes, given their offsets."""
    cuts, row = [], 0
    while row < len(starts):  # np.searchsorted would copy the whole column
        cuts.append(row)
        row = bisect.bisect_left(starts, int(starts[row]) + size, row + 1)
    return cuts
