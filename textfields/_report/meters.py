"""What is counted for each kind of field while the rows go by."""

import functools
import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.ragged import Array, Ragged, select, unchecked_ragged
from .._fields.base import BaseField
from .._fields.chars import CharField
from .._fields.classes import ClassField, Label, as_labels
from .._fields.multilabel import MultiLabelField
from .._fields.numbers import ArrayField, NumberField
from .._fields.subword import SubwordField
from .._fields.tags import TagField
from .._fields.tokens import TokenField
from .._loading.plans import MAX_LENGTH
from .._utils.row_errors import is_missing
from . import figures


class Meter:
    """Serves any field: it checks the values, and measures their lengths if they have any."""

    def __init__(self, field: Any) -> None:
        self.field, self.rows = field, 0
        self.is_padded: bool = field.is_sequence and getattr(field, "_leader", None) is None
        self.max_length: int | None = None
        self.units = ("rows", "items")
        self._lengths: list[Array] = []

    def lacks(self, value: object) -> bool:
        """Whether a cell holds nothing to measure."""
        return not isinstance(value, str) and is_missing(value)

    def add(self, values: Sequence[Any]) -> None:
        """Count some values."""
        ragged = self.field._checked_ragged(values)
        if self.is_padded:
            self._add_lengths(self.field._output_lengths(ragged))

    def findings(self) -> dict[str, Any]:
        """The figures, by topic."""
        if not len(self._uncut):
            return {}
        return {"lengths": figures.lengths(self._uncut, self.max_length, self.units)}

    @functools.cached_property
    def batched(self) -> Array:
        """Each row's length in a batch."""
        return self._uncut.clip(0, min(self.max_length or MAX_LENGTH, MAX_LENGTH))

    @functools.cached_property
    def _uncut(self) -> Array:
        return np.concatenate([np.empty(0, np.int32), *self._lengths])

    def _add_lengths(self, lengths: Array) -> None:
        self._lengths.append(lengths.astype(np.int32))


class Arrays(Meter):
    """The lengths of arrays before they are cut."""

    def __init__(self, field: ArrayField) -> None:
        super().__init__(field)
        self.max_length, self._whole = field.max_length, field.replace(max_length=None)

    def add(self, values: Sequence[Any]) -> None:
        self._add_lengths(self._whole.to_ragged(values).lengths)


class Numbers(Meter):
    """The range and the mean."""

    _low, _high, _sum = float("inf"), float("-inf"), 0.0

    def lacks(self, value: object) -> bool:
        return not value.strip() if isinstance(value, str) else is_missing(value)

    def add(self, values: Sequence[Any]) -> None:
        numbers = self.field.to_ragged(values).values.astype(np.float64)
        self._low, self._high = min(self._low, numbers.min()), max(self._high, numbers.max())
        self._sum += numbers.sum()

    def findings(self) -> dict[str, Any]:
        found = {"min": self._low, "mean": self._sum / self.rows, "max": self._high}
        return {"numbers": {name: float(value) for name, value in found.items()}}


class Classes(Meter):
    """How often each label or tag comes, known or not."""

    def __init__(self, field: ClassField) -> None:
        super().__init__(field)
        self._counts: Counter[Label] = Counter()
        self.units = ("rows", "tags")
        self._takes_one = not isinstance(field, TagField | MultiLabelField)

    def lacks(self, value: object) -> bool:
        if isinstance(value, str):  # an empty cell is how a CSV file says that it has no label
            return self._takes_one and not value.strip() and value not in self.field._ids
        return is_missing(value)

    def add(self, values: Sequence[Any]) -> None:
        if isinstance(self.field, TagField):
            rows = self.field._tags(values)
        elif isinstance(self.field, MultiLabelField):
            rows = list(map(self.field._distinct, values))
        else:
            rows = [as_labels(values)]
        self._counts.update(itertools.chain.from_iterable(rows))
        if self.is_padded:
            self._add_lengths(np.array(list(map(len, rows))))

    def findings(self) -> dict[str, Any]:
        classes = figures.classes(self._counts, self.field.classes, self.field._counts)
        return {"classes": classes} | super().findings()


