"""Bucketed batches for a stock DataLoader."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._utils.pickling import flatten_array, pickle_as_public, unflatten_array
from .cursor import Cursor, check_rank
from .plans import Batching, Sizes, check_lengths
from .schedule import Schedule


@pickle_as_public
class BucketSampler:
    """A `batch_sampler` that puts rows of like length together. Call `set_epoch` for a new order.

    `lengths` is `[rows]` or `[rows, columns]`, and `max_tokens` bounds rows times the longest.

    >>> list(BucketSampler([9, 1, 8, 2], batch_size=2, shuffle=False))
    [[1, 3], [2, 0]]
    """

    # It has no `batch_size` attribute, since Accelerate would take every batch to be of that size.

    def __init__(
        self,
        lengths: Any,
        *,
        batch_size: int | None = None,
        max_tokens: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        noise: float | None = None,
        drop_last: bool = False,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        batching = Batching.checked(batch_size, max_tokens, shuffle, True, seed, noise, drop_last)
        lengths = check_lengths(lengths)
        self._schedule = Schedule(batching, Sizes(lengths, range(lengths.shape[1])))
        self._rank = check_rank(rank, world_size)
        self._cursor = Cursor()
        self._waiting: int | None = None  # the epoch to take up once a restored one has run out

    @property
    def epoch(self) -> int:
        """The epoch whose batches it gives."""
        return self._cursor.epoch

    @property
    def sampler(self) -> "BucketSampler":
        """Itself: Lightning and Accelerate call `batch_sampler.sampler.set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch. A place that was restored within that epoch is kept."""
        self._cursor.set_epoch(epoch)
        self._waiting = None

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the batches given so far. A DataLoader with workers asks for some early."""
        return self._cursor.state_dict(self._schedule.setting)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a saved place."""
        chosen = self.epoch
        self._cursor.load_state_dict(state_dict, self._schedule.setting)
        rest = self._schedule.batches(self.epoch, self._cursor.start, *self._rank)
        # StatefulDataLoader loads only after the loop has called set_epoch, and may then replay
        # the end of the saved epoch, if its last snapshot is older than that.
        self._waiting = chosen if chosen == self.epoch + 1 else None
        if next(rest, None) is None:
            self._go_on()

    def __len__(self) -> int:
        return self._schedule.count(self.epoch, *self._rank)

    def __iter__(self) -> Iterator[list[int]]:
        cursor = self._cursor
        cursor.position = cursor.start
        for position, rows in self._schedule.batches(self.epoch, cursor.start, *self._rank):
            cursor.position = position
            yield rows.tolist()
        cursor.start = 0
        self._go_on()

    def _go_on(self) -> None:
        if self._waiting is not None:
            self.set_epoch(self._waiting)

    def __getstate__(self) -> dict[str, Any]:
        options = self._schedule.batching.to_saved()
        del options["bucket"]
        options["rank"], options["world_size"] = self._rank
        lengths = flatten_array(self._schedule.sizes.lengths)
        return {"lengths": lengths, "options": options, "cursor": self._cursor.to_saved()}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        BucketSampler.__init__(self, unflatten_array(state["lengths"]), **state["options"])
        self._cursor = Cursor.from_saved(state["cursor"])
