import bz2
import contextlib
import gzip
import json
import lzma

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfields import (
    read_conll,
    read_conllu,
    read_csv,
    read_jsonl,
    read_lines,
    read_parallel,
    read_parquet,
)
from textfields._arrays.line_ends import line_ends
from textfields._data.formats import base as formats
from textfields._utils.errors import DataError, UsageError


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def test_line_ends():
    assert line_ends(b"a\n\nb").tolist() == [2, 3]
    assert line_ends(b"").dtype == "int64"


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("", []),
        ("\ufeff", []),
        ("\n", [""]),
        ("a\n\n b ", ["a", "", " b "]),
        ("\ufeffa\r\nb\r\n", ["a", "b"]),
        ("a\rb\r", ["a", "b"]),
        ("a\rb\nc\x85d\u2028e\x0c\n", ["a\rb", "c\x85d\u2028e\x0c"]),
    ],
)
def test_lines(write, content, lines):
    rows = read_lines(write(content))
    assert list(rows) == lines
    assert rows[::-1] == lines[::-1]


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_compression_goes_by_content(write, packer):
    packed = packer.compress("é\r\nb\r\n".encode("utf-16"))
    assert list(read_lines(write(packed))) == ["é", "b"]
    assert list(read_lines(write("BZh9 plain", "data.bz2"))) == ["BZh9 plain"]
    with pytest.raises(DataError, match="cut short"):
        read_lines(write(packed[:-9]))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le"])
@pytest.mark.parametrize("line", ["one two", "это не так уж и плохо"])
def test_wide_text_without_a_mark_needs_its_encoding(write, encoding, line):
    path = write(f"{line}\n".encode(encoding))
    with pytest.raises(DataError, match="without a byte-order mark.*encoding="):
        read_lines(path)
    assert list(read_lines(path, encoding=encoding)) == [line]
    assert list(read_lines(write(f"a\0{line}\0\n"))) == [f"a\0{line}\0"]


def test_an_endless_line_is_refused(write):
    with pytest.raises(DataError, match=r"line 2: .*32 MiB"):
        read_lines(write(gzip.compress(b"a\n") + gzip.compress(b"x" * 2**20) * 4000))


def test_paths_that_are_no_files(tmp_path):
    with pytest.raises(FileNotFoundError, match="Patterns are not expanded") as caught:
        read_lines(tmp_path / "*.txt")
    assert isinstance(caught.value, DataError)
    with pytest.raises(DataError, match="folder"):
        read_lines(tmp_path)
    for wrong in ([], None, 3):
        with pytest.raises(UsageError, match="list of paths"):
            read_lines(wrong)


def test_parallel(write):
    de, en = write("a\rb\nc\n", "x.de"), write("A\r\nC", "x.en")
    rows = read_parallel(src=de, trg=en)
    assert list(rows) == [{"src": "a\rb", "trg": "A"}, {"src": "c", "trg": "C"}]
    assert rows._where(1) == "x.de and x.en, line 2"
    assert list(map(list, rows._fetch_columns(range(2), ["trg"]))) == [["A", "C"]]
    assert rows._fetch_columns(range(2), ["tgt"]) is None
    longer = write("1\n2\n3\n", "y.en")
    with pytest.raises(DataError, match=r"x\.de has 2, y\.en has 3"):
        read_parallel(src=de, trg=longer)
    with pytest.raises(DataError, match="same number"):
        read_parallel(src=[de, longer], trg=[longer, en])
    with pytest.raises(UsageError, match="by name"):
        read_parallel(de, en)


def test_jsonl_and_dotted_keys(write):
    objects = [{"user": {"name": "a", "x.y": {"z": 1}}}, {"user.name": "b"}, {"user": {"id": 3}}]
    rows = read_jsonl(write("\n \r\n\ufeff".join(map(json.dumps, objects))))
    assert list(rows) == objects
    assert rows[0]["user.x.y.z"] == 1
    assert "user.name" in rows[0] and "user.name" not in rows[2]
    assert rows.column("user.name")[:2] == ["a", "b"]
    assert rows._fetch_columns(range(3), ["user.name"]) is None
    with pytest.raises(DataError, match=r"line 5: there is no column 'user\.name'"):
        list(rows.column("user.name"))


@pytest.mark.parametrize(
    "line", ['{"a": ', "[1]", "{}, {}", '{"a":' * 100_000, '{"a": ' + "1" * 9000 + "}"], ids=len
)
def test_a_bad_json_line_is_named(write, line):
    with pytest.raises(DataError, match="data, line 3: "):
        list(read_jsonl(write("{}\n\n" + line + "\n{}\n")))


