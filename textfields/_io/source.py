"""Random access to a data file, with a check that it has not changed since it was indexed."""

import dataclasses
import hashlib
import io
import os
import stat
import time

from .._utils.errors import DataError, printable
from .stamps import stamp_file

_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2.0
_INVALID_NAME = 123  # Windows' code for a name that no file can have, such as one with *


class NoSuchFileError(DataError, FileNotFoundError):
    """A data file is not there."""


@dataclasses.dataclass
class Source:
    """A file's path and SHA-256 digest. `stamp` is its size, times and inode when it was hashed."""

    path: str
    label: str
    stamp: list[int] = dataclasses.field(default_factory=list)
    digest: str = ""

    def look(self) -> list[int]:
        """The file's current stamp, whose first number is the size."""
        try:
            if stat.S_ISREG(os.stat(self.path).st_mode):
                return stamp_file(self.path)
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from None
        raise DataError(
            f"{printable(self.path)} is a folder, a pipe or a device.",
            hint="Give a file or a list of files, such as sorted(Path(folder).glob('*.csv')).",
        )

    def opened(self) -> io.FileIO:
        """Open the file. No handle is kept between reads, so there can be any number of shards."""
        try:
            return open(self.path, "rb", buffering=0)
        except OSError as error:
            raise self._unreadable(error) from None

    def check(self) -> None:
        """Refuse a file whose bytes have changed. One that was only touched or copied passes."""
        if (now := self.look()) != self.stamp:
            now, digest = self.measure() if now[0] == self.stamp[0] else (now, None)
            if digest != self.digest:
                raise self.changed()
            self.stamp = now

    def read(self, spans: list[list[int]]) -> list[bytes]:
        """The bytes from each start to its stop."""
        for _ in range(3):
            with self.opened() as file:
                handle = file.fileno()
                pieces = [_read(handle, start, stop) for start, stop in spans]
                if stamp_file(handle) == self.stamp:  # after reading, to see any write
                    return pieces
            self.check()
        raise self.changed()

    def read_range(self, start: int, stop: int) -> bytes:
        """The bytes from `start` to `stop`."""
        return self.read([[start, stop]])[0]

    def changed(self) -> DataError:
        """The error for a file that is no longer the one that was opened."""
        return DataError(
            f"{self.label} has changed since it was opened, so its rows are no longer where they "
            "were. Call the reader again once the file is complete."
        )

    def measure(self) -> tuple[list[int], str]:
        """The stamp and the digest of the file as it is now."""
        stamp = self.look()
        # File times are rounded to ticks. Wait out the last write's, so that a new write shows.
        tick = _TICK_SECONDS if stamp[2] % 10**9 else _COARSE_TICK_SECONDS
        age = time.time() - stamp[2] / 1e9
        if abs(age) < tick:
            time.sleep(tick - age)
        with self.opened() as file:
            digest = hashlib.file_digest(file, "sha256")
        if self.look() != stamp:
            raise self.changed()
        return stamp, digest.hexdigest()

    def _unreadable(self, error: Exception) -> DataError:
        is_invalid = getattr(error, "winerror", None) == _INVALID_NAME
        kind = NoSuchFileError if isinstance(error, FileNotFoundError) or is_invalid else DataError
        reason = getattr(error, "strerror", None) or error
        hint = "Check the path."
        if "*" in self.path:
            hint = "Patterns are not expanded: pass sorted(glob.glob(pattern))."
        return kind(f"{printable(self.path)} cannot be read: {reason}.", hint=hint)


def refuse_dangling_link(path: str | os.PathLike[str]) -> None:
    """Raise for a link to nothing, which a listing of files and folders would leave out."""
    if os.path.islink(path) and not os.path.exists(path):
        raise NoSuchFileError(
            f"{printable(os.fspath(path))} is a link to {printable(os.readlink(path))}, which is not "
            "there. Restore that, or remove the link."
        )


def _seek_and_read(handle: int, size: int, start: int) -> bytes:
    os.lseek(handle, start, os.SEEK_SET)
    return os.read(handle, size)


_pread = getattr(os, "pread", _seek_and_read)  # half the system calls, but Windows lacks it


def _read(handle: int, start: int, stop: int) -> bytes:
    data = _pread(handle, stop - start, start)
    # One call returns at most 2 GB.
    while (left := stop - start - len(data)) and (more := _pread(handle, left, stop - left)):
        data += more
    return data
