"""Any number of classes a row."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.outputs import Tensor, as_array, as_tensors
from .._arrays.ragged import Array, Ragged, offsets_from, select, unchecked_ragged
from .._utils.checks import check_bool
from .._utils.errors import DataError, UsageError, excerpt, listing
from .._utils.registry import register
from .._utils.row_errors import is_missing
from .classes import ClassField, Label, check_sep, label_list
from .decoding import check_cached_ids
from .label_checks import fold_label
from .observation import Observation
from .options import list_arguments, option
from .predictions import Prediction, check_logits, look_like_probabilities

_INDICATORS: dict[object, bool] = {0: False, 1: True, "0": False, "1": True}
_INDICATORS |= {"false": False, "true": True}
_USE_INDICATORS = "If each says whether a class applies, use MultiLabelField(indicators=True)."


@dataclasses.dataclass(frozen=True)
class _IndicatorRows:
    """The key under which a tally counts the rows that are `width` zeros and ones. 0 is for others."""

    width: int


@register("MultiLabelField")
class MultiLabelField(ClassField):
    """Turns any number of labels a row into multi-hot floats.

    Args:
        sep: Split a value that is a string at this separator. Lists need none.
        classes: The classes in id order. By default `build_vocab` finds and sorts them.
        on_unknown: What an unseen or missing label does: "error", or "ignore" to leave it out.
        indicators: Each value is a 0 or 1 for every class, not a list of labels. The classes default
            to the names of the field's columns in a schema, and otherwise to 0, 1, 2 and so on.

    >>> field = MultiLabelField(sep=",")
    >>> field.build_vocab(["joy,fear", "joy"])
    >>> field.process(["joy", ""]).tolist(), field.decode([0.9, 0.2])
    ([[0.0, 1.0], [0.0, 0.0]], ['fear'])
    """

    learned = (*ClassField.learned, "rows")
    incidental = ("on_unknown", "counts", "rows")

    sep = option(check_sep)
    indicators = option(check_bool)

    def __init__(
        self,
        sep: str | None = None,
        *,
        classes: Iterable[Label] | None = None,
        on_unknown: str = "error",
        indicators: bool = False,
    ) -> None:
        super().__init__(**list_arguments(locals()))

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Tensor:
        """Turn a batch of rows of labels into ones and zeros, of shape `[batch, classes]`.

        Args:
            values: A list of labels, or a string with `sep` between them, for each row.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(Tensor, super().process(values, return_tensors=return_tensors))

    def decode(
        self, scores: Any, threshold: float | None = None
    ) -> list[Label] | list[list[Label]]:
        """Give the classes whose score is above `threshold`.

        Args:
            scores: A score for each class, for one row or for each row of a batch.
            threshold: The score to exceed. By default scores are probabilities, and it is 0.5.
                For logits, pass 0.
        """
        classes, scores = self._built(), as_array(scores)
        check_logits(scores)
        if threshold is None and ((scores < 0) | (scores > 1)).any():
            raise UsageError(
                "The scores are not all from 0 to 1, so they are not probabilities.",
                hint="For logits, pass threshold=0.",
            )
        chosen = scores > (0.5 if threshold is None else threshold)
        if chosen.ndim not in (1, 2) or chosen.shape[-1] != len(classes):
            raise UsageError(
                f"decode takes {len(classes)} scores a row; got the shape {chosen.shape}."
            )
        names = [[classes[index] for index in np.flatnonzero(row)] for row in np.atleast_2d(chosen)]
        return names if chosen.ndim == 2 else names[0]

    def class_weights(self, *, return_tensors: str = "pt") -> Tensor:
        """Give `pos_weight` for a binary loss: rows without a class over rows with it, or 0 if unseen.

        Args:
            return_tensors: "pt" for a torch tensor, or "np" for a NumPy array.
        """
        counts = self._counted()
        weights = ((self._learned.rows or 0) - counts) / np.maximum(counts, 1) * (counts > 0)
        return cast(Tensor, as_tensors(weights.astype(np.float32), return_tensors))

    def tally(self, values: Sequence[Any]) -> Counter[Any]:
        if self.indicators:  # counted by position, since the classes may have no names yet
            flags = self._read_indicators(values)
            tally: Counter[Any] = Counter(dict(enumerate(flags.sum(0).tolist())))
            tally[_IndicatorRows(flags.shape[1])] = len(values)
        else:
            tally = super().tally(values)
            tally.update(self._find_indicator_rows(values))
        tally[None] = len(values)  # the number of rows, for class_weights
        return tally

    def learn(self, tally: Counter[Any]) -> None:
        widths = {key.width: n for key, n in tally.items() if isinstance(key, _IndicatorRows)}
        if self.indicators:
            if len(widths) != 1:
                raise DataError(
                    f"Every row needs a 0 or 1 for each class, but rows have {listing(widths)} values."
                )
            counts = np.array([tally[index] for index in range(*widths)], np.int64)
            self._set_learned({"classes": self.classes or range(*widths), "counts": counts})
        else:
            if len(widths) == 1 and 0 not in widths and self._init_options["classes"] is None:
                raise DataError(
                    f"Every row is {max(widths)} zeros and ones, which would be the labels 0 and 1.",
                    hint=f"{_USE_INDICATORS} If they are labels, pass classes=[0, 1].",
                )
            super().learn(Counter({k: n for k, n in tally.items() if isinstance(k, Label)}))
        self._learned = dataclasses.replace(self._learned, rows=tally[None])

    def _extend_from(self, tally: Counter[Any], options: Mapping[str, Any]) -> None:
        rows = (self._learned.rows or 0) + tally[None]
        if self.indicators:
            tally = Counter({label: tally[index] for index, label in enumerate(self.classes)})
        super()._extend_from(tally, options)
        self._set_learned({"rows": rows})

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._refuse_if_unbuilt()
        if self.indicators:
            flags = self._read_indicators(values)
            return unchecked_ragged(flags.nonzero()[1].astype(np.int32), offsets_from(flags.sum(1)))
        rows = list(map(self._distinct, values))
        ids = self._look_up(label for row in rows for label in row)
        return select(unchecked_ragged(ids, offsets_from(list(map(len, rows)))), ids >= 0)

    def from_ragged(self, ragged: Ragged) -> Array:
        check_cached_ids(ragged, 0, len(self._built()))
        hot = np.zeros((len(ragged), len(self._built())), np.float32)
        hot[np.repeat(np.arange(len(ragged)), ragged.lengths), ragged.values] = 1
        return hot

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        if look_like_probabilities(scores := check_logits(prediction.to_array())):
            raise UsageError(
                "The scores all lie from 0 to 1. Read as logits, they would turn every label on.",
                hint="Give the logits, from before the sigmoid. The field's own decode takes "
                "probabilities, or with threshold=0 any logits.",
            )
        logits = prediction.average(scores)
        return (
            list(self.decode(logits.reshape(len(logits), -1), threshold=0)) if len(logits) else []
        )

    def _list_labels(self, values: Sequence[Any]) -> list[Label]:
        if self.indicators:
            return list(self._names(self.to_ragged(values).values.tolist()))
        return [label for value in values for label in self._distinct(value)]

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        return dataclasses.replace(
            super()._observe_values(values), blank_is_missing=self.indicators
        )

    def _split(self, value: Any) -> list[Label]:
        ignores = self.on_unknown == "ignore"
        if ignores and is_missing(value):
            return []
        is_set = isinstance(value, set | frozenset) and not self.indicators
        return label_list(list(value) if is_set else value, self.sep, ignores)

    def _distinct(self, value: Any) -> list[Label]:
        distinct = set(labels := self._split(value))
        if len(distinct) < len(labels) == len(self._ids) and _are_indicators(labels):
            raise DataError(
                f"{excerpt(value)} has a 0 or 1 for each class, and would be read as labels.",
                hint=f"{_USE_INDICATORS} If they are labels, give each once.",
            )
        return sorted(distinct, key=repr)

    def _find_indicator_rows(self, values: Sequence[Any]) -> Iterable[_IndicatorRows]:
        """A key for each row, as far as the first that is not two or more zeros and ones."""
        for row in map(self._split, itertools.filterfalse(is_missing, values)):
            yield _IndicatorRows(width := len(row) if _are_indicators(row) else 0)
            if not width:
                return

    def _read_indicators(self, values: Sequence[Any]) -> Array:
        """Booleans of shape `[rows, classes]`."""
        rows = [
            value.split(self.sep) if self.sep and isinstance(value, str) else self._split(value)
            for value in values
        ]
        width = len(self.classes or max(rows, key=len, default=()))
        flags = np.zeros((len(rows), width), bool)
        for index, row in enumerate(rows):
            if len(row) == width:
                flags[index] = list(map(self._read_indicator, row))
            elif not is_missing(values[index]):
                raise DataError(
                    f"expected a 0 or 1 for each of {width} classes; got {excerpt(values[index])}."
                )
        return flags

    def _read_indicator(self, cell: Label | None) -> bool:
        if (flag := _INDICATORS.get(cell)) is not None:
            return flag
        folded = "" if cell is None else fold_label(cell)
        if folded == "" and self.on_unknown == "ignore":
            return False
        if folded not in _INDICATORS:
            fix = 'To count a blank as 0, use on_unknown="ignore".' if folded == "" else ""
            raise DataError(f"an indicator must be 0 or 1; got {excerpt(cell)}.", hint=fix)
        return _INDICATORS[folded]


def _are_indicators(row: Sequence[Label | None]) -> bool:
    return len(row) > 1 and all(cell is None or fold_label(cell) in _INDICATORS for cell in row)


def name_classes(field: MultiLabelField, columns: Sequence[Label]) -> None:
    """Name the classes of an indicator field after its columns in a schema, unless it has some."""
    classes = field.classes
    if classes is None:
        field._set_learned({"classes": columns})
    elif len(classes) != len(columns):
        raise UsageError(
            f"The field has {len(classes)} classes, and reads {len(columns)} columns: "
            f"{listing(columns)}. With indicators=True, give it one column for each class."
        )
    elif set(classes) == set(columns) and classes != tuple(columns) and isinstance(classes[0], str):
        raise UsageError(
            f"The classes are {listing(classes)}, and the columns are in another order: "
            f"{listing(columns)}. List the columns in the order of the classes."
        )
