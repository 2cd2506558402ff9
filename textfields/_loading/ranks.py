"""Comparing values among the ranks of `torch.distributed`.

They go through the process group's key-value store. A collective would need the right GPU to be
selected under NCCL, and would hang if the ranks were at different batches.

torchrun keeps the store when it restarts the ranks, so anything in it may be from an earlier attempt.
"""

import json
import os
import time
from typing import Any

from .._serialization.state import digest, to_json
from .._utils.errors import StateError, describe
from .._utils.optional import torch
from .torch_private import get_default_store

_POLL_SECONDS = 0.005
_meetings: list[str] = []  # the prefixes that this process has agreed on with the other ranks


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
    try:
        _meetings.append(prefix := _meet(store, rank, world_size))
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


def _meet(store: Any, rank: int, world_size: int) -> str:
    """Agree on a new prefix. Rank 0 answers each rank's latest call until that rank confirms."""
    calls = "textfields/calls"
    call = store.add(f"{calls}/{rank}", 1)
    if rank:
        prefix: str = store.get(f"{calls}/{rank}/{call}").decode()
        store.set(f"{prefix}/met/{rank}", "1")
        return prefix
    prefix, absent = f"textfields/meeting/{call}", list(range(1, world_size))
    deadline = time.monotonic() + store.timeout.total_seconds()
    while True:
        # In this order, since a rank that has confirmed may go on to its next call.
        latest = {other: store.add(f"{calls}/{other}", 0) for other in absent}
        if not (
            absent := [other for other in absent if not store.check([f"{prefix}/met/{other}"])]
        ):
            return prefix
        if time.monotonic() > deadline:
            raise RuntimeError(f"timed out waiting for rank {absent[0]}")
        for other in absent:
            store.set(f"{calls}/{other}/{latest[other]}", prefix)
        time.sleep(_POLL_SECONDS)


class SharedNotes:
    """Where the ranks' copies of one Loader leave values for each other. Nobody ever waits."""

    def __init__(self, store: Any, prefix: str) -> None:
        self._store, self._prefix = store, prefix

    @classmethod
    def open(cls, settings: Any, rank: int, world_size: int) -> "SharedNotes | None":
        """Return the notes of the next Loader with these settings, or None if no group has its ranks."""
        if world_size == 1 or get_group_rank() != (rank, world_size):
            return None
        if (store := get_default_store()) is None:
            return None
        # Loaders that are given rank= do not meet. They can only go by the count of restarts.
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        attempt = _meetings[-1] if _meetings else f"textfields/attempt/{restarts}"
        prefix = f"{attempt}/{digest(to_json(settings))}"
        return cls(store, f"{prefix}/{store.add(f'{prefix}/calls/{rank}', 1)}")

    def setdefault(self, key: str, value: list[Any]) -> list[Any]:
        """Return what the first rank left under `key`, which is `value` if this rank is the first."""
        try:
            first = self._store.compare_set(f"{self._prefix}/{key}", "", json.dumps(value))
        except RuntimeError:  # the rank that held the store has finished
            return value
        return list(json.loads(first))
