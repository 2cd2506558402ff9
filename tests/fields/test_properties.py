"""Any strings and any options: the naive result, also after every kind of round trip."""

import hypothesis.strategies as st
import naive
from helpers import COPIES, SAVES
from hypothesis import given

from textfields import Field, LabelField, Vocab

CHARACTERS = st.one_of(st.sampled_from("ab AB.\n\0Σσİ\u0301\u00a0\ud83d\ude00"), st.characters())
STRINGS = st.text(CHARACTERS, max_size=12)
TEXTS = st.lists(st.one_of(STRINGS, st.sampled_from(["<pad>", "<s>", "<unk>"])), max_size=5).map(
    " ".join
)
SIDES = st.sampled_from(["left", "right"])
OPTIONS = st.fixed_dictionaries(
    {
        "tokenize": st.sampled_from(list(naive.TOKENIZERS)),
        "lower": st.booleans(),
        "unk_token": st.sampled_from(["<unk>", "a"]),
        "pad_token": st.sampled_from(["<pad>", "", "\ud83d\ude00"]),
        "bos_token": st.sampled_from([None, "<s>"]),
        "eos_token": st.sampled_from([None, "."]),
        "max_length": st.none() | st.integers(2, 6),
        "truncation_side": SIDES,
        "min_width": st.integers(0, 5),
        "pad_to_multiple_of": st.integers(1, 4),
        "padding_side": SIDES,
        "batch_first": st.booleans(),
        "dtype": st.sampled_from(["int64", "int32", "int16"]),
        "on_unknown": st.sampled_from(["unk", "drop"]),
        "on_empty": st.sampled_from(["keep", "unk"]),
    }
)


def copies(thing, folder):
    return [thing, *(trip(thing, folder) for trip in (COPIES | SAVES).values())]


@given(
    st.lists(TEXTS, min_size=1, max_size=5),
    st.lists(TEXTS, max_size=4),
    OPTIONS,
    st.integers(1, 2),
    st.none() | st.integers(0, 9),
)
def test_field_gives_the_naive_ids(tmp_path, corpus, texts, options, min_freq, max_size):
    field = Field(**options)
    field.build_vocab(corpus, min_freq=min_freq, max_size=max_size)
    itos = naive.vocabulary(corpus, options, min_freq, max_size)
    texts = texts + corpus[:1]
    for twin in copies(field, tmp_path):
        assert list(twin.vocab) == itos
        assert tuple(part.tolist() for part in twin.process(texts)) == naive.process(
            texts, itos, options
        )
        assert twin.numericalize(texts[0]).tolist() == naive.numericalize(texts[0], itos, options)
        assert twin.fingerprint == field.fingerprint


@given(st.lists(STRINGS, unique=True, max_size=8))
def test_any_string_survives_as_a_token(tmp_path, tokens):
    for twin in copies(Vocab(tokens), tmp_path):
        assert twin.encode(tokens) == list(range(len(tokens)))
        assert list(twin) == tokens


@given(st.lists(STRINGS | st.integers() | st.floats(-9, 9), unique=True, min_size=1, max_size=6))
def test_any_label_survives_as_a_class(tmp_path, classes):
    for twin in copies(LabelField(classes), tmp_path):
        assert repr(twin.decode(twin.process(classes))) == repr(classes)
