"""`StoredRows`: encoded rows in memory or in a memory-mapped file, and the layout that they have there."""

import contextlib
import functools
import json
import math
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from .._arrays.ragged import (
    Array,
    Ragged,
    gather,
    gather_widened,
    offsets_fit,
    one_per_row,
    unchecked_ragged,
)
from .._arrays.strings import from_bytes
from .._fields.base import BaseField
from .._fields.state import get_code
from .._serialization import checkpoints, tensorfile
from .._serialization.serializable import state_to_bytes, with_file_context
from .._serialization.state import CACHE, CHECKSUM, SPEC, State, damaged, digest, to_json, unflatten
from .._steps import Pipeline
from .._steps.edits import EditedError
from .._steps.probes import check as check_probe
from .._utils.errors import StateError, StepDiffersError, StepError, UsageError, excerpt, printable
from .encoded_batch import EncodedBatch
from .encoded_rows import EncodedRows, Form, Indices
from .encoder import AS_JSON, Encoder
from .old_layouts import split_sides

SOURCE_ROWS = "textfields.row"  # with windows, this extra part has the source row of each
CODE = "code"  # in a cache's data, the digest of each of the user's kinds of field
PROBES = "probes"  # in a cache's data, for each field that has a user's step
NARROW = "narrow"  # in the data of a part whose int32 values are stored as uint16
_MAX_EMPTY_SHAPE = 2**20  # an empty array takes no bytes, whatever its shape, until it is padded


class MappedFile:
    """A cache's file, mapped. Writing into it changes the ids, or crashes a reader."""

    def __init__(self, file: BinaryIO, *, verify: bool) -> None:
        """`verify` reads all of it, to check the checksums."""
        self.path, self._status = os.path.abspath(file.name), os.fstat(file.fileno())
        with with_file_context(file.name):
            self._flat = tensorfile.map_arrays(file)
            self.state = _check_layout(unflatten(self._flat, check_arrays=verify))
        self.checksum, self._header = identify_cache(self._flat), self._flat[CHECKSUM].tobytes()

    def check(self) -> None:
        """Refuse a file whose bytes have changed. One that was only touched passes."""
        try:
            now, before = os.stat(self.path), self._status
        except OSError:
            return  # a map outlives its file, also when another is renamed into its place
        if now.st_ino != before.st_ino or now.st_dev != before.st_dev:
            return
        if now.st_size == before.st_size and self._flat[CHECKSUM].tobytes() == self._header:
            if now.st_ctime_ns == before.st_ctime_ns and now.st_mtime_ns == before.st_mtime_ns:
                return
            with contextlib.suppress(StateError):
                unflatten(self._flat)
                self._status = now
                return
        raise _rewritten_error(self.path)


def identify_cache(flat: Mapping[str, Array]) -> str:
    """A cache's checksum, without `CODE`, as the pickles of every release have it."""
    spec = json.loads(from_bytes(flat[SPEC].tobytes()))
    spec["object"].get("data", {}).pop(CODE, None)
    return digest(to_json(spec))


def _rewritten_error(path: object) -> StateError:
    return StateError(f"The cache {printable(path)} has been rewritten. Call schema.cache again.")


