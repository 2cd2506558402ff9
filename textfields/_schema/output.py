"""One output of a schema: a field, the columns that it reads, and the output that it follows."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, TypeVar, cast

from .._arrays.arrangement import LeaderResult
from .._arrays.ragged import Array, Layout, Ragged
from .._data.columns import Key
from .._fields.bag import BagField
from .._fields.base import BaseField
from .._fields.follower import Follower
from .._fields.label import LabelField
from .._fields.learning import add_to_tally
from .._fields.observation import Observation, observe
from .._fields.splitter import Splitter, splits_rows
from .._fields.text import Field
from .._fields.text_base import TextField
from .._utils.errors import DataError
from .._utils.row_errors import Where, is_missing, with_row_context
from .prompt import Prompt, Source

T = TypeVar("T")
Columns = Mapping[Key, Sequence[Any]]
Work = Callable[[Sequence[Any], LeaderResult | None], T]

# These take a column as it was read. Any other field, a subclass too, may count on a list.
_READ_UTF8 = (Field, BagField, LabelField)


class ReadsOptionalColumns(Protocol):
    """What a field adds if, in a schema, it also reads columns that a row need not have."""

    optional_columns: tuple[str, ...]

    def add_columns(self, value: Any, cells: Mapping[str, Any]) -> Any:
        """Give one value that holds `value` and its row's `cells`, of which none is missing."""


class Output:
    """A field in its place. A lone field has no keys, and reads the column "", which is the rows."""

    leader: "Output | None" = None
    prompts: Sequence[Prompt] = ()
    optional: Sequence[str] = ()

    is_paired = False
    """Whether its field may make several rows of one, but must not, since another output may too."""

    def __init__(self, name: str, field: BaseField, sources: tuple[Source, ...]) -> None:
        keys: tuple[Any, ...] = sources
        if Prompt in map(type, sources):
            self.prompts = [source for source in sources if isinstance(source, Prompt)]
            listed = (key for s in sources for key in (s.columns if isinstance(s, Prompt) else [s]))
            keys = tuple(dict.fromkeys(listed))
        if keys and (optional := getattr(field, "optional_columns", None)):
            self.optional = [key for key in optional if key not in keys]
        self.name, self.field, self.sources, self.keys = name, field, sources, keys
        self.column = keys[0] if len(keys) == 1 else keys or None  # what errors name

    @property
    def layout(self) -> Layout:
        """How its rows are padded."""
        return (self.leader or self).field._padding_layout

    @property
    def splits_rows(self) -> bool:
        """Whether it may make several rows of one, as a follower does if its leader does."""
        return splits_rows((self.leader or self).field) and not self.is_paired

    def values(
        self, columns: Columns, where: Where = str, count: int | None = None
    ) -> Sequence[Any]:
        """What the field is given. Several sources give tuples, which end after `count` of them."""
        if len(self.sources) == 1:
            values = self._read(self.sources[0], columns, where)
        else:
            cells = [self._read(source, columns, where) for source in self.sources[:count]]
            values = list(zip(*cells, strict=True)) if cells else columns[""]
        if not self.optional:
            return values
        add = cast(ReadsOptionalColumns, self.field).add_columns
        found = (
            {key: columns[key][row] for key in self.optional if not is_missing(columns[key][row])}
            for row in range(len(values))
        )
        return [add(value, own) if own else value for value, own in zip(values, found, strict=True)]

    def _read(self, source: Source, columns: Columns, where: Where) -> Sequence[Any]:
        if not isinstance(source, Prompt):
            cells = columns[source]
            return cells if type(cells) is list or type(self.field) in _READ_UTF8 else list(cells)
        rows = list(zip(*(columns[key] for key in source.columns), strict=True))
        return with_row_context(
            functools.partial(source._fill, self.field), rows, where, self.column
        )

    def lead(self, columns: Columns, where: Where, wanted: Collection[str]) -> LeaderResult:
        """A text field's result for its followers, with the `wanted` members of its `Encoding`."""
        work = functools.partial(cast(TextField, self.field)._lead, columns=wanted)
        return with_row_context(work, self.values(columns, where), where, self.column)

    def wants(self, columns: Columns | None) -> set[str]:
        """What a follower needs of its leader's `Encoding`, for these columns or for decoding."""
        return cast(Follower, self.field)._leader_columns(self.values(columns) if columns else None)

    def run(self, work: Work[T], columns: Columns, where: Where, result: LeaderResult | None) -> T:
        """`work(values, result)`, but an error names the row at fault."""
        values = self.values(columns, where)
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
        return self.to_ragged(values), None

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """One row for each value."""
        ragged = self.field._checked_ragged(values)
        if self.is_paired and len(ragged) != len(values):
            raise DataError(
                "this value makes several rows, which cannot stay paired with those of the schema's "
                "other outputs.",
                hint='For a chat, learn one turn: move the others to the prompt, or use train_on="last".',
            )
        return ragged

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
