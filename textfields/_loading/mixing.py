"""Drawing rows from several sources in set shares. A source is a dataset, or the rows of one class.

Each source is an endless sequence of shuffled passes, and an epoch takes the next rows of each.
Saved positions point into these draws, so what they give for the same arguments must not change.
"""

import dataclasses
import functools
import math
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .._arrays.ragged import Array, index_runs, offsets_from
from .._utils.errors import StateError, UsageError, excerpt
from .._utils.rng import StableRNG, scramble
from .plans import Batching, Plan, Planner, Schedule, Sizes, make_plan

MAX_DRAWS = 2**26  # in an epoch of set steps, whose plan is held in memory; more for larger data
MAX_REPLAYED = (
    10**6
)  # epochs, or with a token budget batches, that are counted to reach a later one
_SHUFFLED_TOGETHER = 2**14  # so that the work stays in the CPU's cache
_FEISTEL_ROUNDS = 6


@dataclasses.dataclass(frozen=True)
class Mixture:
    """Sources of `sizes` rows each, and the share of draws that each gets.

    `members` lists the rows of each source in turn, or is None if they are numbered in that order.
    `settings` is what a Loader's state records about the mixture.
    """

    sizes: Array
    shares: Array
    settings: Mapping[str, Any]
    members: Array | None = None

    def divide(self, total: int, drawn: Array) -> Array:
        """Divide `total` draws among the sources, each to within one of its share.

        The draws that rounding leaves over go to the sources that are furthest behind, given that
        they have had `drawn` so far.
        """
        exact = np.round(self.shares * total, 6)
        counts: Array = exact.astype(np.int64)
        behind = self.shares * (drawn.sum() + total) - (drawn + counts)
        order = np.argsort(np.where(exact > counts, -behind, np.inf), kind="stable")
        counts[order[: total - counts.sum()]] += 1
        return counts

    def draw(self, counts: Array, drawn: Array, seed: int, epoch: int) -> Array:
        """The next `counts` rows of each source, spread so that any stretch is near the shares."""
        sources = np.repeat(np.arange(len(counts)), counts)
        turns = index_runs(np.zeros_like(counts), counts)
        source_keys = StableRNG(seed, 0, 0).bits(len(counts))
        rows = offsets_from(self.sizes)[sources]
        for start in range(0, len(rows), _SHUFFLED_TOGETHER):
            part = slice(start, start + _SHUFFLED_TOGETHER)
            own = sources[part]
            passes, places = np.divmod(drawn[own] + turns[part], self.sizes[own])
            keys = scramble(source_keys[own] + passes.astype(np.uint64))
            rows[part] += _permute(places, self.sizes[own], keys)
        times = (turns + StableRNG(seed, epoch, 1).uniform(len(rows))) / counts[sources]
        rows = rows[np.argsort(times, kind="stable")]
        return rows if self.members is None else self.members[rows]


def _permute(places: Array, sizes: Array, keys: Array) -> Array:
    """The item at each place of the shuffle of `range(size)` that its key selects.

    A Feistel network shuffles a square that covers the range, so no whole shuffle is ever made, and
    a short epoch of a large source is cheap. A result outside the range goes through it again.
    """
    sides, half = np.ceil(np.sqrt(sizes)).astype(np.uint64), np.uint64(32)
    left, right = np.divmod(places.astype(np.uint64), sides)
    for number in range(_FEISTEL_ROUNDS):
        mixed = left + ((scramble(keys + right + np.uint64(number << 32)) >> half) * sides >> half)
        left, right = right, np.minimum(mixed, mixed - sides)  # unsigned, so this is mixed % sides
    items: Array = (left * sides + right).astype(np.int64)
    if (outside := items >= sizes).any():
        items[outside] = _permute(items[outside], sizes[outside], keys[outside])
    return items


