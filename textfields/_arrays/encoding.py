"""A batch of texts after tokenizing, before truncation and special tokens."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .ragged import Array


def _empty() -> Array:
    return np.empty(0, np.int64)


@dataclasses.dataclass
class Encoding:
    """The tokens of a batch, end to end. A column is empty unless it was asked for.

    A pair is two texts, one after the other. Words and offsets describe its second text: the tokens
    of the first have the word -1 and the offsets (0, 0).
    """

    lengths: Array
    """The number of tokens in each text."""

    ids: Array = dataclasses.field(default_factory=_empty)
    """Each token's id."""

    # Asking for "word_ids" fills these four.
    values: Sequence[Any] = ()
    """The text, or the list of words, that each row's words and offsets refer to."""

    word_counts: Array = dataclasses.field(default_factory=_empty)
    """The number of words in each row."""

    word_ids: Array = dataclasses.field(default_factory=_empty)
    """Each token's word, numbered through the whole batch, or -1 if it belongs to none."""

    is_first: Array = dataclasses.field(default_factory=_empty)
    """Whether a token is the first of its word, or of a part that a given word was split into."""

    word_offsets: Array = dataclasses.field(default_factory=_empty)
    """`[tokens, 2]`: where each token's word or part starts and ends in its text, in code points."""

    offsets: Array | None = None
    """The same for the token itself. It stays None if the tokenizer's library has no offsets."""

    # Only `Field` fills these, with "word_ids".
    words: list[Sequence[str]] = dataclasses.field(default_factory=list)
    """Each row's words, before lowercasing and transforms."""

    tokens: list[Sequence[str]] | None = None
    """Each row's tokens as strings, if there are transforms, so that those run only once."""

    @property
    def row_lengths(self) -> Array:
        """The number of tokens in each row, which for a pair is that of both texts."""
        lengths: Array = self.lengths.reshape(len(self.values) or 1, -1).sum(axis=1)
        return lengths[: len(self.values)]


def find_run_starts(column: Array) -> Array:
    """Whether each value differs from the one before it. The first always does."""
    starts = np.ones(len(column), bool)
    starts[1:] = column[1:] != column[:-1]
    return starts
