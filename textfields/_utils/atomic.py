"""Atomic writes: readers see the old file or the new one, never a partial one."""

import contextlib
import filecmp
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from .errors import TextFieldsError, printable

StrPath = str | os.PathLike[str]

_IN_USE = (5, 32, 1224)  # Windows' codes for access denied, a sharing violation and a mapped file


class FileInUseError(TextFieldsError, PermissionError):
    """Windows would not replace a file. The message names the complete new one."""


@contextlib.contextmanager
def atomic_write(path: StrPath, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Open a new file that takes the place of `path` once it is complete and on disk.

    A file that has a checksum and can be made again need not wait for the disk: pass `sync=False`.

    Windows cannot replace a file that is open or mapped, so do not map the new one before the block
    ends. If the old one is in use, both are kept and `FileInUseError` says where.
    """
    target = Path(os.path.realpath(path))  # write through a link, as open() does
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}.tmp")
    try:
        with open(temporary, "xb") as file:
            with contextlib.suppress(FileNotFoundError):  # a private file stays private
                os.chmod(temporary, stat.S_IMODE(target.stat().st_mode))
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        _replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
    if sync:
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:  # not every system can
            stack.callback(os.close, folder := os.open(target.parent, os.O_RDONLY))
            os.fsync(folder)


def _replace(temporary: Path, target: Path) -> None:
    try:
        return os.replace(temporary, target)
    except OSError as error:
        if getattr(error, "winerror", None) not in _IN_USE or target.is_dir():
            raise
    with contextlib.suppress(OSError):
        if filecmp.cmp(temporary, target, shallow=False):  # as when every rank writes it
            return None
    kept = target.with_name(f"{target.stem[:50]}.new-{secrets.token_hex(3)}{target.suffix}")
    os.replace(temporary, kept)
    raise FileInUseError(
        "Windows cannot replace this file while it is open, memory-mapped or read-only. It is "
        f"unchanged, and the new one is beside it as {printable(kept.name)}.",
        place=printable(target),
        hint="Delete what was loaded from it (a cache, or anything loaded with mmap=True) here and "
        "in other processes, or choose another path.",
    )
