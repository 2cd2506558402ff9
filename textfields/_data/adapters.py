"""A user's raw data behind the `Rows` interface: one class for each kind, chosen in `as_rows`."""

import contextlib
import functools
import operator
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._arrays.strings import Strings, read_arrow
from .._utils.errors import DataError, TextFieldsError, UsageError, describe, excerpt, listing
from .iterators import read_once
from .row_keys import epoch_key, keyed_row
from .rows import Rows, to_index_array

_HUGGING_FACE = ("datasets.arrow_dataset", "Dataset")


def as_rows(data: Any, caller: str) -> Rows:
    """A map-style dataset as `Rows`."""
    if isinstance(data, Rows):
        return data
    check_collection(data, caller)
    if not is_indexable(data):
        raise UsageError(
            f"{caller} needs rows with a length and indexing; got {excerpt(data)}. Try list(rows)."
        )
    kind = type(data)
    if kind in (list, tuple):
        return ListRows(data)
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if hasattr(data, "iloc"):
        return (
            PandasRows(data) if kind.__module__.partition(".")[0] == "pandas" else FrameRows(data)
        )
    if hasattr(data, "slice") and libraries & {"pyarrow", "polars"}:
        return ArrowRows(data) if "pyarrow" in libraries else ColumnarRows(data)
    is_hugging_face = (kind.__module__, kind.__name__) == _HUGGING_FACE
    return HuggingFaceRows(data) if is_hugging_face else DatasetRows(data)


def iterate(data: Any, caller: str) -> Iterator[Any]:
    """The rows of anything that has rows. A table's own iterator gives its columns."""
    if not is_indexable(data):
        check_collection(data, caller)
        return read_once(data, caller)
    rows = as_rows(data, caller)
    return iter(data if hasattr(data, "__iter__") and not isinstance(rows, _Table) else rows)


def is_indexable(data: object) -> bool:
    """Whether `data` is a map-style dataset. An IterableDataset inherits a `__getitem__` that raises."""
    kinds = {kind.__name__ for kind in type(data).__mro__}
    return (
        hasattr(data, "__len__") and hasattr(data, "__getitem__") and "IterableDataset" not in kinds
    )


def check_collection(data: object, caller: str) -> None:
    """Refuse a string, a path or a mapping where a collection of rows is expected."""
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise UsageError(
            f"{caller} takes many values, and got the single {excerpt(data)}. Put one value in a "
            "list; for a file, use a reader such as read_lines(path) or read_csv(path)."
        )
    if isinstance(data, Mapping):
        raise UsageError(
            f"{caller} takes many values, and got one mapping with the keys {listing(data)}. "
            "Put a single row in a list; turn a dict of columns into a list of rows."
        )
    if not hasattr(data, "__iter__") and not is_indexable(data):
        raise UsageError(f"{caller} takes many values, such as a list; got {excerpt(data)}.")


class DatasetRows(Rows):
    """Any map-style dataset, read a row at a time. It may be slow or random."""

    def __init__(self, data: Any) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return [self._fetch_one(index) for index in indices]

    def _fetch_one(self, index: int) -> Any:
        epoch = epoch_key.get()
        try:
            with keyed_row(None if epoch is None else (*epoch, index)):
                return self.data[index]
        except TextFieldsError:
            raise
        except Exception as error:
            raise DataError(f"row {index}: the dataset raised {describe(error)}.") from error


class ListRows(DatasetRows):
    """A list or a tuple of rows, of which the first is row `start` of its source."""

    _is_in_memory = True

    def __init__(self, data: Sequence[Any], start: int = 0) -> None:
        self.data, self.start = data, start

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return (
            list(self.data[run]) if (run := _as_slice(indices)) else [self.data[i] for i in indices]
        )

    def _where(self, index: int) -> str:
        return f"row {self.start + index}"


class HuggingFaceRows(DatasetRows):
    """A Hugging Face Dataset. It is read as a table while it has no transform and no format."""

    @property
    def _is_table(self) -> bool:  # type: ignore[override]
        return self.data.format["type"] is None

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        with contextlib.suppress(Exception):  # reading row by row names the row and the cause
            if self._is_table:
                return list(self.data.__getitems__(indices))
        return super()._fetch(indices)

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        with contextlib.suppress(Exception):
            if self._is_table and (run := _as_slice(indices)) and set(names) <= self._plain_names:
                return [read_arrow(c.chunks) for c in self._as_arrow[run].select(names).columns]
            if self._is_table:
                return list(map(self.data[indices].__getitem__, names))
        return None

    @functools.cached_property
    def _as_arrow(self) -> Any:
        return self.data.with_format("arrow")

    @property
    def _plain_names(self) -> set[str]:
        """The columns that its format shows, and whose cells it gives as they are stored."""
        features, shown = self.data.features, self.data.format["columns"]
        return {name for name in shown if type(features[name]).__name__ in ("Value", "ClassLabel")}

    def _checksum(self, names: Sequence[object]) -> int | None:
        return ArrowRows(self.data.data.table)._checksum(names) if self._is_table else None


class _Table(DatasetRows):
    _is_in_memory = _is_table = True


