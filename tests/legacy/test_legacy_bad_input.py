"""Files and calls that the legacy layer refuses, where torchtext 0.6 went on or failed obscurely."""

import csv
from collections import Counter

import pytest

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
