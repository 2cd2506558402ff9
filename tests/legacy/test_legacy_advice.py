"""What an old program or file is told, and when it is told nothing."""

import types
from collections import Counter

import pytest

from textfields import DataError, UsageError
from textfields.legacy import convert, data, v018, vocab
from textfields.legacy._corpora018 import fill_corpus_module

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_minus_one_is_the_cpu():
    assert data.Iterator(data.Dataset([], []), 2, device=-1).device is None
    with pytest.warns(UserWarning, match="a number for device"):
        data.Iterator(data.Dataset([], []), 2, device=0)


def test_the_vocab_of_an_earlier_release_is_pointed_to():
    for arguments, options in [((), {"min_freq": 1}), ((None, 1), {}), ((), {})]:
        with pytest.raises(UsageError, match=r"0\.14 and later.*textfields\.legacy\.vocab import"):
            v018.Vocab(Counter("aab"), *arguments, **options)
    assert vocab.Vocab(Counter("aab"), min_freq=1)["a"] == 2


def test_the_length_of_a_corpus(tmp_path):
    (tmp_path / "datasets/AG_NEWS").mkdir(parents=True)
    (tmp_path / "datasets/AG_NEWS/train.csv").write_text('"3","Up","Stocks rise"\n')
    rows = fill_corpus_module(types.ModuleType("ag_news"), "AG_NEWS")(tmp_path, split="train")
    with pytest.raises(TypeError, match=r"0\.14 and later.*list\("):
        len(rows)
    assert list(rows) == [(3, "Up Stocks rise")]


@pytest.mark.parametrize("name", ["ids.json", "ids"])
@pytest.mark.parametrize("top", ["// ids\n{", "{\n// ids", "/* ids */ {", '{"x": 4, // ids'])
def test_json_with_a_comment(tmp_path, name, top):
    (tmp_path / name).write_text(top + '\n"a": 0,\n"b": 1,\n"c": 2,\n"d": 3\n}\n')
    with pytest.raises(DataError, match=r"not valid JSON.*line \d.*a comment"):
        convert(tmp_path / name)


def test_tokens_that_start_like_json(tmp_path):
    (tmp_path / "vocab.txt").write_text('//\n{\n"\n:\n}\n')
    assert len(convert(tmp_path / "vocab.txt")[""]) == 5


def test_quoted_cells_may_hold_many_crs(tmp_path):
    (tmp_path / "a.csv").write_bytes(b'"a\rb\rc"\n')
    rows = data.TabularDataset(tmp_path / "a.csv", "csv", [("text", data.Field())])
    assert rows[0].text == ["a", "b", "c"]
