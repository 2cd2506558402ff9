"""The readers, `Vectors.read` and the command line open a file by the same rules."""

import bz2
import gzip
import itertools
import lzma
import subprocess
import sys

import pytest

from textfields import DataError, Vectors, read_csv, read_lines
from textfields._cli.streams import text_lines
from textfields._io.stream import _ZSTD, Stream
from textfields._io.text import open_text

TEXT = "café 1 2\ndog 3 4\n"
OPENERS = [
    lambda path: [line.split()[0] for line in read_lines(path)],
    lambda path: [line.split()[0] for batch in text_lines(str(path), None) for line in batch[:]],
    lambda path: list(Vectors.read(path)),
]


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_every_caller_decompresses_and_decodes_alike(tmp_path, pack):
    encodings = ["utf-8", "utf-8-sig", "utf-16", "utf-32"]
    for encoding, end in itertools.product(encodings, ["\n", "\r\n", "\r"]):
        (path := tmp_path / "file").write_bytes(pack(TEXT.replace("\n", end).encode(encoding)))
        assert [words(path) for words in OPENERS] == [["café", "dog"]] * 3, (encoding, end)


@pytest.mark.parametrize("words", OPENERS)
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (gzip.compress(TEXT.encode())[:-9], "damaged or cut short"),
        (gzip.compress(TEXT.encode())[:-8] + bytes(8), "CRC.*damaged or cut short"),
        (lzma.compress(TEXT.encode())[:30] + bytes(80), "damaged or cut short"),
        (TEXT.encode("utf-16")[:-1], "line 2: .*cut short"),
        ("a 1\n\udc00 2\n".encode("utf-16", "surrogatepass"), "line 2: .*not valid utf-16"),
    ],
    ids=["truncated", "checksum", "corrupt", "half a character", "lone surrogate"],
)
def test_every_caller_reports_damage_alike(tmp_path, words, content, message):
    (path := tmp_path / "file").write_bytes(content)
    with pytest.raises(DataError, match=message):
        words(path)


def test_a_short_first_line_of_a_pipe_is_not_held_back():
    arrived = [b"a\n"]  # a second pull, which would block on a real pipe, raises IndexError
    assert next(iter(open_text(Stream(lambda _: arrived.pop()), "stdin", "utf-8"))) == b"a\n"


def test_a_python_without_bz2_and_lzma_reads_other_files(tmp_path):
    (path := tmp_path / "file").write_bytes(gzip.compress(TEXT.encode()))
    code = (
        "import sys; sys.modules.update(bz2=None, lzma=None, torch=None); import textfields as tf; "
        "print(len(tf.read_lines(sys.argv[1])), len(tf.Vectors.read(sys.argv[1])))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path]).split() == [b"2", b"2"]


@pytest.mark.parametrize("words", OPENERS)
def test_zstd(tmp_path, words, monkeypatch):
    zstd, path = pytest.importorskip(_ZSTD), tmp_path / "file"
    first, second = (zstd.compress(line.encode()) for line in TEXT.splitlines(True))
    skippable = b"\x50\x2a\x4d\x18\x04\0\0\0size"
    long = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    for content in (first + second, skippable + first + skippable + second):
        path.write_bytes(content)
        assert words(path) == ["café", "dog"]
    path.write_bytes(long.compress(TEXT.encode()) + long.flush())
    assert words(path) == ["café", "dog"]
    for content in (first + second[:-3], first + b"x" + second[1:]):
        path.write_bytes(content)
        with pytest.raises(DataError, match="damaged or cut short"):
            words(path)
    monkeypatch.setitem(sys.modules, _ZSTD, None)
    with pytest.raises(ImportError, match=r"pip install backports\.zstd"):
        words(path)


def test_a_suffix_is_seen_through_zst(tmp_path):
    (path := tmp_path / "a.tsv.zst").write_bytes(pytest.importorskip(_ZSTD).compress(b"a,b\t1\n"))
    assert list(read_csv(path, columns=["t", "l"])) == [{"t": "a,b", "l": "1"}]
