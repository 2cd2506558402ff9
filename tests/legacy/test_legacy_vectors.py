"""Legacy word vectors, and the files that torchtext left in its cache."""

import ssl
from collections import Counter

import pytest
import torch
import torchtext
from small_corpora import make_zip

import textfields
from textfields import DataError
from textfields.legacy import vocab


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


def test_vectors_are_never_stale_and_https_stays_checked(write):
    context = ssl._create_default_https_context
    for value in (1, 2):
        assert vocab.Vectors(write("v.txt", f"a {value} 0 0\n"))["a"].tolist() == [value, 0, 0]
    assert ssl._create_default_https_context is context
    with pytest.raises(FileNotFoundError, match=r"no file 'w\.txt'"):
        vocab.Vectors("w.txt")


def test_named_vectors_come_from_the_old_cache_or_else_from_the_core(write, monkeypatch):
    asked = []

    def pretrained(name):
        asked.append(name)
        return textfields.Vectors(["a"], [[5]])

    monkeypatch.setattr(textfields.Vectors, "pretrained", pretrained)
    write("glove.6B.2d.txt", "a 1 2\n")
    names = ["glove.6B.2d", "glove.twitter.27B.25d", "fasttext.simple.300d"]
    words = vocab.Vocab(Counter("a"), specials=["?"], vectors=names, unk_init=torch.ones_like)
    assert words.vectors.tolist() == [[1, 1, 1, 1], [1, 2, 5, 5]]
    assert asked == names[1:]
    with pytest.warns(UserWarning, match="unk_init= has no effect"):
        words.load_vectors(vocab.GloVe("6B", 2), unk_init=torch.ones_like)


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ssl, "_create_default_https_context", ssl._create_default_https_context)


@pytest.mark.parametrize("kept", ["glove.6B.zip", "glove.6B.50d.txt.pt", "glove.6B.50d.txt_2.pt"])
def test_vectors_from_what_is_left_in_the_old_cache(kept, tmp_path):
    text = "".join(f"{word} {f'{n} ' * 50}\n" for n, word in enumerate("abc"))
    (tmp_path / "glove.6B.zip").write_bytes(make_zip({"glove.6B.50d.txt": text, "other.txt": ""}))
    options = {"cache": str(tmp_path), "max_vectors": 2 if "_2" in kept else None}
    theirs = torchtext.vocab.GloVe("6B", 50, **options)
    for path in tmp_path.iterdir():
        if path.name != kept:
            path.unlink()
    ours = vocab.pretrained_aliases["glove.6B.50d"](**options)
    assert (ours.itos, ours.dim) == (theirs.itos, 50) and torch.equal(ours.vectors, theirs.vectors)
    (tmp_path / kept).write_bytes((tmp_path / kept).read_bytes()[:-40])
    with pytest.raises(DataError, match="damaged"):
        vocab.GloVe("6B", 50, **options)


def test_the_head_of_a_vec_file(tmp_path):
    (tmp_path / "head.vec").write_text("1000 3\n" + "".join(f"w{n} {n} 1 2\n" for n in range(8)))
    with pytest.warns(UserWarning, match="cut short"):
        ours = vocab.Vectors("head.vec", max_vectors=5)
    theirs = torchtext.vocab.Vectors("head.vec", max_vectors=5)
    assert len(ours) == 5 and torch.equal(ours.vectors, theirs.vectors)
    with pytest.raises(DataError, match="promises 1,000 rows"):
        vocab.Vectors("head.vec")
