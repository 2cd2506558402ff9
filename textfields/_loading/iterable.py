"""Batches from iterable datasets.

Each worker of each rank reads a worker shard. When shuffling, that is some whole shards of the data if
there are enough; otherwise every worker reads everything and keeps its share of the rows. Rows are
batched a pool at a time. A pass is a pure function of seed, epoch and worker shard, so resuming replays
it, and skips the collation of batches that were already yielded.
"""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.ragged import Array, Ragged, gather
from .._data.iterators import read_once
from .._data.rows import check_collection, is_indexable, keyed_row
from .._fields.raw import name_raw_rows
from .._schema.cached import SOURCE_ROWS
from .._schema.encoder import Encoder, RowKeys
from .._serialization.state import digest, to_json
from .._utils.errors import DataError, TextFieldsError, UsageError, describe
from .._utils.optional import torch
from .._utils.rng import StableRNG
from .map_style import make_sizes
from .plans import Batching, Plan, Planner
from .ranks import SharedNotes
from .same_order import (
    Checksum,
    OrderCheck,
    PrivateGenerators,
    RowChecksums,
    seed_global_generators,
    sort_if_unordered,
)
from .torch_private import hide_worker_info
from .workers import Workers

_REPLAY_SECONDS = (
    0.05  # `timeout` applies to each task, so resuming replays in tasks of about this long
)


def list_shards(data: Any) -> list[Any] | None:
    """Return the shards of an iterable dataset, or None if `data` is map-style."""
    if isinstance(data, torch.utils.data.ChainDataset):
        return list(data.datasets)
    if isinstance(data, list | tuple) and data and _is_iterable_dataset(data[0]):
        return list(data)
    if not callable(data):
        check_collection(data, "Loader")
    return None if is_indexable(data) else [data]


def _is_iterable_dataset(data: Any) -> bool:
    if is_indexable(data) or isinstance(data, set | frozenset):
        return False
    return callable(data) or hasattr(data, "__iter__")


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


class SkipBatches(NamedTuple):
    """A worker's task: skip some more of those batches."""

    worker_shard: WorkerShard


class NextBatch(NamedTuple):
    """A worker's task: return the shard's next batch, or None at its end."""

    worker_shard: WorkerShard


class Reply(NamedTuple):
    """What a worker returns for any task."""

    checksums: list[Checksum]
    batch: Any = None
    skipped: int | None = None  # None for `NextBatch`
    has_more_to_skip: bool = False


class _Row(NamedTuple):
    shard: int
    number: int  # within the shard
    batch_index: int  # for `Batch.indices`
    value: Any


class _Pool:
    """Rows that are batched together. They are encoded only to make a batch or to count batches."""

    def __init__(self, worker: "IterableWorker", rows: list[_Row], keys: tuple[int, ...]) -> None:
        self.worker, self.rows, self.keys = worker, rows, keys

    @functools.cached_property
    def encoded(self) -> dict[str, Ragged]:
        values = [row.value for row in self.rows]
        return self.worker.encoder.encode(values, lambda i: self.worker.where(*self.rows[i][:2]))

    @functools.cached_property
    def plan(self) -> Plan:
        worker = self.worker
        lengths = worker.encoder.lengths(self.encoded, len(self.rows))
        return worker.planner.make(make_sizes(worker.encoder, lengths, worker.sort_by), *self.keys)

    def __len__(self) -> int:
        batching = self.worker.batching
        if batching.batch_size is None or batching.max_tokens or self.worker.encoder.has_windows:
            return len(self.plan)
        whole, rest = divmod(len(self.rows), batching.batch_size)
        return whole + (rest > 0 and not batching.drop_last)

    def batch(self, place: int) -> Any:
        picked: Array = self.plan[place]
        encoded = {name: gather(ragged, picked) for name, ragged in self.encoded.items()}
        sources = encoded.pop(SOURCE_ROWS).values if self.worker.encoder.has_windows else picked
        rows = [self.rows[i] for i in sources]
        keys = RowKeys((self.worker.batching.seed, *self.keys), picked.tolist())
        batch = self.worker.encoder.collate(
            encoded, indices=[row.batch_index for row in rows], row_keys=keys
        )
        return name_raw_rows(batch, lambda i: self.worker.where(*rows[i][:2]))


class _WorkerPass:
    """How far a worker is in its shard."""

    def __init__(
        self, batches: Iterator[Callable[[], Any]], checksums: RowChecksums, skip: int
    ) -> None:
        self.batches, self.checksums, self.skip = batches, checksums, skip

    def next_batch(self) -> Reply:
        make_batch = next(self.batches, None)
        return Reply(self.checksums.take(), None if make_batch is None else make_batch())

    def skip_batches(self) -> Reply:
        skipped, deadline = 0, time.monotonic() + _REPLAY_SECONDS
        while self.skip and time.monotonic() < deadline:
            if next(self.batches, None) is None:
                self.skip = 0
            else:
                self.skip, skipped = self.skip - 1, skipped + 1
        return Reply(self.checksums.take(), skipped=skipped, has_more_to_skip=self.skip > 0)


