"""What all readers and their views share, and the view of one column."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._utils.errors import DataError, UsageError, excerpt
from .formats.base import Ints
from .rows import Rows, no_such_column
from .shard import digest_of


def as_array(indices: Sequence[int]) -> Ints:
    """Row numbers as an array."""
    if isinstance(indices, range):
        return np.arange(indices.start, indices.stop, indices.step, dtype=np.int64)
    return np.asarray(indices, np.int64)


def reduced(kind: str, *state: object) -> tuple[Any, ...]:
    """What `__reduce__` gives: every reader is rebuilt by the one function that pickles name."""
    from .restore import _restore_rows  # it imports every kind, and so this module

    return _restore_rows, (kind, *state)


class Reader(Rows):
    """Rows that can give one of their columns."""

    def column(self, name: str | int) -> "Column":
        """One column, as a sequence that is read when asked for.

        field.build_vocab(read_csv("reviews.csv").column("text"))
        """
        return Column.checked(self, name)


class Column(Rows):
    """One value of each row: by name from mappings, by position from tuples."""

    def __init__(self, rows: Rows, name: str | int) -> None:
        self._rows, self._name = rows, name

    @classmethod
    def checked(cls, rows: Rows, name: object) -> "Column":
        """The column, once the first row is seen to have it."""
        if isinstance(name, bool) or not isinstance(name, str | int):
            raise UsageError(
                f"A column is given by its name, or for tuples its position; got {excerpt(name)}."
            )
        column = cls(rows, name)
        column[:1]
        return column

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return f"<column {excerpt(self._name)} of {self._rows!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced("column", self._rows, self._name)

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        if isinstance(self._name, str):
            columns = self._rows._fetch_columns(indices, [self._name])
            if columns is not None:
                return columns[0]
        rows = self._rows._fetch(indices)
        return [self._pick(row, index) for row, index in zip(rows, indices, strict=True)]

    def _pick(self, row: Any, index: int) -> Any:
        name = self._name
        if isinstance(row, Mapping):
            if name in row:
                return row[name]
            raise DataError(f"{self._where(index)}: {no_such_column(name, list(row))}")
        if isinstance(row, tuple | list):
            if isinstance(name, int) and -len(row) <= name < len(row):
                return row[name]
            if name in getattr(row, "_fields", ()):
                return getattr(row, str(name))
        raise DataError(
            f"{self._where(index)}: {excerpt(row)} has no column {excerpt(name)}. "
            "Mappings have columns by name, and tuples by position."
        )

    def _where(self, index: int) -> str:
        return self._rows._where(index)

    def _identity(self) -> str | None:
        identity = self._rows._identity()
        return identity and digest_of(identity, "column", self._name)

    def _parts(self, size: int) -> list[Rows] | None:
        parts = self._rows._parts(size)
        return None if parts is None else [Column(part, self._name) for part in parts]
