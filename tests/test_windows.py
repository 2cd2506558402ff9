"""What differs on Windows. `make test-windows` runs these there, and most of them hold everywhere."""

import gc
import gzip
import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest
from helpers import ROOT, built, command, environment, open_cache, python

import textfields as tf
from textfields._cli import main
from textfields._data import index_store, read
from textfields._fields import tfidf

IS_WINDOWS = os.name == "nt"
windows_only = pytest.mark.skipif(not IS_WINDOWS, reason="needs Windows: make test-windows")
ROWS = [{"text": "a b"}, {"text": "b"}]
CACHE_ON_A_SIGNAL = """
import sys, time, textfields as tf

@tf.register("slow")
def slow(text):
    if text == "slow":
        print("encoded")
        time.sleep(1)
    return [text]

schema, rows = tf.Schema(text=tf.Field("slow")), tf.read_csv("rows.csv")
schema.build_vocab([{"text": "a"}])
print("ready", flush=True)
sys.stdin.read()
print(len(schema.cache(rows, "rows.cache")))
"""


@pytest.fixture(autouse=True)
def _in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def schema():
    return built(tf.Schema(text=tf.Field()), *ROWS)


def list_ids(cache):
    return [row["text"].tolist() for row in cache]


def test_bytes_that_text_mode_would_change_are_read_exactly(tmp_path):
    (tmp_path / "é 中.csv").write_bytes('text\r\n"a\r\nb"\r\nc\x1ad\r\né中\r\n'.encode())
    assert list(tf.read_csv("é 中.csv").column("text"))[::-1] == ["é中", "c\x1ad", "a\r\nb"]