class FrameRows(_Table):
    """Anything with pandas' `iloc`. Indexing it directly would give a column or a label."""

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        picked = self.data.iloc[list(indices)]
        return list(picked.to_dict("records") if picked.ndim == 2 else picked)


class PandasRows(FrameRows):
    """A DataFrame or a Series. Plain numbers and strings are taken straight from its arrays."""

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        names = list(self.data.columns) if self.data.ndim == 2 else []
        if names and (columns := self._fetch_columns(indices, names)):
            return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        return list(_take_from_series(self.data, indices) or super()._fetch(indices))

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        if self.data.ndim != 2 or not all(name in self.data.columns for name in names):
            return None
        found: list[Any] = [_take_from_series(self.data[name], indices) for name in names]
        return None if None in found else found

    def _snapshot(self, names: Sequence[object]) -> Callable[[NDArray[np.int64]], bool] | None:
        def get_arrays() -> list[Any]:
            columns = [self.data] if self.data.ndim == 1 else map(self.data.get, names)
            return [None if column is None else _get_storage(column) for column in columns]

        saved = [cells.copy() if isinstance(cells, np.ndarray) else cells for cells in get_arrays()]
        objects = (
            cells for cells in saved if isinstance(cells, np.ndarray) and cells.dtype.hasobject
        )
        # A change inside a cell, such as a list, would not show.
        if not saved or any(cells is None for cells in saved) or not all(map(_are_plain, objects)):
            return None
        return lambda rows: all(
            _is_same(*pair, rows) for pair in zip(get_arrays(), saved, strict=True)
        )


class ColumnarRows(_Table):
    """A table or a single column of polars or pyarrow."""

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        if not (names := self._list_names()):
            return list(_take(self.data, indices))
        columns = [_take(self.data[name], indices) for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        has_all = set(names) <= set(self._list_names())
        return [_take(self.data[name], indices) for name in names] if has_all else None

    def _list_names(self) -> list[str]:
        return getattr(self.data, "column_names", None) or getattr(self.data, "columns", None) or []


class ArrowRows(ColumnarRows):
    """Arrow's cells cannot be assigned to, but its numbers may lie in a NumPy array that can be."""

    def _checksum(self, names: Sequence[object]) -> int | None:
        checksum, known = 0, self._list_names()
        wanted = names if names and set(names) <= set(known) else known
        for column in [self.data[name] for name in wanted] or [self.data]:
            is_text = str(column.type).endswith("string")
            for chunk in () if is_text else getattr(column, "chunks", [column]):
                for buffer in filter(None, chunk.buffers()):
                    checksum = zlib.crc32(buffer, checksum)
        return checksum


def _as_slice(indices: Sequence[int]) -> slice | None:
    is_run = isinstance(indices, range) and indices.step == 1 and len(indices) > 0
    return slice(indices[0], indices[-1] + 1) if is_run else None


def _are_plain(cells: Any) -> bool:
    return isinstance(cells, Strings) or set(map(type, cells)) <= {str, int}


def _is_same(now: Any, saved: Any, rows: NDArray[np.int64]) -> bool:
    return now is saved or (
        isinstance(now, np.ndarray)
        and isinstance(saved, np.ndarray)
        and (now.dtype, now.shape) == (saved.dtype, saved.shape)
        and now[rows].tobytes() == saved[rows].tobytes()  # for objects, their addresses
    )


def _take_from_series(series: Any, indices: Sequence[int]) -> Sequence[Any] | None:
    """Plain numbers or strings. Other cells give None, since pandas converts them in its own way."""
    if series.ndim != 1:  # a frame, or a name that several columns have
        return None
    if isinstance(stored := _get_storage(series), np.ndarray):
        cells: Sequence[Any] = stored[_as_slice(indices) or to_index_array(indices)].tolist()
        return cells if not stored.dtype.hasobject or _are_plain(cells) else None
    is_other = stored is None
    cells = (
        series.array.take(to_index_array(indices)).tolist() if is_other else _take(stored, indices)
    )
    return cells if _are_plain(cells) else None


def _get_storage(series: Any) -> Any:
    """The NumPy or Arrow array behind a Series, without a copy, or None for another kind."""
    dtype = series.dtype if series.ndim == 1 else None
    if (storage := getattr(dtype, "storage", None)) == "pyarrow":
        return series.array.__arrow_array__()
    is_numpy = storage == "python" or (isinstance(dtype, np.dtype) and dtype.kind in "biufO")
    return np.asarray(series.array) if is_numpy else None


def _take(column: Any, indices: Sequence[int]) -> Sequence[Any]:
    to_list = operator.methodcaller("to_pylist" if hasattr(column, "to_pylist") else "to_list")
    if _as_slice(indices):
        run = column.slice(indices[0], len(indices))
        is_arrow = hasattr(run, "to_pylist")
        return read_arrow(getattr(run, "chunks", [run])) if is_arrow else list(to_list(run))
    if getattr(column, "num_chunks", 0) == 1:
        with contextlib.suppress(NotImplementedError):  # for types that `take` lacks, such as views
            return list(column.chunk(0).take(to_index_array(indices)).to_pylist())
    # Slices, because pyarrow's `take` copies a whole column that has several chunks, and polars'
    # threads hang in a forked worker.
    return [value for at in indices for value in to_list(column.slice(at, 1))]
