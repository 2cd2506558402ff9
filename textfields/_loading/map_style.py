"""Batches from map-style datasets, planned for a whole epoch from the rows' lengths."""

import functools
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.ragged import Array
from .._data.rows import Rows, as_rows, keyed_epoch
from .._data.tables import is_plain_dataset, is_table
from .._fields.raw import name_raw_rows
from .._schema.cached import CachedRows
from .._schema.caching import cache, check_steps
from .._schema.encoder import Encoder, RowKeys
from .._serialization.state import digest
from .._utils.errors import UsageError, listing, warn
from .._utils.progress import progress
from .kept_rows import KeptRows, start_keeping
from .plans import Batching, Schedule, Sizes
from .workers import Workers

_SLOW_SECONDS = 10
_DIGEST_SAMPLE_ROWS = 64


class MeasureRows(NamedTuple):
    """A worker's task: return the lengths of these rows."""

    indices: Sequence[int]


class MakeBatch(NamedTuple):
    """A worker's task: return the batch of these rows."""

    indices: Sequence[int]
    epoch: int


class MapStyleWorker:
    """The dataset that the DataLoader's workers hold. It is indexed by tasks."""

    def __init__(self, data: Any, encoder: Encoder, batching: Batching) -> None:
        self.rows, self.encoder, self.batching = as_rows(data, "Loader"), encoder, batching
        self.data, self.checks_budget = data, batching.max_tokens is not None
        self.kept: KeptRows | None = None

    def __getitem__(self, task: MeasureRows | MakeBatch) -> Any:
        indices, epoch = task.indices, task.epoch if isinstance(task, MakeBatch) else 0
        encoded = self.kept.gather(indices) if self.kept and isinstance(task, MakeBatch) else None
        if encoded is None:
            with keyed_epoch((self.batching.seed, epoch)):
                encoded = self.encoder.encode_at(self.rows, indices)
        if isinstance(task, MeasureRows):
            if self.kept is not None and not self.kept.add(encoded):
                self.kept = None
            return self.encoder.lengths(encoded)
        if self.checks_budget and len(indices) > 1:
            self._check_budget(self.encoder.lengths(encoded))
        batch = self.encoder.collate(
            encoded, row_keys=RowKeys((self.batching.seed, epoch), indices)
        )
        return name_raw_rows(batch, lambda i: self.rows._where(indices[i]))

    def _check_budget(self, lengths: Array) -> None:
        if (cells := len(lengths) * int(lengths.max(initial=0))) > (self.batching.max_tokens or 0):
            self.checks_budget = False
            warn(
                f"A batch has {cells:,} cells, over max_tokens={self.batching.max_tokens}: its rows are "
                "longer than they were when it was planned. Pass lengths= with a column for each "
                "sequence, and the most that augmentation can make of each row."
            )


