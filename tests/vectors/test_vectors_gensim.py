"""The files that gensim ships, with gensim as the oracle."""

import random
from pathlib import Path

import numpy as np
import pytest

from textfields import DataError, Vectors

gensim = pytest.importorskip("gensim")
FILES = Path(gensim.__file__).parent / "test" / "test_data"
UNSEEN = ["unseenword", "Žluťoučký", "日本語", "x", "a😀b"]


@pytest.mark.parametrize(
    "name",
    [
        "test_glove.txt",
        "lee_fasttext.vec",
        "crime-and-punishment.vec",
        "toy-model.vec",
        "high_precision.kv.txt",
        "high_precision.kv.bin",
        "euclidean_vectors.bin",
        "poincare_vectors.bin",
        "word2vec_pre_kv_c",
        "EN.1-10.cbow1_wind5_hs0_neg10_size300_smpl1e-05.txt",
    ],
)
def test_word2vec_and_glove(name):
    theirs = gensim.models.KeyedVectors.load_word2vec_format(
        FILES / name, binary=name.endswith(".bin"), no_header="glove" in name
    )
    ours = Vectors.read(FILES / name)
    assert list(ours.tokens) == theirs.index_to_key
    np.testing.assert_array_equal(ours.matrix, theirs.vectors)


@pytest.mark.parametrize(
    "name",
    [
        "lee_fasttext.bin",
        "lee_fasttext_new.bin",
        "crime-and-punishment.bin",
        "non_ascii_fasttext.bin",
        "toy-model.bin",
        "toy-model-pretrained.bin",
    ],
)
def test_fasttext(name):
    theirs = gensim.models.fasttext.load_facebook_vectors(str(FILES / name))
    ours = Vectors.read(FILES / name)
    assert list(ours.tokens) == theirs.index_to_key
    np.testing.assert_allclose(ours.matrix, theirs.vectors, atol=1e-6)
    words = [*ours.tokens[::3], *UNSEEN]
    for table in (ours, Vectors.read(FILES / name, vocab=words)):
        np.testing.assert_allclose([table[word] for word in words], theirs[words], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("crime-and-punishment", "utf-8"), ("pang_lee_polarity_fasttext", "latin-1")],
)
def test_a_model_gives_what_fasttext_wrote_beside_it(name, encoding):
    model = Vectors.read(FILES / f"{name}.bin", encoding=encoding)
    written = Vectors.read(FILES / f"{name}.vec", encoding=encoding)
    assert model.tokens == written.tokens
    words = np.array(model.tokens) != "</s>"
    np.testing.assert_allclose(model.matrix[words], written.matrix[words], rtol=1e-4, atol=1e-6)


def test_a_model_in_another_encoding():
    with pytest.warns(UserWarning, match="not valid utf-8"):
        assert "který" not in Vectors.read(FILES / "cp852_fasttext.bin", encoding="utf-8")
    assert "který" in Vectors.read(FILES / "cp852_fasttext.bin", encoding="cp852")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_model_gives_only_our_errors(tmp_path):
    whole, chance, refused = (FILES / "toy-model.bin").read_bytes(), random.Random(0), 0
    for _ in range(400):
        content, place = bytearray(whole), chance.randrange(chance.choice([100, len(whole)]))
        content[place : place + chance.choice([1, 1, 9999])] = chance.randbytes(1)
        (tmp_path / "model").write_bytes(content)
        try:
            table = Vectors.read(tmp_path / "model", vocab=chance.choice([None, ["the", "zzz"]]))
        except DataError:
            refused += 1
        else:
            assert np.isfinite(table.matrix).all()
    assert refused
