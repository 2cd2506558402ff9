"""The base class of text formats, and the loop that indexes a file a block at a time."""

import codecs
import dataclasses
import functools
import io
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..._arrays import kernel
from ..._arrays.line_ends import line_ends
from ..._io.source import Source
from ..._io.stream import BLOCK, SIGNATURE_SIZE, Stream
from ..._io.text import MAX_RECORD, decode_text, decode_utf8, open_text, too_long
from ..._utils.errors import DataError
from ..index_store import Spool, read_spool

Ints = NDArray[np.int64]

SWAP_LINE_ENDS = bytes.maketrans(b"\r\n", b"\n\r")


@dataclasses.dataclass(frozen=True)
class Text:
    """The bytes from `start` to `stop` of a file or its copy, which begin on line `line`."""

    label: str
    read: Callable[[int, int], bytes]
    start: int
    stop: int
    line: int = 1
    is_swapped: bool = False  # whether the copy has LF for the file's CR, and CR for its LF


def prepare(
    source: Source,
    encoding: str,
    copy: Spool,
    ends_with_cr: Callable[[Stream], bool] | None = None,
) -> Text:
    """Give random access to `source`: itself if it is UTF-8 with LF, or else what it writes to `copy`.

    A format whose rows can hold line breaks decides with `ends_with_cr` which kind ends a row.
    """
    with io.BufferedReader(source.opened(), BLOCK) as file:
        raw = Stream(file.read)
        start = 3 if raw.peek_line(SIGNATURE_SIZE).startswith(codecs.BOM_UTF8) else 0
        stream = (decode_text if ends_with_cr else open_text)(raw, source.label, encoding)
        is_swapped = ends_with_cr is not None and ends_with_cr(stream)
        if stream is raw and not is_swapped:
            return Text(source.label, source.read_range, start, source.stamp[0])
        line_size = 0
        while block := stream.read(BLOCK):
            block = block.translate(SWAP_LINE_ENDS) if is_swapped else block
            copy.write(block)
            line_size = 0 if b"\n" in block else line_size + len(block)
            if line_size > MAX_RECORD:  # indexing will refuse this line, so the rest is not needed
                break
    return Text(source.label, functools.partial(read_spool, copy), 0, copy.tell(), 1, is_swapped)


class ParseError(Exception):
    """A parse error in line `at` of a block, or record `at` of a fetch. The caller adds the place."""

    def __init__(self, at: int, message: str, hint: str = "") -> None:
        self.at, self.message, self.hint = at, message, hint


class ScanResult(NamedTuple):
    """The first and last line of each record in a block, and how many lines were consumed."""

    first: Ints
    last: Ints
    used: int


@dataclasses.dataclass
class Format(ABC):
    """Finds and parses the records of a text file. A record is the bytes of one row.

    A subclass is a dataclass of plain values that describe one file, such as its delimiter.
    This is its layout. Pickled readers hold the fields by name, so those names can never change.
    """

    too_long_hint: ClassVar[str] = ""
    line = 1  # the number of the first line of the block that `scan` is given

    @functools.cached_property
    def notes(self) -> dict[str, Any]:
        """What indexing has noticed about the file. It is no part of a reader's identity."""
        return {}

    def to_saved(self) -> dict[str, Any]:
        """The layout of a file, as it is kept in indexes and pickled readers.

        A field at its default is left out, so that adding one changes no reader's identity.
        """
        fields = dataclasses.fields(self)
        saved = {f.name: value for f in fields if (value := getattr(self, f.name)) != f.default}
        return saved | ({"notes": self.notes} if self.notes else {})

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        """The format that `to_saved` described."""
        return cls(**{key: value for key, value in saved.items() if key != "notes"})

    @classmethod
    def make_cr_test(cls, options: dict[str, Any]) -> Callable[[Stream], bool] | None:
        """The `ends_with_cr` for `prepare`, if rows can hold line breaks."""
        return None

    @classmethod
    def build_index(cls, text: Text, options: dict[str, Any], records: Spool) -> "Format":
        """Detect the layout of `text`, refuse what is ambiguous, and write its `records`."""
        return cls().write_records(text, records)

    def find_body(self, text: Text, options: dict[str, Any]) -> Text:
        """The part of a file with this layout that holds the records."""
        return text

    @abstractmethod
    def scan(self, block: bytes, ends: Ints, final: bool) -> ScanResult:
        """Find the records in whole lines. Lines that are not consumed start the next block."""

    @abstractmethod
    def parse_rows(self, data: bytes, sizes: Ints) -> list[Any]:
        """Parse records of these sizes, which lie end to end and each finish with LF."""

    def parse_columns(
        self, data: bytes, sizes: Ints, names: Sequence[str]
    ) -> Sequence[Sequence[Any]] | None:
        """Parse only these columns. Return None to have them picked out of whole rows instead."""
        return None

    def write_records(self, text: Text, records: Spool) -> Self:
        """Write the records of `text`, in place of any that were written before."""
        records.truncate(records.seek(0))
        for found in self.find_records(text):
            records.write(found.astype("<i8", copy=False).tobytes())
        return self

    def find_records(self, text: Text) -> Iterator[Ints]:
        """Yield arrays that hold the start, the stop and the line number of each record."""
        start, line, size = text.start, text.line, BLOCK
        while start < text.stop:
            block, ends, final = read_whole_lines(text, start, size, line)
            self.line = line
            try:
                first, last, used = self.scan(block, ends, final)
            except ParseError as error:
                raise DataError(
                    error.message, place=text.label, line=line + error.at, hint=error.hint
                ) from None
            if not used:
                if size > MAX_RECORD:
                    raise too_long(text.label, line, self.too_long_hint)
                size = min(size * 4, MAX_RECORD + 1)
                continue
            edges = np.concatenate([[0], ends]) + start
            yield np.stack([edges[first], edges[last + 1], first + line], axis=1)
            start, line, size = int(edges[used]), line + used, BLOCK


def read_whole_lines(text: Text, start: int, size: int, line: int) -> tuple[bytes, Ints, bool]:
    """Return the valid lines within `size` bytes, their ends, and whether they are the last ones."""
    final = start + size >= text.stop
    block = text.read(start, min(start + size, text.stop))
    if not final:
        block = block[: block.rfind(b"\n") + 1]
    elif block and not block.endswith(b"\n"):
        block += b"\n"
    if not (kernel.native.is_utf8(block) if kernel.ENABLED else block.isascii()):
        decode_utf8(block, text.label, line)  # only to validate it
    return block, line_ends(block), final


def iter_first_lines(text: Text) -> Iterator[tuple[str, int]]:
    """Yield each line without its LF, and the offset past it, for detecting a layout."""
    start, line, size = text.start, text.line, 1 << 12
    while start < text.stop:
        block, ends, _ = read_whole_lines(text, start, size, line)
        if not block and size > MAX_RECORD:
            raise too_long(text.label, line)
        yield from zip(block.decode().split("\n"), (ends + start).tolist(), strict=False)
        start, line = start + len(block), line + len(ends)
        size = min(size * 4, BLOCK if block else MAX_RECORD + 1)


def cut_records(data: bytes, sizes: Ints) -> list[bytes]:
    """Return the bytes of each record."""
    return [data[a:b] for a, b in itertools.pairwise([0, *np.cumsum(sizes).tolist()])]
