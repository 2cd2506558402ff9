import gzip
import os
import pickle

import pytest

from textfields import read_lines
from textfields._data import index_store


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("reopen", ["read", "unpickle"])
def test_an_index_with_a_zeroed_page_is_built_again(tmp_path, monkeypatch, pack, reopen):
    monkeypatch.setenv("TEXTFIELDS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(index_store, "_MAX_IN_MEMORY", 1000)
    lines = [f"line {n}" for n in range(2000)]
    (path := tmp_path / "rows").write_bytes(pack("\n".join(lines).encode()))
    pickled = pickle.dumps(read_lines(path))
    [entry] = (tmp_path / "cache").rglob("*.index")
    with open(entry, "r+b") as file:
        file.seek(4096)
        file.write(bytes(4096))
    os.utime(entry, (1e9, 1e9))  # the clock may not have ticked
    assert list(read_lines(path) if reopen == "read" else pickle.loads(pickled)) == lines
