"""Writing a cache, and deciding whether an old one can be reused."""

import contextlib
import functools
import unicodedata
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays.ragged import Array, Ragged, one_per_row
from .._data.chunks import over_chunks
from .._data.rows import Rows
from .._fields.base import benefits_from_threads
from .._serialization import tensorfile
from .._serialization.state import CACHE, State, damaged, digest, flatten, to_json
from .._steps import Pipeline
from .._steps.probes import check as check_probe
from .._utils.atomic import StrPath, atomic_write
from .._utils.checks import to_plain_json
from .._utils.code import CodeSummary
from .._utils.errors import (
    DataError,
    StateError,
    StepDiffersError,
    StepError,
    UsageError,
    excerpt,
    printable,
)
from .._utils.locks import build_lock
from .._utils.row_errors import with_row_context
from .cached import CODE, NARROW, SOURCE_ROWS, CachedRows, identify_cache, map_cache, open_cache
from .encoded_batch import EncodedBatch
from .encoder import Encoder
from .packing import is_packed
from .spool import Spools

_CACHE_MARK = b'"textfields.0.lengths"'  # in the header of a cache, even of one that is cut short
# Fewer values than this stay int32: they would save little, and narrow ones need format 2.
_MIN_NARROW = 2**18
_PROBES = "probes"  # in a cache's data, for each field that has a user's step


def cache(
    encoder: Encoder, rows: Any, path: StrPath | None, executor: Executor | None
) -> CachedRows:
    """`rows` encoded, in the file at `path` or in a temporary one."""
    if path is None:
        return CachedRows(_encode_all(encoder, rows, executor, None, may_narrow=True))
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    keys = _make_keys(encoder, rows)
    if (old := _find_reusable(target, keys)) is not None:
        return old
    with build_lock(target):
        if (old := _find_reusable(target, keys)) is not None:
            return old
        state = _encode_all(encoder, rows, executor, target.parent, not _is_kept_wide(target))
        state.data |= keys
        flat = flatten(state)
        with atomic_write(target) as file:
            tensorfile.write(file, flat)
        # The lock is not certain, so another job may have replaced the file already.
        with contextlib.suppress(StateError, FileNotFoundError):
            written = open_cache(str(target), verify=False)
            if written.__getstate__()["checksum"] == identify_cache(flat):
                return written
        return CachedRows(state)


def check_steps(encoder: Encoder, rows: CachedRows) -> None:
    """Refuse rows that were cached before a step was edited, which their signatures do not show."""
    recorded = rows._contents.state.data.get(_PROBES, {})
    for name, pipeline in _find_own_steps(encoder).items():
        try:
            for step, probe in zip(pipeline.steps(), recorded.get(name, ()), strict=False):
                if not step._contents.entry.built_in:
                    check_probe(step, probe)
        except StepDiffersError:
            continue  # this is a rank's copy, whose step need not run; its parent has checked
        except StepError as error:
            raise StateError(
                f"{excerpt(name)} was cached before its step {step.name!r} was changed. "
                "Call cache again with this schema."
            ) from error
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise damaged("its probes are not probes") from error


def _find_own_steps(encoder: Encoder) -> dict[str, Pipeline]:
    """The pipelines that these outputs run, if a user's step is in them, by their fields' names."""
    leaders = [getattr(output.field, "follows", None) for output in encoder.outputs.values()]
    used = {*encoder.outputs, *(name for name in leaders if isinstance(name, str))}
    return {
        name: pipeline
        for name, field in encoder.fields.items()
        if name in used
        and (pipeline := field._text_pipeline)
        and not all(step._contents.entry.built_in for step in pipeline.steps())
    }


def _make_keys(encoder: Encoder, rows: Any) -> dict[str, str | None]:
    """Digests of all that the cache depends on. "key" is None if we cannot know all of that."""
    if not isinstance(rows, Rows) or (source := rows._identity()) is None:
        return {"key": None}
    fields = encoder.fields.values()
    pipelines = [field._text_pipeline for field in fields if field._text_pipeline]
    recorded = [pipeline.probes() for pipeline in pipelines]
    if not all(probe["results"] for probes in recorded for probe in probes):  # a random step
        return {"key": None}
    own = [to_plain_json("run_probes()", field.run_probes()) for field in fields]
    recorded += [[results] for results in own if results is not None]
    columns = list(encoder.signatures.items())
    keys: dict[str, str | None] = {
        "key": digest(to_json([source, columns, recorded, unicodedata.unidata_version]))
    }
    code = [e.target for field in fields for e in field._registry_entries() if not e.built_in]
    steps = [step._contents for pipeline in pipelines for step in pipeline.steps()]
    if code := code + [step.run for step in steps if not step.entry.built_in]:
        keys[CODE] = CodeSummary(code).digest
    return keys


