"""One output of a schema: a field, the columns that it reads, and the output that it follows."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar, cast

from .._arrays.arrangement import LeaderResult
from .._arrays.ragged import Array, Layout, Ragged
from .._data.columns import Key
from .._fields.base import BaseField
from .._fields.follower import Follower
from .._fields.learning import add_to_tally
from .._fields.observation import Observation, observe
from .._fields.splitter import Splitter, splits_rows
from .._fields.text_base import TextField
from .._utils.row_errors import Where, with_row_context

T = TypeVar("T")
Columns = Mapping[Key, list[Any]]
Work = Callable[[Sequence[Any], LeaderResult | None], T]


class Output:
    """A field in its place. A lone field has no keys, and reads the column "", which is the rows."""

    def __init__(
        self, name: str, field: BaseField, keys: tuple[Key, ...], leader: "Output | None" = None
    ) -> None:
        self.name, self.field, self.keys, self.leader = name, field, keys, leader
        self.column = keys[0] if len(keys) == 1 else keys or None  # what errors name

    @property
    def layout(self) -> Layout:
        """How its rows are padded."""
        return (self.leader or self).field._padding_layout

    @property
    def splits_rows(self) -> bool:
        """Whether it may make several rows of one, as a follower does if its leader does."""
        return splits_rows((self.leader or self).field)

    def values(self, columns: Columns) -> list[Any]:
        """What the field is given: tuples if it reads several columns."""
        if len(self.keys) == 1:
            return columns[self.keys[0]]
        cells = [columns[key] for key in self.keys]
        return list(zip(*cells, strict=True)) if cells else columns[""]

    def lead(self, columns: Columns, where: Where, wanted: Collection[str]) -> LeaderResult:
        """A text field's result for its followers, with the `wanted` members of its `Encoding`."""
        work = functools.partial(cast(TextField, self.field)._lead, columns=wanted)
        return with_row_context(work, self.values(columns), where, self.column)

    def wants(self, columns: Columns | None) -> set[str]:
        """What a follower needs of its leader's `Encoding`, for these columns or for decoding."""
        return cast(Follower, self.field)._leader_columns(self.values(columns) if columns else None)

    def run(self, work: Work[T], columns: Columns, where: Where, result: LeaderResult | None) -> T:
        """`work(values, result)`, but an error names the row at fault."""
        values = self.values(columns)
        if result is None:
            return with_row_context(lambda some: work(some, None), values, where, self.column)
        everything = range(len(values))

        def attempt(rows: Sequence[int]) -> T:
            if rows is everything:
                return work(values, result)
            # The batch has failed, and these rows are being tried alone.
            some = {key: [cells[row] for row in rows] for key, cells in columns.items()}
            own = self.leader.lead(some, where, self.wants(some)) if self.leader else None
            return work(self.values(some), own)

        return with_row_context(attempt, everything, where, self.column)

    def encode(
        self, values: Sequence[Any], result: LeaderResult | None
    ) -> tuple[Ragged, Array | None]:
        """The field's rows and, if it may make several of one value, the value that each is from."""
        if result is not None:
            if self.leader:
                ragged = cast(Follower, self.field).to_ragged(values, result)
            else:
                ragged = cast(TextField, self.field)._to_ragged_from(values, result)
            return ragged, result.arrangement.rows if self.splits_rows else None
        if self.splits_rows:
            return cast(Splitter, self.field).split_to_ragged(values)
        return self.field._checked_ragged(values), None

    def tally(self, total: Any, values: Sequence[Any], result: LeaderResult | None) -> Any:
        """`total`, which is None at first, with `values` in it too."""
        if result is not None and self.leader is None:
            return cast(TextField, self.field)._tally_from(total, values, result)
        return add_to_tally(self.field, total, self._resolve(values, result))

    def observe(self, values: Sequence[Any], result: LeaderResult | None) -> Observation:
        """What the report counts in `values`."""
        return observe(self.field, self._resolve(values, result))

    def pad(self, ragged: Ragged) -> Any:
        """What a batch holds for encoded rows."""
        if self.leader is None:
            return self.field.from_ragged(ragged)
        return cast(Follower, self.field).from_ragged(ragged, self.layout)

    def _resolve(self, values: Sequence[Any], result: LeaderResult | None) -> Sequence[Any]:
        return values if result is None else cast(Follower, self.field)._resolve(values, result)
