"""Arrays that grow in memory and then in temporary files, while a cache is being made."""

import contextlib
import mmap
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

import numpy as np

from .._arrays.ragged import INT32, Array, Ragged
from .._serialization.state import State
from .._utils.errors import DataError
from .stored import NARROW

_MAX_FILES = 32  # a process may be allowed as few as 256, and each map holds one too
_ALIGNMENT = 16
_PIECE = 2**20
_IN_MEMORY = 2**22  # bytes of each file; a larger one moves to disk


class Spool:
    """An array that grows on disk, in a file that it may share with others.

    With `may_narrow`, int32 values are stored as uint16 for as long as they all fit.
    """

    def __init__(self, file: IO[bytes], empty: Array, may_narrow: bool = False) -> None:
        self.file, self.empty, self.count = file, empty, 0
        self.is_narrow = may_narrow and empty.dtype == INT32
        self.spans: list[tuple[int, int]] = []  # the start and the size of each run of its bytes

    def append(self, array: Array) -> None:
        """Add rows, which must be like the earlier ones."""
        if not self.count:
            self.empty = np.empty((0, *array.shape[1:]), array.dtype) if len(array) else self.empty
        elif len(array) and (
            array.dtype != self.empty.dtype or array.shape[1:] != self.empty.shape[1:]
        ):
            raise DataError(
                f"values here are {array.dtype} of shape {array.shape[1:]}, and earlier ones "
                f"{self.empty.dtype} of shape {self.empty.shape[1:]}. Make all rows alike."
            )
        if self.is_narrow and len(array):
            if array.dtype == INT32 and array.view(np.uint32).max(initial=0) < 2**16:
                array = array.astype(np.uint16)
            else:
                self.widen()
        self._write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        self.count += len(array)

    def widen(self) -> None:
        """Store the values as they were given, also those that have been written."""
        if self.is_narrow:
            self.is_narrow = False
            self._rewrite(lambda piece: np.frombuffer(piece, np.uint16).astype(INT32).tobytes())

    def make_contiguous(self) -> None:
        """If others' bytes lie between its own, copy its own to the end of the file."""
        if len(self.spans) > 1 or (self.spans and self.spans[0][0] % _ALIGNMENT):
            self._rewrite(bytes)

    def _rewrite(self, convert: Callable[[bytes], bytes]) -> None:
        scattered, self.spans = self.spans, []
        self.file.write(bytes(-self.file.tell() % _ALIGNMENT))
        for start, size in scattered:
            for done in range(0, size, _PIECE):
                end = self.file.tell()
                self.file.seek(start + done)
                content = self.file.read(min(_PIECE, size - done))
                self.file.seek(end)
                self._write(convert(content))

    def _write(self, content: bytes | memoryview) -> None:
        if content:
            start, size = self.file.tell(), self.file.write(content)
            if self.spans and sum(self.spans[-1]) == start:
                start, size = self.spans[-1][0], self.spans.pop()[1] + size
            self.spans.append((start, size))


class Spools(contextlib.ExitStack):
    """Any number of spools, in a few temporary files that are closed when the block ends."""

    def __init__(self, folder: Path | None) -> None:
        super().__init__()
        self._folder = None if folder is None else str(folder)
        self._spools: list[Spool] = []

    def add(self, empty: Array, may_narrow: bool = False) -> Spool:
        """A new spool, whose array is `empty` until it gets rows."""
        if len(self._spools) < _MAX_FILES:
            spooled = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=self._folder)  # noqa: SIM115
            file: IO[bytes] = self.enter_context(spooled)
        else:
            file = self._spools[-_MAX_FILES].file
        self._spools.append(Spool(file, empty, may_narrow))
        return self._spools[-1]

    def map_all(self) -> dict[Spool, Array]:
        """Each spool's whole array, which is read-only and outlives the block."""
        for spool in self._spools:
            spool.make_contiguous()
        maps = {spool.file: _map(spool.file) for spool in self._spools[:_MAX_FILES]}
        arrays = {}
        for spool in self._spools:
            start, size = spool.spans[0] if spool.spans else (0, 0)
            dtype = np.uint16 if spool.is_narrow else spool.empty.dtype
            flat = np.frombuffer(maps[spool.file][start : start + size], dtype)
            arrays[spool] = flat.reshape(spool.count, *spool.empty.shape[1:])
        return arrays


def _map(file: IO[bytes]) -> memoryview:
    size = file.tell()
    file.seek(0)  # which also flushes
    if size <= _IN_MEMORY:
        return memoryview(file.read())
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


class RaggedSpool:
    """A `Ragged` that grows, with its sides."""

    def __init__(self, spools: Spools, empty: Ragged, may_narrow: bool) -> None:
        self.values, self.offsets = spools.add(empty.values, may_narrow), spools.add(empty.offsets)
        self.sides = {name: RaggedSpool(spools, s, may_narrow) for name, s in empty.sides.items()}
        self.offsets.append(empty.offsets)

    def append(self, ragged: Ragged) -> None:
        """Add rows, which must be like the earlier ones."""
        if ragged.sides.keys() != self.sides.keys():
            raise DataError("the sides differ from those of an empty batch. Give all the same.")
        self.offsets.append(ragged.offsets[1:] + self.values.count)
        self.values.append(ragged.values)
        for name, side in self.sides.items():
            side.append(ragged.sides[name])

    def to_state(self, mapped: Mapping[Spool, Array]) -> State:
        """The part of a cache that holds these rows. A side leaves out offsets that are its owner's."""
        arrays = {"values": mapped[self.values], "offsets": mapped[self.offsets]}
        sides = {name: side.to_state(mapped) for name, side in self.sides.items()}
        for side in sides.values():
            if np.array_equal(side.arrays["offsets"], arrays["offsets"]):
                del side.arrays["offsets"]
        data = {NARROW: True} if self.values.is_narrow else {}
        return State("Ragged", data=data, arrays=arrays, parts=sides)
