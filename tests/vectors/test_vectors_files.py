"""Text and binary word2vec files, plain and packed."""

import bz2
import gzip
import io
import lzma
import random
import tarfile
import warnings
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textfields import DataError, UsageError, Vectors
from textfields._arrays.vector_lines import parse_lines

pytestmark = pytest.mark.filterwarnings("error")

TEXT = "the 0.5 -1.25 2.0\ncafé 3.0 4.0 0.01\n7 7.0 8.0 9.25\n"
TABLE = {"the": [0.5, -1.25, 2], "café": [3, 4, np.float32(0.01)], "7": [7, 8, 9.25]}


def as_dict(vectors):
    return dict(zip(vectors.tokens, vectors.matrix.tolist(), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "file"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return as_dict(Vectors.read(path, **options))

    return read


def binary(table, end=b"\n"):
    rows = [word.encode() + b" " + np.array(row, "<f4").tobytes() for word, row in table.items()]
    header = f"{len(table)} {len(next(iter(table.values())))}\n".encode()
    return header + b"".join(row + end for row in rows)


def zipped(files):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


PACKERS = {
    "plain": bytes,
    "gz": lambda content: gzip.compress(content, mtime=0),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zip": lambda content: zipped({"__MACOSX/._v": b"\0", "v": content, "README.md": b"Hi"}),
    "tar": lambda content: tarred({"._v": b"\0", "v": content}),
    "tar.gz": lambda content: gzip.compress(tarred({"v": content}), mtime=0),
    "gz.zip": lambda content: zipped({"v.gz": gzip.compress(content, mtime=0)}),
}
SPELLINGS = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "trailing spaces": lambda text: text.replace("\n", "  \n"),
    "indented": lambda text: " " + text.replace("\n", "\n "),
    "tabs": lambda text: text.replace(" ", "\t"),
    "tab after word": lambda text: "".join(x.replace(" ", "\t", 1) for x in text.splitlines(True)),
    "wide gaps": lambda text: text.replace(" ", "   "),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "unended": str.rstrip,
} | {
    name: lambda text, name=name: text.encode(name)
    for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be")
}


@pytest.mark.parametrize("header", ["", "3 3\n"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_table(read, spelling, header):
    content = SPELLINGS[spelling](header + TEXT)
    assert read(content) == TABLE
    assert read(content, vocab=["café", "absent"]) == {"café": TABLE["café"]}


@pytest.mark.parametrize("packer", PACKERS)
def test_every_packing_gives_the_same_table(read, packer, tmp_path):
    for content in (TEXT.encode(), binary(TABLE), binary(TABLE, b"")):
        assert read(PACKERS[packer](content)) == TABLE
        assert read(PACKERS[packer](content), vocab=["7"]) == {"7": TABLE["7"]}
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("content", "table"),
    [
        ("a 1 2 3\nnew york 4 5 6\n", {"a": [1, 2, 3], "new york": [4, 5, 6]}),
        (". . . 4 5\na 1 2\n", {". . .": [4, 5], "a": [1, 2]}),
        ("area 51\t4\t5\na\t1\t2\nb\t1\t2\n", {"area 51": [4, 5], "a": [1, 2], "b": [1, 2]}),
        (
            "\x85 1\na\xa0b 2\nnan 3\nx\f 4\n\n",
            {"\x85": [1], "a\xa0b": [2], "nan": [3], "x\f": [4]},
        ),
        ("a 1 2\n  3 4\n", {"a": [1, 2], " ": [3, 4]}),
        ("1 2 3\n4 5 6\n", {"1": [2, 3], "4": [5, 6]}),
        ("2 1\na 5\nb 6\n", {"a": [5], "b": [6]}),
        ("7 3\na 5\nb 6\n", {"7": [3], "a": [5], "b": [6]}),
        ("<html> 0.5 1\n", {"<html>": [0.5, 1]}),
        ("a +1 .5 5. 1E2\n", {"a": [1, 0.5, 5, 100]}),
        ("0 3\n", {}),
    ],
)
def test_odd_words_and_widths(read, content, table):
    assert read(content) == table
    assert read(content, vocab=table) == table


@pytest.mark.parametrize("vocab", [None, ["a", "b"]])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2 3\nb 4 5\n", "file, line 2: expected a word and 3 .* cut short"),
        ("a 1 2 3\nx 4 5\nc 6 7 8\n", "line 2: .* Mend"),
        ("a 1 2\nx 4 5 6\n", r"line 2: .*'x 4'.*dim=2"),
        ("a 1 2\nb 4 x\nc 5 6\n", "line 2"),
        ("a 1 2\nb 4 1_0\nc 5 6\n", "line 2"),
        ("a 1 2\n\nb nan 3\n", "line 3: .*nan"),
        ("a 1 2\nb 1e39 3\n", "line 2: .*float32"),
        ("3 2\na 1 2\nb 3 4\n", "line 3: the header promises 3 rows, but 2 .* cut short"),
        ("1 2\na 1 2\nb 3 4\n", "promises 1 rows, but 2"),
        ("2 2\na 1 2 3\nb 3 4 5\n", "header says 2"),
        ("2 3\na 1\nb 3\n", "line 2: .*header=False"),
        ("5 1\na 1\nb 3\n", "header=False"),
        ("5 300\n", "cut short"),
        ("1 99999999999\n", "dimensions"),
        (
            "a 0.125 0.250 0.375 0.500 0.625\nb 0.125 0.250 0.375 0.500 0.6",
            "line 2: .*fewer digits",
        ),
        ("a 0,5 1,5\n", "no GloVe"),
        ("", "empty"),
        ("\n<!DOCTYPE html>\n<p>Error 404", "web page"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 12\n", "git lfs pull"),
        (b"\x80\4\x95", "pickle"),
        (binary({"a": [1, np.inf]}), "row 1: .*inf"),
        (binary({"new york": [1, 2], "b": [3, 4]}), "row 2: .*hold a space"),
        (binary(TABLE) + b"more", "more follows"),
        (b"99999999999999 3\n" + binary(TABLE)[4:], "cut short"),
    ],
)
def test_faults_are_named(read, content, message, vocab):
    with pytest.raises(DataError, match=message):
        read(content, vocab=vocab)


@pytest.mark.parametrize("end", [b"", b"\n"])
def test_small_binary_files_are_not_taken_for_text(read, end):
    rng = np.random.default_rng(0)
    for _ in range(300):
        rows = rng.standard_normal((rng.integers(3, 9), rng.integers(1, 4)), np.float32)
        table = {f"w{i}": row for i, row in enumerate(rows.tolist())}
        assert read(binary(table, end)) == table


def test_limits(read):
    with pytest.raises(DataError, match="line 2: a line can have at most"):
        read("a 1\n" + "b" * 5_000_000 + " 2\n")
    content = TEXT.encode()
    for _ in range(5):
        content = gzip.compress(content)
    with pytest.raises(DataError, match="times over"):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    assert read("area 51 4 5\na 1 2\n", dim=2) == {"area 51": [4, 5], "a": [1, 2]}
    assert read("1 1\na 5\n", header=False) == {"1": [1], "a": [5]}
    assert read(TEXT.encode("cp1252"), encoding="cp1252") == TABLE
    assert read(TEXT.encode("cp1252"), encoding="cp1252", vocab=["café"]).keys() == {"café"}
    with pytest.raises(DataError, match="3 dimensions, not dim=2"):
        read(TEXT, dim=2)
    for wrong in ({"vocab": "the"}, {"partial": "no"}, {"encoding": "hex"}, {"dim": 0}):
        with pytest.raises(UsageError, match=next(iter(wrong))):
            read(TEXT, **wrong)


@pytest.mark.filterwarnings("error")
def test_a_whole_file_needs_no_final_line_break(read):
    assert read("a 0.125 0.5\nb 0.25 0.5") == {"a": [0.125, 0.5], "b": [0.25, 0.5]}


def test_a_file_in_another_encoding_is_refused(read):
    with pytest.raises(DataError, match=r"not valid UTF-8.*encoding="):
        read(TEXT.encode("cp1252"))
    with pytest.warns(UserWarning, match="Skipped 1 word"):  # word2vec cuts long words by bytes
        assert read("é 1 2\nü 3 4\n".encode() + b"\xc3 5 6\n").keys() == {"é", "ü"}


@pytest.mark.parametrize("vocab", [None, ["a", "b"]])
def test_bad_and_repeated_words_give_one_warning(read, vocab):
    with pytest.warns(UserWarning, match="2 word.*not valid utf-8.* 1 word.*'a'") as caught:
        table = read(b"a 1 2\n\xff 3 4\nb 5 6\na 7 8\ncaf\xe9 9 9\n", vocab=vocab, encoding="utf-8")
    assert table == {"a": [1, 2], "b": [5, 6]}
    assert len(caught) == 1


@pytest.mark.parametrize("packer", ["plain", "gz", "tar", "tar.gz"])
@pytest.mark.parametrize("form", ["text", "binary"])
def test_a_cut_file_is_refused_or_gives_only_whole_rows(read, packer, form):
    rows = np.random.default_rng(0).integers(-9999, 9999, (400, 5)) / 64
    table = {f"w{i}": row for i, row in enumerate(rows.tolist())}
    text = "400 5\n" + "".join(f"{w} {' '.join(map(str, row))}\n" for w, row in table.items())
    content = PACKERS[packer](text.encode() if form == "text" else binary(table))
    for size in range(3000, 3045):
        with pytest.raises(DataError, match="cut short"):
            read(content[:size])
        with pytest.warns(UserWarning, match="cut short"):
            part = read(content[:size], partial=True)
        assert len(part) > 15
        assert list(part.items()) == list(table.items())[: len(part)]


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_of_several_files_needs_a_choice(read, pack):
    content = pack({"notes": b"Hello", "x/one": b"a 1\n", "two": b"b 2\n"})
    with pytest.raises(DataError, match=r"'notes', 'x/one', 'two'.*member="):
        read(content)
    with pytest.raises(DataError, match="Did you mean 'two'"):
        read(content, member="twoo")
    assert read(content, member="x/one") == {"a": [1]}
    with pytest.raises(DataError, match="no archive"):
        read(TEXT, member="two")


def test_many_blocks_with_a_few_odd_lines(read):
    rows = np.random.default_rng(0).standard_normal((6000, 20)).tolist()
    words = [f"w {i}x" if i % 2500 == 7 else f"w{i}" for i in range(len(rows))]
    lines = [f"{w} {' '.join(map(repr, row))}\n" for w, row in zip(words, rows, strict=True)]
    table = dict(zip(words, np.float32(rows).tolist(), strict=True))
    assert read("".join(lines)) == table
    assert read("".join(lines), vocab=words[::7]) == {word: table[word] for word in words[::7]}
    plain = {word.replace(" ", "_"): row * 3 for word, row in table.items()}
    assert read(binary(plain)) == plain
    lines[5800] = "short 1 2\n"
    for vocab in (None, ["w0"]):
        with pytest.raises(DataError, match="line 5,801"):
            read("".join(lines), vocab=vocab)


@given(st.lists(st.floats(-1e38, 1e38), min_size=1, max_size=5), st.sampled_from(["r", ".5f", "E"]))
def test_numbers_are_pythons_rounded_to_float32(values, form):
    texts = [repr(value) if form == "r" else format(value, form) for value in values]
    words, matrix = parse_lines(f"w {' '.join(texts)} \r\n".encode(), len(texts))
    assert words == [b"w"]
    assert matrix.tobytes() == np.float32([float(text) for text in texts]).tobytes()


@pytest.mark.parametrize(
    "line",
    [b"b 1 2", b"\n", b" 1 2\n", b"b 1\n", b"b 1 2 3\n", b"b  1 2\n", b"b 1 nan\n", b"b 1 -\n"],
)
def test_irregular_lines_are_left_to_the_careful_path(line):
    assert parse_lines(b"a 1 2\n" + line, 2) is None


@pytest.mark.parametrize("packer", PACKERS)
def test_damage_gives_only_our_errors(read, packer):
    rng, refused = random.Random(0), 0
    for _ in range(150):
        sample = rng.choice([TEXT.encode(), TEXT.encode("utf-16"), binary(TABLE)])
        content = bytearray(PACKERS[packer](sample))
        place = rng.randrange(min(len(content), 1700))
        content[place : place + rng.choice([1, 1, 4, 9999])] = rng.randbytes(1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            try:
                table = read(bytes(content), partial=rng.random() < 0.3)
            except DataError:
                refused += 1
            else:
                assert np.isfinite(list(table.values())).all()
    assert refused


def test_real_files(data):
    folder = data / "vectors"
    plain = as_dict(Vectors.read(folder / "fake_embeddings.5d.txt"))
    assert len(plain) == 15
    for path in folder.glob("fake_embeddings.5d.txt.*"):
        assert as_dict(Vectors.read(path)) == plain
    archive = folder / "multi-file-archive.zip"
    assert as_dict(Vectors.read(archive, member="folder/fake_embeddings.5d.txt")) == plain
    assert Vectors.read(folder / "glove.840B.300d.zip").dim == 300
    path = folder / "glove.6B.50d.subset.txt"
    lines = [line.split(" ") for line in path.read_text("utf-8").split("\n")[:-1]]
    assert as_dict(Vectors.read(path)) == {
        word: np.float32(list(map(float, row))).tolist() for word, *row in lines
    }
    for name, rows in (("wiki.en.vec", 99), ("wiki.simple.vec", 5)):
        with pytest.raises(DataError, match="cut short"):
            Vectors.read(folder / name)
        with pytest.warns(UserWarning, match="cut short"):
            assert Vectors.read(folder / name, partial=True).matrix.shape == (rows, 300)
