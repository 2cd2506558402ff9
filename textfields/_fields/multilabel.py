"""Any number of classes a row."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.outputs import Tensor, as_array, as_tensors
from .._arrays.ragged import Array, Ragged, offsets_from, select, unchecked_ragged
from .._serialization.serializable import SaveOptions
from .._utils.checks import check_int
from .._utils.errors import UsageError
from .._utils.registry import register
from .classes import ClassField, Label, check_sep, label_list
from .decoding import check_cached_ids


@register("MultiLabelField")
class MultiLabelField(ClassField):
    """Turns any number of labels a row into multi-hot floats.

    Args:
        sep: Split a value that is a string at this separator. Lists need none.
        classes: The classes in id order. By default `build_vocab` finds and sorts them.
        on_unknown: What an unseen label does: "error", or "ignore" to leave it out.

    >>> field = MultiLabelField(sep=",")
    >>> field.build_vocab(["joy,fear", "joy"])
    >>> field.process(["joy", ""]).tolist(), field.decode([0.9, 0.2])
    ([[0.0, 1.0], [0.0, 0.0]], ['fear'])
    """

    learned = (*ClassField.learned, "rows")
    incidental = ("on_unknown", "counts", "rows")

    sep: str | None
    _rows = 0

    def __init__(
        self,
        sep: str | None = None,
        *,
        classes: Iterable[Label] | None = None,
        on_unknown: str = "error",
    ) -> None:
        super().__init__(classes, on_unknown, sep=check_sep(sep))

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Tensor:
        """Turn a batch of rows of labels into ones and zeros, of shape `[batch, classes]`.

        Args:
            values: A list of labels, or a string with `sep` between them, for each row.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(Tensor, super().process(values, return_tensors=return_tensors))

    def decode(self, scores: Any, threshold: float = 0.5) -> list[Label] | list[list[Label]]:
        """Give the classes whose score is above `threshold`.

        Args:
            scores: A score for each class, for one row or for each row of a batch.
            threshold: The score to exceed. For logits, pass 0.
        """
        classes, chosen = self._built(), as_array(scores) > threshold
        if chosen.ndim not in (1, 2) or chosen.shape[-1] != len(classes):
            raise UsageError(
                f"decode takes {len(classes)} scores a row; got the shape {chosen.shape}."
            )
        names = [[classes[index] for index in np.flatnonzero(row)] for row in np.atleast_2d(chosen)]
        return names if chosen.ndim == 2 else names[0]

    def class_weights(self, *, return_tensors: str = "pt") -> Tensor:
        """Give `pos_weight` for a binary loss: rows without a class over rows with it, or 0 if unseen.

        Args:
            return_tensors: "pt" for a torch tensor, or "np" for a NumPy array.
        """
        counts = self._counted()
        weights = (self._rows - counts) / np.maximum(counts, 1) * (counts > 0)
        return cast(Tensor, as_tensors(weights.astype(np.float32), return_tensors))

    def tally(self, values: Sequence[Any]) -> Counter[Any]:
        tally = super().tally(values)
        tally[None] = len(values)  # the number of rows, for class_weights
        return tally

    def learn(self, tally: Counter[Any]) -> None:
        super().learn(Counter({label: n for label, n in tally.items() if label is not None}))
        self._rows = tally[None]

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._check_built()
        rows = list(map(self._distinct, values))
        ids = self._look_up(label for row in rows for label in row)
        return select(unchecked_ragged(ids, offsets_from(list(map(len, rows)))), ids >= 0)

    def from_ragged(self, ragged: Ragged) -> Array:
        check_cached_ids(ragged, 0, len(self._built()))
        hot = np.zeros((len(ragged), len(self._built())), np.float32)
        hot[np.repeat(np.arange(len(ragged)), ragged.lengths), ragged.values] = 1
        return hot

    def _list_labels(self, values: Sequence[Any]) -> list[Label]:
        return [label for value in values for label in self._distinct(value)]

    def _distinct(self, value: Any) -> list[Label]:
        labels = label_list(list(value) if isinstance(value, set | frozenset) else value, self.sep)
        return sorted(set(labels), key=repr)

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        learned = super()._get_learned(include)
        return learned | {"rows": self._rows} if "counts" in learned else learned

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        super()._set_learned(learned)
        self._rows = check_int("rows", learned.get("rows", 0))
