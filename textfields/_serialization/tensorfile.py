"""Safetensors files, written as a stream, and read in part or through a memory map.

The library's NumPy writer holds a second copy of everything. Its reader opens a path of its own and
maps it, so it could check another file than the one that is read, and crash if that is rewritten.
"""

import io
import json
import mmap
import os
from collections.abc import Callable, Mapping
from typing import BinaryIO

import numpy as np
import safetensors.numpy

from .._arrays.ragged import Array
from .._utils.errors import UsageError, excerpt, printable
from .state import damaged, to_json, view_bytes

STATE_KEY = "textfields_state"  # the key for a whole file of ours, held as one array of bytes
_MAX_HEADER = 100_000_000  # bytes, as in the library

_CODES = {"bool": "BOOL", "uint8": "U8", "uint16": "U16", "uint32": "U32", "uint64": "U64"}
_CODES |= {f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)}
_CODES |= {f"float{bits}": f"F{bits}" for bits in (16, 32, 64)}
_DTYPES = {code: np.dtype(name).newbyteorder("<") for name, code in _CODES.items()}


def check_storable(name: str, array: Array) -> None:
    """Refuse an array that no file of ours can hold."""
    if array.dtype.name not in _CODES:
        raise UsageError(f"{name} is an array of {array.dtype}; only numbers can be saved.")


def from_bfloat16(bits: Array) -> Array:
    """As float32, the numbers whose bits these are."""
    return (bits.reshape(-1).view("<u2").astype(np.uint32) << 16).view(np.float32)


def is_tensorfile(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a safetensors file."""
    return head[4:9] == b"\0\0\0\0{"


def write(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Write `arrays`, the widest type first so that each is aligned."""
    arrays = dict(sorted(arrays.items(), key=lambda item: (-item[1].itemsize, item[0])))
    file.write(make_header(arrays))
    for array in arrays.values():
        file.write(view_bytes(array))


def make_header(arrays: Mapping[str, Array]) -> bytes:
    """The start of a file in which the bytes of `arrays` follow, in this order."""
    entries, end = {}, 0
    for key, array in arrays.items():
        check_storable(excerpt(key), array)
        entries[key] = {
            "dtype": _CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [end, end := end + array.nbytes],
        }
    header = to_json(entries)
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header


def dumps(arrays: Mapping[str, Array]) -> bytes:
    """The bytes of a file that holds `arrays`."""
    file = io.BytesIO()
    write(file, arrays)
    return file.getvalue()


def loads(content: bytes) -> dict[str, Array]:
    """The arrays that `dumps` was given."""
    try:
        return safetensors.numpy.load(content)
    except Exception as error:
        raise damaged(printable(error)[:200]) from error


def map_arrays(file: BinaryIO) -> dict[str, Array]:
    """Read-only views of a file's arrays. Those that are not ours are left empty."""
    if not os.fstat(file.fileno()).st_size:
        raise damaged("it is empty")
    content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return _take_arrays(file, lambda start, size: np.frombuffer(content, np.uint8, size, start))


def read_arrays(file: BinaryIO) -> dict[str, Array]:
    """A file's arrays, read into memory. Those that are not ours, such as weights, are left empty."""

    def read(start: int, size: int) -> Array:
        file.seek(start)
        content = np.empty(size, np.uint8)
        if file.readinto(content) != size:  # type: ignore[attr-defined]
            raise ValueError("it ends too soon")
        return content

    return _take_arrays(file, read)


def _take_arrays(file: BinaryIO, take: Callable[[int, int], Array]) -> dict[str, Array]:
    """Check the header, and get each array's bytes from `take(start, size)`."""
    file.seek(0)
    length, size = int.from_bytes(file.read(8), "little"), os.fstat(file.fileno()).st_size
    try:
        if length > min(_MAX_HEADER, size):
            raise ValueError("its header is too long")
        header = json.loads(file.read(length).decode())
        header.pop("__metadata__", None)
        arrays, end = {}, 0
        for key, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            start, end = end, entry["data_offsets"][1]
            if entry["data_offsets"][0] != start or not start <= end <= size - 8 - length:
                raise ValueError("its arrays do not fit the file")
            arrays[key] = np.empty(0, np.uint8)
            if key.startswith("textfields.") or key.endswith(STATE_KEY):
                body = take(8 + length + start, end - start)
                if entry["dtype"] == "BF16" and key.endswith(STATE_KEY):  # cast with the weights
                    arrays[key] = from_bfloat16(body)
                elif min(entry["shape"], default=0) < 0:
                    raise ValueError("a shape is negative")
                else:
                    arrays[key] = body.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
        if 8 + length + end != size:
            raise ValueError("its arrays do not fill the file")
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise damaged(f"it is cut short or altered ({excerpt(str(error))})") from error
    return arrays
