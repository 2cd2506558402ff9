"""Reading a vector file: unpack it, detect its format from its content, and call that parser."""

import io
import os
import re
from collections.abc import Callable, Iterable
from typing import Any

from .._io.archives import Member, walk
from .._io.stream import InputFile, Stream, decompress
from .._io.text import convert_cr, detect_encoding, to_utf8
from .._serialization.tensorfile import is_tensorfile
from .._utils.errors import DataError, excerpt, listing, printable, suggestion
from .._utils.progress import progress
from .binary import is_fasttext, read_fasttext
from .builder import BLOCK, ReadOptions
from .contents import VectorsContents
from .text import read_text_format

MAX_LAYERS = 4
MAX_MEMBERS = 10_000

_SAVED = "this is a torch or safetensors file. If save() wrote it, open it with Vectors.load(path)."
_CLUTTER = re.compile(r"(^|/)(__MACOSX/.*|(\._|\.DS_Store|README|LICEN[CS]E)[^/]*)$", re.IGNORECASE)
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


class _CountedFile(io.FileIO):
    advance: Callable[[int], object]

    def readinto(self, buffer: Any) -> int:
        self.advance(count := super().readinto(buffer))
        return count


def read_file(path: str, options: ReadOptions) -> VectorsContents:
    """Read a vector file of any format. Warnings are collected in `options.warnings`."""
    if os.path.isdir(path):
        raise options.error("this is a folder. Give the path of the vector file inside it.")
    with (
        io.BufferedReader(counted := _CountedFile(path)) as raw,
        progress("Reading vectors", os.path.getsize(path) or None, "B") as counted.advance,
    ):
        contents = _unpack(Stream(raw.read), options, options.member, 0, raw)
    if options.is_truncated:
        options.warnings.append(
            f"The file is cut short; kept {len(contents.strings):,} whole row(s)."
        )
    return contents


def _unpack(
    stream: Stream,
    options: ReadOptions,
    wanted: str | None,
    depth: int,
    raw: "io.BufferedReader[Any] | None" = None,
) -> VectorsContents:
    if depth > MAX_LAYERS:
        raise options.error(f"it is packed more than {MAX_LAYERS} times over. Unpack it first.")
    if (inner := decompress(stream, options)) is not stream:
        contents = _unpack(inner, options, wanted, depth + 1)
    elif (members := walk(stream, options, raw)) is not None:
        contents = _unpack_member(members, options, wanted, depth + 1)
    elif wanted is not None:
        raise options.error(f"this is no archive, so it has no {excerpt(wanted)}. Drop member.")
    else:
        contents = _parse(stream, options)
    if depth:
        stream.drain()
    return contents


def _unpack_member(
    members: Iterable[Member], options: ReadOptions, wanted: str | None, depth: int
) -> VectorsContents:
    """Parse the first candidate. A tar has no index, so only its end shows if there are others."""
    archive, names = InputFile(options.label), list[str]()
    if isinstance(members, list):
        _check_choice([member.name for member in members if member.open], archive, wanted)
    outcome: VectorsContents | DataError | None = None
    for count, member in enumerate(members):
        if count == MAX_MEMBERS and not isinstance(members, list):
            raise archive.error(f"the archive holds over {MAX_MEMBERS:,} files. Unpack it first.")
        names += [member.name] if member.open else []
        if member.open and outcome is None and _is_candidate(member.name, wanted):
            options.label = f"{archive.label} ({printable(member.name[:200])})"
            try:
                outcome = _unpack(member.open(), options, None, depth)
            except DataError as error:
                if wanted is not None or options.is_damaged:
                    raise
                outcome = error
    _check_choice(names, archive, wanted)
    if not isinstance(outcome, VectorsContents):
        raise outcome  # type: ignore[misc]
    return outcome


def _is_candidate(name: str, wanted: str | None) -> bool:
    if wanted is None:
        return not _CLUTTER.search(name)
    return name.removeprefix("./") == wanted.removeprefix("./")


def _check_choice(names: list[str], archive: InputFile, wanted: str | None) -> None:
    if any(name.endswith("/data.pkl") for name in names):
        raise archive.error(_SAVED)
    if sum(_is_candidate(name, wanted) for name in names) != 1:
        fix = 'Choose one with Vectors.read(path, member="...").'
        if wanted is not None:
            fix = f"member={excerpt(wanted)} must name exactly one.{suggestion(wanted, names)}"
        raise archive.error(f"the archive holds {listing(names)}. {fix}")


def _parse(stream: Stream, options: ReadOptions) -> VectorsContents:
    head = stream.peek(512)
    if is_fasttext(head):
        return read_fasttext(stream, options)
    if is_tensorfile(head) and head[9:10] == b'"':
        raise options.error(_SAVED)
    # Other encodings are decoded word by word, since the numbers between the words may be binary.
    encoding = detect_encoding(head, options.encoding, may_guess=True)
    if encoding.startswith(("utf-8", "utf-16", "utf-32")):
        stream, options.encoding = to_utf8(stream, encoding, options), "utf-8"
    head = stream.peek(512)
    for start, message in _OTHER_FORMATS.items():
        if re.match(start, head):
            raise options.error(message)
    # A file that was converted from UTF-8 may have kept that byte-order mark too.
    stream = to_utf8(stream, detect_encoding(head, "utf-8"), options)
    return read_text_format(convert_cr(stream, BLOCK), options)
