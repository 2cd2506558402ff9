"""Writing a cache, and deciding whether an old one can be reused."""

import contextlib
import functools
import unicodedata
from collections.abc import Iterable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from .._arrays.ragged import Array, Ragged, one_per_row
from .._data.chunks import over_chunks
from .._data.rows import Rows
from .._fields.learning import benefits_from_threads
from .._fields.loss_mask import LossMaskField, warn_if_unlearned
from .._fields.state import get_code
from .._io.modes import restrict_mode
from .._serialization import tensorfile
from .._serialization.state import CACHE, State, digest, flatten, to_json
from .._steps import edits
from .._utils.atomic import StrPath, atomic_write
from .._utils.checks import to_plain_json
from .._utils.errors import DataError, StateError, UsageError, excerpt, printable
from .._utils.locks import build_lock
from .._utils.registry import entry_of
from .._utils.row_errors import Where, with_row_context
from .cached import CachedRows
from .encoded_batch import EncodedBatch
from .encoder import Encoder
from .spool import RaggedSpool, Spools
from .stored import (
    CODE,
    PROBES,
    SOURCE_ROWS,
    MappedFile,
    StoredRows,
    find_own_steps,
    find_used_fields,
    identify_cache,
)
from .user_data import as_encoded, find_encoded

_CACHE_MARK = b'"textfields.0.lengths"'  # in the header of a cache, even of one that is cut short

Chunk = tuple[EncodedBatch, Array, int, bool]
"""Storable rows, their lengths, the number of raw rows, and whether source rows count from before."""


def store(
    encoder: Encoder,
    rows: Any,
    path: StrPath | None = None,
    executor: Executor | None = None,
    narrow: bool = True,
    chunks: Iterable[Chunk] | None = None,
) -> StoredRows:
    """`rows` encoded, in the file at `path`, or else in memory or a temporary file.

    With `narrow`, ids that fit take half the space, and a little longer to read. `chunks` are the rows,
    if they have been read already.
    """
    windows = []
    if (found := find_encoded(rows)) is not None:
        found.check(encoder)
        rows = CachedRows(found)
        if found.form.has_windows:  # the outputs that are asked for may not show that
            windows = [digest(found.take(np.arange(len(found)), ()).source_rows)]
    source = rows._identity() if isinstance(rows, Rows) else None
    if chunks is None:
        threads = benefits_from_threads(output.field for output in encoder.outputs.values())
        job = functools.partial(_encode_chunk, encoder)
        chunks = over_chunks(job, [rows], "cache", executor, threads)
    where = rows._where if isinstance(rows, Rows) and found is None else "row {}".format
    encode_all = functools.partial(_spool_all, encoder, chunks, source, narrow, where)
    if path is None:
        return StoredRows(encode_all(None))
    target = prepare_path(path)
    key = _make_key(encoder, source, windows)
    paths = rows._paths() if isinstance(rows, Rows) else []
    if (old := _find_reusable(target, key, encoder)) is not None:
        if paths:
            restrict_mode(target, paths)
        return old
    with build_lock(target):
        if (old := _find_reusable(prepare_path(target), key, encoder)) is not None:
            return old
        state = encode_all(target.parent)
        state.data["key"] = key
        flat = flatten(state)
        with atomic_write(target) as file:
            restrict_mode(file.name, paths)
            tensorfile.write(file, flat)
        # The lock is not certain, so another job may have replaced the file already.
        with contextlib.suppress(StateError, FileNotFoundError), open(target, "rb") as reopened:
            if (written := MappedFile(reopened, verify=False)).checksum == identify_cache(flat):
                return StoredRows(written)
        return StoredRows(state)


def prepare_path(path: StrPath) -> Path:
    """Make the folder for a cache. What is not plainly a cache is never overwritten."""
    (target := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileNotFoundError), open(target, "rb") as file:
        if (head := file.read(2**20)) and not (
            tensorfile.is_tensorfile(head) and _CACHE_MARK in head
        ):
            raise UsageError(
                f"{printable(target)} exists and is not a cache. Choose another path, or delete it."
            )
    return target


def _make_key(encoder: Encoder, source: str | None, windows: list[str]) -> str | None:
    """A digest of all that the cache depends on but users' code. None if we cannot know all of that."""
    if source is None:
        return None
    fields = encoder.fields.values()
    probed = [field._text_pipeline.probes() for field in fields if field._text_pipeline]
    codes = [probe.get("code") for probes in probed for probe in probes if "module" in probe]
    if not all(codes := codes + list(_record_kinds(encoder).values())):  # one has no source
        return None
    recorded: list[Any] = [[{k: p[k] for k in ("step", "results")} for p in ps] for ps in probed]
    own = [to_plain_json("run_probes()", field.run_probes()) for field in fields]
    recorded += [[results] for results in own if results is not None]
    recorded += [CODE] if codes else []  # 0.1.0's caches have no digests to check
    columns = list(encoder.signatures.items())
    return digest(to_json([source, columns, recorded, unicodedata.unidata_version, *windows]))


