"""Reading a model's predictions for a batch, which may have several windows for each row."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.encoding import find_run_starts
from .._arrays.outputs import Span, as_array
from .._arrays.ragged import Array, offsets_from
from .._utils.errors import DataError, UsageError, excerpt

IGNORE = -100  # the target that torch's losses skip, and that a Trainer pads predictions with
_ENOUGH_SCORES = 16  # fewer logits may all lie from 0 to 1 by chance


class Prediction(NamedTuple):
    """What `Schema.decode` hands to a field."""

    values: Any
    """The user's tensor, array or list, with an item for each window."""

    num_rows: int

    source_rows: Array
    """The row that each window came from."""

    leader: LeaderResult | None
    """For a follower, its leader's result."""

    def check_count(self, count: int) -> None:
        """Refuse predictions for another number of windows than the rows have."""
        if count != (expected := len(self.source_rows)):
            windows = f", which make {expected:,} windows" if expected != self.num_rows else ""
            raise UsageError(
                f"There are {count:,} predictions for {self.num_rows:,} rows{windows}.",
                hint="Give one for each, in order. With windows, give a Trainer schema.cache(rows): "
                "from raw rows it drops the last ones.",
            )

    def to_array(self) -> Array:
        """The values as one array of numbers, with an item for each window."""
        is_list = isinstance(self.values, list | tuple)
        try:
            array = as_array(list(map(as_array, self.values)) if is_list else self.values)
        except ValueError:  # the items differ in shape
            array = np.array(None)
        if array.ndim == 0 or array.dtype.kind not in "biuf":
            raise _not_a_prediction(self.values)
        self.check_count(len(array))
        return array

    def average(self, array: Array) -> Array:
        """For each row, the mean of its windows' items of `array`."""
        if len(array) == self.num_rows:
            return array
        firsts = np.flatnonzero(find_run_starts(self.source_rows))
        sizes = np.diff(firsts, append=len(array)).reshape(-1, *[1] * (array.ndim - 1))
        means: Array = np.add.reduceat(array.astype(np.float64), firsts) / sizes
        return means

    def unpad(self, values: Any) -> Array:
        """The items of padded `values` for each slot of each window, end to end."""
        assert self.leader is not None
        layout = self.leader.layout
        has_mask = hasattr(values, "_fields")
        values = values.ids if has_mask else values
        if not isinstance(values, list | tuple):
            if (values := as_array(values)).ndim < 2:
                raise _not_a_prediction(values)
            values = values if layout.batch_first else values.swapaxes(0, 1)
            if values.dtype.kind != "f" and not has_mask:
                refuse_left_padded(self.leader, " If they are from one batch, give a list of rows.")
        self.check_count(len(values))
        pieces = []
        for index, length in enumerate(self.leader.arrangement.slots.lengths.tolist()):
            row = as_array(values[index])
            if row.ndim == 0 or len(row) < length:
                raise UsageError(
                    f"Prediction {index} has the shape {row.shape}, and its input has {length} tokens.",
                    hint="Give a prediction for every position, special tokens included.",
                )
            end = length
            if layout.padding_side == "left":
                end = len(row)
                while end > length and row.dtype.kind == "f" and (row[end - 1] == IGNORE).all():
                    end -= 1  # a Trainer joins batches by padding them on the right
            pieces += [row[end - length : end]] if length else []
        return np.concatenate(pieces) if pieces else np.empty(0, np.int64)


@runtime_checkable
class Decodes(Protocol):
    """A field with its own way to read predictions, for `Schema.decode`."""

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        """What a model's prediction means for each row."""


def decode_prediction(field: Any, prediction: Prediction) -> list[Any]:
    """What a prediction means for each row. By default, that is `decode` of its windows' mean."""
    if isinstance(field, Decodes):
        return field._decode_prediction(prediction)
    if not hasattr(field, "decode"):
        raise UsageError(f"A {type(field).__name__} has no decode method.")
    array = prediction.to_array()
    if array.dtype.kind != "f" and len(array) != prediction.num_rows:
        raise UsageError("The windows of a row are averaged, so give logits and not ids.")
    return list(field.decode(prediction.average(array)))


