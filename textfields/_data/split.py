"""Dividing rows at random into parts of exact sizes."""

import math
import numbers
from collections.abc import Hashable, Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.checks import check_int
from .._utils.errors import DataError, UsageError, excerpt, warn
from .._utils.rng import StableRNG
from .reader import Column, Reader
from .rows import Rows, as_rows
from .subset import Subset

MAX_PARTS = 1000
_STEP = 4096


def split(
    rows: Any, sizes: Sequence[float], *, stratify: str | int | None = None, seed: int = 0
) -> list[Reader]:
    """Divide rows at random, the same way in every process, without copying them.

    `sizes` are shares that add up to 1, or numbers of rows. With `stratify`, the values of that
    column are spread over the parts in proportion. Each part keeps its rows in their first order.

        train, valid = split(read_csv("reviews.csv"), [0.9, 0.1], stratify="label")
    """
    data = as_rows(rows, "split")
    counts = _counts(sizes, len(data))
    seed = check_int("seed", seed)
    if stratify is None:
        turns = np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
        order = StableRNG(seed).permutation(len(data))
    else:
        column = Column.checked(data, stratify)
        turns = _dealt(counts)
        order = _by_class(column, seed)
    owners = np.empty(len(data), np.uint16)
    owners[order] = turns
    return [Subset.of(data, owners == part) for part in range(len(counts))]


def _counts(sizes: Any, total: int) -> list[int]:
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
        warn(f"Splitting {total:,} rows by {excerpt(sizes)} leaves a part empty.")
    return counts


def _dealt(counts: list[int]) -> NDArray[np.uint16]:
    """Each part's number, as often as its count and evenly spaced: any stretch is in proportion."""
    times = np.concatenate([np.arange(0.5, count) / max(count, 1) for count in counts])
    parts = np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
    return parts[np.argsort(times, kind="stable")]


def _by_class(column: Rows, seed: int) -> NDArray[np.int64]:
    """Row numbers, class by class. Both the classes and the rows of each are shuffled."""
    total = len(column)
    seen: dict[Hashable, int] = {}
    classes = np.empty(total, np.uint32)
    for start in range(0, total, _STEP):
        values = column[start : start + _STEP]
        for at, value in enumerate(values):
            try:
                values[at] = seen.setdefault(
                    value if type(value) is str else _key(value), len(seen)
                )
            except (TypeError, RecursionError):
                raise DataError(
                    f"{column._where(start + at)}: {excerpt(value)} cannot serve as a class. "
                    "Stratify by a column of strings, numbers or lists of them."
                ) from None
        classes[start : start + _STEP] = values
    order = StableRNG(seed).permutation(total)
    keys = StableRNG(seed, 1).permutation(len(seen)).astype(np.uint32)[classes[order]]
    del classes
    return order[np.argsort(keys, kind="stable")]


def _key(value: Any) -> Any:
    if hasattr(value, "tolist"):  # a tensor would be hashed by its address
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    if isinstance(value, set):
        return frozenset(value)
    return None if isinstance(value, float) and math.isnan(value) else value
