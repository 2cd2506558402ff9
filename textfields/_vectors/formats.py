"""Telling formats apart by their content."""

import codecs
import re
from collections.abc import Callable

from .._serialization.tensorfile import is_tensorfile
from .binary import read_binary
from .builder import Contents
from .fasttext import is_fasttext, read_fasttext
from .layout import read_layout
from .read_options import BLOCK, ReadOptions
from .streams import SAVED, Stream, read_inside
from .text import read_text

_FOREIGN = {
    rb"(?is)\s*(<!doctype html|<\?xml |<html[^>]*>(?!\s+[-+.\d]))": (
        "this is a web page, not vectors. The download went wrong: fetch the file itself."
    ),
    rb"version https://git-lfs": "this is a Git LFS pointer. Fetch the file with: git lfs pull",
    rb"\x80[\2-\5]": (
        "this is a pickle, which could run code. If gensim saved it, write it out there with "
        "save_word2vec_format."
    ),
    rb"\x93NUMPY": "this is a NumPy array, with no words. Use Vectors(tokens, numpy.load(path)).",
    rb"\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a": "zstd, 7z and rar are not read. Unpack it first.",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def read_file(path: str, job: ReadOptions) -> Contents:
    """What a vector file of any format holds. Remarks on it are left in `job`."""
    contents = read_inside(path, job, lambda stream: _parse(stream, job))
    if job.is_cut:
        job.remarks.append(f"The file is cut short; kept {len(contents.strings):,} whole row(s).")
    return contents


def _parse(stream: Stream, job: ReadOptions) -> Contents:
    head = stream.peek(512)
    if is_fasttext(head):
        return read_fasttext(stream, job)
    if is_tensorfile(head) and head[9:10] == b'"':
        raise job.error(SAVED)
    if wide := _wide_encoding(head):
        stream, job.encoding = Stream(_recoded(stream, wide, job)), "utf-8"
    elif job.encoding.startswith(("utf-16", "utf-32")):
        raise job.error(f"it is not in {job.encoding}. Drop encoding.")
    if stream.peek(3) == codecs.BOM_UTF8:
        stream.read(3)
        job.encoding = "utf-8"
    head = stream.peek(BLOCK)
    for start, message in _FOREIGN.items():
        if re.match(start, head[:512]):
            raise job.error(message)
    if b"\n" not in head and b"\r" in head:
        inner = stream
        stream = Stream(lambda size: inner.read(size).replace(b"\r", b"\n"))
    layout = read_layout(stream, job)
    if layout.is_binary:
        return read_binary(stream, layout.rows or 0, layout.dim, job)
    return read_text(stream, layout, job)


def _wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, by the byte order mark, or else by how the digits are written."""
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if b"\0" not in head or re.match(rb"\s*\d+[ \t]+\d+\s", head):  # binary word2vec
        return None
    for encoding in _WIDE:
        text = head.decode(encoding, "replace")
        if "\0" not in text and 2 * sum(c.isascii() for c in text) > len(text):
            return encoding
    return None


def _recoded(stream: Stream, encoding: str, job: ReadOptions) -> Callable[[int], bytes]:
    decoder = codecs.getincrementaldecoder(encoding)()

    def pull(_: int) -> bytes:
        piece = stream.read(BLOCK)
        try:
            text = decoder.decode(piece)
        except UnicodeError as error:
            raise job.error(f"it is not valid {encoding}. Save it as UTF-8.") from error
        if not piece and decoder.getstate()[0]:
            job.cut("it ends in the middle of a character")
        return text.encode() or (pull(0) if piece else b"")

    return pull
