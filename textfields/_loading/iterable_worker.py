"""What a worker does with an iterable dataset: read its share of the rows, and batch them."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .._arrays.ragged import Array
from .._data.iterators import read_once
from .._data.row_keys import keyed_row
from .._fields.raw import name_raw_rows
from .._schema.encoded_batch import EncodedBatch
from .._schema.encoder import RowKeys
from .._schema.user_data import encode_list
from .._utils.errors import DataError, TextFieldsError, describe
from .._utils.rng import StableRNG
from .job import Job
from .plans import Plan, Planner
from .same_order import (
    Checksum,
    PrivateGenerators,
    checksum_rows,
    seed_global_generators,
    sort_if_unordered,
)
from .torch_private import hide_worker_info

# `timeout` applies to each task, so resuming replays in tasks of about this long.
_REPLAY_SECONDS = 0.05


class WorkerShard(NamedTuple):
    """One worker's part of one pass over the data. Its fields, in this order, seed the shuffle."""

    epoch: int
    repetition: int  # how many passes came before this one in the epoch
    worker: int  # counted through all ranks
    total_workers: int


class StartPass(NamedTuple):
    """A worker's task: open a shard, of which up to `skip` batches are to be skipped."""

    worker_shard: WorkerShard
    skip: int
    has_other_ranks: bool
    can_compare_ranks: bool
    is_old: bool  # planned as in 0.1.0, which let lists exceed the budget


# Its other tasks: skip some more of those batches, or return the next one, which is None at the end.
Task = StartPass | Literal["skip", "next"]


class Reply(NamedTuple):
    """What a worker returns for any task."""

    checksums: list[Checksum]
    opened: list[tuple[int, bool]]  # shards, and whether each had a row
    batch: Any
    skipped: int | None  # None for "next"
    has_more_to_skip: bool


class _Row(NamedTuple):
    shard: int
    number: int  # within the shard
    batch_index: int  # for `Batch.indices`
    value: Any


class _Pool:
    """Rows that are batched together. They are encoded only to make a batch or to count batches."""

    def __init__(self, worker: "IterableWorker", rows: list[_Row], keys: tuple[int, ...]) -> None:
        self.worker, self.rows, self.keys = worker, rows, keys

    def encode(self, numbers: Sequence[int]) -> EncodedBatch:
        worker, values = self.worker, [row.value for row in self.rows]
        return encode_list(worker.encoder, values, self.where, numbers)

    def where(self, place: int) -> str:
        return self.worker.where(*self.rows[place][:2])

    @functools.cached_property
    def encoded(self) -> EncodedBatch:
        return self.encode([row.batch_index for row in self.rows])

    @functools.cached_property
    def plan(self) -> Plan:
        worker = self.worker
        sizes = worker.job.make_measured_sizes(worker.job.measure(self.encoded))
        return worker.planner.make(sizes.without_shapes() if worker.is_old else sizes, *self.keys)

    def __len__(self) -> int:
        batching = self.worker.batching
        if batching.batch_size is None or batching.max_tokens or self.worker.encoder.has_windows:
            return len(self.plan)
        whole, rest = divmod(len(self.rows), batching.batch_size)
        return whole + (rest > 0 and not batching.drop_last)

    def batch(self, place: int) -> Any:
        picked: Array = self.plan[place]
        keys = RowKeys((self.worker.batching.seed, *self.keys), picked.tolist())
        batch = self.worker.encoder.collate(self.encoded.take(picked), row_keys=keys)
        places = range(len(self.rows))  # only an error needs these, so only then are they found
        return name_raw_rows(
            batch, lambda i: self.where(self.encode(places).source_rows[picked[i]])
        )


