"""One file, or a range of one, with its index: made once, and found again by other processes."""

import bisect
import contextlib
import copy
import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from .._io.source import Source
from .._utils.errors import DataError
from . import index_store
from .formats.base import FlawError, Format, Ints
from .formats.conll import Conll, Conllu
from .formats.csv import Delimited
from .formats.lines import JsonLines, Lines
from .index_store import Entry, IndexWriter
from .text import Text, plain_reader, prepare

_VERSION = 1  # of entries, and of the rules by which bytes become rows
_FORMATS: dict[str, type[Format]] = {
    "lines": Lines,
    "jsonl": JsonLines,
    "csv": Delimited,
    "conll": Conll,
    "conllu": Conllu,
}


def digest_of(*values: object) -> str:
    """A digest of plain values."""
    return hashlib.sha256(json.dumps([_VERSION, values], sort_keys=True).encode()).hexdigest()


@dataclasses.dataclass
class Shard:
    """`count` rows of a file, from row `first`. Every field is plain, and small."""

    source: Source
    kind: str
    options: dict[str, Any]
    large: bool
    layout: dict[str, Any] = dataclasses.field(default_factory=dict)
    copied: bool = False
    first: int = 0
    count: int = 0
    window: list[int] | None = None  # a range's start, stop and first line

    def __post_init__(self) -> None:
        self._held: tuple[Entry, int] | None = None
        self._file: str | None = None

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
        """Index the file, unless an index of these very bytes is kept. True if one was made."""
        source = self.source
        entry = index_store.find(self._name()) if self.large else None
        if entry and entry.about["stamp"] == source.look():
            source.stamp, source.digest = entry.about["stamp"], entry.about["digest"]
        else:
            source.measure()
        kept = entry if entry and entry.about["digest"] == source.digest else None
        entry = kept or self._build()
        self._keep(entry)
        self.layout, self.copied = entry.about["layout"], entry.about["copy"] > 0
        self.count = self._count(entry)
        return kept is None

    @property
    def names(self) -> list[str] | None:
        """The columns, if the format fixes them."""
        names = self.layout.get("names")
        return None if names is None else [name for name in names if name]

    def identity(self) -> str:
        """A digest of the bytes, the options and the range."""
        self.source.check()
        options = {key: value for key, value in self.options.items() if key != "usual"}
        return digest_of(
            self.source.digest, self.kind, options, self.layout, self.first, self.count
        )

    def where(self, row: int) -> str:
        """The file and line of a row."""
        return f"{self.source.label}, line {self._records(np.array([row]))[1][0, 2]}"

    def fetch(self, rows: Ints, names: Sequence[str] | None) -> list[Any] | None:
        """Some rows, or with `names` their columns (None if one is missing)."""
        entry, records = self._records(rows)
        data, sizes = self._bytes(entry, records), records[:, 1] - records[:, 0]
        try:
            if names is None:
                return self._format.rows(data, sizes)
            return self._format.columns(data, sizes, names)
        except FlawError as flaw:
            raise DataError(
                flaw.message, place=self.where(int(rows[flaw.at])), **flaw.hints
            ) from None

    def cuts(self, size: int) -> list[int]:
        """The first row of each range of about `size` bytes."""
        entry, base = self._entry()
        starts = entry.index[self.first - base :][: self.count, 0]
        return spaced(starts, size)

    def cut(self, start: int, stop: int) -> Self:
        """The rows from `start` to `stop`, of which there is at least one."""
        part = dataclasses.replace(self, first=self.first + start, count=stop - start)
        part._held, part._file = self._held, self._file
        if not self.copied:
            ends = self._records(np.array([start, stop - 1]))[1].tolist()
            part.window = [ends[0][0], min(ends[1][1], self.source.stamp[0]), ends[0][2]]
        return part

    @functools.cached_property
    def _format(self) -> Format:
        return _FORMATS[self.kind].from_saved(self.layout)

    def _write(self, draft: IndexWriter) -> dict[str, Any]:
        """Write the copy and the index, and give the layout."""
        text = prepare(self.source, self.options["encoding"], draft)
        draft.begin_index()
        return _FORMATS[self.kind].index(text, self.options, draft).to_saved()

    def _count(self, entry: Entry) -> int:
        return len(entry.index)

    def _name(self) -> str:
        return digest_of(self.source.path, self.kind, self.options)[:32] + ".index"

    def _build(self) -> Entry:
        source = self.source

        def fill(draft: IndexWriter) -> None:
            try:
                layout = self._write(draft)
            finally:
                source.check()  # a flaw may only be that the file is being written
            about = {"path": source.path, "stamp": source.stamp, "digest": source.digest}
            draft.finish(about | {"layout": layout})

        if not self.large:
            with contextlib.suppress(index_store.OutgrownError):
                return index_store.in_memory(fill)
        self.large = True
        return index_store.on_disk(self._name(), fill)

    def _keep(self, entry: Entry) -> None:
        self._file = entry.file
        self._held = None if entry.file else (entry, 0)

    def _entry(self) -> tuple[Entry, int]:
        """An index that has our rows, and the row with which it begins."""
        if self._held:
            return self._held
        source = self.source
        if self._file and (entry := index_store.reopen(self._file, source.digest)):
            return entry, 0
        source.check()
        entry = index_store.find(self._name()) if self.large else None
        if entry is None or entry.about["digest"] != source.digest:
            if self.window:
                text = Text(source.label, plain_reader(source), *self.window)
                index = np.concatenate(list(self._format.records(text)))
                self._held = Entry(index, memoryview(b""), {}), self.first
                return self._held
            entry = self._build()
        self._keep(entry)
        return entry, 0

    def _records(self, rows: Ints) -> tuple[Entry, Ints]:
        entry, base = self._entry()
        return entry, entry.index.take(rows + (self.first - base), axis=0)

    def _bytes(self, entry: Entry, records: Ints) -> bytes:
        """The records end to end, taken in one read if they lie close together."""
        starts, stops = records[:, 0], records[:, 1]
        low, high = int(starts.min()), int(stops.max())
        if (starts[1:] == stops[:-1]).all():
            return self._read(entry, [[low, high]])[0]
        if high - low > int((stops - starts).sum()) + 2048 * len(records):
            return b"".join(self._read(entry, records[:, :2].tolist()))
        data = self._read(entry, [[low, high]])[0]
        return b"".join([data[start:stop] for start, stop in (records[:, :2] - low).tolist()])

    def _read(self, entry: Entry, spans: list[list[int]]) -> list[bytes]:
        if self.copied:
            self.source.check()
            found = [bytes(entry.copy[start:stop]) for start, stop in spans]
        else:
            found = self.source.read(spans)
        # The file's last line may lack the LF that the index counts.
        return [data if data[-1:] == b"\n" else data + b"\n" for data in found]


def spaced(starts: Ints, size: int) -> list[int]:
    """The first of each run of `starts` that spans about `size`."""
    cuts, row = [], 0
    while row < len(starts):  # np.searchsorted would copy the whole column
        cuts.append(row)
        row = bisect.bisect_left(starts, int(starts[row]) + size, row + 1)
    return cuts
