"""Lines of a file or a pipe, a batch at a time as they arrive, by the readers' rules for text."""

import importlib
import io
import itertools
import json
import types
from collections.abc import Iterator, Sequence
from typing import Any

from .._data import text
from .._data.chunks import RowsInMemory
from .._data.formats.nested import Nested
from .._utils.checks import check_encoding
from .._utils.errors import DataError, excerpt, printable
from .sources import STDIN, opened

_MAX_ROWS = 4096
_SIGNATURE = 10  # bytes, for bz2
_decode = json.JSONDecoder(strict=False).decode  # a raw tab in a string has only one meaning


class Lines(RowsInMemory):
    """Some rows, each of which knows its line."""

    def __init__(self, rows: list[Any], label: str, numbers: Sequence[int]) -> None:
        super().__init__(rows, 0)
        self.label, self.numbers = label, numbers

    def _where(self, index: int) -> str:
        return f"{self.label}, line {self.numbers[index]}"


def text_lines(path: str, encoding: str | None) -> Iterator[Lines]:
    """Every line, without its end."""
    label, number = STDIN if path == "-" else printable(path), 1
    pending = bytearray()
    for block in itertools.chain(_utf8(path, label, encoding or "utf-8"), [None]):
        if block is None:  # the last line need not have an end
            block = b"\n" if pending else b""
        whole, end, rest = block.rpartition(b"\n")
        if len(pending) + len(block.partition(b"\n")[0]) > text.MAX_RECORD:
            raise text.too_long(label, number)
        if end:
            content, pending = bytes(pending + whole + end), bytearray()
            try:
                lines = content.decode().replace("\r\n", "\n").split("\n")[:-1]
            except UnicodeDecodeError as error:
                number += content.count(b"\n", 0, error.start)
                found = content[error.start : error.end]
                raise text.undecodable(label, number, "UTF-8", found) from None
            for start in range(0, len(lines), _MAX_ROWS):
                batch = lines[start : start + _MAX_ROWS]
                yield Lines(batch, label, range(number, number := number + len(batch)))
        pending += rest


def json_lines(path: str, encoding: str | None) -> Iterator[Lines]:
    """The JSON value on every line that is not blank."""
    for lines in text_lines(path, encoding):
        values, numbers = [], []
        for index, line in enumerate(lines.rows):
            if line := line.strip().strip("\ufeff"):  # files that were joined have marks inside
                values.append(_value(line, lines, index))
                numbers.append(lines.numbers[index])
        if values:
            yield Lines(values, lines.label, numbers)


def _value(line: str, lines: Lines, index: int) -> Any:
    try:
        value = _decode(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except (ValueError, RecursionError):
        cause = "it is nested too deeply, or a number has too many digits"
    else:
        return Nested(value) if type(value) is dict and line.find("{", 1) > 0 else value
    fix = {"[": " Split an array first: jq -c '.[]'", "{": " Join its lines first: jq -c ."}
    raise DataError(
        f"{lines._where(index)}: {excerpt(line)} is not JSON: {cause}. "
        f"Each line must hold one whole JSON value.{fix.get(line, '')}"
    )


def _utf8(path: str, label: str, encoding: str) -> Iterator[bytes]:
    """The content unpacked, as UTF-8, and with LF where a file has only CR."""
    encoding = check_encoding(encoding)
    with opened(path) as file:
        raw = _unpacked(file, label)
        blocks, _, _ = text.as_utf8(_head(raw), raw, encoding, label)
        ahead = text.through_first_line(blocks)
        only_cr = not any(b"\n" in block for block in ahead)
        for block in itertools.chain(ahead, blocks):
            if only_cr and b"\n" in block:
                raise text.too_long(label, 1)
            yield block.replace(b"\r", b"\n") if only_cr else block


def _unpacked(file: io.BufferedReader, label: str) -> Iterator[bytes]:
    head = _head(_arriving(file, label))
    for module, magic in text.PACKINGS.items():
        if magic.match(head):
            return _arriving(importlib.import_module(module).open(_Rejoined(head, file)), label)
    return itertools.chain([head], _arriving(file, label))


def _arriving(file: Any, label: str) -> Iterator[bytes]:
    """Blocks of whatever has come so far, so that a line gets its answer without waiting for more."""
    eager: Any = types.SimpleNamespace(read=file.read1)
    return text.read_blocks(eager, label)


def _head(blocks: Iterator[bytes]) -> bytes:
    """Enough to hold any signature or byte-order mark, since a pipe may deliver less at first."""
    head = b""
    while len(head) < _SIGNATURE and b"\n" not in head and (more := next(blocks, b"")):
        head += more
    return head


class _Rejoined:
    """A file whose head was read already."""

    def __init__(self, head: bytes, rest: io.BufferedReader) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int) -> bytes:
        found = self._head.read(size)
        return found + self._rest.read(size - len(found))
