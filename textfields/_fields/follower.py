"""Fields that give something for each token of another field, their leader."""

import copy
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._arrays.ragged import Array, Ragged
from .._utils.errors import UsageError, excerpt
from .base import BaseField
from .predictions import Encoded
from .text import Field
from .text_base import SharedValues, TextField


class Follower(BaseField):
    """A field that a schema lays out as it does the field that `follows` names.

    The schema works with a copy that is bound to that leader. Each value of a bound copy is a
    tuple of the row's own value and the leader's.
    """

    follows: str | None
    _leader: TextField | None = None

    def _bind(self, leader: BaseField) -> Self:
        """A copy that follows `leader`."""
        is_dropping = isinstance(leader, Field) and leader.on_unknown == "drop"
        if not isinstance(leader, TextField) or is_dropping:
            raise UsageError(
                f"follows={excerpt(self.follows)} must name a Field or SubwordField that keeps every "
                f'token, so not one with on_unknown="drop"; it names {leader!r}.'
            )
        if self.is_sequence and leader.batch_first != self._padding_layout.batch_first:
            raise UsageError(
                f"{excerpt(self.follows)} has batch_first={leader.batch_first}. "
                f"Give the {type(self).__name__} that follows it the same."
            )
        twin = copy.copy(self)
        vars(twin).update(_leader=leader, _padding_layout=leader._padding_layout)
        return twin

    def _leader_columns(self, values: Sequence[Any] | None) -> set[str]:
        """The members of the leader's `Encoding` that these values need, or with None, decoding."""
        return {"word_ids"}

    def _gives_windows(self) -> bool:
        return self._leader is not None and self._leader.overlap is not None

    def _has_leader(self) -> bool:
        return self._leader is not None

    def _split_values(self, values: Sequence[Any]) -> tuple[Sequence[Any], Encoded | None]:
        """The rows' own values, and the leader's result if there is a leader."""
        if self._leader is None:
            return values, None
        own = [value[0] for value in values]
        if isinstance(values, SharedValues):
            return own, values.encoded
        followed = [value[1] for value in values]
        return own, self._leader._encode_for_followers(followed, self._leader_columns(values))


def take_by_word(encoded: Encoded, column: Array, fill: int) -> Ragged:
    """Lay out a value for each word as the leader's tokens are, with `fill` in the other slots."""
    by_token = np.append(column, column.dtype.type(fill))[encoded.encoding.word_ids]
    return encoded.arrangement.take(by_token, fill)
