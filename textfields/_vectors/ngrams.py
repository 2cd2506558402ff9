"""fastText's character n-grams, which give a vector to a word that has no row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays.ragged import Array, offsets_from

MAX_LENGTH = 64

_FNV_BASIS, _FNV_PRIME = np.uint32(2166136261), np.uint32(16777619)
_NUMBERS_AT_ONCE = 1 << 19
_WORDS_AT_ONCE = 2048


class NGrams(NamedTuple):
    """A row for each hash bucket, and the lengths of the n-grams in characters."""

    matrix: NDArray[np.float32]
    shortest: int
    longest: int

    def fill(self, out: NDArray[np.float32], words: Sequence[bytes], *, has_own: bool) -> Array:
        """Set each word's row to the mean of its n-grams', and of itself if it `has_own`.

        Returns whether each word had any rows to average.
        """
        found = np.zeros(len(words), bool)
        step = min(_WORDS_AT_ONCE, max(_NUMBERS_AT_ONCE // out.shape[1], 1))
        for start in range(0, len(words), step):
            span = slice(start, start + step)
            owners, rows = buckets(words[span], self.shortest, self.longest, len(self.matrix))
            sums = out[span].astype(np.float64) if has_own else np.zeros(out[span].shape)
            add_rows(sums, owners, self.matrix, rows)
            counts = np.bincount(owners, minlength=len(sums)) + has_own
            out[span], found[span] = sums / np.maximum(counts, 1)[:, None], counts > 0
        return found


def buckets(words: Sequence[bytes], shortest: int, longest: int, size: int) -> tuple[Array, Array]:
    """For each n-gram of each `<word>`, the index of the word and the bucket of the n-gram.

    The hash is 32-bit FNV-1a over signed bytes. All n-grams grow by one character at a time.
    """
    text = np.frombuffer(b"".join([b"<" + word + b">" for word in words]), np.int8)
    codes = text.astype(np.int32).view(np.uint32)
    bounds = offsets_from([len(word) + 2 for word in words])
    starts = np.flatnonzero(codes & 0xC0 != 0x80)  # of characters
    sizes = np.diff(starts, append=len(text))
    owners = np.searchsorted(bounds, starts, "right") - 1
    is_first, is_last = starts == bounds[owners], starts + sizes == bounds[owners + 1]
    tips, hashes = np.arange(len(starts)), np.full(len(starts), _FNV_BASIS)
    found = [(owners[:0], hashes[:0])]
    for length in range(1, longest + 1):
        growing, byte = np.arange(len(tips)), 0
        while len(growing):
            hashes[growing] = (hashes[growing] ^ codes[starts[tips[growing]] + byte]) * _FNV_PRIME
            byte += 1
            growing = growing[sizes[tips[growing]] > byte]
        if length >= shortest:
            counted = (length > 1) | ~(is_first | is_last)[tips]  # a bracket alone is no n-gram
            found.append((owners[tips[counted]], hashes[counted]))
        goes_on = ~is_last[tips]
        tips, hashes = tips[goes_on] + 1, hashes[goes_on]
    places, values = map(np.concatenate, zip(*found, strict=True))
    return places, values.astype(np.int64) % size


def add_rows(sums: Array, owners: Array, matrix: Array, rows: Array) -> None:
    """Add `matrix[rows[i]]` to `sums[owners[i]]` for every i, in little memory."""
    order, step = np.argsort(owners, kind="stable"), max(_NUMBERS_AT_ONCE // sums.shape[1], 1)
    for start in range(0, len(order), step):
        some = order[start : start + step]
        distinct, firsts = np.unique(owners[some], return_index=True)
        sums[distinct] += np.add.reduceat(matrix[rows[some]].astype(np.float64), firsts)
