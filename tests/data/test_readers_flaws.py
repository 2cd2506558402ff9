"""Files that are flawed or ambiguous: they give the right rows, or a message with the true cause."""

import json
import pickle
import warnings

import pytest

from textfields import (
    DataError,
    Field,
    LabelField,
    Loader,
    Schema,
    UsageError,
    read_conll,
    read_conllu,
    read_csv,
    read_jsonl,
    read_lines,
    read_parquet,
    split,
)
from textfields._data import read as readers
from textfields._data.formats import base

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAMES = ["t", "l"]


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


def values(rows):
    """The rows as lists, after checking that pickles of the whole and of its ranges agree."""
    parts = pickle.loads(pickle.dumps(rows._parts(1)))
    assert list(rows) == list(pickle.loads(pickle.dumps(rows))) == [r for p in parts for r in p]
    return [list(row.values()) for row in rows]


def test_every_route_finds_a_column_in_another_case(write):
    rows, schema = read_csv(write("Text,n\na b,1\nb,2\n")), Schema(text=Field())
    schema.build_vocab(list(rows))
    routes = [next(iter(Loader(data, schema, batch_size=2))) for data in (rows, list(rows))]
    routes += [schema.process(rows), schema.collator()(rows[:])]
    assert [batch["text"].ids.tolist() for batch in routes] == [[[3, 2], [2, 1]]] * 4
    with pytest.raises(DataError, match="no column 'text'"):
        schema.process([{"Text": "a", "TEXT": "b"}])


def test_tsv_quotes_are_text_beside_a_quote_that_no_csv_writer_leaves(write):
    lines = ['"Hello."\tA\n', 'She said "hi"\tB\n']
    shards = [write(line, f"{n}.tsv") for n, line in enumerate(lines)]
    for path in (write("".join(lines)), shards):
        assert values(read_csv(path, columns=NAMES)) == [['"Hello."', "A"], ['She said "hi"', "B"]]
    assert values(read_csv(shards[0], columns=NAMES)) == [["Hello.", "A"]]
    doubled = write('"a ""b"""\tC\n', "2.tsv")
    with pytest.raises(DataError, match=r"some cells are quoted as in CSV.*quoting=True"):
        read_csv([*shards, doubled], columns=NAMES)
    rows = read_csv([*shards, doubled], columns=NAMES, quoting=True)
    assert rows.column("t")[::2] == ["Hello.", 'a "b"']


@pytest.mark.parametrize("block", [4, 1000])
def test_cr_line_ends(write, monkeypatch, block):
    monkeypatch.setattr(base, "BLOCK", block)
    rows = read_csv(write('text,label\r"one\ntwo",pos\r"a\rb\r\n",neg\r'))
    assert values(rows) == [["one\ntwo", "pos"], ["a\rb\r\n", "neg"]]
    rows = read_csv(write("t,l\rone,pos\rtwo,neg\r\n"), columns=["a", "b"], skip=1)
    assert values(rows) == [["one", "pos"], ["two", "neg"]]
    assert values(read_csv(write("a\rb,c\n"), columns=NAMES)) == [["a\rb", "c"]]
    with pytest.raises(DataError, match="end with CR"):
        read_lines(write("a\rb\n"))
    assert values(read_conll(write("a\rb\tO\n"), columns={"t": 0})) == [[["a\rb"]]]


@pytest.mark.parametrize(
    ("read", "options", "content", "message"),
    [
        (read_conll, {}, "a O\rb B-X\r\rc O\n", "line 1: .*end with CR"),
        (read_conll, {}, "# id = 1\ra O\rb O\n", "line 1: .*end with CR"),
        (read_csv, {"columns": NAMES, "skip": 1}, "t,l\ra,1\nb,2\n", "line 1: .*end with CR"),
        (read_csv, {}, "t,l\na,1\rb,2\n", "line 2: .*end with CR"),
        (read_csv, {}, "t,l\ra,1\nb,2\r", "end with CR"),
        (read_jsonl, {}, "{}\r{}\n", "line 1: .*end with CR"),
        (read_csv, {"columns": NAMES}, "a, b\t1\tx\nc\t2\ty\n", r"3 cells, divided by '\\t'"),
        (read_csv, {}, '{"text": "a", "label": 1}\n', "line 1: .*Use read_jsonl"),
        (read_csv, {"columns": NAMES}, '{"text":"a","label":1}\n', "Use read_jsonl"),
        (read_csv, {}, 't,l\n"say \\"hi\\"",1\n', "line 2: a backslash.*escapechar"),
        (read_csv, {}, "t,l\na,1\nb,1\nc,1\nwell\\, yes,1\n", "line 5: a backslash"),
        (read_jsonl, {}, '{\n"data": []\n}\n', "one JSON document.*json.load"),
        (read_conll, {}, "a O\n\nb x O\n", "line 3: .*from the left"),
        (read_conll, {"columns": {"t": 0}}, "a O\nb x O\n", "line 2: .*2 are due"),
        (read_conll, {"columns": {"t": 2}}, "a b O\n\nb O\n", "line 3: .*3 are due"),
        (read_conll, {}, "a\tO\n#\tb\tc\n", "line 2: .*comments="),
    ],
)
def test_the_true_cause_is_named(write, read, options, content, message):
    with pytest.raises(DataError, match=message):
        read(write(content), **options)


