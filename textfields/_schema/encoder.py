"""Running a schema's fields: rows to a `Ragged` for each output, and those to a batch."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.outputs import Batch, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Array, Ragged, gather
from .._data.chunks import iterate
from .._data.columns import ColumnKeys, Key, fetch_columns, fetch_stored_columns, pick_columns
from .._data.rows import Rows
from .._fields.base import BaseField
from .._fields.changes import remember
from .._fields.follower import Follower
from .._fields.lists import ListField, unwrap
from .._fields.predictions import Encoded, Prediction
from .._fields.text_base import SharedValues, TextField
from .._serialization.serializable import IDS_ONLY
from .._serialization.state import digest, to_json
from .._utils.errors import DataError, MissingKeyError, UsageError, excerpt, listing, suggestion
from .._utils.registry import entry_of
from .._utils.row_errors import Where, in_batch, with_row_context
from .cached import AS_JSON, CachedRow, CachedRows, gather_cached
from .encoded_batch import EncodedBatch
from .packing import is_packed, pad_packed

# What transformers' Trainer leaves of a dict row, unless it has remove_unused_columns=False.
_KEPT_BY_TRAINER = {"label", "label_ids", "labels", "input_ids", "start_positions", "end_positions"}


class RowKeys(NamedTuple):
    """What seeds the random draws for a batch: a Loader's seed and epoch, and each row's number."""

    keys: tuple[int, ...]
    rows: Sequence[int]


class Output(NamedTuple):
    """A field, and the columns that it reads: its own, then those of its leader."""

    field: BaseField
    keys: tuple[Key, ...]
    num_leader_keys: int = 0

    def values(self, columns: Mapping[Key, list[Any]]) -> list[Any]:
        """What the field is given: tuples if it reads several columns, or has a leader."""
        if len(self.keys) == 1:
            return columns[self.keys[0]]
        cells = [columns[key] for key in self.keys or [""]]
        if count := self.num_leader_keys:
            cells = [_zip_columns(cells[:-count]), _zip_columns(cells[-count:])]
        return _zip_columns(cells)

    @property
    def column(self) -> Key | tuple[Key, ...] | None:
        """The column that errors name, or all of its own. A field without a schema has none."""
        own = self.keys[: len(self.keys) - self.num_leader_keys] or self.keys
        return own if len(own) > 1 else next(iter(own), None)

    def encode_for_followers(
        self, columns: Mapping[Key, list[Any]], where: Where, wanted: set[str]
    ) -> Encoded:
        """A text field's result, with the `wanted` members of its `Encoding`."""
        assert isinstance(self.field, TextField)
        encode = functools.partial(self.field._encode_for_followers, columns=wanted)
        return with_row_context(encode, self.values(columns), where, self.column)


def _pad(field: BaseField, ragged: Ragged) -> Any:
    return pad_packed(field, ragged) if is_packed(ragged) else field.from_ragged(ragged)


def _as_tuple(keys: ColumnKeys) -> tuple[Key, ...]:
    return keys if isinstance(keys, tuple) else (keys,)


def _zip_columns(columns: list[list[Any]]) -> list[Any]:
    return columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))


