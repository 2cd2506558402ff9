"""Dividing rows at random into parts of exact sizes."""

import math
import numbers
from collections.abc import Hashable, Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._data.adapters import as_rows
from .._data.reader import Reader, Subset, get_column
from .._data.rows import Rows
from .._utils.checks import check_int
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.rng import StableRNG
from .user_data import find_encoded

MAX_PARTS = 1000
_ROWS_PER_FETCH = 4096


def split(
    rows: Any, sizes: Sequence[float], *, stratify: str | int | None = None, seed: int = 0
) -> list[Reader]:
    """Split rows at random, the same way in every process, without copying them.

        train, valid = split(read_csv("reviews.csv"), [0.9, 0.1], stratify="label")

    Args:
        rows: A reader, list, DataFrame, cache or other map-style dataset. The windows of one text
            stay together, and count as one row.
        sizes: Fractions that add up to 1, or numbers of rows that add up to `len(rows)`.
        stratify: A column, by name or position, whose values are spread over the parts in proportion.
            The largest part gets a row of every value, as far as it has room.
        seed: Chooses the split.

    Returns:
        One reader for each size. Each keeps its rows in their original order.
    """
    items = as_rows(rows, "split")
    data, source_of = _find_sources(items)
    counts = _count_rows_per_part(sizes, len(data))
    seed = check_int("seed", seed)
    if stratify is None:
        parts = np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
        order = StableRNG(seed).permutation(len(data))
    else:
        column = get_column(data, stratify)
        parts = _interleave_parts(counts)
        order, class_sizes = _shuffle_by_class(column, seed)
        _cover_classes(parts, class_sizes, int(np.argmax(counts)))
    owners = np.empty(len(data), np.uint16)
    owners[order] = parts
    return [Subset.of(items, owners[source_of] == part) for part in range(len(counts))]


def _find_sources(items: Rows) -> tuple[Rows, Any]:
    """The first item of each source row, and for each item the place of its source among those."""
    if (encoded := find_encoded(items)) is None or not encoded.form.has_windows:
        return items, slice(None)
    sources = encoded.take(np.arange(len(items)), ()).source_rows
    _, firsts, inverse = np.unique(sources, return_index=True, return_inverse=True)
    is_first = np.bincount(firsts, minlength=len(items)) > 0
    return Subset.of(items, is_first), (is_first.cumsum() - 1)[firsts][inverse]


def _count_rows_per_part(sizes: Any, total: int) -> list[int]:
    given = list(sizes) if isinstance(sizes, Iterable) else []
    if not 0 < len(given) <= MAX_PARTS or not all(
        isinstance(size, numbers.Real)
        and not isinstance(size, bool)
        and 0 <= float(size) < math.inf
        for size in given
    ):
        raise UsageError(
            f"sizes must be a list of up to {MAX_PARTS:,} shares or numbers of rows, such as "
            f"[0.9, 0.1]; got {excerpt(sizes)}."
        )
    if all(isinstance(size, numbers.Integral) for size in given) and sum(given) == total:
        return [int(size) for size in given]
    if abs(sum(given) - 1) > 1e-6:
        raise UsageError(
            f"sizes must add up to 1, or to the {total:,} rows; {excerpt(sizes)} adds up to "
            f"{float(sum(given)):g}."
        )
    shares = [Fraction(float(size)).limit_denominator(10**9) for size in given]
    scale = total / sum(shares, Fraction())
    exact = [share * scale for share in shares]
    counts = [math.floor(size) for size in exact]
    by_remainder = sorted(range(len(counts)), key=lambda part: counts[part] - exact[part])
    for part in by_remainder[: total - sum(counts)]:
        counts[part] += 1
    if any(share and not count for share, count in zip(shares, counts, strict=True)):
        raise DataError(
            f"Splitting {total:,} rows by {excerpt(sizes)} leaves a part empty. Give it a larger "
            f"share or, if that is meant, pass numbers of rows: {excerpt(counts)}."
        )
    return counts


def _interleave_parts(counts: list[int]) -> NDArray[np.uint16]:
    """Return a part number for each row, spaced so that any run of rows is split in proportion."""
    times = np.concatenate([np.arange(0.5, count) / max(count, 1) for count in counts])
    parts = np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
    return parts[np.argsort(times, kind="stable")]


def _cover_classes(parts: NDArray[np.uint16], sizes: NDArray[np.int64], largest: int) -> None:
    """Move the first row of each class that the largest part lacks into it, keeping all sizes.

    It trades places with a row of the class that is furthest above its share there.
    """
    starts, inside = sizes.cumsum() - sizes, np.flatnonzero(parts == largest)
    firsts = inside.searchsorted(starts)
    held = np.diff(firsts, append=len(inside))
    if len(lacking := starts[held == 0]):
        rank = np.arange(len(inside)) - firsts.repeat(held)
        excess = rank - sizes.repeat(held) * (len(inside) / len(parts))
        spare = inside[rank > 0][np.argsort(-excess[rank > 0], kind="stable")][: len(lacking)]
        parts[spare], parts[lacking[: len(spare)]] = parts[lacking[: len(spare)]], largest


def _shuffle_by_class(column: Rows, seed: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return indices grouped by class, and each group's size. Classes and their rows are shuffled."""
    total = len(column)
    seen: dict[Hashable, int] = {}
    classes = np.empty(total, np.uint32)
    for start in range(0, total, _ROWS_PER_FETCH):
        values = column[start : start + _ROWS_PER_FETCH]
        for at, value in enumerate(values):
            try:
                values[at] = seen.setdefault(
                    value if type(value) is str else _make_hashable(value), len(seen)
                )
            except (TypeError, RecursionError):
                raise DataError(
                    f"{column._where(start + at)}: {excerpt(value)} cannot serve as a class. "
                    "Stratify by a column of strings, numbers or lists of them."
                ) from None
        classes[start : start + _ROWS_PER_FETCH] = values
    order = StableRNG(seed).permutation(total)
    keys = StableRNG(seed, 1).permutation(len(seen)).astype(np.uint32)[classes[order]]
    del classes
    return order[np.argsort(keys, kind="stable")], np.bincount(keys)


def _make_hashable(value: Any) -> Any:
    if hasattr(value, "tolist"):  # a tensor would be hashed by its address
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_make_hashable, value))
    if isinstance(value, set):
        return frozenset(value)
    return None if isinstance(value, float) and math.isnan(value) else value
