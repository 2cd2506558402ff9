"""The binary formats.

word2vec: each word, a space, its float32 numbers, and perhaps a line end.
fastText's .bin: settings, a dictionary, then a row for each word and for each n-gram bucket.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._arrays.strings import to_bytes
from .._io.stream import Stream
from .._utils.errors import excerpt
from .builder import BLOCK, MAX_DIM, NOT_FINITE, ReadOptions, VectorsBuilder, first_not_finite
from .contents import VectorsContents
from .ngrams import MAX_LENGTH, NGrams, add_rows, buckets

MAX_WORD = 1 << 16

_MISALIGNED_HINT = "Is the file damaged, its header wrong, or does a word before this hold a space?"
_MAGIC = struct.pack("<i", 793712314)
_SETTINGS = "<i20x5i12x3i8x"  # the fields of _Settings, among others that only training needs
_SUPERVISED = 3
_TRUNCATED = (
    "the model ends too soon, and a partial model has no usable vectors. Was the download cut "
    "short? Download the file again."
)


class _Settings(NamedTuple):
    dim: int
    loss: int
    model: int
    buckets: int
    shortest: int
    longest: int
    entries: int
    words: int
    labels: int

    def are_valid(self) -> bool:
        return (
            min(self) >= 0
            and 1 <= self.loss <= 4
            and 1 <= self.model <= 3
            and self.entries == self.words + self.labels
        )


def is_fasttext(head: bytes) -> bool:
    """Whether a file that starts with `head` is a fastText model. The oldest have no magic number."""
    if head.startswith(_MAGIC) or len(head) < struct.calcsize(_SETTINGS):
        return head.startswith(_MAGIC)
    settings = _Settings(*struct.unpack_from(_SETTINGS, head))
    return settings.are_valid() and 1 <= settings.dim <= MAX_DIM


def read_fasttext(stream: Stream, options: ReadOptions) -> VectorsContents:
    """Each word's vector, which is the mean of its own row and those of its n-grams."""
    settings, version = _read_settings(stream, options)
    builder, words = VectorsBuilder(options), list[bytes]()
    places, done = list[int](), 0
    pruned = _unpack(stream, "<q", options)[0] if version else -1
    for entries, _ in _read_records(stream, settings.entries, b"\0", 9, options):
        chosen = builder.choose(entries[: max(settings.words - done, 0)])  # labels come last
        words += [entries[place] for place in chosen]
        places += [done + place for place in chosen]
        done += len(entries)
    if done < settings.entries:
        raise options.error(_TRUNCATED)
    if pruned >= 0 or (version and _unpack(stream, "?", options)[0]):
        raise options.error("this is a quantized model (.ftz). Use the .bin that it was made from.")
    if _unpack(stream, "<2q", options) != (settings.words + settings.buckets, settings.dim):
        raise options.error("the model's matrix does not fit its dictionary. Fetch the file again.")
    if options.wanted is not None:
        return _read_for_vocab(stream, settings, builder, words, places, options)
    matrix = _read_rows(stream, settings.words, settings.dim, options)
    matrix = matrix if len(places) == len(matrix) else matrix[places]
    if not settings.longest:
        return VectorsContents(builder.strings(), matrix)
    rows = _read_rows(stream, settings.buckets, settings.dim, options)
    ngrams = NGrams(rows, settings.shortest, settings.longest)
    ngrams.fill(matrix, words, has_own=True)
    return VectorsContents(
        builder.strings(), matrix, ngrams if options.encoding == "utf-8" else None
    )


def _read_settings(stream: Stream, options: ReadOptions) -> tuple[_Settings, int]:
    version = _unpack(stream, "<4xi", options)[0] if stream.peek(4) == _MAGIC else 0
    if version not in (0, 11, 12):
        raise options.error(
            f"this is fastText's format {version}; the last known is 12. Use its .vec."
        )
    settings = _Settings(*_unpack(stream, _SETTINGS, options))
    if not settings.are_valid():
        raise options.error("the model's settings are not valid. Fetch the file again.")
    options.check_dim(settings.dim)
    if not settings.buckets or (version < 12 and settings.model == _SUPERVISED):
        settings = settings._replace(longest=0)  # classifiers had no n-grams before format 12
    if max(settings.shortest, settings.longest) > MAX_LENGTH:
        raise options.error(
            f"n-grams can have at most {MAX_LENGTH} characters. Use the model's .vec."
        )
    return settings, version


def _read_for_vocab(
    stream: Stream,
    settings: _Settings,
    builder: VectorsBuilder,
    words: list[bytes],
    places: Sequence[int],
    options: ReadOptions,
) -> VectorsContents:
    """Sum each wanted word's rows while reading, so that the bucket matrix is never in memory."""
    unseen = [
        to_bytes(token)
        for token in (options.ngram_words if options.encoding == "utf-8" else ())
        if to_bytes(token) not in builder.words
        and not (options.lower_fallback and to_bytes(token.lower()) in builder.words)
    ]
    owners, rows = buckets(
        words + unseen, settings.shortest, settings.longest, max(settings.buckets, 1)
    )
    owners = np.concatenate([np.arange(len(words)), owners])
    rows = np.concatenate([np.array(places, np.int64), rows + settings.words])
    order = np.argsort(rows, kind="stable")
    rows, (present, owners) = rows[order], np.unique(owners[order], return_inverse=True)
    builder.words |= dict.fromkeys(unseen[i - len(words)] for i in present[len(words) :].tolist())
    sums, done = np.zeros((len(present), settings.dim)), 0
    for block in _read_blocks(stream, settings.words + settings.buckets, settings.dim, options):
        span = slice(*np.searchsorted(rows, [done, done + len(block)]))
        add_rows(sums, owners[span], block, rows[span] - done)
        done += len(block)
    sums /= np.bincount(owners, minlength=len(sums))[:, None]
    return VectorsContents(builder.strings(), sums.astype(np.float32))


def _read_rows(stream: Stream, count: int, dim: int, options: ReadOptions) -> NDArray[np.float32]:
    content = bytearray()
    for block in _read_blocks(stream, count, dim, options):
        content += block.astype(np.float32, copy=False).data
    return np.frombuffer(content, np.float32).reshape(-1, dim)


def _read_blocks(
    stream: Stream, count: int, dim: int, options: ReadOptions
) -> Iterator[NDArray[np.float32]]:
    step = BLOCK // (4 * dim)
    for start in range(0, count, step):
        content = _read_exactly(stream, min(step, count - start) * 4 * dim, options)
        block = np.frombuffer(content, "<f4").reshape(-1, dim)
        if first_not_finite(block) is not None:
            raise options.error(f"the model {NOT_FINITE}. Fetch it again, or train it again.")
        yield block


def _unpack(stream: Stream, form: str, options: ReadOptions) -> tuple[Any, ...]:
    return struct.unpack(form, _read_exactly(stream, struct.calcsize(form), options))


def _read_exactly(stream: Stream, size: int, options: ReadOptions) -> bytes:
    if len(content := stream.read(size)) < size:
        raise options.error(_TRUNCATED)
    return content


def read_word2vec(stream: Stream, count: int, dim: int, options: ReadOptions) -> VectorsContents:
    """Read the rows that follow the text header of a binary word2vec file."""
    builder, done = VectorsBuilder(options), 0
    for words, bodies in _read_records(stream, count, b" ", 4 * dim, options):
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


def _read_records(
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
