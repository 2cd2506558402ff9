import copy
import gzip
import io
import json
import os
import pickle
import random
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader

from textfields import (
    _restore_rows,
    read_conll,
    read_conllu,
    read_csv,
    read_jsonl,
    read_lines,
    read_parallel,
    read_parquet,
    split,
)
from textfields._data import index_store, shard
from textfields._data import read as opening
from textfields._utils.errors import DataError, StateError

KINDS = ["csv", "shards", "jsonl", "lines", "parallel", "conll", "conllu", "column", "split"]


def make(kind, folder):
    def write(name, pattern, head=""):
        content = (head + "".join(pattern.replace("@", str(n)) for n in range(200)))[:-1].encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
        return folder / name

    table = write("a.csv", '"é@\nmore",@\n\n', "text,label\n")
    if kind == "parquet":
        arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
        rows = arrow.Table.from_pylist(list(read_csv(table)))
        parquet.write_table(rows, folder / "a.parquet", row_group_size=30)
        return read_parquet(folder / "a.parquet")
    (folder / "none.csv").write_text("text,label\n")
    return {
        "csv": lambda: read_csv(table),
        "shards": lambda: read_csv(
            [table, folder / "none.csv", write("b.gz", "@;x@\n", "label;text\n")]
        ),
        "jsonl": lambda: read_jsonl(write("a.gz", json.dumps({"a": {"b": "@"}}) + "\n")),
        "lines": lambda: read_lines(write("a.txt", "line @\n", "\ufeff")),
        "parallel": lambda: read_parallel(src=write("de", "d@\n"), trg=write("en.gz", "eng @\n")),
        "conll": lambda: read_conll(write("a.conll", "# id = @\n#w@\tB\nx\tO\n\n")),
        "conllu": lambda: read_conllu(write("a.conllu", "1\tw@" + "\t_" * 8 + "\n\n")),
        "column": lambda: read_csv(table).column("text"),
        "split": lambda: split(read_csv(table), [0.7, 0.3])[0],
    }[kind]()


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch, tmp_path):
    """Run with indexes in memory, and with indexes in the cache folder."""
    monkeypatch.setenv("TEXTFIELDS_CACHE", str(tmp_path / "cache"))
    if request.param == "large":
        monkeypatch.setattr(opening, "_SMALL", 0)
    return request.param


large_only = pytest.mark.parametrize("size", ["large"], indirect=True)


def shipped(value):
    return pickle.loads(pickle.dumps(value))


def places(rows):
    return [rows._where(index) for index in range(len(rows))]


@pytest.mark.parametrize("kind", [*KINDS, "parquet"])
def test_copies_and_parts_have_the_same_rows(tmp_path, size, kind):
    rows = make(kind, tmp_path)
    expected, where = list(rows), places(rows)
    assert (tmp_path / "cache").exists() == (size == "large")
    picks = random.Random(0).choices(range(len(rows)), k=50)
    assert rows.__getitems__(picks) == [expected[pick] for pick in picks]
    assert rows[5:5] == []

    saved = io.BytesIO()
    torch.save(rows, saved)
    saved.seek(0)
    assert len(pickle.dumps(rows)) < 1500
    for twin in (shipped(rows), copy.deepcopy(rows), torch.load(saved)):
        assert list(twin) == expected
        assert twin._identity() == rows._identity()

    parts = rows._parts(300)
    assert len(parts) > 2
    assert len({part._identity() for part in parts}) == len(parts)
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
    for these in (parts, shipped(parts), [p for part in parts for p in part._parts(100)]):
        assert [row for part in these for row in part] == expected
        assert [place for part in these for place in places(part)] == where


