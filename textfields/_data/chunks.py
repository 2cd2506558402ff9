"""Reading any source of rows in chunks of bounded size."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .rows import Rows, as_rows, check_collection, is_indexable

CHUNK_BYTES = 2**20
_MAX_ROWS = 2**14


class RowsInMemory(Rows):
    """Rows that have been read already, and the number of the first."""

    def __init__(self, rows: list[Any], start: int) -> None:
        self.rows = rows
        self.start = start

    def __len__(self) -> int:
        return len(self.rows)

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return self.rows if indices == range(len(self)) else [self.rows[i] for i in indices]

    def _where(self, index: int) -> str:
        return f"row {self.start + index}"


def iterate(source: Any, caller: str) -> Iterator[Any]:
    """The rows of anything that has rows. A DataFrame's own iterator gives its column names."""
    check_collection(source, caller)
    use_indexing = hasattr(source, "iloc") or (
        is_indexable(source) and not hasattr(source, "__iter__")
    )
    return iter(as_rows(source, caller) if use_indexing else source)


def chunks(source: Any, caller: str) -> Iterator[Rows]:
    """`source` in pieces that can be sent to other processes: ranges of files where possible."""
    if isinstance(source, Rows) and (parts := source._parts(CHUNK_BYTES)) is not None:
        yield from parts
        return
    rows, start, count = iterate(source, caller), 0, 64
    while held := list(itertools.islice(rows, count)):
        yield RowsInMemory(held, start)
        start += len(held)
        sample = held[:: len(held) // 16 + 1]
        row_bytes = sum(map(_estimate_size, sample)) // len(sample) + 1
        count = max(1, min(CHUNK_BYTES // row_bytes, _MAX_ROWS))


def _estimate_size(row: Any) -> int:
    if isinstance(row, str):
        return len(row)
    if isinstance(row, Mapping | tuple):
        cells = row.values() if isinstance(row, Mapping) else row
        return sum(
            8 if isinstance(cell, Mapping | tuple) else _estimate_size(cell) for cell in cells
        )
    return 8 * len(row) if isinstance(row, list) else int(getattr(row, "nbytes", 8))
