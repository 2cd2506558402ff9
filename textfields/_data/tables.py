"""Reading cells out of the tables of pandas, pyarrow, polars and Hugging Face, a column at a time."""

import contextlib
import operator
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_HUGGING_FACE = ("datasets.arrow_dataset", "Dataset")


def is_table(data: object) -> bool:
    """Whether `data` is a table or a column of pandas, pyarrow or polars."""
    return hasattr(data, "iloc") or _is_columnar(data)


def is_pandas(data: object) -> bool:
    """Whether `data` is a DataFrame or a Series of pandas itself, and not a look-alike."""
    return hasattr(data, "iloc") and type(data).__module__.partition(".")[0] == "pandas"


def is_plain_dataset(data: Any) -> bool:
    """Whether `data` is a Hugging Face Dataset without a transform or a format, as of now."""
    is_dataset = (type(data).__module__, type(data).__name__) == _HUGGING_FACE
    return is_dataset and data.format["type"] is None


def checksum_arrow(data: Any, names: Sequence[object]) -> int | None:
    """A checksum of what can change in these columns of an Arrow table, or None for other data.

    Arrow's cells cannot be assigned to, but its numbers may lie in a NumPy array that can be.
    """
    if is_plain_dataset(data):
        data = data.data.table
    elif not _is_columnar(data) or "pyarrow" not in _find_libraries(type(data)):
        return None
    checksum, known = 0, _get_column_names(data) or []
    wanted = names if names and set(names) <= set(known) else known
    for column in [data[name] for name in wanted] or [data]:
        for chunk in (
            () if str(column.type).endswith("string") else getattr(column, "chunks", [column])
        ):
            for buffer in filter(None, chunk.buffers()):
                checksum = zlib.crc32(buffer, checksum)
    return checksum


class FrameSnapshot:
    """What some columns of a DataFrame hold, or a Series, to notice when cells are assigned to."""

    def __init__(self, frame: Any, names: Sequence[object]) -> None:
        self._frame, self._names = frame, names
        self._saved = [c.copy() if isinstance(c, np.ndarray) else c for c in self._get_arrays()]

    @property
    def is_complete(self) -> bool:
        """Whether every change would show. One inside a cell, such as a list, would not."""
        objects = (c for c in self._saved if isinstance(c, np.ndarray) and c.dtype.hasobject)
        is_flat = all(set(map(type, cells)) <= {str, int} for cells in objects)
        return is_flat and bool(self._saved) and all(cells is not None for cells in self._saved)

    def matches(self, rows: NDArray[np.int64]) -> bool:
        """Whether these rows are as they were."""
        for now, saved in zip(self._get_arrays(), self._saved, strict=True):
            if now is not saved and not (
                isinstance(now, np.ndarray)
                and isinstance(saved, np.ndarray)
                and (now.dtype, now.shape) == (saved.dtype, saved.shape)
                and now[rows].tobytes() == saved[rows].tobytes()  # for objects, their addresses
            ):
                return False
        return True

    def _get_arrays(self) -> list[Any]:
        frame = self._frame
        columns = [frame] if frame.ndim == 1 else [frame.get(name) for name in self._names]
        return [None if column is None else _get_storage(column) for column in columns]


def take_rows(table: Any, indices: Sequence[int]) -> list[Any]:
    """Whole rows of what `is_table` accepts: dicts, or the cells if it is one column."""
    if hasattr(table, "iloc"):  # pandas, where table[0] would be a column or a label
        is_series = is_pandas(table) and table.ndim == 1
        if is_series and (cells := _take_from_series(table, indices)) is not None:
            return cells
        picked = table.iloc[list(indices)]
        return list(picked.to_dict("records") if picked.ndim == 2 else picked)
    if (names := _get_column_names(table)) is None:
        return _take(table, indices)
    columns = [_take(table[name], indices) for name in names]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def take_columns(data: Any, indices: Sequence[int], names: Sequence[str]) -> list[list[Any]] | None:
    """One list for each name, or None if they must be picked out of whole rows."""
    if is_pandas(data):
        if data.ndim != 2 or not all(name in data.columns for name in names):
            return None
        found = [_take_from_series(data[name], indices) for name in names]
        return None if None in found else [cells for cells in found if cells is not None]
    if _is_columnar(data) and set(names) <= set(_get_column_names(data) or ()):
        return [_take(data[name], indices) for name in names]
    if is_plain_dataset(data):
        with contextlib.suppress(Exception):  # reading row by row names the row and the cause
            batch = data[indices]
            return [batch[name] for name in names]
    return None


def _find_libraries(kind: type) -> set[str]:
    return {base.__module__.partition(".")[0] for base in kind.__mro__}


def _is_columnar(data: object) -> bool:
    is_sliced = all(hasattr(data, name) for name in ("slice", "__len__", "__getitem__"))
    return is_sliced and not _find_libraries(type(data)).isdisjoint(("pyarrow", "polars"))


def _get_column_names(data: Any) -> list[str] | None:
    return getattr(data, "column_names", None) or getattr(data, "columns", None)


def _take_from_series(series: Any, indices: Sequence[int]) -> list[Any] | None:
    """Plain numbers or strings. Other cells give None, since pandas converts them in its own way."""
    if isinstance(stored := _get_storage(series), np.ndarray):
        cells: list[Any] = stored[_as_index(indices)].tolist()
        if not stored.dtype.hasobject:
            return cells
    elif stored is not None:
        cells = _take(stored, indices)
    elif series.ndim == 1:
        cells = series.array.take(np.asarray(indices, np.int64)).tolist()
    else:
        return None
    return cells if set(map(type, cells)) <= {str, int} else None


def _as_index(indices: Sequence[int]) -> Any:
    is_run = isinstance(indices, range) and indices.step == 1 and len(indices) > 0
    return slice(indices[0], indices[-1] + 1) if is_run else np.asarray(indices, np.int64)


def _get_storage(series: Any) -> Any:
    """The NumPy or Arrow array behind a Series, without a copy, or None for another kind."""
    if series.ndim != 1:  # a name that several columns have
        return None
    dtype = series.dtype
    if (storage := getattr(dtype, "storage", None)) == "pyarrow":
        return series.array.__arrow_array__()
    is_numpy = storage == "python" or (isinstance(dtype, np.dtype) and dtype.kind in "biufO")
    return np.asarray(series.array) if is_numpy else None


def _take(column: Any, indices: Sequence[int]) -> list[Any]:
    is_run = isinstance(indices, range) and indices.step == 1
    if not is_run and getattr(column, "num_chunks", 0) == 1:
        with contextlib.suppress(NotImplementedError):  # for types that `take` lacks, such as views
            return list(column.chunk(0).take(np.asarray(indices, np.int64)).to_pylist())
    # Slices, because pyarrow's `take` copies a whole column that has several chunks, and polars'
    # threads hang in a forked worker.
    to_list = operator.methodcaller("to_pylist" if hasattr(column, "to_pylist") else "to_list")
    if is_run and indices:
        return list(to_list(column.slice(indices[0], len(indices))))
    return [value for at in indices for value in to_list(column.slice(at, 1))]