class Tokens(Meter):
    """How often each id comes, and the words that have none."""

    def __init__(self, field: TokenField | SubwordField) -> None:
        super().__init__(field)
        self.max_length = getattr(field, "max_length", None)
        self.units = ("rows", "tokens")
        self._vocab = self.field.vocab
        self._unk = self._vocab.stoi.get(self._vocab.unk_token, -1)
        self._counts = np.zeros(len(self._vocab), np.int64)
        self._words: Counter[str] = Counter()
        self._unknown = self._affected = self._empty = 0

    def add(self, values: Sequence[Any]) -> None:
        field = self.field
        ids = field._text_pipeline.look_up(values, field._table, -1)
        marks = self._count(ids)
        affected = np.flatnonzero(select(ids, marks.values).lengths).tolist()
        rows = field._text_pipeline.tokens([values[row] for row in affected])
        for row, tokens in zip(affected, rows, strict=True):
            self._words.update(itertools.compress(tokens, marks[row].tolist()))
        self._affected += len(affected)

        lengths = (select(ids, ids.values >= 0) if field.on_unknown == "drop" else ids).lengths
        self._empty += int((lengths == 0).sum())
        markers = (field.bos_token is not None) + (field.eos_token is not None)
        self._add_lengths(np.maximum(lengths, int(field.on_empty == "unk")) + markers)

    def findings(self) -> dict[str, Any]:
        found = super().findings()
        if "lengths" in found:
            found["lengths"]["empty"] = self._empty
        if total := int(self._counts.sum()) + self._unknown:
            found["unknown"] = {
                "units": list(self.units),
                "total": total,
                "count": self._unknown,
                "rate": self._unknown / total,
                "affected": self._affected,
                "affected_rate": self._affected / len(self._uncut),
                "distinct": len(self._words),
                "commonest": figures.commonest(self._words),
            }
            is_ranked = isinstance(self.field, TokenField)
            others = self._words if is_ranked else None
            found["coverage"] = figures.coverage(self._vocab, self._counts, others, total)
            if is_ranked and self.field.vectors is not None:
                found["vectors"] = figures.vectors(
                    self.field.vectors, self._vocab, self._counts, total
                )
        return found

    def _count(self, ids: Ragged) -> Ragged:
        """Count the ids, and mark the unknown ones."""
        is_unknown = (ids.values < 0) | (ids.values == self._unk)
        self._counts += np.bincount(ids.values[~is_unknown], minlength=len(self._counts))
        self._unknown += int(is_unknown.sum())
        return unchecked_ragged(is_unknown, ids.offsets)


class Chars(Tokens):
    """The same one level down, since it is words that `max_length` cuts."""

    def __init__(self, field: CharField) -> None:
        super().__init__(field)
        self.is_padded, self.units = False, ("words", "characters")

    def add(self, values: Sequence[Any]) -> None:
        super().add([word for row in self.field._words(values) for word in row])


class Subwords(Tokens):
    """An unknown piece has no spelling, so the words that hold one are listed."""

    def add(self, values: Sequence[Any]) -> None:
        field = self.field
        ids = field._look_up(values)
        unknown = select(ids, self._count(ids).values).lengths
        if unknown.any():
            texts = itertools.compress(field._texts(values), unknown.tolist())
            words = Counter(word for text in texts for word in text.split())
            pieces = field._built().encode(list(words))
            field._markers.keep_out_of(pieces.values)
            holds_one = select(pieces, pieces.values == self._unk).lengths.tolist()
            self._words.update(dict(itertools.compress(words.items(), holds_one)))
        lengths = ids.lengths.reshape(len(values), -1).sum(axis=1)  # a pair has two texts
        self._affected += int(unknown.reshape(len(values), -1).any(axis=1).sum())
        self._empty += int((lengths == 0).sum())
        self._add_lengths(lengths + len(field._markers.template.markers))


_METERS: dict[type[BaseField], type[Meter]] = {
    CharField: Chars,
    TokenField: Tokens,
    SubwordField: Subwords,
    ClassField: Classes,
    ArrayField: Arrays,
    NumberField: Numbers,
}


def meter_for(field: BaseField) -> Meter:
    """A new meter for a field that is built."""
    field._check_built()
    return next((meter for kind, meter in _METERS.items() if isinstance(field, kind)), Meter)(field)
