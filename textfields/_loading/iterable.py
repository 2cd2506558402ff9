"""A Loader's work on rows that can only be iterated over.

Each worker of each rank is a lane. When shuffling, a lane takes whole shards if there are enough;
otherwise it reads everything and keeps its turns. It batches rows a pool at a time. A pass is a pure
function of its keys, so resuming is replaying it without padding what has been handed over.
"""

import contextlib
import functools
import itertools
import random
import sys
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
from .map_style import sizes_for
from .plans import Batching, Plan, make_plan
from .schedule import warn_oversized
from .workers import Workers


def shards_of(data: Any) -> list[Any] | None:
    """The shards of a stream, or None if `data` has rows by number."""
    if isinstance(data, torch.utils.data.ChainDataset):
        return list(data.datasets)
    if isinstance(data, list | tuple) and data and _is_stream(data[0]):
        return list(data)
    if not callable(data):
        check_collection(data, "Loader")
    return None if is_indexable(data) else [data]


def _is_stream(data: Any) -> bool:
    if is_indexable(data) or isinstance(data, set | frozenset):
        return False
    return callable(data) or hasattr(data, "__iter__")


class _Pass(NamedTuple):
    """One lane's share of one reading of the stream."""

    epoch: int
    reading: int
    lane: int
    lanes: int


class _Row(NamedTuple):
    shard: int
    number: int  # within the shard
    label: int  # for `Batch.indices`
    value: Any


class _Pool:
    """Some rows of a lane. They are encoded only if a batch of them is wanted, or must be counted."""

    def __init__(self, doer: "WorkerDataset", rows: list[_Row], keys: tuple[int, ...]) -> None:
        self.doer, self.rows, self.keys = doer, rows, keys

    @functools.cached_property
    def encoded(self) -> dict[str, Ragged]:
        values = [row.value for row in self.rows]
        return self.doer.encoder.encode(values, lambda i: self.doer.where(*self.rows[i][:2]))

    @functools.cached_property
    def plan(self) -> Plan:
        doer = self.doer
        lengths = doer.encoder.lengths(self.encoded, len(self.rows))
        plan = make_plan(doer.batching, sizes_for(doer.encoder, lengths, doer.sort_by), *self.keys)
        if plan.oversized and not doer.warned:
            doer.warned = True
            warn_oversized(plan.oversized, doer.batching)
        return plan

    def __len__(self) -> int:
        batching = self.doer.batching
        if batching.batch_size is None or batching.max_tokens is not None:
            return len(self.plan)
        whole, rest = divmod(len(self.rows), batching.batch_size)
        return whole + (rest > 0 and not batching.drop_last)

    def batch(self, place: int) -> Any:
        picked: Array = self.plan[place]
        encoded = {name: gather(ragged, picked) for name, ragged in self.encoded.items()}
        return self.doer.encoder.collate(encoded, indices=[self.rows[i].label for i in picked])