def _find_reusable(path: Path, keys: dict[str, str | None]) -> CachedRows | None:
    """The cache at `path`, if it has these keys. What is not plainly a cache is never overwritten."""
    if not path.exists() or path.stat().st_size == 0:
        return None
    with open(path, "rb") as file:
        head = file.read(2**20)
        if not tensorfile.is_tensorfile(head) or _CACHE_MARK not in head:
            raise UsageError(
                f"{printable(path)} exists and is not a cache. Choose another path, or delete it."
            )
        with contextlib.suppress(StateError):
            if (
                keys["key"]
                and keys.items() <= map_cache(file, verify=False)._contents.state.data.items()
            ):
                return map_cache(file, verify=True)
    return None


def _is_kept_wide(path: Path) -> bool:
    """Whether `path` has a cache from before ids were narrowed.

    It is written again in the same way, since a pickle of it refuses a file with another checksum.
    """
    with contextlib.suppress(StateError, OSError):
        parts = open_cache(str(path), verify=False)._contents.state.parts.values()
        if not any(NARROW in part.data for part in parts):
            stored = [part.arrays["values"] for part in parts]
            return any(values.dtype == np.int32 and len(values) >= _MIN_NARROW for values in stored)
    return False


def _encode_all(
    encoder: Encoder, rows: Any, executor: Executor | None, folder: Path | None, may_narrow: bool
) -> State:
    empty = encoder.encode([], str)
    nothing = _stored_outputs(encoder, empty)
    is_json = {name: ragged.values.dtype.hasobject for name, ragged in nothing.items()}
    with Spools(folder) as spools:
        spool = spools.add
        lengths = spool(encoder.lengths(empty))
        values = {
            name: spool(np.empty(0, np.uint8) if is_json[name] else ragged.values, may_narrow)
            for name, ragged in nothing.items()
        }
        offsets = {name: spool(ragged.offsets) for name, ragged in nothing.items()}
        for name, ragged in nothing.items():
            offsets[name].append(ragged.offsets)
        threads = benefits_from_threads(output.field for output in encoder.outputs.values())
        job = functools.partial(_encode_chunk, encoder)
        first_row = 0
        for batch, their_lengths, count in over_chunks(job, [rows], "cache", executor, threads):
            if encoder.has_windows and not isinstance(rows, CachedRows):
                batch = batch.renumber(range(first_row, first_row := first_row + count))
            encoded = _stored_outputs(encoder, batch)
            for name in nothing:
                ragged = encoded[name]
                if folder is not None:
                    tensorfile.check_storable(f"The Ragged of {excerpt(name)}", ragged.values)
                offsets[name].append(ragged.offsets[1:] + values[name].count)
                try:
                    values[name].append(ragged.values)
                except DataError as error:
                    raise DataError(
                        f"from row {lengths.count} on, {excerpt(name)}: {error}"
                    ) from None
            lengths.append(their_lengths)
        for stored in values.values():
            if stored.count < _MIN_NARROW:
                stored.widen()
        mapped = spools.map_all()
        parts = {
            name: State(
                "Ragged",
                data={"signature": encoder.signatures.get(name, "")},
                arrays={"values": mapped[values[name]], "offsets": mapped[offsets[name]]},
            )
            for name in nothing
        }
        for name, part in parts.items():
            if values[name].is_narrow:
                part.data[NARROW] = True
        data: dict[str, Any] = {
            "sequences": encoder.sequences,
            "source": rows._identity() if isinstance(rows, Rows) else None,
        }
        if recorded := {name: steps.probes() for name, steps in _find_own_steps(encoder).items()}:
            data[_PROBES] = recorded
        return State(CACHE, data=data, arrays={"lengths": mapped[lengths]}, parts=parts)


def _stored_outputs(encoder: Encoder, batch: EncodedBatch) -> dict[str, Ragged]:
    return batch.outputs | (
        {SOURCE_ROWS: one_per_row(batch.source_rows)} if encoder.has_windows else {}
    )


def _encode_chunk(encoder: Encoder, chunk: Rows) -> tuple[EncodedBatch, Array, int]:
    batch = encoder.encode_at(chunk, range(len(chunk)))
    encoded, rows = batch.outputs, batch.source_rows.tolist()
    if any(map(is_packed, encoded.values())):
        raise UsageError("These rows are packed, and so cached already. Use them as they are.")
    lengths = encoder.lengths(batch)
    for name, ragged in encoded.items():
        if ragged.values.dtype.hasobject:
            encoded[name] = with_row_context(
                _as_json, list(ragged.values), lambda at: chunk._where(rows[at]), name
            )
    return batch, lengths, len(chunk)


def _as_json(values: Any) -> Ragged:
    for value in values:
        try:
            survives = to_plain_json("", value) == value
        except UsageError:
            survives = False
        if not survives:
            raise DataError(
                f"a cache holds only JSON values, and {excerpt(value)} is not one. Convert it."
            )
    return Ragged.from_rows([to_json(to_plain_json("", value)) for value in values], np.uint8)
