"""What is made from a private file is private, and does not outlive it."""

import gzip
import os
import stat

import pytest
from helpers import built

import textfields as tf
from textfields._data import read as readers

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.skipif(os.name == "nt", reason="needs POSIX file modes"),
]
SCHEMA = built(tf.Schema(text=tf.Field()), "a b")


@pytest.fixture(autouse=True)
def _usual_umask(tmp_path, monkeypatch):
    monkeypatch.setenv("TEXTFIELDS_CACHE", str(tmp_path / "cache"))
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "data/pos").mkdir(parents=True)
    (path := tmp_path / "data/pos/a.csv").write_text("text\na\nb\n")
    return path


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_a_cache_is_as_readable_as_its_sources(source, tmp_path, mode):
    (public := tmp_path / "public.csv").write_text("text\nb\na\n")
    source.chmod(mode)
    rows = tf.read_csv([public, source])
    views = [
        rows,
        rows.column("text"),
        tf.split(rows, [2, 2])[0],
        tf.read_folder(tmp_path / "data"),
    ]
    for number, view in enumerate([*views, tf.read_parallel(other=public, text=source)]):
        SCHEMA.cache(view, path := tmp_path / f"{number}.cache")
        assert mode_of(path) == mode


def test_a_cache_follows_a_source_that_is_closed_later(source, tmp_path):
    SCHEMA.cache(tf.read_csv(source), path := tmp_path / "a.cache")
    inode = path.stat().st_ino
    source.parent.chmod(0o700)
    assert len(SCHEMA.cache(tf.read_csv(source), path)[1]["text"]) == 1
    assert (mode_of(path), path.stat().st_ino) == (0o600, inode)


def test_a_cache_of_rows_from_anywhere_is_private(tmp_path):
    SCHEMA.cache(["a"], path := tmp_path / "a.cache")
    assert mode_of(path) == 0o600


@pytest.mark.parametrize("then", ["another", "the same", "an emptied one"])
def test_a_decoded_copy_is_private_and_goes_with_its_source(source, tmp_path, monkeypatch, then):
    (packed := tmp_path / "a.gz").write_bytes(gzip.compress(b"secret\n"))
    with monkeypatch.context() as patch:
        patch.setattr(readers, "_SMALL", 0)
        tf.read_lines(packed)
    tf.read_lines(source)
    [entry] = tmp_path.glob("cache/rows/*")
    assert b"secret" in entry.read_bytes() and mode_of(entry) == 0o600
    packed.unlink()
    if then == "the same":
        with pytest.raises(FileNotFoundError):
            tf.read_lines(packed)
    elif then == "another":
        tf.read_lines(source)
    else:
        packed.touch()
        tf.read_lines(packed)
    assert not entry.exists()
