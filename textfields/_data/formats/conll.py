"""CoNLL and CoNLL-U: one word on each line, and a blank line after each sentence."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..._arrays.line_ends import line_ends
from ..._io.text import MIXED_LINE_ENDS
from ..._utils.errors import DataError, excerpt
from ..columns import find_positions
from ..index_store import Spool
from .base import Format, Ints, ParseError, ScanResult, Text, cut_records, iter_first_lines

_CONLLU = ["id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_METADATA = re.compile(r"# ?[\w.:-]++( \w++)? = ")
_LABEL = re.compile(r"# (id |text=|(sent_id|newdoc|newpar)\b)|#(begin|end) document\b")
_NOT_A_WORD = re.compile(r"[0-9]++[-.][0-9]++\t")
_TAB, _LF, _CR, _SPACE = b"\t\n\r "
_NOT_SEPARATORS = bytes(set(range(256)) - {_TAB, _LF, _CR, _SPACE})
_LINE_THAT_IS_NO_WORD = re.compile(rf"\n(?:#| *+{_NOT_A_WORD.pattern})[^\n]*+".encode())


@dataclasses.dataclass
class Conll(Format):
    """Lines of `width` cells, of which those at `places` are the columns `names`.

    If no place counts from the end, each sentence may have a width of its own.
    `comments` are the prefixes of comment lines, if they were given.
    `has_labels` says that lines such as `# newdoc` are comments though they have a word's width.
    """

    names: list[str]
    places: list[int]
    width: int
    tabbed: bool
    comments: list[str] | None = None
    has_labels: bool = False

    def __post_init__(self) -> None:
        self._prefixes = None if self.comments is None else tuple(self.comments)
        self._may_vary = min(self.places) >= 0
        self._least = max(self.places) + 1 if self._may_vary else len(set(self.places))
        self.met_label = self.refuses_cr = False  # a file is refused only when it is first opened

    @classmethod
    def build_index(cls, text: Text, options: dict[str, Any], records: Spool) -> Self:
        names, places, comments = options["names"], options["places"], options.get("comments")
        needed = max(place + 1 if place >= 0 else -place for place in places)
        number, line = _find_first_word(text, comments)
        width = len(_split_cells(line)) if line else needed
        if line and (width < needed or len({p % width for p in places}) < len(set(places))):
            raise DataError(
                f"{text.label}, line {number}: {excerpt(line)} has {width} cell(s), too few for "
                f"columns={excerpt(dict(zip(names, places, strict=True)))}.",
                hint="Cells are divided by tabs or spaces; for words without tags, pass "
                "columns={'tokens': 0}.",
            )
        layout = cls(names, places, width, "\t" in line, comments)
        layout.has_labels = layout.refuses_cr = True
        layout.write_records(text, records)
        layout.has_labels = layout.met_label  # off if it can be, as it is part of the identity
        return layout

    def scan(self, block: bytes, ends: Ints, final: bool) -> ScanResult:
        stops = self._find_plain_runs(block, ends)
        if (found := self._scan_at_once(block, ends, stops, final)) is not None:
            return found
        first: list[int] = []
        last: list[int] = []
        words = used = width = 0
        lines, at = block.decode().split("\n")[:-1], 0
        while at < len(lines):
            count = self._count_words(lines, at, stops.item(at), words)
            if count and width in (0, self.width):  # plain lines need no more checks
                width = self.width
            else:
                line, count = lines[at].rstrip(" \t\r"), 0
                if self.refuses_cr and "\r" in line:
                    self._refuse_cr(line, at)
                if self._ends_sentence(line):
                    words = width = 0
                elif not (width := width or self._find_width(lines, at, final)):
                    break
                elif self._is_word(line, words, width):
                    self._check(line, at, words, width)
                    count = 1
            if count:
                if not words:
                    first.append(at)
                    last.append(at)
                last[-1], words = at + count - 1, words + count
            at += count or 1
            if not words:
                used = at
        if words and not final:
            del first[-1], last[-1]
        return ScanResult(
            np.array(first, np.int64), np.array(last, np.int64), len(ends) if final else used
        )

    def _scan_at_once(
        self, block: bytes, ends: Ints, stops: Ints, final: bool
    ) -> ScanResult | None:
        """`scan`, if each line that is not plain ends a sentence, or is a word wherever it stands."""
        odd = np.flatnonzero(stops[:-1] == np.arange(len(ends)))
        spans = map(slice, np.append(0, ends)[odd].tolist(), ends[odd].tolist())
        lines, is_gap = list(map(block.__getitem__, spans)), {}
        for raw in dict.fromkeys(lines):
            line = raw.decode().rstrip(" \t\r\n")
            is_gap[raw] = self._ends_sentence(line)
            if "\r" in line or not (is_gap[raw] or self._is_always_word(line)):
                return None
        gaps = odd[np.fromiter(map(is_gap.__getitem__, lines), bool, len(lines))]
        edges = np.concatenate([[-1], gaps, np.full(int(final), len(ends))])
        has_words = np.diff(edges) > 1
        used = min(int(edges[-1]) + 1, len(ends))
        return ScanResult(edges[:-1][has_words] + 1, edges[1:][has_words] - 1, used)

    def _is_always_word(self, line: str) -> bool:
        is_hashtag = self._prefixes is None and " " not in line
        fits = len(_split_cells(line)) == self.width >= self._least
        return fits and (is_hashtag or self._is_surely_word(line))

    def parse_rows(self, data: bytes, sizes: Ints) -> list[Any]:
        columns = self.parse_columns(data, sizes, self.names) or []
        return [dict(zip(self.names, row, strict=True)) for row in zip(*columns, strict=True)]

    def parse_columns(
        self, data: bytes, sizes: Ints, names: Sequence[str]
    ) -> list[list[Any]] | None:
        if (positions := find_positions(names, self.names)) is None:
            return None
        places = [self.places[at] for at in positions]
        if (found := self._split_at_once(data)) is not None:
            cells, width = found
            edges = line_ends(data).searchsorted(np.cumsum(sizes), "right").tolist()
            spans = list(itertools.starmap(slice, itertools.pairwise([0, *edges])))
            return [list(map(cells[at % width :: width].__getitem__, spans)) for at in places]
        columns: list[list[Any]] = [[] for _ in names]
        for sentence in cut_records(data, sizes):
            cells, width = self._split_at_once(sentence) or self._split_by_line(sentence)
            for column, place in zip(columns, places, strict=True):
                column.append(cells[place % width :: width])
        return columns

    def _split_at_once(self, data: bytes) -> tuple[list[str], int] | None:
        """The cells of all lines and their width, if each is a word with the same separators."""
        data = data.replace(b"\r\n", b"\n") if b"\r" in data else data
        found = data.translate(None, _NOT_SEPARATORS)
        width, sep = found.find(b"\n") + 1, "\t" if found[:1] == b"\t" else " "
        if found != f"{sep * (width - 1)}\n".encode() * (len(found) // width):
            return None
        text = data.decode()
        if not self._has_only_words(text):
            return None
        cells = text[:-1].replace("\n", sep).split(sep)
        return (cells, width) if all(cells) else None

    def _split_by_line(self, sentence: bytes) -> tuple[list[str], int]:
        """The cells of a sentence's words, end to end, and how many each word has."""
        lines = [line.rstrip(" \t\r") for line in sentence[:-1].decode().split("\n")]
        cells = _split_cells(lines[0])
        width = len(cells)
        for line in lines[1:]:
            if self._is_word(line, 1, width):
                cells += _split_cells(line)
        return cells, width

    def _has_only_words(self, sentence: str) -> bool:
        if self._prefixes is None:  # within a sentence, a comment has a space
            return " " not in sentence or "\n#" not in sentence
        return not any(f"\n{prefix}" in sentence for prefix in self._prefixes)

    def _find_plain_runs(self, block: bytes, ends: Ints) -> Ints:
        """For each line, the first line from there on that is not plain.

        A plain line has the file's width and separator, ends with visible ASCII, and starts
        like no comment or -DOCSTART-.
        """
        text = np.frombuffer(block, np.uint8)
        this, following = text[:-1], text[1:]
        is_stray = (this == _CR) & (following != _LF)
        if not self.tabbed:
            is_stray |= (this == _TAB) | ((this == _SPACE) & (following == _SPACE))
        separators = np.flatnonzero(text == (_TAB if self.tabbed else _SPACE))
        is_plain = np.diff(separators.searchsorted(ends), prepend=0) == self.width - 1
        is_plain[ends.searchsorted(np.flatnonzero(is_stray), "right")] = False
        last = text[ends - 2 - (text[ends - 2] == _CR)]
        is_plain &= (last >= ord("!")) & (last <= ord("~"))
        starts = [start.encode(errors="replace")[:1] for start in [*"-# ", *(self.comments or ())]]
        is_plain &= ~np.isin(text[ends - np.diff(ends, prepend=0)], list(b"".join(starts)))
        is_plain &= all(starts)  # or every line is a comment
        others = np.flatnonzero(np.append(~is_plain, True))
        return others.repeat(np.diff(others, prepend=-1))

    def _count_words(self, lines: list[str], start: int, stop: int, words_before: int) -> int:
        """How many of the plain lines from `start` to `stop` are the next words."""
        return stop - start

    def _ends_sentence(self, line: str) -> bool:
        if line.startswith("-DOCSTART-"):
            return _split_cells(line)[0] == "-DOCSTART-"
        return not line or (line.isspace() and self.width > 1)

    def _find_width(self, lines: list[str], start: int, final: bool) -> int:
        """The width of the sentence from line `start`, or 0 if only the next block can tell."""
        if not self._may_vary:
            return self.width
        for at in range(start, len(lines)):
            if self._ends_sentence(line := lines[at].rstrip(" \t\r")):
                return self.width
            if self._is_surely_word(line):
                return len(_split_cells(line))
        return self.width if final else 0

    def _is_surely_word(self, line: str) -> bool:
        return not line.startswith("#" if self._prefixes is None else self._prefixes)

    def _is_word(self, line: str, words_before: int, width: int) -> bool:
        if self._prefixes is not None:
            return not line.startswith(self._prefixes)
        if line[0] != "#":
            return True
        if _METADATA.match(line):
            return False
        fits = len(_split_cells(line)) == width
        if "\t" in line:
            is_word = fits or words_before > 0
        else:  # inside a sentence it may be a word that has lost its tag
            is_word = (fits and not self.tabbed) or (words_before > 0 and not line.startswith("# "))
        if is_word and self.has_labels and _LABEL.match(line):
            self.met_label = True
            return False
        return is_word

    def _check(self, line: str, at: int, words_before: int, width: int) -> None:
        found = len(_split_cells(line))
        if found == width >= self._least:
            return
        hint = ""
        if line[0] == "#":
            hint = "If it is a comment, give its start with comments=."
        elif not words_before and not self._may_vary and found > 2:
            hint = "If sentences differ in width, count every column from the left."
        raise ParseError(
            at,
            f"{excerpt(line)} has {found} cell(s), where {max(width, self._least)} are due. Each "
            "word needs a value in every column; write _ for none.",
            hint=hint,
        )

    def _refuse_cr(self, line: str, at: int) -> None:
        """One CR may be part of a word, but not with a whole word's cells on either side."""
        parts = [part for part in line.split("\r") if not part.startswith("#")]
        least = max(self._least, min(self.width, 2))
        if sum(len(_split_cells(part)) >= least for part in parts) > 1:
            raise ParseError(at, f"{excerpt(line)} holds several words, as {MIXED_LINE_ENDS}")


