"""The two jobs that are done once a token: looking it up, and counting it."""

import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._utils.errors import StateError
from . import kernel
from .ragged import INT32, INT64, Array, Ragged, int32s, offsets_from, unchecked_ragged
from .strings import Strings

Fused = tuple[int, bool]  # a tokenizer that the kernel has, and whether to lowercase
_TOKENS: Fused = (-1, False)


class Table:
    """Tokens to ids."""

    def __init__(self, tokens: Strings) -> None:
        self._ids = {} if kernel.ENABLED else dict(zip(tokens.items, itertools.count()))
        try:
            self.native = _native_table(tokens, b"") if kernel.ENABLED else None
        except ValueError:
            self.native = None
        if self.native is None and len(self._ids) < len(tokens):
            raise StateError("A token is in the vocabulary twice.")

    def hide(self, token: str) -> None:
        """Treat `token` as missing from now on."""
        if self.native:
            self.native.pop(token)
        self._ids.pop(token, None)

    def find(self, rows: list[Any], missing: int) -> Ragged:
        """The ids of each row of tokens, with `missing` for those that have none."""
        if (found := self.split_and_find(rows, _TOKENS, missing)) is not None:
            return found
        offsets = offsets_from(list(map(len, rows)))
        ids = map(self._ids.get, itertools.chain.from_iterable(rows), itertools.repeat(missing))
        return unchecked_ragged(int32s(ids, offsets[-1]), offsets)

    def split_and_find(self, texts: list[Any], how: Fused, missing: int) -> Ragged | None:
        """The same from raw texts in one go, or None if the kernel is absent or declines them."""
        if found := self.native and self.native.find(texts, how[0], how[1], missing):
            return unchecked_ragged(np.frombuffer(found[0], INT32), np.frombuffer(found[1], INT64))
        return None


class TokenCounts:
    """How often each token occurred. It is for one thread at a time."""

    def __init__(self, counts: Mapping[str, int] | None = None) -> None:
        counts = counts or {}
        self._start(Strings.of(counts), np.fromiter(counts.values(), np.int64, len(counts)))

    def add(self, rows: list[Any]) -> None:
        """Count rows of tokens."""
        if not self.split_and_add(rows, _TOKENS):
            self.counts.update(itertools.chain.from_iterable(rows))

    def split_and_add(self, texts: list[Any], how: Fused) -> bool:
        """The same from raw texts in one go. False if the kernel is absent or declines them."""
        return bool(self.native and self.native.count(texts, *how))

    def update(self, other: "TokenCounts") -> None:
        """Add the counts of another tally."""
        if self.native and other.native:
            self.native.merge(other.native)
        self.counts.update(other.counts)

    def pop(self, token: str) -> int:
        """Forget `token`, and give its count."""
        return self.native.pop(token) if self.native else self.counts.pop(token, 0)

    def ranked(self, min_freq: int, max_size: int | None) -> tuple[Strings, Array]:
        """Tokens and their counts, by falling count with ties by code point."""
        if self.native:
            blob, offsets, found = self.native.ranked(
                min_freq, -1 if max_size is None else max_size
            )
            return Strings(blob, np.frombuffer(offsets, INT64)), np.frombuffer(found, INT64)
        counts = self.counts
        tokens = sorted(token for token, count in counts.items() if count >= min_freq)
        tokens = sorted(tokens, key=counts.__getitem__, reverse=True)[:max_size]
        return Strings.of(tokens), np.array([counts[token] for token in tokens], np.int64)

    def __getstate__(self) -> tuple[Strings, Array]:
        return self.ranked(1, None)  # the process that gets it may be on the other path

    def __setstate__(self, state: tuple[Strings, Array]) -> None:
        self._start(*state)

    def _start(self, tokens: Strings, counts: Array) -> None:
        self.native = _native_table(tokens, counts) if kernel.ENABLED else None
        pairs = () if self.native else zip(tokens.items, counts.tolist(), strict=True)
        self.counts: Counter[str] = Counter(dict(pairs))


def _native_table(tokens: Strings, counts: Array | bytes) -> "kernel.native.Table":
    return kernel.native.Table(tokens.blob, tokens.offsets, counts)
