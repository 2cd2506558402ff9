"""The rows that are kept of a file, whatever its format."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays.ragged import offsets_from
from .._arrays.strings import Strings, to_bytes
from .._utils.errors import excerpt
from .ngrams import NGrams
from .read_options import ReadOptions

NOT_FINITE = "holds nan, inf, or a number too large for float32"


class Contents(NamedTuple):
    """What a file held."""

    strings: Strings
    matrix: NDArray[np.float32]
    ngrams: NGrams | None = None


class VectorsBuilder:
    """Takes words with their rows. A word that is unwanted, undecodable or repeated is left out."""

    def __init__(self, job: ReadOptions) -> None:
        self.words: dict[bytes, None] = {}  # in UTF-8
        self._job = job
        self._wanted = None if job.wanted is None else set(map(to_bytes, job.wanted))
        self._rows = bytearray()  # grows in place, so no header has to be trusted for the size
        self._undecodable = _Skipped()
        self._repeated = _Skipped()

    def choose(self, words: list[bytes]) -> Sequence[int]:
        """Keep the right ones of the file's next words, and give their places."""
        places: Sequence[int] = range(len(words))
        if self._job.encoding != "utf-8" or not _is_utf8(b" ".join(words)):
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
                self._repeated.add(words[place].decode())
            else:
                self.words[words[place]] = None
                firsts.append(place)
        return firsts

    def append(self, rows: NDArray[np.float32]) -> None:
        """Keep the rows of the words that were just chosen."""
        if len(rows):
            self._rows += np.ascontiguousarray(rows, np.float32).data

    def strings(self) -> Strings:
        """The words, once all are in. What was left out becomes a remark."""
        if self._undecodable.count:
            self._job.remarks.append(
                f"Skipped {self._undecodable}: not valid {self._job.encoding}. If the file has "
                "another encoding, pass encoding= to Vectors.read."
            )
        if self._repeated.count:
            self._job.remarks.append(f"Skipped {self._repeated}: listed before. The first is kept.")
        lengths = np.fromiter(map(len, self.words), np.int64, len(self.words))
        return Strings(b"".join(self.words), offsets_from(lengths))

    def contents(self, dim: int) -> Contents:
        """The words and their rows, once all are in."""
        return Contents(self.strings(), np.frombuffer(self._rows, np.float32).reshape(-1, dim))

    def _recode(self, word: bytes) -> bytes | None:
        try:
            return word.decode(self._job.encoding).encode()
        except UnicodeError:
            self._undecodable.add(word)
            return None


class _Skipped:
    count = 0
    first: object = None

    def add(self, word: object) -> None:
        self.first = self.first if self.count else word
        self.count += 1

    def __str__(self) -> str:
        return f"{self.count:,} word(s), such as {excerpt(self.first)}"


def first_not_finite(rows: NDArray[np.float32]) -> int | None:
    """The place of the first row that holds nan or an infinity, if there is one."""
    finite = np.isfinite(rows)
    return None if finite.all() else int(finite.all(axis=1).argmin())


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True
