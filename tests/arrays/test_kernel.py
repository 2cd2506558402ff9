"""The C kernel against its twin in Python."""

import contextlib
import csv
import itertools
import pickle
import random
import sys
from concurrent.futures import ThreadPoolExecutor

import hypothesis.strategies as st
import numpy as np
import pytest
from helpers import built, plain, python
from hypothesis import given, settings

import textfields as tf
from textfields._arrays import kernel, ragged
from textfields._arrays.arrangement import Arranger, Template
from textfields._arrays.line_ends import line_ends
from textfields._arrays.tables import TokenCounts
from textfields._arrays.vector_lines import parse_lines

pytestmark = pytest.mark.skipif(
    tf.backend() != "c", reason="the kernel is not built, or is switched off"
)

MODES = list(itertools.product(kernel.TOKENIZERS, [False, True]))
AWKWARD = [
    "Σ",
    "σ",
    "İ",
    "ẞ",
    "K",
    "Ⱥ",
    "'",
    ".",
    ":",
    '"',
    "\u0301",
    "\u00ad",
    "ʰ",
    "\x85",
    "\x1c",
    "\u3000",
]
AWKWARD += [
    "\0",
    "\ud800",
    "\udc00",
    "𐐀",
    " ",
    "A",
    "a",
    "_",
    "<br />",
    "<B",
    'r" />',
    "elevenbytes",
    "x" * 63,
]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=3), max_size=12).map("".join)


@contextlib.contextmanager
def pure():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "ENABLED", False)
        yield


def both(work):
    with pure():
        expected = work()
    assert work() == expected


def learned_and_processed(corpus, texts, *arguments, **options):
    field = built(tf.Field(*arguments, **options), *corpus)
    arrays = {key: tensor.numpy().tobytes() for key, tensor in field.state_dict().items()}
    return arrays, [
        (part.shape, part.tobytes()) for part in field.process(texts, return_tensors="np")
    ]


def test_it_really_runs():
    field = built(tf.Field("words"), "a")
    assert field._table.split_and_find(["a é"], field._text_pipeline.fused, -1).values.tolist() == [
        2,
        -1,
    ]
    with pure():
        assert tf.backend() == "python" and built(tf.Field(), "a")._table.native is None


def test_it_can_be_switched_off():
    code = "import sys; sys.modules['torch'] = None; import textfields; print(textfields.backend())"
    assert python("-c", code, TEXTFIELDS_PURE="1").split() == ["python"]


@settings(max_examples=500)
@given(st.lists(TEXTS, min_size=1), st.lists(TEXTS), st.sampled_from(MODES), st.booleans())
def test_any_text(corpus, texts, mode, marked):
    options = {"eos_token": "a", "max_length": 9, "truncation_side": "left", "padding_side": "left"}
    options = (options if marked else {}) | {"lower": mode[1]}
    both(lambda: learned_and_processed(corpus, corpus + texts, mode[0], **options))


@given(st.lists(st.lists(TEXTS), min_size=1), st.booleans())
def test_any_tokens(rows, lower):
    both(lambda: learned_and_processed(rows[:2], rows, None, lower=lower))


@pytest.mark.parametrize(("tokenize", "lower"), MODES)
def test_every_code_point(tokenize, lower):
    """Each between letters, and the assigned ones also on either side of a sigma."""
    characters = list(map(chr, range(sys.maxunicode + 1)))
    texts = ["A".join(characters[start : start + 64]) for start in range(0, len(characters), 64)]
    if lower:
        texts += [
            f"{c}Σ A{c}Σ AΣ{c} AΣ{c}A" for c in characters[:0x3400] + characters[0xA000:0x1F000:7]
        ]

    def ranked():
        tokens, counts = tf.Field(tokenize, lower=lower).tally(texts).ranked(1, None)
        return tokens.blob, tokens.offsets.tobytes(), counts.tobytes()

    both(ranked)


@pytest.mark.parametrize(("tokenize", "lower"), MODES)
def test_real_text(data, tokenize, lower):
    texts = tf.read_jsonl(data / "imdb/reviews.jsonl.gz").column("text")[::50]
    texts += tf.read_lines(data / "multi30k/val.de")[:]
    with open(data / "ag_news/test.csv", newline="", encoding="utf-8") as file:
        texts += [row[2] for row in itertools.islice(csv.reader(file), 1000)]
    both(lambda: learned_and_processed(texts[::2], texts, tokenize, lower=lower))


def test_tokens_that_share_all_but_their_middle():
    tokens = [f"{'a' * 40}{n}{'a' * 40}" for n in range(100_000)]
    field = built(tf.Field(), *tokens)
    assert field.vocab.decode(field.process(tokens).ids[:, 0]) == tokens


