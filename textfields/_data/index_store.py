"""Where indexes are kept: in memory for small files, and in the cache folder for large ones.

An entry holds a UTF-8 copy of the file (if it needs one), the records' offsets, JSON metadata with
their CRC-32, and the metadata's length. It is named for a path and options, so a new version
replaces the old. Windows cannot replace an entry that is mapped, so there the new one may be a spare,
whose name also has the file's digest.
"""

import contextlib
import dataclasses
import functools
import io
import json
import mmap
import os
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from .._io.stamps import stamp_handle
from .._utils.atomic import FileInUseError, atomic_write
from .._utils.errors import DataError, printable
from .._utils.folders import cache_folder

_MAX_IN_MEMORY = 32 << 20
_DAY = 86_400
_KEPT_DAYS = 30
_PIECE = 1 << 18

_verified: dict[str, list[int]] = {}  # the stamp of each entry when this process last checked it


class TooLargeForMemoryError(Exception):
    """An entry is too large to be held in memory."""


@dataclasses.dataclass(frozen=True)
class FileIndex:
    """One entry: the start, stop and line of each record, the file's copy, and metadata."""

    records: NDArray[np.int64]
    copy: memoryview
    metadata: dict[str, Any]
    file: str | None = None
    opened: dict[int, Any] = dataclasses.field(default_factory=dict)  # views of `copy`, by offset


