"""Truncation, windows and special tokens, for single texts and for pairs. Every field uses this module."""

from typing import NamedTuple

import numpy as np

from .._utils.errors import DataError
from . import kernel
from .encoding import Encoding
from .ragged import (
    INT32,
    INT64,
    Array,
    Layout,
    Ragged,
    fits_kernel,
    index_runs,
    offsets_from,
    unchecked_ragged,
)
from .sides import TYPE_IDS, with_token_side

# One text's windows may hold this many tokens, or this many times the text's own.
_MAX_WINDOW_TOKENS, _MAX_REPEATS = 2**24, 32


class Template(NamedTuple):
    """Where special tokens go: `before A after`, or for pairs `before A between B after`."""

    before: tuple[int, ...] = ()
    between: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    types: tuple[int, ...] = ()  # the type ids of A and B; empty unless this is for pairs
    special_types: tuple[int, ...] = ()  # for pairs, the type id of each of `special_ids`

    @property
    def special_ids(self) -> tuple[int, ...]:
        """The id of each special token in a row."""
        return self.before + self.between + self.after

    def with_bos_eos(self, bos: int | None, eos: int | None) -> "Template":
        """Put bos before the row and eos after each text, unless the template starts or ends rows."""
        start = () if self.before or bos is None else (bos,)
        end = () if self.after or eos is None else (eos,)
        if not self.types:
            return Template(start + self.before, (), self.after + end)
        (a, b), middle, split = self.types, () if self.between else end, len(self.before)
        leading, rest = self.special_types[:split], self.special_types[split:]
        types = (a,) * len(start) + leading + (a,) * len(middle) + rest + (b,) * len(end)
        return Template(start + self.before, middle + self.between, self.after + end, (a, b), types)


class Arrangement(NamedTuple):
    """What fills each slot of a batch's output rows."""

    slots: Ragged
    """The index of a token in the batch, or a negative index into the row's special tokens."""

    num_specials: int

    rows: Array
    """Each output row's source row. With windows, several have the same."""

    def take(self, column: Array, fill: int | tuple[int, ...]) -> Ragged:
        """Lay out `column`, which has a value for each token, with `fill` at the special tokens."""
        specials = np.empty((self.num_specials, *column.shape[1:]), column.dtype)
        specials[:] = fill
        values = np.concatenate([column, specials])[self.slots.values]
        return unchecked_ragged(values, self.slots.offsets)


class LeaderResult(NamedTuple):
    """What a text field made of a batch, which its followers are handed."""

    encoding: Encoding
    arrangement: Arrangement
    layout: Layout


class Arranger(NamedTuple):
    """A field's rules for making output rows from texts. `max_length` counts special tokens."""

    template: Template = Template()
    max_length: int | None = None
    truncation_side: str = "right"
    overlap: int | None = None  # with this, long texts are split into windows, not truncated

    def arrange(self, lengths: Array) -> Arrangement:
        """Arrange texts that have these numbers of tokens."""
        before, between, after, types, _ = self.template
        count = len(before + between + after)
        starts = offsets_from(lengths)[:-1].reshape(-1, 2 if types else 1)
        kept = lengths = lengths.reshape(starts.shape)
        rows = np.arange(len(starts))
        if self.max_length is not None:
            room = self.max_length - count
            if self.overlap is not None:
                rows, starts, kept = _split_into_windows(starts, lengths, room, self.overlap)
            elif types:
                kept = _truncate_longest_first(lengths, room)
            else:
                kept = np.minimum(lengths, room)
        if self.truncation_side == "left":
            starts = starts + lengths - kept

        # A row is runs of consecutive indices: special tokens, a text, special tokens, and so on.
        sizes = [len(before), len(between), len(after)] if types else [len(before), len(after)]
        run_starts, run_sizes = np.empty((2, len(starts), 2 * len(sizes) - 1), np.int64)
        run_starts[:, ::2], run_sizes[:, ::2] = offsets_from(sizes)[:-1] - count, sizes
        run_starts[:, 1::2], run_sizes[:, 1::2] = starts, kept
        slots = index_runs(run_starts.ravel(), run_sizes.ravel())
        return Arrangement(
            unchecked_ragged(slots, offsets_from(run_sizes.sum(axis=1))), count, rows
        )

    def apply(self, texts: Ragged, arrangement: Arrangement | None = None) -> Ragged:
        """The output rows for the ids of `texts`. Pass their `arrangement` if it is at hand."""
        before, between, after, types, special_types = self.template
        ids, specials = texts.values, before + between + after
        if types:
            arrangement = arrangement or self.arrange(texts.lengths)
            by_token = np.array(types * (len(texts) // 2), np.uint8).repeat(texts.lengths)
            laid_out = arrangement.take(by_token, special_types or 0).values
            return with_token_side(arrangement.take(ids, specials or 0), TYPE_IDS, laid_out)
        if self.max_length is None and not specials:
            return texts
        if fits_kernel(texts) and self.overlap is None:
            values, offsets = kernel.native.frame(ids, texts.offsets, *self.kernel_arguments())
            return unchecked_ragged(np.frombuffer(values, INT32), np.frombuffer(offsets, INT64))
        return (arrangement or self.arrange(texts.lengths)).take(ids, specials or 0)

    def kernel_arguments(self) -> tuple[int, bool, bytes, bytes]:
        """These rules as the kernel's `frame` takes them. It handles single texts only."""
        before, after = self.template.before, self.template.after
        room = -1 if self.max_length is None else self.max_length - len(before + after)
        from_left = self.truncation_side == "left"
        return room, from_left, np.array(before, INT32).tobytes(), np.array(after, INT32).tobytes()


def _split_into_windows(
    starts: Array, lengths: Array, room: int, overlap: int
) -> tuple[Array, Array, Array]:
    """Each window's source row, and its starts and lengths. Only a pair's second text is split."""
    left = room - lengths[:, :-1].sum(axis=1)
    if (left <= overlap).any():
        raise DataError(
            f"the first text has {room - left.min():,} tokens, which leaves {max(left.min(), 0):,} for "
            f"the second: no more than overlap={overlap}. Shorten it, or raise max_length."
        )
    steps = left - overlap
    counts = 1 + np.maximum(-((left - lengths[:, -1]) // steps), 0)
    limits = np.maximum(_MAX_REPEATS * lengths.sum(axis=1), _MAX_WINDOW_TOKENS)
    if (is_over := (counts - 1) * room > limits).any():
        raise DataError(
            f"the text makes {counts[is_over][0]:,} windows of {room:,} tokens. The limit is "
            f"{_MAX_WINDOW_TOKENS:,} tokens, or {_MAX_REPEATS} times the text's own.",
            hint=f"Use less than overlap={overlap}, or split the text.",
        )
    rows = np.arange(len(counts)).repeat(counts)
    shifts = index_runs(np.zeros_like(counts), counts) * steps[rows]
    starts, kept = starts[rows], lengths[rows]
    starts[:, -1] += shifts
    kept[:, -1] = np.minimum(kept[:, -1] - shifts, left[rows])
    return rows, starts, kept


def _truncate_longest_first(lengths: Array, room: int) -> Array:
    """Shorten the longer text of each pair, then both. An odd slot goes to the longer, or to B."""
    first, second = lengths.T
    shorter = np.minimum(np.minimum(first, second), room // 2)
    longer = np.minimum(np.maximum(first, second), room - shorter)
    return np.where(first > second, [longer, shorter], [shorter, longer]).T