class StoredRows(EncodedRows):
    """A `Ragged` for each output, in a `State`. It pickles as its file's path, if it has one."""

    is_sampled = True

    def __init__(self, source: State | MappedFile | Mapping[str, Any]) -> None:
        """`source` may be what `to_saved` gave. Its file is then opened when it is first needed."""
        if isinstance(source, Mapping) and "path" not in source:
            source = checkpoints.state_from_bytes(source["content"])
        self._source = _check_layout(source) if isinstance(source, State) else source
        self._checked: weakref.WeakSet[Encoder] = weakref.WeakSet()
        # `process` makes an encoder for each batch, and code is too slow to check that often.
        self._same_code: weakref.WeakValueDictionary[tuple[str, int], BaseField] = (
            weakref.WeakValueDictionary()
        )
        self._side_names: dict[str, list[str]] = {}  # those that the outputs' fields give

    def to_saved(self) -> Mapping[str, Any]:
        """What a pickle holds. The keys must never change."""
        if isinstance(source := self._source, MappedFile):
            return {"path": source.path, "checksum": source.checksum}
        return {"content": state_to_bytes(source)} if isinstance(source, State) else source

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredRows, (self.to_saved(),), {"_side_names": self._side_names}

    def read_state(self) -> State:
        """All that is stored. Call this before each reading, since it refuses a file that has changed."""
        if isinstance(source := self._source, State):
            return source
        if not isinstance(source, MappedFile):
            with open(str(source["path"]), "rb") as file:
                mapped = MappedFile(file, verify=False)
            if mapped.checksum != source.get("checksum"):
                raise _rewritten_error(mapped.path)
            source = self._source = mapped
        source.check()
        return source.state

    @functools.cached_property
    def form(self) -> Form:  # type: ignore[override]
        state = self.read_state()
        form = Form([name for name in state.parts if name != SOURCE_ROWS], state.data["sequences"])
        if SOURCE_ROWS not in state.parts:
            return form
        return form._replace(num_sources=int(self.columns[SOURCE_ROWS].values.max(initial=-1)) + 1)

    @functools.cached_property
    def columns(self) -> dict[str, Ragged]:
        """Each output as it is stored. `restore` turns any rows of it into what the field gave."""
        return {name: _to_ragged(part) for name, part in self.read_state().parts.items()}

    @functools.cached_property
    def _size(self) -> int:
        return len(self.read_state().arrays["lengths"])

    def __len__(self) -> int:
        return self._size

    def take(self, indices: Indices, names: Iterable[str]) -> EncodedBatch:
        parts, rows = self.read_state().parts, np.ascontiguousarray(indices, np.int64)
        outputs = {}
        for name in names:  # a batch notices every extra step
            part, column = parts[name], self.columns[name]
            is_plain = column.values.ndim == 1 and not (part.parts or self._side_names.get(name))
            if is_plain and NARROW in part.data:
                outputs[name] = gather_widened(column, rows)
            else:
                outputs[name] = self.restore(name, part, gather(column, rows))
        sources = self.columns[SOURCE_ROWS].values[rows] if SOURCE_ROWS in parts else rows
        return EncodedBatch(outputs, sources)

    def restore(self, name: str, part: State, ragged: Ragged) -> Ragged:
        """Some rows of `columns[name]` as their field gave them. `ragged` itself may be changed."""
        if NARROW in part.data:
            ragged.values = ragged.values.astype(np.int32)
        for side_name, side in ragged.sides.items():
            if NARROW in part.parts[side_name].data:
                side.values = side.values.astype(np.int32)
        if not ragged.sides and (names := self._side_names.get(name)):
            return split_sides(ragged, names)
        if not str(part.data.get("signature")).endswith(AS_JSON):
            return ragged
        try:
            values = [json.loads(from_bytes(ragged[row].tobytes())) for row in range(len(ragged))]
        except (ValueError, RecursionError) as error:
            raise damaged(f"{excerpt(name)} holds something other than JSON") from error
        return one_per_row(np.fromiter(values, object, len(values)))

    def check(self, encoder: Encoder) -> None:
        state = self.read_state()
        if encoder in self._checked:
            return
        for name, signature in encoder.signatures.items():
            if not name and name not in state.parts:
                raise UsageError("A cache goes with the schema that made it, not with one field.")
            if name not in state.parts:
                raise UsageError(f"The cache has no {excerpt(name)}. Leave it out with only=[...].")
            if state.parts[name].data["signature"] != signature:
                raise StateError(
                    f"{excerpt(name)} was cached with another vocabulary, column or options than this "
                    "schema has. Call cache again with this schema."
                )
        if PROBES in state.data or CODE in state.data:
            for name, field in find_used_fields(encoder).items():
                if (name, id(field)) not in self._same_code:
                    _check_code(name, field, state.data)
                    self._same_code[name, id(field)] = field
        self._side_names |= {n: list(r.sides) for n, r in encoder.empty.outputs.items()}
        self._checked.add(encoder)

    def lengths(self, names: Sequence[str]) -> Array | None:
        state = self.read_state()
        if not set(names) <= set(held := state.data["sequences"]):
            return None
        return state.arrays["lengths"].take([held.index(name) for name in names], axis=1)  # a copy

    def identity(self) -> str | None:
        return self.read_state().data.get("source")