class IndexWriter:
    """An entry that is being written."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._in_memory = isinstance(file, io.BytesIO)
        self._copy_size = self._copy_crc = self._crc = 0
        self.size = 0

    def write(self, data: bytes) -> None:
        """Append to the copy, or to the index once that has begun."""
        self.size += len(data)
        if self._in_memory and self.size > _MAX_IN_MEMORY:
            raise TooLargeForMemoryError
        self._file.write(data)
        if not self._in_memory:
            self._crc = zlib.crc32(data, self._crc)

    def read(self, start: int, stop: int) -> bytes:
        """Bytes that were written earlier."""
        if isinstance(self._file, io.BytesIO):
            return bytes(self._file.getbuffer()[start:stop])
        self._file.flush()
        with open(self._file.name, "rb") as file:
            file.seek(start)
            return file.read(stop - start)

    def begin_index(self) -> None:
        """End the copy."""
        self._copy_size, self._copy_crc = self.size, self._crc
        self.clear_index()

    def clear_index(self) -> None:
        """Forget the records that were added."""
        self._file.seek(self._copy_size)
        self._file.truncate()
        self.size, self._crc = self._copy_size, self._copy_crc
        self.write(bytes(-self.size % 8))

    def add(self, records: NDArray[np.int64]) -> None:
        """Append rows of three numbers to the index."""
        self.write(records.astype("<i8", copy=False).tobytes())

    def finish(self, metadata: dict[str, Any]) -> None:
        """End the index, and describe the entry."""
        sizes = {"copy": self._copy_size, "records": (self.size - self._copy_size) // 24}
        text = json.dumps(metadata | sizes | {"crc32": self._crc}).encode()
        self.write(text + len(text).to_bytes(8, "little"))


def build_in_memory(write: Callable[[IndexWriter], None]) -> FileIndex:
    """Return the entry that `write` writes. Raise `TooLargeForMemoryError` if it belongs on disk."""
    file = io.BytesIO()
    write(IndexWriter(file))
    return _parse(memoryview(file.getvalue()), None)


def build_on_disk(name: str, digest: str, write: Callable[[IndexWriter], None]) -> FileIndex:
    """Return the entry that `write` writes, kept in the first folder that can take it."""
    failure: OSError | None = None
    _load_cached.cache_clear()  # unmap the entry that is to be replaced
    for folder in _FOLDERS:
        try:
            file = folder() / name
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                with atomic_write(file) as temporary:
                    write(IndexWriter(temporary))
            except FileInUseError as error:
                file = file.with_name(_name_spare(name, digest))
                with contextlib.suppress(PermissionError):  # another process has mapped its equal
                    error.kept.replace(file)
                error.kept.unlink(missing_ok=True)
            return _load(str(file), is_new=True)
        except DataError:
            raise
        except OSError as error:
            failure = failure or error
    raise DataError(
        f"There is nowhere to keep the index of a large file ({printable(failure)}). "
        "Set TEXTFIELDS_CACHE to a writable folder with free space."
    )


def find(name: str) -> FileIndex | None:
    """Return the entry of that name, if there is an undamaged one."""
    for folder in _FOLDERS:
        with contextlib.suppress(OSError, ValueError, KeyError):
            entry = _load(str(folder() / name))
            # Mark it as used, so that `sweep` keeps it. Seldom, since others then check it again.
            with contextlib.suppress(OSError):
                if time.time() - (folder() / name).stat().st_mtime > _DAY:
                    os.utime(folder() / name)
            return entry
    return None


def find_version(name: str, digest: str) -> FileIndex | None:
    """Return the entry of that name or its spare, if it is for the file with this digest."""
    for entry in map(find, (name, _name_spare(name, digest))):
        if entry and entry.metadata["digest"] == digest:
            return entry
    return None


def reopen(file: str, digest: str) -> FileIndex | None:
    """Return an entry that was found before, unless it has been deleted or replaced since."""
    try:
        return _load_cached(file, digest)
    except (OSError, ValueError):
        return None


def sweep() -> None:
    """Delete entries whose file is gone or that have long been unused, and abandoned temporary files."""
    for folder in _FOLDERS:
        with contextlib.suppress(OSError):
            for file in folder().iterdir():
                with contextlib.suppress(OSError):
                    if _is_stale(file):
                        file.unlink()


def _is_stale(file: Path) -> bool:
    days = (time.time() - file.stat().st_mtime) / _DAY
    if file.suffix != ".index":
        return file.suffix in (".tmp", ".spare") and days > 1
    try:
        with open(file, "rb") as opened:
            return days > _KEPT_DAYS or not os.path.exists(_map(opened).metadata["path"])
    except ValueError:
        return True


def _name_spare(name: str, digest: str) -> str:
    return f"{name}.{digest[:16]}.spare"


def _get_cache_folder() -> Path:
    return cache_folder("rows")


def _get_fallback_folder() -> Path:
    user = os.getuid() if hasattr(os, "getuid") else 0  # on Windows each has a temporary folder
    folder = Path(tempfile.gettempdir(), f"textfields-rows-{user}")
    with contextlib.suppress(FileNotFoundError):
        if folder.lstat().st_uid != user:  # anyone could have put an index there
            raise PermissionError(f"{folder} belongs to another user")
    return folder


_FOLDERS = (_get_cache_folder, _get_fallback_folder)


@functools.lru_cache(maxsize=32)  # each map holds a file descriptor
def _load_cached(file: str, digest: str) -> FileIndex:
    entry = _load(file)
    if entry.metadata["digest"] != digest:
        raise ValueError("the entry is for another version of the file")
    return entry


def _load(file: str, *, is_new: bool = False) -> FileIndex:
    """Map an entry. Each process reads it through once, to check its CRC-32."""
    with open(file, "rb") as opened:
        stamp, entry = stamp_handle(opened.fileno()), _map(opened)
        if not is_new and _verified.get(file) != stamp:
            crc, size = 0, len(entry.copy) + -len(entry.copy) % 8 + entry.records.nbytes
            for start in range(0, size, _PIECE):  # not through the map, which would fill memory
                crc = zlib.crc32(opened.read(min(_PIECE, size - start)), crc)
            if crc != entry.metadata.get("crc32"):
                raise ValueError("the entry is damaged")
    _verified[file] = stamp
    return entry


def _map(file: BinaryIO) -> FileIndex:
    return _parse(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)), file.name)


def _parse(data: memoryview, file: str | None) -> FileIndex:
    end = len(data) - 8 - int.from_bytes(data[-8:], "little")
    if end < 0 or bytes(data[end : end + 9]) != b'{"path": ':
        raise ValueError("the entry is damaged")
    metadata = json.loads(bytes(data[end:-8]))
    start = metadata["copy"] + -metadata["copy"] % 8
    index = np.frombuffer(data[start:end], "<i8").reshape(metadata["records"], 3)
    return FileIndex(index, data[: metadata["copy"]], metadata, file)
