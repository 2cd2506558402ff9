"""Fields that make several rows of one value, as windows do of a long text."""

from collections.abc import Sequence
from typing import Any

from .._arrays.ragged import Array, Ragged


class Splitter:
    """What a field adds if one value may become several rows. A schema repeats its other outputs."""

    @property
    def splits_rows(self) -> bool:
        """Whether, with these options, one value may become several rows."""
        return True

    def split_to_ragged(self, values: Sequence[Any]) -> tuple[Ragged, Array]:
        """Give the rows of `to_ragged`, and for each the index of the value that it came from.

        Args:
            values: A batch of raw values. Each gives at least one row, and they stay in order.
        """
        raise NotImplementedError


def splits_rows(field: object) -> bool:
    """Whether a field of any kind may make several rows of one value."""
    return isinstance(field, Splitter) and field.splits_rows
