"""What `read_*`, `split` and `column` return, and how those objects are pickled."""

import dataclasses
import functools
import hashlib
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.errors import DataError, StateError, UsageError, excerpt, listing
from .._utils.pickling import pickle_as_public
from .adapters import DatasetRows, as_rows
from .columns import fetch_columns, find_positions
from .formats.parquet import ParquetShard
from .joined import gather, group_indices
from .rows import Rows, View, to_index_array
from .shard import FileShard, hash_values

_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class Reader(Rows):
    """A map-style dataset that reads its rows on demand, as `read_*` and `split` return it.

    It supports `len`, indexing, slicing and iteration, and pickles without the files' contents.
    The name is exported for annotations.
    """

    def column(self, name: str | int) -> "Column":
        """Return one column, as a sequence that is read on demand.

            field.build_vocab(read_csv("reviews.csv").column("text"))

        Args:
            name: The column's name or, for rows that are tuples, its position.
        """
        return get_column(self, name)


class Column(Rows):
    """One value of each row, as `Reader.column` returns it. The name is exported for annotations.

    Args:
        rows: The reader that has the column.
        name: The column's name or, for rows that are tuples, its position.
    """

    def __init__(self, rows: Rows, name: str | int) -> None:
        self._rows, self._name = rows, name

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<column {excerpt(self._name)} of {self._rows!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_rows, ("column", self._rows, self._name)

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return list(fetch_columns(self._rows, indices, [self._name])[self._name])

    def _where(self, index: int) -> str:
        return self._rows._where(index)

    def _identity(self) -> str | None:
        identity = self._rows._identity()
        return identity and hash_values(identity, "column", self._name)

    def _paths(self) -> list[str]:
        return self._rows._paths()

    def _parts(self, size: int) -> list[Rows] | None:
        parts = self._rows._parts(size)
        return None if parts is None else [Column(part, self._name) for part in parts]


def get_column(rows: Rows, name: object) -> Column:
    """A column of any rows, after checking that the first row has it."""
    if isinstance(name, bool) or not isinstance(name, str | int):
        raise UsageError(
            f"A column is given by its name, or for tuples its position; got {excerpt(name)}."
        )
    (column := Column(rows, name))[:1]
    return column


class FileReader(Reader):
    """The rows of one or more files of the same format, one file after another."""

    def __init__(self, shards: list[FileShard]) -> None:
        self.shards = shards
        self.edges = np.cumsum([0, *(shard.count for shard in shards)], dtype=np.int64)

    def __len__(self) -> int:
        return self.edges.item(-1)

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {listing([s.source.label for s in self.shards], 3)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_rows, ("files", list(map(dataclasses.asdict, self.shards)))

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return list((self._fetch_columns(indices, None) or [[]])[0])

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str] | None
    ) -> Sequence[Sequence[Any]] | None:
        count = 1 if names is None else len(names)
        return gather(self.edges, indices, lambda n, own: self.shards[n].fetch(own, names), count)

    def _where(self, index: int) -> str:
        ((number, _, own),) = group_indices(self.edges, [index])
        return f"{self.shards[number].source.label}, {self.shards[number].locate(own.item())}"

    def _identity(self) -> str:
        return hash_values([shard.identity() for shard in self.shards])

    def _paths(self) -> list[str]:
        return [shard.source.path for shard in self.shards]

    def _parts(self, size: int) -> list[Rows]:
        return list(itertools.starmap(self.slice, itertools.pairwise(self.find_splits(size))))

    def find_splits(self, size: int) -> list[int]:
        """Return the first row of each range of about `size` bytes, then the number of rows."""
        firsts = zip(self.shards, self.edges.tolist(), strict=False)
        return [first + row for shard, first in firsts for row in shard.find_splits(size)] + [
            len(self)
        ]

    def slice(self, start: int, stop: int) -> "FileReader":
        """Return the rows from `start` to `stop`."""
        low, high = self.edges.searchsorted(start, "right") - 1, self.edges.searchsorted(stop)
        firsts = zip(self.shards[low:high], self.edges[low:high].tolist(), strict=True)
        return FileReader(
            [
                s.slice(max(start - first, 0), min(stop - first, s.count))
                for s, first in firsts
                if s.count
            ]
        )


