"""Any text file as UTF-8 with LF line ends: the file itself if it is that, or else a copy."""

import codecs
import contextlib
import dataclasses
import importlib
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

from .._io.source import Source
from .._utils.errors import DataError
from .index_store import IndexWriter

BLOCK = 1 << 18
MAX_RECORD = 32 << 20

PACKINGS = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "lzma": re.compile(rb"\xfd7zXZ\x00"),
}
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "an Office document. Save it as CSV or as text",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it; gz, bz2 and xz are read as they are",
    rb"PAR1\x15": "a Parquet file. Use read_parquet",
    rb"(?s).{257}ustar(\x0000|  \x00)": "a tar archive. Unpack it",
}
_MARKS = {  # UTF-32 first, since its mark begins with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


@dataclasses.dataclass(frozen=True)
class Text:
    """The bytes from `start` to `stop` of a file or its copy, which begin on line `line`."""

    label: str
    read: Callable[[int, int], bytes]
    start: int
    stop: int
    line: int = 1


def undecodable(label: str, line: int, encoding: str, found: bytes) -> DataError:
    """The error for bytes that mean nothing in the file's supposed encoding."""
    return DataError(
        f"{label}, line {line}: the bytes {found[:8]!r} are not valid {encoding}. Save the file "
        'as UTF-8, or name its encoding, such as encoding="cp1252" for Western Windows text.'
    )


def too_long(label: str, line: int) -> DataError:
    """The error for a record past the limit."""
    return DataError(
        f"{label}, line {line}: this row is longer than {MAX_RECORD >> 20} MiB, the limit. "
        "Look for an unclosed quote or missing line ends, or divide the row."
    )


@contextlib.contextmanager
def unpacked(source: Source) -> Iterator[tuple[BinaryIO, bool]]:
    """The file's content, and whether it was compressed, which goes by its first bytes."""
    with source.opened() as file:
        head = file.read(16)
        file.seek(0)
        for module, magic in PACKINGS.items():
            if magic.match(head):
                with importlib.import_module(module).open(file, "rb") as content:
                    yield content, True
                return
        yield file, False


def prepare(source: Source, encoding: str, draft: IndexWriter) -> Text:
    """The text of `source`. If it needs a copy, that is written to `draft`."""
    with unpacked(source) as (file, packed):
        raw = read_blocks(file, source.label)
        blocks, mark, encoding = as_utf8(next(raw, b""), raw, encoding, source.label)
        ahead = through_first_line(blocks)
        only_cr = not any(b"\n" in block for block in ahead) and any(b"\r" in b for b in ahead)
        if not (packed or only_cr or encoding != "utf-8"):
            return Text(source.label, plain_reader(source), len(mark), source.stamp[0])
        run = 0
        for block in itertools.chain(ahead, blocks):
            if only_cr and b"\n" in block:
                raise too_long(source.label, 1)
            block = block.replace(b"\r", b"\n") if only_cr else block
            draft.write(block)
            run = 0 if b"\n" in block else run + len(block)
            if run > MAX_RECORD:  # indexing will refuse this line, so the rest is not needed
                break
    return Text(source.label, draft.read, 0, draft.size)


def plain_reader(source: Source) -> Callable[[int, int], bytes]:
    """A function from a start and a stop to the file's own bytes."""
    return lambda start, stop: source.read([[start, stop]])[0]


def read_blocks(file: BinaryIO, label: str) -> Iterator[bytes]:
    damage: tuple[type[Exception], ...] = (OSError, EOFError, zlib.error)
    with contextlib.suppress(ImportError):  # some Pythons are built without lzma
        damage += (importlib.import_module("lzma").LZMAError,)
    try:
        while block := file.read(BLOCK):
            yield block
    except damage as error:
        raise DataError(
            f"{label} is damaged or cut short ({error}). Download or copy it again."
        ) from None


def as_utf8(
    head: bytes, rest: Iterator[bytes], encoding: str, label: str
) -> tuple[Iterator[bytes], bytes, str]:
    """The blocks after any byte-order mark, as UTF-8; that mark; and the encoding they were in."""
    mark = next((mark for mark in _MARKS if head.startswith(mark)), b"")
    encoding = _MARKS.get(mark, encoding)
    _check_is_text(head, label, encoding)
    blocks: Iterator[bytes] = itertools.chain([head[len(mark) :]], rest)
    if encoding != "utf-8":
        blocks = _transcoded(blocks, encoding, label)
    return blocks, mark, encoding


def _check_is_text(head: bytes, label: str, encoding: str) -> None:
    for magic, what in _NOT_TEXT.items():
        if re.match(magic, head):
            raise DataError(f"{label} is {what}.")
    start = head[:4096]
    if start.count(0) > max(1, len(start) // 8) and not encoding.startswith(("utf-16", "utf-32")):
        raise DataError(
            f"{label}, line 1: the file is full of NUL bytes, so it is binary, or UTF-16 without a "
            'byte-order mark. For the latter, pass encoding="utf-16-le" or "utf-16-be".'
        )


def _transcoded(blocks: Iterator[bytes], encoding: str, label: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    feeds = returns = 0
    for block in itertools.chain(filter(None, blocks), [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            before, found = "", block
            if isinstance(error, UnicodeDecodeError):
                found = error.object[error.start : error.end]
                with contextlib.suppress(UnicodeError):
                    before = error.object[: error.start].decode(encoding)
            line = 1 + (feeds + before.count("\n") or returns + before.count("\r"))
            raise undecodable(label, line, encoding, found) from None
        feeds += text.count("\n")
        returns += 0 if feeds else text.count("\r")
        yield text.encode("utf-8", "surrogatepass")


def through_first_line(blocks: Iterator[bytes]) -> list[bytes]:
    taken, size = [], 0
    for block in blocks:
        taken.append(block)
        size += len(block)
        if b"\n" in block or size > MAX_RECORD:
            break
    return taken
