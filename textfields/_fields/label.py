"""One class a row."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.outputs import Tensor, as_array
from .._arrays.ragged import Array, Ragged, one_per_row
from .._arrays.strings import Strings
from .._arrays.tables import find_distinct
from .._utils.errors import DataError, excerpt
from .._utils.registry import register
from .classes import Label
from .draft import DraftsClasses
from .predictions import Prediction, pick_classes


@register("LabelField")
class LabelField(DraftsClasses):
    """Turns one label a row into a class id.

    Args:
        classes: The classes in id order. By default `build_vocab` finds and sorts them. A text that
            spells a class's number, as in a CSV file, is that class.
        on_unknown: What an unseen or missing label does: "error", or "ignore" to give -100, which
            losses skip.

    >>> field = LabelField()
    >>> field.build_vocab(["yes", "no", "yes"])
    >>> field.process(["yes", "no"]).tolist(), field.decode([0])
    ([1, 0], ['no'])
    """

    incidental = ("on_unknown", "counts")
    _is_scalar = True

    def __init__(
        self, classes: Iterable[Label] | None = None, *, on_unknown: str = "error"
    ) -> None:
        super().__init__(classes, on_unknown=on_unknown)

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Tensor:
        """Turn a batch of labels into class ids, of shape `[batch]`.

        Args:
            values: The raw labels.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(Tensor, super().process(values, return_tensors=return_tensors))

    def decode(self, ids: Any) -> Label | list[Any] | None:
        """Turn class ids back into labels. -100 gives None.

        Args:
            ids: One id, which gives one label, or many, which give a list.
        """
        return cast(Label | list[Any] | None, self._names(as_array(ids).tolist()))

    def tally(self, values: Sequence[Any]) -> Counter[Any]:
        if not isinstance(values, Strings) or self._init_options["classes"] is not None:
            return super().tally(values)
        labels, counts, _ = find_distinct(values)
        found = dict(zip(labels, counts.tolist(), strict=True))
        return Counter({label: found[label] for label in super().tally(labels)})

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._refuse_if_unbuilt()
        if not isinstance(values, Strings):
            return one_per_row(self._look_up(values))
        labels, _, places = find_distinct(values)
        return one_per_row(self._look_up(labels).take(places))

    def from_ragged(self, ragged: Ragged) -> Array:
        return ragged.values.astype(np.int64)

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        array, num_classes = prediction.to_array(), len(self._built())
        if array.dtype.kind == "f":
            ids = pick_classes(prediction.average(array), num_classes)[0].tolist()
        else:  # the windows of a row vote
            votes = zip(
                prediction.source_rows.tolist(),
                pick_classes(array, num_classes)[0].tolist(),
                strict=True,
            )
            by_row = itertools.groupby(votes, lambda vote: vote[0])
            ids = [Counter(index for _, index in row).most_common(1)[0][0] for _, row in by_row]
        return list(self._names(ids))

    def row_from_json(self, value: Any) -> Any:
        if type(value) is not int:
            raise DataError(f"expected one id, such as 3; got {excerpt(value)}.")
        return self._names(value)
