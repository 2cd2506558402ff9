"""Batches from map-style data, planned for a whole epoch from the rows' lengths."""

import functools
import operator
import time
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._arrays.ragged import Array
from .._data.adapters import as_rows
from .._data.row_keys import keyed_epoch
from .._fields.raw import name_raw_rows
from .._schema.encoded_rows import EncodedRows, Indices
from .._schema.encoder import RowKeys
from .._utils.errors import UsageError, listing, warn
from .._utils.progress import progress
from .job import Job
from .mixing import MixedSchedule
from .plans import Schedule, read_old_epoch
from .row_sampler import RowSampler
from .workers import Workers

_SLOW_SECONDS = 10


class Task(NamedTuple):
    """A worker's task: return the batch of these rows or, without an epoch, their lengths."""

    indices: Indices
    epoch: int | None = None
    is_old: bool = False  # planned as in 0.1.0, which let lists exceed the budget

    def describe(self) -> str:
        """What is being waited for, for errors."""
        return f"the rows {listing(list(map(int, self.indices)), 32)}"


class MapStyleWorker:
    """The dataset that the DataLoader's workers hold. It is indexed by tasks."""

    def __init__(self, job: Job, rows: EncodedRows) -> None:
        self.data, self.rows, self.encoder, self.batching = (
            job.data,
            rows,
            job.encoder,
            job.batching,
        )
        self.job, self.checks_budget = job, job.batching.max_tokens is not None

    def __getitem__(self, task: Task) -> Any:
        keys = self.batching.seed, task.epoch or 0
        with keyed_epoch(keys):
            encoded = self.rows.take(task.indices, self.encoder.outputs)
        if task.epoch is None:
            return self.job.measure(encoded)
        if self.checks_budget and len(encoded) > 1 and not task.is_old:
            self._check_budget(self.job.measure(encoded))
        batch = self.encoder.collate(encoded, row_keys=RowKeys(keys, task.indices))
        return name_raw_rows(batch, lambda i: self.rows.where(int(task.indices[i])))

    def _check_budget(self, lengths: Array) -> None:
        most, first = lengths.max(axis=0).tolist(), len(self.encoder.sequences)
        most += map(operator.mul, most[first::2], most[first + 1 :: 2])
        if (cells := len(lengths) * max(most, default=0)) > (self.batching.max_tokens or 0):
            self.checks_budget = False
            warn(
                f"A batch has {cells:,} cells, over max_tokens={self.batching.max_tokens}: its rows are "
                "longer than they were when it was planned. Pass lengths= with a column for each "
                "sequence, and the most that augmentation can make of each row."
            )


class MapStyleSource:
    """Plans a Loader's batches from the rows that a sampler draws, and has the workers make them."""

    def __init__(
        self, job: Job, sampler: RowSampler, lengths: Array | None, options: Mapping[str, Any]
    ) -> None:
        self._job, self._sampler, self._rows, self._lengths = job, sampler, sampler.rows, lengths
        self._workers = Workers(MapStyleWorker(job, self._rows), options)
        self._old_epoch: int | None = None
        self._counts_draws = bool(sampler.mixture and (job.steps or job.batching.max_tokens))
        if lengths is not None and len(lengths) != len(self._rows):
            raise UsageError(
                f"There are {len(lengths):,} lengths for {len(self._rows):,} rows. Give one for each row."
            )
        self._rows.check(job.encoder)

    def settings(self, world_size: int) -> dict[str, Any]:
        """Everything that the sequence of batches depends on. The number of ranks is no part of it."""
        return self._schedule.settings | {"data": self._data_digest}

    def progress(self, epoch: int, world_size: int) -> Any:
        """What resuming needs besides the position. Rows are measured only to count a mixture's draws."""
        if not self._counts_draws:
            return {"old_epoch": self._old_epoch}
        return self._schedule.progress(epoch, world_size)

    def restore(self, saved: Any, epoch: int, position: int) -> None:
        """Continue from what `progress` gave."""
        self._old_epoch = read_old_epoch(saved, epoch)
        if self._counts_draws or "_schedule" in vars(self):
            self._schedule.restore(saved, epoch, position)

    def count(self, epoch: int, rank: int, world_size: int) -> int | None:
        """How many batches a rank gets in a whole epoch."""
        return self._schedule.count(epoch, rank, world_size)

    def is_over(self, epoch: int, position: int, rank: int, world_size: int) -> bool:
        """Whether a rank has nothing left after `position`."""
        return next(self._schedule.batches(epoch, position, rank, world_size), None) is None

    def batches(
        self, epoch: int, start: int, rank: int, world_size: int
    ) -> Iterator[tuple[int, Any]]:
        """A rank's batches from `start` on, each with the position after it."""
        planned_rows, is_old = len(self._schedule.sizes.lengths), epoch == self._old_epoch
        if has_windows := self._rows.form.has_windows:
            self.settings(world_size)  # a state describes the rows before any later augmentation
        with keyed_epoch((self._job.batching.seed, 0 if is_old else epoch)):
            self._rows.check(self._job.encoder)
        if len(self._rows) != planned_rows:
            raise UsageError(
                f"The data had {planned_rows:,} {'windows' if has_windows else 'rows'}, and now has "
                f"{len(self._rows):,}. Make a new Loader or, to keep the rows as they are at one "
                "time, give it schema.cache(rows)."
            )
        schedule, place = self._schedule, (epoch, start, rank, world_size)
        results = self._workers.run(
            lambda: (Task(rows, epoch, is_old) for rows in schedule.batches(*place)),
            Task.describe,
            self._job.batching.seed,
            epoch,
            rank,
        )
        return zip(schedule.positions(*place), results, strict=True)

    @functools.cached_property
    def _data_digest(self) -> str | None:
        return self._sampler.digest()

    @functools.cached_property
    def _schedule(self) -> Schedule:
        job = self._job
        if self._lengths is not None:
            sizes = job.make_sizes(self._lengths)
        elif len(self._rows) and job.batching.needs_lengths:
            sizes = job.make_measured_sizes(self._measure())
        else:
            sizes = job.make_sizes(np.empty((len(self._rows), 0), np.int32))
        if self._sampler.mixture is None:
            return Schedule(job.batching, sizes, self._old_epoch)
        with keyed_epoch((job.batching.seed, 0)):
            mixture = self._sampler.mixture()
        return MixedSchedule(job.batching, sizes, mixture, job.steps)

    def _measure(self) -> Array:
        rows, data, names = self._rows, self._job.data, self._job.encoder.sequences
        if not self._workers.count:
            self._sampler.keep()
        if not self._job.lists and (known := rows.lengths(names)) is not None:
            return known
        everything, began = range(len(rows)), time.monotonic()
        # `timeout` applies to each task, so keep tasks small for a dataset that may be slow.
        step = 1024 if rows.identity() or as_rows(data, "Loader")._is_table else 64
        lengths = np.empty((len(rows), len(names) + 2 * len(self._job.lists)), np.int32)
        parts = self._workers.run(
            lambda: (Task(everything[i : i + step]) for i in everything[::step]), Task.describe, 0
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