class Encoder:
    """Some outputs of a schema, ready to run.

    A lone field is a schema of one output, named "", which reads no column but the row itself.
    `finish` makes what the caller gets from a `Batch` of NumPy outputs, such as a flat batch.
    """

    def __init__(
        self,
        fields: Mapping[str, BaseField],
        keys: Mapping[str, ColumnKeys],
        only: Iterable[str] | None = None,
        finish: Callable[[Batch, RowKeys | None], Batch] | None = None,
    ) -> None:
        self.fields, self.keys, self.finish = dict(fields), dict(keys), finish
        self.outputs: dict[str, Output] = {}
        self.order: list[Key] = []
        own = {}
        for (
            name,
            key,
        ) in keys.items():  # plain loops, since `Schema.process` runs this for each batch
            own[name] = _as_tuple(key)
            self.order += own[name]
        # For each leader, its followers and, if it is wanted, itself. A windowed output counts as one.
        self._groups: dict[str, list[str]] = {}
        self._leaders: dict[str, Output] = {}
        self.has_windows = False
        names = names_among(fields, only)
        wanted: list[Key] = []
        for name in names:
            field = fields[name]
            if isinstance(field, Follower) and (leader := field.follows) is not None:
                bound = field._bind(fields[leader])
                output = Output(bound, own[name] + own[leader], len(own[leader]))
                self._groups.setdefault(leader, [leader] if leader in names else []).append(name)
                self.has_windows |= bound._gives_windows()
            else:
                output = Output(field, own[name])
                if field._gives_windows():
                    self._groups.setdefault(name, [name])
                    self.has_windows = True
            self.outputs[name] = output
            wanted += output.keys
        for name in self._groups:
            self._leaders[name] = Output(fields[name], own[name])
        self.wanted = list(dict.fromkeys(wanted))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fields, self.keys, list(self.outputs), self.finish)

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
            follows = field.follows if isinstance(field, Follower) else None
            leader = None if follows is None else self.fields[follows]
            signatures[name] = digest(
                to_json([keys, _digest_options(self.fields[name]), _digest_options(leader)])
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

    def encode(self, rows: Sequence[Any], where: Where) -> EncodedBatch:
        """Encode a list of rows. Source rows are places in that list."""
        if not self.order:
            return self._encode({"": list(rows)}, where)
        if CachedRow in map(type, rows):
            return gather_cached(rows, self.signatures)
        try:
            columns = pick_columns(rows, self.wanted, self.order, where)
        except DataError as error:
            if type(rows[0]) is dict and rows[0].keys() <= _KEPT_BY_TRAINER:
                hint = (
                    "If a Trainer removed it, pass remove_unused_columns=False, or cache the rows."
                )
                raise DataError(error, hint=hint) from None
            raise
        return self._encode(columns, where)

    def encode_at(self, rows: Rows, indices: Sequence[int]) -> EncodedBatch:
        """Encode the rows at `indices`. Source rows are those indices."""
        if isinstance(rows, CachedRows):
            rows._contents.check_made_by(self.signatures)
            return rows._contents.take(self.outputs, indices)

        def where(index: int) -> str:
            return rows._where(indices[index])

        if self.wanted and (columns := fetch_stored_columns(rows, indices, self.wanted)):
            return self._encode(columns, where).renumber(indices)
        fetched = rows._fetch(indices)
        encoded = self.encode(fetched, where)
        if CachedRow in map(type, fetched):
            own = encoded.source_rows if self.has_windows else np.asarray(indices, np.int64)
            return EncodedBatch(encoded.outputs, own)
        return encoded.renumber(indices)

    def tally(self, totals: Mapping[str, Any], rows: Rows) -> dict[str, Any]:
        """Each output's tally, with `rows` in it too."""
        columns = fetch_columns(rows, range(len(rows)), self.wanted, self.order)
        work = {
            name: functools.partial(output.field._tally_into, totals.get(name))
            for name, output in self.outputs.items()
        }
        return self._run(work, self._share(columns, rows._where, is_learning=True)[0], rows._where)

    def lengths(self, encoded: EncodedBatch) -> Array:
        """The length of each encoded row in each of `sequences`."""
        lengths = np.empty((len(encoded), len(self.sequences)), np.int32)
        for column, name in enumerate(self.sequences):
            lengths[:, column] = self.outputs[name].field._output_lengths(encoded.outputs[name])
        return lengths

    def collate(
        self, encoded: EncodedBatch, return_tensors: str = "pt", row_keys: RowKeys | None = None
    ) -> Any:
        """Pad encoded rows into a batch. A Loader gives `row_keys`."""
        batch = Batch({n: _pad(o.field, encoded.outputs[n]) for n, o in self.outputs.items()})
        if not self.order:
            return as_tensors(batch[""], return_tensors)
        batch = batch if self.finish is None else self.finish(batch, row_keys)
        for name, output in batch.items():
            batch[name] = as_tensors(output, return_tensors)
        if row_keys or any(field._gives_windows() for field in self.fields.values()):
            batch.indices = encoded.source_rows.tolist()
        return batch

    def decode(self, rows: Sequence[Any], name: str, values: Any) -> list[Any]:
        """What a model's predictions for the output `name` mean, for each of some raw rows."""
        if CachedRow in map(type, rows):
            raise UsageError("decode takes the raw rows, not the cache that was made of them.")
        field, encoded, where = self.outputs[name].field, None, in_batch(rows)
        source = next((other for other, f in self.fields.items() if f._gives_windows()), None)
        wanted: set[str] = set()
        if isinstance(field, Follower) and field.follows is not None:
            if source not in (None, field.follows):
                raise UsageError(
                    f"{excerpt(name)} must follow {excerpt(source)}, which has windows."
                )
            source, wanted = field.follows, field._leader_columns(None)
        if source is not None:
            leader = Output(self.fields[source], _as_tuple(self.keys[source]))
            columns = pick_columns(rows, leader.keys, self.order, where)
            encoded = leader.encode_for_followers(columns, where, wanted)
        return field._decode_prediction(Prediction(values, len(rows), encoded))

    def _encode(self, columns: Mapping[Key, list[Any]], where: Where) -> EncodedBatch:
        values, rows = self._share(columns, where, is_learning=False)
        work = {name: output.field._checked_ragged for name, output in self.outputs.items()}
        encoded = self._run(work, values, where)
        if rows is None:
            return EncodedBatch(encoded, np.arange(len(next(iter(columns.values()), ()))))
        for name, output in self.outputs.items():
            if not output.field._gives_windows():
                encoded[name] = gather(encoded[name], rows)
        return EncodedBatch(encoded, rows)

    def _share(
        self, columns: Mapping[Key, list[Any]], where: Where, is_learning: bool
    ) -> tuple[dict[str, list[Any]], Array | None]:
        """Each output's values with its leader's result, and the source row of each window."""
        values, rows = {name: o.values(columns) for name, o in self.outputs.items()}, None
        for name, leader in self._leaders.items():
            wanted = set() if is_learning or name not in self.outputs else {"ids"}
            for other in self._groups[name]:
                if isinstance(follower := self.outputs[other].field, Follower):
                    wanted |= follower._leader_columns(values[other])
            if wanted:
                encoded = leader.encode_for_followers(columns, where, wanted)
                values |= {o: SharedValues(values[o], encoded) for o in self._groups[name]}
                rows = encoded.arrangement.rows if leader.field._gives_windows() else rows
        return values, rows

    def _run(
        self,
        work: Mapping[str, Callable[[Sequence[Any]], Any]],
        values: Mapping[str, list[Any]],
        where: Where,
    ) -> dict[str, Any]:
        return {
            name: with_row_context(work[name], values[name], where, output.column)
            for name, output in self.outputs.items()
        }


def _digest_options(field: BaseField | None) -> str | None:
    if field is None:
        return None
    # Hashing many classes or tokens takes long. A user's field, or the one inside a ListField,
    # could change unnoticed, so its digest is not kept.
    is_watched = entry_of(type(field)).built_in and unwrap(field) is field
    return remember(field, _compute_digest) if is_watched else _compute_digest(field)


def _compute_digest(field: BaseField) -> str:
    ignored = (*LAYOUT_OPTIONS, "given") if entry_of(type(field)).built_in else ()
    own = dataclasses.replace(field._to_state(IDS_ONLY), incidental=ignored).fingerprint
    return f"{own} {_digest_options(field.field)}" if isinstance(field, ListField) else own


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
