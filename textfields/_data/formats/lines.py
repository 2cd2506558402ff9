"""The formats with one row to a line: plain text and JSON Lines."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._arrays import kernel
from ..._arrays.strings import to_bytes, wrap_columns
from ..._io.text import CR_SAMPLE, MIXED_LINE_ENDS, is_divided_by_cr
from ..._utils.errors import excerpt
from ..columns import index_columns
from ..index_store import Spool
from .base import Format, Ints, ParseError, ScanResult, Text
from .nested import Nested

_AROUND_JSON = " \t\r\ufeff"  # files that were joined have byte-order marks inside


class Lines(Format):
    """Every line is a row, empty ones too, so that line n stays row n."""

    @classmethod
    def build_index(cls, text: Text, options: dict[str, Any], records: Spool) -> Format:
        layout = super().build_index(text, options, records)
        if is_divided_by_cr(text.read(text.start, min(text.start + CR_SAMPLE, text.stop))):
            layout.notes["cr"] = True
        return layout

    def scan(self, block: bytes, ends: Ints, final: bool) -> ScanResult:
        lines = np.arange(len(ends))
        return ScanResult(lines, lines, len(ends))

    def parse_rows(self, data: bytes, sizes: Ints) -> list[Any]:
        lines = (data.replace(b"\r\n", b"\n") if b"\r" in data else data).decode().split("\n")
        lines.pop()
        return lines


class JsonLines(Lines):
    """Every line that is not blank is a JSON object."""

    too_long_hint = "A file that is one JSON document is not JSON Lines: use json.load."

    def scan(self, block: bytes, ends: Ints, final: bool) -> ScanResult:
        starts = np.concatenate([[0], ends])[:-1]
        keep = np.frombuffer(block, np.uint8)[starts] == ord("{")
        for at in np.flatnonzero(~keep).tolist():
            line = block[starts[at] : ends[at] - 1].decode().strip(_AROUND_JSON)
            if line.strip():
                parse_json_line(line, at)
                keep[at] = True
        lines = np.flatnonzero(keep)
        for at in lines[:1].tolist() + lines[-1:].tolist():  # catch a wrong format or truncation
            parse_json_line(block[starts[at] : ends[at] - 1].decode(), at)
        return ScanResult(lines, lines, len(ends))

    def parse_rows(self, data: bytes, sizes: Ints) -> list[Any]:
        return [
            parse_json_line(line, at) for at, line in enumerate(super().parse_rows(data, sizes))
        ]

    def parse_columns(
        self, data: bytes, sizes: Ints, names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        keys = tuple(map(to_bytes, names))
        if kernel.ENABLED and (columns := kernel.native.json_columns(data, len(sizes), keys)):
            return wrap_columns(columns)
        return index_columns(self.parse_rows(data, sizes), names)


_decode = json.JSONDecoder(strict=False).raw_decode  # a raw tab in a string has only one meaning


def parse_json_line(line: str, at: int, any_value: bool = False) -> Any:
    """Parse one line, which must be an object unless `any_value`. Errors are reported at `at`."""
    line = line.strip(_AROUND_JSON)
    try:
        row, end = _decode(line)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    except (ValueError, RecursionError):
        cause = "it is nested too deeply, or a number has too many digits"
    else:
        if end == len(line) and (type(row) is dict or any_value):
            return Nested(row) if line.find("{", 1) > 0 and type(row) is dict else row
        cause = "it is another kind of value" if end == len(line) else "more follows the value"
    if any_value:
        reason = f"is not JSON: {cause}. Each line must hold one whole JSON value."
    else:
        reason = f"is not a JSON object: {cause}. Each line must hold one whole object."
    hint = "" if line.startswith("{") else "For CSV, use read_csv."
    if line.startswith("["):
        hint = "For a file that is one array, use json.load and pass the list itself."
    elif line == "{" or (line.startswith('"') and not any_value):
        hint = "A file that is one JSON document is not JSON Lines: use json.load, and pass a list of rows."
    if "}\r" in line:
        raise ParseError(at, f"{excerpt(line)} is not one JSON value, as {MIXED_LINE_ENDS}")
    raise ParseError(at, f"{excerpt(line)} {reason}", hint=hint)
