"""Reading a vector file: detect its format from its content, and call that format's parser."""

import re

from .._io.archives import SAVED, read_unpacked
from .._io.stream import Stream
from .._io.text import convert_cr, skip_bom, to_utf8
from .._serialization.tensorfile import is_tensorfile
from .binary import is_fasttext, read_fasttext
from .builder import BLOCK, ReadOptions
from .contents import VectorsContents
from .text import read_text_format

_OTHER_FORMATS = {
    rb"(?is)\s*(<!doctype html|<\?xml |<html[^>]*>(?!\s+[-+.\d]))": (
        "this is a web page, not vectors. The download went wrong: fetch the file itself."
    ),
    rb"version https://git-lfs": "this is a Git LFS pointer. Fetch the file with: git lfs pull",
    rb"\x80[\2-\5]": (
        "this is a pickle, which could run code. If gensim saved it, write it out there with "
        "save_word2vec_format."
    ),
    rb"\x93NUMPY": "this is a NumPy array, with no words. Use Vectors(tokens, numpy.load(path)).",
    rb"7z\xbc\xaf|Rar!\x1a": "7z and rar are not read. Unpack it first.",
}
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


def read_file(path: str, options: ReadOptions) -> VectorsContents:
    """Read a vector file of any format. Warnings are collected in `options.warnings`."""
    contents = read_unpacked(path, options, options.member, lambda stream: _parse(stream, options))
    if options.is_truncated:
        options.warnings.append(
            f"The file is cut short; kept {len(contents.strings):,} whole row(s)."
        )
    return contents


def _parse(stream: Stream, options: ReadOptions) -> VectorsContents:
    head = stream.peek(512)
    if is_fasttext(head):
        return read_fasttext(stream, options)
    if is_tensorfile(head) and head[9:10] == b'"':
        raise options.error(SAVED)
    # Other encodings are decoded word by word, since the numbers between the words may be binary.
    if unicode := skip_bom(stream) or _guess_wide_encoding(head):
        stream, options.encoding = to_utf8(stream, unicode, options), "utf-8"
        if unicode in _WIDE:
            skip_bom(stream)  # a file that was converted from UTF-8 may have kept that mark too
    elif options.encoding.startswith(("utf-16", "utf-32")):
        raise options.error(f"it is not in {options.encoding}. Drop encoding.")
    for start, message in _OTHER_FORMATS.items():
        if re.match(start, stream.peek(512)):
            raise options.error(message)
    return read_text_format(convert_cr(stream, BLOCK), options)


def _guess_wide_encoding(head: bytes) -> str | None:
    """Recognize UTF-16 or UTF-32 without a byte-order mark, by how the digits are written."""
    if b"\0" not in head or re.match(rb"\s*\d+[ \t]+\d+\s", head):  # binary word2vec
        return None
    for encoding in _WIDE:
        text = head.decode(encoding, "replace")
        if "\0" not in text and 2 * sum(c.isascii() for c in text) > len(text):
            return encoding
    return None
