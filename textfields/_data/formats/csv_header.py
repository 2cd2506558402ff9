"""Detecting a CSV file's delimiter, its header, and where its rows begin."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import json
import re
from typing import Any, NamedTuple

from ..._io.stream import Stream
from ..._io.text import MAX_RECORD, MIXED_LINE_ENDS
from ..._utils.errors import DataError, excerpt, listing
from .base import Text, iter_first_lines
from .csv_cells import QUOTED, split_record, swap_line_ends

MAX_COLUMNS = 100_000
_DELIMITERS = ",\t;|"
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 1 << 16
_MAX_TITLES = 5
_NUMBER = re.compile(r"\s*[-+]?[0-9]+(\.[0-9]+)?\s*")
_NAME = re.compile(r"([^\W\d][\w .-]{0,30})?")
_USUAL_NAME = re.compile(
    r"(text|sentence|review|tweet|comment|message|content|title|question|answer|source|target"
    r"|label|class|category|sentiment|intent|id)[s\d]?"
)
_DECLARATION = re.compile(r'"?sep=([\t -!#-~])"?[,;\t]*\r*', re.IGNORECASE)


class _Line(NamedTuple):
    """A line's number, its text and the offset past it."""

    number: int
    text: str
    stop: int


class _Record(NamedTuple):
    """A record that is not blank, with its first line's number and its last line."""

    cells: list[str]
    number: int
    last: _Line


def ends_with_cr(stream: Stream, options: dict[str, Any]) -> bool:
    """Whether CR ends the rows: at the top of the file, LF is only in quoted cells or comes last."""
    first_lf = stream.peek_line(MAX_RECORD + 1).find(b"\n")
    if first_lf < 0:
        return b"\r" in stream.peek(MAX_RECORD + 1)
    head = stream.peek(first_lf + _SAMPLE_BYTES)
    is_whole = len(head) < first_lf + _SAMPLE_BYTES
    if head.count(b"\r") == head.count(b"\r\n"):
        return False
    if options["quoting"] is not False:
        edges = re.escape(options["delimiter"] or _DELIMITERS) + "\r\n"
        end = rf'"(?![^{edges}])' + ("" if is_whole else r"|\Z")
        head = re.sub(rf'(?<![^{edges}])"(?:[^"]++|"")*+(?:{end})'.encode(), b"x", head)
    if is_whole:
        head = head.rstrip(b"\r\n")
        cells = re.split(f"[{re.escape(options['delimiter'] or _DELIMITERS)}]".encode(), head)
        if 1 < len(options["columns"] or ()) == len(cells):  # one row, with a CR in a cell
            return False
    return b"\r" in head and b"\n" not in head


