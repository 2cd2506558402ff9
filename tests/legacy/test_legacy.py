"""Where the legacy layer differs from torchtext 0.6 on purpose."""

import csv
import itertools
import ssl
from collections import Counter

import pytest
import torch

import textfields
from textfields import DataError, UsageError
from textfields.legacy import data, datasets, vocab

RAW = [("a", data.RawField()), ("b", data.RawField())]


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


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


def test_fix_length_holds_when_markers_fill_it():
    field = data.Field(fix_length=2, init_token="<", eos_token=">", truncate_first=True)
    assert field.pad([["a", "b"]]) == [["<", ">"]]
    field.fix_length = 1
    with pytest.raises(UsageError, match="at least 2"):
        field.pad([["a"]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tsv", 'x\tA\n"hi\tA\nbye\tB\n', "line 2: a quote"),
        ("a.tsv", '"hi\tA\nsay "bye"\tB\n', "line 1: a quote"),
        ("a.tsv", '"hi\tA\nbye"\tB\n', "line 1: a quote joins 2 lines"),
        ("a.csv", 'x,A\ny,"B\n', "line 2: a quote"),
        ("a.csv", "x,A\ny\n", "line 2: .* 1 cell"),
        ("a.csv", "x,A\nwell, no,B\n", "line 2: .* 3 cell"),
        ("a.csv", b"x,A\ncaf\xe9,B\n", "line 2"),
    ],
)
def test_a_table_that_would_lose_rows_or_cells(write, name, content, message):
    with pytest.raises(DataError, match=f"{name}, {message}"):
        data.TabularDataset(write(name, content), name[2:], RAW)


def test_the_ways_out_of_a_doubtful_quote(write):
    path = write("a.tsv", '"hi\tA\nbye"\tB\n')
    for quoting, cells in [(csv.QUOTE_NONE, ['"hi', 'bye"']), (csv.QUOTE_MINIMAL, ["hi\tA\nbye"])]:
        assert list(data.TabularDataset(path, "tsv", RAW, False, {"quoting": quoting}).a) == cells


def test_a_table_as_people_save_it(write):
    limit, long = csv.field_size_limit(), "x" * 2**20
    path = write("a.csv", f"\ufefftext,label\r\n\r\n{long},A,\r\n,\r\n\r\n")
    assert list(data.TabularDataset(path, "csv", {"text": RAW[0]}).a) == [long, ""]
    assert csv.field_size_limit() == limit
    with pytest.raises(DataError, match="Did you mean 'text'"):
        data.TabularDataset(path, "csv", {"Text": RAW[0]})
    with pytest.raises(DataError, match=r"a\.json, line 3: There is no key 'k'"):
        data.TabularDataset(write("a.json", '{"k": 1}\n\n{"j": 2}\n'), "json", {"k": RAW[0]})


def test_parallel_files(write):
    write("t.de", "a\rb\nc\nd\n")
    write("t.en", "A\n\nD\n")
    with pytest.warns(UserWarning, match="1 pair.* line 2"):
        assert list(datasets.TranslationDataset("t", (".de", ".en"), RAW).a) == ["a\rb", "d"]
    write("t.en", "A\nC\n")
    with pytest.raises(DataError, match=r"t\.de has 3, t\.en has 2"):
        datasets.TranslationDataset("t", (".de", ".en"), RAW)


def test_a_word_without_a_tag(write):
    with pytest.raises(DataError, match=r"a\.conll, line 4"):
        datasets.SequenceTaggingDataset(write("a.conll", "a\tO\n\nb\tO\nc\n"), RAW)


def test_bptt_does_not_drop_examples():
    with pytest.raises(UsageError, match="1 would be lost"):
        next(iter(data.BPTTIterator(rows_of(["a b c", "d e"]), 1, 2)))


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


def test_what_is_left_out_says_what_to_use():
    from textfields.legacy.datasets import WMT14

    class Unused(WMT14): ...

    for use in (lambda: WMT14.splits, Unused):
        with pytest.raises(ImportError, match=r"leaves out WMT14.*TranslationDataset\.splits"):
            use()
    with pytest.raises(ImportError, match="SubwordField"):
        data.ReversibleField()
    assert not hasattr(datasets, "Anything")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.Field(tokenize="revtok"), "SubwordField"),
        (lambda: data.Field(tokenize="nope"), "'basic_english'"),
        (lambda: data.Field().process([["a"]]), "build_vocab"),
        (lambda: data.LabelField(use_vocab=False).process(["label"]), "skip_header"),
        (lambda: data.Field(use_vocab=False).process([[1], []]), "pad_token must be numbers"),
        (lambda: data.TabularDataset.splits(train="a.csv"), "path="),
        (lambda: data.NestedField(data.Field(include_lengths=True)), "include_lengths"),
        (lambda: rows_of("ab").split(1.0), "split_ratio"),
        (lambda: rows_of("ab").split(random_state=3), "getstate"),
        (lambda: rows_of("ab").split(stratified=True), "'label' is not a field"),
        (lambda: vocab.Vocab(Counter(), vectors="v.txt"), r"Vectors\(path\)"),
    ],
)
def test_mistakes_name_their_fix(call, message):
    with pytest.raises(textfields.TextFieldsError, match=message):
        call()
