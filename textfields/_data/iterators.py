"""Noticing that a generator, or another one-shot iterator, is read a second time."""

import collections
import itertools
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from .._utils.errors import DataError

PASS_A_FUNCTION = (
    "A generator or other iterator can be read only once. Make a new one for each pass, or use a "
    "list; a Loader also takes the function that makes it."
)

# The iterators that textfields took rows from, by id. Built-in ones, such as `map`, allow no weak
# reference, so the last few of those are kept alive, once they are exhausted and hold no rows.
_started: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_exhausted: collections.deque[Any] = collections.deque(maxlen=16)


def read_once(source: Iterable[Any], caller: str) -> Iterator[Any]:
    """Yield the rows of `source`. Raise if any are missing because textfields has read them before."""
    rows = iter(source)
    was_started = _started.get(id(rows)) is rows or any(rows is old for old in list(_exhausted))
    end = object()
    if (row := next(rows, end)) is end:
        if was_started:
            raise DataError(
                f"{caller} got no rows: its iterator was used up by an earlier pass. {PASS_A_FUNCTION}"
            )
        return
    if was_started and isinstance(rows, types.GeneratorType):  # other kinds may have been rewound
        raise DataError(
            f"{caller} would miss the rows that an earlier pass took. {PASS_A_FUNCTION}"
        )
    if allows_weak_reference := type(rows).__weakrefoffset__ != 0:
        _started[id(rows)] = rows
    yield row
    # `yield from rows` would call its `__iter__` again, and would close it when this is closed.
    yield from map(next, itertools.repeat(rows))
    if not allows_weak_reference:
        _exhausted.append(rows)
