"""A sample of a corpus to train on, which depends on neither its order nor its cutting into chunks."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator

LINE_CHARACTERS = 256

# Tabs and line ends frame what the trainer reads. It skips NUL, and any whole line with a U+2585.
_UNREADABLE = re.compile("[\t\n\r\0\u2585]")


class Sample:
    """The `size` distinct lines with the lowest seeded hashes, and how often each came.

    A line that is in the sample at the end was never dropped on the way, so its count is exact.
    """

    def __init__(self, size: int, seed: int) -> None:
        self._size = size
        self._key = seed.to_bytes(8, "little")
        self.counts: Counter[str] = Counter()
        self._bound: bytes | None = None  # no line that hashes above this can be in the sample

    def add(self, texts: Iterable[str], keep_spaces: bool = False) -> None:
        """Count texts. A long one counts as several lines. `keep_spaces` keeps their indentation."""
        texts = (part for t in texts for part in _UNREADABLE.split(t)) if keep_spaces else texts
        strip = "" if keep_spaces else " "
        self._merge(Counter(line for text in texts for line in _lines(text, strip)))

    def update(self, other: "Sample") -> None:
        """Take in another sample of the same size and seed."""
        self._merge(other.counts)

    def lines(self) -> list[tuple[str, int]]:
        """Each line and its count, by code point."""
        self._prune(self._size)
        return sorted(self.counts.items())

    def _merge(self, counts: Counter[str]) -> None:
        if (bound := self._bound) is None:
            self.counts.update(counts)
        else:
            self.counts.update({line: n for line, n in counts.items() if self._hash(line) <= bound})
        self._prune(self._size * 3 // 2)

    def _prune(self, limit: int) -> None:
        if len(self.counts) > limit:
            ranked = sorted(self.counts, key=self._hash)
            self._bound = self._hash(ranked[self._size - 1])
            for line in ranked[self._size :]:
                self.counts.pop(line)

    def _hash(self, line: str) -> bytes:
        return hashlib.blake2b(line.encode(), digest_size=16, salt=self._key).digest()


def _lines(text: str, strip: str) -> Iterator[str]:
    """`text` in short lines, cut at spaces where it has any, since the trainer drops long ones."""
    text, start = _UNREADABLE.sub(" ", text), 0
    while start < len(text):
        end = start + LINE_CHARACTERS
        if end < len(text) and (space := text.rfind(" ", start + 1, end + 1)) > 0:
            end = space
        if line := text[start:end].strip(strip):
            yield line
        start = end