class WorkerDataset:
    """What runs in the workers. A task is a pass, and a number of batches to skip or None for the next."""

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
        self.pool_size = batching.whole_batches(1 if in_order else pool_size)
        self.warned = False
        self._open: dict[_Pass, Iterator[Callable[[], Any]]] = {}

    def __getitem__(self, task: tuple[_Pass, int | None]) -> Any:
        share, skip = task
        if skip is None:
            make = next(self._open[share], None)
            return None if make is None else make()
        self._open = {share: self._batches(share)}
        return sum(1 for _ in itertools.islice(self._open[share], skip))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": {}}

    def where(self, shard: int, number: int) -> str:
        """A row's place in the stream."""
        return f"shard {shard}, row {number}" if len(self.shards) > 1 else f"row {number}"

    def _batches(self, share: _Pass) -> Iterator[Callable[[], Any]]:
        rows = self._rows(share)
        for number in itertools.count():
            with _unsharded():
                held = list(itertools.islice(rows, self.pool_size))
            if not held:
                return
            pool = _Pool(self, held, (*share, number))
            yield from (functools.partial(pool.batch, place) for place in range(len(pool)))

    def _rows(self, share: _Pass) -> Iterator[_Row]:
        count, rng = len(self.shards), StableRNG(self.batching.seed, share.epoch, share.reading)
        order = (rng.permutation(count) if self.batching.shuffle else np.arange(count)).tolist()
        if self.batching.shuffle and count >= share.lanes:
            return itertools.chain(
                *(self._read(i, share) for i in order[share.lane :: share.lanes])
            )
        if self.in_workers:
            _seed_this_worker(int(rng.bits(1)[0]) >> 32)
        everything = enumerate(itertools.chain(*(self._read(index, share) for index in order)))
        if self.batching.shuffle:
            return (row for place, row in everything if place % share.lanes == share.lane)
        return (  # a pool at a time, so that lanes which take turns keep the stream's order
            row._replace(label=place)
            for place, row in everything
            if place // self.pool_size % share.lanes == share.lane
        )

    def _read(self, index: int, share: _Pass) -> Iterator[_Row]:
        shard, rows, end = self.shards[index], None, object()
        for number in itertools.count():
            try:
                with keyed_row((self.batching.seed, share.epoch, share.reading, index, number)):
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
    """Lanes that share a stream row by row must all see one order, even if it shuffles itself."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


@contextlib.contextmanager
def _unsharded() -> Iterator[None]:
    """Hide from a stream that it is in our worker, or one that shards itself would be sharded twice."""
    module: Any = sys.modules["torch.utils.data._utils.worker"]
    info = module._worker_info
    if info is not None:
        module._worker_info = None
    try:
        yield
    finally:
        if info is not None:
            module._worker_info = info


class IterableBatches:
    """Takes batches from this rank's lanes in turn."""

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
            WorkerDataset(shards, encoder, batching, sort_by, pool_size, bool(num_workers)),
            num_workers,
            options,
        )
        self._batching, self._steps, self._repeat = batching, steps, repeat
        layouts = [
            list(o.field._padding_layout.to_saved().values()) for o in encoder.outputs.values()
        ]
        self._setting = batching.to_saved() | {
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
            raise _needs_reopening("Workers cannot share")

    def setting(self, world_size: int) -> dict[str, Any]:
        """All that the sequence of batches depends on, as far as can be known without reading."""
        return self._setting | {"world_size": world_size}

    def count(self, epoch: int, rank: int, world_size: int) -> int | None:
        """How many batches a rank gets in an epoch, if that is known."""
        return self._steps

    def is_over(self, epoch: int, position: int, rank: int, world_size: int) -> bool:
        """Whether it is known that nothing comes after `position`."""
        return self._steps is not None and position >= self._steps

    def batches(
        self, epoch: int, start: int, rank: int, world_size: int
    ) -> Iterator[tuple[int, Any]]:
        """A rank's batches from `start` on, each with the position once it is handed over."""
        # When repeating, the epochs are one stream.
        first = epoch * self._steps if self._repeat and self._steps else 0
        if self._paused is not None and self._paused[0] == first + start:
            source = self._paused[1]
        else:
            source = self._readings(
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

    def _readings(self, epoch: int, skip: int, rank: int, world_size: int) -> Iterator[Any]:
        for reading in itertools.count():
            if self._readable_once and self._was_read:
                raise _needs_reopening("A second pass cannot be made over")
            self._was_read = True
            count = yield from self._reading(epoch, reading, skip, rank, world_size)
            if not self._repeat and self._steps is None:
                return
            if count == 0:
                raise DataError(
                    f"The stream has no batch for rank {rank}, so it cannot be repeated."
                )
            skip = max(skip - count, 0)

    def _reading(
        self, epoch: int, reading: int, skip: int, rank: int, world_size: int
    ) -> Generator[Any, None, int]:
        """This rank's batches in one reading, but for the first `skip`; then how many there were."""
        width = max(self._workers.count, 1)
        shares = [
            _Pass(epoch, reading, rank + i * world_size, width * world_size) for i in range(width)
        ]

        def tasks() -> Iterator[tuple[_Pass, int | None]]:
            """A DataLoader deals these to its workers in turn."""
            yield from ((share, skip // width) for share in shares)
            yield from itertools.cycle([(share, None) for share in shares])

        results = self._workers.run(
            tasks, lambda _: "the stream's next batch", self._batching.seed, epoch, reading, rank
        )
        count: int = sum(itertools.islice(results, width))
        dry = 0
        while dry < width:
            batch = next(results)
            dry = dry + 1 if batch is None else 0
            if batch is not None and (count := count + 1) > skip:
                yield batch
        return count


def _needs_reopening(what: str) -> UsageError:
    return UsageError(
        f"{what} a generator or other iterator. Pass the function that makes it (with "
        "functools.partial for its arguments), or an object whose __iter__ starts again."
    )
