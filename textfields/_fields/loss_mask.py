"""Fields that learn only a part of each row."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.outputs import PaddedChat, as_tensors
from .._arrays.ragged import Array, Ragged, index_runs, select
from .._arrays.sides import LOSS_MASK, get_token_side, with_token_side
from .._data.adapters import iterate
from .._utils.errors import UsageError, warn
from .._utils.row_errors import Where, in_batch, with_row_context
from .base import BaseField
from .decoding import check_json_ids
from .observation import Observation
from .predictions import Prediction
from .splitter import Splitter, splits_rows


class LossMaskField(BaseField):
    """A prompt and what a model learns to write after it. A row keeps its first `max_length` tokens."""

    is_sequence = True
    max_length: int | None
    decode: Callable[..., str | list[str]]

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> PaddedChat:
        """Turn raw values into padded ids, their lengths, a mask and the loss mask.

        Args:
            values: Prompts with their completions, or for a chat whole conversations. One of those
                may give several rows, if `splits_rows` is True.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        batch = list(iterate(values, "process"))
        if splits_rows(self):
            ragged, sources = with_row_context(cast(Splitter, self).split_to_ragged, batch)
        else:
            ragged, sources = with_row_context(self._checked_ragged, batch), None
        warn_if_unlearned(self, ragged, sources, in_batch(batch))
        return cast(PaddedChat, as_tensors(self.from_ragged(ragged), return_tensors))

    def row_from_json(self, value: Any) -> Any:
        ids = check_json_ids(value.get("ids", value) if isinstance(value, dict) else value)
        return self.decode(np.array(ids, object), stop_at_eos=False)

    def _to_whole_ragged(self, values: Sequence[Any]) -> Ragged:
        """The rows before truncation, with their loss masks."""
        raise NotImplementedError

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        texts = self.decode(prediction.values)
        if isinstance(texts, str) or len(texts) != prediction.num_rows:
            raise UsageError(
                f"For texts, give one row of ids for each of the {prediction.num_rows:,} rows, as a "
                "model generates them after process_prompts."
            )
        return texts

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        return self._observe_rows(self._to_whole_ragged(values))

    def _observe_rows(self, whole: Ragged) -> Observation:
        unlearned = int(find_unlearned(truncate(whole, self.max_length)).sum())
        return Observation(whole.lengths, self.max_length, ("rows", "tokens"), unlearned=unlearned)


def add_loss_mask(padded: Sequence[Array], ragged: Ragged) -> PaddedChat:
    """A field's output, given the padded ids, lengths and mask of `ragged`."""
    loss_mask = padded[2].copy()
    loss_mask[padded[2]] = get_token_side(ragged, LOSS_MASK).values
    return PaddedChat(padded[0], padded[1], padded[2], loss_mask)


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
    """Whether each row has nothing to learn. No row is empty, and they may be a whole cache's."""
    is_learned = get_token_side(ragged, LOSS_MASK).values
    return cast(Array, np.maximum.reduceat(is_learned, ragged.offsets[:-1]) == 0)


def warn_if_unlearned(field: Any, ragged: Ragged, sources: Array | None, where: Where) -> bool:
    """Warn of the values that have nothing to learn, and say whether there are any.

    `sources` has the value that each row is from, if one may give several.
    """
    sources = np.arange(len(ragged)) if sources is None else sources
    if len(empty := sources[find_unlearned(ragged)]):
        cut = (
            f", or no room for it within max_length={field.max_length}" if field.max_length else ""
        )
        warn(
            f"{len(empty):,} of {sources.max() + 1:,} rows have nothing to learn from, first "
            f"{where(int(empty[0]))}: they have no answer{cut}. A batch of only those has a loss of NaN.",
            hint="Drop them, or raise max_length. A cache or a report counts them in all its rows. "
            "To generate, use process_prompts.",
        )
    return bool(len(empty))
