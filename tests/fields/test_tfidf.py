"""`BagField(weighting="tfidf")`. tests/transformers compares it with scikit-learn itself."""

import math
from collections import Counter

import pytest
import torch
from helpers import built, plain
from hypothesis import given
from hypothesis import strategies as st

import textfields as tf

TEXTS = ["a a b", "a c", ""]
texts = st.lists(st.lists(st.sampled_from("abcdef")).map(" ".join), min_size=1, max_size=6)


def tfidf(**options):
    return tf.BagField(weighting="tfidf", **options)


def weights_by_id(bag):
    ids, weights = (x.tensor_split(bag.offsets[1:]) for x in (bag.ids, bag.weights))
    return [
        dict(zip(a.tolist(), b.tolist(), strict=True)) for a, b in zip(ids, weights, strict=True)
    ]


@given(texts, texts, st.integers(1, 2))
def test_weights_follow_the_formula(train, test, min_freq):
    field = built(tfidf(), *train, min_freq=min_freq)
    for text, found in zip(test, weights_by_id(field.process(test)), strict=True):
        raw = {
            field.vocab[word]: count
            * (math.log((1 + len(train)) / (1 + sum(word in t for t in train))) + 1)
            for word, count in Counter(text.split()).items()
            if word in field.vocab
        }
        assert found.pop(0, 0) == 0  # unknown words
        assert found == pytest.approx({i: w / math.hypot(*raw.values()) for i, w in raw.items()})


def test_it_feeds_an_embedding_bag():
    field = built(tfidf(), *TEXTS)
    bag, layer = field.process(["b a", "", "new"]), field.embedding(3)
    expected = bag.weights[:2] @ layer.weight[bag.ids[:2]]
    assert torch.allclose(layer(*bag), torch.stack([expected, torch.zeros(3), torch.zeros(3)]))


def test_a_hash_bucket_weighs_as_an_unseen_word():
    [row] = weights_by_id(built(tfidf(hash_buckets=1), *TEXTS).process(["a new"]))
    assert row[4] / row[1] == pytest.approx((math.log(4) + 1) / (math.log(4 / 3) + 1))


def test_a_given_vocabulary_stays_and_gets_its_idf():
    schema = tf.Schema(text=tfidf(vocab=["<unk>", "c", "z", "a"]))
    with pytest.raises(tf.UsageError, match="no idf"):
        schema.process([("a",)])
    schema.build_vocab([(text,) for text in TEXTS], vectors=tf.Vectors(["a"], [[1, 2]]))
    [row] = weights_by_id(schema.process([("a c z",)])["text"])
    assert schema["text"].vocab.itos == ("<unk>", "c", "z", "a") and row[2] > row[1] > row[3]
    assert schema["text"].vectors.dim == 2


def test_the_idf_belongs_to_its_vocabulary_and_to_the_fingerprint():
    field = built(tfidf(), *TEXTS)
    same_tokens = built(tfidf(), "a a a b c")
    assert same_tokens.vocab.itos == field.vocab.itos
    assert same_tokens.fingerprint != field.fingerprint
    assert plain(field.replace(on_empty="keep").process(TEXTS)) == plain(field.process(TEXTS))
    assert field.replace(weighting=None).fingerprint == built(tf.BagField(), *TEXTS).fingerprint
    with pytest.raises(tf.UsageError, match="Build a new vocabulary"):
        field.extend_vocab(["d"])
    with pytest.raises(tf.UsageError, match="Use build_vocab"):
        field.learn(Counter(a=1))
    field.vocab = ["<unk>", "c", "b", "a"]
    with pytest.raises(tf.UsageError, match="no idf"):
        field.process(TEXTS)
