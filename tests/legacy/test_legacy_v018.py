"""The expected values are what torchtext 0.18.0 gave."""

import copy
import ssl
from collections import Counter, OrderedDict

import pytest
import torch

import textfields
from textfields import UsageError
from textfields.legacy import convert, v018
from textfields.legacy.v018 import Vocab, build_vocab_from_iterator, get_tokenizer, vocab

ROWS = [list("ccbbaad"), ["<unk>"] * 5, ["é", "Z"]]


@pytest.mark.parametrize(
    ("options", "itos"),
    [
        ({}, "<unk> a b c Z d é"),
        ({"specials": ["<pad>"], "max_tokens": 4}, "<pad> <unk> a b"),
        ({"specials": ["<unk>", "<pad>"], "max_tokens": 4}, "<unk> <pad> a"),
        (
            {
                "specials": ["<unk>", "<pad>"],
                "max_tokens": 5,
                "special_first": False,
                "min_freq": 2,
            },
            "a b <unk> <pad>",
        ),
    ],
)
def test_building(options, itos):
    assert build_vocab_from_iterator(iter(ROWS), **options).get_itos() == itos.split()


def test_a_mapping_keeps_its_order():
    assert vocab(OrderedDict(b=1, a=3, u=2, z=0), specials=["u"]).get_itos() == ["u", "b", "a"]
    assert vocab(Counter("abb"), min_freq=2).get_itos() == ["b"]
    assert vocab({"z": 0}, min_freq=0).get_itos() == ["z"]


def test_methods():
    words = build_vocab_from_iterator(ROWS)
    assert isinstance(words, torch.nn.Module) and not words.state_dict()
    assert (words.get_default_index(), len(words), "a" in words) == (None, 7, True)
    words.set_default_index(99)
    assert words(["a", "q"]) == words.lookup_indices(["a", "q"]) == [1, 99]
    words.set_default_index(2)
    words.insert_token("n", 1)
    words.insert_token("m", len(words))
    words.insert_token("k", 0)
    words.append_token("l")
    itos = ["k", "<unk>", "n", "a", "b", "c", "Z", "d", "é", "m", "l"]
    assert (words.get_itos(), words["q"], Vocab(words.vocab)["a"]) == (itos, 2, 3)
    assert words.get_stoi() == {token: index for index, token in enumerate(itos)}
    assert words.lookup_tokens([0, 1]) == ["k", words.lookup_token(torch.tensor(1))] == itos[:2]


@pytest.mark.parametrize(
    "call",
    [
        lambda words: words["q"],
        lambda words: words(["q"]),
        lambda words: words.insert_token("a", 1),
        lambda words: words.insert_token("m", 99),
        lambda words: words.insert_token("m", -1),
        lambda words: words.append_token("a"),
        lambda words: words.lookup_token(-1),
        lambda words: words.lookup_tokens([0, 99]),
        lambda words: vocab({}, specials=["x", "x"]),
    ],
)
def test_runtime_errors(call):
    words = build_vocab_from_iterator(ROWS)
    with pytest.raises(RuntimeError):
        call(words)
    assert words.get_itos() == build_vocab_from_iterator(ROWS).get_itos()


def test_wrong_calls():
    with pytest.raises(UsageError, match="counts the specials"):
        build_vocab_from_iterator(ROWS, specials=["<unk>", "<pad>"], max_tokens=2)
    with pytest.raises(TypeError, match="list of strings"):
        build_vocab_from_iterator(ROWS)("ab")


def test_tokenizers():
    tokens = ["a", "b", "c", "it", "'", "s", "(", "x", ")", "!"]
    assert get_tokenizer("basic_english")('A "b";c: it\'s<br />(x)!') == tokens
    assert get_tokenizer(None)("a  b") == ["a", "b"]


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ssl, "_create_default_https_context", ssl._create_default_https_context)


def test_a_converted_vocabulary_serves_in_a_program_for_018(tmp_path):
    (tmp_path / "vocab.txt").write_text("a\n<unk>\n")
    words = v018.Vocab(convert("vocab.txt")[""])
    assert (words.get_itos(), words(["a", "z"])) == (["a", "<unk>"], [0, 1])
    assert v018.Vocab(textfields.Vocab(["a"])).get_default_index() is None
    assert v018.Vocab({"b": 1, "a": 0}).get_itos() == ["a", "b"]
    for counts in (Counter(a=1, b=5), {"a": 1, "b": 5}):
        with pytest.raises(UsageError, match=r"textfields\.legacy\.vocab import Vocab"):
            v018.Vocab(counts)


def test_attributes_of_a_vocabulary_for_018_are_saved():
    words = v018.Vocab(["a"])
    assert words.__getstate__().keys() == {"itos", "default_index"}
    words.pad_index, words.vectors = 3, torch.ones(1, 2)
    words.register_buffer("counts", torch.tensor([7]))
    torch.save(words, "words.pt")
    for twin in (torch.load("words.pt"), copy.deepcopy(words)):
        assert (twin.pad_index, twin.vectors.tolist(), twin.counts.item()) == (3, [[1, 1]], 7)
