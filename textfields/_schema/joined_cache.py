"""Several caches as one, for a Loader that mixes them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.ragged import Array, Ragged, concatenate, gather, offsets_from, one_per_row
from .._data.joined import group_indices
from .cached import SOURCE_ROWS, CacheContents, CachedRows


class JoinedCache(CachedRows):
    """The items of each of `caches` in turn. They are all plain, all windowed or all packed."""

    def __init__(self, caches: Sequence[CachedRows]) -> None:
        self.caches = list(caches)
        vars(self)["_contents"] = _JoinedContents(caches)

    def __len__(self) -> int:
        return sum(map(len, self.caches))

    def __reduce__(self) -> tuple[Any, ...]:
        return JoinedCache, (self.caches,)


class _JoinedContents(CacheContents):
    def __init__(self, caches: Sequence[CachedRows]) -> None:
        super().__init__(caches[0]._contents.state)
        self._parts = [cache._contents for cache in caches]
        self._edges = offsets_from(list(map(len, caches)))
        if self.has_windows:
            sources = [part.state.parts[SOURCE_ROWS].arrays["values"] for part in self._parts]
            self._first_rows = offsets_from([int(rows.max(initial=-1)) + 1 for rows in sources])

    def check_made_by(self, signatures: Mapping[str, str]) -> None:
        for part in self._parts:
            part.check_made_by(signatures)

    def lengths_of(self, names: Sequence[str]) -> Array | None:
        found = [stored for part in self._parts if (stored := part.lengths_of(names)) is not None]
        return np.concatenate(found) if len(found) == len(self._parts) else None

    def gather(self, name: str, indices: Sequence[int]) -> Ragged:
        gathered, places = [], []
        for number, own_places, own in group_indices(self._edges, indices):
            ragged = self._parts[number].gather(name, own)
            if name == SOURCE_ROWS:
                ragged = one_per_row(ragged.values + self._first_rows[number])
            gathered.append(ragged)
            places += own_places
        return gather(concatenate(gathered), np.argsort(places))
