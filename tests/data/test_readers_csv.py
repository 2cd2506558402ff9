import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfields import read_csv
from textfields._data.formats import base as formats
from textfields._utils.errors import DataError, UsageError

CLEAN = 'text,label\n"Fine, really",pos\nNA,neg\n007,café\n'
ROWS = [
    {"text": "Fine, really", "label": "pos"},
    {"text": "NA", "label": "neg"},
    {"text": "007", "label": "café"},
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_csv(tmp_path / name, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN[:-1],
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.encode("utf-32"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\r"),
        "text;label\nFine, really;pos\nNA;neg\n007;café\n",
        "text\tlabel\nFine, really\tpos\nNA\tneg\n007\tcafé\n",
        "sep=;\ntext;label\nFine, really;pos\nNA;neg\n007;café\n",
        "\n,\n" + CLEAN.replace("\n", '\n\n,\n  \n"",""\n'),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", ",\n").replace("label,", "label"),
        CLEAN.replace("label", "label,,"),
        'text, label\n"Fine, really", pos\nNA, neg\n007,café\n',
        CLEAN.replace("text,label", " text , label"),
        ',text,label\n0,"Fine, really",pos\n1,NA,neg\n2,007,café\n',
        '"text","label"\n"Fine, really","pos"\n"NA","neg"\n"007","café"',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(read, content):
    assert list(read(content)) == ROWS


@pytest.mark.parametrize("title", ["All reviews\n", "All reviews,\n", "Reviews\n\n", "# a\n# b\n"])
@pytest.mark.filterwarnings("error")
def test_a_title_is_skipped(read, title):
    lines = title.count("\n")
    assert list(read(title + CLEAN)) == ROWS
    assert list(read(title + CLEAN, skip=lines)) == ROWS


def test_columns_are_found_in_another_case(read):
    rows = read(CLEAN.replace("text,label", "Text,LABEL"))
    assert list(rows.column("label")) == ["pos", "neg", "café"]
    assert list(map(list, rows._fetch_columns([1], ["label", "text"]))) == [["neg"], ["NA"]]
    assert rows._fetch_columns([1], ["text", "stars"]) is None
    assert read("Ab,aB\n1,2\n", "other.csv")._fetch_columns([0], ["ab"]) is None
    with pytest.raises(DataError, match=r"line 2.*Did you mean 'LABEL'"):
        rows.column("lable")


def test_columns_name_a_file_without_a_header(read):
    assert list(read(CLEAN.partition("\n")[2], columns=["text", "label"])) == ROWS
    assert list(read(CLEAN, columns=["text", "label"])) == ROWS
    assert read(CLEAN, columns=["a", "b"], skip=1)[1] == {"a": "NA", "b": "neg"}
    assert len(read("", columns=["a", "b"])) == len(read("a,b\n")) == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.encode("cp1252"), r"data\.csv, line 4: .*encoding="),
        (CLEAN.encode("utf-16-le"), "encoding="),
        (CLEAN.encode("utf-16") + b"\x00\xd8a\x00", "line 5: "),
        ('a,b\n"1\n2",3\n4\n5,6\n', "line 4: .* has 1 cell"),
        ("a,b\n1,2\n3,4,5\n", "line 3: .* has 3 cell"),
        ('a,b\n1,2\n"3,4\n5,6\n', "line 3: .*never closed"),
        ('a,b\n"1,2\n3,4\n"5",6\n', "line 2: .*2 line.* below"),
        ('a,b\n"1"\rx,2\n', "line 2: .*after its closing quote"),
        ('a, b\n1, 2\n3, "4"\n', "line 3: a space stands"),
        ("a,a\n1,2\n", "more than once.*columns="),
        ("a;b,c\n1;2,3\n", "delimiter="),
        ("Reviews\n" + CLEAN, "skip=1"),
        ("the text\nwell, yes\noh, no\nah, so\n", "skip=0"),
        ("", "no header"),
        (",\ufeff\n1,2\n", "no names"),
        (b"PK\x03\x04 and so on", "Excel"),
    ],
)
def test_a_flaw_is_named_with_its_line(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_an_encoding_can_be_named(read):
    assert list(read(CLEAN.encode("cp1252"), encoding="windows-1252")) == ROWS
    assert list(read("\ufeff" + CLEAN, encoding="cp1252")) == ROWS


def test_quotes_in_tsv(read):
    def texts(content, **options):
        return list(read(content, "data.tsv", columns=["t", "l"], **options).column("t"))

    assert texts('"hi\tA\nbye\tB\n') == ['"hi', "bye"]
    assert texts('"hi" there\tA\nbye\tB\n') == ['"hi" there', "bye"]
    assert texts('"say ""hi"""\tA\nbye\tB\n') == ['say "hi"', "bye"]
    assert texts('"two\nlines"\tA\nbye\tB\n') == ["two\nlines", "bye"]
    either = 'so\tC\n"hi\tA\nbye"\tB\n'
    with pytest.raises(DataError, match=r"line 2: .*quoting="):
        texts(either)
    assert texts(either, quoting=False) == ["so", '"hi', 'bye"']
    assert texts(either, quoting=True) == ["so", "hi\tA\nbye"]


def test_a_quote_or_a_cr_inside_a_bare_cell_is_text(read):
    rows = read('a,b\n5" nail,"x\ny"\n6" by 2",z\nc\rd,""\n')
    assert [list(row.values()) for row in rows] == [
        ['5" nail', "x\ny"],
        ['6" by 2"', "z"],
        ["c\rd", ""],
    ]
    assert rows._where(1) == "data.csv, line 4"


def test_a_large_cell_is_read_without_the_csv_limit(read):
    limit, cell = csv.field_size_limit(), "word, \n" * 150_000
    assert list(read(f'a,b\n"{cell}",1\nx,2\n').column("a")) == [cell, "x"]
    assert csv.field_size_limit() == limit


def test_an_unclosed_quote_is_not_buffered_to_the_end(read):
    with pytest.raises(DataError, match=r"line 3: .*32 MiB"):
        read(b'a,b\n1,2\n"' + (b"x" * 999 + b"\n") * 35_000)


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": "\\t"},
        {"delimiter": '"'},
        {"quoting": csv.QUOTE_MINIMAL},
        {"columns": "text"},
        {"columns": ["a", "a"]},
        {"encoding": "hex"},
        {"encoding": None},
        {"skip": -1},
    ],
)
def test_a_wrong_option_is_refused(read, options):
    with pytest.raises(UsageError, match=next(iter(options))):
        read(CLEAN, **options)


