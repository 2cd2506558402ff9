"""`convert` on word-to-id dicts, and on Keras tokenizers with Keras as the oracle."""

import json
import pickle
import types
from collections import Counter, OrderedDict, defaultdict

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from textfields import DataError, Field, StateError, TextFieldsError
from textfields.legacy import convert

Tokenizer = pytest.importorskip("keras_preprocessing.text").Tokenizer

WRITERS = {
    "a.json": lambda value, path: path.write_text(json.dumps(value)),
    "indented.txt": lambda value, path: path.write_text(json.dumps(value, indent=2), "utf-16"),
    "a.pkl": lambda value, path: path.write_bytes(pickle.dumps(value)),
    "old.pkl": lambda value, path: path.write_bytes(pickle.dumps(value, 0)),
    "a.pt": torch.save,
}


@pytest.fixture(scope="module")
def through(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ids")

    def through(value, name="a.pkl", **options):
        WRITERS[name](value, folder / name)
        return convert(folder / name, **options)

    return through


@pytest.mark.parametrize("name", WRITERS)
def test_a_dict_keeps_its_ids(through, name):
    with pytest.warns(UserWarning, match=r"no word has the id\(s\) 1\."):
        vocab = through({"<pad>": 0, "cat": 2}, name)[""]
    assert (vocab["<pad>"], vocab["cat"], len(vocab), vocab.unk_token) == (0, 2, 3, None)
    saved = {"sizes": {"layers": 2, "heads": 8}, "ids": OrderedDict({"é": 1, "[UNK]": 0})}
    found = through(saved, name)
    assert list(found) == ["ids"] and found["ids"].encode(["é", "new"]) == [1, 0]


def test_dicts_inside_objects_and_a_defaultdict_that_has_grown(through):
    ids = defaultdict(int, {"<unk>": 0, "a": 1})
    assert ids["looked up"] == 0
    language = types.SimpleNamespace(word2index=ids, word2count=Counter(a=1, b=2))
    assert {key: list(v) for key, v in through(language).items()} == {"word2index": ["<unk>", "a"]}


@pytest.mark.parametrize(
    "value",
    [{"a": 0, "b": 0}, {"a": 9, "b": 4}, {"a": -1, "b": 0}, {"a": 0.0, "b": 1}, {"0": "a"}, ["a"]],
)
def test_other_dicts_are_refused_with_the_rule(through, value):
    for name, error in {"a.json": DataError, "a.pkl": StateError}.items():
        with pytest.raises(error, match="an integer id of its own") as caught:
            through(value, name)
        assert "lines" not in str(caught.value)


@pytest.mark.parametrize("text", ['{"a": 0, "b"', '{"a":' * 5000, '{"a": ' + "9" * 5000 + "}"])
def test_damaged_json(tmp_path, text):
    (tmp_path / "ids").write_text(text)
    with pytest.raises(DataError, match="ids is not valid JSON"):
        convert(tmp_path / "ids")


def test_json_has_the_limit_on_containers(through, monkeypatch):
    monkeypatch.setattr("textfields.legacy._convert.limits.MAX_NODES", 3)
    with pytest.raises(DataError, match="past the limit of 3"):
        through([[], [], {}], "a.json")


def test_a_list_of_tokens_may_start_with_a_bracket(tmp_path):
    for first in ("{", "[PAD]", "[1]"):
        (tmp_path / "vocab.txt").write_text(f"{first}\na\n")
        assert list(convert(tmp_path / "vocab.txt")[""]) == [first, "a"]


def get_ids(field, texts):
    return [field.numericalize(text).tolist() for text in texts]


pieces = ["a", "A", "b", "ΑΣ", "İ", " ", " ", "\t", "\xa0", "-", "--", "\\", "]^", "<pad>", "<oov>"]
texts = st.lists(st.lists(st.sampled_from(pieces), max_size=8).map("".join), min_size=1, max_size=5)
options = st.fixed_dictionaries(
    {},
    optional={
        "num_words": st.integers(0, 6),
        "filters": st.sampled_from(["", "-\\]^", "a", ["-", "\t"]]),
        "lower": st.booleans(),
        "split": st.sampled_from(["--", "\\", "b"]),
        "char_level": st.booleans(),
        "oov_token": st.sampled_from(["<oov>", "a", ""]),
    },
)


@settings(max_examples=40)
@given(options, texts, texts)
def test_ids_equal_kerass(through, options, train, other):
    tokenizer = Tokenizer(**options)
    tokenizer.fit_on_texts(train)
    assume(tokenizer.word_index)
    expected = tokenizer.texts_to_sequences(train + other)
    for value, name in [
        (tokenizer, "a.pkl"),
        (json.loads(tokenizer.to_json()) | {"note": 1}, "a.json"),
        (tokenizer.to_json(), "a.json"),
    ]:
        assert get_ids(through(value, name)[""], train + other) == expected


def test_keras_on_news_with_padding_and_saving(through, data, tmp_path):
    lines = (data / "ag_news/test.csv").read_text("utf-8").splitlines()[:2000]
    tokenizer = Tokenizer(num_words=3000, oov_token="<OOV>")
    tokenizer.fit_on_texts(lines[:1000])
    field = through(tokenizer)[""]
    field = field.replace(max_length=40, min_width=40, padding_side="left", truncation_side="left")
    field.save(tmp_path / "field.safetensors")
    ids = Field.load(tmp_path / "field.safetensors").process(lines).ids
    assert ids.tolist() == [([0] * 40 + row)[-40:] for row in tokenizer.texts_to_sequences(lines)]
    assert len(field.vocab) == 3000


def test_keras_habits(through):
    tokenizer = Tokenizer(oov_token=True)
    with pytest.raises(StateError, match="after fit_on_texts"):
        through(tokenizer)
    tokenizer.fit_on_texts(["true b b"])
    tokenizer.word_index["<pad>"] = 0
    field = through({"text": tokenizer}, "a.pt")["text"]
    assert get_ids(field, ["true z"]) == tokenizer.texts_to_sequences(["true z"]) == [[3, 1]]
    assert field.pad_token == "<pad>"
    with pytest.raises(DataError, match="convert a pickle instead"):
        through(tokenizer.to_json(), "a.json")

    tokenizer.analyzer = str.split  # as tf.keras has
    with pytest.warns(UserWarning, match="its analyzer cannot be converted"):
        field = through(tokenizer)[""]
    with pytest.raises(TextFieldsError, match="analyzer"):
        field.process(["b"])
    assert get_ids(through(tokenizer, tokenize="whitespace")[""], ["b B"]) == [[2, 1]]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("word_index", {"a": 1, "b": 1}, "both have the id 1"),
        ("word_index", {"a": 10**12}, "more than 10,000,000 tokens"),
        ("word_index", {"a": 10**6}, "32 times its size"),
        ("word_index", {"a": [1]}, "damaged"),
        ("word_index", {7: 1}, "must be strings"),
        ("word_index", "{", "damaged"),
        ("num_words", [], "damaged"),
        ("filters", ["ab"], "damaged"),
        ("filters", 3, "damaged"),
        ("split", "", "sep must be"),
    ],
)
def test_a_damaged_keras_tokenizer(through, name, value, message):
    tokenizer = Tokenizer()
    tokenizer.fit_on_texts(["a"])
    setattr(tokenizer, name, value)
    with pytest.raises(StateError, match=message):
        through(tokenizer)
