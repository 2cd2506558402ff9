"""Batch planning: which rows go in which batch, as a pure function of lengths, options, seed and epoch.

Saved positions point into these plans, so what they give for the same arguments must not change.
"""

import dataclasses
import functools
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.outputs import as_array
from .._arrays.ragged import Array, Layout, offsets_from
from .._serialization.state import digest
from .._utils.checks import check_bool, check_int, check_optional_int
from .._utils.errors import StateError, UsageError, excerpt, warn
from .._utils.rng import StableRNG

DEFAULT_NOISE = 0.05
MAX_LENGTH = 2**31 - 1

# Rows are sorted this many at a time. More would not save padding, and would leave the CPU's cache.
_SORTED_TOGETHER = 2**20
_SHUFFLES_TRIED = 3  # for an epoch that must not have more batches than the others


@dataclasses.dataclass(frozen=True)
class Batching:
    """The options that shape batches."""

    batch_size: int | None
    max_tokens: int | None
    shuffle: bool
    bucket: bool
    seed: int
    noise: float
    drop_last: bool

    @classmethod
    def checked(
        cls,
        batch_size: int | None,
        max_tokens: int | None,
        shuffle: bool,
        bucket: bool,
        seed: int,
        noise: float | None,
        drop_last: bool,
    ) -> "Batching":
        """Validate the options that a user gave."""
        if batch_size is None and max_tokens is None:
            raise UsageError("Give batch_size, max_tokens or both.")
        noise = DEFAULT_NOISE if noise is None else noise
        if not isinstance(noise, numbers.Real) or not 0 <= noise <= 1:
            raise UsageError(
                f"noise is a share of a row's length, from 0 to 1; got {excerpt(noise)}."
            )
        return cls(
            check_optional_int("batch_size", batch_size, 1),
            check_optional_int("max_tokens", max_tokens, 1),
            check_bool("shuffle", shuffle),
            check_bool("bucket", bucket),
            check_int("seed", seed),
            float(noise),
            check_bool("drop_last", drop_last),
        )

    def to_saved(self) -> dict[str, Any]:
        """The options by their public names, as states and pickles hold them. These must not change."""
        return dataclasses.asdict(self)

    @property
    def needs_lengths(self) -> bool:
        """Whether a plan depends on more than the number of rows."""
        return self.bucket or self.max_tokens is not None

    def round_to_batches(self, rows: int) -> int:
        """Round `rows` down to a multiple of the batch size, but to at least one batch."""
        size = self.batch_size or 1
        return max(rows // size, 1) * size


@dataclasses.dataclass(frozen=True)
class Sizes:
    """Lengths as `[rows, columns]`, the columns to sort on, and how each column is padded.

    The columns in `lists` count the cells of a `ListField`, whose batch is as large as its most items
    times its widest one. For each, two more columns at the end have a row's items and their width.
    """

    lengths: Array
    sort_by: Sequence[int] = ()
    layouts: Sequence[Layout] = ()
    lists: Sequence[int] = ()

    @property
    def shapes(self) -> dict[int, list[int]]:
        """For each column in `lists`, its two further columns."""
        first = self.lengths.shape[1] - 2 * len(self.lists)
        return {column: [first + 2 * n, first + 2 * n + 1] for n, column in enumerate(self.lists)}

    def without_shapes(self) -> "Sizes":
        """The sizes by which 0.1.0 planned, and which a state records."""
        count = self.lengths.shape[1] - 2 * len(self.lists)
        return Sizes(self.lengths[:, :count], self.sort_by, self.layouts)

    def widths(self, rows: Array) -> Array:
        """For each row, the greatest padded width that it would give any column."""
        widths = np.ones(len(rows), np.int64)
        for column, lengths in enumerate(self.lengths[rows].astype(np.int64).T):
            padded = self.layouts[column].widths(lengths) if column < len(self.layouts) else lengths
            np.maximum(widths, padded, out=widths)
        return widths


@dataclasses.dataclass(frozen=True)
class Plan:
    """An epoch's batches, for all ranks together."""

    rows: Array
    offsets: Array
    order: Array
    oversized: int  # rows that exceed the budget alone

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, position: int) -> Array:
        batch = self.order[position]
        return self.rows[self.offsets[batch] : self.offsets[batch + 1]]