@dataclasses.dataclass
class Conllu(Conll):
    """Universal Dependencies' ten columns. Any further ones are left out."""

    @classmethod
    def build_index(cls, text: Text, options: dict[str, Any], records: Spool) -> Self:
        layout = cls(_CONLLU, list(range(10)), 10, True)
        layout.refuses_cr = True
        return layout.write_records(text, records)

    def _scan_at_once(self, block: bytes, ends: Ints, stops: Ints, final: bool) -> None:
        return None  # each word's id must be checked

    def _is_surely_word(self, line: str) -> bool:
        return self._is_word(line, 0, 0)

    def _is_word(self, line: str, words_before: int, width: int) -> bool:
        return line[0] != "#" and not _NOT_A_WORD.match(line.lstrip(" "))

    def _has_only_words(self, sentence: str) -> bool:
        return True  # `parse_columns` has taken out the other lines

    def parse_columns(
        self, data: bytes, sizes: Ints, names: Sequence[str]
    ) -> list[list[Any]] | None:
        sentences = [_LINE_THAT_IS_NO_WORD.sub(b"", one) for one in cut_records(data, sizes)]
        return super().parse_columns(
            b"".join(sentences), np.array(list(map(len, sentences))), names
        )

    def _count_words(self, lines: list[str], start: int, stop: int, words_before: int) -> int:
        for count in range(stop - start):
            if not lines[start + count].startswith(f"{words_before + count + 1}\t"):
                return count
        return stop - start

    def _check(self, line: str, at: int, words_before: int, width: int) -> None:
        super()._check(line, at, words_before, width)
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


def _find_first_word(text: Text, comments: list[str] | None) -> tuple[int, str]:
    """The first line that is surely a word, or else the first that may be one."""
    doubtful = (0, "")
    for number, (line, _) in enumerate(iter_first_lines(text), text.line):
        line = line.rstrip(" \t\r")
        if not line.strip() or line.startswith("-DOCSTART-"):
            continue
        if _METADATA.match(line) if comments is None else line.startswith(tuple(comments)):
            continue
        if line[0] != "#" or comments is not None:
            return number, line
        if not doubtful[0] and ("\t" in line or not line.startswith("# ")):
            doubtful = (number, line)
    return doubtful
