"""Timing several implementations of one task, and checking that they agree."""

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

# A setup function is called before each round, untimed, and returns the work to time. It creates
# new inputs and objects, so that nothing is cached from an earlier round. The work is a function,
# or an iterator of batches, each of which is discarded at once, as in training.
Setup = Callable[[], Callable[[], Any] | Iterator[Any]]


@dataclass
class Benchmark:
    name: str
    setups: dict[str, Setup]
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


def _ready(setup: Setup) -> Callable[[], Any]:
    work = setup()
    gc.collect()
    return work if callable(work) else lambda: collections.deque(work, 0)


def seconds(setup: Setup) -> float:
    work = _ready(setup)
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def compare(benchmark: Benchmark, *, pure: bool = True) -> dict[str, tuple[float, float]]:
    """Check that all implementations agree, and return each one's best seconds and peak MB.

    With `pure`, textfields also runs without its kernel.
    """
    setups = benchmark.setups | ({PURE: benchmark.setups[OURS]} if pure else {})
    peaks, expected, times = {}, None, {name: [] for name in setups}
    with on_cores(benchmark.cores):
        for name, setup in setups.items():
            with _path_for(name):
                work = _ready(setup)
                ctypes.CDLL(None).malloc_trim(0)
                Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
                before = status_megabytes("VmRSS")
                result = work()
                peaks[name] = status_megabytes("VmHWM") - before
                if isinstance(result, collections.deque):
                    result = setup()
                result = benchmark.comparable(result)
            expected = result if expected is None else expected
            if result != expected:
                raise AssertionError(f"{benchmark.name}: {name} gives another result than {OURS}.")
        del work, result, expected
        for _ in range(benchmark.rounds):
            for name, setup in setups.items():
                with _path_for(name):
                    times[name].append(seconds(setup))
    return {name: (min(times[name]), peaks[name]) for name in setups}


def fresh(texts: list[str]) -> list[str]:
    """Equal strings that have cached neither a hash nor their UTF-8."""
    return [text.encode().decode() for text in texts]
