"""The epoch and position of a Loader or BucketSampler, which is all the state that they have."""

from collections.abc import Mapping
from typing import Any

from .._utils.checks import check_int
from .._utils.errors import StateError, UsageError, excerpt

_FORMAT = 1
_NOT_SETTINGS = {"format", "epoch", "position", "progress"}
_DIGESTS = {
    "data": "the rows are not the same",
    "classes": "the rows' labels are not the same",
    "lengths": "the rows or max_length are not the same",
    "fingerprint": "the vocabulary or the steps are not the same",
    "encoding": "the outputs, or their options for length and padding, are not the same",
}


class Cursor:
    """An epoch, and how many of its batches have been yielded."""

    def __init__(self, epoch: int = 0, position: int = 0, start: int = 0, taken: int = 0) -> None:
        self.epoch = epoch
        self.position = position
        self.start = start  # where a pass begins: past 0 only in an epoch that was resumed
        self.taken = taken  # the batches that a Loader's latest pass gave this rank

    def to_saved(self) -> dict[str, int]:
        """What a pickled Loader or sampler holds. The keys must never change."""
        return {
            "epoch": self.epoch,
            "position": self.position,
            "start": self.start,
            "taken": self.taken,
        }

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of `epoch`, unless it is the one that has just been resumed."""
        if check_int("epoch", epoch) != self.epoch:
            self.epoch, self.start = int(epoch), 0
        self.position, self.taken = self.start, 0

    def state_dict(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the position, with the `settings` that decide which batch it refers to."""
        # None is left out, and an absent key reads as None, so a new option changes no old state.
        chosen = {name: value for name, value in settings.items() if value is not None}
        return {"format": _FORMAT, "epoch": self.epoch, "position": self.position, **chosen}

    def load_state_dict(self, state: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
        """Go to a saved position, if it was saved with the same `settings`."""
        if not isinstance(state, Mapping) or not {"format", "epoch", "position"} <= state.keys():
            raise StateError(
                f"This is not the state of a Loader or BucketSampler: {excerpt(state)}."
            )
        if state["format"] != _FORMAT:
            raise StateError(
                f"This state has format {excerpt(state['format'])}. Upgrade textfields."
            )
        saved = {key: state[key] for key in state.keys() - _NOT_SETTINGS}
        if found := describe_mismatches(saved, settings, "saved", "now"):
            raise StateError(
                f"This state was saved for another sequence of batches: {found}. Use the saved data "
                "and options, or start a new epoch with set_epoch."
            )
        epoch, position = (check_int(key, state[key]) for key in ("epoch", "position"))
        self.epoch, self.position, self.start, self.taken = epoch, position, position, 0


def describe_mismatches(
    a: Mapping[str, Any], b: Mapping[str, Any], a_name: str, b_name: str
) -> str:
    """The entries in which two settings differ, with both values; empty if there are none."""
    return "; ".join(
        f"{excerpt(key)} differs between {a_name} and {b_name}, so {_DIGESTS[key]}"
        if key in _DIGESTS
        else f"{excerpt(key)} is {excerpt(a.get(key))} ({a_name}) and {excerpt(b.get(key))} ({b_name})"
        for key in sorted(a.keys() | b.keys(), key=str)
        if a.get(key) != b.get(key)
    )


def check_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Validate a rank and the number of ranks, and return both."""
    if world_size is None or (rank is None and world_size != 1):
        raise UsageError("Give rank and world_size together, or world_size=1 for all the batches.")
    world_size = check_int("world_size", world_size, 1)
    return check_int("rank", rank or 0, 0, world_size - 1), world_size
