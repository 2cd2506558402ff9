"""Keeping a file that is made from others as private as they are."""

import contextlib
import os
import stat
from collections.abc import Collection
from pathlib import Path


def restrict_mode(path: str | Path, sources: Collection[str] = ()) -> None:
    """Close `path` to those who cannot read all of `sources`. With none, it is for its owner alone."""
    with contextlib.suppress(OSError):  # another user's file, or a file system without modes
        status = os.stat(path)
        mode = stat.S_IMODE(status.st_mode)
        allowed = _find_audience(Path(path), status.st_gid, sources) if sources else stat.S_IRWXU
        if mode & ~allowed:
            os.chmod(path, mode & allowed)


def _find_audience(path: Path, group: int, sources: Collection[str]) -> int:
    """The mode bits of those who can read the sources, and enter the folders on the way to them."""
    files = [os.path.realpath(one) if os.path.islink(one) else one for one in sources]
    inner = [Path(folder).resolve() for folder in set(map(os.path.dirname, files))]
    folders = {one for folder in inner for one in (folder, *folder.parents)}
    folders -= set(path.resolve().parents)  # these guard `path` as well
    allowed = 0o777
    for source in [*files, *map(str, folders)]:
        try:
            status = os.stat(source)
        except OSError:
            return stat.S_IRWXU
        needed = 0o011 if stat.S_ISDIR(status.st_mode) else 0o044
        if status.st_mode & needed != needed:
            is_shared = status.st_mode & needed & stat.S_IRWXG and status.st_gid == group
            allowed &= 0o770 if is_shared else stat.S_IRWXU
    return allowed
