"""The grammar of delimited text: where quoted cells lie, and what cells hold.

A quote opens a cell only as its first character, and is doubled inside it. The standard csv module
has the same rules, but limits the size of a cell by a process-wide setting.
"""

import functools
import re

import numpy as np

from ..._arrays import kernel
from .base import Ints, ParseError

QUOTE, LF, CR = b'"\n\r'
QUOTED = r'"([^"]*+(?:""[^"]*+)*+)"'
_SWAP = str.maketrans("\r\n", "\n\r")
_NOT_AT_CELL_START = re.compile("\1(?<![\0\1]\1)")


def find_marks(block: bytes, ends: Ints, delimiter: str, quoting: bool, final: bool) -> list[Ints]:
    """What `find_quotes` gives, the delimiters outside quotes, and the last line of each record."""
    found = kernel.ENABLED and kernel.native.csv_marks(block, delimiter.encode(), quoting)
    if found and not (final and len(found[0]) % 16):  # a quote that is never closed
        return [np.frombuffer(places, np.int64) for places in found]
    edges = np.flatnonzero(np.frombuffer(block, np.uint8) == ord(delimiter))
    if not quoting or b'"' not in block:
        return [edges[:0], edges, np.arange(len(ends))]
    marks = find_quotes(block, delimiter, final)
    last = np.flatnonzero(np.searchsorted(marks, ends - 1) % 2 == 0)
    return [marks, edges[np.searchsorted(marks, edges) % 2 == 0], last]


def find_quotes(block: bytes, delimiter: str, final: bool) -> Ints:
    """Offsets of quotes, such that a byte is inside a quoted cell if an odd number precede it."""
    data = np.frombuffer(block, np.uint8)
    marks = np.flatnonzero(data == QUOTE)
    edge = np.zeros(256, bool)
    edge[[QUOTE, LF, ord(delimiter)]] = True
    closing = marks[1::2]
    loose = closing[~edge[data[closing + 1]]]
    if (
        edge[data[marks[::2] - 1]].all()  # before the first byte comes the last, which is LF
        and (data[loose + 1] == CR).all()
        and (data[loose + 2] == LF).all()
        and not (final and len(marks) % 2)
    ):
        return marks
    found: list[int] = []
    for cell in _compile_quoted_cell(delimiter).finditer(block):
        start = cell.start()
        if cell[1] is None and not final:
            return np.array([*found, start], np.int64)
        if cell[2] is None:
            line = block.count(b"\n", 0, start)
            refuse_backslashes(block[start : cell.end()], '"', line)
            problem = "is never closed"
            if cell[1]:
                below = block.count(b"\n", start, cell.end())
                problem = "is followed by more text after its closing quote"
                problem += f", {below} line(s) below" if below else ""
            raise ParseError(
                line,
                f'a quoted cell {problem}. Inside a quoted cell, write a quote as "".',
                hint="If quotes are plain text, pass quoting=False.",
            )
        found += (start, cell.end() - 1)
    return np.array(found, np.int64)


def refuse_backslashes(flawed: bytes, delimiter: str, at: int) -> None:
    """Raise if text that cannot be parsed has a backslash before a quote, delimiter or line end."""
    if found := re.search(rf'\\["\r\n{re.escape(delimiter)}]'.encode(), flawed):
        raise ParseError(
            at,
            f"a backslash escapes {found[0][1:].decode()!r} here, but in CSV a cell is quoted, and "
            "a quote inside it is doubled.",
            hint='Use the DataFrame from pandas.read_csv(path, escapechar="\\\\", dtype=str, '
            "keep_default_na=False) as the rows.",
        )


def swap_line_ends(cell: str) -> str:
    """Exchange CR and LF."""
    return cell.translate(_SWAP) if "\r" in cell or "\n" in cell else cell


def split_record(record: str, delimiter: str, quoting: bool) -> list[str]:
    """The cells of one record, which comes without its LF."""
    record = record.rstrip("\r")
    if not quoting or '"' not in record:
        return record.split(delimiter)
    cells = _compile_any_cell(delimiter).findall(record + delimiter)
    return [bare or quoted.replace('""', '"') for quoted, bare in cells]


def split_records(text: str, delimiter: str, quoting: bool) -> list[str] | None:
    """The cells of many valid records in one list, or None if they must be split one by one."""
    if "\0" in text or "\1" in text:  # these stand for the edges of cells and for quoted text
        return None
    parts = ("\n" + text).split('"') if quoting else ["\n" + text]
    outside = "\1".join(parts[::2])
    if "\r" in outside:
        outside = outside.replace("\r\n", "\n")
        if "\r\n" in outside:
            return None
    outside = outside.replace("\n", "\0").replace(delimiter, "\0")
    if len(parts) > 1:
        if len(parts) % 2 == 0 or _NOT_AT_CELL_START.search(outside):
            return None
        parts[::2] = [part or '"' for part in outside.split("\1")]
        outside = "".join(parts)
    return outside.split("\0")[1:-1]


@functools.cache
def _compile_quoted_cell(delimiter: str) -> re.Pattern[bytes]:
    edge = re.escape(delimiter)
    return re.compile(
        rf'"(?<![^\n{edge}]")[^"]*+(?:""[^"]*+)*+(?:(")(?=({edge}|\r*+\n))?)?'.encode()
    )


@functools.cache
def _compile_any_cell(delimiter: str) -> re.Pattern[str]:
    edge = re.escape(delimiter)
    return re.compile(rf"(?:{QUOTED}|([^{edge}]*+)){edge}")
