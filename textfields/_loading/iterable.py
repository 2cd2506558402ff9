"""Batches from iterable datasets.

Each worker of each rank reads a worker shard. When shuffling, that is some whole shards of the data if
there are enough; otherwise every worker reads everything and keeps its share of the rows. Rows are
batched a pool at a time. A pass is a pure function of seed, epoch and worker shard, so resuming replays
it, and skips the collation of batches that were already yielded.
"""

import contextlib
import itertools
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from .._serialization.state import digest, to_json
from .._utils.checks import check_int
from .._utils.errors import DataError, UsageError
from .iterable_worker import IterableWorker, StartPass, Task, WorkerShard
from .job import Job
from .plans import read_old_epoch
from .ranks import SharedNotes
from .same_order import OrderCheck
from .workers import Workers


class IterableSource:
    """Takes a Loader's batches from this rank's worker shards, round-robin."""

    def __init__(
        self, job: Job, shards: list[Any], pool_size: int, repeat: bool, options: Mapping[str, Any]
    ) -> None:
        _, encoder, batching, sort_by, steps = job
        worker = IterableWorker(job, shards, pool_size, bool(options.get("num_workers")))
        self._workers = Workers(worker, options)
        if encoder.has_windows and batching.drop_last:
            raise UsageError(
                "With windows, drop_last would drop some from every pool of an iterable dataset. "
                "Leave it out, or give the Loader schema.cache(rows)."
            )
        self._steps, self._repeat = steps, repeat
        layouts = [list(o.layout.to_saved().values()) for o in encoder.outputs.values()]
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
        self._old_epoch: int | None = None
        self._first_epoch = 0  # the one that later epochs continue

    def settings(self, world_size: int) -> dict[str, Any]:
        """Everything that the sequence of batches depends on, as far as can be known without reading."""
        return self._settings | {"world_size": world_size}

    def progress(self, epoch: int, world_size: int) -> Any:
        """What resuming needs besides the position. It reads the rows again."""
        return {"old_epoch": self._old_epoch, "first_epoch": self._first_epoch}

    def restore(self, saved: Any, epoch: int, position: int) -> None:
        """Continue from what `progress` gave."""
        old_epoch = read_old_epoch(saved, epoch)
        first = saved.get("first_epoch", 0) if isinstance(saved, Mapping) else 0
        if (old_epoch, first) != (self._old_epoch, self._first_epoch):
            self._old_epoch, self._first_epoch = old_epoch, check_int("first_epoch", first)
            self._paused = None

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
        steps = self._steps if self._repeat and self._steps else 0  # with these, epochs continue
        first_epoch = min(self._first_epoch, epoch) if steps else epoch
        first = (epoch - first_epoch) * steps
        (paused_epoch, paused_at), source = self._paused or ((-1, 0), iter(()))
        ahead = first + start - paused_at  # more than 0 if the last epoch was left early
        if paused_epoch == first_epoch and 0 <= ahead <= steps and self._workers.are_alive():
            self._paused = None
            next(itertools.islice(source, ahead, ahead), None)
        else:
            self._passes.meet_ranks(self.settings(world_size), rank, world_size)
            is_old = self._old_epoch is not None and (steps > 0 or epoch == self._old_epoch)
            source = self._passes.run(first_epoch, first + start, rank, world_size, is_old)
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

    It has no reference to `IterableSource`, which keeps a paused pass: in a cycle, the workers would
    outlive a deleted Loader.
    """

    def __init__(self, shards: list[Any], workers: Workers, seed: int, restarts: bool) -> None:
        self._shards, self._workers, self._seed, self._restarts = shards, workers, seed, restarts
        self._order = OrderCheck()
        self._readable_once = any(isinstance(shard, Iterator) for shard in shards)
        self._was_read = False
        self._had_rows: set[int] = set()
        if self._readable_once and workers.count:
            raise _make_iterator_error("Workers cannot share")

    def meet_ranks(self, settings: Mapping[str, Any], rank: int, world_size: int) -> None:
        """Start comparing the data's order with the other ranks, if they are in a process group."""
        if self._order.notes is None:
            self._order.notes = SharedNotes.open({**settings, "shards": 0}, rank, world_size)
        readers = max(self._workers.count, 1) * world_size
        self._order.compare_shards(
            self._shards, settings["shuffle"] and len(self._shards) >= readers
        )

    def run(self, epoch: int, skip: int, rank: int, world_size: int, is_old: bool) -> Iterator[Any]:
        """Yield a rank's batches, except the first `skip`."""
        for repetition in itertools.count():
            if self._readable_once and self._was_read:
                raise _make_iterator_error("A second pass cannot be made over")
            self._was_read = True
            count = yield from self._run_pass(epoch, repetition, skip, rank, world_size, is_old)
            if not self._restarts:
                return
            if count == 0:
                raise DataError(
                    f"The iterable dataset has no batch for rank {rank}, so it cannot be repeated."
                )
            skip = max(skip - count, 0)

    def _run_pass(
        self, epoch: int, repetition: int, skip: int, rank: int, world_size: int, is_old: bool
    ) -> Generator[Any, None, int]:
        """Yield this rank's batches of one pass, except the first `skip`. Return their total number."""
        workers = max(self._workers.count, 1)
        worker_shards = [
            WorkerShard(epoch, repetition, rank + i * world_size, workers * world_size)
            for i in range(workers)
        ]

        flags = world_size > 1, self._order.notes is not None, is_old
        is_skipping = [skip >= workers] * workers

        def tasks() -> Iterator[Task]:
            """A DataLoader sends these to its workers round-robin, so each keeps to its own shard."""
            yield from (StartPass(shard, skip // workers, *flags) for shard in worker_shards)
            while any(is_skipping):
                yield from itertools.repeat("skip", workers)
            yield from itertools.repeat("next")

        self._order.start_pass(epoch, repetition)
        keys = self._seed, epoch, repetition, rank
        replies = self._workers.run(tasks, lambda _: "the iterable dataset's next batch", *keys)
        count = exhausted = 0
        with contextlib.closing(replies):  # or an error's traceback would keep the workers
            for worker, reply in zip(itertools.cycle(range(workers)), replies):
                self._order.compare_rows(reply.checksums)
                self._check_reopened(reply.opened)
                if reply.skipped is not None:
                    count, is_skipping[worker] = count + reply.skipped, reply.has_more_to_skip
                elif reply.batch is not None:
                    count, exhausted = count + 1, 0
                    if count > skip:
                        yield reply.batch
                elif (exhausted := exhausted + 1) == workers:
                    break
        return count

    def _check_reopened(self, opened: list[tuple[int, bool]]) -> None:
        for shard, has_rows in opened:
            if has_rows:
                self._had_rows.add(shard)
            elif shard in self._had_rows:
                name = f"Shard {shard}" if len(self._shards) > 1 else "The iterable dataset"
                raise DataError(
                    f"{name} had rows before, and now has none. Open files inside __iter__, not in "
                    "__init__, so that each pass starts again. If its rows are meant to run out, "
                    "make a new Loader for each pass."
                )


def _make_iterator_error(what: str) -> UsageError:
    return UsageError(
        f"{what} a generator or other iterator. Pass the function that makes it (with "
        "functools.partial for its arguments), or an object whose __iter__ starts again."
    )