def check_shares(shares: Any) -> list[float]:
    """Validate the shares that a user gave."""
    is_list = isinstance(shares, Iterable) and not isinstance(shares, str | Mapping | set)
    given = list(shares) if is_list else []
    if not given or not all(
        isinstance(share, numbers.Real)
        and not isinstance(share, bool)
        and 0 <= float(share) < 2**63
        for share in given
    ):
        raise UsageError(
            f"shares must be a list with a fraction for each dataset, such as [0.8, 0.2]; "
            f"got {excerpt(shares)}."
        )
    if abs(math.fsum(given) - 1) > 1e-6:
        raise UsageError(
            f"shares must add up to 1; {excerpt(shares)} adds up to {math.fsum(given):g}. "
            "Divide each by their sum."
        )
    return [float(share) for share in given]


@dataclasses.dataclass(frozen=True)
class EpochStart:
    """The rows that each source gave before an epoch, and its number of batches if that is settled."""

    epoch: int
    drawn: Array
    batches: int | None = None


class MixedSchedule(Schedule):
    """Plans each epoch from the rows that it draws. With `steps`, each rank gets that many batches.

    Otherwise an epoch draws as many rows as the data has. With a token budget, it leaves those that
    do not fit in the first epoch's number of batches to the next.
    """

    def __init__(
        self, batching: Batching, sizes: Sizes, mixture: Mixture, steps: int | None
    ) -> None:
        super().__init__(batching, sizes)
        self.mixture, self.steps = mixture, steps
        self._first = self._resumed = self._known = EpochStart(0, np.zeros_like(mixture.sizes))
        self._searched: tuple[EpochStart, int, int] | None = None  # for how many batches, what rows
        self._world_size, lengths = 1, sizes.lengths
        self._max_draws = max(MAX_DRAWS, 2 * len(lengths))
        self._is_uniform = bool((lengths == lengths[:1]).all())
        # Draws are in random order already. Only bucketing, if it has anything to sort, reorders them.
        sorts = batching.bucket and not self._is_uniform
        self._planner = Planner(dataclasses.replace(batching, shuffle=sorts, bucket=sorts))
        self._is_searched = batching.max_tokens is not None and bool(
            sizes.lists or not self._is_uniform
        )

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        return super().settings | {**self.mixture.settings, "steps_per_epoch": self.steps}

    def plan(self, epoch: int, world_size: int) -> Plan:
        start = self.find_start(epoch, world_size)
        if self._latest is None or self._latest[0] != epoch:
            self._latest = None  # so that two are never held at once
            rows, sizes = self._draw(start, self._count_draws(start))
            at_least = 0 if self.steps else self._count_batches(start)
            plan = self._planner.make(sizes, epoch, at_least=at_least)
            if self.steps is not None:
                plan = _split_batches(plan, self._count_batches(start))
            self._latest = epoch, dataclasses.replace(plan, rows=rows[plan.rows])
        return self._latest[1]

    def progress(self, epoch: int, world_size: int) -> dict[str, Any]:
        """With the rows drawn, if they depend on the ranks that drew them or take long to count."""
        saved = super().progress(epoch, world_size)
        if not self.steps and not self._is_searched:
            return saved
        start = self.find_start(epoch, world_size)
        return saved | {"drawn": start.drawn.tolist(), "batches": self._count_batches(start)}

    def restore(self, saved: Any, epoch: int, position: int) -> None:
        """Continue from `progress`. An epoch that is under way keeps its number of batches."""
        super().restore(saved, epoch, position)
        if not self.steps and not self._is_searched:
            return
        if not self.steps and saved is None:  # in 0.1.0, every such epoch drew all that it could
            plain = dataclasses.replace(self.batching, max_tokens=None, drop_last=False)
            start = MixedSchedule(plain, self.sizes, self.mixture, None).find_start(epoch, 1)
            saved = {
                "drawn": start.drawn,
                "batches": self._try_draws(start, len(self.sizes.lengths)),
            }
        try:
            drawn, batches = np.array(saved["drawn"], np.int64), int(saved["batches"])
            fits = drawn.shape == self.mixture.sizes.shape and drawn.min() >= 0 and batches > 0
        except (TypeError, ValueError, LookupError, OverflowError):
            fits = False
        if not fits:
            raise StateError(f"This state's record of the rows drawn is damaged: {excerpt(saved)}.")
        self._resumed = self._known = EpochStart(epoch, drawn, batches if position else None)
        self._batches, self._searched = batches, None

    def find_start(self, epoch: int, world_size: int) -> EpochStart:
        """Count the draws forward from the nearest earlier epoch for which they are known."""
        if world_size != self._world_size and self.steps is not None:
            self._world_size, self._known, self._latest = world_size, self._resumed, None
        earlier = [s for s in (self._resumed, self._known, self._first) if s.epoch <= epoch]
        start = max(earlier, key=lambda start: start.epoch)
        work = (epoch - start.epoch - 1) * max(self._count_batches(start) * self._is_searched, 1)
        if work > MAX_REPLAYED:
            raise UsageError(
                f"A mixture's epoch depends on the draws of all before it, and epoch {epoch:,} is too "
                f"far from {start.epoch:,} to count those. Resume from a saved state with "
                "load_state_dict or, for other draws, change the seed."
            )
        while start.epoch < epoch:
            counts = self.mixture.divide(self._count_draws(start), start.drawn)
            start = EpochStart(start.epoch + 1, start.drawn + counts)
        self._known = start
        return start

    def _count_batches(self, start: EpochStart) -> int:
        if self.steps or not self._is_searched:
            return start.batches or (self.steps or 0) * self._world_size
        self._batches = self._batches or self._try_draws(self._first, len(self.sizes.lengths))
        return self._batches

    def _count_draws(self, start: EpochStart) -> int:
        """How many rows an epoch draws. None is drawn only to be dropped."""
        size, budget = self.batching.batch_size, self.batching.max_tokens
        if self._is_searched:
            return self._search_draws(start)
        if self.steps is None:
            total = len(self.sizes.lengths)
            return (
                total - total % size if self.batching.drop_last and size and not budget else total
            )
        if budget is not None:
            fit = max(budget // int(self.sizes.widths(np.zeros(1, np.int64))[0]), 1)
            size = min(fit, size or fit)
        return self._count_batches(start) * (size or 1)

    def _search_draws(self, start: EpochStart) -> int:
        """Find a number of rows that makes the epoch's batches under `max_tokens`, or a few fewer."""
        wanted = self._count_batches(start)
        if self._searched and self._searched[0] is start and self._searched[1] == wanted:
            return self._searched[2]  # the next epoch asks again, to find where it starts
        low, high, total = wanted, self._max_draws + 2, wanted
        if self.steps is None:
            high, total = len(self.sizes.lengths) + 1, len(self.sizes.lengths)
        while high - low > 1:
            made = self._try_draws(start, total)
            low, high = (total, high) if made <= wanted else (low, total)
            if made == wanted:
                break
            guess = total * wanted // made
            total = guess if low < guess < high else (low + high) // 2
        self._searched = start, wanted, low
        return low

    def _try_draws(self, start: EpochStart, total: int) -> int:
        """How many batches `total` rows would make."""
        return len(make_plan(self._planner.batching, self._draw(start, total)[1], start.epoch))

    def _draw(self, start: EpochStart, total: int) -> tuple[Array, Sizes]:
        if total > self._max_draws:
            raise UsageError(
                f"An epoch can draw at most {self._max_draws:,} rows, and this one needs {total:,}. "
                "Lower steps_per_epoch, and run more epochs."
            )
        counts = self.mixture.divide(total, start.drawn)
        rows = self.mixture.draw(counts, start.drawn, self.batching.seed, start.epoch)
        sizes = self._get_sizes(start.epoch)
        return rows, dataclasses.replace(sizes, lengths=sizes.lengths[rows])


def _split_batches(plan: Plan, count: int) -> Plan:
    """Split rows off into batches of their own, until the plan has `count`."""
    if len(plan) == count:
        return plan
    cuts = np.setdiff1d(np.arange(len(plan.rows)), plan.offsets)[: count - len(plan)]
    order = np.append(plan.order, np.arange(len(plan), count))
    return dataclasses.replace(plan, offsets=np.union1d(plan.offsets, cuts), order=order)
