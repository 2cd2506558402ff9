"""CSV and TSV."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._io.stream import BLOCK
from ..._utils.errors import DataError, excerpt
from ..columns import find_positions
from ..index_store import IndexWriter
from .base import Format, Ints, ParseError, ScanResult, Text, decode_records
from .csv_cells import QUOTE, find_quotes, split_record, split_records
from .csv_header import DialectSniffer


@dataclasses.dataclass
class Delimited(Format):
    """Records of up to `width` cells, of which the first have `names` ('' for none).

    `title` is the number of title lines that were detected.
    `spaced` says that a space follows delimiters.
    """

    saved_keys = ("names", "width", "delimiter", "quoting", "title", "spaced")

    names: list[str]
    width: int
    delimiter: str
    quoting: bool
    title: int
    spaced: bool

    @classmethod
    def build_index(cls, text: Text, options: dict[str, Any], writer: IndexWriter) -> "Delimited":
        sniffer = DialectSniffer(text, options)

        def read_header(quoting: bool) -> tuple[Delimited, Text]:
            header, body = sniffer.read_header(quoting)
            return cls(delimiter=sniffer.delimiter, quoting=quoting, **header), body

        def index_with(quoting: bool) -> Delimited:
            layout, body = read_header(quoting)
            writer.clear_index()
            return layout.add_to_index(body, writer)

        if options["quoting"] is not None or sniffer.delimiter != "\t":
            return index_with(options["quoting"] is not False)
        if not _has_quoted_cell(text):
            return index_with(False)
        # Some programs quote TSV and some never do, so only the whole file can tell.
        try:
            quoted = index_with(True)
        except DataError as quoted_error:
            try:
                return index_with(False)
            except DataError as plain_error:
                # The reading that got further is the likelier one.
                raise max(plain_error, quoted_error, key=lambda error: error.line) from None
        try:
            plain, body = read_header(False)
            count = sum(map(len, plain.find_records(body)))
        except DataError:
            return quoted
        if line := _find_multiline_record(*read_header(True)):
            raise DataError(
                f"{text.label}, line {line}: a quote opens here and closes on a later line, yet "
                f"the file also reads as {count:,} rows with quotes as plain text.",
                hint="Pass quoting=True if a spreadsheet or a CSV library wrote it, or else "
                "quoting=False.",
                cli_hint="Pass --quoting yes if a spreadsheet or a CSV library wrote it, or else "
                "--quoting no.",
            )
        return quoted

    def scan(self, block: bytes, ends: Ints, final: bool) -> ScanResult:
        data = np.frombuffer(block, np.uint8)
        last = np.arange(len(ends))
        edges = np.flatnonzero(data == ord(self.delimiter))
        if self.quoting and b'"' in block:
            marks = find_quotes(block, self.delimiter, final)
            last = last[np.searchsorted(marks, ends - 1) % 2 == 0]
            edges = edges[np.searchsorted(marks, edges) % 2 == 0]
            if self.spaced:
                _refuse_spaced_quotes(data, edges, ends)
        if not len(last):
            return ScanResult(last, last, 0)
        first = np.concatenate([[0], last[:-1] + 1])
        stops = ends[last]
        starts = np.concatenate([[0], stops[:-1]])
        widths = np.diff(np.searchsorted(edges, stops), prepend=0) + 1

        keep = np.ones(len(last), bool)
        opening = data[starts + (data[starts] == QUOTE)]
        doubtful = (opening <= ord(" ")) | (opening == QUOTE) | (opening == ord(self.delimiter))
        edge = re.escape(self.delimiter)
        empty = rf'(?<![^\n{edge}])" *+"|' if self.quoting else ""
        blank = re.compile(rf"(?:{empty}[ \t\r\n{edge}]++)*+".encode()).fullmatch
        spans = zip(starts[doubtful].tolist(), stops[doubtful].tolist(), strict=True)
        keep[doubtful] = [not blank(block, start, stop) for start, stop in spans]

        least = max(at for at, name in enumerate(self.names) if name) + 1
        for at in np.flatnonzero(keep & ((widths < least) | (widths > self.width)))[:1]:
            record = block[starts[at] : stops[at]].decode().rstrip("\r\n")
            raise self._width_error(int(first[at]), record, int(widths[at]), least)
        self._refuse_another_header(block, starts, stops, first)
        return ScanResult(first[keep], last[keep], int(last[-1]) + 1)

    def parse_rows(self, data: bytes, sizes: Ints) -> list[Any]:
        names = [name for name in self.names if name]
        columns = self._parse_cells(data, sizes, [at for at, name in enumerate(self.names) if name])
        return [dict(zip(names, row, strict=False)) for row in zip(*columns, strict=True)]

    def parse_columns(
        self, data: bytes, sizes: Ints, names: Sequence[str]
    ) -> list[list[Any]] | None:
        places = find_positions(names, self.names)
        return None if places is None else self._parse_cells(data, sizes, places)

    def _parse_cells(self, data: bytes, sizes: Ints, places: list[int]) -> list[list[Any]]:
        cells = split_records(data.decode(), self.delimiter, self.quoting)
        if cells is not None and len(cells) == len(sizes) * self.width:
            columns = [cells[place :: self.width] for place in places]
        else:
            rows = [
                split_record(one, self.delimiter, self.quoting)
                for one in decode_records(data, sizes)
            ]
            columns = [[row[place] for row in rows] for place in places]
        return [
            [cell.removeprefix(" ") for cell in column] if self.spaced and place else column
            for place, column in zip(places, columns, strict=True)
        ]

    def _refuse_another_header(self, block: bytes, starts: Ints, stops: Ints, lines: Ints) -> None:
        """Files that were joined end to end have their headers among the rows."""
        if sum(map(bool, self.names)) < 2:
            return
        joint = self.delimiter + " " * self.spaced
        for quote, mark in itertools.product(("", '"'), ("", "\ufeff")):
            header = (mark + joint.join(quote + name + quote for name in self.names)).encode()
            sizes = stops - starts - len(header)
            for at in np.flatnonzero((sizes == 1) | (sizes == 2)).tolist():
                if block[starts[at] : stops[at]].rstrip(b"\r\n") == header:
                    raise ParseError(
                        int(lines[at]),
                        "the header stands here again. Remove the line, or pass the files that were "
                        "joined as a list.",
                        hint="If it is a row, rename the columns with columns= and skip=1.",
                        cli_hint="If it is a row, rename the columns with --columns and --skip 1.",
                    )

    def _width_error(self, at: int, record: str, width: int, least: int) -> ParseError:
        fix = "Add what is missing, and quote a cell that holds a line break."
        if width > least:
            fix = f"Quote a cell that holds {self.delimiter!r}, with no space before the quote."
        return ParseError(
            at,
            f"{excerpt(record)} has {width} cell(s), and the file has {least} column(s). {fix}",
            hint="If all rows are like this, check delimiter=, columns=, and skip= for lines of title.",
            cli_hint="If all rows are like this, check --delimiter, --columns, and --skip for lines "
            "of title.",
        )


def _find_multiline_record(layout: Delimited, body: Text) -> int:
    """Return the first line of a record that has several, or 0."""
    for found in filter(len, layout.find_records(body)):
        base = int(found[0, 0])
        block = body.read(base, min(int(found[-1, 1]), body.stop))
        for start, stop, line in found.tolist():
            if block.find(b"\n", start - base, stop - base - 1) >= 0:
                return int(line)
    return 0


def _refuse_spaced_quotes(data: NDArray[np.uint8], edges: Ints, ends: Ints) -> None:
    spaced = edges[data[edges + 1] == ord(" ")]
    for edge in spaced[data[spaced + 2] == QUOTE][:1]:
        raise ParseError(
            int(np.searchsorted(ends, edge, "right")),
            "a space stands between a delimiter and a quote, so the cell may or may not be quoted.",
            hint="Remove such spaces, or pass quoting=False if quotes are plain text.",
            cli_hint="Remove such spaces, or pass --quoting no if quotes are plain text.",
        )


def _has_quoted_cell(text: Text) -> bool:
    before = b"\n"
    for start in range(text.start, text.stop, BLOCK):
        block = before + text.read(start, min(start + BLOCK, text.stop))
        if b'"' in block and (b'\n"' in block or b'\t"' in block):
            return True
        before = block[-1:]
    return False