@pytest.mark.parametrize("gap", ["\t", " "])
@pytest.mark.parametrize("block", [5, 1000])
def test_conll(write, monkeypatch, gap, block):
    monkeypatch.setattr(formats, "BLOCK", block)
    text = "-DOCSTART-|O\n\n# id = 1\n#tag|B\n# a b c\nis|O\n \t\n\n#|O\r\na\xa0b|O"
    rows = read_conll(write(text.replace("|", gap)))
    assert list(rows) == [
        {"tokens": ["#tag", "is"], "tags": ["B", "O"]},
        {"tokens": ["#", "a\xa0b"], "tags": ["O", "O"]},
    ]
    assert [rows._where(0), rows._where(1)] == ["data, line 4", "data, line 9"]


def test_conll_columns(write):
    path = write("# id = 1\nEU NNP I-NP B-ORG\n# # I-NP O\n")
    assert read_conll(path, columns={"pos": 1, "ner": -1})[0] == {
        "pos": ["NNP", "#"],
        "ner": ["B-ORG", "O"],
    }
    for text in ("a\tO\nb\n", "a\tO\n#b\n", "a O\nb c O\n", "\nlone\n"):
        with pytest.raises(DataError, match="line 2: "):
            read_conll(write(text))


def test_conllu(write):
    def lines(*words):
        return "".join(word.replace("|", "\t") + "\t_" * 8 + "\n" for word in words)

    rows = read_conllu(write("# text = x\ty\n" + lines("1-2|du", "1|de", "2|#", "2.1|x", "3|1 0")))
    assert rows[0]["form"] == ["de", "#", "1 0"]
    assert " ".join(rows[0]) == "id form lemma upos xpos feats head deprel deps misc"
    with pytest.raises(DataError, match="line 2: the id is '1', where 2"):
        read_conllu(write(lines("1|a", "1|b")))


def test_parquet(tmp_path, write):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = [{"text": f"t{n}", "tags": [n], "user": {"id": n}} for n in range(3000)]
    path = tmp_path / "data.parquet"
    parquet.write_table(arrow.Table.from_pylist(table), path, row_group_size=1300)
    rows = read_parquet([path, write(gzip.compress(path.read_bytes()))])
    assert list(rows) == table * 2
    assert rows[::-701] == (table * 2)[::-701]
    assert rows.column("user.id")[1299:1302] == [1299, 1300, 1301]
    assert rows._where(3005) == "data, row 5"
    halves = path.read_bytes()[:99], path.read_bytes()[99:]
    assert list(read_parquet(write(bytes(4).join(map(lzma.compress, halves)), "xz"))) == table
    parquet.write_table(arrow.Table.from_pylist(table).slice(0, 0), path)
    assert list(read_parquet(path)) == []
    with pytest.raises(DataError, match="cannot be read as Parquet"):
        read_parquet(write("a,b\n"))


PIECES = [bytes([byte]) for byte in b'a1,;\t"\n\n\r #{}\0\xff'] + [b"\xff\xfe", b"\x1f\x8b"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join))
def test_any_bytes_give_rows_or_our_error(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("fuzz") / "data"
    path.write_bytes(content)
    for read in (read_csv, read_jsonl, read_lines, read_conll, read_conllu):
        with contextlib.suppress(DataError):
            rows = read(path)
            assert list(rows) == [rows[index] for index in range(len(rows))]


def test_public_lines(data):
    with gzip.open(data / "imdb/reviews.jsonl.gz") as file:
        reviews = [json.loads(line) for line in file]
    assert len(reviews) == 5_000
    assert list(read_jsonl(data / "imdb/reviews.jsonl.gz")) == reviews
    folder = data / "multi30k"
    pairs = read_parallel(src=folder / "train.de", trg=folder / "train.en")
    assert len(pairs) == 29_000
    assert "\n".join([*pairs.column("src"), ""]).encode() == (folder / "train.de").read_bytes()
    assert list(read_lines(folder / "val.de.gz")) == list(read_lines(folder / "val.de"))


@pytest.mark.parametrize(("name", "count"), [("wnut17train", 3_394), ("emerging.dev", 1_009)])
def test_public_conll(data, name, count):
    path = data / f"wnut17/{name}.conll"
    rows = read_conll(path)
    words = [line.split("\t") for line in path.read_bytes().decode().split("\n") if line.strip()]
    assert len(rows) == count
    assert [list(pair) for row in rows for pair in zip(*row.values(), strict=True)] == words


@pytest.mark.parametrize(("name", "count"), [("dev", 2_001), ("test", 2_077)])
def test_public_conllu(data, name, count):
    path = data / f"ud_english_ewt/en_ewt-ud-{name}.conllu"
    rows = read_conllu(path)
    lines = [line.split("\t") for line in path.read_bytes().decode().split("\n")]
    assert len(rows) == count
    assert [list(word) for row in rows for word in zip(*row.values(), strict=True)] == [
        cells for cells in lines if cells[0].isdigit()
    ]
