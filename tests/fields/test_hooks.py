"""The optional hooks of a user's own field."""

import json

import pytest

import textfields as tf
from textfields._cli import main


@tf.register("tests.Bytes")
class Bytes(tf.BaseField):
    is_sequence = True
    encoding = "utf-8"  # stands for a library's behaviour, which is not saved

    def __init__(self, *, multiple=8):
        self.layout = self.declare_padding(pad_to_multiple_of=multiple)
        super().__init__(multiple=multiple)

    def to_ragged(self, values):
        return tf.Ragged.from_rows([text.encode(self.encoding)[:4] for text in values], "int32")

    def from_ragged(self, ragged):
        return tf.Padded(*ragged.pad(0, "int64", self.layout))

    def run_probes(self):
        return self.to_ragged(["é"]).values.tolist()

    def measure_lengths(self, values):
        return tf.Ragged.from_rows([text.encode() for text in values], "int32").lengths, 4

    def rows_to_json(self, ragged):
        return [bytes(row.tolist()).hex() for row in ragged]

    def row_from_json(self, value):
        return bytes.fromhex(value).decode()


def test_a_budget_counts_declared_padding():
    batches = tf.Loader(["a"] * 4, Bytes(), max_tokens=16)
    assert [tuple(batch.ids.shape) for batch in batches] == [(2, 8), (2, 8)]
    with pytest.raises(tf.UsageError, match="pad_to_multiple_of"):
        Bytes(multiple=0)


def test_other_results_on_the_probes_are_refused_and_miss_the_cache(tmp_path, monkeypatch):
    (tmp_path / "rows.jsonl").write_text(json.dumps({"text": "é"}))
    schema, rows = tf.Schema(text=Bytes()), tf.read_jsonl(tmp_path / "rows.jsonl")
    schema.save(tmp_path / "schema.pt")
    assert tf.Schema.load(tmp_path / "schema.pt").fingerprint == schema.fingerprint
    assert schema.process(schema.cache(rows, tmp_path / "cache"))["text"].lengths == 2
    monkeypatch.setattr(Bytes, "encoding", "latin-1")
    with pytest.raises(tf.StateError, match=r"it gave \[195, 169\], and now gives \[233\]"):
        tf.Schema.load(tmp_path / "schema.pt")
    assert schema.process(schema.cache(rows, tmp_path / "cache"))["text"].lengths == 1


def test_the_command_line_uses_the_fields_json(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Bytes().save("field.pt")
    (tmp_path / "text").write_text("hi\n")
    assert main(["encode", "field.pt", "text"]) == 0
    (tmp_path / "ids").write_text(encoded := capsys.readouterr().out)
    assert main(["decode", "field.pt", "ids"]) == 0
    assert (encoded, capsys.readouterr().out) == ('"6869"\n', "hi\n")
