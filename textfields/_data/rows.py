"""Map-style datasets: one interface over our readers, lists, DataFrames and torch datasets."""

import contextlib
import contextvars
import functools
import operator
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._utils.errors import (
    DataError,
    TextFieldsError,
    UsageError,
    describe,
    excerpt,
    listing,
    suggestion,
)
from .._utils.rng import warn_of_randomness
from .tables import is_plain_dataset, is_table, take_columns, take_rows

_CHUNK = 1024

RowKey = tuple[int, ...]
_row_key: contextvars.ContextVar[RowKey | np.random.Generator | None] = contextvars.ContextVar(
    "textfields.row_key", default=None
)
# The name of the step that a field is running, for `row_rng` to warn about.
running_step = contextvars.ContextVar("textfields.running_step", default="")
_epoch_key: contextvars.ContextVar[RowKey | None] = contextvars.ContextVar(
    "textfields.epoch_key", default=None
)


class Rows(Sequence[Any]):
    """A sequence of rows that are fetched on demand, many at a time.

    The methods with a leading underscore are hooks that the rest of the package calls.
    """

    @abstractmethod
    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        """The rows at `indices`, all in bounds. A `range` can be read sequentially."""

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> list[list[Any]] | None:
        """One list for each name, or None to have the caller pick them out of whole rows."""
        return None

    def _where(self, index: int) -> str:
        """A row's place as a user would look for it, such as 'reviews.csv, line 812'."""
        return f"row {index}"

    def _identity(self) -> str | None:
        """A digest of the files' bytes and of the options, or None if rows are not from files.

        It does not depend on the files' paths, and equal digests mean equal rows.
        """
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


class DatasetRows(Rows):
    """Adapts a list, a DataFrame or any other map-style dataset."""

    def __init__(self, data: Any) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        data = self.data
        if type(data) in (list, tuple):
            if isinstance(indices, range) and indices.step == 1:
                return list(data[indices.start : indices.stop])
            return [data[index] for index in indices]
        if is_table(data):
            return take_rows(data, indices)
        if is_plain_dataset(data):
            with contextlib.suppress(Exception):  # reading row by row names the row and the cause
                return list(data.__getitems__(indices))
        return [self._fetch_one(index) for index in indices]

    def _fetch_columns(
        self, indices: Sequence[int], names: Sequence[str]
    ) -> list[list[Any]] | None:
        return take_columns(self.data, indices, names)

    def _fetch_one(self, index: int) -> Any:
        epoch = _epoch_key.get()
        try:
            with keyed_row(None if epoch is None else (*epoch, index)):
                return self.data[index]
        except TextFieldsError:
            raise
        except Exception as error:
            raise DataError(f"row {index}: the dataset raised {describe(error)}.") from error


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


def as_rows(data: Any, caller: str) -> Rows:
    """`data` behind the `Rows` interface."""
    if isinstance(data, Rows):
        return data
    check_collection(data, caller)
    if not is_indexable(data):
        raise UsageError(
            f"{caller} needs rows with a length and indexing; got {excerpt(data)}. Try list(rows)."
        )
    return DatasetRows(data)


def no_such_column(name: object, known: Sequence[object]) -> str:
    """The sentence for a column that a row does not have."""
    return (
        f"there is no column {excerpt(name)}.{suggestion(name, known)} "
        f"The columns are: {listing(known)}."
    )


class _SetKey:
    """Sets a variable inside `with`. It runs for every row, and a class is faster than a generator."""

    def __init__(self, variable: contextvars.ContextVar[Any], key: RowKey | None) -> None:
        self._variable, self._key = variable, key

    def __enter__(self) -> None:
        self._token = self._variable.set(self._key)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


# Within `keyed_row(key)`, `row_rng()` is seeded by `key`. Within `keyed_epoch((seed, epoch))`, each
# row that is fetched from a map-style dataset gets a key of its own.
keyed_row = functools.partial(_SetKey, _row_key)
keyed_epoch = functools.partial(_SetKey, _epoch_key)


def row_rng() -> np.random.Generator:
    """Return a generator for the row being read, seeded by the Loader's seed, the epoch and the row.

    Call it inside a dataset's `__getitem__`, so that augmentation differs by row and epoch and
    repeats on resume, with any number of workers. Further calls for the same row continue the same
    sequence. Outside a Loader, as in `dataset[0]`, it is seeded by the operating system.

        def __getitem__(self, index):
            return [word for word in self.rows[index] if row_rng().random() > 0.1]
    """
    key = _row_key.get()
    if step := running_step.get():
        warn_of_randomness(step)
    if key is None or isinstance(key, np.random.Generator):
        return np.random.default_rng(key)
    generator = np.random.default_rng(np.random.SeedSequence(key[0], spawn_key=key[1:]))
    _row_key.set(generator)
    return generator
