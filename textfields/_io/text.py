"""Decoding: any text file or pipe as UTF-8 with LF line ends, and in blocks of whole lines."""

import codecs
import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator

from .._utils.errors import DataError
from .stream import SIGNATURE_SIZE, InputFile, Stream, decompress, identify

MAX_RECORD = 32 << 20
MIXED_LINE_ENDS = (
    "some lines end with CR and some with LF. Save the file with one kind of line end."
)

_SAMPLE_SIZE = 4096
_NOT_TEXT: dict[str | None, tuple[str, str]] = {
    "zip": ("a zip archive or an Excel workbook", "Unpack it, or save it as CSV."),
    "office": ("an Office document", "Save it as CSV or as text."),
    "zstd": ("compressed twice", "Unpack it once."),
    "parquet": ("a Parquet file", "Use read_parquet."),
    "tar": ("a tar archive", "Unpack it."),
}
_BOMS = {  # UTF-32 first, since its byte-order mark begins with that of UTF-16
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


def open_text(raw: Stream, label: str, encoding: str) -> Stream:
    """Decompress and decode a data file. Returns `raw` itself, past any BOM, if it needs neither."""
    return convert_cr(decode_text(raw, label, encoding), MAX_RECORD + 1, _mixed_line_ends(label))


def decode_text(raw: Stream, label: str, encoding: str) -> Stream:
    """As `open_text`, but the line ends stay as they are."""
    file = InputFile(label)
    stream = decompress(raw, file)
    head = raw.peek_line(SIGNATURE_SIZE) if stream is raw else stream.peek(_SAMPLE_SIZE)
    encoding, sample = skip_bom(stream) or encoding, head[:_SAMPLE_SIZE]
    if (kind := identify(head)) in _NOT_TEXT:
        what, hint = _NOT_TEXT[kind]
        raise DataError(f"{label} is {what}.", hint=hint)
    if sample.count(0) > max(1, len(sample) // 8) and not encoding.startswith(("utf-16", "utf-32")):
        raise DataError(
            "the file is full of NUL bytes, so it is binary, or UTF-16 without a byte-order mark.",
            place=label,
            line=1,
            hint='For the latter, pass encoding="utf-16-le" or "utf-16-be".',
        )
    return to_utf8(stream, encoding, file)


def skip_bom(stream: Stream) -> str | None:
    """Read past a byte-order mark, and return the encoding that it names."""
    head = stream.peek_line(SIGNATURE_SIZE)
    return _BOMS.get(stream.read(next((len(bom) for bom in _BOMS if head.startswith(bom)), 0)))


def to_utf8(stream: Stream, encoding: str, file: InputFile) -> Stream:
    """Transcode to UTF-8. A stream that is said to be UTF-8 is returned as it is, unchecked."""
    if encoding == "utf-8":
        return stream
    blocks = filter(None, _transcode(stream, encoding, file))
    return Stream(lambda _: next(blocks, b""))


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
        line += block.count(b"\n", 0, error.start)
        raise _undecodable(label, line, "UTF-8", block[error.start : error.end]) from None


def too_long(label: str, line: int, hint: str = "") -> DataError:
    """The error for a row that is longer than `MAX_RECORD`."""
    return DataError(
        f"this row is longer than {MAX_RECORD >> 20} MiB, the limit.",
        place=label,
        line=line,
        hint=hint or "Look for an unclosed quote or missing line ends, or divide the row.",
    )


def _mixed_line_ends(label: str) -> DataError:
    return too_long(label, 1, f"If it is many rows, {MIXED_LINE_ENDS}")


def _undecodable(label: str, line: int, encoding: str, found: bytes) -> DataError:
    return DataError(
        f"the bytes {found[:8]!r} are not valid {encoding}.",
        place=label,
        line=line,
        hint='Save the file as UTF-8, or name its encoding, such as encoding="cp1252" for Western '
        "Windows text.",
    )


def _transcode(stream: Stream, encoding: str, file: InputFile) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()
    lf_count = cr_count = 0  # lines end in CR only if the file has no LF
    for block in itertools.chain(stream, [b""]):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            before, found = "", block
            if isinstance(error, UnicodeDecodeError):
                found = error.object[error.start : error.end]
                with contextlib.suppress(UnicodeError):
                    before = error.object[: error.start].decode(encoding)
            line = 1 + (lf_count + before.count("\n") or cr_count + before.count("\r"))
            if block:
                raise _undecodable(file.label, line, encoding, found) from None
            cause = f"the bytes {found[:8]!r} are not valid {encoding}, but only start a character"
            return file.report_truncated(cause, f"line {line}")
        lf_count += text.count("\n")
        cr_count += 0 if lf_count else text.count("\r")
        yield text.encode("utf-8", "surrogatepass")
