"""Formats 1 and 2 had no side columns: five kinds of field squeezed theirs into the values.

A cache does not say which kind of field wrote it, and may be larger than memory. So its rows are
converted as they are read for a field.
"""

import numpy as np

from .._arrays.ragged import (
    Array,
    Ragged,
    index_runs,
    offsets_from,
    one_per_row,
    select,
    unchecked_ragged,
)
from .._arrays.sides import (
    ITEM_LENGTHS,
    LOSS_MASK,
    TYPE_IDS,
    WINDOW_LENGTH,
    WORD_LENGTHS,
    misfit_error,
)

# Where a token's side was, above its id.
_HIGH_BITS = {TYPE_IDS: 24, LOSS_MASK: 30}
_END_OF_WORD = -1


def split_sides(old: Ragged, names: list[str]) -> Ragged:
    """Old rows with their sides. `names` lists those that their field now gives."""
    if old.values.ndim != 1 or old.values.dtype.kind not in "iu":
        raise misfit_error(names[0])
    if WINDOW_LENGTH in names:  # each row was a start, an end and a length
        if (old.lengths != 3).any():
            raise misfit_error(WINDOW_LENGTH)
        rows = select(old, np.arange(len(old.values)) % 3 < 2)
        return Ragged(rows.values, rows.offsets, {WINDOW_LENGTH: one_per_row(old.values[2::3])})
    rows, sides = old, {}
    if WORD_LENGTHS in names:
        rows, sides[WORD_LENGTHS] = _split_words(old)
    if ITEM_LENGTHS in names:
        rows, sides[ITEM_LENGTHS] = _split_items(old)
    for name in _HIGH_BITS.keys() & names:
        shift, values = _HIGH_BITS[name], rows.values
        sides[name] = unchecked_ragged((values >> shift).astype(np.uint8), rows.offsets)
        rows = unchecked_ragged((values & (1 << shift) - 1).astype(np.int32), rows.offsets)
    return unchecked_ragged(rows.values, rows.offsets, sides)


def join_sides(ragged: Ragged) -> Array:
    """The values as those formats had them. A Loader's saved state holds a digest of these."""
    values, sides = ragged.values, ragged.sides
    if TYPE_IDS in sides:
        values = values.astype(np.uint32)
    for name in _HIGH_BITS.keys() & sides.keys():
        values = values | sides[name].values.astype(values.dtype) << _HIGH_BITS[name]
    if WINDOW_LENGTH in sides:
        return np.insert(values, ragged.offsets[1:], sides[WINDOW_LENGTH].values)
    if WORD_LENGTHS in sides:
        return np.insert(values, sides[WORD_LENGTHS].values.cumsum(), _END_OF_WORD)
    if (items := sides.get(ITEM_LENGTHS)) is None:
        return values
    headers = np.insert(items.values, items.offsets[:-1], items.lengths)
    return np.insert(values, ragged.offsets[:-1].repeat(items.lengths + 1), headers)


def _split_words(old: Ragged) -> tuple[Ragged, Ragged]:
    """Each word's characters were followed by -1."""
    ends = np.flatnonzero(old.values == _END_OF_WORD)
    lengths = (np.diff(ends, prepend=-1) - 1).astype(np.int32)
    return select(old, old.values != _END_OF_WORD), unchecked_ragged(
        lengths, ends.searchsorted(old.offsets)
    )


def _split_items(old: Ragged) -> tuple[Ragged, Ragged]:
    """A row was its number of items, the length of each, and then all their ids."""
    starts = old.offsets[:-1]
    counts = old.values[starts].astype(np.int64) if old.lengths.all() else old.lengths
    if ((counts < 0) | (counts >= old.lengths)).any():
        raise misfit_error(ITEM_LENGTHS)
    places, is_id = index_runs(starts + 1, counts), np.ones(len(old.values), bool)
    is_id[starts] = is_id[places] = False
    lengths = unchecked_ragged(old.values[places].astype(np.int32), offsets_from(counts))
    return select(old, is_id), lengths
