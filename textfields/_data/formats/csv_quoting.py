"""Whether the quotes in TSV files enclose cells. Some programs quote TSV, and some never do."""

from collections.abc import Collection

import numpy as np

from ..._io.stream import BLOCK
from .base import Ints, Text
from .csv_cells import QUOTE

# The signs that a file can show.
OPENING = "opening"  # a cell starts with a quote, so that the two readings differ
BARE = "bare"  # a quote in a cell that is not quoted, which no CSV writer leaves
DOUBLED = "doubled"  # a doubled quote in a quoted cell, which only they write
ONLY_PLAIN, ONLY_QUOTED = "only plain", "only quoted"  # the other reading fails


def is_quoted(signs: Collection[str]) -> bool:
    """How to read the files that show these signs."""
    if ONLY_PLAIN in signs or ONLY_QUOTED in signs:
        return ONLY_QUOTED in signs
    return DOUBLED in signs or BARE not in signs


def is_contradictory(signs: Collection[str]) -> bool:
    """Whether there are signs of both readings, and no single file has ruled one out."""
    is_plain = BARE in signs or ONLY_PLAIN in signs
    return is_plain and (DOUBLED in signs or {ONLY_PLAIN, ONLY_QUOTED} <= {*signs})


def search_quotes(text: Text) -> set[str]:
    """`OPENING` if a cell starts with a quote, else `BARE` if there is a quote at all."""
    before, signs = b"\n", set()
    for start in range(text.start, text.stop, BLOCK):
        block = before + text.read(start, min(start + BLOCK, text.stop))
        if b'"' in block:
            if b'\n"' in block or b'\t"' in block:
                return {OPENING}
            signs = {BARE}
        before = block[-1:]
    return signs


def find_signs(block: bytes, marks: Ints) -> set[str]:
    """The signs in a block whose quoted cells lie between the `marks` of `find_quotes`."""
    quotes = np.flatnonzero(np.frombuffer(block, np.uint8) == QUOTE)
    if len(quotes) == len(marks):  # then a doubled quote closes the cell and opens it again
        return {DOUBLED} if (np.diff(marks)[1::2] == 1).any() else set()
    others = np.setdiff1d(quotes, marks, assume_unique=True)
    return {DOUBLED if inside else BARE for inside in np.unique(np.searchsorted(marks, others) % 2)}
