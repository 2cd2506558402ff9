"""Making, and checking, that all workers and ranks see an iterable dataset in the same order.

Each keeps the rows at certain positions, so rows are lost and repeated if their orders differ.
"""

import collections
import functools
import itertools
import marshal
import os
import random
import types
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._utils.errors import DataError, StateError
from .._utils.optional import torch
from .ranks import SharedNotes

_FIRST_CHECK = 16  # rows; each later check comes after four times as many
_MAX_DEPTH, _MAX_ITEMS = 4, 16  # how much of a shard, or of an unusual row, is looked at
_ADVICE = (
    "Each worker of each rank reads the whole dataset and keeps its share, so all must read the same "
    "rows in the same order. Sort sets and lists of files, open files inside __iter__, draw random "
    "numbers from row_rng(), and leave shuffling and sharding to the Loader. If each rank has data "
    "of its own, pass world_size=1."
)


class Checksum(NamedTuple):
    """What one worker has read of a pass so far."""

    rows: int
    in_order: int
    in_any_order: int
    is_final: bool


def checksum_rows(rows: Iterable[Any], ready: list[Checksum]) -> Iterator[Any]:
    """Yield `rows`, which have their content in `value`, and add checksums of them to `ready`."""
    count = in_order = in_any_order = 0
    next_check = _FIRST_CHECK
    for count, row in enumerate(rows, 1):
        crc = zlib.crc32(_to_bytes(row.value))
        in_order = hash((in_order, crc))  # a tuple of ints has one hash in every process
        # A CRC is linear: unhashed, the sums for even and for odd numbers would be equal.
        in_any_order += hash((crc, crc))
        if count == next_check:
            ready.append(Checksum(count, in_order, in_any_order, False))
            next_check *= 4
        yield row
    ready.append(Checksum(count, in_order, in_any_order, True))


class OrderCheck:
    """Compares the checksums of this rank's workers with each other, and with other ranks'."""

    def __init__(self) -> None:
        self.notes: SharedNotes | None = None
        self._attempts: collections.Counter[tuple[int, int]] = collections.Counter()
        self._first: dict[str, list[Any]] = {}
        self._pass_name = ""
        self._has_compared_shards = False

    def start_pass(self, epoch: int, repetition: int) -> None:
        """Forget the last pass. A dataset may have another order in each."""
        self._first = {}
        if self.notes is not None:
            self._attempts[epoch, repetition] += 1
            self._pass_name = f"{epoch}/{repetition}/{self._attempts[epoch, repetition]}"

    def compare_rows(self, checksums: list[Checksum]) -> None:
        """Raise unless these are the checksums that the first to get as far had."""
        for own in reversed(checksums):  # the last tells the most
            key = f"{self._pass_name}/{'end' if own.is_final else own.rows}"
            if key not in self._first:
                self._first[key] = self.notes.setdefault(key, [*own]) if self.notes else [*own]
            if (other := Checksum(*self._first[key])) == own:
                continue
            if other.rows != own.rows:
                raise DataError(
                    f"One worker or rank read {other.rows:,} rows from the iterable dataset, and "
                    f"another {own.rows:,}, so rows are lost or repeated. {_ADVICE}"
                )
            if other.in_any_order == own.in_any_order:
                raise DataError(
                    "Workers or ranks read the iterable dataset in different orders, so rows are "
                    f"lost and repeated. {_ADVICE}"
                )
            raise DataError(
                f"The first {own.rows:,} rows of the iterable dataset differ among workers or "
                f"ranks, so rows would be lost and repeated. {_ADVICE}"
            )

    def compare_shards(self, shards: list[Any], are_divided: bool) -> None:
        """Raise if another rank lists other shards. Undivided ones are compared by their rows."""
        if self.notes is None or self._has_compared_shards:
            return
        names = [ascii(_summarize(shard, objects=True)) for shard in shards]
        own = [zlib.crc32("".join(order).encode()) for order in (names, sorted(names))]
        other = self.notes.setdefault("shards", own)
        if other != own and other[1] == own[1]:
            raise StateError(
                "The ranks list the same shards in different orders, so some would be read twice and "
                "others never. Sort the list, as in sorted(glob(...)); the Loader shuffles it."
            )
        if other != own and are_divided:
            raise StateError(
                "The ranks' shards differ in their paths or attributes. The Loader divides one list "
                "among the ranks, so rows would be lost. Give each rank the same list or, if each "
                "is to read all of its own, pass world_size=1."
            )
        self._has_compared_shards = True


def _to_bytes(row: Any) -> bytes:
    """Return a row's content, as bytes that are the same in every process."""
    cells = row.values() if type(row) is dict else row if type(row) in (tuple, list) else [row]
    if np.ndarray not in map(type, cells):  # marshal would write an object array's addresses
        try:
            return marshal.dumps(row, 2)  # later versions depend on reference counts
        except ValueError:
            pass
    return ascii(_summarize(row, objects=False)).encode()


def _summarize(value: Any, objects: bool, depth: int = _MAX_DEPTH) -> Any:
    """Return the start of the plain data in `value`: the part that is the same in every process.

    With `objects`, that includes attributes, and the arguments that are bound to a function.
    """
    if isinstance(value, str | bytes):
        return value[:1000]
    if isinstance(value, int | float | range | np.number | os.PathLike):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    try:
        parts = list(itertools.islice(_get_parts(value, objects), _MAX_ITEMS if depth else 0))
    except Exception:  # the user's objects may refuse, which must not stop the training
        return None
    return [_summarize(part, objects, depth - 1) for part in parts]


def _get_parts(value: Any, objects: bool) -> Iterable[Any]:
    if isinstance(value, np.ndarray | torch.Tensor):
        return list(value.reshape(-1)[:_MAX_ITEMS].tolist())
    if isinstance(value, list | tuple | Mapping):
        return value.values() if isinstance(value, Mapping) else value
    if not objects:
        return ()
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__name__, *(value.__defaults__ or ()), *cells]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    return list(vars(value).values())


def sort_if_unordered(rows: Any) -> Any:
    """Return a set of texts as a sorted list, since its order differs in every process."""
    if not isinstance(rows, set | frozenset) or os.environ.get("PYTHONHASHSEED", "").isdigit():
        return rows
    cells = (cell for row in rows for cell in (row if isinstance(row, tuple) else [row]))
    return sorted(rows, key=repr) if any(isinstance(cell, str) for cell in cells) else rows


def seed_global_generators(seed: int) -> None:
    """Seed Python, NumPy and torch, so that a dataset that shuffles itself has one order everywhere."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)


class PrivateGenerators:
    """A second state for the global generators, which is in effect only inside `with`."""

    def __init__(self) -> None:
        self._other = self._get_states()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def _swap(self) -> None:
        (python, numpy, pytorch), self._other = self._other, self._get_states()
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(pytorch)

    @staticmethod
    def _get_states() -> tuple[Any, Any, Any]:
        return random.getstate(), np.random.get_state(legacy=False), torch.get_rng_state()
