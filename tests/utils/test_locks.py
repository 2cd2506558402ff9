import sys
import threading

import pytest

import textfields as tf
from textfields._utils.locks import build_lock


def test_a_second_builder_waits_and_no_lock_file_is_left(tmp_path):
    events = []

    def second():
        with build_lock(tmp_path / "file"):
            events.append("second")

    with build_lock(tmp_path / "file"):
        (thread := threading.Thread(target=second)).start()
        thread.join(0.2)
        events.append("first")
    thread.join()
    assert events == ["first", "second"]
    assert list(tmp_path.iterdir()) == []


def test_the_builders_own_errors_pass_through(tmp_path):
    with pytest.raises(OSError, match="disk full"), build_lock(tmp_path / "file"):
        raise OSError("disk full")
    assert list(tmp_path.iterdir()) == []


def test_a_cache_is_built_without_filelock(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "filelock", None)
    schema, rows = tf.Schema(text=tf.Field()), [{"text": "a b"}, {"text": "b"}]
    schema.build_vocab(rows)
    assert len(schema.cache(rows, tmp_path / "cache")) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
