"""The two jobs that are done once a token: looking it up, and counting it."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from .errors import StateError
from .ragged import Array, Ragged, offsets_from
from .strings import Strings


class Table:
    """Tokens to ids."""

    def __init__(self, tokens: Strings) -> None:
        self._ids = dict(zip(tokens.items, itertools.count()))
        if len(self._ids) < len(tokens):
            raise StateError("A token is in the vocabulary twice.")

    def hide(self, token: str) -> None:
        """Treat `token` as missing from now on."""
        self._ids.pop(token, None)

    def find(self, rows: Sequence[Sequence[str]], missing: int) -> Ragged:
        """The ids of each row of tokens, with `missing` for those that have none."""
        offsets = offsets_from(list(map(len, rows)))
        ids = map(self._ids.get, itertools.chain.from_iterable(rows), itertools.repeat(missing))
        return Ragged._trusted(np.fromiter(ids, np.int32, offsets[-1]), offsets)


class Tally:
    """How often each token came."""

    def __init__(self, counts: Mapping[str, int] | None = None) -> None:
        self._counts = Counter(counts)

    def add(self, rows: Sequence[Sequence[str]]) -> None:
        """Count rows of tokens."""
        self._counts.update(itertools.chain.from_iterable(rows))

    def update(self, other: "Tally") -> None:
        """Add the counts of another tally."""
        self._counts.update(other._counts)

    def pop(self, token: str) -> int:
        """Forget `token`, and give its count."""
        return self._counts.pop(token, 0)

    def ranked(self, min_freq: int, max_size: int | None) -> tuple[Strings, Array]:
        """Tokens and their counts, by falling count with ties by code point."""
        counts = self._counts
        tokens = sorted(token for token, count in counts.items() if count >= min_freq)
        tokens = sorted(tokens, key=counts.__getitem__, reverse=True)[:max_size]
        return Strings.of(tokens), np.array([counts[token] for token in tokens], np.int64)
