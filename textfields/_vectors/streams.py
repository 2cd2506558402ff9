"""The bytes of a file, from inside whatever compression and archive it comes in."""

import bz2
import contextlib
import gzip
import itertools
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, TypeVar

from .._utils.errors import DataError, excerpt, listing, printable, suggestion
from .._utils.progress import progress
from .read_options import BLOCK, ReadOptions

T = TypeVar("T")

MAX_LAYERS = 4
MAX_MEMBERS = 10_000
SAVED = "this is a torch or safetensors file. If save() wrote it, open it with Vectors.load(path)."

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_ZIP = (b"PK\3\4", b"PK\5\6")
_CLUTTER = re.compile(r"(^|/)(__MACOSX/.*|(\._|\.DS_Store|README|LICEN[CS]E)[^/]*)$", re.IGNORECASE)
_DAMAGE = (OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
_BAD_INDEX = (ValueError, RuntimeError, OverflowError, IndexError, EOFError)  # of an archive


class Stream:
    """Bytes that are read once, in order, and can be looked at or put back."""

    def __init__(self, pull: Callable[[int], bytes]) -> None:
        self._pull = pull
        self._held = b""

    def read(self, size: int) -> bytes:
        """The next `size` bytes; fewer only at the end."""
        pieces, self._held = [self._held[:size]], self._held[size:]
        size -= len(pieces[0])
        while size > 0 and (piece := self._pull(min(size, BLOCK))):
            pieces.append(piece[:size])
            self._held = piece[size:]
            size -= len(piece)
        return b"".join(filter(None, pieces))

    def peek(self, size: int) -> bytes:
        """What `read` would give."""
        self.unread(head := self.read(size))
        return head

    def unread(self, content: bytes) -> None:
        """Put bytes back, to be read next."""
        self._held = content + self._held


def read_inside(path: str, job: ReadOptions, parse: Callable[[Stream], T]) -> T:
    """What `parse` makes of the file's content, or that of the chosen file of an archive."""
    if os.path.isdir(path):
        raise job.error("this is a folder. Give the path of the vector file inside it.")
    with open(path, "rb") as file:
        if file.peek(4).startswith(_ZIP) and file.seekable():
            return _from_zip(file, job, parse)
        with progress("Reading vectors", os.fstat(file.fileno()).st_size or None, "B") as advance:
            return _unwrap(Stream(_counted(file.read, advance)), job, parse, job.member, 0)


def _unwrap(
    stream: Stream, job: ReadOptions, parse: Callable[[Stream], T], member: str | None, depth: int
) -> T:
    if depth > MAX_LAYERS:
        raise job.error(f"it is packed more than {MAX_LAYERS} times over. Unpack it first.")
    head = stream.peek(512)
    for magic, opener in _OPENERS.items():
        if re.match(magic, head):
            with opener(stream) as file:
                inner = Stream(_guarded(file.read1, job))
                result = _unwrap(inner, job, parse, member, depth + 1)
                _drain(inner)
                return result
    if head[257:].startswith((b"ustar\0", b"ustar  \0")):
        return _from_tar(stream, job, parse, member, depth)
    if head.startswith(_ZIP):
        raise job.error("a zip archive cannot be read from a pipe or another archive. Unpack that.")
    if member is not None:
        raise job.error(f"this is no archive, so it has no {excerpt(member)}. Drop member.")
    return parse(stream)


def _from_zip(file: BinaryIO, job: ReadOptions, parse: Callable[[Stream], T]) -> T:
    with _refusing(job, *_BAD_INDEX):
        archive = zipfile.ZipFile(file)
    entries = {info.filename: info for info in archive.infolist() if info.filename[-1:] != "/"}
    if any(name.endswith("/data.pkl") for name in entries):
        raise job.error(SAVED)
    chosen = [name for name in entries if _is_chosen(name, job.member)]
    if len(chosen) != 1:
        raise _no_choice(list(entries), job, job.member)
    entry = entries[chosen[0]]
    if entry.flag_bits & 1:
        raise job.error("the archive has a password. Unpack it first.")
    with _refusing(job, *_BAD_INDEX, OSError):
        content: Any = archive.open(entry)
    job.label += f" ({printable(entry.filename[:200])})"
    with content, progress("Reading vectors", entry.file_size, "B") as advance:
        stream = Stream(_counted(_guarded(content.read1, job), advance))
        result = _unwrap(stream, job, parse, None, 1)
        _drain(stream)
        return result


def _from_tar(
    stream: Stream, job: ReadOptions, parse: Callable[[Stream], T], member: str | None, depth: int
) -> T:
    """A tar has no index, so whether its first file is its only one is known only at the end."""
    label, names = job.label, []
    outcomes: list[T | DataError] = []
    for name, content in _tar_files(stream, job):
        names.append(name)
        if _is_chosen(name, member) and not outcomes:
            job.label = f"{label} ({printable(name[:200])})"
            try:
                outcomes.append(_unwrap(content, job, parse, None, depth + 1))
            except DataError as error:
                if member is not None or content.peek(1) == b"" == stream.peek(1):
                    raise
                outcomes.append(error)
    if sum(_is_chosen(name, member) for name in names) != 1:
        job.label = label
        raise _no_choice(names, job, member)
    if isinstance(outcomes[0], DataError):
        raise outcomes[0]
    return outcomes[0]


def _tar_files(stream: Stream, job: ReadOptions) -> Iterator[tuple[str, Stream]]:
    source: Any = stream
    most = 512 if job.partial else BLOCK  # tarfile gives nothing of a read that ends too soon
    with _refusing(job, *_BAD_INDEX), tarfile.open(fileobj=source, mode="r|") as archive:
        for count in itertools.count():
            if job.is_cut and not stream.peek(1) and count:
                return
            if (entry := archive.next()) is None:
                return
            if count == MAX_MEMBERS:
                raise job.error(f"the archive holds over {MAX_MEMBERS:,} files. Unpack it first.")
            if entry.size > 2**50 or entry.issparse():
                raise tarfile.ReadError("a file in it is sparse, or of no possible size")
            if entry.isreg():
                file: Any = archive.extractfile(entry)
                content = Stream(_guarded(file.read1, job, most))
                yield entry.name, content
                _drain(content)


def _is_chosen(name: str, member: str | None) -> bool:
    if member is None:
        return not _CLUTTER.search(name)
    return name.removeprefix("./") == member.removeprefix("./")


def _no_choice(names: list[str], job: ReadOptions, member: str | None) -> DataError:
    held = f"the archive holds {listing(names)}."
    if member is not None:
        return job.error(
            f"{held} member={excerpt(member)} must name exactly one.{suggestion(member, names)}"
        )
    return job.error(f'{held} Choose one with Vectors.read(path, member="...").')


def _drain(stream: Stream) -> None:
    """Read to the end, where the checksum is."""
    while stream.read(BLOCK):
        pass


def _counted(
    pull: Callable[[int], bytes], advance: Callable[[int], object]
) -> Callable[[int], bytes]:
    def counted(size: int) -> bytes:
        advance(len(piece := pull(size)))
        return piece

    return counted


def _guarded(
    pull: Callable[[int], bytes], job: ReadOptions, most: int = BLOCK
) -> Callable[[int], bytes]:
    ended = False

    def guarded(size: int) -> bytes:
        nonlocal ended
        with _refusing(job):
            try:
                return b"" if ended else pull(min(size, most))
            except (EOFError, tarfile.ReadError):
                job.cut("the packed data ends too soon")
                ended = True
                return b""

    return guarded


@contextlib.contextmanager
def _refusing(job: ReadOptions, *kinds: type[Exception]) -> Iterator[None]:
    """Turn an unpacker's complaints into ours. Those of the disk stay as they are."""
    complaints: tuple[type[Exception], ...] = (*_DAMAGE, *kinds)
    try:
        yield
    except complaints as error:
        if isinstance(error, DataError) or (getattr(error, "errno", None) and OSError not in kinds):
            raise
        raise job.error(
            f"it cannot be unpacked ({printable(error)[:150]}). If the download was cut short or "
            "damaged, fetch the file again."
        ) from error
