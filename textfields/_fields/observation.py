"""What a field tells the report about a batch of values."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._arrays.ragged import Array
from .._vectors import Vectors
from .._vocab.vocab import Vocab


@dataclasses.dataclass
class TokenObservation:
    """The tokens of some values."""

    vocab: Vocab
    ids: Array  # of the tokens that are known
    num_unknown: int
    unknown_words: Mapping[str, int]
    rows_with_unknown: int
    empty_rows: int
    is_ranked: bool = False  # the vocabulary is sorted by count, and could be cut short
    vectors: Vectors | None = None


@dataclasses.dataclass
class Observation:
    """The report has a section for each member that is not None."""

    lengths: Array | None = None  # before truncation, with special tokens
    max_length: int | None = None
    units: tuple[str, str] = ("rows", "items")  # what has a length, and what the length counts
    tokens: TokenObservation | None = None
    numbers: Array | None = None
    labels: Iterable[Any] | None = None
    classes: Sequence[Any] = ()
    class_counts: Array | None = None  # from when the field was built
    blank_is_missing: bool = False  # a CSV file writes a missing value as an empty cell
    fills_missing: bool = False  # the field has a value to use in place of a missing one
