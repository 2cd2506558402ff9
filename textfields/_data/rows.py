"""`Rows`, the one interface over readers, lists, tables and torch datasets."""

import operator
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._utils.errors import excerpt, listing, suggestion

_CHUNK = 1024


class Rows(Sequence[Any]):
    """A sequence of rows that are fetched on demand, many at a time.

    The methods with a leading underscore are hooks that the rest of the package calls.
    """

    _is_in_memory = False  # whether rows are plain values, which are the same at each reading
    _is_table = False  # whether many rows, or single columns, are quick to read

    @abstractmethod
    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        """The rows at `indices`, all in bounds. A `range` can be read sequentially."""

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        """A list or a `Strings` for each name, or None to have the caller pick them out of whole rows."""
        return None

    def _where(self, index: int) -> str:
        """A row's place as a user would look for it, such as 'reviews.csv, line 812'."""
        return f"row {index}"

    def _identity(self) -> str | None:
        """A digest of the files' bytes and of the options, or None if rows are not from files.

        It does not depend on the files' paths, and equal digests mean equal rows.
        """
        return None

    def _paths(self) -> list[str]:
        """The files that the rows are read from, or none if that is not known."""
        return []

    def _checksum(self, names: Sequence[object]) -> int | None:
        """What changes whenever these columns do, if that is quick to compute."""
        return None

    def _snapshot(self, names: Sequence[object]) -> Callable[[NDArray[np.int64]], bool] | None:
        """A test of whether some rows of these columns are still as they are now, if one can tell."""
        return None

    def _parts(self, size: int) -> "list[Rows] | None":
        """These rows in order, as ranges of files of about `size` bytes; None if not from files.

        A part pickles small, and is read in another process without indexing the whole.
        """
        return None

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._fetch(range(len(self))[index])
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> Any:
        size = len(self)
        wanted = [operator.index(index) for index in indices]
        for index in wanted:
            if not -size <= index < size:
                raise IndexError(f"There is no row {index} among {size:,} rows.")
        return self._fetch([index % size for index in wanted])

    def __iter__(self) -> Iterator[Any]:
        everything = range(len(self))
        for start in everything[::_CHUNK]:
            yield from self._fetch(everything[start : start + _CHUNK])


class View(Rows):
    """Some of the rows of `whole`."""

    whole: Rows

    @abstractmethod
    def _to_whole(self, indices: Sequence[int]) -> Sequence[int]:
        """Where these rows are in `whole`."""

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return self.whole._fetch(self._to_whole(indices))

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        return self.whole._fetch_columns(self._to_whole(indices), names)

    def _where(self, index: int) -> str:
        return self.whole._where(self._to_whole([index])[0])

    def _paths(self) -> list[str]:
        return self.whole._paths()


def to_index_array(indices: ArrayLike) -> NDArray[np.int64]:
    """Indices as an array, without a Python loop over a range."""
    if isinstance(indices, range):
        return np.arange(indices.start, indices.stop, indices.step, dtype=np.int64)
    return np.asarray(indices, np.int64)


def no_such_column(name: object, known: Sequence[object]) -> str:
    """The sentence for a column that a row does not have."""
    return (
        f"there is no column {excerpt(name)}.{suggestion(name, known)} "
        f"The columns are: {listing(known)}."
    )
