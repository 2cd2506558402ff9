"""The command line, on a schema with a Prompt and a CompletionField."""

import json
from pathlib import Path

import pytest

import textfields as tf
from textfields._cli import main

CONFIG = """
[fields.text]
kind = "CompletionField"
column = [{ prompt = "%s {question}" }, "answer"]
field = { eos_token = "</s>" }
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    def run(command):
        main(command.split())
        return capfd.readouterr().out

    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text("question,answer\nQ: or A:,A:\n")
    for name in "QA":
        Path("config.toml").write_text(CONFIG % f"{name}:")
        run(f"build rows.csv --config config.toml -o {name}.safetensors")
    return run


def test_a_config_gives_the_schema(run):
    field = tf.CompletionField(tf.Field(eos_token="</s>"))
    schema = tf.Schema(text=((tf.Prompt("Q: {question}"), "answer"), field))
    schema.build_vocab(tf.read_csv("rows.csv"))
    assert tf.Schema.load("Q.safetensors").fingerprint == schema.fingerprint
    shown = run("inspect Q.safetensors")
    assert "Q: {question}" in shown and "field: Field" in shown
    assert "'prompt.text.0' was 'Q: {question}', and is 'A: {question}'" in run(
        "diff Q.safetensors A.safetensors"
    )


def test_rows_are_encoded_decoded_and_shown(run):
    Path("ids.jsonl").write_text(encoded := run("encode Q.safetensors rows.csv"))
    assert json.loads(encoded)["text"]["loss_mask"] == [0, 0, 0, 0, 1, 1]
    assert json.loads(run("decode Q.safetensors ids.jsonl")) == {"text": "Q: Q: or A: A:"}
    shown = run("report Q.safetensors rows.csv --examples 3")
    assert "rows.csv, line 2" in shown and "learned   | 'A:' '</s>'" in shown
