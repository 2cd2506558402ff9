"""CSV and TSV."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._arrays import kernel
from ..._arrays.strings import wrap_columns
from ..._io.stream import Stream
from ..._io.text import MIXED_LINE_ENDS
from ..._utils.errors import DataError, excerpt
from ..columns import find_positions
from ..index_store import Spool
from . import csv_quoting
from .base import Format, Ints, ParseError, ScanResult, Text, cut_records
from .csv_cells import (
    CR,
    QUOTE,
    find_marks,
    refuse_backslashes,
    split_record,
    split_records,
    swap_line_ends,
)
from .csv_header import DialectSniffer, ends_with_cr


@dataclasses.dataclass
class Delimited(Format):
    """Records of up to `width` cells, of which the first have `names` ('' for none).

    `title` is the number of title lines that were detected.
    `spaced` says that a space follows delimiters.
    `swapped` says that line breaks in cells must be swapped back: see `Text.is_swapped`.
    `keeps_empty` says that a lone quoted cell is a row even if it is blank.
    """

    names: list[str]
    width: int
    delimiter: str
    quoting: bool
    title: int
    spaced: bool
    swapped: bool = False
    keeps_empty: bool = False

    def __post_init__(self) -> None:
        # What `scan` has met.
        self.signs: set[str] = set()
        self.first_multiline = 0  # the line of the first record that has several
        self.has_line_breaks = self.has_empty_rows = False

    @classmethod
    def make_cr_test(cls, options: dict[str, Any]) -> Callable[[Stream], bool] | None:
        return functools.partial(ends_with_cr, options=options)

    @classmethod
    def build_index(cls, text: Text, options: dict[str, Any], records: Spool) -> "Delimited":
        sniffer = DialectSniffer(text, options)
        sniffer.refuse_other_formats()
        try:
            if options["quoting"] is not None or sniffer.delimiter != "\t":
                return cls._index(sniffer, options["quoting"] is not False, records)
            if "settled" in options:  # by the reader's other files
                return cls._index(sniffer, options["settled"], records)
            layout, signs = cls._index_tsv(text, sniffer, records)
        except DataError:
            sniffer.refuse_wrong_columns()
            raise
        if signs:
            layout.notes["quotes"] = sorted(signs)
        return layout

    def find_body(self, text: Text, options: dict[str, Any]) -> Text:
        sniffer = DialectSniffer(text, options | {"delimiter": self.delimiter})
        return sniffer.read_header(self.quoting)[1]

    @classmethod
    def _read_header(cls, sniffer: DialectSniffer, quoting: bool) -> tuple["Delimited", Text]:
        header, body = sniffer.read_header(quoting)
        layout = cls(delimiter=sniffer.delimiter, quoting=quoting, **header)
        layout.swapped = body.is_swapped
        layout.keeps_empty = quoting and layout.width == 1
        return layout, body

    @classmethod
    def _index(cls, sniffer: DialectSniffer, quoting: bool, records: Spool) -> "Delimited":
        layout, body = cls._read_header(sniffer, quoting)
        layout.write_records(body, records)
        if header := sniffer.find_other_header(quoting):
            layout.notes["header"] = header
        # These stay off where they make no difference, as they are part of the reader's identity.
        layout.swapped, layout.keeps_empty = layout.has_line_breaks, layout.has_empty_rows
        return layout

    @classmethod
    def _index_tsv(
        cls, text: Text, sniffer: DialectSniffer, records: Spool
    ) -> tuple["Delimited", set[str]]:
        """Index a file of which only the whole can tell whether it is quoted. Give the signs too."""
        signs = csv_quoting.search_quotes(text)
        if csv_quoting.OPENING not in signs:
            return cls._index(sniffer, False, records), signs
        try:
            quoted = cls._index(sniffer, True, records)
        except DataError as quoted_error:
            try:
                return cls._index(sniffer, False, records), signs | {csv_quoting.ONLY_PLAIN}
            except DataError as plain_error:
                # The reading that got further is the likelier one.
                raise max(plain_error, quoted_error, key=lambda error: error.line) from None
        signs |= quoted.signs
        try:
            plain, body = cls._read_header(sniffer, False)
            count = sum(map(len, plain.find_records(body)))
        except DataError:
            return quoted, signs | {csv_quoting.ONLY_QUOTED}
        if not csv_quoting.is_quoted(signs):
            return cls._index(sniffer, False, records), signs
        if line := quoted.first_multiline:
            raise DataError(
                f"{text.label}, line {line}: a quote opens here and closes on a later line, yet "
                f"the file also reads as {count:,} rows with quotes as plain text.",
                hint="Pass quoting=True if a spreadsheet or a CSV library wrote it, or else "
                "quoting=False.",
            )
        return quoted, signs

    def scan(self, block: bytes, ends: Ints, final: bool) -> ScanResult:
        data = np.frombuffer(block, np.uint8)
        marks, edges, last = find_marks(block, ends, self.delimiter, self.quoting, final)
        if self.quoting and b'"' in block:
            if self.spaced:
                _refuse_spaced_quotes(data, edges, ends)
            if self.delimiter == "\t":
                self.signs |= csv_quoting.find_signs(block, marks)
        if self.swapped:
            self._check_line_breaks(block, marks, ends, final)
            self.has_line_breaks |= len(last) < len(ends)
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
        if (
            self.keeps_empty
            and (empty_rows := ~keep & (data[starts] == QUOTE) & (widths == 1)).any()
        ):
            keep |= empty_rows
            self.has_empty_rows = True

        least = max(at for at, name in enumerate(self.names) if name) + 1
        for at in np.flatnonzero(keep & ((widths < least) | (widths > self.width)))[:1]:
            record = block[starts[at] : stops[at]].decode().rstrip("\r\n")
            around = block[max(starts[at] - 3, 0) : stops[at]]
            refuse_backslashes(around, self.delimiter, int(first[at]))
            raise self._width_error(int(first[at]), record, int(widths[at]), least)
        if self.width > least:
            wide = np.flatnonzero(keep & (widths > least))
            tails = edges[np.searchsorted(edges, starts[wide]) + least - 1]
            filler = widths[wide] - least + 1 + (data[stops[wide] - 2] == CR)
            longer = stops[wide] - tails > filler
            for at, tail in zip(wide[longer].tolist(), tails[longer].tolist(), strict=True):
                if not blank(block, tail, stops[at]):
                    count, start = self.notes.get("cut") or (0, self.line + int(first[at]))
                    self.notes["cut"] = [count + 1, start]
        for line in first[keep & (first < last)][:1].tolist():
            self.first_multiline = self.first_multiline or self.line + line
        self._refuse_another_header(block, starts, stops, first)
        return ScanResult(first[keep], last[keep], int(last[-1]) + 1)

    def parse_rows(self, data: bytes, sizes: Ints) -> list[Any]:
        names = [name for name in self.names if name]
        columns = self._parse_cells(data, sizes, [at for at, name in enumerate(self.names) if name])
        return [dict(zip(names, row, strict=False)) for row in zip(*columns, strict=True)]

    def parse_columns(
        self, data: bytes, sizes: Ints, names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        places = find_positions(names, self.names)
        return None if places is None else self._parse_cells(data, sizes, places)

    def _parse_cells(self, data: bytes, sizes: Ints, places: list[int]) -> list[Sequence[str]]:
        columns = self._split_columns(data, sizes, places)
        if self.swapped:
            columns = [list(map(swap_line_ends, column)) for column in columns]
        return [
            [cell.removeprefix(" ") for cell in column] if self.spaced and place else column
            for place, column in zip(places, columns, strict=True)
        ]

    def _split_columns(self, data: bytes, sizes: Ints, places: list[int]) -> list[Sequence[str]]:
        if kernel.ENABLED:
            ordered, wanted = sorted(set(places)), bytearray(self.width)
            for place in ordered:
                wanted[place] = True
            dialect = self.delimiter.encode(), self.quoting
            if found := kernel.native.csv_columns(data, len(sizes), *dialect, bytes(wanted)):
                by_place = dict(zip(ordered, wrap_columns(found), strict=True))
                return [by_place[place] for place in places]
        cells = split_records(data.decode(), self.delimiter, self.quoting)
        if cells is not None and len(cells) == len(sizes) * self.width:
            return [cells[place :: self.width] for place in places]
        records = (record[:-1].decode() for record in cut_records(data, sizes))
        rows = [split_record(record, self.delimiter, self.quoting) for record in records]
        return [[row[place] for row in rows] for place in places]

    def _check_line_breaks(self, block: bytes, marks: Ints, ends: Ints, final: bool) -> None:
        """Where CR ends the rows, LF may stand only in a quoted cell or at the end of the file."""
        content = block.rstrip(b"\r\n") if final else block
        breaks = np.flatnonzero(np.frombuffer(content, np.uint8) == CR)
        self.has_line_breaks |= len(breaks) > 0
        for bare in breaks[np.searchsorted(marks, breaks) % 2 == 0][:1]:
            raise ParseError(int(np.searchsorted(ends, bare, "right")), MIXED_LINE_ENDS)

    def _refuse_another_header(self, block: bytes, starts: Ints, stops: Ints, lines: Ints) -> None:
        """Files that were joined end to end have their headers among the rows."""
        if sum(map(bool, self.names)) < 2:
            return
        joint = self.delimiter + " " * self.spaced
        shortest = (stops - starts).min()
        for quote, mark in itertools.product(("", '"'), ("", "\ufeff")):
            header = (mark + joint.join(quote + name + quote for name in self.names)).encode()
            if shortest > len(header) + 2:
                continue
            sizes = stops - starts - len(header)
            for at in np.flatnonzero((sizes == 1) | (sizes == 2)).tolist():
                if block[starts[at] : stops[at]].rstrip(b"\r\n") == header:
                    raise ParseError(
                        int(lines[at]),
                        "the header stands here again. Remove the line, or pass the files that were "
                        "joined as a list.",
                        hint="If it is a row, rename the columns with columns= and skip=1.",
                    )

    def _width_error(self, at: int, record: str, width: int, least: int) -> ParseError:
        if "\r" in record and '"' not in record and width > least:
            return ParseError(at, f"{excerpt(record)} has {width} cells, as {MIXED_LINE_ENDS}")
        fix = "Add what is missing, and quote a cell that holds a line break."
        if width > least:
            fix = f"Quote a cell that holds {self.delimiter!r}, with no space before the quote."
        return ParseError(
            at,
            f"{excerpt(record)} has {width} cell(s), and the file has {least} column(s). {fix}",
            hint="If all rows are like this, check delimiter=, columns=, and skip= for lines of title.",
        )


def _refuse_spaced_quotes(data: NDArray[np.uint8], edges: Ints, ends: Ints) -> None:
    spaced = edges[data[edges + 1] == ord(" ")]
    for edge in spaced[data[spaced + 2] == QUOTE][:1]:
        raise ParseError(
            int(np.searchsorted(ends, edge, "right")),
            "a space stands between a delimiter and a quote, so the cell may or may not be quoted.",
            hint="Remove such spaces, or pass quoting=False if quotes are plain text.",
        )