def test_an_error_shows_a_path_as_it_is_typed(tmp_path):
    paths = [tmp_path / folder / "rows.jsonl" for folder in ("new", "test")]
    for path, content in zip(paths, (b"{}\n", b"{}\n{\n"), strict=True):
        path.parent.mkdir()
        path.write_bytes(content)
    with pytest.raises(tf.DataError) as caught:
        list(tf.read_jsonl(paths))
    assert str(caught.value).startswith(f"{paths[1]}, line 2")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_edited_file_is_indexed_again_while_its_old_index_is_mapped(tmp_path, monkeypatch, pack):
    monkeypatch.setenv("TEXTFIELDS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(read, "_SMALL", 0)
    (path := tmp_path / "rows.txt").write_bytes(pack(b"a\nb\n"))
    assert list(tf.read_lines(path)) == ["a", "b"]
    [entry] = tmp_path.glob("cache/rows/*")
    mapped = index_store.find(entry)  # as another process would hold it
    path.write_bytes(pack(b"c\nd\ne\n"))
    rows = tf.read_lines(path)
    assert list(rows) == list(tf.read_lines(path)) == ["c", "d", "e"]
    assert len(mapped.records) == 2
    assert list(entry.parent.iterdir()) == [entry]

    with monkeypatch.context() as patch:
        if not IS_WINDOWS:
            patch.delattr(index_store, "build")  # a worker finds the index, and builds none
        assert list(pickle.loads(pickle.dumps(rows))) == ["c", "d", "e"]
    del mapped
    assert list(tf.read_lines(path)) == ["c", "d", "e"]
    assert len(index_store.find(entry).records) == 3


@pytest.mark.parametrize("name", ["field.safetensors", "field.pt"])
def test_a_file_can_be_replaced_or_deleted_after_an_ordinary_load(name):
    (first := built(tf.Field(), "a b")).save(name)
    loaded = tf.Field.load(name)
    (second := built(tf.Field(), "c")).save(name)
    assert tf.Field.load(name).fingerprint == second.fingerprint
    os.remove(name)
    assert loaded.fingerprint == first.fingerprint
    assert os.listdir() == []


def load_mapped(schema, name):
    schema.save(name)
    return tf.Schema.load(name, mmap=True)


def reuse_cache(schema, name):
    Path("rows.csv").write_bytes(b"text\na b\nb\n")
    return [schema.cache(tf.read_csv("rows.csv"), name) for _ in range(2)]


def start_epoch(schema, name):
    next(batches := iter(tf.Loader(schema.cache(ROWS, name), schema, batch_size=1)))
    return batches


def pack_cache(schema, name):
    schema.process(packed := tf.pack(schema.cache(ROWS, name), 2))
    return packed


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/self/maps")
@pytest.mark.parametrize("use", [load_mapped, reuse_cache, start_epoch, pack_cache])
def test_a_file_is_unmapped_as_soon_as_what_was_loaded_is_dropped(tmp_path, request, use):
    """Windows could not replace it until the garbage collector happened to run."""
    schema = built(tf.Schema(text=tf.Field(eos_token="</s>")), *ROWS)
    request.addfinalizer(gc.enable)
    gc.disable()
    loaded = use(schema, path := str(tmp_path / "file.safetensors"))
    assert path in Path("/proc/self/maps").read_text()
    del loaded
    assert path not in Path("/proc/self/maps").read_text()


def test_a_mapped_cache_can_be_made_again_from_the_same_rows(schema):
    first, second = schema.cache(ROWS, "rows.cache"), schema.cache(ROWS, "rows.cache")
    assert list_ids(first) == list_ids(second) == [[3, 2], [2]]
    assert os.listdir() == ["rows.cache"]


@windows_only
def test_of_two_processes_that_ask_at_once_one_builds_the_cache(tmp_path):
    (tmp_path / "rows.csv").write_bytes(b"text\nslow\n")
    (tmp_path / "torch.py").write_text("raise ImportError('slow to start, and not needed')")
    (tmp_path / "job.py").write_text(CACHE_ON_A_SIGNAL)  # a step without source is never reused
    start = command("job.py")
    ranks = [subprocess.Popen(start, env=environment(), stdin=PIPE, stdout=PIPE) for _ in range(2)]
    for rank in ranks:
        assert rank.stdout.readline().strip() == b"ready"
    for rank in ranks:
        rank.stdin.close()
    assert sorted(rank.stdout.read().split() for rank in ranks) == [[b"1"], [b"encoded", b"1"]]
    assert [rank.wait() for rank in ranks] == [0, 0]


@windows_only
def test_a_worker_reads_a_file_through_its_index(schema, tmp_path, monkeypatch):
    monkeypatch.setattr(read, "_SMALL", 0)
    (tmp_path / "rows.csv").write_bytes(b"text\r\na b\r\nb\r\n")
    loader = tf.Loader(tf.read_csv("rows.csv"), schema, batch_size=1, num_workers=1)
    assert [batch["text"].ids.tolist() for batch in loader] == [[[3, 2]], [[2]]]


def test_arithmetic_on_ids_has_64_bits():
    """NumPy 1 on Windows defaults to 32."""
    ids = tf.Ragged.from_rows([[5], [6], [7]], np.int32)
    assert tfidf.weigh(ids, np.ones(1), 2**30)[0].values.tolist() == [5, 6, 7]


@windows_only
def test_both_caches_are_kept_if_the_old_one_is_mapped(schema, tmp_path):
    old = schema.cache(ROWS, "rows.cache")
    with pytest.raises(PermissionError, match=r"rows\.cache: Windows cannot replace") as caught:
        schema.cache(ROWS[1:], "rows.cache")
    [new] = tmp_path.glob("rows.new-*.cache")
    assert new.name in str(caught.value)
    assert list_ids(open_cache(str(new), verify=True)) == [[2]]
    assert list_ids(old) == list_ids(open_cache("rows.cache", verify=True)) == [[3, 2], [2]]
    del old
    assert list_ids(schema.cache(ROWS[1:], "rows.cache")) == [[2]]


@windows_only
def test_the_command_line_keeps_its_result_if_the_output_is_open(tmp_path, capsys):
    (tmp_path / "rows.txt").write_bytes(b"word\n")
    with open("out.safetensors", "wb"):
        assert main(["build", "rows.txt", "-o", "out.safetensors"]) == 2
    [new] = tmp_path.glob("out.new-*.safetensors")
    assert f"beside it as {new.name}. Close the program" in capsys.readouterr().err
    assert "word" in tf.Field.load(new).vocab


@windows_only
def test_the_command_line_expands_wildcards(tmp_path, capsys):
    (tmp_path / "[x]").mkdir()
    for name in "ba":
        (tmp_path / "[x]" / f"{name}.txt").write_text(name)
    built(tf.Field(), "a a b").save("field.pt")
    built(tf.Schema(src=tf.Field()), {"src": "a a b"}).save("schema.pt")
    assert main(["encode", "field.pt", r"[x]\*.txt"]) == 0
    assert capsys.readouterr().out.split() == ["[2]", "[3]"]
    assert main(["encode", "schema.pt", "--format", "parallel", r"src=[x]\?.txt"]) == 0
    assert capsys.readouterr().out.splitlines() == ['{"src": [2]}', '{"src": [3]}']
    assert main(["build", "*.none", "-o", "out.pt"]) == 2
    assert "*.none: No file matches this pattern." in capsys.readouterr().err


@windows_only
def test_it_installs_without_a_compiler_and_the_command_works_on_pipes(tmp_path):
    junk = shutil.ignore_patterns("__pycache__", "*.so", "*.pyd")
    shutil.copytree(ROOT / "textfields", "source/textfields", ignore=junk)
    for name in ("pyproject.toml", "setup.py", "README.md"):
        shutil.copy(ROOT / name, "source")
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
    python("-m", "pip", "install", *options, "--target", "site", "./source")
    (tmp_path / "site/torch.py").write_text("raise ImportError('not in a serving image')")
    settings = {"env": environment(PYTHONPATH=str(tmp_path / "site")), "stderr": PIPE}

    def run(line, given=b""):
        program = [tmp_path / "site/bin/textfields.exe", *line.split()]
        done = subprocess.run(program, input=given, stdout=PIPE, **settings)
        assert done.returncode == 0, done.stderr
        return done.stdout

    text = "中 中 中 é é \x1a\r\n"  # cp1252 lacks 中, and text mode would stop at Ctrl-Z
    run("build -o 中.safetensors", text.encode())
    assert run("encode 中.safetensors", "é \x1a 中\r\n".encode("utf-16")) == b"[3, 4, 2]\n"
    assert run("decode 中.safetensors", b"[3, 2]\r\n") == "é 中\n".encode()
    assert json.loads(run("inspect --json 中.safetensors"))
    assert rb"\u4e2d" in run("inspect 中.safetensors")

    (tmp_path / "long.txt").write_bytes(b"a b c\n" * 50_000)
    encode = command("-m", "textfields", "encode", "中.safetensors", "long.txt")
    with subprocess.Popen(encode, stdout=PIPE, **settings) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
