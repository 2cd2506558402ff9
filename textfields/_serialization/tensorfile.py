"""Safetensors files, written as a stream and read through a memory map.

The library's NumPy writer holds a second copy of everything and its reader cannot map, so the
library checks a file and this module moves the bytes.
"""

import io
import json
import mmap
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from .._arrays.ragged import Array
from .._utils.atomic import StrPath
from .._utils.errors import UsageError, excerpt, printable
from .state import damaged, to_json, view_bytes

PACKED = "textfields_state"  # the key for a whole file of ours, held as one array of bytes

_CODES = {"bool": "BOOL", "uint8": "U8", "uint16": "U16", "uint32": "U32", "uint64": "U64"}
_CODES |= {f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)}
_CODES |= {f"float{bits}": f"F{bits}" for bits in (16, 32, 64)}
_DTYPES = {code: np.dtype(name).newbyteorder("<") for name, code in _CODES.items()}


def check_storable(name: str, array: Array) -> None:
    """Refuse an array that no file of ours can hold."""
    if array.dtype.name not in _CODES:
        raise UsageError(f"{name} is an array of {array.dtype}; only numbers can be saved.")


def is_tensorfile(head: bytes) -> bool:
    """Whether a file that starts with these bytes is a safetensors file."""
    return head[4:9] == b"\0\0\0\0{"


def write(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Write `arrays`, the widest type first so that each is aligned."""
    keys = sorted(arrays, key=lambda key: (-arrays[key].itemsize, key))
    entries, end = {}, 0
    for key in keys:
        array = arrays[key]
        span = [end, end := end + array.nbytes]
        entries[key] = {
            "dtype": _CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": span,
        }
    header = to_json(entries)
    header += b" " * (-len(header) % 8)
    file.write(len(header).to_bytes(8, "little") + header)
    for key in keys:
        file.write(view_bytes(arrays[key]))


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


def mapped(path: StrPath) -> dict[str, Array]:
    """Read-only views of a file's arrays, except those of a dtype that NumPy lacks."""
    with open(path, "rb") as file:
        try:
            with safetensors.safe_open(path, "np"):
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            start = 8 + int.from_bytes(content[:8], "little")
            header = json.loads(content[8:start])
            header.pop("__metadata__", None)
            arrays = {}
            for key, entry in header.items():
                first, last = entry["data_offsets"]
                body = np.frombuffer(content, np.uint8, last - first, start + first)
                if entry["dtype"] in _DTYPES:
                    arrays[key] = body.view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])
                elif entry["dtype"] == "BF16" and key.endswith(PACKED):  # cast with the weights
                    arrays[key] = (body.view("<u2").astype(np.uint32) << 16).view(np.float32)
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
            raise damaged(f"it is cut short or altered ({excerpt(str(error))})") from error
    return arrays
