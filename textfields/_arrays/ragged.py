"""Rows of different lengths in one flat array: what fields make, pad and cache."""

import itertools
import struct
from collections.abc import Iterable, Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._utils.errors import UsageError, excerpt
from .._utils.pickling import flatten_array, pickle_as_public, unflatten_array
from . import kernel

Array = NDArray[Any]
INT32, INT64, BOOL = np.dtype(np.int32), np.dtype(np.int64), np.dtype(bool)


class Layout(NamedTuple):
    """How rows are padded into a rectangle."""

    min_width: int = 1
    pad_to_multiple_of: int = 1
    padding_side: str = "right"
    batch_first: bool = True

    def to_saved(self) -> dict[str, Any]:
        """The options by their public names. Saved digests depend on this order."""
        return {
            "min_width": self.min_width,
            "pad_to_multiple_of": self.pad_to_multiple_of,
            "padding_side": self.padding_side,
            "batch_first": self.batch_first,
        }

    def widths(self, lengths: Array) -> Array:
        """The padded width of a batch, for each length that its longest row might have."""
        step = self.pad_to_multiple_of
        widths: Array = -(-np.maximum(lengths, self.min_width) // step) * step
        return widths


_PLAIN = Layout()
LAYOUT_OPTIONS = tuple(_PLAIN.to_saved())


def offsets_from(lengths: ArrayLike) -> NDArray[np.int64]:
    """Where each row starts, followed by where the last one ends."""
    if isinstance(lengths, list):
        return np.fromiter(itertools.accumulate(lengths, initial=0), np.int64, len(lengths) + 1)
    offsets = np.zeros(np.size(lengths) + 1, np.int64)
    offsets[1:] = lengths
    return offsets.cumsum(out=offsets)


def lengths_of(rows: Sequence[Sized]) -> NDArray[np.int64]:
    """The length of each row."""
    return np.fromiter(map(len, rows), np.int64, len(rows))


def int32s(numbers: Iterable[int], count: int) -> Array:
    """`count` Python integers as an array. `struct` reads many faster than NumPy does."""
    if count <= 64:
        return np.fromiter(numbers, INT32, count)
    return np.frombuffer(bytearray(struct.Struct(f"{count}i").pack(*numbers)), INT32)


def offsets_fit(offsets: Array, size: int) -> bool:
    """Whether `offsets` rise from 0 to `size`, as they must before anything trusts them."""
    if offsets.dtype != np.int64 or offsets.ndim != 1 or len(offsets) == 0:
        return False
    return bool(offsets[0] == 0 and offsets[-1] == size and (offsets[:-1] <= offsets[1:]).all())


@pickle_as_public
class Ragged:
    """Row `i` is `values[offsets[i]:offsets[i + 1]]`. Values may have trailing dimensions.

    Args:
        values: All rows' values, end to end.
        offsets: Where each row starts, followed by `len(values)`.
        sides: Named side columns, such as a loss mask: a plain `Ragged` each, with the same number
            of rows. They stay with their rows through caching and batching.

    >>> Ragged.from_rows([[7, 8], [9]], "int32").pad(0)[0].tolist()
    [[7, 8], [9, 0]]
    """

    __slots__ = ("offsets", "sides", "values")

    def __init__(
        self, values: ArrayLike, offsets: ArrayLike, sides: "Mapping[str, Ragged] | None" = None
    ) -> None:
        self.values: Array = np.asarray(values)
        self.offsets: NDArray[np.int64] = np.ascontiguousarray(offsets, np.int64)
        if self.values.ndim == 0 or not offsets_fit(self.offsets, len(self.values)):
            raise UsageError("The offsets of a Ragged must rise from 0 to len(values).")
        self.sides: Mapping[str, Ragged] = dict(sides or {})
        for name, side in self.sides.items():
            is_plain = isinstance(name, str) and isinstance(side, Ragged) and not side.sides
            if not is_plain or len(side) != len(self) or side.values.dtype.hasobject:
                raise UsageError(
                    f"A side is a Ragged of numbers under a name, with {len(self):,} rows as its "
                    f"owner has, and no sides of its own. {excerpt(name)} is not."
                )

    @classmethod
    def from_rows(cls, rows: Sequence[Sequence[Any]], dtype: DTypeLike) -> "Ragged":
        """Make a `Ragged` from nested sequences.

        Args:
            rows: A sequence of numbers for each row.
            dtype: The NumPy dtype of the values.
        """
        offsets = offsets_from(list(map(len, rows)))
        values = np.fromiter(itertools.chain.from_iterable(rows), dtype, offsets[-1])
        return unchecked_ragged(values, offsets, kind=cls)

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of values in each row."""
        return self.offsets[1:] - self.offsets[:-1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Array:
        row = range(len(self))[index]
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    def __repr__(self) -> str:
        sides = f", {self.sides!r}" if self.sides else ""
        return f"Ragged({self.values!r}, {self.offsets!r}{sides})"

    def __getstate__(self) -> list[Any]:
        return [flatten_array(self.values), flatten_array(self.offsets), dict(self.sides)]

    def __setstate__(self, state: list[Any]) -> None:
        Ragged.__init__(self, unflatten_array(state[0]), unflatten_array(state[1]), *state[2:])

    def pad(
        self, fill: float, dtype: DTypeLike | None = None, layout: Layout = _PLAIN
    ) -> tuple[Array, Array, Array]:
        """Pad the rows to one width, and give `(values, lengths, mask)`.

        Args:
            fill: The value wherever the mask is False.
            dtype: The dtype of the result; by default, that of the values.
            layout: A built-in field's options for padding. The default pads on the right.
        """
        least, multiple, side, batch_first = layout
        if dtype == "int64" and type(fill) is int and fits_kernel(self):
            ids, sizes, real, width = kernel.native.pad(
                self.values, self.offsets, fill, least, multiple, side == "left"
            )
            shape = (len(sizes) // 8, width)
            values, mask = np.ndarray(shape, INT64, ids), np.ndarray(shape, BOOL, real)
            lengths = np.frombuffer(sizes, INT64)
        else:
            lengths = self.lengths
            places = np.arange(-(-int(lengths.max(initial=least)) // multiple) * multiple)
            mask = (places if side == "right" else places[::-1]) < lengths[:, None]
            values = np.full(mask.shape + self.values.shape[1:], fill, dtype or self.values.dtype)
            values[mask] = self.values
        if not batch_first:
            values, mask = values.swapaxes(0, 1).copy(), mask.T.copy()
        return values, lengths, mask


def unchecked_ragged(
    values: Array, offsets: Array, sides: Mapping[str, Ragged] = {}, kind: type[Ragged] = Ragged
) -> Ragged:
    """A `Ragged` whose offsets the caller knows to be valid. It skips the constructor's checks."""
    ragged = object.__new__(kind)
    ragged.values, ragged.offsets, ragged.sides = values, offsets, sides
    return ragged


def one_per_row(values: Array) -> Ragged:
    """A `Ragged` with one value in each row."""
    return unchecked_ragged(values, np.arange(len(values) + 1, dtype=INT64))


def fits_kernel(ragged: Ragged) -> bool:
    """Whether the kernel is there, and can take these values."""
    return kernel.ENABLED and ragged.values.dtype == INT32 and ragged.values.strides == (4,)


def index_runs(starts: Array, lengths: Array) -> Array:
    """The indices of each run of `lengths` values from `starts`, end to end."""
    edges = offsets_from(lengths)
    indices: Array = np.repeat(starts - edges[:-1], lengths) + np.arange(edges[-1])
    return indices


def gather(ragged: Ragged, rows: Array) -> Ragged:
    """The given rows, in that order, with their sides."""
    values = ragged.values
    sides = ragged.sides and {name: gather(side, rows) for name, side in ragged.sides.items()}
    if kernel.ENABLED and values.size and values.flags.c_contiguous and not values.dtype.hasobject:
        picks = np.ascontiguousarray(rows, INT64)
        content, offsets = kernel.native.gather(
            values, ragged.offsets, values.nbytes // len(values), picks
        )
        picked = np.frombuffer(content, values.dtype)
        if values.ndim > 1:
            picked = picked.reshape(-1, *values.shape[1:])
        return unchecked_ragged(picked, np.frombuffer(offsets, INT64), sides)
    starts = ragged.offsets[rows]
    lengths = ragged.offsets[rows + 1] - starts
    return unchecked_ragged(values[index_runs(starts, lengths)], offsets_from(lengths), sides)


def gather_widened(ragged: Ragged, rows: Array) -> Ragged:
    """`gather` for plain rows of uint16 that lie end to end, which come out as int32."""
    if not kernel.ENABLED:
        picked = gather(ragged, rows)
        return unchecked_ragged(picked.values.astype(INT32), picked.offsets)
    values, offsets = kernel.native.gather(ragged.values, ragged.offsets, 2, rows, True)
    return unchecked_ragged(np.frombuffer(values, INT32), np.frombuffer(offsets, INT64))


def concatenate(parts: Iterable[Ragged]) -> Ragged:
    """The rows of each part in turn. A part with no values need not know their shape."""
    parts = list(parts)
    values = [part.values for part in parts if len(part.values)] or [parts[0].values]
    lengths = np.concatenate([part.lengths for part in parts])
    sides = {name: concatenate(part.sides[name] for part in parts) for name in parts[0].sides}
    return unchecked_ragged(np.concatenate(values), offsets_from(lengths), sides)


def to_lists(ragged: Ragged) -> list[list[Any]]:
    """The rows as Python lists."""
    values = ragged.values.tolist()
    return [values[start:end] for start, end in itertools.pairwise(ragged.offsets.tolist())]


def select(ragged: Ragged, keep: Array) -> Ragged:
    """The same rows, with only the values where `keep` is True."""
    return unchecked_ragged(ragged.values[keep], offsets_from(keep)[ragged.offsets])


def fill_empty(ragged: Ragged, value: int) -> Ragged:
    """The same rows, with `value` alone in each empty one."""
    lengths = ragged.lengths
    values = np.insert(ragged.values, ragged.offsets[:-1][lengths == 0], value)
    return unchecked_ragged(values, offsets_from(np.maximum(lengths, 1)))
