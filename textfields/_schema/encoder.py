"""The work on some of a schema's outputs: rows to `Ragged`, and that to a batch."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.outputs import Batch, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Array, Ragged
from .._data.chunks import iterate
from .._data.columns import Key, Source, pick_columns
from .._data.rows import Rows
from .._fields.base import BaseField
from .._fields.follower import Follower
from .._serialization.serializable import IDS_ONLY
from .._serialization.state import digest, to_json
from .._utils.errors import MissingKeyError, UsageError, excerpt, listing, suggestion
from .._utils.registry import entry_of
from .._utils.row_errors import Where, in_batch, with_row_context
from .cached import AS_JSON, CachedRow, CachedRows, gather_cached


class Output(NamedTuple):
    """A field, and the columns that it reads: its own, then that of the field it follows."""

    field: BaseField
    keys: tuple[Key, ...]

    def values(self, columns: Mapping[Key, list[Any]]) -> list[Any]:
        """What the field is given: tuples, if it reads several columns."""
        own = [columns[key] for key in self.keys]
        return own[0] if len(own) == 1 else list(zip(*own, strict=True))

    def run(
        self, work: Callable[[Sequence[Any]], Any], columns: Mapping[Key, list[Any]], where: Where
    ) -> Any:
        """`work` on those values."""
        return with_row_context(work, self.values(columns), where, self.keys[0])


class Encoder:
    """Some outputs of a schema, ready to run."""

    def __init__(
        self,
        fields: Mapping[str, BaseField],
        keys: Mapping[str, Source],
        only: Iterable[str] | None = None,
    ) -> None:
        self.fields, self.keys = dict(fields), dict(keys)
        own = {name: key if isinstance(key, tuple) else (key,) for name, key in keys.items()}
        self.order = [key for columns in own.values() for key in columns]
        self.outputs: dict[str, Output] = {}
        for name in names_among(fields, only):
            field = fields[name]
            if isinstance(field, Follower) and field.follows is not None:
                bound = field._bound(fields[field.follows])
                self.outputs[name] = Output(bound, own[name] + own[field.follows])
            else:
                self.outputs[name] = Output(field, own[name])
        self.wanted = list(
            dict.fromkeys(k for output in self.outputs.values() for k in output.keys)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fields, self.keys, list(self.outputs))

    @functools.cached_property
    def sequences(self) -> list[str]:
        """The outputs that have lengths of their own, and not those of a field that they follow."""
        return [
            name
            for name, (field, _) in self.outputs.items()
            if field.is_sequence and getattr(field, "follows", None) not in self.outputs
        ]

    @functools.cached_property
    def signatures(self) -> dict[str, str]:
        """For each output, a digest of all that decides its `Ragged`, which padding does not."""
        signatures = {}
        for name, (field, keys) in self.outputs.items():
            leader = getattr(field, "_leader", None)
            signatures[name] = digest(to_json([keys, _encoding(field), _encoding(leader)]))
            if with_row_context(
                field._checked_ragged, [], column=name or None
            ).values.dtype.hasobject:
                signatures[name] += AS_JSON
        return signatures

    def process(self, rows: Iterable[Any], return_tensors: str = "pt") -> Any:
        """The batch for rows that are at hand."""
        batch = rows if type(rows) is list else list(iterate(rows, "process"))
        return self.collate(self.encode(batch, in_batch(batch)), return_tensors)

    def encode(self, rows: Sequence[Any], where: Where) -> dict[str, Ragged]:
        """Each output's `Ragged`, for rows that are at hand."""
        if CachedRow in map(type, rows):
            return gather_cached(rows, self.signatures)
        return self._encode(pick_columns(rows, self.wanted, self.order, where), where)

    def encode_at(self, rows: Rows, indices: Sequence[int]) -> dict[str, Ragged]:
        """Each output's `Ragged`, for rows by number."""
        if isinstance(rows, CachedRows):
            rows._check_made_by(self.signatures)
            return {name: rows._gather(name, indices) for name in self.outputs}

        def where(index: int) -> str:
            return rows._where(indices[index])

        if (columns := self._columns_alone(rows, indices)) is not None:
            return self._encode(columns, where)
        return self.encode(rows._fetch(indices), where)

    def tally(self, totals: Mapping[str, Any], rows: Rows) -> dict[str, Any]:
        """Each output's tally, with `rows` in it too."""
        columns = self._columns_alone(rows, range(len(rows)))
        columns = columns or pick_columns(rows[:], self.wanted, self.order, rows._where)
        return {
            name: output.run(
                functools.partial(output.field._tally_into, totals.get(name)), columns, rows._where
            )
            for name, output in self.outputs.items()
        }

    def lengths(self, encoded: Mapping[str, Ragged], count: int) -> Array:
        """The lengths of `count` encoded rows, with a column for each of `sequences`."""
        lengths = np.empty((count, len(self.sequences)), np.int32)
        for column, name in enumerate(self.sequences):
            lengths[:, column] = self.outputs[name].field._output_lengths(encoded[name])
        return lengths

    def collate(
        self,
        encoded: Mapping[str, Ragged],
        return_tensors: str = "pt",
        indices: list[int] | None = None,
    ) -> Any:
        """The batch for what `encode` gave."""
        batch = Batch()
        for name, (field, _) in self.outputs.items():
            batch[name] = as_tensors(field.from_ragged(encoded[name]), return_tensors)
        batch.indices = indices
        return batch

    def _columns_alone(self, rows: Rows, indices: Sequence[int]) -> dict[Key, list[Any]] | None:
        """The columns, if the source can give them without making whole rows."""
        names = [key for key in self.wanted if isinstance(key, str)]
        columns = rows._fetch_columns(indices, names) if names == self.wanted else None
        return None if columns is None else dict(zip(self.wanted, columns, strict=True))

    def _encode(self, columns: Mapping[Key, list[Any]], where: Where) -> dict[str, Ragged]:
        return {
            name: o.run(o.field._checked_ragged, columns, where) for name, o in self.outputs.items()
        }


class ValueEncoder(Encoder):
    """One field without a schema: a row is the value itself, and a batch the field's output."""

    def __init__(self, field: BaseField) -> None:
        self.fields, self.outputs = {"": field}, {"": Output(field, ())}

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueEncoder, (self.fields[""],)

    def encode(self, rows: Sequence[Any], where: Where) -> dict[str, Ragged]:
        return {"": with_row_context(self.fields[""]._checked_ragged, rows, where)}

    def collate(
        self,
        encoded: Mapping[str, Ragged],
        return_tensors: str = "pt",
        indices: list[int] | None = None,
    ) -> Any:
        return super().collate(encoded, return_tensors)[""]

    def _columns_alone(self, rows: Rows, indices: Sequence[int]) -> None:
        return None


def _encoding(field: BaseField | None) -> str | None:
    if field is None:
        return None
    ignored = (*LAYOUT_OPTIONS, "given") if entry_of(type(field)).built_in else ()
    return dataclasses.replace(field._to_state(IDS_ONLY), incidental=ignored).fingerprint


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
