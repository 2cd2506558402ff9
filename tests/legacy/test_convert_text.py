"""Vocabularies kept as text get their own tools' ids."""

import gzip

import pytest

from textfields import DataError, StateError, UsageError, Vocab
from textfields.legacy import convert

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

SAMPLES = {
    "lines": (
        "[PAD]\n[UNK]\n(\né\n\u2028\n",
        Vocab(["[PAD]", "[UNK]", "(", "é", "\u2028"], "[UNK]"),
    ),
    "fairseq": ("é 2\na b 7\n", Vocab(["<s>", "<pad>", "</s>", "<unk>", "é", "a b"], "<unk>")),
    "opennmt": (
        "é\t2\n<s>\t1\nb\t7\n",
        Vocab(["<unk>", "<blank>", "</s>", "é", "<s>", "b"], "<unk>"),
    ),
    "allennlp": (
        "@@UNKNOWN@@\né@@NEWLINE@@\n",
        Vocab(["@@PADDING@@", "@@UNKNOWN@@", "é\n"], "@@UNKNOWN@@"),
    ),
}
SAVED_AS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text[:-1].encode(),
    "empty lines at the end": lambda text: (text + "\n\n").encode(),
    "trailing spaces": lambda text: text.replace("\n", " \n").encode(),
}


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / "vocab.txt").write_bytes(content)
        return convert(tmp_path / "vocab.txt", **options)[""]

    return run


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("format", SAMPLES)
def test_each_tools_ids_however_the_file_was_saved(read, format, way):
    text, expected = SAMPLES[format]
    assert read(SAVED_AS[way](text), format=format) == expected
    if format in ("lines", "allennlp"):
        assert read(SAVED_AS[way](text)) == expected
    else:
        with pytest.raises(DataError, match='format="fairseq" or format="opennmt"'):
            read(SAVED_AS[way](text))


def test_repeats_and_empty_lines_warn_and_move_no_id(read):
    with pytest.warns(UserWarning, match="more than once: 'a'"):
        assert read("a\nb\na\nc\n").encode(["a", "b", "c"]) == [2, 1, 3]
    with pytest.warns(UserWarning, match="line 2 is ''"):
        assert read("a\n\nb\n")["b"] == 2
    with pytest.warns(UserWarning, match="line 2 is ' '"):
        assert list(read("a\n \n")) == ["a", " "]
    with pytest.warns(UserWarning, match="more than once"):
        vocab = read("<unk> 1 #fairseq:overwrite\na 1\n", format="fairseq")
    assert vocab.encode(["<unk>", "a", "unseen"]) == [4, 5, 3]


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        ("a 1\nb\n", "fairseq", "line 2: fairseq writes"),
        ("a\t1\n", "fairseq", 'line 1.*format="opennmt"'),
        ("a 1\na 2\n", "fairseq", "line 2: 'a' already has an id"),
        ("a\t1\nb\tmany\n", "opennmt", "line 2: OpenNMT writes"),
        ('{"a": 0}', None, "neither a pickle nor"),
        ("A line of prose.\n", None, "neither a pickle nor"),
        ("", None, "is empty"),
        (b"a\ncaf\xe9\n", None, "line 2.*encoding="),
        (gzip.compress(b"a\n"), None, "Unpack it"),
    ],
)
def test_faults_name_the_line_and_the_fix(read, content, format, message):
    with pytest.raises(DataError, match=message):
        read(content, format=format)


def test_options(read, tmp_path):
    assert list(read(b"caf\xe9\n", encoding="cp1252")) == ["café"]
    assert read("a 5\n", format="fairseq").counts["a"] == 5
    with pytest.raises(UsageError, match="format must be one of"):
        read("a\n", format="bert")
    with pytest.raises(FileNotFoundError, match="Check the path"):
        convert(tmp_path / "absent")
    with pytest.raises(StateError, match="cut short"):
        read(b"(dp0\nVtext\np1\n")


def test_an_allennlp_folder(tmp_path):
    with pytest.raises(DataError, match="has no non_padded_namespaces"):
        convert(tmp_path)
    (folder := tmp_path / "vocabulary").mkdir()
    (folder / "non_padded_namespaces.txt").write_text("*tags\nlabels\n")
    for name in ("tokens", "pos_tags", "labels"):
        (folder / f"{name}.txt").write_text("@@UNKNOWN@@\na\n" if name == "tokens" else "b\na\n")
    for path in (folder, tmp_path):
        assert {k: v["a"] for k, v in convert(path).items()} == {
            "labels": 1,
            "pos_tags": 1,
            "tokens": 2,
        }
    (folder / "my_labels.txt").write_text("a\n")
    with pytest.raises(DataError, match=r"my_labels\.txt has no line @@UNKNOWN@@"):
        convert(folder)


def test_real_files(data):
    folder = data / "vocabularies"
    found = convert(folder / "allennlp")
    assert (len(found["labels"]), found["tokens"]["no such"]) == (2, 1)
    assert len(convert(folder / "fairseq.dict.txt", format="fairseq")[""]) == 8844 + 4
    assert len(convert(folder / "opennmt.vocab.txt", format="opennmt")[""]) == 2216 + 4