class DialectSniffer:
    """Looks at the first lines of a file, after any that are skipped or that declare the delimiter."""

    def __init__(self, text: Text, options: dict[str, Any]) -> None:
        self.text, self.columns, self.skip = text, options["columns"], options["skip"]
        self.lines: list[_Line] = []
        self._skipped: list[_Line] = []
        self._splits: dict[tuple[str, bool], list[_Record]] = {}
        self._given, self._usual = options["delimiter"], options["usual"]
        for number, (content, stop) in enumerate(iter_first_lines(text), text.line):
            line = _Line(number, content, stop)
            if number == 1 and (match := _DECLARATION.fullmatch(content)):
                self._given = self._given or match[1]
                self.text = _skip_past(text, line)
            elif number <= (self.skip or 0) or not (self.lines or content.strip(" \t\r,;")):
                self._skipped.append(line)
                self.text = _skip_past(text, line)
            else:
                self.lines.append(line)
                size = stop - self.text.start
                enough = size > _SAMPLE_BYTES and len(self.lines) > _MAX_TITLES + 2
                if enough or len(self.lines) >= _SAMPLE_LINES or size > MAX_RECORD:
                    break

    @functools.cached_property
    def delimiter(self) -> str:
        """The one that is given or declared, or else the one that fits best."""
        return self._given or self._detect_delimiter(self._usual)

    def refuse_other_formats(self) -> None:
        """Raise if a skipped line is really several, or the header would be a JSON object."""
        for line in self._skipped:
            if "\r" in line.text.strip("\r"):
                raise DataError(MIXED_LINE_ENDS, place=self.text.label, line=line.number)
        if self.columns is None:
            self._refuse_json()

    def refuse_wrong_columns(self) -> None:
        """For a file that failed to parse: raise if the cause is that `columns` does not fit it."""
        if self.columns is None:
            return
        self._refuse_json()
        for delimiter in (self._given or "\t" + self._usual) + self.delimiter:
            for quoting in (True, False) if delimiter == "\t" else (True,):
                records = self._split_records(delimiter, quoting)
                widths = {len(record.cells) for record in records}
                if widths == {len(self.columns)} and delimiter == self.delimiter:
                    return
                if len(widths) == 1 and (width := widths.pop()) not in (1, len(self.columns)):
                    raise DataError(
                        f"the rows have {width} cells, divided by {delimiter!r}, but "
                        f"{len(self.columns)} column(s) are named: {listing(self.columns)}.",
                        place=self.text.label,
                        line=records[0].number,
                        hint="Give columns= one name for each cell, also for those you do not use.",
                    ) from None

    def _refuse_json(self) -> None:
        for line in self.lines[:1]:
            row = None
            with contextlib.suppress(ValueError, RecursionError):
                row = json.loads(line.text) if line.text.startswith("{") else None
            if row:
                raise DataError(
                    "this is a JSON object, so the file is JSON Lines and not CSV.",
                    place=self.text.label,
                    line=line.number,
                    hint="Use read_jsonl.",
                ) from None

    def read_header(self, quoting: bool) -> tuple[dict[str, Any], Text]:
        """Return the fields of a `Delimited` but for its dialect, and the text below the header."""
        records = self._split_records(self.delimiter, quoting)
        text, title, spaced = self.text, 0, False
        if self.columns is not None:
            names = self.columns
            if records and _normalize_names(records[0].cells) == _normalize_names(names):
                text = _skip_past(text, records.pop(0).last)
        elif not records:
            raise DataError(
                "there is no header, as the file is empty or a quote is never closed.",
                place=text.label,
                line=text.line,
                hint="If the file has no header, name its columns with columns=.",
            )
        else:
            titles = self._count_titles(records)
            header, records = records[titles], records[titles + 1 :]
            if titles:
                self._check_title(header)
                title = header.number - 1
            names, text = self._parse_names(header), _skip_past(text, header.last)
            after = header.last.text.split(self.delimiter)[1:]
            spaced = self.delimiter != "\t" and {cell[:1] for cell in after} == {" "}
        width, widths = len(names), {len(record.cells) for record in records}
        strays = sum(any(record.cells[len(names) :]) for record in records)
        if len(widths) == 1 and len(records) > 1 and strays <= len(records) // 4:
            width = max(width, min(*widths, MAX_COLUMNS))  # unnamed, nearly empty columns
        return {"names": names, "width": width, "title": title, "spaced": spaced}, text

    def find_other_header(self, quoting: bool) -> dict[str, Any] | None:
        """The cells and line of a first row that seems to be a header, but is not `columns`."""
        if self.columns is None or self.skip == 0:
            return None
        records = self._split_records(self.delimiter, quoting)
        names = _normalize_names(self.columns)
        if not records or (cells := _normalize_names(records[0].cells)) == names:
            return None
        below = zip(*(record.cells for record in records[1:]), strict=False)
        names_numbers = len(records) > 4 and any(
            cell and all(map(_NUMBER.fullmatch, column))
            for cell, column in zip(cells, below, strict=False)
        )
        is_likely = (
            not set(cells).isdisjoint(names)
            or sum(bool(_USUAL_NAME.fullmatch(cell)) for cell in cells) > 1
            or (names_numbers and all(map(_NAME.fullmatch, cells)))
        )
        is_header = sorted(cells) == sorted(names) or (is_likely and self.skip is None)
        return {"cells": records[0].cells, "line": records[0].last.number} if is_header else None

    def _split_records(self, delimiter: str, quoting: bool) -> list[_Record]:
        if known := self._splits.get((delimiter, quoting)):
            return list(known)
        edge = re.escape(delimiter)
        # A cell with text after its closing quote is taken as it is: indexing will refuse it.
        cell = rf'(?:{QUOTED}|(?!"))[^{edge}\n]*+' if quoting else rf"[^{edge}\n]*+"
        pattern = re.compile(rf"{cell}(?:{edge}{cell})*+\n")
        sample = "".join(line.text + "\n" for line in self.lines)
        records, offset, at = [], 0, 0
        while match := pattern.match(sample, offset):
            first, at, offset = at, at + match[0].count("\n"), match.end()
            cells = split_record(match[0][:-1], delimiter, quoting)
            if _count_filled(cells):
                records.append(_Record(cells, self.lines[first].number, self.lines[at - 1]))
        self._splits[delimiter, quoting] = records
        return list(records)

    def _count_titles(self, records: list[_Record]) -> int:
        """How many records of one cell stand above a table of more."""
        if self.skip is not None or self.columns is not None:
            return 0
        lone = itertools.takewhile(lambda record: not _count_filled(record.cells[1:]), records)
        count = len(list(lone))
        table = records[count:]
        if count > _MAX_TITLES or len(table) < 2 or _count_filled(table[0].cells) < 2:
            return 0
        fitting = [
            len(r.cells) == len(table[0].cells) and _count_filled(r.cells) > 1 for r in table
        ]
        return count if sum(fitting) > 0.75 * len(table) else 0

    def _check_title(self, header: _Record) -> None:
        """Refuse a title that could as well be the header of a single column."""
        first = self.lines[0]
        set_apart = not self.lines[header.number - 1 - first.number].text.strip(" \t\r,;")
        prose = any(cell.startswith(" ") or len(cell) > 60 for cell in header.cells)
        if not set_apart and (prose or " " not in first.text.strip()):
            raise DataError(
                f"this row has {len(header.cells)} cells under {excerpt(first.text)}, which could "
                "be a title or the header.",
                place=self.text.label,
                line=header.number,
                hint=f"For a title, pass skip={header.number - 1}. For a header, pass skip=0, and "
                f"quote the cells that hold {self.delimiter!r} or name another delimiter=.",
            )

    def _parse_names(self, header: _Record) -> list[str]:
        error = functools.partial(DataError, place=self.text.label, line=header.number)
        if len(header.cells) > MAX_COLUMNS:
            raise error(
                f"there are over {MAX_COLUMNS:,} columns.",
                hint="Check delimiter=.",
            )
        names = [cell.replace("\ufeff", "").strip() for cell in header.cells]
        if not any(names):
            raise error(
                "the header has no names.",
                hint="Give them with columns=.",
            )
        if not self.text.is_swapped and any("\r" in name.replace("\r\n", "") for name in names):
            raise error(
                "lines end with CR here and with LF further on. "
                "Save the file again with one kind of line end."
            )
        if self.text.is_swapped:  # a line break in a name is spelled LF either way
            names = [name if "\r" not in name else swap_line_ends(name) for name in names]
        twice = [name for name, n in collections.Counter(names).items() if name and n > 1]
        if twice:
            raise error(
                f"the header has {listing(twice)} more than once.",
                hint=f"Name the columns with columns=, adding skip={header.last.number} if this "
                "line is a header.",
            )
        return names

    def _detect_delimiter(self, usual: str) -> str:
        if self.columns is not None and len(self.columns) == 1:
            return usual
        fits = {delimiter: self._score_delimiter(delimiter) for delimiter in _DELIMITERS}
        best = max(fits.values())
        tied = [delimiter for delimiter, fit in fits.items() if fit == best]
        if not best[0] or (usual in tied and (usual == "\t" or best[0] < 1)):
            return usual
        if len(tied) > 1:
            raise DataError(
                f"{self.text.label}, line {self.text.line}: the columns could be divided by any of "
                f"{listing(tied)}.",
                hint=f"Say which, as in delimiter={tied[0]!r}.",
            )
        return tied[0]

    def _score_delimiter(self, delimiter: str) -> tuple[float, int]:
        """The share of records that are as wide as the header, and the fewer titles the better."""
        best = (0.0, 0)
        if not any(delimiter in line.text for line in self.lines):
            return best
        for quoting in (True, False) if delimiter == "\t" else (True,):
            records = self._split_records(delimiter, quoting)
            titles = self._count_titles(records)
            widths = [len(record.cells) for record in records[titles:]]
            if not widths or widths[0] < 2:
                continue
            if self.columns is not None:
                wanted = len(self.columns)
                fitting = sum(len(r.cells) >= wanted and not any(r.cells[wanted:]) for r in records)
            else:
                named = len(_normalize_names(records[titles].cells))
                fitting = sum(named <= width <= widths[0] for width in widths)
            best = max(best, (max(fitting, 0.5) / len(widths), -titles))
        return best


def _skip_past(text: Text, line: _Line) -> Text:
    return dataclasses.replace(text, start=line.stop, line=line.number + 1)


def _count_filled(cells: list[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _normalize_names(cells: list[str]) -> list[str]:
    names = [cell.strip().casefold() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names
