"""Downloading files, and unpacking archives so that nothing lands outside the target folder."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from .._io.archives import Member, walk
from .._io.download import download
from .._io.source import Source
from .._io.stream import BLOCK, InputFile, Stream, decompress
from .._utils.atomic import StrPath
from .._utils.errors import DataError, excerpt, printable

ARCHIVE_SUFFIXES = (".zip", ".tgz", ".gz")
MAX_ENTRIES = 1_000_000
MAX_DEPTH = 100
MAX_GROWTH = 200  # times the archive's size, plus MIN_ALLOWANCE
MIN_ALLOWANCE = 64 << 20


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

    def verify(name: StrPath, cause: str = "it has another checksum") -> None:
        with open(name, "rb") as file:
            digest = hashlib.new(hash_type, usedforsecurity=False)
            if hash_value and hashlib.file_digest(file, lambda: digest).hexdigest() != hash_value:
                raise DataError(cause)

    if not download(url, target, verify, overwrite):
        verify(target, f"{printable(target)} has another checksum. Delete it, and retry.")
    return str(target)


def extract_archive(
    from_path: StrPath, to_path: StrPath | None = None, overwrite: bool = False
) -> list[str]:
    """Unpack a zip, a tar or one compressed file, and return the paths of the files in it.

    An archive that is damaged, too large, or holds a link or a path that leads outside `to_path`
    raises `DataError`, and none of it is kept. It may have a million entries and 100 levels of
    folders, and unpack to 200 times its own size plus 64 MiB.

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


def iter_entries(path: StrPath) -> Iterator[tuple[str, Stream | None]]:
    """Yield each entry's checked name and its content (None for a folder), within the limits."""
    file, path = InputFile(printable(path)), os.fspath(path)
    left = MAX_GROWTH * Source(path, file.label).look()[0] + MIN_ALLOWANCE

    def limit(content: Stream) -> Stream:
        def pull(size: int) -> bytes:
            nonlocal left
            left -= len(piece := content.read_available(min(size, BLOCK)))
            if left < 0:
                raise _refuse(file, f"it expands to more than {MAX_GROWTH} times its size")
            return piece

        return Stream(pull)

    with open(path, "rb") as raw:
        stream = decompress(packed := Stream(raw.read), file)
        is_compressed = stream is not packed
        stream = limit(stream) if is_compressed else stream
        is_tar = path.endswith((".tar.gz", ".tgz"))
        members = walk(stream, file, is_tar=is_tar, raw=None if is_compressed else raw)
        if members is None and not is_compressed:
            raise file.error("this is no zip, tar or compressed file. Download or copy it again.")
        if members is None:
            members = [Member(Path(path).stem, False, lambda: stream)]
        for count, (name, is_folder, open_member) in enumerate(members, 1):
            if not is_folder and not open_member:
                raise _refuse(file, f"{excerpt(name)} is a link or a special file")
            if count > MAX_ENTRIES:
                raise _refuse(file, f"it holds more than {MAX_ENTRIES:,} entries")
            place = PureWindowsPath(name)  # which splits at both kinds of slash, and knows drives
            if place.anchor or ".." in place.parts or "\0" in name:
                raise _refuse(file, f"{excerpt(name)} would lie outside the target folder")
            if len(place.parts) > MAX_DEPTH:
                raise _refuse(file, f"its folders are nested more than {MAX_DEPTH} deep")
            content = open_member() if open_member else None
            yield name, limit(content) if content and not is_compressed else content
        if is_compressed:
            stream.drain()


def _refuse(file: InputFile, cause: str) -> DataError:
    return file.error(f"{cause}, so it is not unpacked. If you trust it, unpack it yourself.")
