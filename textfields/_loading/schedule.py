"""The batches of every epoch, for rows that have numbers."""

import functools
from collections.abc import Iterator
from typing import Any

from .._arrays.ragged import Array
from .._serialization.state import digest
from .._utils.errors import warn
from .plans import Batching, Plan, Sizes, make_plan, turns


class Schedule:
    """Makes each epoch's plan when it is first needed, and shares it out among ranks."""

    def __init__(self, batching: Batching, sizes: Sizes) -> None:
        self.batching, self.sizes = batching, sizes
        self._latest: tuple[int, Plan] | None = None
        self._warned = False

    @functools.cached_property
    def setting(self) -> dict[str, Any]:
        """All that the plans depend on, besides the epoch."""
        setting = self.batching.to_saved() | {"rows": len(self.sizes.lengths)}
        if self.batching.needs_lengths:
            setting["lengths"] = digest(self.sizes.lengths)[:16]
            setting["sort_by"] = list(self.sizes.sort_by)
            setting["widths"] = [[x.min_width, x.pad_to_multiple_of] for x in self.sizes.layouts]
        return setting

    def plan(self, epoch: int) -> Plan:
        """All ranks' batches in an epoch."""
        epoch = epoch if self.batching.shuffle else 0
        if self._latest is None or self._latest[0] != epoch:
            self._latest = None  # so that two are never held at once
            self._latest = epoch, make_plan(self.batching, self.sizes, epoch)
        plan = self._latest[1]
        if plan.oversized and not self._warned:
            self._warned = True
            warn_oversized(plan.oversized, self.batching)
        return plan

    def count(self, epoch: int, rank: int, world_size: int) -> int:
        """How many batches a rank gets in a whole epoch."""
        return len(turns(self.batching, len(self.plan(epoch)), 0, rank, world_size))

    def batches(
        self, epoch: int, start: int, rank: int, world_size: int
    ) -> Iterator[tuple[int, Array]]:
        """A rank's batches from `start` on, each with the position once its round is handed over."""
        plan = self.plan(epoch)
        for place in turns(self.batching, len(plan), start, rank, world_size):
            yield min(place - rank + world_size, len(plan)), plan[place % len(plan)]


def warn_oversized(count: int, batching: Batching) -> None:
    """Say that some rows cannot keep to the budget."""
    warn(
        f"{count:,} row(s) are longer than max_tokens={batching.max_tokens}, and each goes in a batch "
        "alone. To keep to the budget, give the field a max_length."
    )
