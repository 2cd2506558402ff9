"""Parquet files, copied into Arrow batches because Parquet cannot give one row cheaply."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..._arrays.strings import read_arrow
from ..._io.stream import InputFile, Stream, decompress
from ..._utils.errors import DataError, TextFieldsError, listing, printable
from ..._utils.optional import require
from ..columns import find_positions, index_columns
from ..index_store import Spool
from ..shard import FileShard, split_by_size
from .base import Ints
from .nested import Nested

_BATCH = 1024
_MAX_UNPACKED = 32 << 20  # in memory
_MAX_OPEN_ARRAYS = 8192  # for each file; an open batch is a view, of about 1 kB for each column


class ParquetShard(FileShard):
    """A shard whose index holds the start, the stop and the first row of each batch.

    The reader may add to the layout: "partition" has columns of one value, from the names of the
    file's folders, and "dropped" has columns to leave out.
    """

    @property
    def names(self) -> list[str]:
        dropped = self.layout.get("dropped", ())
        stored = [name for name in self.layout["names"] if name not in dropped]
        return [*stored, *self.layout.get("partition", ())]

    def locate(self, row: int) -> str:
        return f"row {self.first + row}"

    def fetch(self, rows: Ints, names: Sequence[str] | None) -> Sequence[Sequence[Any]] | None:
        known = self.names
        if names is None:
            kind = Nested if self.layout["nested"] else dict
            columns = self._get_columns(rows, known)
            return [[kind(zip(known, row, strict=True)) for row in zip(*columns, strict=True)]]
        if (places := find_positions(names, known)) is not None:
            return self._get_columns(rows, [known[place] for place in places])
        return index_columns((self.fetch(rows, None) or [[]])[0], names)  # for dotted names

    def find_splits(self, size: int) -> list[int]:
        index = self._get_index().records
        firsts = index[split_by_size(index[:, 0], size), 2] - self.first
        return [0, *(row for row in firsts.tolist() if 0 < row < self.count)] if self.count else []

    def _get_columns(self, rows: Ints, names: list[str]) -> list[Sequence[Any]]:
        partition = self.layout.get("partition", {})
        stored = iter(self._read_columns(rows, [name for name in names if name not in partition]))
        return [[partition[n]] * len(rows) if n in partition else next(stored) for n in names]

    def _read_columns(self, rows: Ints, names: list[str]) -> Sequence[Sequence[Any]]:
        arrow = require("pyarrow", "read_parquet")
        self.source.check()
        entry = self._get_index()
        rows = rows + self.first
        batches = np.searchsorted(entry.records[:, 2], rows, "right") - 1
        edges = [0, *(np.flatnonzero(np.diff(batches)) + 1).tolist(), len(rows)]
        columns: list[list[Any]] = [[] for _ in names]
        is_run = len(rows) > 1 and (np.diff(rows) == 1).all()
        with self._wrap_arrow_errors():
            for low, high in itertools.pairwise(edges):
                start, stop, first = entry.records[batches[low]].tolist()
                if (batch := entry.opened.get(start)) is None:
                    stream = arrow.ipc.open_stream(arrow.py_buffer(entry.copy[start:stop]))
                    batch = stream.read_next_batch()
                    if len(entry.opened) * batch.num_columns < _MAX_OPEN_ARRAYS:
                        entry.opened[start] = batch
                picks = rows[low:high] - first
                for column, name in zip(columns, names, strict=True):
                    values = batch.column(name)
                    if is_run:
                        column.append(values.slice(picks[0], len(picks)))
                    else:
                        column += [values[pick].as_py() for pick in picks.tolist()]
            return list(map(read_arrow, columns)) if is_run else columns

    def _write_index(self, copy: Spool, records: Spool) -> dict[str, Any]:
        arrow = require("pyarrow", "read_parquet")
        parquet = require("pyarrow.parquet", "read_parquet")
        count = 0
        with self._open_seekable() as content:
            with self._wrap_arrow_errors():
                file = parquet.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False)
                names = file.schema_arrow.names
                nested = any(map(arrow.types.is_struct, file.schema_arrow.types))
                index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", ())
                notes = {"index": [name for name in names if name in index]}
            if len(set(names)) < len(names):
                raise DataError(
                    f"{self.source.label} repeats a column's name: {listing(names)}. Rename it."
                )
            for data, rows in self._iter_batches(arrow, file):
                records.write(np.array([copy.tell(), copy.tell() + len(data), count], "<i8").data)
                copy.write(data)
                count += rows
        return {"names": names, "nested": nested, "count": count, "notes": notes}

    @contextlib.contextmanager
    def _open_seekable(self) -> Iterator[Any]:
        """The file, or if it is compressed a temporary copy of its content."""
        with self.source.opened() as file, tempfile.SpooledTemporaryFile(_MAX_UNPACKED) as unpacked:
            stream = decompress(raw := Stream(file.read), InputFile(self.source.label))
            for block in () if stream is raw else stream:
                unpacked.write(block)
            yield file if stream is raw else unpacked

    def _iter_batches(self, arrow: Any, file: Any) -> Iterator[tuple[Any, int]]:
        with self._wrap_arrow_errors():
            # Each batch would carry a column's whole dictionary. So dictionaries are decoded, and
            # as pyarrow copies them for every read, more is read at a time.
            schema = arrow.schema([_without_dictionary(arrow, f) for f in file.schema_arrow])
            is_plain = schema.types == file.schema_arrow.types
            size = _BATCH if is_plain else 64 * _BATCH
            for group in range(file.num_row_groups):
                for whole in file.iter_batches(size, [group], use_threads=False):
                    for start in range(0, whole.num_rows, _BATCH):
                        table = arrow.Table.from_batches([whole.slice(start, _BATCH)])
                        with arrow.ipc.new_stream(
                            sink := arrow.BufferOutputStream(), schema
                        ) as out:
                            out.write_table(table if is_plain else table.cast(schema))
                        yield sink.getvalue(), table.num_rows

    @contextlib.contextmanager
    def _wrap_arrow_errors(self) -> Iterator[None]:
        try:
            yield
        except TextFieldsError:
            raise
        except Exception as error:  # pyarrow raises many kinds, and passes on those of gzip
            raise DataError(
                f"{self.source.label} cannot be read as Parquet ({printable(error)[:200]}). "
                "Check that it is a Parquet file, and whole."
            ) from None


def _without_dictionary(arrow: Any, field: Any) -> Any:
    kind = field.type
    if arrow.types.is_dictionary(kind):
        kind = kind.value_type
    elif arrow.types.is_struct(kind):
        kind = arrow.struct([_without_dictionary(arrow, member) for member in kind])
    elif arrow.types.is_list(kind):
        kind = arrow.list_(_without_dictionary(arrow, kind.value_field))
    elif arrow.types.is_large_list(kind):
        kind = arrow.large_list(_without_dictionary(arrow, kind.value_field))
    return field.with_type(kind)
