"""Shuffling, sorting and batching of examples."""

import contextlib
import math
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._utils.checks import check_int
from .._utils.errors import UsageError, excerpt
from ._portable import pickle_under

SizeFunction = Callable[[Any, int, Any], Any]

_BATCHES_IN_A_POOL = 100


@pickle_under("data")
class _Shuffler:
    """Shuffles with its own copy of a `random` state, so the global generator does not advance."""

    def __init__(self, random_state: Any = None) -> None:
        self.random_state = random.getstate() if random_state is None else random_state

    def __call__(self, items: Any) -> list[Any]:
        generator = random.Random(0)
        try:
            generator.setstate(self.random_state)
        except (TypeError, ValueError, LookupError):
            raise UsageError(
                "random_state must come from getstate, as in random.Random(0).getstate(); "
                f"got {excerpt(self.random_state)}."
            ) from None
        shuffled = generator.sample(items, len(items))
        self.random_state = generator.getstate()
        return shuffled

    @contextlib.contextmanager
    def use_internal_state(self) -> Iterator[None]:
        """Lend this object's state to the global generator, for the length of a `with` block."""
        outer = random.getstate()
        random.setstate(self.random_state)
        try:
            yield
        finally:
            self.random_state = random.getstate()
            random.setstate(outer)


def _count(example: Any, count: int, size: Any) -> int:
    return count


def batch(
    data: Iterable[Any], batch_size: Any, batch_size_fn: SizeFunction | None = None
) -> Iterator[list[Any]]:
    """Group consecutive examples into lists. An example over the limit gets a batch of its own.

    Args:
        data: The examples.
        batch_size: Examples per batch, or the limit on what `batch_size_fn` returns.
        batch_size_fn: `f(example, count, size)` returns a batch's size after adding `example` as
            its `count`th, given the `size` before.

    >>> list(batch("abc", 2))
    [['a', 'b'], ['c']]
    """
    if batch_size_fn is None:
        is_float = isinstance(batch_size, float) and math.isfinite(batch_size)  # as from 8 / 2
        check_int("batch_size", int(batch_size) if is_float else batch_size, 1)
    measure = batch_size_fn or _count
    pending: list[Any] = []
    size = 0
    for example in data:
        size = measure(example, len(pending) + 1, size)
        if size == batch_size:
            yield [*pending, example]
            pending, size = [], 0
        elif size > batch_size:
            if pending:
                yield pending
            pending, size = [example], measure(example, 1, 0)
        else:
            pending.append(example)
    if pending:
        yield pending


def pool(
    data: Iterable[Any],
    batch_size: Any,
    key: Callable[[Any], Any],
    batch_size_fn: SizeFunction | None = _count,
    random_shuffler: Callable[[list[Any]], list[Any]] | None = None,
    shuffle: bool = False,
    sort_within_batch: bool = False,
) -> Iterator[list[Any]]:
    """Group examples into batches, reading 100 batches' worth at a time.

    Args:
        data: The examples.
        batch_size: Examples per batch, or the limit on what `batch_size_fn` returns.
        key: A function from an example to its sort key.
        batch_size_fn: `f(example, count, size)` returns a batch's size after adding `example` as
            its `count`th, given the `size` before.
        random_shuffler: A function that returns a shuffled list. The default uses `random`.
        shuffle: Shuffle the batches of each pool.
        sort_within_batch: Sort each pool by `key`, so that a batch has similar examples.
    """

    def sort(examples: list[Any]) -> list[Any]:
        return sorted(examples, key=key) if sort_within_batch else examples

    shuffler = random_shuffler or (lambda batches: random.sample(batches, len(batches)))
    return batch_by_pool(data, batch_size, batch_size_fn, sort, shuffler if shuffle else list)


def batch_by_pool(
    data: Iterable[Any],
    batch_size: Any,
    batch_size_fn: SizeFunction | None,
    order_examples: Callable[[list[Any]], list[Any]],
    order_batches: Callable[[list[Any]], list[Any]],
) -> Iterator[list[Any]]:
    """Like `pool`, with functions that order each pool's examples and its batches."""
    for examples in batch(data, batch_size * _BATCHES_IN_A_POOL, batch_size_fn):
        yield from order_batches(list(batch(order_examples(examples), batch_size, batch_size_fn)))


def interleave_keys(a: int, b: int) -> int:
    """Interleave the first 16 bits of two lengths, to give a key that sorts by both.

    Args:
        a: The first length.
        b: The second length.
    """
    return int("".join(x + y for x, y in zip(f"{a:016b}", f"{b:016b}", strict=False)), 2)