def test_one_json_document_is_named(write):
    squad = {"version": "1.1", "data": [{"paragraphs": [{"qas": [{"question": "Why?"}]}]}]}
    with pytest.raises(DataError, match=r"data\[\]\.paragraphs\[\]\.qas\..*json\.load"):
        Schema(question=Field()).build_vocab(read_jsonl(write(json.dumps(squad))))


def test_a_header_below_a_row_of_group_names_is_pointed_out(write):
    with pytest.raises(DataError, match=r"line 2: .*If it is the header.*skip="):
        read_csv(write("Details,,Values\ntext,label,score\na,b,1\n")).column("text")


def test_several_columns_for_a_field_that_takes_one():
    with pytest.raises(DataError, match='reads several columns.*join=" "') as caught:
        Schema(text=(("a", "b"), Field())).build_vocab([{"a": "x", "b": "y"}])
    assert "use a schema" not in str(caught.value)


def test_text_past_the_last_named_column_is_refused(write, monkeypatch):
    monkeypatch.setattr(base, "BLOCK", 16)
    monkeypatch.setattr(readers, "_SMALL", 0)
    path = write('label,text,\r\nham,Hi,\r\nham,Yo,""\r\nspam,Win now, call us\r\nspam,a,b\r\n')
    for _ in range(2):  # the second time, the index is found on disk
        with pytest.raises(DataError, match=r"line 4: .*'text'.* 2 row\(s\)"):
            read_csv(path)


def test_a_quoted_empty_cell_is_a_value(write):
    assert values(read_csv(write('text\na\n""\n\nb\n'))) == [["a"], [""], ["b"]]


@pytest.mark.parametrize("block", [4, 1000])
@pytest.mark.parametrize("columns", [None, {"tokens": 0, "tags": 1}])
def test_conll_comments(write, monkeypatch, block, columns):
    monkeypatch.setattr(base, "BLOCK", block)
    labels = ["# id 42|domain=en", "# sent_id=1", "# newdoc", "#end document", "#|http://a|[2020]"]
    for gap in "\t ":
        for label in labels:
            text = f"{label}\n#tag|B\n#|O\na|O\n\n{label}\n#id|O\n".replace("|", gap)
            assert values(read_conll(write(text), columns=columns)) == [
                [["#tag", "#", "a"], ["B", "O", "O"]],
                [["#id"], ["O"]],
            ]
    path = write("# newdoc\n% x\na O\n")
    for comments, words in ([], ["#", "%", "a"]), ("%", ["#", "a"]), (["#", "%"], ["a"]):
        assert values(read_conll(path, columns=columns, comments=comments))[0][0] == words
    with pytest.raises(UsageError, match="comments must be"):
        read_conll(path, comments=True)


@pytest.mark.parametrize("block", [4, 1000])
def test_conll_of_varying_width(write, monkeypatch, block):
    monkeypatch.setattr(base, "BLOCK", block)
    text = "#begin document (a); part 0\nd Hi X *\n\n# # Y * * *\nd go Z * * *\n\n#end document\n"
    rows = read_conll(write(text), columns={"tokens": 1, "tags": 2})
    assert values(rows) == [[["Hi"], ["X"]], [["#", "go"], ["Y", "Z"]]]
    word = "1\tHi" + "\t_" * 8
    path = write(f"{word}\tpred\tARG0\n\n{word}\n")
    assert [row[1] for row in values(read_conllu(path))] == [["Hi"], ["Hi"]]
    with pytest.raises(DataError, match="read_conllu"):
        read_conll(write(f"# text = Hi\n{word}\n"))