class IterableWorker:
    """The dataset that the DataLoader's workers hold. It is indexed by tasks."""

    def __init__(
        self,
        data: Any,
        shards: list[Any],
        encoder: Encoder,
        batching: Batching,
        sort_by: Sequence[str] | None,
        pool_size: int,
        in_workers: bool,
    ) -> None:
        self.data, self.in_workers = data, in_workers
        self.shards, self.encoder, self.batching, self.sort_by = shards, encoder, batching, sort_by
        in_order = not batching.shuffle and not batching.needs_lengths
        self.pool_size = batching.round_to_batches(1 if in_order else pool_size)
        self.planner = Planner(batching)
        self._main_hash = hash(__name__)  # a worker that was not forked hashes texts differently
        self._pass: _WorkerPass | None = None

    def __getitem__(self, task: StartPass | SkipBatches | NextBatch) -> Reply:
        if isinstance(task, StartPass):
            checksums = RowChecksums()
            self._pass = _WorkerPass(self._iter_batches(task, checksums), checksums, task.skip)
        assert self._pass is not None
        return self._pass.next_batch() if isinstance(task, NextBatch) else self._pass.skip_batches()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pass": None}

    def where(self, shard: int, number: int) -> str:
        """Return a row's place in the data, for errors."""
        return f"shard {shard}, row {number}" if len(self.shards) > 1 else f"row {number}"

    def _iter_batches(
        self, task: StartPass, checksums: RowChecksums
    ) -> Iterator[Callable[[], Any]]:
        worker_shard = task.worker_shard
        rows = self._iter_rows(task, checksums)
        generators = (
            PrivateGenerators() if self._seeds_main_process(task) else contextlib.nullcontext()
        )
        for number in itertools.count():
            with hide_worker_info(), generators:
                held = list(itertools.islice(rows, self.pool_size))
            if not held:
                return
            pool = _Pool(self, held, (*worker_shard, number))
            yield from (functools.partial(pool.batch, place) for place in range(len(pool)))

    def _takes_whole_shards(self, task: StartPass) -> bool:
        return self.batching.shuffle and len(self.shards) >= task.worker_shard.total_workers

    def _seeds_main_process(self, task: StartPass) -> bool:
        """Ranks that cannot compare their orders get one seed while they read, as workers do."""
        unchecked = task.has_other_ranks and not task.can_compare_ranks
        return unchecked and not self.in_workers and not self._takes_whole_shards(task)

    def _iter_rows(self, task: StartPass, checksums: RowChecksums) -> Iterator[_Row]:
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
        everything = enumerate(checksums.watch(rows) if total_workers > 1 else rows)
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
            if row is end:
                return
            yield _Row(index, number, number, row)


class IterableBatches:
    """Takes a Loader's batches from this rank's worker shards, round-robin."""

    def __init__(
        self,
        data: Any,
        shards: list[Any],
        encoder: Encoder,
        batching: Batching,
        sort_by: Sequence[str] | None,
        pool_size: int,
        steps: int | None,
        repeat: bool,
        num_workers: int,
        options: Mapping[str, Any],
    ) -> None:
        worker = IterableWorker(
            data, shards, encoder, batching, sort_by, pool_size, bool(num_workers)
        )
        self._workers = Workers(worker, num_workers, options)
        if encoder.has_windows and batching.drop_last:
            raise UsageError(
                "With windows, drop_last would drop some from every pool of an iterable dataset. "
                "Leave it out, or give the Loader schema.cache(rows)."
            )
        self._steps, self._repeat = steps, repeat
        layouts = [
            list(o.field._padding_layout.to_saved().values()) for o in encoder.outputs.values()
        ]
        self._settings = batching.to_saved() | {
            "sort_by": None if sort_by is None else list(sort_by),
            "pool_size": pool_size,
            "steps_per_epoch": steps,
            "repeat": repeat,
            "encoding": digest(to_json([encoder.signatures, layouts])),
            "shards": len(shards),
            "num_workers": self._workers.count,
        }
        self._passes = _Passes(shards, self._workers, batching.seed, repeat or steps is not None)
        self._paused: tuple[tuple[int, int], Iterator[Any]] | None = None

    def settings(self, world_size: int) -> dict[str, Any]:
        """Everything that the sequence of batches depends on, as far as can be known without reading."""
        return self._settings | {"world_size": world_size}

    def count(self, epoch: int, rank: int, world_size: int) -> int | None:
        """How many batches a rank gets in an epoch, if that is known."""
        return self._steps

    def is_over(self, epoch: int, position: int, rank: int, world_size: int) -> bool:
        """Whether it is known that nothing comes after `position`."""
        return self._steps is not None and position >= self._steps

    def batches(
        self, epoch: int, start: int, rank: int, world_size: int
    ) -> Iterator[tuple[int, Any]]:
        """A rank's batches from `start` on, each with the position after it."""
        # With repeat=True, each epoch continues where the last one stopped.
        first = epoch * self._steps if self._repeat and self._steps else 0
        first_epoch = 0 if self._repeat and self._steps else epoch
        place = first_epoch, first + start
        if self._paused is not None and self._paused[0] == place and self._workers.are_alive():
            source = self._paused[1]
        else:
            self._passes.meet_ranks(self.settings(world_size), rank, world_size)
            source = self._passes.run(*place, rank, world_size)
        positions = (
            itertools.count(start + 1) if self._steps is None else range(start + 1, self._steps + 1)
        )
        for position in positions:
            self._paused = None
            if (batch := next(source, None)) is None:
                return
            if self._repeat:
                self._paused = (first_epoch, first + position), source
            yield position, batch


