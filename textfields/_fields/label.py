"""One class a row."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.outputs import as_array
from .._arrays.ragged import Array, Ragged, one_per_row
from .._utils.registry import register
from .classes import ClassField, Label


@register("LabelField")
class LabelField(ClassField):
    """Labels to class ids. An unseen label raises, or is -100 with `on_unknown="ignore"`.

    >>> field = LabelField()
    >>> field.build_vocab(["yes", "no", "yes"])
    >>> field.process(["yes", "no"]).tolist(), field.decode([0])
    ([1, 0], ['no'])
    """

    incidental = ("on_unknown", "counts")

    def __init__(
        self, classes: Iterable[Label] | None = None, *, on_unknown: str = "error"
    ) -> None:
        super().__init__(classes, on_unknown)

    def decode(self, ids: Any) -> Any:
        """The class for one id, or a list of classes for many."""
        return self._names(as_array(ids).tolist())

    def tally(self, values: Sequence[Any]) -> Counter[Label]:
        """The count of each label."""
        return self._count(values)

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """One id a row."""
        self._check_built()
        return one_per_row(self._look_up(values))

    def from_ragged(self, ragged: Ragged) -> Array:
        """The ids, as int64."""
        return ragged.values.astype(np.int64)
