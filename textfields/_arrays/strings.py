"""Many strings as one UTF-8 blob with offsets, which is how tokens are saved and columns are read."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._utils.errors import StateError
from . import kernel
from .ragged import INT32, INT64, Array, offsets_fit, offsets_from

_ARROW_OFFSETS: dict[str, np.dtype[Any]] = {"string": INT32, "large_string": INT64}


def to_bytes(text: str) -> bytes:
    """UTF-8, stretched to hold lone surrogates, so that any Python string survives."""
    return str.encode(text, "utf-8", "surrogatepass")


def from_bytes(content: bytes) -> str:
    """The string that `to_bytes` was given."""
    return content.decode("utf-8", "surrogatepass")


class Strings(Sequence[str]):
    """An immutable list of strings, whose Python objects are made only when asked for.

    The kernel tokenizes it as it is.
    """

    def __init__(self, blob: bytes, offsets: Array) -> None:
        self.blob = blob
        self.offsets = offsets

    @classmethod
    def of(cls, strings: Iterable[str]) -> "Strings":
        """Pack Python strings."""
        encoded = list(map(to_bytes, strings))
        return cls(b"".join(encoded), offsets_from(list(map(len, encoded))))

    @classmethod
    def from_arrays(cls, blob: Array, offsets: Array) -> "Strings":
        """Check and adopt what `arrays` gave, which has been in a file since."""
        if blob.dtype != np.uint8 or blob.ndim != 1 or not offsets_fit(offsets, len(blob)):
            raise StateError("The tokens do not fit their offsets.")
        content = blob.tobytes()
        if not content.isascii():
            from_bytes(content)
            if (blob[offsets[offsets < len(blob)]] & 0xC0 == 0x80).any():
                raise StateError("A token starts in the middle of a character.")
        return cls(content, offsets)

    def arrays(self) -> dict[str, Array]:
        """The arrays to save."""
        return {"tokens": np.frombuffer(self.blob, np.uint8), "offsets": self.offsets}

    @functools.cached_property
    def items(self) -> tuple[str, ...]:
        """The strings themselves."""
        if kernel.ENABLED:
            return tuple(kernel.native.decode_texts(self.blob, np.ascontiguousarray(self.offsets)))
        spans = itertools.pairwise(self.offsets.tolist())
        if self.blob.isascii():
            text = self.blob.decode("ascii")
            return tuple([text[start:end] for start, end in spans])
        return tuple([from_bytes(self.blob[start:end]) for start, end in spans])

    def __getitem__(self, index: Any) -> Any:
        return self.items[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __add__(self, other: "Strings") -> "Strings":
        return _join([(part.blob, part.offsets) for part in (self, other)])

    def starts_with(self, other: "Strings") -> bool:
        """Whether these are the strings of `other`, and perhaps more after them."""
        head = self.offsets[: len(other.offsets)]
        return np.array_equal(head, other.offsets) and self.blob.startswith(other.blob)


def _join(parts: Sequence[tuple[Any, Array]]) -> Strings:
    """The strings of each buffer, between offsets that need not start at 0."""
    blob = b"".join([memoryview(data)[offsets[0] : offsets[-1]] for data, offsets in parts])
    return Strings(blob, offsets_from(np.concatenate([ends[1:] - ends[:-1] for _, ends in parts])))


def join_columns(parts: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """The cells of each part in turn. They stay UTF-8 if all are."""
    texts = [(part.blob, part.offsets) for part in parts if isinstance(part, Strings)]
    return _join(texts) if 0 < len(texts) == len(parts) else list(itertools.chain(*parts))


def wrap_columns(parsed: list[Any]) -> list[Sequence[Any]]:
    """The columns from one of the kernel's parsers, which gives texts as a blob and its offsets."""
    return [c if type(c) is list else Strings(c[0], np.frombuffer(c[1], INT64)) for c in parsed]


def read_arrow(arrays: Sequence[Any]) -> Sequence[Any]:
    """The cells of Arrow arrays of one type, in turn. Valid texts with no nulls stay UTF-8."""
    dtype = _ARROW_OFFSETS.get(str(arrays[0].type)) if kernel.ENABLED and arrays else None
    if dtype is not None and all(len(array) and not array.null_count for array in arrays):
        parts = [
            (data or b"", np.frombuffer(ends, dtype, len(array) + 1, array.offset * dtype.itemsize))
            for array in arrays
            for _, ends, data in [array.buffers()]
        ]
        if all(kernel.native.is_utf8(data, ends.astype(INT64)) for data, ends in parts):
            return _join(parts)
    return list(itertools.chain(*(array.to_pylist() for array in arrays)))
