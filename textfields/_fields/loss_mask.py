"""What the fields that learn only a part of each row do alike."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from .._arrays.outputs import PaddedChat, as_tensors
from .._arrays.ragged import Array, Ragged, index_runs, select
from .._arrays.sides import LOSS_MASK, get_token_side, with_token_side
from .._data.adapters import iterate
from .._utils.errors import warn
from .._utils.row_errors import Where, in_batch, with_row_context
from .splitter import splits_rows


def list_places(ragged: Ragged) -> Array:
    """Each value's place in its row."""
    return index_runs(np.zeros_like(ragged.lengths), ragged.lengths)


def select_tokens(ragged: Ragged, keep: Array) -> Ragged:
    """The same rows and their loss mask, with only the tokens where `keep` is True."""
    is_learned = get_token_side(ragged, LOSS_MASK).values
    return with_token_side(select(ragged, keep), LOSS_MASK, is_learned[keep])


def truncate(ragged: Ragged, max_length: int | None) -> Ragged:
    """The start of each row, with its loss mask."""
    if max_length is None or ragged.lengths.max(initial=0) <= max_length:
        return ragged
    return select_tokens(ragged, list_places(ragged) < max_length)


def find_unlearned(ragged: Ragged) -> Array:
    """Whether each row has nothing to learn."""
    learned = np.flatnonzero(get_token_side(ragged, LOSS_MASK).values)
    return cast(Array, np.diff(np.searchsorted(learned, ragged.offsets)) == 0)


def warn_if_unlearned(field: Any, ragged: Ragged, sources: Array, where: Where) -> bool:
    """Warn of the values that have nothing to learn, and say whether there are any."""
    if len(empty := sources[find_unlearned(ragged)]):
        cut = (
            f", or no room for it within max_length={field.max_length}" if field.max_length else ""
        )
        warn(
            f"{len(empty):,} of {sources[-1] + 1:,} rows have nothing to learn from, first "
            f"{where(int(empty[0]))}: they have no answer{cut}. A batch of only those has a loss of NaN.",
            hint="Drop them, or raise max_length; report counts them all. To generate, use "
            "process_prompts.",
        )
    return bool(len(empty))


def process_with_loss_mask(field: Any, values: Iterable[Any], return_tensors: str) -> PaddedChat:
    """`process`, which also warns as a schema does."""
    batch = list(iterate(values, "process"))
    if splits_rows(field):
        ragged, sources = with_row_context(field.split_to_ragged, batch)
    else:
        ragged, sources = with_row_context(field._checked_ragged, batch), np.arange(len(batch))
    warn_if_unlearned(field, ragged, sources, in_batch(batch))
    return cast(PaddedChat, as_tensors(field.from_ragged(ragged), return_tensors))
