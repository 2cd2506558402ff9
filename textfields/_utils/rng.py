"""Randomness that is the same in every process, and under every version of NumPy.

NumPy keeps the right to change what `Generator.permutation` and its like return, but not the raw
bits of a bit generator, so only those are used.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import StepDiffersError


def random_step_error(step: str) -> StepDiffersError:
    """The error for a step that is not deterministic."""
    return StepDiffersError(
        f"The step {step!r} is random. No seed reaches it, and it would be random in production too. "
        "Augment in the dataset's __getitem__ instead, with row_rng()."
    )


class StableRNG:
    """A stream of random numbers that depends on its keys alone."""

    def __init__(self, seed: int, *keys: int) -> None:
        self._source = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=keys))

    def bits(self, count: int) -> NDArray[np.uint64]:
        """Words of 64 random bits."""
        return self._source.random_raw(count)

    def uniform(self, count: int) -> NDArray[np.float64]:
        """Numbers from 0 up to, but not including, 1."""
        return (self.bits(count) >> np.uint64(11)) * 2.0**-53

    def permutation(self, count: int) -> NDArray[np.int64]:
        """The numbers below `count`, shuffled."""
        low = np.uint64(2 ** count.bit_length() - 1)
        keys = self.bits(count)
        keys &= ~low
        keys |= np.arange(count, dtype=np.uint64)  # no two are equal, so any sort agrees
        keys.sort()
        keys &= low
        return keys.view(np.int64)


def scramble(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash 64-bit words, with SplitMix64's finalizer."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def draw_uniform_at(key: np.uint64, *coordinates: NDArray[Any]) -> NDArray[np.float64]:
    """Numbers from 0 up to 1, each a function of `key` and its own coordinates alone.

    So a row's numbers do not depend on the batch that it is in.
    """
    bits: Any = key
    for coordinate in coordinates:
        step = (coordinate.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        bits = scramble(bits + step)
    uniform: NDArray[np.float64] = (bits >> np.uint64(11)) * 2.0**-53
    return uniform