class IterableWorker:
    """The dataset that the DataLoader's workers hold. It is indexed by tasks."""

    def __init__(self, job: Job, shards: list[Any], pool_size: int, in_workers: bool) -> None:
        self.job, self.data, self.shards, self.in_workers = job, job.data, shards, in_workers
        self.encoder, self.batching = job.encoder, job.batching
        in_order = not job.batching.shuffle and not job.batching.needs_lengths
        self.pool_size = job.batching.round_to_batches(1 if in_order else pool_size)
        self.planner = Planner(job.batching)
        self._main_hash = hash(__name__)  # a worker that was not forked hashes texts differently
        self._batches: Iterator[Callable[[], Any]] = iter(())
        self._checksums: list[Checksum] = []  # those that no reply has carried yet
        self._opened: list[tuple[int, bool]] = []  # likewise

    def __getitem__(self, task: Task) -> Reply:
        if isinstance(task, StartPass):
            self._batches, self._skip, self._checksums = self._iter_batches(task), task.skip, []
            self.is_old, self._opened = task.is_old, []
        batch = skipped = None
        if task != "next":
            skipped = self._skip_batches()
        elif make_batch := next(self._batches, None):
            batch = make_batch()
        reply = Reply(self._checksums.copy(), self._opened, batch, skipped, self._skip > 0)
        self._checksums.clear()
        self._opened = []
        return reply

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_batches": None}

    def _skip_batches(self) -> int:
        skipped, deadline = 0, time.monotonic() + _REPLAY_SECONDS
        while self._skip and time.monotonic() < deadline:
            if next(self._batches, None) is None:
                self._skip = 0
            else:
                self._skip, skipped = self._skip - 1, skipped + 1
        return skipped

    def where(self, shard: int, number: int) -> str:
        """Return a row's place in the data, for errors."""
        return f"shard {shard}, row {number}" if len(self.shards) > 1 else f"row {number}"

    def _iter_batches(self, task: StartPass) -> Iterator[Callable[[], Any]]:
        rows = self._iter_rows(task)
        generators = (
            PrivateGenerators() if self._seeds_main_process(task) else contextlib.nullcontext()
        )
        for number in itertools.count():
            with hide_worker_info(), generators:
                held = list(itertools.islice(rows, self.pool_size))
            if not held:
                return
            pool = _Pool(self, held, (*task.worker_shard, number))
            yield from (functools.partial(pool.batch, place) for place in range(len(pool)))

    def _takes_whole_shards(self, task: StartPass) -> bool:
        return self.batching.shuffle and len(self.shards) >= task.worker_shard.total_workers

    def _seeds_main_process(self, task: StartPass) -> bool:
        """Ranks that cannot compare their orders get one seed while they read, as workers do."""
        unchecked = task.has_other_ranks and not task.can_compare_ranks
        return unchecked and not self.in_workers and not self._takes_whole_shards(task)

    def _iter_rows(self, task: StartPass) -> Iterator[_Row]:
        epoch, repetition, worker, total_workers = task.worker_shard
        count, rng = len(self.shards), StableRNG(self.batching.seed, epoch, repetition)
        order = (rng.permutation(count) if self.batching.shuffle else np.arange(count)).tolist()
        sort_sets = task.has_other_ranks or hash(__name__) != self._main_hash
        read = functools.partial(self._read, (self.batching.seed, epoch, repetition), sort_sets)
        if self._takes_whole_shards(task):
            yield from itertools.chain.from_iterable(map(read, order[worker::total_workers]))
            return
        if self.in_workers or self._seeds_main_process(task):
            seed_global_generators(int(rng.bits(1)[0]) >> 32)
        rows = itertools.chain.from_iterable(map(read, order))
        everything = enumerate(checksum_rows(rows, self._checksums) if total_workers > 1 else rows)
        if self.batching.shuffle:
            yield from (row for place, row in everything if place % total_workers == worker)
            return
        for place, row in everything:
            # A pool at a time, so that round-robin workers keep the data's order.
            if place // self.pool_size % total_workers == worker:
                yield _Row(row.shard, row.number, place, row.value)

    def _read(self, key: tuple[int, ...], sort_sets: bool, index: int) -> Iterator[_Row]:
        shard, rows, end = self.shards[index], None, object()
        for number in itertools.count():
            try:
                with keyed_row((*key, index, number)):
                    if rows is None:
                        source = shard if hasattr(shard, "__iter__") else shard()
                        source = sort_if_unordered(source) if sort_sets else source
                        rows = read_once(source, "The Loader")
                    row = next(rows, end)
            except TextFieldsError:
                raise
            except Exception as error:
                raise DataError(
                    f"{self.where(index, number)}: the stream raised {describe(error)}."
                ) from error
            if not number:
                self._opened.append((index, row is not end))
            if row is end:
                return
            yield _Row(index, number, number, row)
