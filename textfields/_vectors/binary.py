"""word2vec's binary format: each word, a space, its float32 numbers, and perhaps a line end."""

from collections.abc import Iterator

import numpy as np

from .._io.stream import Stream
from .._utils.errors import excerpt
from .builder import BLOCK, NOT_FINITE, ReadOptions, VectorsBuilder, first_not_finite
from .contents import VectorsContents

MAX_WORD = 1 << 16

_MISALIGNED_HINT = "Is the file damaged, its header wrong, or does a word before this hold a space?"


def read_binary(stream: Stream, count: int, dim: int, options: ReadOptions) -> VectorsContents:
    """Read the rows that follow the header."""
    builder, done = VectorsBuilder(options), 0
    for words, bodies in read_records(stream, count, b" ", 4 * dim, options):
        words = [word.removeprefix(b"\n") for word in words]
        if _is_garbled(b"".join(words)):
            place = next(place for place, word in enumerate(words) if _is_garbled(word))
            raise options.error(
                f"{excerpt(words[place])} is not a word. {_MISALIGNED_HINT}",
                f"row {done + place + 1:,}",
            )
        places = builder.choose(words)
        content = b"".join([bodies[place] for place in places])
        rows = np.frombuffer(content, "<f4").reshape(-1, dim)
        if (bad := first_not_finite(rows)) is not None:
            raise options.error(
                f"the vector of {excerpt(words[places[bad]])} {NOT_FINITE}. {_MISALIGNED_HINT}",
                f"row {done + places[bad] + 1:,}",
            )
        builder.append(rows)
        done += len(words)
    if done < count:
        options.report_truncated(
            f"the header promises {count:,} rows, but {done:,} follow", f"row {done + 1:,}"
        )
    elif stream.read(BLOCK).strip():
        raise options.error(
            f"more follows the {count:,} rows that the header promises. {_MISALIGNED_HINT}"
        )
    return builder.contents(dim)


def read_records(
    stream: Stream, count: int, mark: bytes, width: int, options: ReadOptions
) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """Up to `count` records, a block at a time. Each is a word, `mark`, and `width` bytes."""
    while count:
        block, start = stream.read(BLOCK + width), 0
        words, bodies = [], []
        for _ in range(count):
            end = block.find(mark, start, start + MAX_WORD + 1)
            if end < 0 and len(block) - start > MAX_WORD:
                raise options.error(f"a word has over {MAX_WORD:,} bytes. Is the file damaged?")
            if end < 0 or end + 1 + width > len(block):
                break
            words.append(block[start:end])
            start = end + 1 + width
            bodies.append(block[end + 1 : start])
        stream.unread(block[start:])
        if not words:
            return
        count -= len(words)
        yield words, bodies


def _is_garbled(word: bytes) -> bool:
    return b"\n" in word or b"\0" in word
