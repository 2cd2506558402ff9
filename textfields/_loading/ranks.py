"""Comparing values among the ranks of `torch.distributed`.

They go through the process group's key-value store. A collective would need the right GPU to be
selected under NCCL, and would hang if the ranks were at different batches.
"""

import json
from typing import Any

from .._serialization.state import digest, to_json
from .._utils.errors import StateError, describe
from .._utils.optional import torch
from .torch_private import get_default_store


def get_group_rank() -> tuple[int, int]:
    """Return this process's rank and the number of ranks, or (0, 1) without a process group."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def gather_from_ranks(value: Any) -> list[Any]:
    """Wait for every rank to call this, and return the JSON value that each gave."""
    rank, world_size = get_group_rank()
    if (store := get_default_store()) is None:
        gathered: list[Any] = [None] * world_size
        torch.distributed.all_gather_object(gathered, value)
        return gathered
    prefix = _make_prefix(store, "gather", rank)
    try:
        store.set(f"{prefix}/{rank}", json.dumps(value))
        gathered = [json.loads(store.get(f"{prefix}/{other}")) for other in range(world_size)]
        # The store may live in rank 0's process, which must not end before the others have read.
        if store.add(f"{prefix}/readers", 1) == world_size:
            store.set(f"{prefix}/read", "1")
        if rank == 0:
            store.wait([f"{prefix}/read"])
    except RuntimeError as error:
        raise StateError(
            f"Not every rank began a pass over this Loader: {describe(error)}. For a Loader that only "
            "some ranks run, pass world_size=1."
        ) from error
    return gathered


class SharedNotes:
    """Where the ranks' copies of one Loader leave values for each other. Nobody ever waits."""

    def __init__(self, store: Any, prefix: str) -> None:
        self._store, self._prefix = store, prefix

    @classmethod
    def open(cls, settings: Any, rank: int, world_size: int) -> "SharedNotes | None":
        """Return the notes of the next Loader with these settings, or None if no group has its ranks."""
        if world_size == 1 or get_group_rank() != (rank, world_size):
            return None
        store = get_default_store()
        return store and cls(store, _make_prefix(store, digest(to_json(settings)), rank))

    def setdefault(self, key: str, value: list[Any]) -> list[Any]:
        """Return what the first rank left under `key`, which is `value` if this rank is the first."""
        try:
            first = self._store.compare_set(f"{self._prefix}/{key}", "", json.dumps(value))
        except RuntimeError:  # the rank that held the store has finished
            return value
        return list(json.loads(first))


def _make_prefix(store: Any, purpose: str, rank: int) -> str:
    """Return a new prefix for keys. The nth call for a purpose gives the same one on every rank."""
    return f"textfields/{purpose}/{store.add(f'textfields/{purpose}/calls/{rank}', 1)}"
