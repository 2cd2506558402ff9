"""Rows after their fields have encoded them, and before they are padded."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._arrays.ragged import Array, Ragged, concatenate, gather


@dataclasses.dataclass(slots=True)
class EncodedBatch:
    """A `Ragged` for each output, all with the same rows."""

    outputs: dict[str, Ragged]

    source_rows: Array
    """The raw row that each came from. If a field made several rows of one, they have the same."""

    def __len__(self) -> int:
        return len(self.source_rows)

    def take(self, indices: Array) -> "EncodedBatch":
        """The rows at `indices`, in that order."""
        outputs = {name: gather(ragged, indices) for name, ragged in self.outputs.items()}
        return EncodedBatch(outputs, self.source_rows[indices])

    def renumber(self, numbers: ArrayLike) -> "EncodedBatch":
        """The same rows, with source row `i` called `numbers[i]`."""
        return EncodedBatch(self.outputs, np.asarray(numbers, np.int64)[self.source_rows])

    @staticmethod
    def concatenate(batches: Sequence["EncodedBatch"]) -> "EncodedBatch":
        """The rows of one or more batches in turn."""
        outputs = {n: concatenate(b.outputs[n] for b in batches) for n in batches[0].outputs}
        return EncodedBatch(outputs, np.concatenate([batch.source_rows for batch in batches]))
