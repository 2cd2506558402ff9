"""Reading the pickle and the tensors in a plain pickle file or either of torch's formats."""

import contextlib
import functools
import io
import struct
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ..._utils.errors import StateError, excerpt
from . import limits
from .limits import Budget, damaged_error, limit_error
from .nodes import Node, get_args, get_bytes, get_callee, get_items, get_name, is_a, unwrap
from .unpickle import Unpickler

ZIP = b"PK\x03\x04"

_TORCH_MAGIC = 0x1950A86A20F9469CFC6C
_ITEM_SIZES = {
    f"{kind}Storage": size
    for size, kinds in {
        1: "Byte Char Bool Untyped QInt8 QUInt8",
        2: "Half BFloat16 Short",
        4: "Float Int QInt32",
        8: "Double Long ComplexFloat",
        16: "ComplexDouble",
    }.items()
    for kind in kinds.split()
}
_ZIP_ERRORS = (zipfile.BadZipFile, ValueError, OSError, EOFError, RuntimeError, OverflowError)


class Archive:
    """A file's unpickled `root` value, with its tensors' bytes read on demand."""

    def __init__(self, file: BinaryIO, size: int, budget: Budget | None = None) -> None:
        self.budget = budget or Budget(size)
        self.byte_order = "<"
        self._file: BinaryIO = io.BufferedReader(file)  # type: ignore[type-var]
        self._size = size
        self._zip: zipfile.ZipFile | None = None
        self._keys: Sequence[Any] = ()
        self._file.seek(0)
        is_zip = self._file.read(4) == ZIP
        self._file.seek(0)
        self.root = self._read_zip() if is_zip else self._read_pickles()

    def read_storage(self, reference: Node) -> tuple[str, bytes]:
        """The name of the type, and the bytes, that a "stored" node stands for."""
        kind, key, count, view = _parse_reference(reference)
        size = _get_item_size(kind)
        if self._zip is not None:
            content = self._read_entry(f"data/{key}")
        elif key in self._spans:
            start, stop = self._spans[key]
            self.budget.spend(stop - start)
            self._file.seek(start)
            content = self._file.read(stop - start)
        else:
            raise damaged_error("the data of a tensor is missing")
        if len(content) != count * size:
            raise damaged_error("a tensor has more or fewer numbers than it declares")
        match get_items(view):
            case [_, int(start), int(length)] if 0 <= start <= start + length <= count:
                return kind, content[start * size : (start + length) * size]
            case None:
                return kind, content
        raise damaged_error("a tensor lies outside its storage")

    def _read_pickles(self) -> Any:
        self._unpickler = unpickler = Unpickler(self._file, self._size)
        values = [unpickler.load()]
        if type(values[0]) is int and values[0] == _TORCH_MAGIC:
            _version, _system, root, keys = (unpickler.load() for _ in range(4))
            self._keys, self._end_of_pickles = get_items(keys) or (), self._file.tell()
            return root
        while self._file.tell() < self._size:  # `dump` was called more than once
            values.append(unpickler.load())
        return values[0] if len(values) == 1 else Node("list", items=values)

    @functools.cached_property
    def _spans(self) -> dict[str, tuple[int, int]]:
        """Each storage's byte range in the old format, which stores a count and data per key."""
        parts = [
            _parse_reference(node)
            for node in self._unpickler.stored
            if _get_first(node.args) == "storage"
        ]
        kinds = {key: kind for kind, key, _, _ in parts}
        spans, place = {}, self._end_of_pickles
        for key in self._keys:
            if type(key) is not str or key not in kinds:
                raise damaged_error("it lists a tensor that nothing refers to")
            self._file.seek(place)
            count = int.from_bytes(self._file.read(8), "little")
            start, place = place + 8, place + 8 + count * _get_item_size(kinds[key])
            if place > self._size:
                raise damaged_error("it is cut short, within a tensor")
            spans[key] = start, place
        return spans

    def _read_zip(self) -> Any:
        with _report_zip_errors():
            self._zip = zipfile.ZipFile(self._file)
        names = self._zip.namelist()
        found = [name for name in names if name.partition("/")[2] == "data.pkl"]
        if not found:
            raise StateError("it is a zip archive that torch.save did not write. Unpack it first.")
        self._folder = found[0].removesuffix("data.pkl")
        if self._folder + "byteorder" in names and self._read_entry("byteorder") == b"big":
            self.byte_order = ">"
        content = self._read_entry("data.pkl")
        return Unpickler(io.BytesIO(content), len(content)).load()

    def _read_entry(self, name: str) -> bytes:
        assert self._zip is not None
        try:
            entry = self._zip.getinfo(self._folder + name)
        except KeyError:
            raise damaged_error(f"its entry {excerpt(name)} is missing") from None
        if entry.compress_type != zipfile.ZIP_STORED:
            raise StateError(
                "its entries are compressed, which torch.save never does, so they could expand to "
                "any size. If you trust the file, unpack it and pack it again with zip -0 -r."
            )
        if not entry.file_size == entry.compress_size <= self._size:
            raise damaged_error(f"its entry {excerpt(name)} declares a size that it cannot have")
        if entry.file_size > limits.MAX_VALUE_BYTES:
            raise limit_error(f"one entry has more than {limits.MAX_VALUE_BYTES >> 30} GiB")
        self.budget.spend(entry.file_size)
        with _report_zip_errors():
            return self._zip.read(entry)


