"""TF-IDF weights against scikit-learn's."""

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer

import textfields as tf


@pytest.mark.parametrize("max_n", [1, 2])
def test_weights_equal_scikit_learns_on_banking77(data, max_n, tmp_path):
    train, test = (
        tf.read_csv(data / f"banking77/{n}.csv").column("text") for n in ("train", "test")
    )
    field = tf.BagField(
        tf.Step("regex", pattern=r"\b\w\w+\b"),
        normalize="lower",
        transform=tf.Step("word_ngrams", max_n=max_n),
        weighting="tfidf",
    )
    field.build_vocab(train)
    field.save(tmp_path / "field.safetensors")
    field = tf.BagField.load(tmp_path / "field.safetensors")

    oracle = TfidfVectorizer(ngram_range=(1, max_n)).fit(train)
    assert set(field.vocab.itos) - {"<unk>"} == set(oracle.vocabulary_)
    order = field.vocab.encode(list(oracle.get_feature_names_out()))
    for texts in (train, test):
        ids, offsets, weights = field.process(texts, return_tensors="np")
        found = csr_matrix(
            (weights, ids, np.append(offsets, len(ids))), (len(texts), len(order) + 1)
        )
        assert abs(found[:, order] - oracle.transform(texts)).max() < 1e-7
        assert not weights[ids == 0].any()
    assert (ids == 0).any()  # the test set has unknown words