def check_prediction(values: Any) -> Any:
    """Refuse the whole output of a model or of a Trainer, which holds more than the prediction."""
    if isinstance(values, Mapping) or hasattr(values, "predictions"):
        raise _not_a_prediction(values)
    return values


def check_logits(logits: Array) -> Array:
    """The logits as float64. NaN is refused, since it would be read as the first class or token."""
    if np.isnan(logits).any():
        raise DataError(
            "The logits hold NaN, so they predict nothing.",
            hint="Check whether training diverged, or the model overflows in float16.",
        )
    return logits.astype(np.float64)


def look_like_probabilities(scores: Array) -> bool:
    """Whether many scores all lie from 0 to 1. Only zeros and ones mean the same as logits."""
    inside = (scores > 0) & (scores < 1)
    is_bounded = (inside | (scores == 0) | (scores == 1)).all()
    return bool(scores.size >= _ENOUGH_SCORES and is_bounded and inside.any())


def refuse_left_padded(leader: LeaderResult, other_fix: str = "") -> None:
    """Refuse integer predictions whose meaning depends on the batches that they came from."""
    widths = leader.layout.widths(leader.arrangement.slots.lengths)
    if leader.layout.padding_side == "left" and (widths != widths[:1]).any():
        raise UsageError(
            "With left padding, integer predictions do not show where a row starts, since they may "
            "have been joined from several batches, as a Trainer's are.",
            hint=f'Give the logits, or use padding_side="right".{other_fix}',
        )


def make_span(
    text: str, start: int, end: int, label: str | None, score: float | None
) -> Span | None:
    """That part of a text without surrounding spaces, or None if it has nothing else."""
    start = end - len(text[start:end].lstrip())
    found = text[start:end].rstrip()
    return Span(start, start + len(found), label, found, score) if found else None


def choose_word_slots(leader: LeaderResult) -> tuple[Array, Array]:
    """The words that are in any window, and the slot that predicts each.

    That is the slot of its first token, in the window where it has most context on its shorter side.
    """
    encoding, arrangement, _ = leader
    words = arrangement.take(encoding.word_ids, -1).values
    starts_word = arrangement.take(find_run_starts(encoding.word_ids), False).values & (words >= 0)
    slots, edges = np.flatnonzero(starts_word), arrangement.slots.offsets
    window, seen = edges.searchsorted(slots, "right") - 1, offsets_from(words >= 0)
    context = np.minimum(
        seen[slots] - seen[edges[window]], seen[edges[window + 1]] - seen[slots] - 1
    )
    slots = slots[np.argsort(-context, kind="stable")]
    chosen, first = np.unique(words[slots], return_index=True)
    return chosen, slots[first]


def pick_classes(scores: Array, num_classes: int) -> tuple[Array, Array | None]:
    """The class of each item, from ids, logits or probabilities. Floats also give its probability."""
    if scores.ndim == 1 and (scores.dtype.kind in "iu" or not len(scores)):
        return scores.astype(np.int64), None
    if scores.dtype.kind != "f" or scores.shape[1:] != (num_classes,):
        raise UsageError(
            f"A prediction is an integer id, or {num_classes} logits; got {scores.dtype} of shape "
            f"{scores.shape[1:]}.",
            hint="If the model has classes of its own, give them to the field with classes=.",
        )
    logits = check_logits(scores)
    if logits.min(initial=0) >= 0 and np.allclose(logits.sum(1), 1, atol=0.01):  # after a softmax
        return logits.argmax(1), logits.max(1)
    return logits.argmax(1), 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)


def _not_a_prediction(values: Any) -> UsageError:
    return UsageError(
        f"decode takes a tensor, an array or a list of rows; got {excerpt(values)}.",
        hint="Of a model's output, give the logits, and of a Trainer's, the predictions.",
    )
