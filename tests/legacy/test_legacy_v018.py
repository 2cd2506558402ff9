"""The expected values are what torchtext 0.18.0 gave."""

from collections import Counter, OrderedDict

import pytest
import torch

from textfields import UsageError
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
