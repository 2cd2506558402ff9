"""xz and bz2 files of several streams, as `cat a.xz b.xz` and parallel compressors write them.

The standard readers take padding, or damage near the start of a later stream, for the end of the file.
"""

import importlib
from collections.abc import Callable
from typing import Any

DECOMPRESSORS = {"bz2": ("BZ2Decompressor", b"BZh"), "lzma": ("LZMADecompressor", b"\xfd7zXZ\x00")}
_SMALLEST_STREAM = 32  # bytes, for one that is not empty
_READ_SIZE = 1 << 16


class MultistreamReader:
    """Decompresses every stream in the bytes that `read(size)` supplies."""

    def __init__(self, kind: str, read: Callable[[int], bytes]) -> None:
        name, self._signature = DECOMPRESSORS[kind]
        self._make_decompressor = getattr(importlib.import_module(kind), name)
        self._decompressor: Any = self._make_decompressor()
        self._read = read

    def read(self, size: int) -> bytes:
        """At most `size` bytes of the content; none only at its end."""
        while self._decompressor is not None:
            data = b""
            if self._decompressor.eof:
                if not (data := self._find_next_stream(self._decompressor.unused_data)):
                    self._decompressor = None
                    break
                self._decompressor = self._make_decompressor()
            elif self._decompressor.needs_input and not (data := self._read(_READ_SIZE)):
                raise EOFError
            if content := self._decompressor.decompress(data, size):
                return bytes(content)
        return b""

    def _find_next_stream(self, rest: bytes) -> bytes:
        """What follows a stream and its padding, or nothing if that cannot be compressed data."""
        rest = rest.lstrip(b"\0")
        while len(rest) < _SMALLEST_STREAM and (more := self._read(_READ_SIZE)):
            rest = (rest + more).lstrip(b"\0")
        if self._signature.startswith(rest[: len(self._signature)]):
            return rest
        if len(rest) < _SMALLEST_STREAM or rest.isascii():  # such as a newline or a signature
            return b""
        raise OSError("a stream is followed by bytes that do not begin another")
