"""A column that passes through untouched."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.ragged import Ragged, one_per_row
from .._utils.registry import register
from .base import BaseField


@register("RawField")
class RawField(BaseField):
    """Passes values through unchanged, as a list. Only JSON values can be cached.

    >>> RawField().process(["id-7", None])
    ['id-7', None]
    """

    _is_scalar = True

    def __init__(self) -> None:
        super().__init__()

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        return one_per_row(np.fromiter(values, object, len(values)))

    def from_ragged(self, ragged: Ragged) -> list[Any]:
        return list(ragged.values)

    def _from_json(self, value: Any) -> Any:
        return value
