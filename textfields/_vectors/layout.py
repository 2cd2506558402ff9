"""What the first lines of a GloVe or word2vec file say about the rest."""

import codecs
import itertools
import re
from collections import Counter
from typing import NamedTuple

from .._utils.errors import excerpt
from .read_options import BLOCK, MAX_LINE, ReadOptions
from .streams import Stream

NUMBER = re.compile(rb"[+-]?+((\d++\.?+\d*+|\.\d++)([eE][+-]?+\d++)?+|(?i:nan|inf)|Infinity)")

_HEADER = re.compile(rb"\s*+(\d{1,18})[ \t]++(\d{1,18})[ \t\r]*+(\n|\Z)")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_SAMPLE = 50


class Layout(NamedTuple):
    """How a file's rows are written."""

    dim: int
    rows: int | None = None  # how many the header promises, if there is one
    lines: int = 0  # how many were used up by the header
    is_binary: bool = False


def read_layout(stream: Stream, job: ReadOptions) -> Layout:
    """Find the layout, and read past the header."""
    head = stream.peek(BLOCK)
    if head.count(b"\n") < 3:
        head = stream.peek(MAX_LINE)
    if not head.strip():
        raise job.error("it is empty. Was the download cut short? Fetch the file again.")
    if job.header is not False and (header := _HEADER.match(head)):
        count, dim, body = int(header[1]), int(header[2]), head[header.end() :]
        widths = _widths(body)
        whole = _widths(body[: body.rfind(b"\n") + 1]) or widths
        # Without a header, a first word that is a number, with one dimension, looks like one.
        is_row = dim != 1 and set(whole) == {1} and not _is_binary(body, widths, 1)
        if is_row and len(widths) == count and job.header is None and job.dim is None:
            raise job.error(
                f"expected {dim} numbers, as line 1 says, but found one. If line 1 is no header "
                "but a word and its number, pass header=False.",
                "line 2",
            )
        if job.header or not is_row or (job.dim or 1) > 1:
            job.check_dim(dim)
            if widths and min(widths) > dim and len(widths) > 1:
                raise job.error(
                    f"the header says {dim} dimensions, but the lines have {min(widths)}. Mend it."
                )
            lines = stream.read(header.end()).count(b"\n")
            return Layout(dim, count, lines, _is_binary(body, widths, dim))
    if job.header:
        raise job.error("it does not start with a header of two numbers, the rows and dimensions.")
    widths = [width for width in _widths(head) if width]
    if not widths:
        raise job.error(
            f"this is no GloVe, word2vec or fastText file: it starts with {excerpt(head[:80])}. "
            "Each line should be a word and then numbers such as -0.25, with spaces between."
        )
    dim = job.dim if job.dim in widths else Counter(widths).most_common(1)[0][0]
    assert dim is not None
    job.check_dim(dim)
    return Layout(dim)


def width_of(line: bytes) -> int:
    """How many numbers a line ends with. Its first column is the word, whatever it looks like."""
    return sum(1 for _ in itertools.takewhile(NUMBER.fullmatch, line.split()[:0:-1]))


def _widths(text: bytes) -> list[int]:
    lines = itertools.islice(re.finditer(rb"\S[^\n]*", text), _SAMPLE)
    return [width_of(line[0]) for line in lines]


def _is_binary(body: bytes, widths: list[int], dim: int) -> bool:
    if not widths or widths[0] >= max(dim, 2) or all(widths[:-1] or widths):
        return False
    try:
        codecs.getincrementaldecoder("utf-8")().decode(body[:4096])
    except UnicodeDecodeError:
        return widths[0] < dim or 2 * widths.count(0) > len(widths)
    return bool(_CONTROL.search(body[:4096]))
