"""Reading rows in chunks of bounded size, and running a job over them, here or on an executor."""

import collections
import contextlib
import functools
import io
import itertools
import os
import pickle
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from .._serialization.serializable import Serializable, reduce_for_worker
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.optional import require
from .._utils.progress import progress
from .adapters import ListRows, as_rows, is_indexable, iterate
from .rows import Rows, View

T = TypeVar("T")

_MAX_THREADS = 8  # past this, the part that needs the GIL is what takes the time
_IN_FLIGHT = 64  # on an executor, whose size we cannot ask
CHUNK_BYTES = 2**20
_MAX_ROWS = 2**14


class _Range(View):
    """Consecutive rows of a table, of which only the columns that are asked for are read."""

    def __init__(self, whole: Rows, span: range) -> None:
        self.whole, self._span = whole, span

    def __len__(self) -> int:
        return len(self._span)

    def __reduce__(self) -> tuple[Any, ...]:
        return ListRows, (self[:], self._span.start)  # and not the whole table

    def _to_whole(self, indices: Sequence[int]) -> Sequence[int]:
        return self._span if indices == range(len(self)) else [self._span[at] for at in indices]


def chunks(source: Any, caller: str) -> Iterator[Rows]:
    """`source` in pieces that can be sent to other processes: ranges of files where possible."""
    start, count = 0, 64
    whole = as_rows(source, caller) if is_indexable(source) else None
    if whole is not None and (parts := whole._parts(CHUNK_BYTES)) is not None:
        yield from parts
    elif whole is not None and whole._is_table:
        while span := range(len(whole))[start : start + count]:
            yield _Range(whole, span)
            start, count = span.stop, _count_next_rows(whole._fetch(span[:: len(span) // 8 + 1]))
    else:
        rows = iterate(source, caller)
        while held := list(itertools.islice(rows, count)):
            yield ListRows(held, start)
            start, count = start + len(held), _count_next_rows(held[:: len(held) // 16 + 1])


def _count_next_rows(sample: list[Any]) -> int:
    """How many rows like these make a chunk."""
    row_bytes = sum(map(_estimate_size, sample)) // len(sample) + 1
    return max(1, min(CHUNK_BYTES // row_bytes, _MAX_ROWS))


def _estimate_size(row: Any) -> int:
    if isinstance(row, str):
        return len(row)
    if isinstance(row, Mapping | tuple):
        cells = row.values() if isinstance(row, Mapping) else row
        return sum(
            8 if isinstance(cell, Mapping | tuple) else _estimate_size(cell) for cell in cells
        )
    return 8 * len(row) if isinstance(row, list) else int(getattr(row, "nbytes", 8))


def over_chunks(
    job: Callable[[Rows], T],
    sources: Iterable[Any],
    caller: str,
    executor: Executor | None = None,
    use_threads: bool = False,
) -> Iterator[T]:
    """`job(chunk)` for each chunk of each source. Only a few are held at any time."""
    if hasattr(executor, "get_executor"):
        raise UsageError("Pass a Dask client as executor=client.get_executor().")
    if executor is not None and not hasattr(executor, "submit"):
        raise UsageError(
            f"executor must be a concurrent.futures.Executor; got {excerpt(executor)}."
        )
    sources = list(sources)
    total = sum(map(len, sources)) if all(isinstance(s, Rows | list) for s in sources) else None
    pieces = _chunk_all(sources, caller)
    with contextlib.ExitStack() as stack:
        advance, limit = stack.enter_context(progress(caller, total)), _IN_FLIGHT
        if executor is None and use_threads and (threads := min(_count_cores(), _MAX_THREADS)) > 1:
            executor, limit = stack.enter_context(ThreadPoolExecutor(threads)), 2 * threads
        for piece, result in _run_all(job, pieces, executor, limit):
            advance(len(piece))
            yield result


def _chunk_all(sources: list[Any], caller: str) -> Iterator[Rows]:
    """The chunks of every source, refusing an iterator that has none."""
    counts = [0] * len(sources)
    for number, source in enumerate(sources):
        for chunk in chunks(source, caller):
            counts[number] += 1
            yield chunk
    if any(counts) or caller == "cache":  # other callers refuse having no rows at all
        for number, source in enumerate(sources):
            if not counts[number] and isinstance(source, Iterator):
                which = f" from source {number}" if len(sources) > 1 else ""
                raise DataError(
                    f"{caller} got no rows{which}. Is the generator used up? Make a new one or, if "
                    "it may be empty, pass a list."
                )


def fold_chunks(
    job: Callable[[T | None, Rows], T],
    sources: Iterable[Any],
    caller: str,
    executor: Executor | None = None,
    use_threads: bool = False,
) -> Iterator[T]:
    """Yield partial totals from `job(total so far or None, chunk)`. Each thread has its own total."""
    if executor is not None:
        yield from over_chunks(functools.partial(job, None), sources, caller, executor)
        return
    totals: dict[int, T] = {}

    def add(chunk: Rows) -> None:
        thread = threading.get_ident()
        totals[thread] = job(totals.get(thread), chunk)

    collections.deque(over_chunks(add, sources, caller, None, use_threads), 0)
    while totals:
        yield totals.popitem()[1]


def _count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _run_all(
    job: Callable[[Rows], T], pieces: Iterator[Rows], executor: Executor | None, limit: int
) -> Iterator[tuple[Sized, T]]:
    if executor is None:
        return ((piece, job(piece)) for piece in pieces)
    if isinstance(executor, ThreadPoolExecutor):
        return _submit_in_order(lambda piece: executor.submit(job, piece), pieces, limit)
    packed_job = _dumps(job)

    def submit(piece: Rows) -> Future[T]:
        # Dask gives equal tasks one result, which merging would then change for both.
        return executor.submit(_run, packed_job, _dumps(piece), uuid.uuid4().hex)

    return _submit_in_order(submit, pieces, limit)


def _submit_in_order(
    submit: Callable[[Rows], Future[T]], pieces: Iterator[Rows], limit: int
) -> Iterator[tuple[Sized, T]]:
    waiting: collections.deque[tuple[Rows, Future[T]]] = collections.deque()
    try:
        for piece in pieces:
            waiting.append((piece, submit(piece)))
            while waiting and (len(waiting) >= limit or waiting[0][1].done()):
                yield waiting[0][0], waiting.popleft()[1].result()
        while waiting:
            yield waiting[0][0], waiting.popleft()[1].result()
    finally:
        for _, future in waiting:
            future.cancel()


def _dumps(value: object) -> bytes:
    """Pickle for a worker, with fields carrying the code of their steps."""

    class Pickler(require("cloudpickle", "executor=").Pickler):  # type: ignore[misc]
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, Serializable):
                return reduce_for_worker(value)
            return super().reducer_override(value)

    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()


def _run(job: bytes, piece: bytes, _task_id: str) -> Any:
    return pickle.loads(job)(pickle.loads(piece))
