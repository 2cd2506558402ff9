"""Which tokens go in which packed row, as a pure function of the documents' lengths and a seed.

Saved Loader positions point into these plans, so what they give for the same arguments must not change.
"""

import bisect
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._arrays.ragged import Array, index_runs, offsets_from
from .._utils.rng import StableRNG

# Documents are planned this many at a time. More would not fill rows better, and would leave the
# CPU's cache.
_PLANNED_TOGETHER = 2**19


class Pieces(NamedTuple):
    """Runs of tokens: whole documents, or parts of one. `starts` index all the tokens, end to end."""

    starts: Array
    lengths: Array

    def take(self, indices: Array) -> "Pieces":
        """The pieces at `indices`."""
        return Pieces(self.starts[indices], self.lengths[indices])


class PackingPlan(NamedTuple):
    """Row `i` is made of the pieces from `offsets[i]` up to `offsets[i + 1]`."""

    pieces: Pieces
    offsets: Array


def plan_packing(offsets: Array, length: int, keep_whole: bool, seed: int) -> PackingPlan:
    """Plan rows of at most `length` tokens, for documents that start at `offsets`."""
    starts, lengths, firsts = [np.empty(0, np.int64)], [np.empty(0, np.int32)], [np.empty(0, bool)]
    joined = 0  # the tokens so far, since a joined row may continue from one group into the next
    for documents, rng in _shuffled_groups(offsets, seed):
        if keep_whole:
            pieces, is_first = _fit(_cut(documents, length, 0)[0], length, rng)
        else:
            places = joined + offsets_from(documents.lengths)
            pieces, columns = _cut(documents, length, places[:-1] % length)
            joined, is_first = places[-1], columns == 0
        starts.append(pieces.starts)
        lengths.append(pieces.lengths.astype(np.int32))
        firsts.append(is_first)
    row_offsets = np.flatnonzero(np.concatenate([*firsts, [True]]))
    return PackingPlan(Pieces(_join(starts), _join(lengths)), row_offsets)


def _join(parts: list[Array]) -> Array:
    """Concatenate, and free the parts."""
    whole = np.concatenate(parts)
    parts.clear()
    return whole


def _shuffled_groups(offsets: Array, seed: int) -> Iterator[tuple[Pieces, StableRNG]]:
    """Yield the documents that have tokens. A group takes every nth, in case they are sorted."""
    count = -(-(len(offsets) - 1) // _PLANNED_TOGETHER)
    for group in range(count):
        starts = np.ascontiguousarray(offsets[group:-1:count])
        lengths = offsets[group + 1 :: count] - starts
        rng, kept = StableRNG(seed, group), np.flatnonzero(lengths)
        if len(kept):
            yield Pieces(starts, lengths).take(kept[rng.permutation(len(kept))]), rng


def _cut(documents: Pieces, length: int, columns: Array | int) -> tuple[Pieces, Array]:
    """Cut documents that begin at `columns` of a row wherever a row ends. Also give each piece's column."""
    ends = columns + documents.lengths
    counts = (ends + (length - 1)) // length
    row_starts = index_runs(np.zeros_like(counts), counts) * length
    begins = np.repeat(ends - documents.lengths, counts)
    lows = np.maximum(begins, row_starts)
    highs = np.minimum(np.repeat(ends, counts), row_starts + length)
    starts = np.repeat(documents.starts, counts) + (lows - begins)
    return Pieces(starts, highs - lows), lows - row_starts


def _fit(pieces: Pieces, length: int, rng: StableRNG) -> tuple[Pieces, Array]:
    """Put pieces in rows, and shuffle the rows. Also give whether each piece is its row's first."""
    longest_first = _order_by(length - pieces.lengths)
    sizes, counts = np.unique(pieces.lengths, return_counts=True)
    runs, num_rows = _best_fit(sizes[::-1].tolist(), counts[::-1].tolist(), length)
    first_rows, row_counts, per_row = np.array(runs, np.int64).T
    rows = rng.permutation(num_rows)[index_runs(first_rows, row_counts)]
    rows = np.repeat(rows, np.repeat(per_row, row_counts))
    by_row = _order_by(rows)
    return pieces.take(longest_first[by_row]), np.diff(rows[by_row], prepend=-1) != 0


def _order_by(keys: Array) -> Array:
    """A stable argsort of numbers below 2**31. Sorting plain integers is several times as fast."""
    both: Array = keys << 32 | np.arange(len(keys))
    both.sort()
    both &= 2**32 - 1
    return both


def _best_fit(
    sizes: list[int], counts: list[int], length: int
) -> tuple[list[tuple[int, int, int]], int]:
    """Best-fit decreasing, on a histogram: each piece goes in the fullest row that has room for it.

    Rows with the same contents are handled as one range, so the work depends on the number of
    different sizes. Returns `(first row, rows, pieces a row)` for each run of pieces, longest
    first, and the number of rows.
    """
    runs, num_rows = [], 0
    free: list[tuple[int, int, int]] = []  # (room, first row, rows), sorted
    for size, count in zip(sizes, counts, strict=True):
        while count:
            at = bisect.bisect_left(free, (size,))
            if at < len(free):
                room, first, available = free.pop(at)
                each = min(room // size, count)
                used = min(count // each, available)
                if used < available:
                    free.insert(at, (room, first + used, available - used))
            else:
                room, first, each = length, num_rows, min(length // size, count)
                used = count // each
                num_rows += used
            runs.append((first, used, each))
            count -= used * each
            if room - each * size >= sizes[-1]:
                bisect.insort(free, (room - each * size, first, used))
    return runs, num_rows
