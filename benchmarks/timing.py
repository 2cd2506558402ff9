"""Racing entrants in turn, and what they have in common."""

import collections
import contextlib
import ctypes
import gc
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textfields._arrays import kernel

OURS, PURE = "textfields", "textfields, no kernel"

# An entrant is called before each round, off the clock, and gives the work to be timed. That is
# where it makes fresh inputs and objects, so that nothing is remembered from an earlier round.
# The work is a function, or an iterator of batches, each of which is dropped as training drops it.
Entrant = Callable[[], Callable[[], Any] | Iterator[Any]]


@dataclass
class Contest:
    name: str
    target: float  # how many times faster than the fastest peer we mean to be
    entrants: dict[str, Entrant]
    comparable: Callable[[Any], Any]  # from a result to something that == compares
    rounds: int = 7
    cores: int = 1


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def status_megabytes(field: str, pid: int | str = "self") -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


@contextlib.contextmanager
def _path_for(name: str) -> Iterator[None]:
    was, kernel.ENABLED = kernel.ENABLED, kernel.ENABLED and name != PURE
    try:
        yield
    finally:
        kernel.ENABLED = was


def _ready(entrant: Entrant) -> Callable[[], Any]:
    work = entrant()
    gc.collect()
    return work if callable(work) else lambda: collections.deque(work, 0)


def seconds(entrant: Entrant) -> float:
    work = _ready(entrant)
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def race(contest: Contest) -> dict[str, tuple[float, float]]:
    """Each entrant's best seconds and its peak megabytes, once all are seen to agree."""
    entrants = contest.entrants | {PURE: contest.entrants[OURS]}
    peaks, expected, times = {}, None, {name: [] for name in entrants}
    with on_cores(contest.cores):
        for name, entrant in entrants.items():
            with _path_for(name):
                work = _ready(entrant)
                ctypes.CDLL(None).malloc_trim(0)
                Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
                before = status_megabytes("VmRSS")
                result = work()
                peaks[name] = status_megabytes("VmHWM") - before
                if isinstance(result, collections.deque):
                    result = entrant()
                result = contest.comparable(result)
            expected = result if expected is None else expected
            if result != expected:
                raise AssertionError(f"{contest.name}: {name} gives another result than {OURS}.")
        del work, result, expected
        for _ in range(contest.rounds):
            for name, entrant in entrants.items():
                with _path_for(name):
                    times[name].append(seconds(entrant))
    return {name: (min(times[name]), peaks[name]) for name in entrants}


def fresh(texts: list[str]) -> list[str]:
    """Equal strings that have cached neither a hash nor their UTF-8."""
    return [text.encode().decode() for text in texts]
