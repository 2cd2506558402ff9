"""Adding up what a field observes in each chunk of rows."""

import functools
from collections import Counter
from typing import Any

import numpy as np

from .._arrays.ragged import Array
from .._fields.observation import Observation, TokenObservation, observe
from .._loading.plans import MAX_LENGTH
from .._schema.output import Output
from .._utils.row_errors import is_missing
from . import figures


class Meter:
    """The totals for one field, which may be of any kind."""

    def __init__(self, output: Output) -> None:
        self.field = field = output.field
        self.rows, self.filled = 0, 0
        self._about = about = observe(field, [])  # says which sections this field has
        has_lengths = about.lengths is not None and about.units[0] == "rows"
        if (
            output.splits_rows and about.unlearned is None
        ):  # windows truncate nothing, and are not rows
            about.max_length, has_lengths = None, False
        self.fills_missing = about.fills_missing
        self.is_padded = field.is_sequence and has_lengths
        self._lengths = [np.empty(0, np.int32)]
        self._labels: Counter[Any] = Counter()
        self._low, self._high, self._sum = float("inf"), float("-inf"), 0.0
        self._id_counts = np.zeros(len(about.tokens.vocab) if about.tokens else 0, np.int64)
        self._unknown_words: Counter[str] = Counter()
        self._unknown = self._affected = self._empty = self._unlearned = 0
        self.examples: list[dict[str, Any]] = []

    def lacks(self, value: object) -> bool:
        """Whether a cell holds nothing to measure."""
        if not isinstance(value, str):
            return is_missing(value)
        about = self._about
        return about.blank_is_missing and not value.strip() and value not in about.classes

    def add(self, seen: Observation) -> None:
        """Count what the field observed in some values."""
        self._labels.update(seen.labels or ())
        self._unlearned += seen.unlearned or 0
        if seen.lengths is not None:
            self._lengths.append(seen.lengths.astype(np.int32))
        if seen.numbers is not None:
            numbers = seen.numbers.astype(np.float64)
            self._low, self._high = min(self._low, numbers.min()), max(self._high, numbers.max())
            self._sum += numbers.sum()
        if tokens := seen.tokens:
            self._id_counts += np.bincount(tokens.ids, minlength=len(self._id_counts))
            self._unknown_words.update(tokens.unknown_words)
            self._unknown += tokens.num_unknown
            self._affected += tokens.rows_with_unknown
            self._empty += tokens.empty_rows

    def findings(self) -> dict[str, Any]:
        """The figures, by topic."""
        about, found = self._about, dict[str, Any]()
        if about.labels is not None:
            found["classes"] = figures.classes(self._labels, about.classes, about.class_counts)
        if about.numbers is not None:
            numbers = {"min": self._low, "mean": self._sum / self.rows, "max": self._high}
            found["numbers"] = {name: float(value) for name, value in numbers.items()}
        if len(self._untruncated):
            found["lengths"] = figures.lengths(self._untruncated, about.max_length, about.units)
            found["lengths"] |= {"empty": self._empty} if about.tokens else {}
        if about.unlearned is not None:
            found["unlearned"] = {
                "count": self._unlearned,
                "rate": self._unlearned / len(self.batched),
            }
        found |= {"examples": self.examples} if self.examples else {}
        return found | (self._token_findings(about.tokens) if about.tokens else {})

    @functools.cached_property
    def batched(self) -> Array:
        """Each row's length in a batch."""
        return self._untruncated.clip(0, min(self._about.max_length or MAX_LENGTH, MAX_LENGTH))

    @functools.cached_property
    def _untruncated(self) -> Array:
        return np.concatenate(self._lengths)

    def _token_findings(self, tokens: TokenObservation) -> dict[str, Any]:
        counts, words = self._id_counts, self._unknown_words
        if not (total := int(counts.sum()) + self._unknown):
            return {}
        unknown = {
            "units": list(self._about.units),
            "total": total,
            "count": self._unknown,
            "rate": self._unknown / total,
            "affected": self._affected,
            "affected_rate": self._affected / len(self._untruncated),
            "distinct": len(words),
            "commonest": figures.commonest(words),
        }
        coverage = figures.coverage(
            tokens.vocab, counts, words if tokens.is_ranked else None, total
        )
        found = {"unknown": unknown, "coverage": coverage}
        if tokens.vectors is not None:
            found["vectors"] = figures.vectors(tokens.vectors, tokens.vocab, counts, total)
        return found