class ParallelReader(Reader):
    """Rows made of the same line of several files."""

    def __init__(self, sides: dict[str, FileReader]) -> None:
        self._sides = sides
        self._first_side = next(iter(sides.values()))

    def __len__(self) -> int:
        return len(self._first_side)

    def __repr__(self) -> str:
        return f"<{len(self):,} parallel rows of {listing(self._sides)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_rows, ("parallel", self._sides)

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        columns = [side._fetch(indices) for side in self._sides.values()]
        return [dict(zip(self._sides, row, strict=False)) for row in zip(*columns, strict=True)]

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> list[list[Any]] | None:
        sides, positions = list(self._sides.values()), find_positions(names, list(self._sides))
        return None if positions is None else [sides[at]._fetch(indices) for at in positions]

    def _where(self, index: int) -> str:
        places = [side._where(index).rsplit(", ", 1) for side in self._sides.values()]
        files, lines = zip(*places, strict=True)
        if len(set(lines)) == 1:
            return f"{' and '.join(files)}, {lines[0]}"
        return "; ".join(map(", ".join, places))

    def _identity(self) -> str:
        return hash_values([[name, side._identity()] for name, side in self._sides.items()])

    def _paths(self) -> list[str]:
        return [path for side in self._sides.values() for path in side._paths()]

    def _parts(self, size: int) -> list[Rows]:
        sides = self._sides
        splits = max((s.find_splits(max(size // len(sides), 1)) for s in sides.values()), key=len)
        return [
            ParallelReader({name: side.slice(*span) for name, side in sides.items()})
            for span in itertools.pairwise(splits)
        ]


class Subset(View, Reader):
    """Some of `total` rows, in their original order. It stores one bit for each of the `total`."""

    def __init__(self, rows: Rows, bits: bytes, total: int) -> None:
        self.whole, self._bits, self._total = rows, bits, total

    @classmethod
    def of(cls, rows: Rows, chosen: NDArray[Any]) -> "Subset":
        """Return the rows for which the boolean array `chosen` is true."""
        bits = np.packbits(chosen).tobytes()
        padding = 8 - len(bits) % 8  # whole words, and never b"", which torch.load refuses
        return cls(rows, bits + bytes(padding), len(chosen))

    def __len__(self) -> int:
        return int(self._chosen_before[-1])

    def __repr__(self) -> str:
        return f"<{len(self):,} of {self._total:,} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        whole = self.whole.data if isinstance(self.whole, DatasetRows) else self.whole
        return _restore_rows, ("subset", whole, self._bits, self._total)

    @property
    def _words(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._bits, np.uint8).reshape(-1, 8)

    @functools.cached_property
    def _chosen_before(self) -> NDArray[np.int64]:
        """How many rows are chosen before each word of 64 bits."""
        counts = np.zeros(len(self._words) + 1, np.int64)
        for column in self._words.T:
            counts[1:] += _BIT_COUNTS[column]
        return np.cumsum(counts, out=counts)

    def list_chosen(self) -> NDArray[np.int64]:
        """The index in `whole` of each of these rows."""
        self._check_total()
        return np.flatnonzero(np.unpackbits(self._words)).astype(np.int64, copy=False)

    def _check_total(self) -> None:
        if len(self.whole) != self._total:
            raise DataError(
                f"There were {self._total:,} rows when they were split, and now there are "
                f"{len(self.whole):,}. Split them again."
            )

    def _to_whole(self, indices: Sequence[int]) -> list[int]:
        self._check_total()
        wanted = to_index_array(indices)
        words = np.searchsorted(self._chosen_before, wanted, "right") - 1
        distinct, which = np.unique(words, return_inverse=True)
        ones = np.flatnonzero(np.unpackbits(self._words[distinct]))
        firsts = np.searchsorted(ones, np.arange(len(distinct)) * 64)
        within = ones[firsts[which] + wanted - self._chosen_before[words]] % 64
        return list((words * 64 + within).tolist())

    def _identity(self) -> str | None:
        identity = self.whole._identity()
        return identity and hash_values(identity, "subset", hashlib.sha256(self._bits).hexdigest())

    def _parts(self, size: int) -> list[Rows] | None:
        wholes = self.whole._parts(size)
        if wholes is None:
            return None
        chosen, start = np.unpackbits(self._words), 0
        parts: list[Rows] = []
        for whole in wholes:
            ours, start = chosen[start : start + len(whole)], start + len(whole)
            if ours.any():
                parts.append(Subset.of(whole, ours))
        return parts


def get_shard_class(kind: str) -> type[FileShard]:
    """Return the class that reads a format. All text formats share one."""
    return ParquetShard if kind == "parquet" else FileShard


@pickle_as_public
def _restore_rows(kind: str, *state: Any) -> Rows:
    """Build a reader from what its `__reduce__` gave. No file is touched until rows are read."""
    try:
        if kind == "files":
            return FileReader([get_shard_class(s["kind"]).from_saved(s) for s in state[0]])
        if kind == "parallel":
            return ParallelReader(*state)
        if kind == "column":
            return Column(*state)
        if kind == "subset":
            return Subset(as_rows(state[0], "split"), *state[1:])
    except (TypeError, AttributeError, LookupError, StopIteration):
        pass
    raise StateError(
        f"A saved reader of the kind {excerpt(kind)} is damaged, or from a newer textfields. "
        "Open its files again, or upgrade."
    )
