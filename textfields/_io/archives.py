"""Walking through the members of a zip or tar archive, without extracting any."""

import functools
import io
import itertools
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from .stream import BLOCK, InputFile, Stream, identify

_INDEX_ERRORS = (ValueError, RuntimeError, OverflowError, IndexError, EOFError)


class Member(NamedTuple):
    """An entry of an archive. Only a plain file can be opened, and only before the next is taken."""

    name: str
    is_folder: bool
    open: Callable[[], Stream] | None


def walk(
    stream: Stream, file: InputFile, raw: io.BufferedReader | None = None, *, is_tar: bool = False
) -> Iterable[Member] | None:
    """The members of `stream` in order, or None if it is no archive.

    A zip has an index, so its members come as a list. It needs `raw`, the file that `stream` reads
    unchanged. The oldest tars have no signature, and need `is_tar`.
    """
    kind = identify(stream.peek(512))
    if kind != "zip":
        return _walk_tar(stream, file) if kind == "tar" or is_tar else None
    if raw is None or not raw.seekable():
        raise file.error(
            "a zip archive cannot be read from a pipe or another archive. Unpack that."
        )
    with file.translate_errors(*_INDEX_ERRORS):
        archive = zipfile.ZipFile(raw)

    def open_entry(entry: zipfile.ZipInfo) -> Stream:
        if entry.flag_bits & 1:
            raise file.error("the archive has a password. Unpack it first.")
        with file.translate_errors(*_INDEX_ERRORS, OSError):
            return file.guard(archive.open(entry).read1)  # type: ignore[attr-defined]

    return [
        Member(entry.filename, entry.filename.endswith("/"), None)
        if entry.filename.endswith("/") or stat.S_ISLNK(entry.external_attr >> 16)
        else Member(entry.filename, False, functools.partial(open_entry, entry))
        for entry in archive.infolist()
    ]


def _walk_tar(stream: Any, file: InputFile) -> Iterator[Member]:
    max_read = 512 if file.partial else BLOCK  # tarfile returns nothing of a read that ends early
    with file.translate_errors(*_INDEX_ERRORS), tarfile.open(fileobj=stream, mode="r|") as archive:
        for count in itertools.count():
            is_exhausted = file.is_truncated and not stream.peek(1) and count
            if is_exhausted or (entry := archive.next()) is None:
                return
            if entry.size > 2**50 or entry.issparse():
                raise tarfile.ReadError("a file in it is sparse, or has an impossible size")
            if entry.isreg():
                content = file.guard(archive.extractfile(entry).read1, max_read)  # type: ignore[union-attr]
                yield Member(entry.name, False, lambda: content)  # noqa: B023
                content.drain()
            else:
                yield Member(entry.name, entry.isdir(), None)
