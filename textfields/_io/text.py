"""Decoding: any text file or pipe as UTF-8 with LF line ends, and in blocks of whole lines."""

import codecs
import contextlib
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from .._utils.errors import DataError
from .stream import SIGNATURE_SIZE, InputFile, Stream, decompress, identify

MAX_RECORD = 32 << 20
CR_SAMPLE = 1 << 16
MIXED_LINE_ENDS = (
    "some lines end with CR and some with LF. Save the file with one kind of line end."
)

_SAMPLE_SIZE = 4096
_INNER_CR = re.compile(rb"\r(?<=[^\n]\r)(?=[^\r\n])")
_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n")
_NOT_TEXT: dict[str | None, tuple[str, str]] = {
    "zip": ("a zip archive or an Excel workbook", "Unpack it, or save it as CSV."),
    "office": ("an Office document", "Save it as CSV or as text."),
    "zstd": ("compressed twice", "Unpack it once."),
    "parquet": ("a Parquet file", "Use read_parquet."),
    "tar": ("a tar archive", "Unpack it."),
    "binary": (
        "binary, or UTF-16 without a byte-order mark",
        'For the latter, pass encoding="utf-16-le" or "utf-16-be".',
    ),
}


def open_text(raw: Stream, label: str, encoding: str) -> Stream:
    """Decompress and decode a data file. Returns `raw` itself, past any BOM, if it needs neither."""
    mixed = too_long(label, 1, f"If it is many rows, {MIXED_LINE_ENDS}")
    return convert_cr(decode_text(raw, label, encoding), MAX_RECORD + 1, mixed)


def decode_text(raw: Stream, label: str, encoding: str) -> Stream:
    """As `open_text`, but the line ends stay as they are."""
    stream = decompress(raw, file := InputFile(label))
    head = raw.peek_line(SIGNATURE_SIZE) if stream is raw else stream.peek(_SAMPLE_SIZE)
    encoding = detect_encoding(head, encoding)
    if not encoding.startswith(("utf-16", "utf-32")) and (found := _NOT_TEXT.get(identify(head))):
        raise DataError(f"{label} is {found[0]}.", hint=found[1])
    return to_utf8(stream, encoding, file)


def detect_encoding(head: bytes, given: str, may_guess: bool = False) -> str:
    """The encoding that a byte-order mark names, or else `given`.

    With `may_guess`, UTF-16 and UTF-32 need no mark if they start with a Latin character.
    """
    found = json.detect_encoding(head[:4])
    has_mark = found in ("utf-8-sig", "utf-16", "utf-32")
    return found if has_mark or (may_guess and given == "utf-8") else given


def to_utf8(stream: Stream, encoding: str, file: InputFile) -> Stream:
    """`stream` in UTF-8. One that is said to be UTF-8 is returned itself, unchecked, past its mark."""
    if encoding == "utf-8-sig":
        stream.read(len(codecs.BOM_UTF8))
    elif encoding != "utf-8":
        blocks = filter(None, _decode_blocks(stream, encoding, file))
        return Stream(lambda _: next(blocks, b""))
    return stream


def convert_cr(stream: Stream, size: int, on_lf: DataError | None = None) -> Stream:
    """Turn CR into LF if the first `size` bytes have CR and no LF. A later LF raises `on_lf`."""
    head = stream.peek_line(size)[:size]
    if b"\n" in head or b"\r" not in head:
        return stream

    def pull(size: int) -> bytes:
        if b"\n" in (block := stream.read_available(size)) and on_lf:
            raise on_lf
        return block.replace(b"\r", b"\n")

    return Stream(pull)


def is_divided_by_cr(head: bytes) -> bool:
    """Whether CR, at the top of a file that has LF, is too common to be a stray character."""
    return len(_INNER_CR.findall(head, 0, CR_SAMPLE)) >= max(head.count(b"\n", 0, CR_SAMPLE), 1)


def refuse_lfs_pointer(head: bytes, label: str) -> None:
    """Raise for the stub that Git leaves in place of a large file that it has not fetched."""
    if _LFS_POINTER.match(head):
        raise DataError(f"{label} is a Git LFS pointer. Fetch the file itself with: git lfs pull")


def line_blocks(
    blocks: Iterable[bytes], max_line: int, make_error: Callable[[], DataError]
) -> Iterator[bytes]:
    """Regroup `blocks` so that each ends with LF. The last is what follows the final LF."""
    pending = bytearray()
    for block in blocks:
        end = block.rfind(b"\n") + 1
        if len(pending) + (block.find(b"\n") if end else len(block)) > max_line:
            raise make_error()
        if end:
            yield b"".join((pending, memoryview(block)[:end]))
            pending.clear()
        pending += block[end:]
    yield bytes(pending)


def decode_utf8(block: bytes, label: str, line: int) -> str:
    """Decode a block that begins on `line`, or raise an error that names the bad line."""
    try:
        return block.decode()
    except UnicodeDecodeError as error:
        raise _undecodable(
            label, line + block.count(b"\n", 0, error.start), "UTF-8", error
        ) from None


def too_long(label: str, line: int, hint: str = "") -> DataError:
    """The error for a row that is longer than `MAX_RECORD`."""
    return DataError(
        f"this row is longer than {MAX_RECORD >> 20} MiB, the limit.",
        place=label,
        line=line,
        hint=hint or "Look for an unclosed quote or missing line ends, or divide the row.",
    )


def _undecodable(label: str, line: int, encoding: str, error: UnicodeError) -> DataError:
    found = error.object[error.start : error.end] if isinstance(error, UnicodeDecodeError) else b""
    return DataError(
        f"the bytes {f'{found[:8]!r} ' if found else ''}are not valid {encoding}.",
        place=label,
        line=line,
        hint='Save the file as UTF-8, or name its encoding, such as encoding="cp1252" for Western '
        "Windows text.",
    )


def _decode_blocks(stream: Stream, encoding: str, file: InputFile) -> Iterator[bytes]:
    """Python's decoder does the work. This counts lines, so that an error can name one."""
    decoder, ends = codecs.getincrementaldecoder(encoding)(), np.zeros(2, np.int64)
    for block in itertools.chain(stream, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            with contextlib.suppress(UnicodeError):
                decoder.errors = "replace"
                ends += list(map(decoder.decode(block).partition("\ufffd")[0].count, "\n\r"))
            line = 1 + int(ends[0] or ends[1])  # lines end in CR only if the file has no LF
            if block:
                raise _undecodable(file.label, line, encoding, error) from None
            return file.report_truncated(
                f"it ends inside a character of {encoding}", f"line {line}"
            )
        ends += text.count("\n"), 0 if ends[0] else text.count("\r")
        yield text.encode("utf-8", "surrogatepass")
