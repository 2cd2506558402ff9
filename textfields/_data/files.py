"""The rows of files: one after another, or side by side."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._utils.errors import listing
from .formats.base import position
from .reader import Reader, as_array, reduced
from .rows import Rows
from .shard import Shard, digest_of

_STEP = 4096  # rows parsed at once, so that a large fetch needs little more than its result


class Files(Reader):
    """The rows of one or more files of the same format."""

    def __init__(self, shards: list[Shard]) -> None:
        self._shards = shards
        self._edges = np.cumsum([0, *(shard.count for shard in shards)])

    def __len__(self) -> int:
        return int(self._edges[-1])

    def __repr__(self) -> str:
        return f"<{len(self):,} rows of {listing([s.source.label for s in self._shards], 3)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("files", [shard.to_saved() for shard in self._shards])

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return (self._gather(indices, None) or [[]])[0]

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> list[list[Any]] | None:
        return self._gather(indices, names)

    def _gather(
        self, indices: Sequence[int], names: Sequence[str] | None
    ) -> list[list[Any]] | None:
        """A list for each name, or without names one list of whole rows."""
        rows, order = as_array(indices), None
        if len(self._shards) == 1:
            runs = [(0, 0, len(rows))]
        else:
            if (rows[1:] < rows[:-1]).any():  # visit each file once
                order = np.argsort(rows)
                rows = rows[order]
            owners = np.searchsorted(self._edges, rows, "right") - 1
            starts = np.flatnonzero(np.diff(owners, prepend=-1)).tolist()
            runs = [(owners[a], a, b) for a, b in itertools.pairwise([*starts, len(rows)])]
        lists: list[list[Any]] = [[] for _ in ([0] if names is None else names)]
        for owner, start, stop in runs:
            for low in range(start, stop, _STEP):
                wanted = rows[low : min(low + _STEP, stop)] - self._edges[owner]
                found = self._shards[owner].fetch(wanted, names)
                if found is None:
                    return None
                for values, more in zip(lists, [found] if names is None else found, strict=True):
                    values += more
        if order is None:
            return lists
        back = np.argsort(order).tolist()
        return [[values[at] for at in back] for values in lists]

    def _where(self, index: int) -> str:
        owner = bisect.bisect_right(self._edges, index) - 1
        return self._shards[owner].where(index - int(self._edges[owner]))

    def _identity(self) -> str:
        return digest_of([shard.identity() for shard in self._shards])

    def _parts(self, size: int) -> list[Rows]:
        return [self._cut(*span) for span in itertools.pairwise([*self._cuts(size), len(self)])]

    def _cuts(self, size: int) -> list[int]:
        firsts = zip(self._shards, self._edges.tolist(), strict=False)
        return [first + row for shard, first in firsts for row in shard.cuts(size)]

    def _cut(self, start: int, stop: int) -> "Files":
        shards = []
        owner = bisect.bisect_right(self._edges, start) - 1
        while (first := int(self._edges[owner])) < stop:
            if (shard := self._shards[owner]).count:
                shards.append(shard.cut(max(start - first, 0), min(stop - first, shard.count)))
            owner += 1
        return Files(shards)


class Parallel(Reader):
    """Rows made of the same line of several files."""

    def __init__(self, sides: dict[str, Files]) -> None:
        self._sides = sides
        self._lead = next(iter(sides.values()))

    def __len__(self) -> int:
        return len(self._lead)

    def __repr__(self) -> str:
        return f"<{len(self):,} parallel rows of {listing(self._sides)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("parallel", self._sides)

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        columns = [side._fetch(indices) for side in self._sides.values()]
        return [dict(zip(self._sides, row, strict=False)) for row in zip(*columns, strict=True)]

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> list[list[Any]] | None:
        known = list(self._sides)
        keys = [known[at] for name in names if (at := position(name, known)) is not None]
        if len(keys) < len(names):
            return None
        return [self._sides[key]._fetch(indices) for key in keys]

    def _where(self, index: int) -> str:
        places = [side._where(index) for side in self._sides.values()]
        labels, _, lines = zip(*(place.rpartition(", ") for place in places), strict=True)
        return f"{' and '.join(labels)}, {lines[0]}" if len(set(lines)) == 1 else "; ".join(places)

    def _identity(self) -> str:
        return digest_of([[name, side._identity()] for name, side in self._sides.items()])

    def _parts(self, size: int) -> list[Rows]:
        sides = self._sides
        most = max((side._cuts(max(size // len(sides), 1)) for side in sides.values()), key=len)
        return [
            Parallel({name: side._cut(*span) for name, side in sides.items()})
            for span in itertools.pairwise([*most, len(self)])
        ]