class Schedule:
    """Plans each epoch of a map-style dataset on demand, and divides its batches among ranks."""

    def __init__(self, batching: Batching, sizes: Sizes, old_epoch: int | None = None) -> None:
        self.batching, self.sizes, self._planner = batching, sizes, Planner(batching)
        self._latest: tuple[int, Plan] | None = None
        self.old_epoch = old_epoch  # see `read_old_epoch`
        self._batches: int | None = None  # in each epoch, with a token budget, once that is known

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """Everything that the plans depend on, besides the epoch."""
        settings = self.batching.to_saved() | {"rows": len(self.sizes.lengths)}
        if self.batching.needs_lengths:
            settings["lengths"] = digest(np.ascontiguousarray(self.sizes.without_shapes().lengths))[
                :16
            ]
            settings["sort_by"] = list(self.sizes.sort_by)
            settings["widths"] = [[x.min_width, x.pad_to_multiple_of] for x in self.sizes.layouts]
        return settings

    def plan(self, epoch: int, world_size: int) -> Plan:
        """All ranks' batches in an epoch. Only a mixture's may depend on the number of ranks."""
        epoch = epoch if self.batching.shuffle or epoch == self.old_epoch else -1
        if self._latest is None or self._latest[0] != epoch:
            self._latest = None  # so that two are never held at once
            self._latest = epoch, self._make_plan(epoch)
        return self._latest[1]

    def _make_plan(self, epoch: int) -> Plan:
        """With a token budget, the first epoch settles the number of batches in all of them."""
        make, sizes, first = self._planner.make, self._get_sizes(epoch), self.old_epoch or 0
        if self.batching.max_tokens is None or not self.batching.shuffle:
            return make(sizes, max(epoch, 0))
        if epoch == first:
            plan = make(sizes, epoch)
            self._batches = len(plan) if sizes is self.sizes else self._batches
            return plan
        self._batches = self._batches or len(make(sizes, first))
        for keys in [(epoch,), *((epoch, n) for n in range(1, _SHUFFLES_TRIED))]:
            if len(plan := make(sizes, *keys, at_least=self._batches)) == self._batches:
                return plan
        rng = StableRNG(self.batching.seed, epoch, 0)
        return _exchange_rows(make(sizes, first), sizes.lengths, rng)

    def _get_sizes(self, epoch: int) -> Sizes:
        is_old = epoch == self.old_epoch and self.sizes.lists
        return self.sizes.without_shapes() if is_old else self.sizes

    def progress(self, epoch: int, world_size: int) -> dict[str, Any]:
        """What the plans from `epoch` on depend on besides `settings`."""
        return {"old_epoch": self.old_epoch}

    def restore(self, saved: Any, epoch: int, position: int) -> None:
        """Continue from what `progress` gave."""
        self.old_epoch, self._batches, self._latest = read_old_epoch(saved, epoch), None, None

    def count(self, epoch: int, rank: int, world_size: int) -> int:
        """How many batches a rank gets in a whole epoch."""
        plan = self.plan(epoch, world_size)
        return len(shard_by_rank(self.batching, len(plan), 0, rank, world_size))

    def batches(self, epoch: int, start: int, rank: int, world_size: int) -> Iterator[Array]:
        """The rows of each of a rank's batches from `start` on."""
        total = len(plan := self.plan(epoch, world_size))
        own = shard_by_rank(self.batching, total, start, rank, world_size)
        return (plan[position % total] for position in own)

    def positions(self, epoch: int, start: int, rank: int, world_size: int) -> Iterator[int]:
        """For each of those batches, the position once all ranks have had one."""
        total = len(self.plan(epoch, world_size))
        own = shard_by_rank(self.batching, total, start, rank, world_size)
        return (min(position - rank + world_size, total) for position in own)


def read_old_epoch(progress: Any, epoch: int) -> int | None:
    """The epoch in which 0.1.0 saved this run, if it did. That one is planned as it was then."""
    old = progress.get("old_epoch", epoch) if isinstance(progress, Mapping) else epoch
    if old is not None and (type(old) is not int or old < 0):
        raise StateError(f"This state's record of its progress is damaged: {excerpt(progress)}.")
    return old


class Planner:
    """Makes plans, and warns once about rows that exceed `max_tokens` by themselves."""

    def __init__(self, batching: Batching) -> None:
        self.batching, self._warned = batching, False

    def make(self, sizes: Sizes, *keys: int, at_least: int = 0) -> Plan:
        """Return the plan that `make_plan` gives."""
        plan = make_plan(self.batching, sizes, *keys, at_least=at_least)
        if plan.oversized and not self._warned:
            self._warned = True
            warn(
                f"{plan.oversized:,} row(s) are longer than max_tokens={self.batching.max_tokens}, and "
                "each goes in a batch alone. To keep to the budget, give the field a max_length."
            )
        return plan


