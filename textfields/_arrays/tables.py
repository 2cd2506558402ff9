"""The two jobs that are done once a token: looking it up, and counting it."""

import itertools
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._utils.errors import StateError
from . import kernel
from .ragged import INT32, INT64, Array, Ragged, int32s, offsets_from, unchecked_ragged
from .strings import Strings, to_bytes

STOP_WORDS, WORD_NGRAMS, CHAR_NGRAMS = range(3)


class KernelTransform(NamedTuple):
    """A built-in transform, as csrc/transforms.h takes it."""

    kind: int
    min_n: int = 1
    max_n: int = 1
    keep_tokens: bool = True
    stop_words: "kernel.native.Table | None" = None


class Fused(NamedTuple):
    """The steps that the kernel runs on the way to a table. With no tokenizer, rows are tokens."""

    tokenizer: int = -1
    lower: bool = False
    transforms: tuple[KernelTransform, ...] = ()


_TOKENS = Fused()


class Table:
    """Tokens to ids."""

    def __init__(self, tokens: Strings) -> None:
        self._size = len(tokens)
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

    def find(self, rows: list[Any], missing: int, buckets: int = 0) -> Ragged:
        """The ids of each row of tokens.

        A token that has none gets `missing`, or is hashed to one of `buckets` ids after the last.
        """
        if (found := self.split_and_find(rows, _TOKENS, missing, buckets)) is not None:
            return found
        offsets, tokens = offsets_from(list(map(len, rows))), itertools.chain.from_iterable
        found_ids = map(self._ids.get, tokens(rows), itertools.repeat(-1 if buckets else missing))
        ids = int32s(found_ids, offsets[-1])
        if buckets:
            unknown = itertools.compress(tokens(rows), (ids < 0).tolist())
            ids[ids < 0] = [self._size + zlib.crc32(to_bytes(token)) % buckets for token in unknown]
        return unchecked_ragged(ids, offsets)

    def split_and_find(
        self, texts: Sequence[Any], how: Fused, missing: int, buckets: int = 0, needed: int = 0
    ) -> Ragged | None:
        """The same from raw texts in one go, or None if the kernel is absent or declines them.

        The texts are a list or a `Strings`. A row may stop after its first `needed` ids. If that is
        negative, it has at least its last.
        """
        if found := self.native and self.native.find(texts, *how, missing, buckets, needed):
            return unchecked_ragged(np.frombuffer(found[0], INT32), np.frombuffer(found[1], INT64))
        return None

    def translate(self, tally: "TokenCounts", missing: int, buckets: int = 0) -> Array:
        """What `find` gives for each token of `tally`, by its provisional id."""
        if self.native and tally.native:
            return np.frombuffer(self.native.translate(tally.native, missing, buckets), INT32)
        return self.find([tally.list_tokens()[0].items], missing, buckets).values


class TokenCounts:
    """How often each token occurred. It is for one thread at a time.

    A token's provisional id is its place in the order of first sight, which nothing changes.
    """

    numbered: list[Ragged] | None = None
    """If it is a list, each batch that is counted is appended to it, as provisional ids."""

    def __init__(self, counts: Mapping[str, int] | None = None) -> None:
        counts = counts or {}
        self._start(Strings.of(counts), np.fromiter(counts.values(), np.int64, len(counts)))

    def add(self, rows: list[Any]) -> None:
        """Count rows of tokens."""
        if self.split_and_add(rows, _TOKENS):
            return
        self.counts.update(itertools.chain.from_iterable(rows))
        if self.numbered is not None:
            self.numbered.append(self._number(rows))

    def split_and_add(self, texts: Sequence[Any], how: Fused) -> bool:
        """The same from raw texts in one go. False if the kernel is absent or declines them."""
        if self.numbered is None:
            return bool(self.native and self.native.count(texts, *how))
        if found := self.native and self.native.number(texts, *how):
            ids, offsets = np.frombuffer(found[0], INT32), np.frombuffer(found[1], INT64)
            self.numbered.append(unchecked_ragged(ids, offsets))
        return bool(found)

    def update(self, other: "TokenCounts") -> None:
        """Add the counts of another tally."""
        if self.native and other.native:
            self.native.merge(other.native)
        self.counts.update(other.counts)

    def translate(self, other: "TokenCounts") -> Array:
        """The provisional id here for each one of a tally that `update` has added."""
        if self.native and other.native:
            return np.frombuffer(self.native.translate(other.native, -1, 0), INT32)
        return self._number([other.counts]).values

    def pop(self, token: str) -> int:
        """Leave `token` out of the ranking, and give its count."""
        if self.native:
            return self.native.pop(token)
        if count := self.counts[token]:
            self.counts[token] = 0
        return count

    def ranked(self, min_freq: int, max_size: int | None) -> tuple[Strings, Array]:
        """Tokens and their counts, by falling count with ties by code point."""
        if self.native:
            return _unpack(*self.native.ranked(min_freq, -1 if max_size is None else max_size))
        counts = self.counts
        tokens = sorted(token for token, count in counts.items() if count >= min_freq)
        tokens = sorted(tokens, key=counts.__getitem__, reverse=True)[:max_size]
        return Strings.of(tokens), np.array([counts[token] for token in tokens], np.int64)

    def list_tokens(self) -> tuple[Strings, Array]:
        """Tokens and their counts, by provisional id."""
        if self.native:
            return _unpack(*self.native.contents())
        return Strings.of(self.counts), np.array(list(self.counts.values()), np.int64)

    def __getstate__(self) -> tuple[Strings, Array]:
        return self.list_tokens()  # the process that gets it may be on the other path

    def __setstate__(self, state: tuple[Strings, Array]) -> None:
        self._start(*state)

    def _start(self, tokens: Strings, counts: Array) -> None:
        self.native = _native_table(tokens, counts) if kernel.ENABLED else None
        pairs = () if self.native else zip(tokens.items, counts.tolist(), strict=True)
        self.counts: Counter[str] = Counter(dict(pairs))
        self._ids: dict[str, int] = {}

    def _number(self, rows: list[Any]) -> Ragged:
        """The provisional ids of tokens that have been counted, without the kernel."""
        newest_first = range(len(self.counts) - 1, len(self._ids) - 1, -1)
        self._ids.update(zip(reversed(self.counts), newest_first, strict=False))
        offsets = offsets_from(list(map(len, rows)))
        ids = map(self._ids.__getitem__, itertools.chain.from_iterable(rows))
        return unchecked_ragged(int32s(ids, offsets[-1]), offsets)


def _unpack(blob: bytes, offsets: bytearray, counts: bytearray) -> tuple[Strings, Array]:
    return Strings(blob, np.frombuffer(offsets, INT64)), np.frombuffer(counts, INT64)


def find_distinct(texts: Sequence[str]) -> tuple[Sequence[str], Array, Array]:
    """The distinct texts in the order of first sight, their counts, and each text's place among them."""
    tally = TokenCounts()
    tally.numbered = []
    if not (isinstance(texts, Strings) and tally.split_and_add(texts, _TOKENS)):
        tally.add([list(texts)])
    return *tally.list_tokens(), tally.numbered[0].values


def _native_table(tokens: Strings, counts: Array | bytes) -> "kernel.native.Table":
    return kernel.native.Table(tokens.blob, tokens.offsets, counts)
