"""Writing a cache, and deciding whether an old one can be reused."""

import contextlib
import functools
import mmap
import tempfile
import unicodedata
from concurrent.futures import Executor
from pathlib import Path
from typing import IO, Any

import numpy as np

from .._arrays.ragged import Array, Ragged
from .._data.chunks import over_chunks
from .._data.rows import Rows
from .._fields.base import benefits_from_threads
from .._serialization import tensorfile
from .._serialization.state import CACHE, State, digest, flatten, to_json
from .._utils.atomic import StrPath, atomic_write
from .._utils.checks import to_plain_json
from .._utils.errors import DataError, StateError, UsageError, excerpt, printable
from .._utils.locks import build_lock
from .._utils.row_errors import with_row_context
from .cached import CachedRows, open_cache
from .encoder import Encoder

_CACHE_MARK = b'"textfields.0.lengths"'  # in the header of a cache, even of one that is cut short


def cache(
    encoder: Encoder, rows: Any, path: StrPath | None, executor: Executor | None
) -> CachedRows:
    """`rows` encoded, in the file at `path` or in a temporary one."""
    if path is None:
        return CachedRows(_encode_all(encoder, rows, executor, None))
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    key = _make_key(encoder, rows)
    if (old := _find_reusable(target, key)) is not None:
        return old
    with build_lock(target):
        if (old := _find_reusable(target, key)) is not None:
            return old
        state = _encode_all(encoder, rows, executor, target.parent)
        state.data["key"] = key
        with atomic_write(target) as file:
            tensorfile.write(file, flatten(state))
        return open_cache(str(target), verify=False)


def _make_key(encoder: Encoder, rows: Any) -> str | None:
    """A digest of all that the cache depends on, or None if we cannot know all of that."""
    if not isinstance(rows, Rows) or (source := rows._identity()) is None:
        return None
    pipelines = [field._text_pipeline for field in encoder.fields.values() if field._text_pipeline]
    columns = list(encoder.signatures.items())
    return digest(
        to_json([source, columns, [p.probes() for p in pipelines], unicodedata.unidata_version])
    )


def _find_reusable(path: Path, key: str | None) -> CachedRows | None:
    """The cache at `path`, if it has this key. What is not plainly a cache is never overwritten."""
    if not path.exists() or path.stat().st_size == 0:
        return None
    with open(path, "rb") as file:
        head = file.read(2**20)
    if not tensorfile.is_tensorfile(head) or _CACHE_MARK not in head:
        raise UsageError(
            f"{printable(path)} exists and is not a cache. Choose another path, or delete it."
        )
    try:
        if (
            key is None
            or open_cache(str(path), verify=False)._contents.state.data.get("key") != key
        ):
            return None
        return open_cache(str(path), verify=True)
    except StateError:
        return None


class _Spool:
    """An array that grows on disk."""

    def __init__(self, file: IO[bytes], empty: Array) -> None:
        self.file, self.empty, self.count = file, empty, 0

    def append(self, array: Array) -> None:
        if not self.count:
            self.empty = np.empty((0, *array.shape[1:]), array.dtype) if len(array) else self.empty
        elif len(array) and (
            array.dtype != self.empty.dtype or array.shape[1:] != self.empty.shape[1:]
        ):
            raise DataError(
                f"values here are {array.dtype} of shape {array.shape[1:]}, and earlier ones "
                f"{self.empty.dtype} of shape {self.empty.shape[1:]}. Make all rows alike."
            )
        self.file.write(array.tobytes())
        self.count += len(array)

    def mapped(self) -> Array:
        self.file.flush()
        content = (
            mmap.mmap(self.file.fileno(), 0, access=mmap.ACCESS_READ) if self.file.tell() else b""
        )
        return np.frombuffer(content, self.empty.dtype).reshape(self.count, *self.empty.shape[1:])


def _encode_all(
    encoder: Encoder, rows: Any, executor: Executor | None, folder: Path | None
) -> State:
    nothing = encoder.encode([], str)
    is_json = {name: ragged.values.dtype.hasobject for name, ragged in nothing.items()}
    with contextlib.ExitStack() as files:

        def spool(empty: Array) -> _Spool:
            return _Spool(files.enter_context(tempfile.TemporaryFile(dir=folder)), empty)

        lengths = spool(encoder.lengths(nothing, 0))
        values = {
            n: spool(np.empty(0, np.uint8) if is_json[n] else r.values) for n, r in nothing.items()
        }
        offsets = {name: spool(ragged.offsets) for name, ragged in nothing.items()}
        for name, ragged in nothing.items():
            offsets[name].append(ragged.offsets)
        threads = benefits_from_threads(output.field for output in encoder.outputs.values())
        job = functools.partial(_encode_chunk, encoder)
        for encoded, their_lengths in over_chunks(job, [rows], "cache", executor, threads):
            for name, ragged in encoded.items():
                offsets[name].append(ragged.offsets[1:] + values[name].count)
                try:
                    values[name].append(ragged.values)
                except DataError as error:
                    raise DataError(
                        f"from row {lengths.count} on, {excerpt(name)}: {error}"
                    ) from None
            lengths.append(their_lengths)
        parts = {
            name: State(
                "Ragged",
                data={"signature": encoder.signatures[name]},
                arrays={"values": values[name].mapped(), "offsets": offsets[name].mapped()},
            )
            for name in nothing
        }
        data = {
            "sequences": encoder.sequences,
            "source": rows._identity() if isinstance(rows, Rows) else None,
        }
        return State(CACHE, data=data, arrays={"lengths": lengths.mapped()}, parts=parts)


def _encode_chunk(encoder: Encoder, chunk: Rows) -> tuple[dict[str, Ragged], Array]:
    encoded = encoder.encode_at(chunk, range(len(chunk)))
    lengths = encoder.lengths(encoded, len(chunk))
    for name, ragged in encoded.items():
        if ragged.values.dtype.hasobject:
            encoded[name] = with_row_context(_as_json, list(ragged.values), chunk._where, name)
    return encoded, lengths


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