@given(
    table=st.lists(st.tuples(*[st.text('ab ,;"\r\n\t\1é\u2028', max_size=6)] * 3), max_size=12),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    block=st.sampled_from([3, 20, 1000]),
)
def test_what_the_csv_module_writes_is_read_back(
    tmp_path_factory, table, delimiter, quoting, block
):
    table = [(a, b, c + "z") for a, b, c in table]
    out = io.StringIO(newline="")
    csv.writer(out, delimiter=delimiter, quoting=quoting).writerows([("x", "y", "z"), *table])
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_bytes(out.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(formats, "BLOCK", block)
        rows = read_csv(path, delimiter=delimiter, quoting=True)
    assert [tuple(row.values()) for row in rows] == table
    assert [tuple(row.values()) for row in rows[::-2]] == table[::-2]


@pytest.mark.parametrize(
    ("name", "columns", "count"),
    [
        ("banking77/train.csv", None, 10_003),
        ("banking77/test.csv", None, 3_080),
        ("ag_news/test.csv", ["label", "title", "text"], 7_600),
        ("goemotions/dev.tsv", ["text", "labels", "id"], 5_426),
        ("goemotions/test.tsv", ["text", "labels", "id"], 5_427),
    ],
)
def test_public_files_agree_with_the_csv_module(data, name, columns, count):
    with open(data / name, newline="", encoding="utf-8") as file:
        expected = list(csv.DictReader(file, columns, delimiter="\t" if "tsv" in name else ","))
    rows = read_csv(data / name, columns=columns)
    assert len(rows) == count
    assert list(rows) == expected
    assert rows[::-97] == expected[::-97]


@pytest.mark.parametrize("header", ["text,label\n", '"text","label"\r\n', "\ufefftext,label\n"])
def test_files_joined_end_to_end_are_refused(tmp_path, header):
    (path := tmp_path / "joined.csv").write_bytes(f"{header}a,1\n{header}b,2\n".encode())
    with pytest.raises(DataError, match="line 3: the header stands here again"):
        read_csv(path)
    assert len(read_csv(path, columns=["x", "y"], skip=1)) == 3
