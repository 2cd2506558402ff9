"""The ids of torchtext 0.6.0, on real text."""

import csv

import pytest
import torch
import torchtext

from textfields import Field, Step


def banking(data):
    with open(data / "banking77/train.csv", newline="", encoding="utf-8") as file:
        return [row["text"] for row in csv.DictReader(file)]


def multi30k(name):
    return lambda data: (data / "multi30k" / name).read_text("utf-8").split("\n")[:-1]


@pytest.mark.parametrize("corpus", [banking, multi30k("train.en"), multi30k("train.de")])
@pytest.mark.parametrize("tokenize", ["whitespace", "basic_english"])
def test_ids_equal_torchtexts(data, corpus, tokenize):
    texts = corpus(data)
    theirs = torchtext.data.Field(
        tokenize=str.split if tokenize == "whitespace" else tokenize,
        lower=True,
        init_token="<s>",
        eos_token="</s>",
        batch_first=True,
    )
    tokens = [theirs.preprocess(text) for text in texts]
    theirs.build_vocab(tokens, min_freq=2, max_size=5000)
    ours = Field(tokenize, lower=True, bos_token="<s>", eos_token="</s>")
    ours.build_vocab(texts, min_freq=2, max_size=5000)
    assert list(ours.vocab) == theirs.vocab.itos
    for start in range(0, len(texts), 512):
        batch = slice(start, start + 512)
        assert torch.equal(ours.process(texts[batch]).ids, theirs.process(tokens[batch]))


def test_basic_english_on_ag_news(data):
    with open(data / "ag_news/test.csv", newline="", encoding="utf-8") as file:
        texts = ["__label__" + " , ".join(row) for row in csv.reader(file)]
    expected = (data / "ag_news/basic_english_tokens.txt").read_text("utf-8").splitlines()
    assert len(texts) == 7600
    assert [Step("basic_english")(text) for text in texts] == [line.split() for line in expected]