def test_a_tally_crosses_from_one_path_to_the_other():
    with pure():
        sent = pickle.dumps(TokenCounts({"a": 2, "é": 1}))
    total = TokenCounts({"é": 5})
    total.update(pickle.loads(sent))
    tokens, counts = total.ranked(1, None)
    assert (tokens.items, counts.tolist()) == (("é", "a"), [6, 2])


def test_users_strings_do_not_grow():
    text = "é" * 1000 + str(random.random())
    size = sys.getsizeof(text)
    built(tf.Field(), text).process([text])
    assert sys.getsizeof(text) == size


def test_one_loaded_field_serves_many_threads():
    texts = [f"{chr(0x100 * n + 9)}Σ w{n} " * 300 for n in range(1, 200)]
    field = tf.Field.from_state_dict(built(tf.Field("words", lower=True), *texts[:9]).state_dict())
    batches = [texts[start:] for start in range(0, 160, 10)]
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(field.process, batches))
    assert all(
        r.ids.equal(field.process(batch).ids) for r, batch in zip(results, batches, strict=True)
    )


@given(st.lists(st.lists(st.integers(-9, 9)), min_size=1), st.data())
def test_moving_rows(rows, data):
    source = tf.Ragged.from_rows(rows, "int32")
    picks = np.array(data.draw(st.lists(st.integers(0, len(rows) - 1))), np.int64)
    sides, specials = st.sampled_from(["left", "right"]), st.lists(st.integers(-100, 9), max_size=2)
    template = Template(tuple(data.draw(specials)), (), tuple(data.draw(specials)))
    arranger = Arranger(template, data.draw(st.none() | st.integers(4, 7)), data.draw(sides))
    layout = ragged.Layout(
        *data.draw(st.tuples(st.integers(0, 4), st.integers(1, 4), sides, st.booleans()))
    )
    both(lambda: plain(arranger.apply(ragged.gather(source, picks)).pad(-100, "int64", layout)))
    narrow = tf.Ragged(source.values.astype(np.uint16), source.offsets)
    both(lambda: plain(ragged.gather_widened(narrow, picks).pad(0)))
    wide = tf.Ragged(np.repeat(source.values[:, None], 3, 1).astype("float16"), source.offsets)
    both(lambda: plain(ragged.gather(wide, picks).pad(0)))


@pytest.mark.parametrize("offsets", [[0, 9], [-1, 2], [2, 1], [0, 2**62]])
def test_offsets_are_checked_in_c_as_well(offsets):
    values, offsets = np.zeros(2, np.int32), np.array(offsets, np.int64)
    for call in (
        lambda: kernel.native.pad(values, offsets, 0, 1, 1, False),
        lambda: kernel.native.gather(values, offsets, 4, np.zeros(1, np.int64)),
        lambda: kernel.native.gather(values, np.array([0, 2]), 4, offsets),
        lambda: kernel.native.gather(values, np.array([0, 2]), 2, offsets, True),
        lambda: kernel.native.frame(values, offsets, -1, False, b"", b""),
        lambda: kernel.native.Table(b"ab", offsets, b""),
    ):
        with pytest.raises(IndexError):
            call()


@given(st.lists(st.sampled_from([b"\n", b"\r", b"ab", b"\0"])).map(b"".join))
def test_line_ends(block):
    both(lambda: line_ends(block).tolist())


@settings(max_examples=500)
@given(
    st.lists(st.sampled_from([*"0159 .-+eE\n\r", "w", " 1", "e-40", "\nw 1"])).map("".join),
    st.integers(1, 2),
)
def test_any_vector_text(text, dim):
    def parsed():
        result = parse_lines(f"w {text}\n".encode(), dim)
        return result and (result[0], result[1].shape, result[1].tobytes())

    both(parsed)


def test_floats_parse_as_numpys_do():
    rng, texts = (
        random.Random(0),
        ["-0", "0e999", "16777217", "1e-45", "3.4028236e38", ".5", "5."],
    )
    for _ in range(20_000):
        low = np.float32(rng.gauss(0, 1) * 10.0 ** rng.randint(-40, 30))
        halfway = (float(low) + float(np.nextafter(low, np.float32(np.inf)))) / 2
        texts += [
            f"{low:.{rng.randint(0, 12)}f}",
            repr(float(low)),
            f"{halfway:.{rng.randint(6, 25)}e}",
        ]
    parsed = [kernel.native.parse_vectors(f"w {text}\n".encode(), 1) for text in texts]
    with np.errstate(over="ignore"):
        wrong = [
            t for t, p in zip(texts, parsed, strict=True) if p and p[1] != np.float32(t).tobytes()
        ]
    assert wrong == []
    assert sum(result is not None for result in parsed) > len(texts) / 2
