"""The work on some of a schema's outputs: rows to `Ragged`, and that to a batch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._base.errors import MissingKeyError, UsageError, excerpt, listing, suggestion
from .._base.outputs import Batch, as_tensors
from .._base.ragged import Ragged
from .._fields.base import BaseField
from .._fields.follower import Follower
from .._parts.rows import Rows
from .._parts.values import Where, located
from .columns import Key, fetch_columns, pick_columns


class Output(NamedTuple):
    """A field, and the columns that it reads: its own, then that of the field it follows."""

    field: BaseField
    keys: tuple[Key, ...]

    def values(self, columns: Mapping[Key, list[Any]]) -> list[Any]:
        """What the field is to be given."""
        if len(self.keys) == 1:
            return columns[self.keys[0]]
        return list(zip(*(columns[key] for key in self.keys), strict=True))


class Encoder:
    """Some outputs of a schema, ready to run."""

    def __init__(
        self,
        fields: Mapping[str, BaseField],
        keys: Mapping[str, Key],
        only: Iterable[str] | None = None,
    ) -> None:
        self.order = list(keys.values())
        self.outputs: dict[str, Output] = {}
        for name in names_among(fields, only):
            field = fields[name]
            if isinstance(field, Follower) and field.follows is not None:
                bound = field._bound(fields[field.follows])
                self.outputs[name] = Output(bound, (keys[name], keys[field.follows]))
            else:
                self.outputs[name] = Output(field, (keys[name],))
        self.wanted = list(
            dict.fromkeys(k for output in self.outputs.values() for k in output.keys)
        )

    def encode(self, rows: Sequence[Any], where: Where) -> dict[str, Ragged]:
        """Each output's `Ragged`, for rows that are at hand."""
        return self._each(
            "_checked_ragged", pick_columns(rows, self.wanted, self.order, where), where
        )

    def encode_at(self, rows: Rows, indices: Sequence[int]) -> dict[str, Ragged]:
        """Each output's `Ragged`, for rows by number."""
        columns = fetch_columns(rows, indices, self.wanted, self.order)
        return self._each("_checked_ragged", columns, lambda i: rows._where(indices[i]))

    def tally(self, rows: Rows) -> dict[str, Any]:
        """Each output's tally."""
        columns = fetch_columns(rows, range(len(rows)), self.wanted, self.order)
        return self._each("tally", columns, rows._where)

    def collate(self, encoded: Mapping[str, Ragged], return_tensors: str = "pt") -> Batch:
        """The batch for what `encode` gave."""
        as_tensors(None, return_tensors)
        return Batch(
            (name, as_tensors(output.field.from_ragged(encoded[name]), return_tensors))
            for name, output in self.outputs.items()
        )

    def _each(self, method: str, columns: Mapping[Key, list[Any]], where: Where) -> dict[str, Any]:
        return {
            name: located(
                getattr(output.field, method), output.values(columns), where, output.keys[0]
            )
            for name, output in self.outputs.items()
        }


def names_among(fields: Mapping[str, BaseField], names: Iterable[str] | None) -> list[str]:
    """`names`, or all names, once each is known to be an output."""
    if names is None:
        return list(fields)
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise UsageError(f"Give outputs as a list of names, such as [{excerpt(names)}].")
    listed = list(dict.fromkeys(names))
    for name in listed:
        if name not in fields:
            raise no_such_output(name, fields)
    return listed


def no_such_output(name: object, fields: Mapping[str, BaseField]) -> MissingKeyError:
    """The error for a name that a schema does not have."""
    return MissingKeyError(
        f"The schema has no output {excerpt(name)}.{suggestion(name, fields)} It has: {listing(fields)}."
    )
