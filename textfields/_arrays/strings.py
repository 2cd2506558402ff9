"""Many strings as one UTF-8 blob with offsets, which is how tokens are saved."""

import functools
import itertools
from collections.abc import Iterable

import numpy as np

from .._utils.errors import StateError
from .ragged import Array, offsets_fit, offsets_from


def to_bytes(text: str) -> bytes:
    """UTF-8, stretched to hold lone surrogates, so that any Python string survives."""
    return str.encode(text, "utf-8", "surrogatepass")


def from_bytes(content: bytes) -> str:
    """The string that `to_bytes` was given."""
    return content.decode("utf-8", "surrogatepass")


class Strings:
    """An immutable list of strings, whose Python objects are made only when asked for."""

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
        spans = itertools.pairwise(self.offsets.tolist())
        if self.blob.isascii():
            text = self.blob.decode("ascii")
            return tuple([text[start:end] for start, end in spans])
        return tuple([from_bytes(self.blob[start:end]) for start, end in spans])

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __add__(self, other: "Strings") -> "Strings":
        offsets = np.concatenate([self.offsets, other.offsets[1:] + len(self.blob)])
        return Strings(self.blob + other.blob, offsets)

    def starts_with(self, other: "Strings") -> bool:
        """Whether these are the strings of `other`, and perhaps more after them."""
        head = self.offsets[: len(other.offsets)]
        return np.array_equal(head, other.offsets) and self.blob.startswith(other.blob)