def _record_kinds(encoder: Encoder) -> dict[str, Any]:
    """The digest of each of the user's kinds of field that these outputs run, by the field's name."""
    return {
        name: edits.record(get_code(field).summarize())
        for name, field in find_used_fields(encoder).items()
        if not entry_of(type(field)).built_in
    }


def _find_reusable(path: Path, key: str | None, encoder: Encoder) -> StoredRows | None:
    """The cache at `path`, if it is up to date."""
    if not path.exists() or path.stat().st_size == 0:
        return None
    with open(path, "rb") as file, contextlib.suppress(StateError):
        if key and MappedFile(file, verify=False).state.data.get("key") == key:
            (rows := StoredRows(MappedFile(file, verify=True))).check(encoder)
            return rows
    return None


def _spool_all(
    encoder: Encoder,
    chunks: Iterable[Chunk],
    source: str | None,
    narrow: bool,
    where: Where,
    folder: Path | None,
) -> State:
    nothing = _to_storable(encoder.encode([], str), str)
    first_row, has_windows = 0, encoder.has_windows
    with Spools(folder) as spools:
        lengths, sources = spools.add(encoder.lengths(nothing)), spools.add(np.empty(0, np.int64))
        columns = {name: RaggedSpool(spools, r, narrow) for name, r in nothing.outputs.items()}
        for batch, their_lengths, count, is_numbered in chunks:
            for name, ragged in batch.outputs.items():
                if folder is not None:
                    tensorfile.check_storable(f"The Ragged of {excerpt(name)}", ragged.values)
                try:
                    columns[name].append(ragged)
                except DataError as error:
                    raise DataError(
                        f"from row {lengths.count} on, {excerpt(name)}: {error}"
                    ) from None
            lengths.append(their_lengths)
            if has_windows := has_windows or is_numbered:
                sources.append(batch.source_rows + (0 if is_numbered else first_row))
            first_row += count
        mapped = spools.map_all()
    parts = {name: column.to_state(mapped) for name, column in columns.items()}
    if has_windows:
        arrays = {"values": mapped[sources], "offsets": one_per_row(mapped[sources]).offsets}
        parts[SOURCE_ROWS] = State("Ragged", arrays=arrays)
    for name, part in parts.items():
        part.data["signature"] = encoder.signatures.get(name, "")
    data: dict[str, Any] = {"sequences": encoder.sequences, "source": source}
    if recorded := {name: steps.probes() for name, steps in find_own_steps(encoder).items()}:
        data[PROBES] = recorded
    if kinds := _record_kinds(encoder):
        data[CODE] = kinds
    state = State(CACHE, data=data, arrays={"lengths": mapped[lengths]}, parts=parts)
    for name, output in encoder.outputs.items():
        if isinstance(output.field, LossMaskField):
            numbers = mapped[sources] if has_windows else None
            warn_if_unlearned(output.field, StoredRows(state).columns[name], numbers, where)
    return state


def _encode_chunk(encoder: Encoder, chunk: Rows) -> Chunk:
    (rows := as_encoded(chunk, encoder)).check(encoder)
    if rows.form.is_packed:
        raise UsageError("These rows are packed, and so cached already. Use them as they are.")
    encoder.unwarned = []  # the warning counts the whole cache
    batch = rows.take(range(len(rows)), encoder.outputs)
    return to_chunk(encoder, batch, rows.where, len(rows), rows.form.has_windows)


def to_chunk(
    encoder: Encoder, batch: EncodedBatch, where: Where, count: int, is_numbered: bool = False
) -> Chunk:
    """What `store` takes of `count` raw rows, which gave `batch`."""
    return _to_storable(batch, where), encoder.lengths(batch), count, is_numbered


def _to_storable(batch: EncodedBatch, where: Any) -> EncodedBatch:
    """The same rows, with Python objects as JSON."""
    as_json = {
        name: with_row_context(
            _as_json, list(ragged.values), lambda at: where(int(batch.source_rows[at])), name
        )
        for name, ragged in batch.outputs.items()
        if ragged.values.dtype.hasobject
    }
    return EncodedBatch(batch.outputs | as_json, batch.source_rows)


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
