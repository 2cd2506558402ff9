"""The side columns of the built-in fields. They are checked when read, as a cache may be altered."""

from collections.abc import Mapping

import numpy as np

from .._utils.errors import DataError
from .ragged import Array, Ragged, offsets_fit, offsets_from, unchecked_ragged

TYPE_IDS = "type_ids"  # for each token of a pair, as uint8
LOSS_MASK = "loss_mask"  # for each token of a chat, as uint8
ITEM_LENGTHS = "item_lengths"  # for each text of a list
WORD_LENGTHS = "word_lengths"  # for each word of characters
WINDOW_LENGTH = "window_length"  # one for each span, which left padding shifts


def with_token_side(ragged: Ragged, name: str, values: Array) -> Ragged:
    """The same rows, with a side that has one of `values` for each of their own."""
    side = unchecked_ragged(values, ragged.offsets)
    return unchecked_ragged(ragged.values, ragged.offsets, {name: side})


def get_token_side(ragged: Ragged, name: str) -> Ragged:
    """What `with_token_side` added."""
    if name not in ragged.sides or ragged.sides[name].values.shape != ragged.values.shape:
        raise misfit_error(name)
    return unchecked_ragged(ragged.sides[name].values, ragged.offsets)


def nest(items: Ragged, firsts: Array, name: str) -> Ragged:
    """Rows of several items each. `firsts` has the offsets of the rows among the items.

    The items' lengths become the side `name`.
    """
    offsets = items.offsets[firsts]
    lengths = unchecked_ragged(items.lengths.astype(np.int32), firsts)
    return unchecked_ragged(items.values, offsets, _recut(items.sides, offsets) | {name: lengths})


def unnest(ragged: Ragged, name: str) -> tuple[Ragged, Array]:
    """What `nest` was given."""
    sides = dict(ragged.sides)
    lengths = sides.pop(name, None)
    if lengths is None or lengths.values.ndim != 1 or lengths.values.dtype.kind != "i":
        raise misfit_error(name)
    offsets = offsets_from(lengths.values)
    if (
        not offsets_fit(offsets, len(ragged.values))
        or (offsets[lengths.offsets] != ragged.offsets).any()
    ):
        raise misfit_error(name)
    return unchecked_ragged(ragged.values, offsets, _recut(sides, offsets)), lengths.offsets


def misfit_error(name: str) -> DataError:
    """The error for rows that lack a side, or have one that does not fit them."""
    return DataError(f"These rows have no {name} that fit them. If they are cached, cache again.")


def _recut(token_sides: Mapping[str, Ragged], offsets: Array) -> dict[str, Ragged]:
    return {name: unchecked_ragged(side.values, offsets) for name, side in token_sides.items()}