class _Passes:
    """Runs passes over the data.

    It has no reference to `IterableBatches`, which keeps a paused pass: in a cycle, the workers would
    outlive a deleted Loader.
    """

    def __init__(self, shards: list[Any], workers: Workers, seed: int, restarts: bool) -> None:
        self._shards, self._workers, self._seed, self._restarts = shards, workers, seed, restarts
        self._order = OrderCheck()
        self._readable_once = any(isinstance(shard, Iterator) for shard in shards)
        self._was_read = False
        if self._readable_once and workers.count:
            raise _make_iterator_error("Workers cannot share")

    def meet_ranks(self, settings: Mapping[str, Any], rank: int, world_size: int) -> None:
        """Start comparing the data's order with the other ranks, if they are in a process group."""
        if self._order.notes is None:
            self._order.notes = SharedNotes.open(settings, rank, world_size)
        self._order.compare_shards(self._shards)

    def run(self, epoch: int, skip: int, rank: int, world_size: int) -> Iterator[Any]:
        """Yield a rank's batches, except the first `skip`."""
        for repetition in itertools.count():
            if self._readable_once and self._was_read:
                raise _make_iterator_error("A second pass cannot be made over")
            self._was_read = True
            count = yield from self._run_pass(epoch, repetition, skip, rank, world_size)
            if not self._restarts:
                return
            if count == 0:
                raise DataError(
                    f"The iterable dataset has no batch for rank {rank}, so it cannot be repeated."
                )
            skip = max(skip - count, 0)

    def _run_pass(
        self, epoch: int, repetition: int, skip: int, rank: int, world_size: int
    ) -> Generator[Any, None, int]:
        """Yield this rank's batches of one pass, except the first `skip`. Return their total number."""
        workers = max(self._workers.count, 1)
        worker_shards = [
            WorkerShard(epoch, repetition, rank + i * world_size, workers * world_size)
            for i in range(workers)
        ]

        ranks = world_size > 1, self._order.notes is not None
        is_skipping = [skip >= workers] * workers

        def tasks() -> Iterator[StartPass | SkipBatches | NextBatch]:
            """A DataLoader sends these to its workers round-robin, so each keeps to its own shard."""
            yield from (StartPass(shard, skip // workers, *ranks) for shard in worker_shards)
            while any(is_skipping):
                yield from map(SkipBatches, worker_shards)
            yield from itertools.cycle(map(NextBatch, worker_shards))

        self._order.start_pass(epoch, repetition)
        keys = self._seed, epoch, repetition, rank
        replies = self._workers.run(tasks, lambda _: "the iterable dataset's next batch", *keys)
        count = exhausted = 0
        with contextlib.closing(
            replies
        ):  # or the traceback of an error here would keep the workers
            for worker, reply in zip(itertools.cycle(range(workers)), replies):
                self._order.compare_rows(reply.checksums)
                if reply.skipped is not None:
                    count, is_skipping[worker] = count + reply.skipped, reply.has_more_to_skip
                elif reply.batch is not None:
                    count, exhausted = count + 1, 0
                    if count > skip:
                        yield reply.batch
                elif (exhausted := exhausted + 1) == workers:
                    break
        return count


def _make_iterator_error(what: str) -> UsageError:
    return UsageError(
        f"{what} a generator or other iterator. Pass the function that makes it (with "
        "functools.partial for its arguments), or an object whose __iter__ starts again."
    )
