"""A Loader's hold on one dataset: it stores the rows where that saves work, and notices changes."""

import contextlib
import pickle
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.ragged import Array
from .._data.columns import fetch_stored_columns
from .._schema.caching import store
from .._schema.encoded_batch import EncodedBatch
from .._schema.encoded_rows import EncodedRows, Indices
from .._schema.encoder import AS_JSON, Encoder
from .._schema.user_data import LiveRows, as_encoded
from .._utils.errors import DataError

_SMALL = 64 * 2**20  # bytes that are always worth keeping
_DISK_SHARE = 1 / 16  # of the temporary folder's free space, which every rank of a machine may take
_SAMPLE_ROWS = 64
_ROWS_PER_FETCH = 4096


class KeptRows(EncodedRows):
    """A user's dataset as it was at the last `check`, which a Loader makes before each pass.

    Raw rows that give windows are always stored. Else a text would be tokenized for each window.
    """

    def __init__(self, data: Any, encoder: Encoder) -> None:
        self._data, self._rows = data, as_encoded(data, encoder)
        self.live = self._rows if isinstance(self._rows, LiveRows) else None
        self._stamp: object = None  # of the raw rows, while those that are stored stand in for them
        self._snapshot: Callable[[Array], bool] | None = None
        if self.live is not None and encoder.has_windows:
            self._rows, self._stamp = store(encoder, data), _stamp(self.live)
        self.form, self.is_sampled = self._rows.form, self._rows.is_sampled

    def keep(self) -> None:
        """Store raw rows, if there is room and encoding them again must give the same."""
        if (live := self.live) is None or live is not self._rows:
            return
        wanted = live.encoder.wanted
        snapshot = live.rows._snapshot(wanted)
        stamp = live.identity() or live.rows._checksum(wanted)
        if (snapshot or stamp is not None) and (size := _estimate_size(live)) is not None:
            # Values of unlike shapes cannot be stored, and a disk may be full. Both can stay live.
            with contextlib.suppress(DataError, OSError):
                if size > max(_SMALL, _DISK_SHARE * shutil.disk_usage(tempfile.gettempdir()).free):
                    return
                self._rows = store(live.encoder, live.data, narrow=size > _SMALL)
                self._snapshot, self._stamp = snapshot, stamp

    def __len__(self) -> int:
        return len(self._rows if self.live is None or self.form.has_windows else self.live)

    def take(self, indices: Indices, names: Iterable[str]) -> EncodedBatch:
        if self._snapshot and self.live and not self._snapshot(np.asarray(indices, np.int64)):
            return self.live.take(indices, names)
        return self._rows.take(indices, names)

    def check(self, encoder: Encoder) -> None:
        if self.live is None:  # a Subset's indices, or a list's order, may be new
            self._rows = as_encoded(self._data, encoder)
        elif self._stamp is not None and (stamp := _stamp(self.live)) != self._stamp:
            self._rows = store(encoder, self._data) if self.form.has_windows else self.live
            self._stamp = stamp if self.form.has_windows else None
        self._rows.check(encoder)

    def lengths(self, names: Sequence[str]) -> Array | None:
        return self._rows.lengths(names)

    def identity(self) -> str | None:
        return self._rows.identity()

    def where(self, source_row: int) -> str:
        return (self.live or self._rows).where(source_row)


def _estimate_size(live: LiveRows) -> int | None:
    """The bytes that the first rows promise, if only built-in code runs and the outputs are arrays."""
    encoder = live.encoder
    entries = (entry for field in encoder.fields.values() for entry in field._registry_entries())
    has_objects = any(signature.endswith(AS_JSON) for signature in encoder.signatures.values())
    if has_objects or not all(entry.built_in for entry in entries):
        return None
    sample = live.take(range(min(len(live), _SAMPLE_ROWS)), encoder.outputs)
    size = sum(ragged.values.nbytes + ragged.offsets.nbytes for ragged in sample.outputs.values())
    return size * len(live) // max(len(sample), 1)


def _stamp(live: LiveRows) -> object:
    """What changes when the raw rows do. A file that has changed raises."""
    rows, wanted, everything = live.rows, live.encoder.wanted, range(len(live))
    if (known := live.identity() or live.rows._checksum(wanted)) is not None:
        return known
    checksum = 0
    for start in everything[::_ROWS_PER_FETCH]:
        part = everything[start : start + _ROWS_PER_FETCH]
        cells = (wanted and fetch_stored_columns(rows, part, wanted)) or rows._fetch(part)
        try:
            checksum = zlib.crc32(pickle.dumps(cells), checksum)
        except (pickle.PickleError, TypeError, AttributeError):
            return object()  # equal to no other, so the rows are stored again
    return len(rows), checksum