def make_plan(batching: Batching, sizes: Sizes, *keys: int, at_least: int = 0) -> Plan:
    """Plan one epoch, or one pool of an iterable dataset. `keys` are added to the seed.

    The batches with the most rows are halved until there are `at_least` so many.
    """
    shapes = sizes.shapes
    sort_by = [key for column in sizes.sort_by for key in shapes.get(column, [column])]
    rng, count = StableRNG(batching.seed, *keys), len(sizes.lengths)
    rows = rng.permutation(count) if batching.shuffle else np.arange(count)
    if batching.drop_last and batching.batch_size and batching.max_tokens is None:
        # Drop the remainder before sorting; afterwards it would always be the longest rows.
        rows = rows[: count - count % batching.batch_size]
    counts, oversized = [np.empty(0, np.int64)], 0
    step = batching.round_to_batches(_SORTED_TOGETHER)
    for start in range(0, len(rows), step):
        pool = rows[start : start + step]
        if batching.bucket and sizes.sort_by:
            noise = batching.noise if batching.shuffle else 0
            pool[:] = pool[_sort_by_length(sizes.lengths[pool][:, sort_by], noise, rng)]
        if batching.max_tokens is None:
            counts.append(
                np.diff(np.append(np.arange(0, len(pool), batching.batch_size), len(pool)))
            )
        else:
            widths = sizes.widths(pool)
            lists = [sizes.lengths[pool][:, pair].astype(np.int64) for pair in shapes.values()]
            counts.append(
                _fill_token_budget(widths, lists, batching.max_tokens, batching.batch_size)
            )
            oversized += int((widths > batching.max_tokens).sum())
    offsets = offsets_from(np.concatenate(counts))
    while (missing := min(at_least, len(rows)) + 1 - len(offsets)) > 0:
        largest = np.argsort(-np.diff(offsets), kind="stable")[:missing]
        offsets = np.union1d(offsets, (offsets[largest] + offsets[largest + 1]) // 2)
    order = rng.permutation(len(offsets) - 1) if batching.shuffle else np.arange(len(offsets) - 1)
    return Plan(rows, offsets, order, oversized)


def _exchange_rows(plan: Plan, lengths: Array, rng: StableRNG) -> Plan:
    """Batches of the same shapes in a new order, in which rows of equal lengths have changed places."""
    shuffled, others = rng.permutation(len(lengths)), np.empty(len(lengths), np.int64)
    others[np.lexsort(lengths.T)] = shuffled[np.lexsort(lengths[shuffled].T)]
    return dataclasses.replace(plan, rows=others[plan.rows], order=rng.permutation(len(plan)))


def shard_by_rank(batching: Batching, count: int, start: int, rank: int, world_size: int) -> range:
    """Return a rank's positions from `start` on. Those past `count` wrap around, to even out ranks."""
    spare = max(count - start, 0) % world_size
    if batching.drop_last:
        count -= spare
    elif batching.shuffle and spare:
        count += world_size - spare
    return range(start + rank, count, world_size)


def check_lengths(lengths: Any) -> Array:
    """Validate a user's lengths, and return them as `[rows, columns]`."""
    try:
        array = as_array(lengths)
    except ValueError:
        array = np.array(None)
    if array.ndim in (1, 2) and array.size == 0:
        return np.empty((len(array), int(len(array) == 0)), np.int32)
    is_whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and (array % 1 == 0).all())
    if array.ndim not in (1, 2) or not is_whole or array.min() < 0 or array.max() > MAX_LENGTH:
        raise UsageError(
            f"lengths must be whole numbers from 0 to {MAX_LENGTH:,}, as [rows] or [rows, columns]; "
            f"got {excerpt(lengths)}."
        )
    return array.astype(np.int32, copy=array.flags.writeable).reshape(len(array), -1)


def _sort_by_length(lengths: Array, noise: float, rng: StableRNG) -> Array:
    """Return the order that puts rows of similar length together.

    Every column but the last is rounded into bands, since noise there would leave no ties for the
    next column to break. Each column runs up and down in turn, so that neighbours across the edge
    of a band are alike too.
    """
    key = np.zeros(len(lengths))
    for column, values in enumerate(lengths.T.astype(np.float64)):
        if noise and column == lengths.shape[1] - 1:
            values = values * (1 + noise * (2 * rng.uniform(len(values)) - 1))
        elif noise:
            values = np.floor(np.log1p(values) / np.log1p(noise) + rng.uniform(1))
        band = np.unique(key, return_inverse=True)[1] if column else key
        top = values.max()
        key = band * (top + 1) + np.where(band % 2, top - values, values)
    if noise and np.diff(key[order := np.argsort(key)]).all():  # with no ties, any sort agrees
        return order
    return np.argsort(key, kind="stable")


def _fill_token_budget(
    widths: Array, lists: list[Array], max_tokens: int, batch_size: int | None
) -> Array:
    """How many rows go in each batch, taking as many as fit each time, and at least one."""
    counts, start, guess = [], 0, 64
    multiples = np.arange(1, len(widths) + 1, dtype=np.int64)
    while start < len(widths):
        window = widths[start : start + min(guess, batch_size or guess)]
        widest = np.maximum.accumulate(window)
        for shapes in lists:
            most = np.maximum.accumulate(shapes[start : start + len(window)])
            widest = np.maximum(widest, most.prod(axis=1))
        costs = widest * multiples[: len(window)]
        fit = max(int(costs.searchsorted(max_tokens, "right")), 1)
        if fit < guess:
            counts.append(fit)
            start += fit
        guess = 2 * fit + 1
    return np.array(counts, np.int64)
