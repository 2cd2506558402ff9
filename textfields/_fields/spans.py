"""One span of a text for each row, such as the answer to a question."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.encoding import Encoding, find_run_starts
from .._arrays.outputs import Span, as_array
from .._arrays.ragged import (
    Array,
    Layout,
    Ragged,
    offsets_from,
    one_per_row,
    to_lists,
    unchecked_ragged,
)
from .._arrays.sides import WINDOW_LENGTH, misfit_error
from .._serialization.serializable import IDS_ONLY, SaveOptions
from .._serialization.state import State
from .._subwords import refuse_offsets
from .._utils.checks import check_bool, check_choice, check_int
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .._utils.row_errors import wrong_value
from .base import BaseField
from .follower import Follower
from .observation import Observation
from .options import list_arguments, option
from .predictions import (
    Prediction,
    check_logits,
    look_like_probabilities,
    make_span,
    refuse_left_padded,
)
from .span_checks import check_span_text, is_offset
from .text_base import TextField

_STRICT = "refuses_truncated"  # how on_truncated="error" is saved


@register("SpanField")
class SpanField(Follower):
    """Turns an answer into the positions of its first and last token, of shape `[batch, 2]`.

    A value is `(start, end)` in characters, SQuAD's `{"text": [...], "answer_start": [...]}`, or
    None. Of SQuAD's answers the first counts. If a window does not hold the whole answer, both
    positions are that of its first special token. `Schema.decode` turns predictions into `Span`s.

    Args:
        follows: The schema's output that holds the text. Of a pair, the span lies in the second.
        max_answer_length: The most tokens in an answer that `Schema.decode` chooses from logits.
        allow_none: Let `Schema.decode` give None where the logits favor having no answer.
        on_truncated: What an answer that lies whole in no window does: "error", or "none" to train
            on the row as if it had no answer.

    >>> from textfields import Field, Schema
    >>> schema = Schema(text=Field(bos_token="<s>"), answer=SpanField(follows="text"))
    >>> rows = [{"text": "It opens at nine sharp", "answer": (9, 16)}]
    >>> schema.build_vocab(rows)
    >>> schema.process(rows)["answer"].tolist()
    [[3, 4]]
    """

    incidental = ("follows", "max_answer_length", "allow_none", _STRICT)

    max_answer_length = option(check_int, 1)
    allow_none = option(check_bool)
    on_truncated = option(check_choice, ("error", "none"))

    def __init__(
        self,
        follows: str,
        max_answer_length: int = 30,
        allow_none: bool = False,
        *,
        on_truncated: str = "error",
    ) -> None:
        if not isinstance(follows, str):
            raise UsageError(f"must name a text field; got {excerpt(follows)}.", option="follows")
        super().__init__(**list_arguments(locals()))

    def to_ragged(self, values: Sequence[Any], leader: LeaderResult | None = None) -> Ragged:
        if leader is None:
            raise self._needs_schema()
        slots, rows = leader.arrangement.slots, leader.arrangement.rows
        window, position = _index_slots(slots)
        found = np.full((len(slots), 2), -1, np.int32)
        answers = _find_answer_tokens(values, leader.encoding)
        for column, tokens in enumerate(answers.T):
            hits = (slots.values == tokens[rows][window]) & (slots.values >= 0)
            found[window[hits], column] = position[hits]
        lacking = (found < 0).any(axis=1)
        is_lost = (answers[:, 0] >= 0) & (np.bincount(rows[~lacking], minlength=len(answers)) == 0)
        if self.on_truncated == "error" and is_lost.any():
            size = int(np.diff(answers[is_lost]).max()) + 1
            raise DataError(
                f"the answer has {size:,} token(s), and {excerpt(self.follows)} cuts it off or in two, "
                "so the row would be trained as having no answer.",
                hint=f"Give that field a larger max_length, or windows with overlap={size - 1} or "
                'more. To train on it so, pass on_truncated="none".',
            )
        found[lacking] = position[_find_first_specials(slots)][lacking, None]
        sides = {WINDOW_LENGTH: one_per_row(slots.lengths.astype(np.int32))}
        return unchecked_ragged(found.ravel(), 2 * np.arange(len(found) + 1, dtype=np.int64), sides)

    def from_ragged(self, ragged: Ragged, layout: Layout | None = None) -> Array:
        lengths = ragged.sides.get(WINDOW_LENGTH)
        if lengths is None or ragged.values.shape != (2 * lengths.values.size,):
            raise misfit_error(WINDOW_LENGTH)
        padding = _count_left_padding(lengths.values.ravel(), layout or Layout())
        positions: Array = ragged.values.reshape(-1, 2).astype(np.int64) + padding[:, None]
        return positions

    def _check_leader(self, leader: BaseField) -> None:
        super()._check_leader(leader)
        if not cast(TextField, leader)._token_info().template.special_ids:
            raise UsageError(
                f"{excerpt(self.follows)} has no special token, at which a SpanField would point when "
                "a row or a window does not hold the answer. Give it a bos_token."
            )

    def _to_state(self, include: SaveOptions) -> State:
        # Format 2 lacks on_truncated and means "none". It moves no id, so caches must not see it.
        state = super()._to_state(include)
        state.options.pop("on_truncated", None)
        if self.on_truncated == "error" and include != IDS_ONLY:
            state.data[_STRICT] = True
        return state

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        data = dict(state.data)
        options = state.options | {"on_truncated": "error" if data.pop(_STRICT, False) else "none"}
        return super()._from_state(dataclasses.replace(state, options=options, data=data), verify)

    def _leader_columns(self, values: Sequence[Any] | None) -> set[str]:
        return {"word_ids", "word_offsets", "offsets"}

    def rows_to_json(self, ragged: Ragged) -> list[Any]:
        return to_lists(ragged)

    def row_from_json(self, value: Any) -> Any:
        return value  # positions mean nothing without the text

    def _resolve(self, values: Sequence[Any], leader: LeaderResult) -> list[int]:
        """The number of tokens in each answer, for the rows that have one."""
        first, last = _find_answer_tokens(values, leader.encoding).T
        return list((last - first + 1)[first >= 0].tolist())

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        return Observation(np.array(values, np.int64), units=("answers", "tokens"))

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        leader, values = prediction.leader, prediction.values
        assert leader is not None
        are_logits = _holds_floats(values)
        if are_logits:
            if len(values) != 2:
                raise UsageError("For a span, give the logits as (start_logits, end_logits).")
            starts, ends = (prediction.unpad(x) for x in values)
            rows, firsts, lasts, scores = self._choose_spans(starts, ends, leader)
        else:
            is_list = isinstance(values, list)
            values = np.stack(list(map(as_array, values)), 1) if type(values) is tuple else values
            positions = prediction._replace(values=values).to_array()
            if is_list and positions.shape == (2, 2) and positions[0, 1] != positions[1, 0]:
                raise UsageError(
                    "A list of two pairs could be [starts, ends], or a start and an end for each row.",
                    hint="Give a tuple (starts, ends), or an array or tensor of shape [rows, 2].",
                )
            rows, firsts, lasts = self._read_positions(positions, leader)
        offsets, results = _best_offsets(leader.encoding), [cast(Any, None)] * prediction.num_rows
        tokens = leader.arrangement.slots.values
        for index, row in enumerate(rows.tolist()):
            text = _check_text(leader.encoding.values[row])
            start, end = (
                int(offsets[tokens[firsts[index]], 0]),
                int(offsets[tokens[lasts[index]], 1]),
            )
            score = float(scores[index]) if are_logits else None
            results[row] = make_span(text, start, end, None, score)
        return results

    def _read_positions(self, positions: Array, leader: LeaderResult) -> tuple[Array, Array, Array]:
        """The rows that have an answer, and its first and last slot in the first window with one."""
        slots = leader.arrangement.slots
        if len(positions) and positions.shape[1:] != (2,):
            raise UsageError(
                f"For a span, give a start and an end for each row; got {positions.shape}."
            )
        refuse_left_padded(leader)
        first, last = positions.reshape(-1, 2).T - _count_left_padding(slots.lengths, leader.layout)
        windows = np.flatnonzero((first >= 0) & (first <= last) & (last < slots.lengths))
        first, last = (slots.offsets[windows] + x[windows].astype(np.int64) for x in (first, last))
        in_text = _mark_text(leader)
        valid = np.flatnonzero(in_text[first] & in_text[last])
        valid = valid[find_run_starts(leader.arrangement.rows[windows[valid]])]
        return leader.arrangement.rows[windows[valid]], first[valid], last[valid]

    def _choose_spans(self, starts: Array, ends: Array, leader: LeaderResult) -> tuple[Array, ...]:
        """The rows that have an answer, and the first slot, last slot and probability of the best."""
        slots, rows = leader.arrangement.slots, leader.arrangement.rows
        if starts.ndim != 1 or ends.ndim != 1:
            raise UsageError("Start and end logits each have one number for each position.")
        starts, ends = check_logits(starts), check_logits(ends)
        if all(look_like_probabilities(x) and x.sum() <= 1.01 * len(slots) for x in (starts, ends)):
            raise UsageError("These are probabilities. Give the logits, from before the softmax.")
        window, in_text = _index_slots(slots)[0], _mark_text(leader)
        candidates = np.flatnonzero(in_text)
        # A token that is only spaces has no characters, so no answer ends there.
        sizes = np.diff(_best_offsets(leader.encoding)).ravel()
        can_end = in_text & (leader.arrangement.take(sizes, 0).values > 0)
        best_end, last = np.full(len(candidates), -np.inf), candidates.copy()
        for distance in range(min(self.max_answer_length, slots.lengths.max(initial=0))):
            at = np.minimum(candidates + distance, len(ends) - 1)
            better = can_end[at] & (window[at] == window[candidates]) & (ends[at] > best_end)
            best_end[better], last[better] = ends[at[better]], at[better]
        totals, their_rows = starts[candidates] + best_end, rows[window[candidates]]
        order = np.lexsort((-totals, their_rows))
        best = order[find_run_starts(their_rows[order])]
        if self.allow_none:
            lowest = np.full(len(leader.encoding.values), np.inf)
            np.minimum.at(lowest, rows, (starts + ends)[_find_first_specials(slots)])
            best = best[lowest[their_rows[best]] <= totals[best]]
        norms = sum(np.logaddexp.reduceat(x, slots.offsets[:-1]) for x in (starts, ends))
        scores = np.exp(totals[best] - np.asarray(norms)[window[candidates[best]]])
        return their_rows[best], candidates[best], last[best], scores


def _count_left_padding(lengths: Array, layout: Layout) -> Array:
    width = layout.widths(np.array(lengths.max(initial=0)))
    padding: Array = (width - lengths) * (layout.padding_side == "left")
    return padding


def _find_answer_tokens(values: Iterable[Any], encoding: Encoding) -> Array:
    """`[rows, 2]`: the index in the batch of each answer's first and last token, or -1."""
    offsets, edges = _best_offsets(encoding), offsets_from(encoding.row_lengths).tolist()
    tokens = np.full((len(encoding.values), 2), -1)
    for row, (value, text) in enumerate(zip(values, encoding.values, strict=True)):
        if (answer := _read_answer(value, _check_text(text))) is None:
            continue
        (start, end), own = answer, offsets[edges[row] : edges[row + 1]]
        inside = np.flatnonzero((own[:, 1] > start) & (own[:, 0] < end))
        if not len(inside):
            raise DataError(f"the answer {excerpt(text[start:end])} holds no token. Give None.")
        if encoding.offsets is None and (own[inside[0], 0] < start or own[inside[-1], 1] > end):
            raise refuse_offsets()
        tokens[row] = inside[0] + edges[row], inside[-1] + edges[row]
    return tokens


