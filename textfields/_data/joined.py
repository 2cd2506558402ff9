"""Several map-style datasets as one, with their rows numbered end to end."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._utils.errors import DataError, add_place
from .rows import Rows


class JoinedRows(Rows):
    """The rows of each of `datasets` in turn."""

    def __init__(self, datasets: Sequence[Rows]) -> None:
        self.datasets = list(datasets)
        self.edges = [0, *itertools.accumulate(map(len, datasets))]

    def __len__(self) -> int:
        return sum(map(len, self.datasets))

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        rows: list[Any] = [None] * len(indices)
        for number, places, own in group_indices(self.edges, indices):
            try:
                fetched = self.datasets[number]._fetch(own)
            except DataError as error:
                raise add_place(error, f"dataset {number}") from error.__cause__
            for place, row in zip(places, fetched, strict=True):
                rows[place] = row
        return rows

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> list[list[Any]] | None:
        columns: list[list[Any]] = [[None] * len(indices) for _ in names]
        for number, places, own in group_indices(self.edges, indices):
            if (fetched := self.datasets[number]._fetch_columns(own, names)) is None:
                return None
            for column, cells in zip(columns, fetched, strict=True):
                for place, cell in zip(places, cells, strict=True):
                    column[place] = cell
        return columns

    def _where(self, index: int) -> str:
        ((number, _, (own,)),) = group_indices(self.edges, [index])
        return f"dataset {number}, {self.datasets[number]._where(own)}"


def group_indices(
    edges: ArrayLike, indices: ArrayLike
) -> Iterator[tuple[int, list[int], list[int]]]:
    """Yield each dataset's number, the places in `indices` that are its, and its own indices."""
    wanted, starts = np.asarray(indices, np.int64), np.asarray(edges)
    owners = np.searchsorted(starts, wanted, "right") - 1
    for number in np.unique(owners).tolist():
        places = np.flatnonzero(owners == number)
        yield number, places.tolist(), (wanted[places] - starts[number]).tolist()
