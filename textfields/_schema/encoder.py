"""Running a schema's fields: rows to a `Ragged` for each output, and those to a batch."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.outputs import Batch, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Array, Ragged, gather
from .._data.columns import Key, fetch_columns, pick_columns
from .._data.rows import Rows
from .._fields.base import BaseField
from .._fields.changes import remember
from .._fields.chars import CharField
from .._fields.draft import Part
from .._fields.follower import Follower
from .._fields.loss_mask import LossMaskField, warn_if_unlearned
from .._fields.predictions import Prediction, decode_prediction
from .._fields.splitter import splits_rows
from .._fields.text_base import TextField
from .._fields.wrapper import Wrapper, unwrap
from .._serialization.serializable import IDS_ONLY
from .._serialization.state import digest, to_json
from .._utils.errors import DataError, MissingKeyError, UsageError, excerpt, listing, suggestion
from .._utils.registry import entry_of
from .._utils.row_errors import Where, in_batch, with_row_context
from .encoded_batch import EncodedBatch
from .output import Columns, Output
from .packed_output import WIDTH, pad_packed
from .prompt import Sources, sources_to_json

AS_JSON = "+json"  # ends the signature of an output of Python objects
# What transformers' Trainer leaves of a dict row, unless it has remove_unused_columns=False.
_KEPT_BY_TRAINER = {"label", "label_ids", "labels", "input_ids", "start_positions", "end_positions"}


class RowKeys(NamedTuple):
    """What seeds the random draws for a batch: a Loader's seed and epoch, and each row's number."""

    keys: tuple[int, ...]
    rows: Sequence[int] | Array


class Encoder:
    """Some outputs of a schema, ready to run.

    A lone field is a schema of one output, named "", which reads no column but the row itself.
    `finish` makes what the caller gets from a `Batch` of NumPy outputs, such as a flat batch.
    """

    def __init__(
        self,
        fields: Mapping[str, BaseField],
        keys: Mapping[str, Sources],
        only: Iterable[str] | None = None,
        finish: Callable[[Batch, RowKeys | None], Batch] | None = None,
    ) -> None:
        self.fields, self.keys, self.finish = dict(fields), dict(keys), finish
        self.order: list[Key] = []
        self._all: dict[str, Output] = {}
        splitters = []
        for name, field in fields.items():  # plain loops: `Schema.process` runs this for each batch
            own = key if isinstance(key := keys[name], tuple) else (key,)
            output = self._all[name] = Output(name, field, own)
            self.order += output.keys
            if splits_rows(field):
                splitters.append(output)
        self._splitter = _choose_splitter(splitters) if splitters else None
        self.outputs: dict[str, Output] = {}
        self._followers: dict[str, list[Output]] = {}  # by the name of their leader
        wanted: list[Key] = []
        optional: list[str] = []
        self.unwarned: list[str] = []  # the outputs that may have rows with nothing to learn
        for name in names_among(fields, only):
            output = self._all[name]
            wanted += output.keys
            optional += output.optional
            if isinstance(field := output.field, Follower) and field.follows is not None:
                leader = output.leader = self._all[field.follows]
                field._check_leader(leader.field)
                if leader.prompts and not isinstance(field, CharField):
                    raise UsageError(
                        f"{excerpt(name)} cannot follow {excerpt(leader.name)}, whose Prompt moves its "
                        "words and characters. Give that output a plain column."
                    )
                self._followers.setdefault(leader.name, []).append(output)
                wanted += leader.keys
            self.outputs[name] = output
            if isinstance(field, LossMaskField):
                self.unwarned.append(name)
        self.optional = optional and [key for key in optional if key not in wanted]
        self.wanted = list(dict.fromkeys(wanted + optional))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.fields, self.keys, list(self.outputs), self.finish)

    @functools.cached_property
    def sequences(self) -> list[str]:
        """The outputs that have lengths of their own, and not those of a field that they follow."""
        return [
            name
            for name, o in self.outputs.items()
            if o.field.is_sequence and not (o.leader and o.leader.name in self.outputs)
        ]

    @functools.cached_property
    def has_windows(self) -> bool:
        """Whether a row may become several."""
        return any(output.splits_rows for output in self.outputs.values())

    @functools.cached_property
    def empty(self) -> EncodedBatch:
        """No rows, which shows each output's dtype and sides. A field that is not built raises."""
        return self.encode([], str)

    @functools.cached_property
    def signatures(self) -> dict[str, str]:
        """For each output, a digest of everything that affects its `Ragged`. Padding does not."""
        signatures = {}
        for name, output in self.outputs.items():
            leader = output.leader
            sources = sources_to_json(output.sources + (leader.sources if leader else ()))
            options = [_digest_options(output.field), leader and _digest_options(leader.field)]
            signatures[name] = digest(to_json([sources, *options]))
            if self.empty.outputs[name].values.dtype.hasobject:
                signatures[name] += AS_JSON
        return signatures

    def encode(self, rows: Sequence[Any], where: Where) -> EncodedBatch:
        """Encode a list of raw rows. Source rows are places in that list."""
        if not self.order:
            return self.encode_columns({"": list(rows)}, where)
        try:
            columns = pick_columns(rows, self.wanted, self.order, where, self.optional)
        except DataError as error:
            if type(rows[0]) is dict and rows[0].keys() <= _KEPT_BY_TRAINER:
                hint = (
                    "If a Trainer removed it, pass remove_unused_columns=False, or cache the rows."
                )
                raise DataError(error, hint=hint) from None
            raise
        return self.encode_columns(columns, where)

    def tally(self, totals: Mapping[str, Any], rows: Rows) -> dict[str, Any]:
        """Each output's tally, with `rows` in it too."""
        columns = fetch_columns(rows, range(len(rows)), self.wanted, self.order, self.optional)
        results = self.lead(columns, rows._where, ())
        return {
            name: o.run(
                functools.partial(o.tally, totals.get(name)),
                columns,
                rows._where,
                results.get(name),
            )
            for name, o in self.outputs.items()
        }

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
        batch = Batch()
        for name, output in self.outputs.items():
            ragged = encoded.outputs[name]
            batch[name] = (
                pad_packed(output, ragged) if WIDTH in ragged.sides else output.pad(ragged)
            )
        if not self.order:
            return as_tensors(batch[""], return_tensors)
        batch = batch if self.finish is None else self.finish(batch, row_keys)
        for name, padded in batch.items():
            batch[name] = as_tensors(padded, return_tensors)
        if row_keys or self._splitter:
            batch.indices = encoded.source_rows.tolist()
        return batch

    def decode(self, rows: Sequence[Any], name: str, values: Any) -> list[Any]:
        """What a model's predictions for the output `name` mean, for each of some raw rows."""
        output, splitter, where = self.outputs[name], self._splitter, in_batch(rows)
        source_rows, result = np.arange(len(rows)), None
        if leader := output.leader:
            if splitter and splitter.name != leader.name:
                raise UsageError(
                    f"{excerpt(name)} must follow {excerpt(splitter.name)}, which has windows."
                )
            columns = pick_columns(rows, leader.keys, self.order, where)
            result = leader.lead(columns, where, output.wants(None))
            source_rows = result.arrangement.rows
        elif splitter and not isinstance(output.field, LossMaskField):  # which reads one text a row
            source_rows = (
                Encoder(self.fields, self.keys, [splitter.name]).encode(rows, where).source_rows
            )
        return decode_prediction(output.field, Prediction(values, len(rows), source_rows, result))

    def read_prompts(self, rows: Sequence[Any], name: str) -> list[Any]:
        """The values of the output `name`, without a completion that has a column of its own."""
        output, where = self.outputs[name], in_batch(rows)
        count = 1 if isinstance(output.field, LossMaskField) else None
        keys = Output(name, output.field, output.sources[:count]).keys
        columns = pick_columns(rows, [*keys, *output.optional], self.order, where, output.optional)
        return list(output.values(columns, where, count))

    def encode_columns(self, columns: Columns, where: Where) -> EncodedBatch:
        """Encode rows whose `wanted` columns have been picked out."""
        outputs: dict[str, Ragged] = {}
        count = len(next(iter(columns.values()), ()))
        # A small batch notices every extra step.
        if not self._followers and not self._splitter and not self.unwarned:
            for name, o in self.outputs.items():
                outputs[name] = with_row_context(
                    o.to_ragged, o.values(columns, where), where, o.column
                )
            return EncodedBatch(outputs, np.arange(count))
        results = self.lead(columns, where, self.outputs)
        parts = self.encode_each(self.outputs, columns, where, results)
        self.unwarned = [
            n for n in self.unwarned if not warn_if_unlearned(self.fields[n], *parts[n], where)
        ]
        return self.join(parts, count)

    def encode_each(
        self,
        names: Iterable[str],
        columns: Columns,
        where: Where,
        results: Mapping[str, LeaderResult],
    ) -> dict[str, Part]:
        """Encode some of the outputs, given what `lead` gave. `join` makes a batch of them all."""
        outputs = map(self.outputs.__getitem__, names)
        return {o.name: o.run(o.encode, columns, where, results.get(o.name)) for o in outputs}

    def join(self, parts: Mapping[str, Part], count: int) -> EncodedBatch:
        """The outputs of `count` raw rows as one batch. With windows, the others are repeated."""
        sources = next((rows for _, rows in parts.values() if rows is not None), np.arange(count))
        outputs = {name: parts[name][0] for name in self.outputs}
        for name, output in self.outputs.items() if self.has_windows else ():
            if not output.splits_rows:
                outputs[name] = gather(outputs[name], sources)
        return EncodedBatch(outputs, sources)

    def lead(
        self, columns: Columns, where: Where, with_ids: Collection[str]
    ) -> dict[str, LeaderResult]:
        """Each leader's result, under its name and its followers'. Only some leaders need ids."""
        results: dict[str, LeaderResult] = {}
        for name, followers in self._followers.items():
            wanted = set().union(
                ["ids"] if name in with_ids else (), *(o.wants(columns) for o in followers)
            )
            result = self._all[name].lead(columns, where, wanted)
            results |= dict.fromkeys([name, *(o.name for o in followers)], result)
        return results


def _choose_splitter(candidates: list[Output]) -> Output | None:
    """The one output that may make several rows of one. Of several, only a text with windows may."""
    for output in candidates:
        output.is_paired = len(candidates) > 1 and not isinstance(output.field, TextField)
    chosen = {output.name: output for output in candidates if not output.is_paired}
    if len(chosen) > 1:
        raise UsageError(f"Only one output can have windows, and {listing(chosen)} have overlap=.")
    return next(iter(chosen.values()), None)


def _digest_options(field: BaseField) -> str:
    # Hashing many classes or tokens takes long. A user's field, or the one inside a Wrapper,
    # could change unnoticed, so its digest is not kept.
    is_watched = entry_of(type(field)).built_in and unwrap(field) is field
    return remember(field, _compute_digest) if is_watched else _compute_digest(field)


def _compute_digest(field: BaseField) -> str:
    ignored = (*LAYOUT_OPTIONS, "given") if entry_of(type(field)).built_in else ()
    own = dataclasses.replace(field._to_state(IDS_ONLY), incidental=ignored).fingerprint
    return f"{own} {_digest_options(field.field)}" if isinstance(field, Wrapper) else own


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
