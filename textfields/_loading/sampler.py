"""Bucketed batches for a stock DataLoader."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._utils.pickling import flatten_array, pickle_as_public, unflatten_array
from .cursor import Cursor, check_rank
from .plans import Batching, Schedule, Sizes, check_lengths


@pickle_as_public
class BucketSampler:
    """A `batch_sampler` that puts rows of similar length together. Call `set_epoch` for a new order.

    >>> list(BucketSampler([9, 1, 8, 2], batch_size=2, shuffle=False))
    [[1, 3], [2, 0]]

    Args:
        lengths: Each row's length, as `[rows]`, or `[rows, columns]` for several sequences a row.
        batch_size: The most rows in a batch. Give this, `max_tokens` or both.
        max_tokens: The most that a batch's rows times its longest length may be. Every epoch has
            as many batches as the first.
        shuffle: Whether to shuffle in each epoch. If False, batches go from short to long.
        seed: Decides the order of batches, together with the epoch.
        noise: Relative random noise added to lengths when shuffling, from 0 to 1. None means 0.05.
        drop_last: Drop the incomplete batch, and final batches that do not divide among the ranks.
        rank: This process's rank in distributed training.
        world_size: The number of ranks that share the batches.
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
        self._next_epoch: int | None = None  # the epoch to start once a restored one ends

    @property
    def epoch(self) -> int:
        """The epoch whose batches it gives."""
        return self._cursor.epoch

    @property
    def sampler(self) -> "BucketSampler":
        """Itself: Lightning and Accelerate call `batch_sampler.sampler.set_epoch`."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Select the epoch. A position that was restored within that epoch is kept.

        Args:
            epoch: The epoch whose batches the next pass yields, counted from 0.
        """
        self._cursor.set_epoch(epoch)
        self._next_epoch = None

    def state_dict(self) -> dict[str, Any]:
        """Return the epoch and the batches yielded so far, including any that a DataLoader prefetched."""
        return self._cursor.state_dict(self._schedule.settings) | self._save_progress()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from a saved position.

        Args:
            state_dict: What `state_dict()` returned, for the same lengths and options.
        """
        chosen = self.epoch
        self._cursor.load_state_dict(state_dict, self._schedule.settings)
        self._schedule.restore(state_dict.get("progress"), self.epoch, self._cursor.position)
        rest = self._schedule.batches(self.epoch, self._cursor.start, *self._rank)
        # StatefulDataLoader loads only after the loop has called set_epoch, and may then replay
        # the end of the saved epoch, if its last snapshot is older than that.
        self._next_epoch = chosen if chosen == self.epoch + 1 else None
        if next(rest, None) is None:
            self._start_next_epoch()

    def __len__(self) -> int:
        return self._schedule.count(self.epoch, *self._rank)

    def __iter__(self) -> Iterator[list[int]]:
        cursor = self._cursor
        cursor.position = cursor.start
        schedule, place = self._schedule, (self.epoch, cursor.start, *self._rank)
        for position, rows in zip(
            schedule.positions(*place), schedule.batches(*place), strict=True
        ):
            cursor.position = position
            yield rows.tolist()
        cursor.start = 0
        self._start_next_epoch()

    def _save_progress(self) -> dict[str, Any]:
        return {"progress": self._schedule.progress(self.epoch, self._rank[1])}

    def _start_next_epoch(self) -> None:
        if self._next_epoch is not None:
            self.set_epoch(self._next_epoch)

    def __getstate__(self) -> dict[str, Any]:
        options = self._schedule.batching.to_saved()
        del options["bucket"]
        options["rank"], options["world_size"] = self._rank
        lengths = flatten_array(self._schedule.sizes.lengths)
        return {
            "lengths": lengths,
            "options": options,
            "cursor": self._cursor.to_saved(),
        } | self._save_progress()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        BucketSampler.__init__(self, unflatten_array(state["lengths"]), **state["options"])
        self._cursor = Cursor(**state["cursor"])
        self._schedule.restore(state.get("progress"), self.epoch, self._cursor.position)
