"""Files that would be misread are refused, and their nearest sound neighbours are read in silence."""

import pickle

import pytest

import textfields as tf
from textfields._data import read as readers
from textfields.legacy import convert

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["text", "label"]
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture(params=["in memory", "on disk"])
def write(request, tmp_path, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(readers, "_SMALL", 0)

    def write(content, name="data"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode())
        return path

    return write


@pytest.mark.parametrize(
    "header", ["label,text", "sentence,Label", "review,sentiment", "body,stars"]
)
def test_another_header_than_the_columns(write, header):
    path = write(f"{header}\n" + "Good,1\nBad,0\n" * 2)
    for _ in range(2):  # the second time, the index may be found on disk
        with pytest.raises(tf.DataError, match=r"line 1: .*header.*skip=1.*skip=0"):
            tf.read_csv(path, columns=NAMES)
    assert tf.read_csv(path, columns=NAMES, skip=1)[0] == {"text": "Good", "label": "1"}
    assert len(tf.read_csv(path, columns=NAMES, skip=0)) == 5


def test_swapped_names_below_a_title(write):
    with pytest.raises(tf.DataError, match=r"line 2: .*skip=2"):
        tf.read_csv(write("Reviews\nlabel,text\npos,Good\n"), columns=NAMES, skip=1)


@pytest.mark.parametrize("top", ["", "Text,Label\n", "Text,Label\ntext,1\n", "Why,question\n"])
def test_rows_and_the_same_header_need_no_word(write, top):
    assert tf.read_csv(write(top + "Good,pos\nBad,neg\n"), columns=NAMES)[-2]["text"] == "Good"


def test_text_after_the_last_column(write):
    path = write("label,text,\npos,Good, but long\nneg,Bad,\n")
    with pytest.raises(tf.DataError, match=r"line 2: .*'text'.*name all 3 columns"):
        tf.read_csv(path)
    assert tf.read_csv(path, columns=["label", "text", "rest"], skip=1)[0]["rest"] == " but long"
    assert tf.read_csv(write('label,text,\npos,"Good, but long",\n'))[0]["text"] == "Good, but long"


def test_tsv_files_that_each_have_one_valid_reading(write):
    paths = [write('"Hi" she said\t1\n', "a.tsv"), write('"a\tb ""c"""\t2\n', "b.tsv")]
    assert tf.read_csv(paths, columns=NAMES).column("text")[:] == ['"Hi" she said', 'a\tb "c"']


@pytest.mark.parametrize("text", ["1 Hi X\n2 you Y\n", "0\tHi\tX\n", "1 Hi\n2 you\n\n1 Go\n"])
def test_conll_whose_first_column_counts(write, text):
    with pytest.raises(tf.DataError, match=r"line 1: .*numbers them.*columns="):
        tf.read_conll(write(text))
    assert tf.read_conll(write(text), columns={"tokens": 1})[0]["tokens"][0] == "Hi"


@pytest.mark.parametrize("text", ["1 CD O\n2 CD O\n\nHi UH O\n", "1 O\n", "1 a O\n9 a O\n4 a O\n"])
def test_conll_with_numbers_as_words(write, text):
    assert tf.read_conll(write(text))[0]["tokens"][0] == "1"


@pytest.mark.parametrize("text", ["a\rb\rc\n", "a\rb\rc\r\n", "a\rb\rc\nd\re\n", "top\na\rb\rc\r"])
def test_lines_divided_by_cr(write, text):
    for read in (tf.read_lines, lambda path: tf.read_parallel(src=path, trg=path)):
        with pytest.raises(tf.DataError, match="data: some lines end with CR"):
            read(write(text))


def test_a_stray_cr_is_text(write):
    assert list(tf.read_lines(write("a\rb\nc\n"))) == ["a\rb", "c"]
    assert list(tf.read_lines(write("a\rb\rc\r"))) == ["a", "b", "c"]


def test_a_git_lfs_pointer(write, tmp_path):
    path = write(POINTER, "pos/1.txt")
    for read in (tf.read_csv, tf.read_lines, tf.read_jsonl, tf.read_conll, tf.read_conllu, convert):
        with pytest.raises(tf.DataError, match="git lfs pull"):
            read(path)
    with pytest.raises(tf.DataError, match="git lfs pull"):
        tf.read_folder(tmp_path)
    assert len(tf.read_lines(write("Its stubs start with:\n" + POINTER))) == 4


@pytest.mark.parametrize("read", [tf.read_folder, tf.read_parquet])
def test_a_dangling_folder(tmp_path, read):
    for folder in (tmp_path / "data/label=neg", tmp_path / "elsewhere"):
        folder.mkdir(parents=True)
        if read is tf.read_folder:
            (folder / "1").write_text("Hi")
        else:
            table = pytest.importorskip("pyarrow").table({"text": ["Hi"]})
            pytest.importorskip("pyarrow.parquet").write_table(table, folder / "1")
    try:
        (tmp_path / "data/label=pos").symlink_to(tmp_path / "elsewhere")
    except OSError:
        pytest.skip("needs symbolic links")
    assert len(read(tmp_path / "data")) == 2
    (tmp_path / "elsewhere").rename(tmp_path / "moved")
    with pytest.raises(tf.DataError, match=r"label=pos is a link to .*elsewhere"):
        read(tmp_path / "data")


def test_a_pickled_reader_of_a_refused_file_keeps_its_rows(write):
    csv = {"columns": NAMES, "delimiter": None, "quoting": None, "skip": None}
    for text, kind, options in [("a\rb\n", "lines", {}), ("label,text,\na,b,c\n", "csv", csv)]:
        text += "d,e,\n" * 4 * (kind == "csv")
        rows = readers.open_files(write(text), kind, "utf-8", **options)
        assert rows.shards[0].notes
        assert list(pickle.loads(pickle.dumps(rows))) == list(rows)
