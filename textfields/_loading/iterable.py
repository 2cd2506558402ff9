"""Batches from iterable datasets.

Each worker of each rank reads a worker shard. When shuffling, that is some whole shards of the data if
there are enough; otherwise every worker reads everything and keeps its share of the rows. Rows are
batched a pool at a time. A pass is a pure function of seed, epoch and worker shard, so resuming replays
it, and skips the collation of batches that were already yielded.
"""

import functools
import itertools
import random
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.ragged import Array, Ragged, gather
from .._data.rows import check_collection, is_indexable, keyed_row
from .._schema.encoder import Encoder
from .._serialization.state import digest, to_json
from .._utils.errors import DataError, TextFieldsError, UsageError, describe
from .._utils.optional import torch
from .._utils.rng import StableRNG
from .map_style import make_sizes
from .plans import Batching, Plan, Planner
from .torch_private import hide_worker_info
from .workers import Workers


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
    """A worker's task: open a shard, skip up to `skip` batches, and return how many were skipped."""

    worker_shard: WorkerShard
    skip: int


class NextBatch(NamedTuple):
    """A worker's task: return the shard's next batch, or None at its end."""

    worker_shard: WorkerShard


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
        if batching.batch_size is None or batching.max_tokens is not None:
            return len(self.plan)
        whole, rest = divmod(len(self.rows), batching.batch_size)
        return whole + (rest > 0 and not batching.drop_last)

    def batch(self, place: int) -> Any:
        picked: Array = self.plan[place]
        encoded = {name: gather(ragged, picked) for name, ragged in self.encoded.items()}
        return self.worker.encoder.collate(
            encoded, indices=[self.rows[i].batch_index for i in picked]
        )


class IterableWorker:
    """The dataset that the DataLoader's workers hold. It is indexed by tasks."""

    def __init__(
        self,
        shards: list[Any],
        encoder: Encoder,
        batching: Batching,
        sort_by: Sequence[str] | None,
        pool_size: int,
        in_workers: bool,
    ) -> None:
        self.in_workers = in_workers
        self.shards, self.encoder, self.batching, self.sort_by = shards, encoder, batching, sort_by
        in_order = not batching.shuffle and not batching.needs_lengths
        self.pool_size = batching.round_to_batches(1 if in_order else pool_size)
        self.planner = Planner(batching)
        self._open: dict[WorkerShard, Iterator[Callable[[], Any]]] = {}

    def __getitem__(self, task: StartPass | NextBatch) -> Any:
        if isinstance(task, NextBatch):
            make_batch = next(self._open[task.worker_shard], None)
            return None if make_batch is None else make_batch()
        self._open = {task.worker_shard: self._iter_batches(task.worker_shard)}
        return sum(1 for _ in itertools.islice(self._open[task.worker_shard], task.skip))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}}

    def where(self, shard: int, number: int) -> str:
        """Return a row's place in the data, for errors."""
        return f"shard {shard}, row {number}" if len(self.shards) > 1 else f"row {number}"

    def _iter_batches(self, worker_shard: WorkerShard) -> Iterator[Callable[[], Any]]:
        rows = self._iter_rows(worker_shard)
        for number in itertools.count():
            with hide_worker_info():
                held = list(itertools.islice(rows, self.pool_size))
            if not held:
                return
            pool = _Pool(self, held, (*worker_shard, number))
            yield from (functools.partial(pool.batch, place) for place in range(len(pool)))

    def _iter_rows(self, worker_shard: WorkerShard) -> Iterator[_Row]:
        epoch, repetition, worker, total_workers = worker_shard
        count, rng = len(self.shards), StableRNG(self.batching.seed, epoch, repetition)
        order = (rng.permutation(count) if self.batching.shuffle else np.arange(count)).tolist()
        read = functools.partial(self._read, (self.batching.seed, epoch, repetition))
        if self.batching.shuffle and count >= total_workers:
            return itertools.chain(*map(read, order[worker::total_workers]))
        if self.in_workers:
            _seed_this_worker(int(rng.bits(1)[0]) >> 32)
        everything = enumerate(itertools.chain(*map(read, order)))
        if self.batching.shuffle:
            return (row for place, row in everything if place % total_workers == worker)
        return (  # a pool at a time, so that round-robin workers keep the data's order
            row._replace(batch_index=place)
            for place, row in everything
            if place // self.pool_size % total_workers == worker
        )

    def _read(self, key: tuple[int, ...], index: int) -> Iterator[_Row]:
        shard, rows, end = self.shards[index], None, object()
        for number in itertools.count():
            try:
                with keyed_row((*key, index, number)):
                    if rows is None:
                        rows = iter(shard if hasattr(shard, "__iter__") else shard())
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


def _seed_this_worker(seed: int) -> None:
    """Workers that divide a dataset row by row must all see one order, even if it shuffles itself."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


class IterableBatches:
    """Takes a Loader's batches from this rank's worker shards, round-robin."""

    def __init__(
        self,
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
        self._workers = Workers(
            IterableWorker(shards, encoder, batching, sort_by, pool_size, bool(num_workers)),
            num_workers,
            options,
        )
        self._batching, self._steps, self._repeat = batching, steps, repeat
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
        self._readable_once = any(isinstance(shard, Iterator) for shard in shards)
        self._was_read = False
        self._paused: tuple[int, Iterator[Any]] | None = None
        if self._readable_once and self._workers.count:
            raise _make_iterator_error("Workers cannot share")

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
        if self._paused is not None and self._paused[0] == first + start:
            source = self._paused[1]
        else:
            source = self._run_passes(
                0 if self._repeat and self._steps else epoch, first + start, rank, world_size
            )
        positions = (
            itertools.count(start + 1) if self._steps is None else range(start + 1, self._steps + 1)
        )
        for position in positions:
            self._paused = None
            if (batch := next(source, None)) is None:
                return
            if self._repeat:
                self._paused = first + position, source
            yield position, batch

    def _run_passes(self, epoch: int, skip: int, rank: int, world_size: int) -> Iterator[Any]:
        for repetition in itertools.count():
            if self._readable_once and self._was_read:
                raise _make_iterator_error("A second pass cannot be made over")
            self._was_read = True
            count = yield from self._run_pass(epoch, repetition, skip, rank, world_size)
            if not self._repeat and self._steps is None:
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

        def tasks() -> Iterator[StartPass | NextBatch]:
            """A DataLoader sends these to its workers round-robin, so each keeps to its own shard."""
            yield from (StartPass(worker_shard, skip // workers) for worker_shard in worker_shards)
            yield from itertools.cycle(map(NextBatch, worker_shards))

        results = self._workers.run(
            tasks,
            lambda _: "the iterable dataset's next batch",
            self._batching.seed,
            epoch,
            repetition,
            rank,
        )
        count: int = sum(itertools.islice(results, workers))
        exhausted = 0
        while exhausted < workers:
            batch = next(results)
            exhausted = exhausted + 1 if batch is None else 0
            if batch is not None and (count := count + 1) > skip:
                yield batch
        return count


def _make_iterator_error(what: str) -> UsageError:
    return UsageError(
        f"{what} a generator or other iterator. Pass the function that makes it (with "
        "functools.partial for its arguments), or an object whose __iter__ starts again."
    )
