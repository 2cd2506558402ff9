"""What a field tells the report about a batch of values."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from .._arrays.ragged import Array
from .._vectors import Vectors
from .._vocab.vocab import Vocab
from .base import BaseField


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
    unlearned: int | None = None  # how many rows have no token in the loss
    numbers: Array | None = None
    labels: Iterable[Any] | None = None
    classes: Sequence[Any] = ()
    class_counts: Array | None = None  # from when the field was built
    blank_is_missing: bool = False  # a CSV file writes a missing value as an empty cell
    fills_missing: bool = False  # the field has a value to use in place of a missing one


@runtime_checkable
class Reports(Protocol):
    """What a built-in field adds to tell the report of its tokens, classes or numbers."""

    def _observe_values(self, values: Sequence[Any]) -> Observation: ...


@runtime_checkable
class Measures(Protocol):
    """What a field adds if it truncates, and has only lengths to tell of."""

    def measure_lengths(self, values: Sequence[Any]) -> tuple[Array, int | None]:
        """Give each value's length before truncation, and the limit, if there is one.

        Args:
            values: A batch of raw values.
        """


def observe(field: BaseField, values: Sequence[Any]) -> Observation:
    """What the report counts in a batch of raw values, for a field of any kind."""
    field._refuse_if_unbuilt()
    if isinstance(field, Reports):
        return field._observe_values(values)
    if field.is_sequence and isinstance(field, Measures):
        return Observation(*field.measure_lengths(values))
    lengths = field._checked_ragged(values).lengths
    return Observation(lengths if field.is_sequence else None)