def test_a_part_does_not_index_the_whole(tmp_path, size, monkeypatch):
    rows = make("csv", tmp_path)
    last, expected = shipped(rows._parts(300)[-1]), rows[-1]
    monkeypatch.setenv("TEXTFIELDS_CACHE", str(tmp_path / "elsewhere"))
    monkeypatch.delattr(shard, "prepare")
    assert last[-1] == expected
    assert last._where(len(last) - 1) == "a.csv, line 599"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_and_threads(tmp_path, monkeypatch, method):
    readers = []
    for kind in [*KINDS, "parquet"]:
        (tmp_path / kind).mkdir()
        monkeypatch.setattr(opening, "_SMALL", len(readers) % 2 * 2**20)
        readers.append(make(kind, tmp_path / kind))
    rows, expected = ConcatDataset(readers), [row for reader in readers for row in reader]
    loader = DataLoader(rows, 100, collate_fn=list, num_workers=2, multiprocessing_context=method)
    assert [row for batch in loader for row in batch] == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(shipped(rows).__getitem__, range(len(rows)))) == expected


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, mtime=0)])
def test_a_changed_file_is_refused_and_a_touched_one_is_not(tmp_path, size, pack):
    path = tmp_path / "a.txt"
    path.write_bytes(pack(b"aa\nb\n"))
    rows, before = read_lines(path), path.stat()
    saved, identity = pickle.dumps(rows), rows._identity()
    path.write_bytes(pack(b"aa\nb\n"))
    assert list(rows) == list(pickle.loads(saved)) == ["aa", "b"]

    path.write_bytes(pack(b"a\nbb\n"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    for use in (lambda: rows[0], rows._identity, lambda: pickle.loads(saved)[0]):
        with pytest.raises(DataError, match=r"a\.txt has changed"):
            use()
    again = read_lines(path)
    assert list(again) == ["a", "bb"]
    assert again._identity() != identity
    assert len(list(tmp_path.glob("cache/*/*"))) == (size == "large")

    path.unlink()
    restored = pickle.loads(saved)
    with pytest.raises(DataError, match="cannot be read"):
        restored[0]


def test_identity_is_of_content_and_options(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("x,y\n1,2\n3,4\n")
    rows = read_csv(tmp_path / "a.csv")
    assert rows._identity() == read_csv(tmp_path / "b.csv")._identity()
    others = [read_csv(tmp_path / "a.csv", columns=["p", "q"]), *map(rows.column, "xy")]
    assert len({one._identity() for one in [rows, *others, *split(rows, [1, 1])]}) == 6


def test_a_relative_path_survives_chdir(tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("here\n")
    monkeypatch.chdir(tmp_path)
    rows = read_lines("a.txt")
    monkeypatch.chdir(tmp_path.parent)
    assert list(rows) == list(shipped(rows)) == ["here"]


def test_many_shards_hold_few_descriptors(tmp_path, size):
    paths = [tmp_path / f"{n}.txt" for n in range(150)]
    for path in paths:
        path.write_text(path.stem)
    before = len(os.listdir("/dev/fd"))
    rows = read_lines(paths)
    assert list(rows) == [path.stem for path in paths]
    assert len(os.listdir("/dev/fd")) <= before + 32


def test_shards_need_the_same_columns(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_text("x,z\n1,2\n")
    with pytest.raises(DataError, match=r"b\.csv has the columns 'x', 'z'"):
        read_csv([tmp_path / "a.csv", tmp_path / "b.csv"])


@large_only
def test_an_index_is_reused_repaired_and_swept(tmp_path, size):
    first, second = tmp_path / "a.txt", tmp_path / "b.txt"
    first.write_text("a\n")
    second.write_text("b\n")
    read_lines(first)
    [entry] = tmp_path.glob("cache/*/*")
    inode = entry.stat().st_ino
    read_lines(first)
    assert entry.stat().st_ino == inode
    os.truncate(entry, entry.stat().st_size - 3)
    assert list(read_lines(first)) == ["a"]
    first.unlink()
    read_lines(second)
    assert not entry.exists()


@large_only
def test_an_unwritable_cache_falls_back_to_a_temporary_folder(tmp_path, size, monkeypatch):
    (tmp_path / "cache").write_text("a file, so no folder can be made here\n")
    monkeypatch.setattr(index_store, "_MAX_IN_MEMORY", 320)
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    assert list(shipped(make("jsonl", tmp_path))) == [{"a": {"b": str(n)}} for n in range(200)]
    assert list((tmp_path / "temp").iterdir()) == []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "cache"))
    with pytest.raises(DataError, match="TEXTFIELDS_CACHE"):
        read_lines(tmp_path / "cache")


@pytest.mark.parametrize("size", ["small"], indirect=True)
def test_a_small_file_that_unpacks_large_goes_to_disk(tmp_path, size, monkeypatch):
    monkeypatch.setattr(index_store, "_MAX_IN_MEMORY", 1000)
    assert make("jsonl", tmp_path)[-1] == {"a": {"b": "199"}}
    assert len(list(tmp_path.glob("cache/*/*"))) == 1


@pytest.mark.parametrize("state", [("future",), ("files", [{"new": 1}]), ("parallel", {})])
def test_foreign_state_is_refused(state):
    with pytest.raises(StateError):
        _restore_rows(*state)
