"""TF-IDF with scikit-learn's default formula: raw counts, smoothed idf, and rows of unit length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.ragged import Array, Ragged, offsets_from, unchecked_ragged
from .._arrays.tables import Table, TokenCounts


class DocumentCounts(TokenCounts):
    """How often each token occurred, and also in how many texts."""

    def __init__(self) -> None:
        super().__init__()
        self.texts_with = TokenCounts()
        self.num_texts = 0

    def add(self, rows: list[Sequence[str]]) -> None:
        super().add(rows)
        self.texts_with.add([list(set(row)) for row in rows])
        self.num_texts += len(rows)

    def update(self, other: TokenCounts) -> None:
        assert isinstance(other, DocumentCounts)
        super().update(other)
        self.texts_with.update(other.texts_with)
        self.num_texts += other.num_texts

    def compute_idf(self, table: Table, size: int) -> Array:
        """The idf of each of the `size` ids in `table`, followed by that of an unseen token."""
        tokens, counts = self.texts_with.ranked(1, None)
        ids = table.find([list(tokens.items)], -1).values
        texts_with = np.zeros(size + 1, np.int64)
        texts_with[ids[ids >= 0]] = counts[ids >= 0]
        return np.log((self.num_texts + 1) / (texts_with + 1)) + 1

    def __getstate__(self) -> Any:
        return super().__getstate__(), self.texts_with, self.num_texts

    def __setstate__(self, state: Any) -> None:
        tokens, self.texts_with, self.num_texts = state
        super().__setstate__(tokens)


def weigh(ids: Ragged, idf: Array, num_ids: int) -> tuple[Ragged, Array]:
    """Each row's distinct ids in rising order, and their weights. Hash buckets take the last idf."""
    cells = np.repeat(np.arange(len(ids), dtype=np.int64), ids.lengths) * num_ids + ids.values
    cells, counts = np.unique(cells, return_counts=True)
    rows, distinct = np.divmod(cells, num_ids)
    weights: Array = counts * idf.take(distinct, mode="clip")
    norms = np.sqrt(np.bincount(rows, weights**2, len(ids)))
    weights /= np.where(norms > 0, norms, 1)[rows]
    offsets = offsets_from(np.bincount(rows, minlength=len(ids)))
    return unchecked_ragged(distinct, offsets), weights.astype(np.float32)
