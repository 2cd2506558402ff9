"""The kernel's transforms, hashing and early stop, against Python's steps on the whole text."""

import itertools
import random
import zlib

import pytest
from helpers import built

import textfields as tf
from textfields._arrays import kernel

PIECES = ["a", "A", "b", "é", "Σ", "AΣ", "İ", "𐐀", "\ud800", "\0", ".", "'", '"', "x" * 17]
PIECES += ["<br />", '<BR "/>', " ", " ", " ", " ", " " * 9, "\u3000", "\n"]
STOP = tf.Step("stop_words", words=["a", ".", "é", "", "a b", "#<a", "x" * 17])
TRANSFORMS = [
    [],
    [STOP],
    [STOP, tf.Step("word_ngrams", min_n=1, max_n=3), STOP],
    [tf.Step("word_ngrams", min_n=2, max_n=2), tf.Step("char_ngrams", keep_tokens=False)],
    [tf.Step("char_ngrams", min_n=1, max_n=20), STOP],
    [STOP, tf.Step("lower"), tf.Step("char_ngrams")],
]
TOKENIZERS = [*kernel.TOKENIZERS, tf.Step("split", sep="."), None]


def draw_texts(count, most):
    rng = random.Random(most)
    return ["".join(rng.choices(PIECES, k=rng.randrange(most))) for _ in range(count)]


def rows_of(field, texts):
    ids, _, mask = field.process(texts, return_tensors="np")
    return [row[real].tolist() for row, real in zip(ids, mask, strict=True)]


@pytest.mark.parametrize("tokenize", TOKENIZERS, ids=str)
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_counts_and_hashed_ids_are_those_of_the_tokens(tokenize, transform):
    texts = [text if tokenize else text.split("b") for text in draw_texts(60, 20)]
    field = built(tf.Field(tokenize, transform=transform, hash_buckets=1000), *texts[:9])
    rows = list(map(field.tokenize, texts))
    assert dict(field.vocab.counts) == dict(built(tf.Field(None), *rows[:9]).vocab.counts)
    ids = dict(zip(field.vocab.itos, itertools.count()))

    def find_id(token):
        return ids.get(token, len(ids) + zlib.crc32(token.encode(errors="surrogatepass")) % 1000)

    assert rows_of(field, texts) == [list(map(find_id, row)) for row in rows]


@pytest.mark.parametrize("tokenize", kernel.TOKENIZERS)
@pytest.mark.parametrize("transform", TRANSFORMS[:5])
def test_truncation_gives_an_end_of_the_whole_row(tokenize, transform):
    texts = [*draw_texts(150, 60), " " * 99, " " * 99 + "b", "b" + " " * 99, "b " * 300, "b" * 99]
    texts += [
        f"{'b' * n}{end}{'b' * m}"
        for n in range(9)
        for m in (0, 1, 3, 30)
        for end in ("<br />" * 9, "AΣ" + "." * 30)
    ]
    whole = built(tf.Field(tokenize, lower=True, transform=transform), *texts[::2])
    for options in ({}, {"on_unknown": "drop"}, {"hash_buckets": 99}, {"on_empty": "unk"}):
        rows = rows_of(whole.replace(**options), texts)
        for most in (1, 2, 5, 70):
            right = whole.replace(max_length=most, **options)
            assert rows_of(right, texts) == [row[:most] for row in rows]
            left = right.replace(truncation_side="left")
            assert rows_of(left, texts) == [row[-most:] for row in rows]


def test_what_truncation_removes_is_still_checked_and_reported():
    text = "a " * 500 + "b"
    field = built(tf.Field(max_length=2), "a")
    with pytest.raises(tf.DataError, match="'b' is not in the vocabulary"):
        field.replace(on_unknown="error").process([text])
    with pytest.raises(tf.DataError, match="item 2"):
        field.process([text, "a", None, text])
    assert field._observe_values([text]).lengths.tolist() == [501]
    assert len(field.replace(overlap=0).process([text]).ids) == 251


@pytest.mark.skipif(tf.backend() != "c", reason="the kernel is not built, or is switched off")
@pytest.mark.parametrize("side", ["right", "left"])
def test_the_kernel_really_stops_early(side):
    field = built(tf.Field(transform=STOP, max_length=5, truncation_side=side), "b")
    assert 5 <= len(field._look_up(["é a b " * 5000], None, field._needed).values) < 100
