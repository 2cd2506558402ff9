"""The hot loop of reading a text file: regular lines to words and numbers."""

import numpy as np
from numpy.typing import NDArray

from . import kernel

_NUMERALS = b"0123456789+-.eE "


def parse_lines(block: bytes, dim: int) -> tuple[list[bytes], NDArray[np.float32]] | None:
    r"""The words and vectors of a block of lines, or None unless every line is regular.

    A regular line is a word of one or more bytes other than space and LF, then `dim` decimal
    numbers, each after one space, then any spaces and CRs, then LF. A value is
    `np.float32(float(text))`, and so infinite if it is too large; `nan` and `inf` are not regular.

    >>> words, matrix = parse_lines(b"cat 1 2\ndog 3 4.5 \r\n", 2)
    >>> words, matrix.tolist()
    ([b'cat', b'dog'], [[1.0, 2.0], [3.0, 4.5]])
    """
    if kernel.ENABLED and (parsed := kernel.native.parse_vectors(block, dim)):
        return parsed[0], np.frombuffer(parsed[1], np.float32).reshape(-1, dim)
    *lines, rest = block.split(b"\n")
    if rest:
        return None
    if not lines:
        return [], np.empty((0, dim), np.float32)
    words, rows = [], []
    for line in lines:
        word, _, row = line.partition(b" ")
        row = row.rstrip(b" \r")
        if not word or not row or row.translate(None, _NUMERALS):
            return None
        words.append(word)
        rows.append(row.decode())
    try:
        matrix = np.loadtxt(rows, np.float64, comments=None, delimiter=" ", ndmin=2)
    except ValueError:
        return None
    with np.errstate(over="ignore", under="ignore"):
        return (words, matrix.astype(np.float32)) if matrix.shape[1] == dim else None
