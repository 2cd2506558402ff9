"""Atomic writes: readers see the old file or the new one, never a partial one."""

import contextlib
import filecmp
import gc
import os
import secrets
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from .errors import TextFieldsError, printable

StrPath = str | os.PathLike[str]

_IN_USE = (5, 32, 1224)  # Windows' codes for access denied, a sharing violation and a mapped file
_PAUSES = (0.0, 0.05, 0.15, 0.3, 0.5)  # seconds


class FileInUseError(TextFieldsError, PermissionError):
    """Windows would not replace a file. The complete new one is at `kept`."""

    kept: Path


@contextlib.contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` once it is complete and on disk.

    Windows cannot replace a file that is open or mapped, so do not map the new one before the block
    ends. If the old one stays in use, both are kept and `FileInUseError` says where.
    """
    target = Path(os.path.realpath(path))  # write through a link, as open() does
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):  # a private file stays private
                os.chmod(temporary, stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # not every system can sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _replace(temporary: Path, target: Path) -> None:
    for pause in _PAUSES:
        if pause:
            time.sleep(pause)  # a reader or a virus scanner soon lets go
        try:
            os.replace(temporary, target)
            return
        except OSError as error:
            if getattr(error, "winerror", None) not in _IN_USE or target.is_dir():
                raise
        if not pause:
            with contextlib.suppress(OSError):
                if filecmp.cmp(temporary, target, shallow=False):  # as when every rank writes it
                    return
            gc.collect()  # the map may belong to an object that nothing refers to
    kept = target.with_name(f"{target.stem[:50]}.new-{secrets.token_hex(3)}{target.suffix}")
    os.replace(temporary, kept)
    in_use = FileInUseError(
        "Windows cannot replace this file while it is open, memory-mapped or read-only. It is "
        f"unchanged, and the new one is beside it as {printable(kept.name)}.",
        place=printable(target),
        hint="Delete what was loaded from it (a cache, or anything loaded with mmap=True) here and "
        "in other processes, or choose another path.",
    )
    in_use.kept = kept
    raise in_use
