"""Columns that are numbers already: one a row, or an array a row."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.arrangement import Arranger, Template
from .._arrays.outputs import PaddedArray, Tensor, as_array
from .._arrays.ragged import (
    LAYOUT_OPTIONS,
    Array,
    Ragged,
    lengths_of,
    offsets_from,
    one_per_row,
    unchecked_ragged,
)
from .._utils.checks import check_dtype
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .._utils.row_errors import DECIMAL, is_missing, wrong_value
from .base import BaseField
from .observation import Observation
from .options import list_arguments, option
from .padded import PaddedField
from .predictions import Prediction

DTYPES = ("float32", "float64", "float16", "int64", "int32", "int16", "int8", "uint8", "bool")


@register("NumberField")
class NumberField(BaseField):
    """Takes one number a row, which may be spelled as text.

    Args:
        dtype: The dtype of the output. A value that it cannot hold raises.
        missing: The number to use for None, NaN or a blank. By default they raise.

    >>> NumberField().process(["0.5", 2]).tolist()
    [0.5, 2.0]
    """

    incidental = ("dtype", "missing")
    _is_scalar = True

    dtype = option(check_dtype, DTYPES)
    missing: float | None

    def __init__(self, *, dtype: Any = "float32", missing: float | None = None) -> None:
        missing = None if missing is None else _check_number("missing", missing, dtype)
        super().__init__(dtype=dtype, missing=missing)

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Tensor:
        """Turn a batch of numbers into a tensor of shape `[batch]`.

        Args:
            values: The numbers, or strings that spell them.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(Tensor, super().process(values, return_tensors=return_tensors))

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        if self.missing is not None:
            values = [self.missing if _is_absent(value) else value for value in values]
        numbers = [_number(value, "a number as missing=") for value in values]
        return one_per_row(_cast(np.array(numbers, object), self.dtype))

    def from_ragged(self, ragged: Ragged) -> Array:
        return ragged.values

    def row_from_json(self, value: Any) -> Any:
        return value

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        numbers = self.to_ragged(values).values
        return Observation(
            numbers=numbers, blank_is_missing=True, fills_missing=self.missing is not None
        )

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        means = prediction.average(prediction.to_array())
        if means.size != len(means):
            raise UsageError(
                f"For a number, give one prediction a row; got the shape {means.shape}."
            )
        return list(means.ravel().tolist())


@register("ArrayField")
class ArrayField(PaddedField):
    """Takes an array a row, and pads its first dimension. The others must be alike in all rows.

    Args:
        dtype: The dtype of the output. A value that it cannot hold raises.
        pad_value: The number that pads rows to one width.
        max_length: Truncate the first dimension to this length.
        truncation_side: The end that truncation removes: "right" or "left".
        min_width: Pad every batch to at least this width.
        pad_to_multiple_of: Round the width of a batch up to a multiple of this.
        padding_side: Where padding goes: "right" or "left".
        batch_first: Give `[batch, time]`. With False, give `[time, batch]`.

    >>> ArrayField().process([[0.5, 1], [2]]).values.tolist()
    [[0.5, 1.0], [2.0, 0.0]]
    """

    incidental = ("dtype", "pad_value", "max_length", "truncation_side", *LAYOUT_OPTIONS)

    dtype = option(check_dtype, DTYPES)
    pad_value: float

    def __init__(
        self,
        *,
        dtype: Any = "float32",
        pad_value: float = 0,
        max_length: int | None = None,
        truncation_side: str = "right",
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
        batch_first: bool = True,
    ) -> None:
        pad_value = _check_number("pad_value", pad_value, dtype)
        super().__init__(**list_arguments(locals()))

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> PaddedArray:
        """Pad a batch of arrays to one length.

        Args:
            values: An array, a tensor or nested lists for each row. Strings may spell the numbers.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(PaddedArray, super().process(values, return_tensors=return_tensors))

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        return Arranger(Template(), self.max_length, self.truncation_side).apply(self._join(values))

    def from_ragged(self, ragged: Ragged) -> PaddedArray:
        return PaddedArray(*ragged.pad(self.pad_value, self.dtype, self._padding_layout))

    def row_from_json(self, value: Any) -> Any:
        return value

    def measure_lengths(self, values: Sequence[Any]) -> tuple[Array, int | None]:
        """Give each array's length before truncation, and `max_length`.

        Args:
            values: A batch of arrays.
        """
        return self._join(values).lengths, self.max_length

    def _join(self, values: Sequence[Any]) -> Ragged:
        """The arrays end to end, untruncated."""
        arrays = [_cast(_array(value), self.dtype) for value in values]
        shaped = [array for array in arrays if array.shape != (0,)] or [np.empty(0, self.dtype)]
        for array in shaped:
            if array.shape[1:] != shaped[0].shape[1:]:
                raise DataError(
                    f"an array has the shape {array.shape}, and an earlier one {shaped[0].shape}. "
                    "Only the first dimension may differ; if another one varies, transpose."
                )
        return unchecked_ragged(np.concatenate(shaped), offsets_from(lengths_of(arrays)))


def _check_number(name: str, value: Any, dtype: Any) -> float:
    """An option's number, which must fit `dtype`."""
    if is_missing(value):
        raise UsageError(f"{name}: expected a finite number; got {excerpt(value)}.")
    try:
        _cast(np.array([number := _number(value)], object), check_dtype("dtype", dtype, DTYPES))
    except DataError as error:
        raise UsageError(f"{name}: {error}") from None
    return number


def _is_absent(value: Any) -> bool:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return not value.strip() if isinstance(value, str) else is_missing(value)


def _number(value: Any, if_missing: str = "") -> float:
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(number, str):
        if not DECIMAL.fullmatch(text := number.strip()):
            fix = f" For blanks, give the field {if_missing}." if if_missing and not text else ""
            raise DataError(
                f"{excerpt(number)} is not a number. Write numbers like 1234.5 or -2e-3.{fix}"
            )
        number = int(text) if text.lstrip("+-").isdigit() and len(text) < 40 else float(text)
    if is_missing(number) or not isinstance(number, int | float) or abs(number) > 1.7e308:
        fix = " For several a row, use ArrayField."
        raise wrong_value(value, "a finite number", fix, if_missing=if_missing)
    return number


def _array(value: Any) -> Array:
    try:
        array = as_array(value)
    except ValueError:
        raise DataError("the inner lists differ in length. Only the outermost may vary.") from None
    cells = np.array(value, object) if array.ndim and array.dtype.kind in "UOT" else None
    if cells is not None and all(isinstance(cell, str | int | float) for cell in cells.flat):
        numbers = [cell if isinstance(cell, float) else _number(cell) for cell in cells.flat]
        return np.array(numbers, object).reshape(cells.shape)
    if array.ndim == 0 or array.dtype.kind not in "biuf":
        raise wrong_value(value, "an array of numbers")
    return array


def _cast(array: Array, dtype: str) -> Array:
    """`array` as `dtype`. Floats may round; nothing else may change."""
    if array.dtype == dtype:
        return array
    try:
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
        if cast.dtype.kind == "f":
            fits = not np.isinf(cast).any() or np.array_equal(np.isinf(cast), abs(array) == np.inf)
        else:
            fits = np.array_equal(cast, array)
    except (OverflowError, ValueError):
        fits = False
    if not fits:
        raise DataError(
            f"{excerpt(array.tolist())} does not fit {dtype}. Choose a dtype that holds it."
        )
    return cast
