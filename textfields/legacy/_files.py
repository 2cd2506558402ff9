"""Downloading files, and unpacking archives so that nothing lands outside the target folder."""

import collections
import hashlib
import os
import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from typing import Any, BinaryIO

from .._io.source import Source
from .._io.stream import BLOCK, InputFile, Stream, decompress, identify
from .._utils.atomic import StrPath, atomic_write
from .._utils.errors import DataError, excerpt, printable
from .._utils.locks import build_lock
from .._utils.optional import require
from .._utils.progress import progress

ARCHIVE_SUFFIXES = (".zip", ".tgz", ".gz")
MAX_ENTRIES = 1_000_000
MAX_DEPTH = 100
MAX_GROWTH = 200  # times the archive's size, plus MIN_ALLOWANCE
MIN_ALLOWANCE = 64 << 20

_TIMEOUT_SECONDS = 60
_Entry = tuple[str, Stream | None]  # a name and its content, or None for a folder


def download_from_url(
    url: str,
    path: StrPath | None = None,
    root: StrPath = ".data",
    overwrite: bool = False,
    hash_value: str | None = None,
    hash_type: str = "sha256",
) -> str:
    """Download a file unless it is there, and return its path. Only a whole file is kept.

    Args:
        url: An HTTP or HTTPS address.
        path: Where to put the file. The default is in `root`, under the last part of `url`.
        root: The folder to use if there is no `path`.
        overwrite: Download the file even if it is there.
        hash_value: The checksum that the file must have, in hexadecimal.
        hash_type: The kind of checksum, such as `"sha256"` or `"md5"`.
    """
    target = Path(os.path.abspath(Path(root, os.path.basename(url)) if path is None else path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with build_lock(target):  # one rank downloads, and the others wait
        if target.is_file() and not overwrite:
            if not _has_hash(target, hash_value, hash_type):
                raise DataError(f"{printable(target)} has another checksum. Delete it, and retry.")
            return str(target)
        try:
            with atomic_write(target) as file:
                _download(url, file, target.name)
                if not _has_hash(file.name, hash_value, hash_type):
                    raise DataError("it has another checksum")
        except (OSError, ImportError, DataError) as error:
            raise DataError(
                f"Could not download {printable(url)} ({printable(error)[:400].rstrip('.')}). "
                f"Fetch it another way, and put it at {printable(target)}."
            ) from error
    return str(target)


def _download(url: str, file: BinaryIO, label: str) -> None:
    if "drive.google.com" in url:
        raise DataError("Google Drive may answer with a web page in place of the file")
    pooch = require("pooch", "Downloading", package="textfields[download]")
    with progress(printable(label), None, "B") as advance:
        sink = SimpleNamespace(write=lambda piece: advance(file.write(piece)), flush=file.flush)
        pooch.HTTPDownloader(chunk_size=BLOCK, timeout=_TIMEOUT_SECONDS)(url, sink, None)


def _has_hash(path: StrPath, expected: str | None, kind: str) -> bool:
    with open(path, "rb") as file:
        digest = hashlib.new(kind, usedforsecurity=False)
        return not expected or hashlib.file_digest(file, lambda: digest).hexdigest() == expected


def extract_archive(
    from_path: StrPath, to_path: StrPath | None = None, overwrite: bool = False
) -> list[str]:
    """Unpack a zip, a tar or one compressed file, and return the paths of the files in it.

    An archive that is damaged, too large, or holds a link or a path that leads outside `to_path`
    raises `DataError`, and none of it is kept.

    Args:
        from_path: The archive.
        to_path: The folder to unpack it in. The default is the archive's own.
        overwrite: Replace files that are already there.
    """
    folder = os.path.dirname(from_path) if to_path is None else to_path
    Path(folder).mkdir(parents=True, exist_ok=True)
    files = []
    # Unpack aside, so that an interrupted run cannot leave half a corpus that looks whole.
    with tempfile.TemporaryDirectory(prefix=".unpacking-", dir=Path(folder)) as scratch:
        for name, content in iter_entries(from_path):
            target = Path(scratch, name)
            try:
                (target if content is None else target.parent).mkdir(parents=True, exist_ok=True)
                if content is not None:
                    with open(target, "wb") as file:
                        file.writelines(content)
                    files.append(os.path.join(folder, name))
            except OSError as error:
                raise DataError(
                    f"{excerpt(name)} cannot be written ({error.strerror}).",
                    place=printable(from_path),
                ) from error
        _move_into(Path(scratch), Path(folder), overwrite)
    return files


def _move_into(source: Path, folder: Path, overwrite: bool) -> None:
    for item in list(source.iterdir()):
        target = folder / item.name
        if item.is_dir() and target.is_dir():
            _move_into(item, target, overwrite)
        elif overwrite or not os.path.lexists(target):
            os.replace(item, target)


def iter_entries(path: StrPath) -> Iterator[_Entry]:
    """Yield an archive's entries in order, after checking their names, within the limits."""
    file = InputFile(printable(path))
    source = Source(os.fspath(path), file.label)
    left = MAX_GROWTH * source.look()[0] + MIN_ALLOWANCE

    def limit(content: Stream) -> Stream:
        def pull(size: int) -> bytes:
            nonlocal left
            left -= len(piece := content.read_available(min(size, BLOCK)))
            if left < 0:
                raise _refuse(file, f"it expands to more than {MAX_GROWTH} times its size")
            return piece

        return Stream(pull)

    with open(os.fspath(path), "rb") as raw:
        is_zip = identify(raw.peek(4)[:4]) == "zip"
        entries = _iter_zip(raw, file, limit) if is_zip else _iter_stream(raw, file, limit)
        for count, (name, content) in enumerate(entries, 1):
            if count > MAX_ENTRIES:
                raise _refuse(file, f"it holds more than {MAX_ENTRIES:,} entries")
            place = PureWindowsPath(name)  # which splits at both kinds of slash, and knows drives
            if place.anchor or ".." in place.parts or "\0" in name:
                raise _refuse(file, f"{excerpt(name)} would lie outside the target folder")
            if len(place.parts) > MAX_DEPTH:
                raise _refuse(file, f"its folders are nested more than {MAX_DEPTH} deep")
            yield name, content


def _iter_zip(
    raw: BinaryIO, file: InputFile, limit: Callable[[Stream], Stream]
) -> Iterator[_Entry]:
    with file.translate_errors(RuntimeError, ValueError), zipfile.ZipFile(raw) as archive:
        for entry in archive.infolist():
            if stat.S_ISLNK(entry.external_attr >> 16):
                raise _refuse(file, f"{excerpt(entry.filename)} is a link")
            with archive.open(entry) as content:
                is_folder = entry.filename.endswith("/")
                yield entry.filename, None if is_folder else limit(file.guard(content.read))


def _iter_stream(
    raw: BinaryIO, file: InputFile, limit: Callable[[Stream], Stream]
) -> Iterator[_Entry]:
    packed = Stream(raw.read)
    unpacked = decompress(packed, file)
    stream: Any = limit(unpacked)
    if identify(stream.peek(512)) == "tar" or raw.name.endswith((".tar.gz", ".tgz")):
        with file.translate_errors(ValueError), tarfile.open(fileobj=stream, mode="r|") as archive:
            for entry in archive:
                if entry.issparse() or not (entry.isreg() or entry.isdir()):
                    raise _refuse(file, f"{excerpt(entry.name)} is a link or a special file")
                content = archive.extractfile(entry)
                yield entry.name, None if content is None else file.guard(content.read)
        collections.deque(stream, maxlen=0)  # a checksum is verified only at the end of the data
    elif unpacked is packed:
        raise file.error("this is no zip, tar or compressed file. Download or copy it again.")
    else:
        yield Path(raw.name).stem, stream


def _refuse(file: InputFile, cause: str) -> DataError:
    return file.error(f"{cause}, so it is not unpacked. If you trust it, unpack it yourself.")