def find_used_fields(encoder: Encoder) -> dict[str, BaseField]:
    """The fields that these outputs run, by their names."""
    leaders = [output.leader.name for output in encoder.outputs.values() if output.leader]
    return {name: encoder.fields[name] for name in [*encoder.outputs, *leaders]}


def find_own_steps(encoder: Encoder) -> dict[str, Pipeline]:
    """The pipelines that these outputs run, if a user's step is in them, by their fields' names."""
    return {
        name: pipeline
        for name, field in find_used_fields(encoder).items()
        if (pipeline := field._text_pipeline)
        and not all(step.entry.built_in for step in pipeline.steps())
    }


def _check_code(name: str, field: BaseField, data: Mapping[str, Any]) -> None:
    """Refuse rows that were cached before code was edited, which their signatures do not show."""
    steps, what = field._text_pipeline.steps() if field._text_pipeline else [], "kind of field"
    try:
        if isinstance(kinds := data.get(CODE), dict):  # 0.1.0 had a digest of bytecode there
            get_code(field).check(kinds.get(name, {}))
        for step, probe in zip(steps, data.get(PROBES, {}).get(name, ()), strict=False):
            what = f"step {step.name!r}"
            if not step.entry.built_in:
                check_probe(step, probe)
    except StepDiffersError:
        return  # this is a rank's copy, whose step need not run; its parent has checked
    except StepError as error:
        raise StateError(
            f"{excerpt(name)} was cached before its {what} was changed. Call cache again with this "
            f"schema. {error.waiver if isinstance(error, EditedError) else ''}".rstrip()
        ) from error
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise damaged("its probes are not probes") from error


def _to_ragged(part: State, owner: Mapping[str, Array] = {}) -> Ragged:
    """A part's arrays. Its own parts are its sides, which have its offsets unless they have others."""
    arrays = {**owner, **part.arrays}
    sides = {name: _to_ragged(side, arrays) for name, side in part.parts.items()}
    return unchecked_ragged(arrays["values"], arrays["offsets"], sides)


def _check_layout(state: State) -> State:
    if state.kind != CACHE:
        raise StateError(f"This is a saved {excerpt(state.kind)}, not a cache.")
    lengths, sequences = state.arrays.get("lengths"), state.data.get("sequences")
    if lengths is None or not isinstance(sequences, list) or lengths.shape[1:] != (len(sequences),):
        raise damaged("its lengths do not fit its columns")
    if not all(isinstance(name, str) for name in sequences):
        raise damaged("its columns' names are not text")
    if not isinstance(state.data.get("source"), str | None):
        raise damaged("the digest of its source is not text")
    if lengths.dtype != np.int32 or lengths.min(initial=0) < 0:
        raise damaged("its lengths are not lengths")
    for name, part in state.parts.items():
        sides = part.parts.values()
        are_plain = all("values" in side.arrays and not side.parts for side in sides)
        if (
            part.arrays.keys() != {"values", "offsets"}
            or "signature" not in part.data
            or not are_plain
        ):
            raise damaged(f"{excerpt(name)} is not a cached column")
        for stored in (part, *sides):
            _check_column(
                name, _to_ragged(stored, part.arrays), len(lengths), NARROW in stored.data
            )
    if SOURCE_ROWS in state.parts:
        sources = state.parts[SOURCE_ROWS].arrays["values"]
        if sources.dtype != np.int64 or sources.shape != (len(lengths),):
            raise damaged("its windows do not each have a source row")
    return state


def _check_column(name: str, column: Ragged, count: int, is_narrow: bool) -> None:
    values = column.values
    if not values.ndim or not offsets_fit(column.offsets, len(values)) or len(column) != count:
        raise damaged(f"the offsets of {excerpt(name)} do not fit its values")
    if is_narrow and values.dtype != np.uint16:
        raise damaged(f"{excerpt(name)} is marked as narrow, and is {values.dtype}")
    if not values.size and math.prod(filter(None, values.shape)) > _MAX_EMPTY_SHAPE:
        raise damaged(f"{excerpt(name)} is empty, yet claims the shape {values.shape}")