@contextlib.contextmanager
def _report_zip_errors() -> Iterator[None]:
    try:
        yield
    except (*_ZIP_ERRORS, struct.error) as error:
        raise damaged_error(
            f"the zip archive is broken or cut short ({excerpt(str(error))})"
        ) from None


def _get_first(value: Any) -> Any:
    return next(iter(get_items(value) or ()), None)


def _parse_reference(reference: Node) -> tuple[str, str, int, Any]:
    """Return a storage's type, key and element count, and its view if it is a slice."""
    match (get_items(reference.args) or [])[:6]:
        case ["storage", kind, str(key), _, int(count), *view] if len(key) <= 100:
            return get_name(kind).rpartition(".")[2], key, count, view[0] if view else None
    raise damaged_error("a tensor does not say where its data is")


def _get_item_size(kind: str) -> int:
    if kind not in _ITEM_SIZES:
        raise damaged_error(f"{excerpt(kind)} is not a tensor storage type")
    return _ITEM_SIZES[kind]


_TENSORS = ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2")
_FLOATS = {"FloatStorage": "f4", "DoubleStorage": "f8", "HalfStorage": "f2"}


def read_matrix(tensor: Any, archive: Archive) -> NDArray[np.float32] | None:
    """The values of a 2-D tensor of floats, or None if this is something else."""
    if get_callee(tensor).startswith("torch._utils._rebuild_parameter") and get_args(tensor):
        tensor = get_args(tensor)[0]
    if get_callee(tensor) not in _TENSORS or len(get_args(tensor)) < 4:
        return None
    storage, offset, shape, strides = get_args(tensor)[:4]
    shape, strides = ((get_items(unwrap(one, "torch.Size")) or ())[:3] for one in (shape, strides))
    if len(shape) != 2 or (numbers := _read_values(storage, archive)) is None:
        return None
    layout = [offset, *shape, *strides]
    if len(layout) != 5 or not all(type(n) is int and 0 <= n < 2**40 for n in layout):
        raise damaged_error("a tensor has an impossible shape")
    (rows, columns), (down, across) = shape, strides
    if not rows or not columns:
        return None
    last = offset + (rows - 1) * down + (columns - 1) * across
    if last >= len(numbers) or rows * columns > len(numbers):
        raise damaged_error(
            f"a tensor of {rows:,} by {columns:,} has only {len(numbers):,} numbers"
        )
    steps = (down * numbers.itemsize, across * numbers.itemsize)
    view = np.lib.stride_tricks.as_strided(numbers[offset:], (rows, columns), steps)
    with np.errstate(all="ignore"):
        return np.array(view, np.float32, order="C")


def _read_values(storage: Any, archive: Archive) -> NDArray[Any] | None:
    given = get_args(storage)
    if get_callee(storage) == "torch.storage._load_from_bytes" and given:
        # Plain pickle keeps each storage as a torch file.
        if (content := get_bytes(given[0], limits.MAX_VALUE_BYTES)) is None:
            raise damaged_error("the data of a tensor is not bytes")
        archive.budget.spend(4 * len(content))
        archive = Archive(io.BytesIO(content), len(content), archive.budget)
        storage = archive.root
    elif (
        get_callee(storage).rpartition(".")[2] in _FLOATS and given
    ):  # very old torch stored a list
        values = get_items(given[0]) or ()
        archive.budget.spend(8 * len(values))
        return np.array(values) if all(type(value) is float for value in values) else None
    if not is_a(storage, "stored"):
        return None
    kind, content = archive.read_storage(storage)
    if kind == "BFloat16Storage":
        halves = np.frombuffer(content, archive.byte_order + "u2")
        return (halves.astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(content, archive.byte_order + _FLOATS[kind]) if kind in _FLOATS else None
