"""Running a schema's fields: rows to a `Ragged` for each output, and those to a batch."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.outputs import Batch, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Array, Ragged
from .._data.chunks import iterate
from .._data.columns import ColumnKeys, Key, fetch_columns, fetch_stored_columns, pick_columns
from .._data.rows import Rows
from .._fields.base import BaseField
from .._fields.follower import Follower
from .._fields.text_base import SharedValues, TextField
from .._serialization.serializable import IDS_ONLY
from .._serialization.state import digest, to_json
from .._utils.errors import MissingKeyError, UsageError, excerpt, listing, suggestion
from .._utils.registry import entry_of
from .._utils.row_errors import Where, in_batch, with_row_context
from .cached import AS_JSON, CachedRow, CachedRows, gather_cached


class Output(NamedTuple):
    """A field, and the columns that it reads: its own, then those of its leader."""

    field: BaseField
    keys: tuple[Key, ...]
    num_leader_keys: int = 0

    def values(self, columns: Mapping[Key, list[Any]]) -> list[Any]:
        """What the field is given: tuples if it reads several columns, or has a leader."""
        cells = [columns[key] for key in self.keys]
        if count := self.num_leader_keys:
            cells = [_zip_columns(cells[:-count]), _zip_columns(cells[-count:])]
        return _zip_columns(cells)


def _zip_columns(columns: list[list[Any]]) -> list[Any]:
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


class Encoder:
    """Some outputs of a schema, ready to run."""

    def __init__(
        self,
        fields: Mapping[str, BaseField],
        keys: Mapping[str, ColumnKeys],
        only: Iterable[str] | None = None,
    ) -> None:
        self.fields, self.keys = dict(fields), dict(keys)
        own = {name: key if isinstance(key, tuple) else (key,) for name, key in keys.items()}
        self.order = [key for columns in own.values() for key in columns]
        self.outputs: dict[str, Output] = {}
        self._groups: dict[
            str, list[str]
        ] = {}  # each leader's followers, and itself if it is wanted
        names = names_among(fields, only)
        for name in names:
            field = fields[name]
            self.outputs[name] = Output(field, own[name])
            if isinstance(field, Follower) and (leader := field.follows) is not None:
                bound = field._bind(fields[leader])
                self.outputs[name] = Output(bound, own[name] + own[leader], len(own[leader]))
                self._groups.setdefault(leader, [leader] if leader in names else []).append(name)
        self._leaders = {name: Output(fields[name], own[name]) for name in self._groups}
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
            for name, (field, *_) in self.outputs.items()
            if field.is_sequence and getattr(field, "follows", None) not in self.outputs
        ]

    @functools.cached_property
    def signatures(self) -> dict[str, str]:
        """For each output, a digest of everything that affects its `Ragged`. Padding does not."""
        signatures = {}
        for name, (field, keys, _) in self.outputs.items():
            leader = getattr(field, "_leader", None)
            signatures[name] = digest(
                to_json([keys, _digest_options(field), _digest_options(leader)])
            )
            if with_row_context(
                field._checked_ragged, [], column=name or None
            ).values.dtype.hasobject:
                signatures[name] += AS_JSON
        return signatures

    def process(self, rows: Iterable[Any], return_tensors: str = "pt") -> Any:
        """The batch for a list of rows."""
        batch = rows if type(rows) is list else list(iterate(rows, "process"))
        return self.collate(self.encode(batch, in_batch(batch)), return_tensors)

    def encode(self, rows: Sequence[Any], where: Where) -> dict[str, Ragged]:
        """Each output's `Ragged`, for a list of rows."""
        if CachedRow in map(type, rows):
            return gather_cached(rows, self.signatures)
        return self._encode(pick_columns(rows, self.wanted, self.order, where), where)

    def encode_at(self, rows: Rows, indices: Sequence[int]) -> dict[str, Ragged]:
        """Each output's `Ragged`, for the rows at `indices`."""
        if isinstance(rows, CachedRows):
            rows._contents.check_made_by(self.signatures)
            return {name: rows._contents.gather(name, indices) for name in self.outputs}

        def where(index: int) -> str:
            return rows._where(indices[index])

        if self.wanted and (columns := fetch_stored_columns(rows, indices, self.wanted)):
            return self._encode(columns, where)
        return self.encode(rows._fetch(indices), where)

    def tally(self, totals: Mapping[str, Any], rows: Rows) -> dict[str, Any]:
        """Each output's tally, with `rows` in it too."""
        columns = fetch_columns(rows, range(len(rows)), self.wanted, self.order)
        work = {
            name: functools.partial(output.field._tally_into, totals.get(name))
            for name, output in self.outputs.items()
        }
        return self._run(work, columns, rows._where, with_ids=False)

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
        for name, (field, *_) in self.outputs.items():
            batch[name] = as_tensors(field.from_ragged(encoded[name]), return_tensors)
        batch.indices = indices
        return batch

    def _encode(self, columns: Mapping[Key, list[Any]], where: Where) -> dict[str, Ragged]:
        work = {name: output.field._checked_ragged for name, output in self.outputs.items()}
        return self._run(work, columns, where, with_ids=True)

    def _run(
        self,
        work: Mapping[str, Callable[[Sequence[Any]], Any]],
        columns: Mapping[Key, list[Any]],
        where: Where,
        with_ids: bool,
    ) -> dict[str, Any]:
        """Run each output's `work` on its values. A leader's texts are tokenized only once."""
        values = {name: output.values(columns) for name, output in self.outputs.items()}
        for name, leader in self._leaders.items():
            assert isinstance(leader.field, TextField)
            wanted = ["ids"] if with_ids and name in self.outputs else []
            encode = functools.partial(leader.field._encode_for_followers, columns=wanted)
            encoded = with_row_context(encode, leader.values(columns), where, leader.keys[0])
            values |= {other: SharedValues(values[other], encoded) for other in self._groups[name]}
        return {
            name: with_row_context(work[name], values[name], where, output.keys[0])
            for name, output in self.outputs.items()
        }


class ValueEncoder(Encoder):
    """One field without a schema: a row is the value itself, and a batch the field's output."""

    def __init__(self, field: BaseField) -> None:
        self.fields, self.outputs, self.wanted = {"": field}, {"": Output(field, ())}, []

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


def _digest_options(field: BaseField | None) -> str | None:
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
