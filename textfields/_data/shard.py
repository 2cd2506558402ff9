"""Random access to the rows of files, through an index that other processes can find again."""

import bisect
import copy
import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._arrays.strings import join_columns
from .._io.source import Source
from .._utils.errors import DataError
from .._utils.folders import cache_folder
from . import index_store
from .formats import TEXT_FORMATS
from .formats.base import Format, Ints, ParseError, Text, prepare
from .index_store import FileIndex, Spool

RULES = 2  # the version of the rules that detect a layout; cached indexes of another are not used

_NOTES = 2  # the version of what indexing notes; cached indexes of another are not used
_VERSION = 1  # it is part of every identity, which saved Loader states hold
# Options whose whole effect shows in the layout, and the part of a layout that has no effect.
_NOT_IN_IDENTITY = ("usual", "rules", "settled", "layout", "notes")
_ROWS_PER_PARSE = 2**14  # so that a large fetch needs little more memory than its result


def hash_values(*values: object) -> str:
    """Return a digest of plain values, for identities and cache keys."""
    return hashlib.sha256(json.dumps([_VERSION, values], sort_keys=True).encode()).hexdigest()


@dataclasses.dataclass
class FileShard:
    """`count` rows of a file, from row `first`.

    A pickled reader holds these fields and those of `source` by name, so the names can never change.
    """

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
        self._held: FileIndex | None = None  # an index that is not in the cache folder
        self._base = 0  # the row at which the index begins

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        """The shard of which `dataclasses.asdict` gave `saved`.

        If other rules than today's detected its layout, it keeps that layout and so its rows.
        """
        shard = cls(**{**saved, "source": Source(**saved["source"])})
        if shard.options.get("rules") != RULES:
            shard.options = shard.options | {"rules": RULES, "layout": shard.layout}
        return shard

    def open(self) -> None:
        """Index the file, unless an index of the same bytes is cached."""
        source, self._path = self.source, self._name_index()
        entry = index_store.find(self._path) if self.large else None
        known: dict[str, Any] = entry.metadata if entry else {"stamp": None, "digest": None}
        is_same = known["stamp"] == source.look()
        source.stamp, source.digest = (
            (known["stamp"], known["digest"]) if is_same else source.measure()
        )
        if known["digest"] != source.digest:
            entry = None  # unmap it, so that Windows can replace it
        entry = entry or self._build()
        self.layout, self.copied = entry.metadata["layout"], len(entry.copy) > 0
        self.count = self.layout.get("count", len(entry.records))

    @property
    def names(self) -> list[str] | None:
        """The columns, if the format fixes them."""
        names = self.layout.get("names")
        return None if names is None else [name for name in names if name]

    @property
    def notes(self) -> dict[str, Any]:
        """What indexing has noticed. The `read_` functions refuse some of it; pickles do not."""
        return dict(self.layout.get("notes", {}))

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

    def fetch(self, rows: Ints, names: Sequence[str] | None) -> Sequence[Sequence[Any]] | None:
        """The cells for each name (None if one is missing), or else one list of whole rows."""
        if len(rows) > _ROWS_PER_PARSE:
            starts = range(0, len(rows), _ROWS_PER_PARSE)
            found: list[Any] = [self.fetch(rows[at : at + _ROWS_PER_PARSE], names) for at in starts]
            pieces = None if None in found else zip(*found, strict=True)
            return None if pieces is None else list(map(join_columns, pieces))
        entry, records = self._get_records(rows)
        data, sizes = self._read_records(entry, records), records[:, 1] - records[:, 0]
        try:
            if names is None:
                return [self._format.parse_rows(data, sizes)]
            return self._format.parse_columns(data, sizes, names)
        except ParseError as error:
            place = f"{self.source.label}, {self.locate(int(rows[error.at]))}"
            raise DataError(error.message, place=place, hint=error.hint) from None

    def find_splits(self, size: int) -> list[int]:
        """The first row of each range of about `size` bytes."""
        records = self._get_index().records
        return split_by_size(records[self.first - self._base :][: self.count, 0], size)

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

    @functools.cached_property
    def _path(self) -> Path:
        return self._name_index()

    def _name_index(self) -> Path:
        name = hash_values(self.source.path, self.kind, self.options, _NOTES)[:32]
        return cache_folder("rows") / f"{name}.index"

    def _write_index(self, copy: Spool, records: Spool) -> dict[str, Any]:
        """Write the copy and the records, and give the layout."""
        kind, options = TEXT_FORMATS[self.kind], self.options
        if "layout" in options:  # nothing is detected, or refused as ambiguous
            text = prepare(self.source, options["encoding"], copy)
            self._format.write_records(self._format.find_body(text, options), records)
            return self.layout
        text = prepare(self.source, options["encoding"], copy, kind.make_cr_test(options))
        return kind.build_index(text, options, records).to_saved()

    def _build(self) -> FileIndex:
        def fill(copy: Spool, records: Spool) -> dict[str, Any]:
            try:
                layout = self._write_index(copy, records)
            finally:
                self.source.check()  # a parse error may only mean that the file is being written
            return dataclasses.asdict(self.source) | {"layout": layout}

        entry = index_store.build(self._path, self.large, fill)
        self.large |= entry.is_stored
        self._held = None if entry.is_stored else entry
        return entry

    def _get_index(self) -> FileIndex:
        """An index that covers this shard: its own, a stored one, or else a new one."""
        source = self.source
        if entry := self._held or (self.large and index_store.reopen(self._path, source.digest)):
            return entry
        source.check()
        if not self.window:
            return self._build()
        text = Text(source.label, source.read_range, *self.window)  # type: ignore[arg-type]
        records = np.concatenate(list(self._format.find_records(text)))
        self._base, self._held = self.first, FileIndex(records, memoryview(b""), {})
        return self._held

    def _get_records(self, rows: Ints) -> tuple[FileIndex, Ints]:
        entry = self._get_index()
        return entry, entry.records.take(rows + (self.first - self._base), axis=0)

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


def split_by_size(starts: Ints, size: int) -> list[int]:
    """Return the first record of each run of about `size` bytes, given their offsets."""
    cuts, row = [], 0
    while row < len(starts):  # np.searchsorted would copy the whole column
        cuts.append(row)
        row = bisect.bisect_left(starts, int(starts[row]) + size, row + 1)
    return cuts
