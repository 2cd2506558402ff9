"""A pickled tensor as a NumPy matrix, with every size checked against the bytes that are there."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .archive import Archive
from .limits import damaged
from .nodes import arguments, callee, is_a, listed

_TENSORS = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
_FLOATS = {"FloatStorage": "f4", "DoubleStorage": "f8", "HalfStorage": "f2"}


def matrix(tensor: Any, archive: Archive) -> NDArray[np.float32] | None:
    """The values of a 2-D tensor of floats, or None if this is something else."""
    if callee(tensor).startswith("torch._utils._rebuild_parameter") and arguments(tensor):
        tensor = arguments(tensor)[0]
    if callee(tensor) not in _TENSORS or len(arguments(tensor)) < 4:
        return None
    storage, offset, shape, strides = arguments(tensor)[:4]
    shape, strides = _sizes(shape), _sizes(strides)
    if len(shape) != 2 or (numbers := _numbers(storage, archive)) is None:
        return None
    layout = [offset, *shape, *strides]
    if len(layout) != 5 or not all(type(n) is int and 0 <= n < 2**40 for n in layout):
        raise damaged("a tensor has an impossible shape")
    (rows, columns), (down, across) = shape, strides
    if not rows or not columns:
        return None
    last = offset + (rows - 1) * down + (columns - 1) * across
    if last >= len(numbers) or rows * columns > len(numbers):
        raise damaged(f"a tensor of {rows:,} by {columns:,} has only {len(numbers):,} numbers")
    steps = (down * numbers.itemsize, across * numbers.itemsize)
    view = np.lib.stride_tricks.as_strided(numbers[offset:], (rows, columns), steps)
    with np.errstate(all="ignore"):
        return np.array(view, np.float32, order="C")


def _sizes(value: Any) -> Sequence[Any]:
    if callee(value) == "torch.Size" and arguments(value):
        value = arguments(value)[0]
    return (listed(value) or ())[:3]


def _numbers(storage: Any, archive: Archive) -> NDArray[Any] | None:
    given = arguments(storage)
    if callee(storage) == "torch.storage._load_from_bytes" and given:
        content = _bytes(given[0], archive)  # plain pickle keeps each storage as a torch file
        archive = Archive(io.BytesIO(content), len(content), archive.budget)
        storage = archive.root
    elif callee(storage).rpartition(".")[2] in _FLOATS and given:  # or, long ago, as a list
        values = listed(given[0]) or ()
        archive.budget.spend(8 * len(values))
        return np.array(values) if all(type(value) is float for value in values) else None
    if not is_a(storage, "stored"):
        return None
    kind, content = archive.storage(storage)
    if kind == "BFloat16Storage":
        halves = np.frombuffer(content, archive.byte_order + "u2")
        return (halves.astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(content, archive.byte_order + _FLOATS[kind]) if kind in _FLOATS else None


def _bytes(value: Any, archive: Archive) -> bytes:
    """Bytes in any of the three ways in which pickles spell them."""
    encoding = "utf-8"
    if callee(value) == "_codecs.encode" and arguments(value):
        value, encoding = arguments(value)[0], "latin-1"
    if type(value) in (str, bytes):
        archive.budget.spend(4 * len(value))
        try:
            return value if type(value) is bytes else str.encode(value, encoding, "surrogateescape")
        except UnicodeError:
            pass
    raise damaged("the numbers of a tensor are not bytes")
