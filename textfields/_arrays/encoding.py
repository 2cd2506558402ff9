"""A batch of texts after tokenizing, before truncation and special tokens."""

import dataclasses
from collections.abc import Sequence

from .ragged import Array


@dataclasses.dataclass
class Encoding:
    """The tokens of a batch, end to end. A column is None unless it was asked for."""

    lengths: Array
    """The number of tokens in each text. A pair is two texts, one after the other."""

    ids: Array | None = None
    """Each token's id."""

    words: Sequence[Sequence[str]] | None = None
    """Each row's words, before lowercasing and transforms."""

    word_ids: Array | None = None
    """Each token's word, numbered through the whole batch, or -1 if it belongs to none."""

    tokens: Sequence[Sequence[str]] | None = None
    """Each row's tokens as strings, for a field that counts them to build its vocabulary."""
