"""Reading one file from inside nested compression, zip and tar archives.

Only `Vectors.read` accepts archives, so the messages here name its options.
"""

import collections
import itertools
import os
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

from .._utils.errors import DataError, excerpt, listing, printable, suggestion
from .._utils.progress import progress
from .stream import BLOCK, InputFile, Stream, decompress, identify

T = TypeVar("T")

MAX_LAYERS = 4
MAX_MEMBERS = 10_000
SAVED = "this is a torch or safetensors file. If save() wrote it, open it with Vectors.load(path)."

_CLUTTER = re.compile(r"(^|/)(__MACOSX/.*|(\._|\.DS_Store|README|LICEN[CS]E)[^/]*)$", re.IGNORECASE)
_INDEX_ERRORS = (ValueError, RuntimeError, OverflowError, IndexError, EOFError)


def read_unpacked(
    path: str, file: InputFile, member: str | None, parse: Callable[[Stream], T]
) -> T:
    """Call `parse` on the content of `path`: for an archive, that of `member` or its only file."""
    if os.path.isdir(path):
        raise file.error("this is a folder. Give the path of the vector file inside it.")
    with open(path, "rb") as raw:
        pull: Callable[[int], bytes] = raw.read
        size, depth = os.fstat(raw.fileno()).st_size, 0
        if identify(raw.peek(4)[:4]) == "zip" and raw.seekable():
            content, size = _open_zip_member(raw, file, member)
            pull, member, depth = file.guard(content.read1).read_available, None, 1
        with progress("Reading vectors", size or None, "B") as advance:

            def counted(size: int) -> bytes:
                advance(len(piece := pull(size)))
                return piece

            return _unpack(Stream(counted), file, member, parse, depth)


def _unpack(
    stream: Stream, file: InputFile, member: str | None, parse: Callable[[Stream], T], depth: int
) -> T:
    if depth > MAX_LAYERS:
        raise file.error(f"it is packed more than {MAX_LAYERS} times over. Unpack it first.")
    kind = identify(stream.peek(512))
    if (inner := decompress(stream, file)) is not stream:
        result = _unpack(inner, file, member, parse, depth + 1)
    elif kind == "tar":
        result = _unpack_tar(stream, file, member, parse, depth)
    elif kind == "zip":
        raise file.error(
            "a zip archive cannot be read from a pipe or another archive. Unpack that."
        )
    elif member is not None:
        raise file.error(f"this is no archive, so it has no {excerpt(member)}. Drop member.")
    else:
        result = parse(stream)
    if depth:  # a checksum is verified only at the end of the data
        collections.deque(stream, maxlen=0)
    return result


def _open_zip_member(raw: BinaryIO, file: InputFile, member: str | None) -> tuple[Any, int]:
    with file.translate_errors(*_INDEX_ERRORS):
        archive = zipfile.ZipFile(raw)
    entries = {info.filename: info for info in archive.infolist() if info.filename[-1:] != "/"}
    if any(name.endswith("/data.pkl") for name in entries):
        raise file.error(SAVED)
    entry = entries[_choose_member(list(entries), file, member)]
    if entry.flag_bits & 1:
        raise file.error("the archive has a password. Unpack it first.")
    file.label += f" ({printable(entry.filename[:200])})"
    with file.translate_errors(*_INDEX_ERRORS, OSError):
        return archive.open(entry), entry.file_size


def _unpack_tar(
    stream: Stream, file: InputFile, member: str | None, parse: Callable[[Stream], T], depth: int
) -> T:
    """Parse the first candidate. A tar has no index, so only its end shows if there are others."""
    label, names = file.label, []
    outcomes: list[T | DataError] = []
    for name, content in _tar_members(stream, file):
        names.append(name)
        if _is_candidate(name, member) and not outcomes:
            file.label = f"{label} ({printable(name[:200])})"
            try:
                outcomes.append(_unpack(content, file, None, parse, depth + 1))
            except DataError as error:
                if member is not None or content.peek(1) == b"" == stream.peek(1):
                    raise
                outcomes.append(error)
    _choose_member(names, InputFile(label), member)
    if isinstance(outcomes[0], DataError):
        raise outcomes[0]
    return outcomes[0]


def _tar_members(stream: Any, file: InputFile) -> Iterator[tuple[str, Stream]]:
    max_read = 512 if file.partial else BLOCK  # tarfile returns nothing of a read that ends early
    with file.translate_errors(*_INDEX_ERRORS), tarfile.open(fileobj=stream, mode="r|") as archive:
        for count in itertools.count():
            is_exhausted = file.is_truncated and not stream.peek(1) and count
            if is_exhausted or (entry := archive.next()) is None:
                return
            if count == MAX_MEMBERS:
                raise file.error(f"the archive holds over {MAX_MEMBERS:,} files. Unpack it first.")
            if entry.size > 2**50 or entry.issparse():
                raise tarfile.ReadError("a file in it is sparse, or has an impossible size")
            if entry.isreg():
                extracted: Any = archive.extractfile(entry)
                yield entry.name, (content := file.guard(extracted.read1, max_read))
                collections.deque(content, maxlen=0)


def _is_candidate(name: str, member: str | None) -> bool:
    if member is None:
        return not _CLUTTER.search(name)
    return name.removeprefix("./") == member.removeprefix("./")


def _choose_member(names: list[str], file: InputFile, member: str | None) -> str:
    if len(candidates := [name for name in names if _is_candidate(name, member)]) == 1:
        return candidates[0]
    fix = 'Choose one with Vectors.read(path, member="...").'
    if member is not None:
        fix = f"member={excerpt(member)} must name exactly one.{suggestion(member, names)}"
    raise file.error(f"the archive holds {listing(names)}. {fix}")
