"""What the parsers of all formats share: the options, and the table that they fill."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray

from .._arrays.ragged import offsets_from
from .._arrays.strings import Strings, to_bytes
from .._io.stream import InputFile
from .._utils.errors import excerpt
from .contents import VectorsContents

BLOCK = 1 << 20
MAX_DIM = 1 << 16
NOT_FINITE = "holds nan, inf, or a number too large for float32"


@dataclasses.dataclass
class ReadOptions(InputFile):
    """The checked options of `Vectors.read`, and the warnings collected while reading."""

    partial_hint: str = ", or read what is there with Vectors.read(path, partial=True)"
    wanted: Collection[str] | None = None  # None for all
    ngram_words: Collection[str] = ()  # those of `wanted` whose vector may be built from n-grams
    lower_fallback: bool = False
    member: str | None = None
    encoding: str = "utf-8"
    is_encoding_given: bool = False
    dim: int | None = None
    header: bool | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)

    def check_dim(self, dim: int) -> None:
        """Check the file's vector length against the limit, and against `dim=`."""
        if not 1 <= dim <= MAX_DIM:
            raise self.error(f"vectors can have from 1 to {MAX_DIM:,} dimensions, not {dim:,}.")
        if self.dim not in (None, dim):
            raise self.error(f"its vectors have {dim} dimensions, not dim={self.dim}. Drop dim.")


class VectorsBuilder:
    """Collects words and their rows, leaving out unwanted, undecodable and repeated words."""

    def __init__(self, options: ReadOptions) -> None:
        self.words: dict[bytes, None] = {}  # in UTF-8
        self._options = options
        self._wanted = None if options.wanted is None else set(map(to_bytes, options.wanted))
        self._rows = bytearray()  # grows in place, so no header has to be trusted for the size
        self._skipped: dict[str, tuple[int, object]] = {}  # by reason: how many, and the first
        self._balance = 0  # words beyond ASCII that are valid, less those that are not

    def choose(self, words: list[bytes]) -> Sequence[int]:
        """Add the next words of the file, and return the indices of those that were kept."""
        places: Sequence[int] = range(len(words))
        joined = b" ".join(words)
        if not joined.isascii():
            self._balance += len(words) - sum(map(bytes.isascii, words))
        if self._options.encoding != "utf-8" or joined.decode(errors="ignore").encode() != joined:
            recoded = {i: new for i in places if (new := self._recode(words[i])) is not None}
            places, words = list(recoded), [recoded.get(i, b"") for i in places]
        if self._wanted is not None:
            places = [place for place in places if words[place] in self._wanted]
        before = len(self.words)
        self.words |= dict.fromkeys(
            words if len(places) == len(words) else [words[i] for i in places]
        )
        if len(self.words) == before + len(places):
            return places
        while len(self.words) > before:  # repeats are rare: undo, and go one by one
            self.words.popitem()
        firsts = []
        for place in places:
            if words[place] in self.words:
                self._skip(words[place].decode(), "listed before. The first is kept.")
            else:
                self.words[words[place]] = None
                firsts.append(place)
        return firsts

    def append(self, rows: NDArray[np.float32]) -> None:
        """Add the rows of the words that `choose` just kept."""
        if len(rows):
            self._rows += np.ascontiguousarray(rows, np.float32).data

    def strings(self) -> Strings:
        """Finish the words, and record a warning about those that were skipped."""
        if self._balance < 0 and not self._options.is_encoding_given:
            raise self._options.error(
                "most of its words beyond ASCII are not valid UTF-8, and would get no vectors.",
                hint='Use Vectors.read(path, encoding="cp1252"), or whichever it has; with "utf-8" '
                "they are skipped.",
            )
        for reason, (count, first) in sorted(self._skipped.items(), reverse=True):
            self._options.warnings.append(
                f"Skipped {count:,} word(s), such as {excerpt(first)}: {reason}"
            )
        lengths = np.fromiter(map(len, self.words), np.int64, len(self.words))
        return Strings(b"".join(self.words), offsets_from(lengths))

    def contents(self, dim: int) -> VectorsContents:
        """Finish the table."""
        return VectorsContents(
            self.strings(), np.frombuffer(self._rows, np.float32).reshape(-1, dim)
        )

    def _recode(self, word: bytes) -> bytes | None:
        try:
            return word.decode(self._options.encoding).encode()
        except UnicodeError:
            self._balance -= 2  # it was counted as valid
            hint = "If the file has another encoding, pass encoding= to Vectors.read."
            self._skip(word, f"not valid {self._options.encoding}. {hint}")
            return None

    def _skip(self, word: object, reason: str) -> None:
        count, first = self._skipped.get(reason, (0, word))
        self._skipped[reason] = count + 1, first


def first_not_finite(rows: NDArray[np.float32]) -> int | None:
    """The index of the first row that holds nan or an infinity, if there is one."""
    finite = np.isfinite(rows)
    return None if finite.all() else int(finite.all(axis=1).argmin())
