"""Putting examples in order, and into batches."""

import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._utils.checks import check_int
from .._utils.errors import UsageError, excerpt
from ._portable import exported

SizeFunction = Callable[[Any, int, Any], Any]

_BATCHES_IN_A_POOL = 100


@exported("data")
class _Shuffler:
    """Shuffles from a state of the `random` module, the present one by default, and leaves it be."""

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


def _count(example: Any, count: int, size: Any) -> int:
    return count


def batch(
    data: Iterable[Any], batch_size: Any, batch_size_fn: SizeFunction | None = None
) -> Iterator[list[Any]]:
    """Lists of consecutive examples. One that is too large by itself goes alone.

    `batch_size_fn(example, count, size)` is a batch's size once `example` is its `count`th.

    >>> list(batch("abc", 2))
    [['a', 'b'], ['c']]
    """
    if batch_size_fn is None:
        check_int("batch_size", batch_size, 1)
    measure = batch_size_fn or _count
    held: list[Any] = []
    size = 0
    for example in data:
        size = measure(example, len(held) + 1, size)
        if size == batch_size:
            yield [*held, example]
            held, size = [], 0
        elif size > batch_size:
            if held:
                yield held
            held, size = [example], measure(example, 1, 0)
        else:
            held.append(example)
    if held:
        yield held


def pool(
    data: Iterable[Any],
    batch_size: Any,
    key: Callable[[Any], Any],
    batch_size_fn: SizeFunction | None = _count,
    random_shuffler: Callable[[list[Any]], list[Any]] | None = None,
    shuffle: bool = False,
    sort_within_batch: bool = False,
) -> Iterator[list[Any]]:
    """Batches, a hundred at a time: of like examples if `sort_within_batch`, mixed if `shuffle`."""
    for examples in batch(data, batch_size * _BATCHES_IN_A_POOL, batch_size_fn):
        if sort_within_batch:
            examples.sort(key=key)
        batches = list(batch(examples, batch_size, batch_size_fn))
        if shuffle:
            batches = (random_shuffler or _mixed)(batches)
        yield from batches


def _mixed(items: list[Any]) -> list[Any]:
    return random.sample(items, len(items))


def interleave_keys(a: int, b: int) -> int:
    """A key that sorts by two lengths at once: their first 16 bits, taken in turn."""
    return int("".join(x + y for x, y in zip(f"{a:016b}", f"{b:016b}", strict=False)), 2)
