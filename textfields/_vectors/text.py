"""Text files with a word and its numbers on each line: GloVe, word2vec and fastText's .vec."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._arrays.vector_lines import parse_lines
from .._utils.errors import excerpt
from .builder import NOT_FINITE, Contents, VectorsBuilder, first_not_finite
from .layout import NUMBER, Layout, width_of
from .read_options import BLOCK, MAX_LINE, ReadOptions
from .streams import Stream

_SMALL_BLOCK = 32 << 10
_WORD_END = re.compile(rb"[\v\f\r]*")  # bytes.split takes these for spaces


def read_text(stream: Stream, layout: Layout, job: ReadOptions) -> Contents:
    """The rows that follow the header."""
    reader, rest = _Reader(layout, job), b""
    while piece := stream.read(BLOCK):
        end = piece.rfind(b"\n") + 1
        if len(rest) + (piece.find(b"\n") if end else len(piece)) > MAX_LINE:
            raise job.error(
                f"a line can have at most {MAX_LINE:,} bytes. Is this a file of word vectors?",
                f"line {reader.line + 1:,}",
            )
        if end:
            reader.take(b"".join((rest, memoryview(piece)[:end])))
        rest = piece[end:] if end else rest + piece
    return reader.finish(rest)


class _Reader:
    def __init__(self, layout: Layout, job: ReadOptions) -> None:
        self.line = layout.lines  # the number of the last line that was read
        self._job, self._dim, self._promised = job, layout.dim, layout.rows
        self._kept = VectorsBuilder(job)
        self._count = 0
        self._previous = b""
        self._short: tuple[str, str] | None = None  # a line that can only be a cut file's last

    def take(self, block: bytes) -> None:
        """Read whole lines."""
        if block.isspace():
            self.line += block.count(b"\n")
            return
        if not self._take_regular(block):
            start = 0
            while start < len(block):
                end = block.find(b"\n", start + _SMALL_BLOCK) + 1 or len(block)
                if not self._take_regular(block[start:end]):
                    self._take_each(block[start:end])
                start = end
        self._previous = block[block.rfind(b"\n", 0, -1) + 1 : -1]

    def finish(self, last: bytes) -> Contents:
        """Read what follows the last line end, and check that the file was whole."""
        job, promised = self._job, self._promised
        if last.strip(b" \t\r\x1a"):
            self._take_unended(last)
        if self._short:
            hint = " If the first word ends in a space and a number, pass dim=."
            job.cut(*self._short, hint if promised is None and self._count == 1 else "")
        if promised is not None and promised != self._count:
            cause = f"the header promises {promised:,} rows, but {self._count:,} follow"
            hint = " If line 1 is a word and its number, pass header=False." * (self._dim == 1)
            if promised < self._count:
                raise job.error(f"{cause}. Mend or remove the header.{hint}", "line 1")
            job.cut(cause, f"line {self.line:,}", hint)
        return self._kept.contents(self._dim)

    def _take_regular(self, block: bytes) -> bool:
        """Read a block at speed, or else nothing of it."""
        if self._short or b"\t" in block:
            return False
        if self._job.wanted is not None:
            return self._take_wanted(block)
        if (parsed := parse_lines(block, self._dim)) is None:
            return False
        self._keep(*parsed, self._next(len(parsed[0])))
        return True

    def _take_wanted(self, block: bytes) -> bool:
        """Count the columns of every line, but parse only the lines that are kept."""
        lines = block.split(b"\n")[:-1]
        words = [line[: line.find(b" ")] for line in lines]
        spaces = {line.rstrip(b" \r").count(b" ") for line in lines}
        if spaces != {self._dim} or not all(words):
            return False
        places = self._kept.choose(words)
        parsed = parse_lines(b"".join([lines[place] + b"\n" for place in places]), self._dim)
        if parsed is None:
            rows = [self._row_of(lines[place], self.line + 1 + place) for place in places]
        self._append(parsed[1] if parsed else self._matrix(rows), places, self._next(len(lines)))
        self._count += len(lines)
        return True

    def _row_of(self, line: bytes, number: int) -> list[float]:
        if not (row := _numbers(line.split()[1:], self._dim)):
            raise self._job.error(
                f"{self._lack(line)}. Mend or remove the line.", f"line {number:,}"
            )
        return row

    def _take_each(self, block: bytes) -> None:
        words, rows, lines = [], [], []
        for line in block.split(b"\n")[:-1]:
            self.line += 1
            if not line.strip():
                continue
            if self._short:
                raise self._job.error(f"{self._short[0]}. Mend or remove the line.", self._short[1])
            if parsed := self._parse(line):
                words.append(parsed[0])
                rows.append(parsed[1])
                lines.append(self.line)
        self._keep(words, self._matrix(rows), lines)

    def _parse(self, line: bytes) -> tuple[bytes, list[float]] | None:
        """The word and the numbers of a line. If it has none, `_short` says why."""
        dim, place = self._dim, f"line {self.line:,}"
        columns = line.rsplit(None, dim)
        row = _numbers(columns[-dim:], dim)
        if not row or (len(columns) == dim and not line[:1].isspace()):
            self._short = self._lack(line), place
            return None
        if len(columns) == dim:  # the word is itself white space
            return line[: len(line) - len(line.lstrip()) - 1], row
        end = _WORD_END.match(line, len(columns[0]))
        assert end is not None
        word = line[: end.end()].lstrip(b" \t")
        ends_at_tab = line[end.end() :].startswith(b"\t") and b"\t" not in word
        if self._job.dim is None and not ends_at_tab and _holds_numbers(word):
            raise self._job.error(
                f"there are more than {dim} numbers. Mend the line or, if its word really is "
                f"{excerpt(word.decode(errors='replace'))}, use Vectors.read(path, dim={dim}).",
                place,
            )
        return word, row

    def _take_unended(self, line: bytes) -> None:
        """Read a last line that has no line end, whose last number may have lost digits."""
        job, place = self._job, f"line {self.line + 1:,}"
        numbers = self._previous.split()[1:][-self._dim :] + line.split()[1:][-self._dim :]
        *others, decimals = [len(number.partition(b".")[2]) for number in numbers] or [0]
        if self._short or line[-1:].isspace() or width_of(line) < self._dim:
            pass
        elif job.is_cut or (job.partial and (self._promised or 0) > self._count + 1):
            job.is_cut = True
            return
        elif len(others) >= 8 and len(set(others)) == 1 and decimals < others[0]:
            hint = " If the line is whole, end it with a line break."
            job.cut("the last number has fewer digits than all before it", place, hint)
            return
        elif decimals < max(others, default=0):
            job.remarks.append(
                f"The file has no final line break, so its last number, {excerpt(float(numbers[-1]))}, "
                "may have been cut short. If it is whole, end the line."
            )
        self._take_each(line + b"\n")

    def _keep(self, words: list[bytes], rows: NDArray[np.float32], lines: Sequence[int]) -> None:
        places = self._kept.choose(words)
        self._append(rows if len(places) == len(words) else rows[list(places)], places, lines)
        self._count += len(words)

    def _append(
        self, rows: NDArray[np.float32], places: Sequence[int], lines: Sequence[int]
    ) -> None:
        if (bad := first_not_finite(rows)) is not None:
            raise self._job.error(
                f"the vector {NOT_FINITE}. Mend or remove the line.", f"line {lines[places[bad]]:,}"
            )
        self._kept.append(rows)

    def _next(self, count: int) -> range:
        """Move on by `count` lines, and give their numbers."""
        self.line += count
        return range(self.line - count + 1, self.line + 1)

    def _matrix(self, rows: list[list[float]]) -> NDArray[np.float32]:
        with np.errstate(over="ignore", under="ignore"):
            return np.array(rows, np.float32).reshape(-1, self._dim)

    def _lack(self, line: bytes) -> str:
        shown = excerpt(line.decode(errors="replace"))
        return f"expected a word and {self._dim} numbers, but {shown} ends in {width_of(line)}"


def _numbers(columns: list[bytes], dim: int) -> list[float]:
    """The values of exactly `dim` columns, or else none."""
    try:
        is_sound = len(columns) == dim and b"_" not in b"".join(columns)  # float() takes 1_0
        return list(map(float, columns)) if is_sound else []
    except ValueError:
        return []


def _holds_numbers(word: bytes) -> bool:
    """Whether a word with spaces could as well be a shorter one with numbers too many."""
    pieces = word.split()[1:]
    return any(NUMBER.fullmatch(p) for p in [*pieces[-1:], *(p for p in pieces if b"." in p)])
