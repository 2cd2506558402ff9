"""Work that is divided into chunks of rows."""

import os
import threading

from textfields._data import chunks


def test_no_more_than_eight_threads_are_used(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    eight = threading.Barrier(8, timeout=60)

    def job(chunk):
        eight.wait()
        return threading.get_ident()

    assert len(set(chunks.over_chunks(job, [["row"]] * 32, "test", use_threads=True))) == 8
