"""Some of the rows of a whole, in their order, at the cost of one bit a row."""

import functools
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._utils.errors import DataError
from .formats.base import Ints
from .reader import Reader, as_array, reduced
from .rows import DatasetRows, Rows
from .shard import digest_of

_ONES = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class Subset(Reader):
    """The rows whose bits are set, among `total`."""

    def __init__(self, rows: Rows, bits: bytes, total: int) -> None:
        self._rows, self._bits, self._total = rows, bits, total

    @classmethod
    def of(cls, rows: Rows, chosen: NDArray[Any]) -> "Subset":
        """The rows where `chosen` is true."""
        bits = np.packbits(chosen).tobytes()
        padding = 8 - len(bits) % 8  # whole words, and never b"", which torch.load refuses
        return cls(rows, bits + bytes(padding), len(chosen))

    def __len__(self) -> int:
        return int(self._before[-1])

    def __repr__(self) -> str:
        return f"<{len(self):,} of {self._total:,} rows>"

    def __reduce__(self) -> tuple[Any, ...]:
        whole = self._rows.data if isinstance(self._rows, DatasetRows) else self._rows
        return reduced("subset", whole, self._bits, self._total)

    @property
    def _words(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._bits, np.uint8).reshape(-1, 8)

    @functools.cached_property
    def _before(self) -> Ints:
        """How many rows are chosen before each word of 64 bits."""
        counts = np.zeros(len(self._words) + 1, np.int64)
        for column in self._words.T:
            counts[1:] += _ONES[column]
        return np.cumsum(counts, out=counts)

    def _originals(self, indices: Sequence[int]) -> list[int]:
        if len(self._rows) != self._total:
            raise DataError(
                f"There were {self._total:,} rows when they were split, and now there are "
                f"{len(self._rows):,}. Split them again."
            )
        wanted = as_array(indices)
        words = np.searchsorted(self._before, wanted, "right") - 1
        distinct, which = np.unique(words, return_inverse=True)
        ones = np.flatnonzero(np.unpackbits(self._words[distinct]))
        firsts = np.searchsorted(ones, np.arange(len(distinct)) * 64)
        within = ones[firsts[which] + wanted - self._before[words]] % 64
        return list((words * 64 + within).tolist())

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return self._rows._fetch(self._originals(indices))

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> list[list[Any]] | None:
        return self._rows._fetch_columns(self._originals(indices), names)

    def _where(self, index: int) -> str:
        return self._rows._where(self._originals([index])[0])

    def _identity(self) -> str | None:
        identity = self._rows._identity()
        return identity and digest_of(identity, "subset", hashlib.sha256(self._bits).hexdigest())

    def _parts(self, size: int) -> list[Rows] | None:
        wholes = self._rows._parts(size)
        if wholes is None:
            return None
        chosen, start = np.unpackbits(self._words), 0
        parts: list[Rows] = []
        for whole in wholes:
            ours, start = chosen[start : start + len(whole)], start + len(whole)
            if ours.any():
                parts.append(Subset.of(whole, ours))
        return parts
