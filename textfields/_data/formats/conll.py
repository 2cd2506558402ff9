"""CoNLL and CoNLL-U: one word on each line, and a blank line after each sentence."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..._utils.errors import DataError, excerpt
from ..columns import find_positions
from ..index_store import IndexWriter
from .base import Format, Ints, ParseError, ScanResult, Text, decode_records, iter_first_lines

_CONLLU = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_METADATA = re.compile(r"# ?[\w.:-]++( \w++)? = ")
_NOT_A_WORD = re.compile(r"[0-9]++[-.][0-9]++\t")


@dataclasses.dataclass
class Conll(Format):
    """Lines of `width` cells, of which those at `places` are the columns `names`."""

    saved_keys = ("names", "places", "width", "tabbed")

    names: list[str]
    places: list[int]
    width: int
    tabbed: bool

    @classmethod
    def build_index(cls, text: Text, options: dict[str, Any], writer: IndexWriter) -> Self:
        names, places = options["names"], options["places"]
        needed = max(place + 1 if place >= 0 else -place for place in places)
        number, line = _find_first_word(text)
        width = len(_split_cells(line)) if line else needed
        if line and (width < needed or len({p % width for p in places}) < len(set(places))):
            raise DataError(
                f"{text.label}, line {number}: {excerpt(line)} has {width} cell(s), too few for "
                f"columns={excerpt(dict(zip(names, places, strict=True)))}.",
                hint="Cells are divided by tabs or spaces; for words without tags, pass "
                "columns={'tokens': 0}.",
                cli_hint="Cells are divided by tabs or spaces; for words without tags, pass "
                "--columns tokens=0.",
            )
        return cls(names, places, width, "\t" in line).add_to_index(text, writer)

    def scan(self, block: bytes, ends: Ints, final: bool) -> ScanResult:
        first: list[int] = []
        last: list[int] = []
        words = used = 0
        for at, line in enumerate(block.decode().split("\n")[:-1]):
            line = line.rstrip(" \t\r")
            if self._ends_sentence(line):
                words = 0
            elif self._is_word(line, words):
                self._check(line, at, words)
                if words:
                    last[-1] = at
                else:
                    first.append(at)
                    last.append(at)
                words += 1
            if not words:
                used = at + 1
        if words and not final:
            del first[-1], last[-1]
        return ScanResult(
            np.array(first, np.int64), np.array(last, np.int64), len(ends) if final else used
        )

    def parse_rows(self, data: bytes, sizes: Ints) -> list[Any]:
        columns = self.parse_columns(data, sizes, self.names) or []
        return [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def parse_columns(
        self, data: bytes, sizes: Ints, names: Sequence[str]
    ) -> list[list[Any]] | None:
        if (positions := find_positions(names, self.names)) is None:
            return None
        places = [self.places[at] for at in positions]
        columns: list[list[Any]] = [[] for _ in names]
        for sentence in decode_records(data, sizes):
            lines = [line.rstrip(" \t\r") for line in sentence.split("\n")]
            words = [_split_cells(line) for at, line in enumerate(lines) if self._is_word(line, at)]
            for column, place in zip(columns, places, strict=True):
                column.append([word[place] for word in words])
        return columns

    def _ends_sentence(self, line: str) -> bool:
        if line.startswith("-DOCSTART-"):
            return _split_cells(line)[0] == "-DOCSTART-"
        return not line or (line.isspace() and self.width > 1)

    def _is_word(self, line: str, words_before: int) -> bool:
        if line[0] != "#":
            return True
        if _METADATA.match(line):
            return False
        if "\t" in line or (not self.tabbed and len(_split_cells(line)) == self.width):
            return True
        return words_before > 0 and not line.startswith("# ")  # a word that has lost its tag

    def _check(self, line: str, at: int, words_before: int) -> None:
        if (width := len(_split_cells(line))) != self.width:
            raise ParseError(
                at,
                f"{excerpt(line)} has {width} cell(s), where {self.width} are due. Each word "
                "needs a value in every column; write _ for none.",
            )


@dataclasses.dataclass
class Conllu(Conll):
    """Universal Dependencies' ten columns."""

    @classmethod
    def build_index(cls, text: Text, options: dict[str, Any], writer: IndexWriter) -> Self:
        return cls(_CONLLU, list(range(10)), 10, True).add_to_index(text, writer)

    def _is_word(self, line: str, words_before: int) -> bool:
        return line[0] != "#" and not _NOT_A_WORD.match(line.lstrip(" "))

    def _check(self, line: str, at: int, words_before: int) -> None:
        super()._check(line, at, words_before)
        if not line.startswith(f"{words_before + 1}\t") and _split_cells(line)[0] != str(
            words_before + 1
        ):
            raise ParseError(
                at,
                f"the id is {excerpt(_split_cells(line)[0])}, where {words_before + 1} is due. Look for "
                "a missing word or a misplaced blank line. To ignore ids, use read_conll.",
            )


def _split_cells(line: str) -> list[str]:
    if "\t" not in line:
        return [cell for cell in line.split(" ") if cell]
    if " " not in line:
        return line.split("\t")
    return [cell.strip(" ") or cell for cell in line.split("\t")]


def _find_first_word(text: Text) -> tuple[int, str]:
    """The first line that is surely a word, or else the first that may be one."""
    doubtful = (0, "")
    for number, (line, _) in enumerate(iter_first_lines(text), text.line):
        line = line.rstrip(" \t\r")
        if not line.strip() or line.startswith("-DOCSTART-") or _METADATA.match(line):
            continue
        if line[0] != "#":
            return number, line
        if not doubtful[0] and ("\t" in line or not line.startswith("# ")):
            doubtful = (number, line)
    return doubtful
