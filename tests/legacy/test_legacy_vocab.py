"""Unknown tokens in a vocabulary of torchtext 0.6."""

import pickle
import ssl
from collections import Counter

import pytest
import torchtext

from textfields import UsageError, legacy
from textfields.legacy import data, vocab

both = pytest.mark.parametrize("lib", [torchtext, legacy], ids=lambda lib: lib.__name__)


def test_look_ups_change_nothing():
    words = vocab.Vocab(Counter("a"))
    assert words.stoi["z"] == words["z"] == 0
    assert "z" not in words.stoi and "z" not in words
    words.extend(vocab.Vocab(Counter("z")))
    assert words.stoi["z"] == 3


def test_any_unknown_token_works():
    field = data.Field(unk_token="[UNK]")
    field.build_vocab([["a"]], specials_first=False)
    assert field.process([["z"]]).item() == field.vocab.stoi["z"] == field.vocab["z"] == 1
    field.vocab = vocab.Vocab(Counter("a"), specials=["<pad>", "x", "[UNK]"])
    assert field.process([["z", "a"]]).tolist() == [[2], [3]]


def test_an_unseen_label_is_named():
    label = data.LabelField()
    label.build_vocab(["no", "yes"])
    for look_up in (lambda: label.process(["owl"]), lambda: label.vocab["owl"]):
        with pytest.raises(KeyError, match="'owl' is not in the vocabulary"):
            look_up()


@pytest.fixture(autouse=True)
def _work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(ssl, "_create_default_https_context", ssl._create_default_https_context)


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
