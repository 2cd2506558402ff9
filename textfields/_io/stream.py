"""Sequential reading of files and pipes: look-ahead, file signatures and decompression."""

import collections
import contextlib
import dataclasses
import gzip
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from .._utils.errors import DataError, printable
from .._utils.optional import require
from .multistream import DECOMPRESSORS, MultistreamReader

BLOCK = 1 << 18
SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "lzma": rb"\xfd7zXZ\x00",
    "tar": rb"(?s).{257}ustar(\x00|  \x00)",
    "zip": rb"PK\x03\x04|PK\x05\x06",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd starts with a skippable frame
    "office": rb"\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "binary": rb"(?s)(?:[^\0]{0,255}+\0)(?:[^\0]{0,15}+\0){3}|[^\0]?\0[^\0]?\0",
}
# All but gzip are imported only for a file that needs them, since some Pythons lack them.
COMPRESSIONS = ("gzip", "bz2", "lzma", "zstd")
COMPRESSED_SUFFIX = r"(\.(gz|bz2|xz|zstd?))?$"
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
SIGNATURE_SIZE = 10  # enough for any compression, and any byte-order mark


class Stream:
    """Bytes that are read once, in order, and can be looked at first or put back.

    `pull(size)` supplies them. It may return more or fewer than `size`, and none at the end.
    """

    def __init__(self, pull: Callable[[int], bytes]) -> None:
        self._pull, self._buffer, self._ended = pull, b"", False

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read_available, b"")

    def read_available(self, size: int = BLOCK) -> bytes:
        """What was put back, or else the result of one pull. It is empty only at the end."""
        piece = self._buffer if self._buffer or self._ended else self._pull(size)
        self._buffer, self._ended = b"", self._ended or not piece
        return piece

    def read(self, size: int) -> bytes:
        """The next `size` bytes; fewer only at the end."""
        pieces = []
        while size > 0 and (piece := self.read_available(size)):
            pieces.append(piece[:size])
            self._buffer, size = piece[size:], size - len(piece)
        return b"".join(pieces)

    def drain(self) -> None:
        """Read to the end, where a decompressor verifies its checksum."""
        collections.deque(self, maxlen=0)

    def unread(self, content: bytes) -> bytes:
        """Put `content` back, to be read next, and return it."""
        self._buffer = content + self._buffer
        return content

    def peek(self, size: int) -> bytes:
        """What `read` would return."""
        return self.unread(self.read(size))

    def peek_line(self, size: int) -> bytes:
        """Look ahead by `size` bytes or more, but never wait on a pipe once a line has ended."""
        pieces = [b""]
        while size > 0 and b"\n" not in pieces[-1] and (piece := self.read_available()):
            pieces.append(piece)
            size -= len(piece)
        return self.unread(b"".join(pieces[1:]))


@dataclasses.dataclass
class InputFile:
    """A file that is being read: its name in messages, and whether it may end early."""

    label: str
    partial: bool = False
    is_truncated: bool = False
    is_damaged: bool = False  # whether unpacking has failed, so that nothing more can be read
    partial_hint: str = ""  # how to ask for `partial`, if the caller offers it

    def error(self, message: str, place: str = "", **hints: Any) -> DataError:
        """The error for a fault in the file, at a place such as 'line 7'."""
        return DataError(message, place=f"{self.label}{place and ', '}{place}", **hints)

    def report_truncated(self, cause: str, place: str = "", hint: str = "") -> None:
        """Raise because the file ends too soon, or with `partial` only record that."""
        if not self.partial:
            raise self.error(
                f"{cause}. The file is damaged or cut short. Download or copy it "
                f"again{self.partial_hint}.{hint}",
                place,
            ) from None
        self.is_truncated = True

    def guard(self, pull: Callable[[int], bytes], max_size: int = sys.maxsize) -> Stream:
        """A stream over a decompressor or an archive member, which raises our errors."""

        def guarded(size: int) -> bytes:
            try:
                return pull(min(size, max_size))
            except (EOFError, tarfile.ReadError):
                self.is_damaged = True
                self.report_truncated("the compressed or archived data ends too soon")
                return b""
            except Exception:
                self.is_damaged = True
                with self.translate_errors():  # entered only here, to keep it off the hot path
                    raise

        return Stream(guarded)

    @contextlib.contextmanager
    def translate_errors(self, *extra: type[Exception]) -> Iterator[None]:
        """Turn the errors of damaged data, and `extra`, into DataError. Disk errors pass through."""
        lzma_error = getattr(sys.modules.get("lzma"), "LZMAError", zlib.error)
        zstd_error = getattr(sys.modules.get(_ZSTD), "ZstdError", zlib.error)
        kinds = (OSError, zlib.error, lzma_error, zstd_error, zipfile.BadZipFile, tarfile.TarError)
        try:
            yield
        except (*kinds, *extra) as error:
            is_disk_error = getattr(error, "errno", None) and OSError not in extra
            if is_disk_error or isinstance(error, DataError):
                raise
            raise self.error(
                f"it cannot be unpacked ({printable(error)[:150]}). The file is damaged or cut "
                "short. Download or copy it again."
            ) from error


def identify(head: bytes) -> str | None:
    """The key in `SIGNATURES` for a file that starts with `head`, if there is one."""
    return next((kind for kind, magic in SIGNATURES.items() if re.match(magic, head)), None)


def decompress(stream: Stream, file: InputFile) -> Stream:
    """Undo one layer of compression. Returns `stream` itself if there is none."""
    if (kind := identify(stream.peek_line(SIGNATURE_SIZE))) not in COMPRESSIONS:
        return stream
    if kind in DECOMPRESSORS:
        return file.guard(MultistreamReader(kind, stream.read_available).read)
    if kind == "gzip":
        return file.guard(gzip.GzipFile(fileobj=stream).read1)  # type: ignore[call-overload]
    zstd = require(_ZSTD, "A file compressed with zstd", package="backports.zstd")
    window = zstd.DecompressionParameter.window_log_max  # the default refuses `zstd --long=31`
    return file.guard(zstd.open(stream, options={window: window.bounds()[1]}).read1)
