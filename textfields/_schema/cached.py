"""Encoded rows as a map-style dataset, which is how users hold them."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from .._arrays.ragged import Array
from .._data.rows import Rows
from .._utils.errors import listing
from .._utils.pickling import pickle_as_public
from .encoded_rows import EncodedRows
from .stored import StoredRows


@pickle_as_public
class CachedRows(Rows):
    """The map-style dataset that `Schema.cache` gives. It pickles as its path, if it has one.

    Give it to a `Loader`, or to a DataLoader with the same schema's collator. That also goes for
    what `split`, `Subset` and `ConcatDataset` make of it.

    Args:
        encoded: The rows. Only `Schema.cache` and `pack` make these.
    """

    def __init__(self, encoded: EncodedRows) -> None:
        self._encoded = encoded

    @functools.cached_property
    def lengths(self) -> Array:
        """Each row's length with special tokens: `[rows]`, or `[rows, columns]` for several sequences."""
        lengths = self._measure()
        lengths.flags.writeable = False
        return lengths[:, 0] if lengths.shape[1] == 1 else lengths

    def _measure(self) -> Array:
        lengths = self._encoded.lengths(self._encoded.form.sequences)
        assert lengths is not None
        return lengths

    def __len__(self) -> int:
        return len(self._encoded)

    def __repr__(self) -> str:
        return f"<CachedRows: {len(self):,} rows of {listing(self._encoded.form.names)}>"

    def __getstate__(self) -> Mapping[str, Any]:
        rows = self._encoded
        return rows.to_saved() if isinstance(rows, StoredRows) else {"view": rows}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._encoded = state["view"] if "view" in state else StoredRows(state)

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return [CachedRow(self, index) for index in indices]

    def _identity(self) -> str | None:
        return self._encoded.identity()


# A worker gets both the dataset and a view of its rows. This way they share one copy of those.
ForkingPickler.register(CachedRows, lambda rows: (CachedRows, (rows._encoded,)))


class CachedRow(Mapping[str, Array]):
    """One row of a cache: each output's ids, unpadded."""

    __slots__ = ("cache", "index")

    def __init__(self, cache: CachedRows, index: int) -> None:
        self.cache, self.index = cache, index

    def __getitem__(self, name: str) -> Array:
        if name not in self.cache._encoded.form.names:
            raise KeyError(name)
        return self.cache._encoded.take([self.index], [name]).outputs[name].values

    def __iter__(self) -> Iterator[str]:
        return iter(self.cache._encoded.form.names)

    def __len__(self) -> int:
        return len(self.cache._encoded.form.names)

    def __eq__(self, other: object) -> bool:
        same_names = isinstance(other, Mapping) and self.keys() == other.keys()
        return same_names and all(np.array_equal(self[name], other[name]) for name in self)  # type: ignore[index]

    def __repr__(self) -> str:
        return repr(dict(self))