def _read_answer(value: Any, text: str) -> tuple[int, int] | None:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list) and (not value or isinstance(value[0], Mapping)):
        value = value[0] if value else None  # a list of answers, as in SQuAD's own files
    if isinstance(value, Mapping) and {"text", "answer_start"} <= value.keys():
        answers, starts = (np.ravel(np.array(value[k], object)) for k in ("text", "answer_start"))
        if not len(answers) and not len(starts):
            return None
        if len(answers) == len(starts) and is_offset(starts[0]) and isinstance(answers[0], str):
            value = Span(int(starts[0]), int(starts[0]) + len(answers[0]), None, answers[0])
    if value is None:
        return None
    if isinstance(value, Span):
        check_span_text(value.text, text[int(value.start) : int(value.end)], value.start)
        value = value[:2]
    if not isinstance(value, list | tuple) or len(value) != 2 or not all(map(is_offset, value)):
        raise wrong_value(value, '(start, end), {"text": [...], "answer_start": [...]} or None')
    if not 0 <= value[0] < value[1] <= len(text):
        raise DataError(
            f"the span {excerpt(value)} is empty, or outside the text's {len(text):,} characters.",
            hint="A span excludes its end. For no answer, give None.",
        )
    return int(value[0]), int(value[1])


def _check_text(text: object) -> str:
    if not isinstance(text, str):
        raise DataError(
            "a SpanField counts characters, so it follows a text and not a list of words."
        )
    return text


def _best_offsets(encoding: Encoding) -> Array:
    """Each token's offsets, or its whole word's where the library has no finer ones."""
    return encoding.word_offsets if encoding.offsets is None else encoding.offsets


def _holds_floats(values: Any) -> bool:
    while isinstance(values, list | tuple) and values:
        values = values[0]
    return not isinstance(values, list | tuple) and as_array(values).dtype.kind == "f"


def _mark_text(leader: LeaderResult) -> Array:
    """Whether each slot holds a token of the text, and not of a question or a special token."""
    return leader.arrangement.take(leader.encoding.word_ids >= 0, False).values


def _index_slots(slots: Ragged) -> tuple[Array, Array]:
    """Each slot's window, and its position there."""
    window = np.arange(len(slots)).repeat(slots.lengths)
    return window, np.arange(len(window)) - slots.offsets[window]


def _find_first_specials(slots: Ragged) -> Array:
    """The slot of each window's first special token."""
    specials = np.flatnonzero(slots.values < 0)
    return specials[specials.searchsorted(slots.offsets[:-1])]
