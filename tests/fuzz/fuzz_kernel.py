"""The C kernel against its twin in Python: the same results, or the same errors."""

import contextlib

import numpy as np
import pyarrow as pa
from inputs import Choices

import textfields as tf
from textfields._arrays import kernel, ragged
from textfields._arrays.arrangement import Arranger, Template
from textfields._arrays.line_ends import line_ends
from textfields._arrays.strings import Strings, read_arrow
from textfields._arrays.tables import TokenCounts, find_distinct
from textfields._arrays.vector_lines import parse_lines
from textfields._data.formats.base import ParseError
from textfields._data.formats.csv import Delimited
from textfields._data.formats.lines import JsonLines

SIDES = ["right", "left"]
TRANSFORMS = [
    tf.Step("stop_words", words=["a", "", "a a", "#<a", "é"]),
    tf.Step("word_ngrams", min_n=1, max_n=3),
    tf.Step("char_ngrams", min_n=1, max_n=4),
    tf.Step("char_ngrams", min_n=5, max_n=6, keep_tokens=False),
    tf.Step("lower"),
]


def exactly(*arrays):
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]


def texts(choices):
    tokenize, flags = choices.pick([*kernel.TOKENIZERS, None]), choices.below(16)
    options = {
        "transform": [choices.pick(TRANSFORMS) for _ in range(choices.below(4))],
        "hash_buckets": choices.pick([0, 7, 2**30]),
        "max_length": choices.pick([None, 1, 2, 9]),
    }
    content = choices.rest()
    try:
        text = content.decode(errors="surrogatepass")
    except UnicodeError:
        text = content.decode(errors="surrogateescape" if flags & 1 else "ignore")
    rows = [row if tokenize else row.split(" ") for row in text.split("|")]
    marked = {"eos_token": "a", "truncation_side": "left", "padding_side": "left"}
    field = tf.Field(tokenize, lower=bool(flags & 2), **options, **(marked if flags & 4 else {}))
    field.build_vocab(rows[::2], rows[:1], **({"min_freq": 2, "max_size": 5} if flags & 8 else {}))
    vocab = field.vocab
    return vocab.itos, dict(vocab.counts), exactly(*field.process(rows, return_tensors="np"))


def columns(choices):
    """Any bytes as sliced, chunked and null Arrow arrays, and straight into the kernel."""
    options = {
        "tokenize": choices.pick(list(kernel.TOKENIZERS)),
        "lower": bool(choices.below(2)),
        "transform": [choices.pick(TRANSFORMS) for _ in range(choices.below(2))],
        "max_length": choices.pick([None, 1, 2, 9]),
        "truncation_side": choices.pick(SIDES),
    }
    binary, text = choices.pick(
        [(pa.binary(), pa.string()), (pa.large_binary(), pa.large_string())]
    )
    spans = [(choices.below(4), 1 + choices.below(8)) for _ in range(1 + choices.below(3))]
    cells = choices.rest().split(b"|")
    whole = pa.array([None if cell == b"?" else cell for cell in cells], binary).view(text)
    raw = Strings(b"".join(cells), ragged.offsets_from(list(map(len, cells))))

    def encode(read):
        field, tally = tf.Field(**options), TokenCounts()
        tally.numbered = []
        try:
            field.learn(field.tally(column := read(), tally), min_freq=2)
        except (UnicodeDecodeError, tf.DataError) as error:
            return repr(error)
        ids, (numbered,) = field.to_ragged(column), tally.numbered
        final = field._table.translate(tally, -1)[numbered.values]
        labels, *numbers = find_distinct(column)
        return (
            list(labels),
            exactly(*numbers),
            list(column),
            list(tally.list_tokens()[0]),
            exactly(ids.values, ids.offsets, final),
        )

    arrays = [whole.slice(min(start, len(whole)), count) for start, count in spans]
    assert kernel.native.is_utf8(raw.blob) == (
        raw.blob.decode(errors="ignore").encode() == raw.blob
    )
    return encode(lambda: read_arrow(arrays)), encode(lambda: raw)


def moves(choices):
    template = Template().with_bos_eos(*(choices.pick([None, -100, 7]) for _ in range(2)))
    arranger = Arranger(template, choices.pick([None, 2, 3, 50, 2**62]), choices.pick(SIDES))
    layout = choices.below(9), 1 + choices.below(9), choices.pick(SIDES), bool(choices.below(2))
    picks = np.array(list(choices.take(choices.below(16))), np.int64)
    source = tf.Ragged.from_rows(choices.rest().split(b"|")[:64], "int32")
    picks %= len(source)
    wide = tf.Ragged(np.repeat(source.values[:, None], 3, 1).astype("float16"), source.offsets)
    framed = arranger.apply(ragged.gather(source, picks))
    padded = framed.pad(-100, "int64", ragged.Layout(*layout))
    return exactly(*padded, *ragged.gather(wide, picks).pad(0))


