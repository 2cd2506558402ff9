"""A user's file: its bytes, and the guarantee that they are still the ones we indexed."""

import contextlib
import dataclasses
import hashlib
import os
import stat
import time
from collections.abc import Iterator
from typing import BinaryIO

from .._utils.errors import DataError, printable

_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2.0


class NoSuchFileError(DataError, FileNotFoundError):
    """A data file is not there."""


def _stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


@dataclasses.dataclass
class Source:
    """A path, with the digest of its bytes and the size and times that vouch for that digest."""

    path: str
    label: str
    stamp: list[int] = dataclasses.field(default_factory=list)
    digest: str = ""

    def look(self) -> list[int]:
        """The file's stamp now. Its first number is the size."""
        try:
            status = os.stat(self.path)
        except (OSError, ValueError) as error:
            raise self._unreadable(error) from None
        if not stat.S_ISREG(status.st_mode):
            raise DataError(
                f"{printable(self.path)} is a folder, a pipe or a device. Give a file or a list "
                "of files, such as sorted(Path(folder).glob('*.csv'))."
            )
        return _stamp(status)

    @contextlib.contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        """The file, for one task. None is kept open, so there can be any number of shards."""
        with contextlib.ExitStack() as stack:
            try:
                file = stack.enter_context(open(self.path, "rb", buffering=0))
            except OSError as error:
                raise self._unreadable(error) from None
            yield file

    def measure(self) -> None:
        """Take the stamp and the digest of the file as it is now."""
        self.stamp, self.digest = self._measured()

    def check(self) -> None:
        """Refuse a file whose bytes have changed. One that was only touched or copied passes."""
        now = self.look()
        if now == self.stamp:
            return
        if now[0] == self.stamp[0]:
            now, digest = self._measured()
            if digest == self.digest:
                self.stamp = now
                return
        raise self.changed()

    def read(self, spans: list[list[int]]) -> list[bytes]:
        """The bytes from each start to its stop."""
        for _ in range(3):
            with self.opened() as file:
                handle = file.fileno()
                pieces = [_read(handle, start, stop) for start, stop in spans]
                if _stamp(os.fstat(handle)) == self.stamp:  # afterwards, so no write slips between
                    return pieces
            self.check()
        raise self.changed()

    def changed(self) -> DataError:
        """The error for a file that is no longer the one that was opened."""
        return DataError(
            f"{self.label} has changed since it was opened, so its rows are no longer where they "
            "were. Call the reader again once the file is complete."
        )

    def _measured(self) -> tuple[list[int], str]:
        stamp = self.look()
        # File times move in ticks. Once the tick of the last write is over, any write shows.
        tick = _TICK_SECONDS if stamp[2] % 10**9 else _COARSE_TICK_SECONDS
        age = time.time() - stamp[2] / 1e9
        if abs(age) < tick:
            time.sleep(tick - age)
        digest = hashlib.sha256()
        with self.opened() as file:
            while block := file.read(1 << 18):
                digest.update(block)
        if self.look() != stamp:
            raise self.changed()
        return stamp, digest.hexdigest()

    def _unreadable(self, error: Exception) -> DataError:
        kind = NoSuchFileError if isinstance(error, FileNotFoundError) else DataError
        reason = getattr(error, "strerror", None) or error
        hint = "Check the path."
        if "*" in self.path:
            hint = "Patterns are not expanded: pass sorted(glob.glob(pattern))."
        return kind(f"{printable(self.path)} cannot be read: {reason}. {hint}")


def _read(handle: int, start: int, stop: int) -> bytes:
    data = os.pread(handle, stop - start, start)
    while len(data) < stop - start:  # one call gives at most 2 GB
        more = os.pread(handle, stop - start - len(data), start + len(data))
        if not more:
            break
        data += more
    return data
