"""The legacy iterators' orders and arguments."""

import itertools
import ssl
import warnings

import pytest
import torchtext

from textfields import UsageError, legacy
from textfields.legacy import data

both = pytest.mark.parametrize("lib", [torchtext, legacy], ids=lambda lib: lib.__name__)


def rows_of(texts):
    fields = [("text", data.Field())]
    dataset = data.Dataset((data.Example.fromlist([text], fields) for text in texts), fields)
    fields[0][1].build_vocab(dataset)
    return dataset


@pytest.mark.parametrize("options", [{}, {"sort_key": lambda x: len(x.text)}, {"train": False}])
def test_bucket_iterator_buckets(options):
    batches = list(data.BucketIterator(rows_of(["a", "a " * 20] * 50), 10, **options))
    assert sum(batch.text.numel() for batch in batches) == 1050


def test_an_unsorted_evaluation_keeps_the_order_of_the_file():
    batches = data.BucketIterator(rows_of(["a a", "a", "a a a"]), 1, train=False, sort=False)
    assert [len(batch.text) for batch in batches] == [2, 1, 3]


def test_repeat_goes_on_and_ends_only_with_no_rows():
    batches = data.Iterator(rows_of("abc"), 2, repeat=True)
    assert [len(batch) for batch in itertools.islice(batches, 5)] == [2, 1, 2, 1, 2]
    assert (batches.iterations, batches.epoch) == (5, 2)
    assert list(data.Iterator(rows_of([]), 2, repeat=True)) == []


def test_no_batch_is_empty():
    def tokens(new, count, size):
        return size + new

    assert list(data.batch([9, 1], 5, tokens)) == [[9], [1]]
    assert sorted(data.pool([3, 1, 2], 2, int, shuffle=True)) == [[2], [3, 1]]
    assert len(list(data.Iterator(rows_of("abc"), 2, batch_size_fn=lambda _, n, __: n))) == 2


def test_bptt_does_not_drop_examples():
    with pytest.raises(UsageError, match="1 would be lost"):
        next(iter(data.BPTTIterator(rows_of(["a b c", "d e"]), 1, 2)))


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