def lines(choices):
    return exactly(line_ends(choices.rest()))


def numbers(choices):
    dim = 1 + choices.below(4)
    parsed = parse_lines(choices.rest(), dim)
    return parsed and (parsed[0], exactly(parsed[1]))


def records(choices):
    """Columns of the records that indexing accepts."""
    csv = Delimited(["a", "b"], 2, ",", bool(choices.below(2)), 0, False)
    layout, names = choices.pick([csv, JsonLines()]), choices.pick([["a"], ["b", "a"]])
    block = choices.rest().decode(errors="ignore").encode() + b"\n"
    kernel.native.csv_columns(block, 2, b",", True, b"\1\0")  # on any others, it must not crash
    kernel.native.json_columns(block, 2, (b"a",))
    kernel.native.csv_marks(block, b",", True)
    try:
        edges = np.append(0, ends := line_ends(block))
        first, last, _ = layout.scan(block, ends, True)
        found = [block[start:stop] for start, stop in zip(edges[first], ends[last], strict=True)]
        sizes = np.array([len(record) for record in found], np.int64)
        parsed = found and layout.parse_columns(b"".join(found), sizes, names)
        return found, parsed and repr(list(map(list, parsed)))
    except ParseError as error:
        return error.at, error.message


def unchecked(choices):
    """Offsets that nothing in Python has checked. There is no twin: it only must not crash."""
    values = np.arange(choices.below(9), dtype=np.int32)
    offsets = [choices.pick([*range(-1, 10), 2**62, -(2**63)]) for _ in range(choices.below(6))]
    offsets, blob = np.array(offsets, np.int64), choices.rest()
    for call in (
        lambda: kernel.native.pad(values, offsets, 0, 1, 1, False),
        lambda: kernel.native.gather(values, offsets, 4, offsets[::-1].copy()),
        lambda: kernel.native.gather(blob, offsets, 2, offsets[::-1].copy(), True),
        lambda: kernel.native.frame(values, offsets, 2, True, b"", b"1234"),
        lambda: kernel.native.Table(blob, offsets, b"").find(["a b"], 0, False, (), -1),
        lambda: kernel.native.is_utf8(blob, offsets),
        lambda: kernel.native.decode_texts(blob, offsets),
        lambda: tf.Field("words").tally(Strings(blob, offsets) if len(offsets) else []),
    ):
        with contextlib.suppress(IndexError, ValueError, tf.DataError):
            call()


JOBS = [texts, moves, lines, numbers, unchecked, texts, texts, numbers, records, columns, columns]


def seeds(folder):
    text = 'The ΟΔΟΣ. İ\'s <br /> "café"|a a\u3000हिन्दी 𐐀|' + "Long" * 20
    yield from (
        bytes([0, mode, *options]) + text.encode()
        for mode in range(5)
        for options in ([0, 0, 0, 0], [6, 1, 0, 0, 2], [11, 3, 0, 1, 2, 1, 0], [2, 1, 3, 2, 1])
    )
    yield bytes([1, 1, 2, 2, 1, 3, 1, 1, 0, 3, 0, 2, 1]) + b"abc||defgh"
    yield from (
        bytes([JOBS.index(columns), mode, 1, 0, mode, mode, mode, 1, 0, 7, 1, 2])
        + text.encode()
        + end
        for mode in range(4)
        for end in (b"", b"|?", b"\xed\xa0\x80", b"\xc3|\xa9")
    )
    index = JOBS.index(records)
    yield bytes([index, 1, 0, 1]) + 'é,"a ""b""\nc"\r\n"",d"e'.encode()
    yield bytes([index, 0, 1, 1]) + rb'{"a": "\u00e9\ud801\udc00\"", "b": -1.5e3, "c": null}'
    yield b"\2a\n\nb\r\n"
    yield b"\3\1cat 1 -2.5e-3\ndog 16777217 .1234567890123456789012 \r\n"
    yield bytes([4, 4, 3, 1, 3, 5]) + b"abcd"


def outcome(data, *, in_c):
    kernel.ENABLED, choices = in_c, Choices(data)
    try:
        return choices.pick(JOBS)(choices)
    except tf.TextFieldsError as error:
        return repr(error)


def run(data, folder):
    ours, expected = outcome(data, in_c=True), outcome(data, in_c=False)
    assert ours == expected, f"C gave {ours}, and Python {expected}"
