"""Text files with a word and its numbers on each line: GloVe, word2vec and fastText's .vec."""

import codecs
import itertools
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._arrays.vector_lines import parse_lines
from .._io.stream import Stream
from .._io.text import line_blocks
from .._utils.errors import excerpt
from .binary import read_word2vec
from .builder import BLOCK, NOT_FINITE, ReadOptions, VectorsBuilder, first_not_finite
from .contents import VectorsContents

MAX_LINE = 4 << 20
NUMBER = re.compile(rb"[+-]?+((\d++\.?+\d*+|\.\d++)([eE][+-]?+\d++)?+|(?i:nan|inf)|Infinity)")

_HEADER = re.compile(rb"\s*+(\d{1,18})[ \t]++(\d{1,18})[ \t\r]*+(\n|\Z)")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_SAMPLE = 50
_SMALL_BLOCK = 32 << 10


def read_text_format(stream: Stream, options: ReadOptions) -> VectorsContents:
    """Detect the header and the vector length from the first lines, and read the rows.

    Binary word2vec starts with the same header, so it is recognized here too.
    """
    head = stream.peek(BLOCK)
    if head.count(b"\n") < 3:
        head = stream.peek(MAX_LINE)
    if not head.strip():
        raise options.error("it is empty. Was the download cut short? Fetch the file again.")
    if options.header is not False and (header := _HEADER.match(head)):
        count, dim, body = int(header[1]), int(header[2]), head[header.end() :]
        widths = _sample_widths(body)
        whole = _sample_widths(body[: body.rfind(b"\n") + 1]) or widths
        # Without a header, a first word that is a number, with one dimension, looks like one.
        is_row = dim != 1 and set(whole) == {1} and not _is_binary(body, widths, 1)
        if is_row and len(widths) == count and options.header is None and options.dim is None:
            raise options.error(
                f"expected {dim} numbers, as line 1 says, but found one. If line 1 is not a header "
                "but a word and its number, pass header=False.",
                "line 2",
            )
        if options.header or not is_row or (options.dim or 1) > 1:
            options.check_dim(dim)
            if widths and min(widths) > dim and len(widths) > 1:
                raise options.error(
                    f"the header says {dim} dimensions, but the lines have {min(widths)}. Fix it."
                )
            lines = stream.read(header.end()).count(b"\n")
            if _is_binary(body, widths, dim):
                return read_word2vec(stream, count, dim, options)
            return _Reader(options, dim, count, lines).read(stream)
    if options.header:
        raise options.error(
            "it does not start with a header of two numbers, the rows and dimensions."
        )
    widths = [width for width in _sample_widths(head) if width]
    if not widths:
        raise options.error(
            f"this is no GloVe, word2vec or fastText file: it starts with {excerpt(head[:80])}. "
            "Each line should be a word and then numbers such as -0.25, with spaces between."
        )
    dim = options.dim if options.dim and options.dim in widths else max(widths, key=widths.count)
    options.check_dim(dim)
    return _Reader(options, dim).read(stream)


def count_numbers(line: bytes) -> int:
    """How many numbers a line ends with. Its first column is the word, whatever it looks like."""
    return sum(1 for _ in itertools.takewhile(NUMBER.fullmatch, line.split()[:0:-1]))


def _sample_widths(text: bytes) -> list[int]:
    lines = itertools.islice(re.finditer(rb"\S[^\n]*", text), _SAMPLE)
    return [count_numbers(line[0]) for line in lines]


def _is_binary(body: bytes, widths: list[int], dim: int) -> bool:
    if not widths or widths[0] >= max(dim, 2) or all(widths[:-1] or widths):
        return False
    try:
        codecs.getincrementaldecoder("utf-8")().decode(body[:4096])
    except UnicodeDecodeError:
        return widths[0] < dim or 2 * widths.count(0) > len(widths)
    return bool(_CONTROL.search(body[:4096]))


