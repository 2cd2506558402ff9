"""The lines of a file or a pipe, in batches, as soon as they arrive."""

from collections.abc import Iterator, Sequence
from typing import Any

from .._data.adapters import ListRows
from .._data.formats.base import ParseError
from .._data.formats.lines import parse_json_line
from .._io import text
from .._io.stream import Stream
from .._utils.checks import check_encoding
from .._utils.errors import DataError, printable
from .sources import STDIN, open_input

_MAX_ROWS = 4096


class Lines(ListRows):
    """A batch of rows, with their line numbers for error messages."""

    def __init__(self, rows: list[Any], label: str, numbers: Sequence[int]) -> None:
        super().__init__(rows)
        self.label, self.numbers = label, numbers

    def _where(self, index: int) -> str:
        return f"{self.label}, line {self.numbers[index]}"


def text_lines(path: str, encoding: str | None) -> Iterator[Lines]:
    """Every line, without its line end."""
    label, number = STDIN if path == "-" else printable(path), 1
    encoding = check_encoding(encoding or "utf-8")
    with open_input(path) as file:
        stream = text.open_text(Stream(file.read1), label, encoding)
        for block in text.line_blocks(
            stream, text.MAX_RECORD, lambda: text.too_long(label, number)
        ):
            if number == 1:
                text.refuse_lfs_pointer(block, label)
                if text.is_divided_by_cr(block):
                    raise DataError(text.MIXED_LINE_ENDS, place=label)
            if block and not block.endswith(b"\n"):
                block += b"\n"
            lines = text.decode_utf8(block, label, number).replace("\r\n", "\n").split("\n")[:-1]
            for start in range(0, len(lines), _MAX_ROWS):
                batch = lines[start : start + _MAX_ROWS]
                yield Lines(batch, label, range(number, number := number + len(batch)))


def json_lines(path: str, encoding: str | None, has_format_flag: bool = True) -> Iterator[Lines]:
    """The JSON value on every line that is not blank."""
    for batch in text_lines(path, encoding):
        stripped = zip(batch.numbers, map(str.strip, batch.data), strict=True)
        lines = {number: line for number, line in stripped if line.strip("\ufeff")}
        try:
            values = [parse_json_line(line, at, any_value=True) for at, line in lines.items()]
        except ParseError as flaw:
            hint = flaw.hint if has_format_flag or lines[flaw.at][0] in "[{" else ""
            raise DataError(flaw.message, place=batch.label, line=flaw.at, hint=hint) from None
        if values:
            yield Lines(values, batch.label, list(lines))
