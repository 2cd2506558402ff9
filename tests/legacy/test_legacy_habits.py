"""What old programs do with torchtext, beyond its documented use. torchtext 0.6 is the oracle."""

import copy
import io
import pickle
import random
import ssl
import warnings
from collections import Counter

import cloudpickle
import dill
import pytest
import torch
import torchtext
from hypothesis import given
from hypothesis import strategies as st
from small_corpora import make_zip

import textfields
from textfields import DataError, UsageError, legacy
from textfields.legacy import convert, data, v018, vocab

both = pytest.mark.parametrize("lib", [torchtext, legacy], ids=lambda lib: lib.__name__)


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ssl, "_create_default_https_context", ssl._create_default_https_context)


def make_reviews(lib=legacy):
    fields = [("text", lib.data.Field()), ("label", lib.data.LabelField())]
    rows = [("a " * (1 + 9 * (n % 2)), "pn"[n // 2 % 2]) for n in range(80)]
    dataset = lib.data.Dataset([lib.data.Example.fromlist(row, fields) for row in rows], fields)
    for _, field in fields:
        field.build_vocab(dataset)
    return dataset


sentences = st.lists(st.sampled_from("ab"), max_size=12)


@given(
    st.lists(st.tuples(sentences, st.lists(sentences, min_size=1, max_size=3)), max_size=5),
    st.sampled_from([[0.25] * 4, [1.0], [0.3, 0.7], [1, 0, 0]]),
)
def test_bleu_equals_torchtexts(rows, weights):
    arguments = [row[0] for row in rows], [row[1] for row in rows], len(weights), weights
    assert data.bleu_score(*arguments) == torchtext.data.bleu_score(*arguments)


def test_bleu_on_multi30k(request):
    text = (request.getfixturevalue("data") / "multi30k/val.en").read_text("utf-8")
    references = [[line.split()] for line in text.splitlines()[:200]]
    draw = random.Random(0).random
    candidates = [[word for word in tokens if draw() < 0.9] for (tokens,) in references]
    score = data.bleu_score(candidates, references)
    assert 0.5 < score == torchtext.data.bleu_score(candidates, references) < 0.9
    with pytest.raises(UsageError, match="200 lists for 199 candidates"):
        data.bleu_score(candidates[1:], references)


@pytest.mark.parametrize("key", [False, lambda x: len(x.misspelled), lambda x: None])
def test_a_key_that_torchtext_never_called_gives_way_to_lengths(key):
    assert len(list(torchtext.data.BucketIterator(make_reviews(torchtext), 8, key))) == 10
    assert sum(b.text.numel() for b in data.BucketIterator(make_reviews(), 8, key)) == 440
    with pytest.raises((TypeError, AttributeError)):  # here torchtext calls it too
        list(data.BucketIterator(make_reviews(), 8, key, sort_within_batch=True))


def test_a_key_that_groups_the_classes_warns():
    with pytest.warns(UserWarning, match="by 'label', so most batches have a single class"):
        list(data.BucketIterator(make_reviews(), 8, lambda x: x.label))
    with warnings.catch_warnings(action="error"):
        list(data.BucketIterator(make_reviews(), 8, lambda x: len(x.text)))


@both
def test_loose_arguments(lib, tmp_path):
    batches = lib.data.BucketIterator(make_reviews(lib), 8 / 2)
    assert [len(batch) for batch in batches] == [4] * 20 and len(batches) == 20
    assert list(lib.data.batch("abcde", 2.5)) == [["a", "b"], ["c", "d"], ["e"]]
    assert hasattr(lib.datasets, "SNLI") and not hasattr(lib.datasets, "X")
    (tmp_path / "t.json").write_text('{"a": 1}\n')
    assert len(lib.data.TabularDataset("t.json", "json", {}, csv_reader_params=None)) == 1


def test_calls_of_later_releases(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n")
    assert len(data.TabularDataset("t.csv", "csv", [], csv_reader_params=None)) == 1
    assert vocab.Vocab(Counter("a")).lookup_indices(["a", "z"]) == [2, 0]


@both
def test_setting_default_factory(lib):
    field = lib.data.Field()
    field.build_vocab([["a"]])
    stoi = field.vocab.stoi
    assert stoi.default_factory() == 0
    stoi.default_factory = lambda: 1
    assert (field.vocab["y"], field.process([["y"]]).item(), stoi["z"]) == (0, 1, 1)
    stoi.default_factory = stoi.__len__
    assert [stoi[word] for word in "vwv"] == [5, 6, 5]
    stoi.default_factory = None
    with pytest.raises(KeyError):
        field.process([["new"]])


def test_a_default_factory_is_saved_and_is_not_lost_by_going_native():
    field = data.Field()
    field.build_vocab([["a"]])
    field.vocab.stoi.default_factory = lambda: 2
    assert pickle.loads(pickle.dumps(field)).process([["z"]]).item() == 2
    with pytest.raises(UsageError, match="default_factory"):
        field.to_native()


def through_torch_with_dill(value):
    torch.save(value, file := io.BytesIO(), pickle_module=dill)
    return torch.load(io.BytesIO(file.getvalue()), pickle_module=dill, weights_only=False)


@pytest.mark.parametrize(
    "trip", [dill.copy, through_torch_with_dill, lambda v: pickle.loads(cloudpickle.dumps(v))]
)
def test_picklers_that_save_code_save_a_lambda(trip):
    field = data.Field(
        tokenize=lambda s: s.split("-"), preprocessing=data.Pipeline(lambda t: t * 2)
    )
    assert trip(field).preprocess("a-b") == ["aa", "bb"]


def test_a_dtype_as_old_dill_saved_it(tmp_path):
    content = pickle.dumps(torchtext.data.Field(dtype=torch.int32), protocol=0)
    dtype = (
        b"cdill._dill\n_get_attr\n(Vbuiltins\nVgetattr\ntR"
        b"(cdill._dill\n_import_module\n(Vtorch\ntRVint32\ntR"
    )
    assert content.count(b"Vint32\n") == 1
    (tmp_path / "old.pkl").write_bytes(content.replace(b"Vint32\n", dtype))
    assert convert("old.pkl")[""].dtype == "int32"


def test_a_converted_vocabulary_serves_in_a_program_for_018(tmp_path):
    (tmp_path / "vocab.txt").write_text("a\n<unk>\n")
    words = v018.Vocab(convert("vocab.txt")[""])
    assert (words.get_itos(), words(["a", "z"])) == (["a", "<unk>"], [0, 1])
    assert v018.Vocab(textfields.Vocab(["a"])).get_default_index() is None
    assert v018.Vocab({"b": 1, "a": 0}).get_itos() == ["a", "b"]
    for counts in (Counter(a=1, b=5), {"a": 1, "b": 5}):
        with pytest.raises(UsageError, match=r"textfields\.legacy\.vocab\.Vocab"):
            v018.Vocab(counts)


def test_attributes_of_a_vocabulary_for_018_are_saved():
    words = v018.Vocab(["a"])
    assert words.__getstate__().keys() == {"itos", "default_index"}
    words.pad_index, words.vectors = 3, torch.ones(1, 2)
    words.register_buffer("counts", torch.tensor([7]))
    torch.save(words, "words.pt")
    for twin in (torch.load("words.pt"), copy.deepcopy(words)):
        assert (twin.pad_index, twin.vectors.tolist(), twin.counts.item()) == (3, [[1, 1]], 7)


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
