"""Where indexes are kept: in memory for small files, and in the cache folder for large ones.

An entry there is a safetensors file, named for a path and options, so that a new version replaces
the old. It holds the records' offsets, a UTF-8 copy of the file (if that needs one), JSON metadata,
and last the CRC-32 of all the bytes before it.
"""

import contextlib
import dataclasses
import functools
import io
import itertools
import json
import mmap
import os
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._io.modes import restrict_mode
from .._io.stamps import stamp_file
from .._io.stream import BLOCK
from .._serialization import tensorfile
from .._utils.atomic import atomic_write
from .._utils.errors import DataError, printable

Spool = IO[bytes]  # bytes that are being written, in memory or in a temporary file

_MAX_IN_MEMORY = 32 << 20
_DAY = 86_400
_KEPT_DAYS = 30
_SWEPT_PER_SECOND = (
    32  # entries; so that opening many files one by one does not take quadratic time
)
_KEYS = ("textfields.records", "textfields.copy", "textfields.metadata", "textfields.sum")
_WHOLE_CRC = 0x2144DF1C  # of any bytes that are followed by their own CRC-32

_verified: dict[Path, list[int]] = {}  # the stamp of each entry when this process last checked it
_next_sweep: dict[Path, float] = {}  # for each folder, by the monotonic clock


@dataclasses.dataclass(frozen=True)
class FileIndex:
    """One entry: the start, stop and line of each record, the file's copy, and metadata."""

    records: NDArray[np.int64]
    copy: memoryview
    metadata: dict[str, Any]
    is_stored: bool = False  # whether it is in the cache folder, where `reopen` finds it
    opened: dict[int, Any] = dataclasses.field(default_factory=dict)  # views of `copy`, by offset


def build(path: Path, is_large: bool, fill: Callable[[Spool, Spool], dict[str, Any]]) -> FileIndex:
    """Make the entry whose copy and records `fill` writes, and whose metadata it returns.

    It is stored at `path` if it `is_large` or proves to be. If that cannot be written, it stays in
    memory or in the system's temporary folder, for this process alone.
    """
    limit = _MAX_IN_MEMORY // 32 if is_large else _MAX_IN_MEMORY
    folder = path.parent if is_large and _make_folder(path) else None
    spool = functools.partial(tempfile.SpooledTemporaryFile, limit, dir=folder)
    with spool() as copy, spool() as records:
        try:
            metadata = fill(copy, records)
            offsets = np.frombuffer(_view(records), "<i8").reshape(-1, 3)
            index = FileIndex(offsets, _view(copy), metadata)
        except DataError:
            raise
        except OSError as error:
            raise DataError(
                f"There is nowhere to keep the index of a large file ({printable(error)}). "
                "Set TEXTFIELDS_CACHE to a writable folder with free space."
            ) from error
        if (is_large or len(index.copy) + offsets.nbytes > limit) and _make_folder(path):
            with contextlib.suppress(OSError):  # as on Windows, while the old one is mapped
                _store(path, index, records, copy)
                if (stored := find(path)) and stored.metadata["digest"] == metadata["digest"]:
                    return stored
        return index


def find(path: Path) -> FileIndex | None:
    """Map an entry, if there is an undamaged one. Each process checks its CRC-32 once."""
    with contextlib.suppress(OSError, ValueError, KeyError), open(path, "rb") as file:
        stamp, index = stamp_file(file.fileno()), _map(file)
        if _verified.get(path) == stamp or _compute_crc(file) == _WHOLE_CRC:
            _verified[path] = stamp
            # Mark it as used, so that `sweep` keeps it. Seldom, since others then check it again.
            if _count_days(path) > 1:
                with contextlib.suppress(OSError):
                    os.utime(path)
            return index
    return None


def reopen(path: Path, digest: str) -> FileIndex | None:
    """As `find`, but only an entry for the file with this digest, and quickly if it was just used."""
    with contextlib.suppress(LookupError):
        return _find_version(path, digest)
    return None


def sweep(folder: Path) -> None:
    """Delete entries whose file is gone or that have long been unused, and abandoned temporary files."""
    if time.monotonic() < _next_sweep.get(folder, 0):
        return
    paths = list(folder.glob("*")) if os.path.isdir(folder) else []
    _next_sweep[folder] = time.monotonic() + len(paths) // _SWEPT_PER_SECOND
    for path in paths:
        with contextlib.suppress(OSError):
            if _is_stale(path):
                path.unlink()


def read_spool(spool: Spool, start: int, stop: int) -> bytes:
    """Bytes that were written earlier."""
    spool.seek(start)
    return spool.read(stop - start)


@functools.lru_cache(maxsize=32)  # each map holds a file descriptor; an error is not remembered
def _find_version(path: Path, digest: str) -> FileIndex:
    if (index := find(path)) is None or index.metadata["digest"] != digest:
        raise LookupError
    return index


def _make_folder(path: Path) -> bool:
    """Make the folder for `path`, and return whether it can be written."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return os.access(path.parent, os.W_OK | os.X_OK)


def _view(spool: Any) -> memoryview:
    if isinstance(file := spool._file, io.BytesIO):  # noqa: SLF001 (tempfile documents it)
        return memoryview(file.getvalue())
    file.flush()
    is_empty = not file.seek(0, os.SEEK_END)
    return memoryview(b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _store(path: Path, index: FileIndex, records: Spool, copy: Spool) -> None:
    text, crc = json.dumps(index.metadata).encode(), 0
    others = [np.frombuffer(data, np.uint8) for data in (index.copy, text, bytes(4))]
    header = tensorfile.make_header(dict(zip(_KEYS, [index.records, *others], strict=True)))
    _find_version.cache_clear()  # unmap the entry that is to be replaced
    with atomic_write(path, sync=False) as file:
        restrict_mode(file.name)
        for piece in itertools.chain([header], _read_pieces(records), _read_pieces(copy), [text]):
            file.write(piece)
            crc = zlib.crc32(piece, crc)
        file.write(crc.to_bytes(4, "little"))
    _verified[path] = stamp_file(path)


def _map(file: BinaryIO) -> FileIndex:
    records, copy, metadata, _ = map(tensorfile.map_arrays(file).__getitem__, _KEYS)
    return FileIndex(records, copy.data, json.loads(metadata.tobytes()), is_stored=True)


def _read_pieces(file: IO[bytes]) -> Iterator[bytes]:
    """All of a file, and not through a map, which would fill memory."""
    file.seek(0)
    return iter(lambda: file.read(BLOCK), b"")


def _compute_crc(file: BinaryIO) -> int:
    return functools.reduce(lambda crc, piece: zlib.crc32(piece, crc), _read_pieces(file), 0)


def _count_days(path: Path) -> float:
    return (time.time() - path.stat().st_mtime) / _DAY


def _is_stale(path: Path) -> bool:
    if path.suffix != ".index" or ".new-" in path.name:  # which Windows would not put in its place
        return path.suffix == ".index" or (path.suffix == ".tmp" and _count_days(path) > 1)
    with contextlib.suppress(ValueError, KeyError), open(path, "rb") as file:
        source = _map(file).metadata
        is_there = os.path.exists(source["path"])
        is_same = is_there and os.path.getsize(source["path"]) == source["stamp"][0]
        return _count_days(path) > _KEPT_DAYS or not is_same
    return True
