"""Fields that give something for each token of another field."""

import copy
from collections.abc import Sequence
from typing import Any, Self

from .._arrays.ragged import Ragged, fill_empty, frame
from .._utils.errors import DataError, UsageError, excerpt
from .base import BaseField
from .text import Field


class Follower(BaseField):
    """A field that a schema keeps in step with the `Field` that `follows` names.

    The schema works with a copy that is bound to that field, whose values are pairs of the row's
    own value and the followed one.
    """

    follows: str | None
    _leader: Field | None = None
    _reads_leaders_column = False

    def _bound(self, leader: BaseField) -> Self:
        if not isinstance(leader, Field) or leader.on_unknown == "drop":
            raise UsageError(
                f"follows={excerpt(self.follows)} must name a Field that keeps every token, "
                f'so not one with on_unknown="drop"; it names {leader!r}.'
            )
        if leader.batch_first != self._padding_layout.batch_first:
            raise UsageError(
                f"{excerpt(self.follows)} has batch_first={leader.batch_first}. "
                f"Give the {type(self).__name__} that follows it the same."
            )
        twin = copy.copy(self)
        twin._leader, twin._padding_layout = leader, leader._padding_layout
        return twin

    def _split(self, values: Sequence[Any]) -> tuple[Sequence[Any], list[Sequence[str]] | None]:
        """The rows' own values, and the followed field's words for each, before lowercasing."""
        if self._leader is None:
            return values, None
        followed = [value[1] for value in values]
        pipeline = self._leader._text_pipeline
        words = pipeline.words(followed)
        if pipeline.transform and list(map(len, words)) != list(
            map(len, pipeline.tokens(followed))
        ):
            raise DataError(
                f"a transform of {excerpt(self.follows)} changes the number of tokens, so nothing "
                "can follow it. Move that work into the tokenizer, or into the data."
            )
        return [value[0] for value in values], words

    def _in_step(self, ragged: Ragged, filler: int) -> Ragged:
        """One value a word, cut as the followed field cuts, with `filler` at its markers."""
        if (leader := self._leader) is None:
            return ragged
        if leader.on_empty == "unk":
            ragged = fill_empty(ragged, filler)
        first, last = (None if t is None else filler for t in (leader.bos_token, leader.eos_token))
        return frame(ragged, leader.max_length, leader.truncation_side, first, last)
