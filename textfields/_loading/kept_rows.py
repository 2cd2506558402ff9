"""Keeping the rows that a Loader encoded to measure them, so that no epoch encodes them again."""

import functools
from collections.abc import Sequence

import numpy as np

from .._data.rows import DatasetRows, Rows
from .._data.tables import FrameSnapshot, is_immutable_table, is_pandas
from .._schema.cached import CachedRows
from .._schema.encoded_batch import EncodedBatch
from .._schema.encoder import Encoder

MAX_BYTES = 64 * 2**20
_MIN_CELL_BYTES = 16  # an offset and a value


class KeptRows:
    """Encoded rows, which are added in order and then gathered."""

    def __init__(self, rows: Rows, snapshot: FrameSnapshot | None = None) -> None:
        self._rows, self._snapshot = rows, snapshot
        self._parts: list[EncodedBatch] = []
        self._bytes = 0

    def add(self, encoded: EncodedBatch) -> bool:
        """Add the next rows. False means that they are too many, or not arrays that can be joined."""
        self._parts.append(encoded)
        for name, ragged in encoded.outputs.items():
            values, first = ragged.values, self._parts[0].outputs[name].values
            self._bytes += values.nbytes + ragged.offsets.nbytes
            is_alike = values.dtype == first.dtype and values.shape[1:] == first.shape[1:]
            if values.dtype.hasobject or not is_alike:
                return False
        return self._bytes <= MAX_BYTES

    def is_usable(self) -> bool:
        """Whether they serve for another pass. A file that has changed raises."""
        return self._snapshot is not None or _is_immutable(self._rows)

    def gather(self, indices: Sequence[int]) -> EncodedBatch | None:
        """Each output of the rows at `indices`, or None if those have been assigned to."""
        rows = np.array(indices, np.int64)
        if self._snapshot is not None and not self._snapshot.matches(rows):
            return None
        return self._whole.take(rows)

    @functools.cached_property
    def _whole(self) -> EncodedBatch:
        parts, self._parts = self._parts, []
        return EncodedBatch.concatenate(parts)


def start_keeping(rows: Rows, encoder: Encoder) -> KeptRows | None:
    """An empty store, if encoding these rows again must give the same. A user's code may not."""
    entries = (entry for field in encoder.fields.values() for entry in field._registry_entries())
    is_small = len(rows) * len(encoder.outputs) * _MIN_CELL_BYTES <= MAX_BYTES
    if isinstance(rows, CachedRows) or not is_small or not all(e.built_in for e in entries):
        return None
    if isinstance(rows, DatasetRows) and is_pandas(rows.data):
        snapshot = FrameSnapshot(rows.data, encoder.wanted)
        return KeptRows(rows, snapshot) if snapshot.is_complete else None
    return KeptRows(rows) if _is_immutable(rows) else None


def _is_immutable(rows: Rows) -> bool:
    if isinstance(rows, DatasetRows):
        return is_immutable_table(rows.data)
    return rows._identity() is not None