@pytest.mark.parametrize(
    ("read", "content", "layout", "before"),
    [
        (read_csv, 't\tl\n"a"\t1\nb "c"\t2\n', {"quoting": True}, [["a", "1"], ['b "c"', "2"]]),
        (read_csv, 'text\na\n""\n', {}, [["a"]]),
        (read_csv, 'text\r"a\rb"\r', {}, [["a\nb"]]),
        (read_conll, "# newdoc\na O\n", {}, [[["#", "a"], ["newdoc", "O"]]]),
        (read_csv, 't\tl\n"a"\t1\n', {}, None),
        (read_csv, 'text\r"a"\r', {}, None),
        (read_conll, "# newdoc\na\tO\n", {}, None),
    ],
)
def test_a_reader_pickled_under_other_rules_keeps_its_rows(
    write, monkeypatch, read, content, layout, before
):
    """Today's index on disk is not reused, and the identity differs just where the rows do."""
    monkeypatch.setattr(readers, "_SMALL", 0)
    restore, (kind, [saved]) = (new := read(path := write(content))).__reduce__()
    del saved["options"]["rules"]  # the next lines give what the first release pickled
    later = ("swapped", "keeps_empty", "has_labels", "notes")
    saved["layout"] = {k: v for k, v in saved["layout"].items() if k not in later} | layout
    saved["count"] = len(before or new)
    old = restore(kind, [saved])
    assert values(old) == (before or values(new))
    assert (
        (old._identity() == new._identity()) == (values(old) == values(read(path))) == (not before)
    )


def test_parquet_datasets(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = {"text": list("abcd"), "lang": ["en", "a/b c", None, "en"], "year": [1, 2, 1, 10]}
    table["user"] = [{"name": "x"}, None, {"name": None}, None]
    parquet.write_to_dataset(arrow.table(table), folder := tmp_path / "set", ["lang", "year"])
    (folder / "_SUCCESS").touch()
    rows = read_parquet(folder)
    assert values(rows) == [list(row.values()) for row in read_parquet([folder])]
    assert list(rows) == parquet.read_table(folder, partitioning="hive").to_pylist()
    assert list(read_parquet(sorted(folder.rglob("*.parquet")))) == list(rows)
    by_text = dict(zip(rows.column("text"), rows.column("user.name"), strict=True))
    assert by_text == {"a": "x", "b": None, "c": None, "d": None}
    (folder / "lang=en").rename(folder / "lang=fr")
    assert read_parquet(folder)._identity() != read_parquet(next(folder.glob("*fr")))._identity()
    (tmp_path / "empty").mkdir()
    with pytest.raises(DataError, match="no Parquet files"):
        read_parquet(tmp_path / "empty")


def test_parquet_shards_of_which_some_have_an_index(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"text": list("abcde")})
    pytest.importorskip("pyarrow")
    frame.iloc[[0, 3, 1]].to_parquet(tmp_path / "0.parquet")
    frame.iloc[4:].to_parquet(tmp_path / "1.parquet")
    assert values(read_parquet(tmp_path)) == [["a"], ["d"], ["b"], ["e"]]


def test_a_dictionary_column_is_not_copied_for_each_batch(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    words = [f"word{n % 20_000}" for n in range(40_000)]
    parquet.write_table(arrow.table({"w": arrow.array(words).dictionary_encode()}), tmp_path / "a")
    rows = read_parquet(tmp_path / "a")
    assert list(rows.column("w")) == words
    assert len(rows.shards[0]._get_index().copy) < 2 * sum(map(len, words))


@pytest.mark.parametrize("library", ["pyarrow", "polars"])
def test_tables_are_rows(library):
    module = pytest.importorskip(library)
    rows = [{"text": ["a", "b"][: n % 2 + 1], "label": "xy"[n % 2]} for n in range(6)]
    table = module.Table.from_pylist(rows) if library == "pyarrow" else module.DataFrame(rows)

    def run(data, labels):
        schema = Schema(text=Field(tokenize=None), label=LabelField())
        schema.build_vocab(data)
        batches = [*Loader(data, schema, batch_size=4, shuffle=True, seed=0), schema.process(data)]
        batches += Loader(schema.cache(data), schema, batch_size=6)
        parts = [list(part) for part in split(data, [4, 2], stratify="label", seed=0)]
        ids = [(batch["text"].ids.tolist(), batch["label"].tolist()) for batch in batches]
        return ids, parts, schema["label"].process(labels).tolist()

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of so small a vocabulary
        assert run(table, table["label"]) == run(rows, [row["label"] for row in rows])
