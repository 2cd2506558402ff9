"""Fields that give something for each token of another field, their leader."""

from collections.abc import Sequence
from typing import Any

from .._arrays.arrangement import LeaderResult
from .._arrays.ragged import Layout, Ragged
from .._utils.checks import check_optional_str
from .._utils.errors import UsageError, excerpt
from .base import BaseField
from .options import option
from .text import Field
from .text_base import TextField


class Follower(BaseField):
    """A field that a schema lays out as it does the text field that `follows` names."""

    follows = option(check_optional_str)

    def to_ragged(self, values: Sequence[Any], leader: LeaderResult | None = None) -> Ragged:
        """Convert raw values to one row of numbers for each of the leader's rows.

        Args:
            values: A batch of raw values.
            leader: The leader's result for the same rows. A schema passes it.
        """
        raise NotImplementedError

    def from_ragged(self, ragged: Ragged, layout: Layout | None = None) -> Any:
        """Pad rows of numbers as the leader's are.

        Args:
            ragged: Rows that `to_ragged` gave.
            layout: The leader's options for padding. A schema passes them.
        """
        raise NotImplementedError

    def _check_leader(self, leader: BaseField) -> None:
        """Refuse a field that this one cannot follow."""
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

    def _leader_columns(self, values: Sequence[Any] | None) -> set[str]:
        """The members of the leader's `Encoding` that these values need, or with None, decoding."""
        return {"word_ids"}

    def _resolve(self, values: Sequence[Any], leader: LeaderResult) -> Sequence[Any]:
        """What these values mean beside their leader: the values to learn from, and to report on."""
        raise NotImplementedError

    def _needs_schema(self) -> UsageError:
        name = type(self).__name__
        return UsageError(f"This {name} works in a Schema, beside {excerpt(self.follows)}.")