class MapStyleBatches:
    """Plans a Loader's batches for a map-style dataset, and has the workers make them."""

    def __init__(
        self,
        data: Any,
        encoder: Encoder,
        batching: Batching,
        lengths: Array | None,
        sort_by: Sequence[str] | None,
        num_workers: int,
        options: Mapping[str, Any],
    ) -> None:
        if encoder.has_windows and lengths is not None:
            raise UsageError(
                "With windows, a Loader counts those and not rows. Leave out lengths=."
            )
        data = cache_windows(data, encoder, batching.seed)
        worker = MapStyleWorker(data, encoder, batching)
        self._data, self._worker = data, worker
        self._rows: Rows = worker.rows
        self._encoder, self._batching, self._given_lengths, self._sort_by = (
            encoder,
            batching,
            lengths,
            sort_by,
        )
        self._workers = Workers(worker, num_workers, options)
        if lengths is not None and len(lengths) != len(self._rows):
            raise UsageError(
                f"There are {len(lengths):,} lengths for {len(self._rows):,} rows. Give one for each row."
            )
        if isinstance(data, CachedRows):
            data._contents.check_made_by(encoder.signatures)
            check_steps(encoder, data)

    def settings(self, world_size: int) -> dict[str, Any]:
        """Everything that the sequence of batches depends on. The number of ranks is no part of it."""
        return self._schedule.settings | {"data": self._data_digest}

    def count(self, epoch: int, rank: int, world_size: int) -> int | None:
        """How many batches a rank gets in a whole epoch."""
        return self._schedule.count(epoch, rank, world_size)

    def batches(
        self, epoch: int, start: int, rank: int, world_size: int
    ) -> Iterator[tuple[int, Any]]:
        """A rank's batches from `start` on, each with the position after it."""
        if len(self._rows) != (planned_rows := len(self._schedule.sizes.lengths)):
            raise UsageError(
                f"The data had {planned_rows:,} rows, and now has {len(self._rows):,}. Make a new Loader."
            )
        if self._worker.kept and not self._worker.kept.is_usable():
            self._worker.kept = None
        planned = functools.partial(self._schedule.batches, epoch, start, rank, world_size)
        results = self._workers.run(
            lambda: (MakeBatch(rows.tolist(), epoch) for _, rows in planned()),
            _describe_task,
            self._batching.seed,
            epoch,
            rank,
        )
        return zip((position for position, _ in planned()), results, strict=True)

    def is_over(self, epoch: int, position: int, rank: int, world_size: int) -> bool:
        """Whether a rank has nothing left after `position`."""
        return next(self._schedule.batches(epoch, position, rank, world_size), None) is None

    @functools.cached_property
    def _data_digest(self) -> str | None:
        return self._digest_data()

    def _digest_data(self) -> str | None:
        return digest_rows(self._data, self._encoder)

    @functools.cached_property
    def _schedule(self) -> Schedule:
        if (lengths := self._given_lengths) is None:
            must_measure = len(self._rows) and self._batching.needs_lengths
            lengths = self._measure() if must_measure else np.empty((len(self._rows), 0), np.int32)
        return self._make_schedule(make_sizes(self._encoder, lengths, self._sort_by))

    def _make_schedule(self, sizes: Sizes) -> Schedule:
        return Schedule(self._batching, sizes)

    def _measure(self) -> Array:
        rows, names = self._rows, self._encoder.sequences
        if (
            isinstance(rows, CachedRows)
            and (stored := rows._contents.lengths_of(names)) is not None
        ):
            return stored
        everything, began = range(len(rows)), time.monotonic()
        # `timeout` applies to each task, so keep tasks small for a dataset that may be slow.
        step = (
            1024 if rows._identity() or is_table(self._data) or is_plain_dataset(self._data) else 64
        )
        self._worker.kept = None if self._workers.count else start_keeping(rows, self._encoder)
        lengths = np.empty((len(rows), len(names)), np.int32)
        parts = self._workers.run(
            lambda: (MeasureRows(everything[i : i + step]) for i in everything[::step]),
            _describe_task,
            0,
        )
        with progress("measuring", len(rows)) as advance:
            for start, part in zip(everything[::step], parts, strict=True):
                lengths[start : start + step] = part
                advance(len(part))
                if time.monotonic() - began > _SLOW_SECONDS:
                    began = float("inf")
                    warn(
                        "Every row is being read once to find its length, which is slow here. "
                        "Pass lengths=, or give the Loader schema.cache(rows)."
                    )
        return lengths


def cache_windows(data: Any, encoder: Encoder, seed: int) -> Any:
    """Cache raw rows that give windows. Else a long text would be tokenized once for each window."""
    if not encoder.has_windows or isinstance(data, CachedRows):
        return data
    with keyed_epoch((seed, 0)):
        return cache(encoder, data, None, None)


def digest_rows(data: Any, encoder: Encoder) -> str | None:
    """A digest of the files, or of some in-memory rows. Other datasets may be slow or random."""
    rows = as_rows(data, "Loader")
    is_in_memory = type(data) in (list, tuple, CachedRows) or is_table(data)
    if (identity := rows._identity()) is not None or not is_in_memory:
        return identity
    everything = range(len(rows))
    encoded = encoder.encode_at(rows, everything[:: len(everything) // _DIGEST_SAMPLE_ROWS + 1])
    arrays = [r.values for r in encoded.outputs.values() if not r.values.dtype.hasobject]
    arrays += (
        [encoded.source_rows] if type(data) is CachedRows and data._contents.has_windows else []
    )
    return digest(b"".join(array.tobytes() for array in arrays))


def _describe_task(task: MeasureRows | MakeBatch) -> str:
    return f"the rows {listing(task.indices, 32)}"


def make_sizes(encoder: Encoder, lengths: Array, sort_by: Sequence[str] | None) -> Sizes:
    """Match columns of lengths to outputs: all sequences, or those of `sort_by`, or the first few."""
    names = encoder.sequences
    if sort_by is not None and lengths.shape[1] != len(names):
        names = list(sort_by)
    names = names[: lengths.shape[1]]
    columns = (
        range(lengths.shape[1])
        if sort_by is None
        else [names.index(n) for n in sort_by if n in names]
    )
    return Sizes(lengths, columns, [encoder.outputs[name].field._padding_layout for name in names])
