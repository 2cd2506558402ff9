"""The options for columns, from a config through every command."""

import json
from pathlib import Path

import pytest

import textfields as tf
from textfields import (
    Field,
)
from textfields._cli import main

CONFIG = """
[fields.choices]
kind = "ListField"
max_items = 2
field = { same_as = "title" }
[fields.title]
tokenize = "words"
[fields.own]
kind = "ListField"
column = "choices"
field = { tokenize = "chars", max_length = 1 }
build = { max_size = 1 }
[fields.bag]
kind = "BagField"
column = "title"
weighting = "tfidf"
[fields.flags]
kind = "MultiLabelField"
column = ["rude", "spam"]
indicators = true
[fields.age]
kind = "NumberField"
missing = -1
"""
ROW = {"title": "a", "choices": ["b b", "a", "b"], "rude": 0, "spam": 1, "age": None}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert main(line.split()) == status, capsys.readouterr().err
        return "".join(capsys.readouterr())

    return run


def test_a_config_reaches_every_option(run):
    Path("config.toml").write_text(CONFIG)
    Path("rows.jsonl").write_text(json.dumps(ROW))
    shown = run("build rows.jsonl --config config.toml -o schema.safetensors")
    assert all(part in shown for part in ("max_items=2", "chars", "weighting='tfidf'", "'spam'"))
    schema = tf.Schema.load("schema.safetensors")
    assert schema["choices"].field is schema["title"]

    Path("ids.jsonl").write_text(encoded := run("encode schema.safetensors rows.jsonl"))
    assert json.loads(encoded) == {
        "choices": [[3, 3], [2]],
        "title": [2],
        "own": [[2], [0], [2]],
        "bag": {"ids": [1], "weights": [1]},
        "flags": [1],
        "age": -1,
    }
    decoded = json.loads(run("decode schema.safetensors ids.jsonl"))
    assert (decoded["choices"], decoded["bag"], decoded["flags"]) == (["b b", "a"], "a", ["spam"])
    assert "filled in by missing=: 1" in run("report schema.safetensors rows.jsonl")

    Path("rows.jsonl").write_text(json.dumps(ROW | {"title": "c c c"}))
    run("build rows.jsonl --config config.toml -o other.safetensors")
    assert "ids of choices: 3 kept, 1 moved" in run("diff schema.safetensors other.safetensors", 1)


def test_a_config_fills_in_and_joins_texts(run):
    words = {"name": "words", "args": {"joiners": True}}
    text = {"column": ["title", "body"], "tokenize": words, "missing": "none", "join": " : "}
    Path("config.json").write_text(json.dumps({"fields": {"text": text}}))
    Path("rows.jsonl").write_text(json.dumps({"title": None, "body": "ok👍🏽"}))
    assert "words(joiners=True)" in run("build rows.jsonl --config config.json -o s.pt")
    Path("ids.jsonl").write_text(run("encode s.pt rows.jsonl"))
    assert json.loads(run("decode s.pt ids.jsonl")) == {"text": "none : ok 👍🏽"}


def test_a_folder_of_classes(run):
    for label in ("neg", "pos"):
        Path("train", label).mkdir(parents=True)
        Path("train", label, "1.txt").write_bytes(f"é {label}".encode("cp1252"))
    assert "--format folder" in run("build train --column text -o s.pt", 2)
    flags = "--format folder --encoding cp1252"
    run(f"build train {flags} --column text --label label -o s.pt")
    rows = map(json.loads, run(f"encode s.pt train {flags}").splitlines())
    assert list(rows) == [{"text": [2, 3], "label": 0}, {"text": [2, 4], "label": 1}]
    assert "one folder" in run(f"encode s.pt train train {flags}", 2)


@pytest.fixture
def write(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


def test_the_command_line_takes_comments_and_parquet_folders(write, tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_to_dataset(arrow.table({"t": ["a"], "lang": ["en"]}), tmp_path / "set", ["lang"])
    out, conll = str(tmp_path / "out.safetensors"), str(write("% x\na O\n", "a.conll"))
    assert main(["build", str(tmp_path / "set"), "--column", "lang", "-o", out]) == 0
    assert list(Field.load(out).vocab)[2:] == ["en"]
    config = str(write("[field]\ntokenize = false\n", "a.toml"))
    flags = ["--column", "tokens", "--comments", "%", "--config", config, "-o", out]
    assert main(["build", conll, *flags]) == 0
    assert list(Field.load(out).vocab)[2:] == ["a"]
