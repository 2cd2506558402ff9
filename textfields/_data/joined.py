"""Several datasets as one, with their rows numbered end to end."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.errors import DataError, add_place
from .rows import Rows, to_index_array


class JoinedRows(Rows):
    """The rows of each of `datasets` in turn."""

    def __init__(self, datasets: Sequence[Rows]) -> None:
        self.datasets = list(datasets)
        self.edges = np.cumsum([0, *map(len, datasets)], dtype=np.int64)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        def fetch(number: int, own: NDArray[np.int64]) -> list[list[Any]]:
            try:
                return [self.datasets[number]._fetch(own.tolist())]
            except DataError as error:
                raise add_place(error, f"dataset {number}") from error.__cause__

        return list((gather(self.edges, indices, fetch, 1) or [[]])[0])

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        def fetch(number: int, own: NDArray[np.int64]) -> Sequence[Sequence[Any]] | None:
            return self.datasets[number]._fetch_columns(own.tolist(), names)

        return gather(self.edges, indices, fetch, len(names))

    def _where(self, index: int) -> str:
        ((number, _, own),) = group_indices(self.edges, [index])
        return f"dataset {number}, {self.datasets[number]._where(own.item())}"


def group_indices(
    edges: NDArray[np.int64], indices: ArrayLike
) -> Iterator[tuple[int, NDArray[np.int64], NDArray[np.int64]]]:
    """Yield each dataset's number, the places in `indices` that are its, and its own indices."""
    wanted = to_index_array(indices)
    owners = edges.searchsorted(wanted, "right") - 1
    order = owners.argsort(kind="stable")
    owners, own = owners[order], (wanted - edges[owners])[order]
    stops = ((owners[1:] != owners[:-1]).nonzero()[0] + 1).tolist()
    for start, stop in itertools.pairwise([0, *stops, len(order)] if len(order) else []):
        yield owners.item(start), order[start:stop], own[start:stop]


def gather(
    edges: NDArray[np.int64],
    indices: Sequence[int],
    fetch: Callable[[int, NDArray[np.int64]], Sequence[Sequence[Any]] | None],
    count: int,
) -> Sequence[Sequence[Any]] | None:
    """Join the `count` columns that `fetch(number, own indices)` gives for each dataset, or None."""
    if len(edges) == 2 and len(indices):
        return fetch(0, to_index_array(indices))
    columns: list[list[Any]] = [[] for _ in range(count)]
    order = [np.empty(0, np.int64)]
    for number, places, own in group_indices(edges, indices):
        if (found := fetch(number, own)) is None:
            return None
        order.append(places)
        for column, cells in zip(columns, found, strict=True):
            column += cells
    places = np.concatenate(order)
    if (places[1:] > places[:-1]).all():
        return columns
    back = places.argsort().tolist()
    return [list(map(column.__getitem__, back)) for column in columns]
