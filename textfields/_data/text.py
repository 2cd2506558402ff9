"""Random access to a file's text: the file itself if it is UTF-8 with LF, or else a decoded copy."""

import codecs
import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from .._io.source import Source, decompress_seekable
from .._io.stream import BLOCK, SIGNATURE_SIZE, Stream
from .._io.text import MAX_RECORD, open_text, too_long
from .._io.text import _undecodable as undecodable
from .index_store import IndexWriter


@dataclasses.dataclass(frozen=True)
class Text:
    """The bytes from `start` to `stop` of a file or its copy, which begin on line `line`."""

    label: str
    read: Callable[[int, int], bytes]
    start: int
    stop: int
    line: int = 1


def prepare(source: Source, encoding: str, writer: IndexWriter) -> Text:
    """The text of `source`. If it needs a copy, that is written to `writer`."""
    with source.opened() as file:
        raw = Stream(file.read)
        start = 3 if raw.peek_line(SIGNATURE_SIZE).startswith(codecs.BOM_UTF8) else 0
        if (stream := open_text(raw, source.label, encoding)) is raw:
            return Text(source.label, source.read_range, start, source.stamp[0])
        line_size = 0
        for block in stream:
            writer.write(block)
            line_size = 0 if b"\n" in block else line_size + len(block)
            if line_size > MAX_RECORD:  # indexing will refuse this line, so the rest is not needed
                break
    return Text(source.label, writer.read, 0, writer.size)


__all__ = ["BLOCK", "MAX_RECORD", "Text", "too_long", "undecodable"]


def plain_reader(source: Source) -> Callable[[int, int], bytes]:
    return source.read_range


@contextlib.contextmanager
def unpacked(source: Source) -> Iterator[tuple[Any, bool]]:
    with source.opened() as file:
        yield (content := decompress_seekable(file)), content is not file