class _Reader:
    """Parses rows a block at a time, and line by line only where a block is irregular."""

    def __init__(
        self, options: ReadOptions, dim: int, header_rows: int | None = None, line: int = 0
    ) -> None:
        self._options, self._dim, self._header_rows = options, dim, header_rows
        self._line = line  # the number of the last line that was read
        self._builder = VectorsBuilder(options)
        self._count = 0  # of rows so far, kept or not
        self._previous = b""  # the last whole line
        self._bad_line: tuple[str, str] | None = None  # (cause, place); may be a truncated end

    def read(self, stream: Stream) -> VectorsContents:
        """Read the rows that follow the header, and check that the file was whole."""
        options, promised = self._options, self._header_rows
        too_long = f"a line can have at most {MAX_LINE:,} bytes. Is this a file of word vectors?"
        for block in line_blocks(
            iter(lambda: stream.read(BLOCK), b""),
            MAX_LINE,
            lambda: options.error(too_long, f"line {self._line + 1:,}"),
        ):
            if block.endswith(b"\n"):
                self._read_block(block)
            elif block.strip(b" \t\r\x1a"):
                self._read_last_line(block)
        if self._bad_line:
            hint = " If the first word ends in a space and a number, pass dim=."
            options.report_truncated(
                *self._bad_line, hint if promised is None and self._count == 1 else ""
            )
        if promised is not None and promised != self._count:
            cause = f"the header promises {promised:,} rows, but {self._count:,} follow"
            hint = " If line 1 is a word and its number, pass header=False." * (self._dim == 1)
            if promised < self._count:
                raise options.error(f"{cause}. Fix or remove the header.{hint}", "line 1")
            options.report_truncated(cause, f"line {self._line:,}", hint)
        return self._builder.contents(self._dim)

    def _read_block(self, block: bytes) -> None:
        """Read whole lines."""
        if block.isspace():
            self._line += block.count(b"\n")
            return
        if not self._try_fast(block):
            start = 0
            while start < len(block):
                end = block.find(b"\n", start + _SMALL_BLOCK) + 1 or len(block)
                if not self._try_fast(block[start:end]):
                    self._read_slowly(block[start:end])
                start = end
        self._previous = block[block.rfind(b"\n", 0, -1) + 1 : -1]

    def _try_fast(self, block: bytes) -> bool:
        """Parse a block in one call. Returns False, having read nothing, if a line is irregular."""
        if self._bad_line or b"\t" in block:
            return False
        if self._options.wanted is not None:
            return self._try_fast_for_vocab(block)
        if (parsed := parse_lines(block, self._dim)) is None:
            return False
        self._keep(*parsed, self._advance(len(parsed[0])))
        return True

    def _try_fast_for_vocab(self, block: bytes) -> bool:
        """Count the columns of every line, but parse only the lines that are kept."""
        lines = block.split(b"\n")[:-1]
        words = [line[: line.find(b" ")] for line in lines]
        spaces = {line.rstrip(b" \r").count(b" ") for line in lines}
        if spaces != {self._dim} or not all(words):
            return False
        places = self._builder.choose(words)
        parsed = parse_lines(b"".join([lines[place] + b"\n" for place in places]), self._dim)
        if parsed is None:
            rows = [self._parse_numbers(lines[place], self._line + 1 + place) for place in places]
        self._append(parsed[1] if parsed else self._matrix(rows), places, self._advance(len(lines)))
        self._count += len(lines)
        return True

    def _parse_numbers(self, line: bytes, number: int) -> list[float]:
        if not (row := _numbers(line.split()[1:], self._dim)):
            raise self._options.error(
                f"{self._describe_bad_line(line)}. Mend or remove the line.", f"line {number:,}"
            )
        return row

    def _read_slowly(self, block: bytes) -> None:
        words, rows, lines = [], [], []
        for line in block.split(b"\n")[:-1]:
            self._line += 1
            if not line.strip():
                continue
            if self._bad_line:
                raise self._options.error(
                    f"{self._bad_line[0]}. Mend or remove the line.", self._bad_line[1]
                )
            if parsed := self._parse(line):
                words.append(parsed[0])
                rows.append(parsed[1])
                lines.append(self._line)
        self._keep(words, self._matrix(rows), lines)

    def _parse(self, line: bytes) -> tuple[bytes, list[float]] | None:
        """The word and the numbers of a line. If it has none, `_bad_line` says why."""
        dim, place = self._dim, f"line {self._line:,}"
        columns = line.rsplit(None, dim)
        row = _numbers(columns[-dim:], dim)
        if not row or (len(columns) == dim and not line[:1].isspace()):
            self._bad_line = self._describe_bad_line(line), place
            return None
        if len(columns) == dim:  # the word is itself white space
            return line[: len(line) - len(line.lstrip()) - 1], row
        end = len(line) - len(
            line[len(columns[0]) :].lstrip(b"\v\f\r")
        )  # rsplit took these for spaces
        word = line[:end].lstrip(b" \t")
        ends_at_tab = line[end:].startswith(b"\t") and b"\t" not in word
        if self._options.dim is None and not ends_at_tab and _contains_numbers(word):
            raise self._options.error(
                f"there are more than {dim} numbers. Fix the line or, if its word really is "
                f"{excerpt(word.decode(errors='replace'))}, use Vectors.read(path, dim={dim}).",
                place,
            )
        return word, row

    def _read_last_line(self, line: bytes) -> None:
        """Read a last line that has no line end, whose last number may have lost digits."""
        options, place = self._options, f"line {self._line + 1:,}"
        numbers = self._previous.split()[1:][-self._dim :] + line.split()[1:][-self._dim :]
        *others, decimals = [len(number.partition(b".")[2]) for number in numbers] or [0]
        if self._bad_line or line[-1:].isspace() or count_numbers(line) < self._dim:
            pass
        elif options.is_truncated or (
            options.partial and (self._header_rows or 0) > self._count + 1
        ):
            options.is_truncated = True
            return
        elif len(others) >= 8 and len(set(others)) == 1 and decimals < others[0]:
            hint = " If the line is whole, end it with a line break."
            options.report_truncated(
                "the last number has fewer digits than all before it", place, hint
            )
            return
        self._read_slowly(line + b"\n")

    def _keep(self, words: list[bytes], rows: NDArray[np.float32], lines: Sequence[int]) -> None:
        places = self._builder.choose(words)
        self._append(rows if len(places) == len(words) else rows[list(places)], places, lines)
        self._count += len(words)

    def _append(
        self, rows: NDArray[np.float32], places: Sequence[int], lines: Sequence[int]
    ) -> None:
        if (bad := first_not_finite(rows)) is not None:
            raise self._options.error(
                f"the vector {NOT_FINITE}. Mend or remove the line.", f"line {lines[places[bad]]:,}"
            )
        self._builder.append(rows)

    def _advance(self, count: int) -> range:
        """Move on by `count` lines, and return their numbers."""
        self._line += count
        return range(self._line - count + 1, self._line + 1)

    def _matrix(self, rows: list[list[float]]) -> NDArray[np.float32]:
        with np.errstate(over="ignore", under="ignore"):
            return np.array(rows, np.float32).reshape(-1, self._dim)

    def _describe_bad_line(self, line: bytes) -> str:
        shown = excerpt(line.decode(errors="replace"))
        return f"expected a word and {self._dim} numbers, but {shown} ends in {count_numbers(line)}"


def _numbers(columns: list[bytes], dim: int) -> list[float]:
    """The values of exactly `dim` columns, or else none."""
    try:
        is_valid = len(columns) == dim and b"_" not in b"".join(columns)  # float() takes 1_0
        return list(map(float, columns)) if is_valid else []
    except ValueError:
        return []


def _contains_numbers(word: bytes) -> bool:
    """Whether a word with spaces could also be a shorter word followed by extra numbers."""
    pieces = word.split()[1:]
    return any(NUMBER.fullmatch(p) for p in [*pieces[-1:], *(p for p in pieces if b"." in p)])
