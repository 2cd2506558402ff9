"""Aligning, joining and saving tables, and giving them to fields."""

import copy
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from textfields import DataError, Field, UsageError, Vectors, Vocab

ROWS = np.random.default_rng(0).standard_normal((2 + 11, 4)).astype("<f4")


def model_bytes(quantized=False):
    """A fastText model of two words and 11 buckets, for n-grams of 1 to 3 characters."""
    settings = struct.pack("<14id", 793712314, 12, 4, 5, 5, 1, 5, 1, 2, 2, 11, 1, 3, 100, 1e-4)
    entries = b"".join(word + b"\0" + bytes(9) for word in (b"cat", b"dog"))
    sizes = struct.pack("<?2q", quantized, *ROWS.shape)
    return settings + struct.pack("<3i2q", 2, 2, 0, 9, -1) + entries + sizes + ROWS.tobytes()


def plain_vector(word):
    rows, text = [ROWS[("cat", "dog").index(word)]] if word in ("cat", "dog") else [], f"<{word}>"
    for gram in [*word, *(text[i : i + n] for n in (2, 3) for i in range(len(text) - n + 1))]:
        value = 2166136261
        for byte in gram.encode():
            value = (value ^ (byte if byte < 128 else byte | 0xFFFFFF00)) * 16777619 % 2**32
        rows.append(ROWS[2 + value % 11])
    return np.mean(rows, axis=0, dtype=np.float64).astype(np.float32)


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "model.bin").write_bytes(model_bytes())
    return path


@pytest.fixture
def glove(tmp_path):
    (path := tmp_path / "glove.txt").write_text("cat 1 2\nparis 3 4\nApple 5 6\napple 7 8\n")
    return path


def test_unseen_words_get_the_mean_of_their_ngrams_by_every_route(model):
    words = ["cat", "cats", "né日😀", "Dog"]
    expected = np.array([plain_vector(word) for word in words])
    field = Field()
    field.build_vocab([" ".join(words)], vectors=str(model))
    whole = Vectors.read(model)
    for table in (whole, Vectors.read(model, vocab=words), whole.align(field.vocab), field.vectors):
        np.testing.assert_allclose([table[word] for word in words], expected, atol=1e-7)
    assert "cats" not in whole
    assert not field.vectors.matrix[:2].any() and not whole.align(field.vocab).matrix[:2].any()
    for vocab in (None, words):
        lowered = Vectors.read(model, vocab=vocab, lower_fallback=True)
        np.testing.assert_allclose(lowered["Dog"], plain_vector("dog"), atol=1e-7)
    assert len(Vectors.read(model, vocab=[])) == 0


def test_models_that_give_no_vectors(model):
    for content, message in ((model_bytes(True), "quantized"), (model_bytes()[:-1], "cut short")):
        model.write_bytes(content)
        with pytest.raises(DataError, match=message):
            Vectors.read(model, partial=True)


def test_lowercase_fallback(glove):
    vocab = Vocab(["Paris", "Apple", "Rome"])
    expected = [[3, 4], [5, 6], [0, 0]]
    assert Vectors.read(glove).align(vocab).matrix.tolist() == [[0, 0], [5, 6], [0, 0]]
    assert Vectors.read(glove).align(vocab, lower_fallback=True).matrix.tolist() == expected
    table = Vectors.read(glove, vocab=vocab, lower_fallback=True)
    assert table.align(vocab).matrix.tolist() == expected
    assert table.align(vocab).coverage == 2 / 3
    assert table.align(vocab, lower_fallback=False).coverage == 1 / 3


def test_tables_go_side_by_side(glove):
    other = Vectors(["dog", "cat", "<pad>"], [[9], [8], [7]])
    joined = Vectors.concat([Vectors.read(glove, vocab=["cat"]), other])
    assert joined.tokens == ("cat", "dog", "<pad>")
    assert joined.matrix.tolist() == [[1, 2, 8], [0, 0, 9], [0, 0, 7]]
    field = Field()
    field.build_vocab(["cat dog paris rome"], vectors=[glove, other], unk_init="mean")
    assert field.vectors.matrix[1:].tolist() == [
        [0, 0, 0],
        [1, 2, 8],
        [2, 3, 9],
        [3, 4, 8],
        [2, 3, 8],
    ]
    assert field.vectors.coverage == 0.75
    field.build_vocab(["rome"], vectors=[glove, glove], unk_init="normal")
    assert len(set(field.vectors["rome"].tolist())) == 4


def test_a_field_extends_from_a_file(glove):
    field = Field()
    field.build_vocab(["cat"], vectors=glove)
    field.extend_vocab(["paris"], vectors=glove)
    assert field.vectors.matrix.tolist() == [[0, 0], [0, 0], [1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("missing.txt", FileNotFoundError),
        ([Path("missing.txt")], FileNotFoundError),
        ("glove.6B.10d", UsageError),
        ([], UsageError),
        ({"cat": [1]}, UsageError),
    ],
)
def test_a_wrong_source_is_refused_before_the_corpus_is_read(source, error):
    corpus = iter(["a"])
    with pytest.raises(error):
        Field().build_vocab(corpus, vectors=source)
    assert list(corpus) == ["a"]


@pytest.mark.parametrize("name", ["table.safetensors", "table.pt"])
def test_all_of_a_table_survives(model, tmp_path, name):
    table, path = Vectors.read(model, lower_fallback=True), tmp_path / name
    table.save(path)
    twins = [Vectors.load(path), Vectors.load(path, mmap=True), copy.deepcopy(table)]
    for twin in [*twins, pickle.loads(pickle.dumps(table))]:
        assert twin.tokens == table.tokens
        for word in ("cat", "CAT", "unseen"):
            assert twin[word].tolist() == table[word].tolist()
        fresh = twin.align(Vocab(table.tokens)).matrix
        assert fresh.flags.writeable and not np.shares_memory(fresh, twin.matrix)
    with pytest.raises(DataError, match=r"Vectors\.load"):
        Vectors.read(path)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of maps")
@pytest.mark.parametrize("name", ["table.safetensors", "table.pt"])
def test_a_saved_table_reopens_mapped(model, tmp_path, name):
    def is_mapped(array):
        lines = Path("/proc/self/maps").read_text().splitlines()
        spans = [line.split()[0].split("-") for line in lines if line.endswith(str(path.resolve()))]
        return any(int(low, 16) <= array.ctypes.data < int(high, 16) for low, high in spans)

    Vectors.read(model).save(path := tmp_path / name)
    mapped, copied = Vectors.load(path, mmap=True), Vectors.load(path)
    assert is_mapped(mapped.matrix) and is_mapped(mapped._contents.ngrams.matrix)
    assert not is_mapped(copied.matrix)
