"""The command line and the report, on subwords, windows, entities and answers."""

import json

import pytest

import textfields as tf
from textfields._cli import main

ROWS = [
    {"text": "a b c d", "entities": [[4, 7, "X"]], "answer": [6, 7]},
    {"text": "b", "entities": [], "answer": None},
]


@pytest.fixture(scope="module")
def schema():
    text = tf.SubwordField(
        vocab_size=12,
        model_type="bpe",
        pretokenize="words",
        bos_token="<s>",
        max_length=4,
        overlap=1,
    )
    made = tf.Schema(text=text, entities=tf.EntityField("text"), answer=tf.SpanField("text"))
    made.build_vocab(ROWS)
    return made


@pytest.fixture
def run(schema, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    schema.save_pretrained("model")
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))

    def run(*arguments):
        main(list(arguments))
        return capfd.readouterr().out

    return run


def test_each_window_is_a_line(run, tmp_path):
    (tmp_path / "ids.jsonl").write_text(run("encode", "model", "rows.jsonl"))
    assert [json.loads(line) for line in run("decode", "model", "ids.jsonl").splitlines()] == [
        {"text": "a b c", "entities": ["O", "O", "B-X"], "answer": [0, 0], "textfields.row": 0},
        {"text": "c d", "entities": ["B-X", "I-X"], "answer": [2, 2], "textfields.row": 0},
        {"text": "b", "entities": ["O"], "answer": [0, 0], "textfields.row": 1},
    ]
    alone = run("encode", "model", "rows.jsonl", "--field", "text", "--column", "text")
    (tmp_path / "ids.jsonl").write_text(alone)
    assert run("decode", "model", "ids.jsonl", "--field", "text") == "a b c\nc d\nb\n"


def test_inspect_and_diff_list_subwords(run, schema):
    found = json.loads(run("inspect", "model", "--json"))[""]["fields"]
    assert found["text"]["vocabulary"]["first"] == list(schema["text"].vocab)
    assert [step["name"] for step in found["text"]["pipeline"]] == ["words"]
    assert found["entities"]["classes"]["first"] == ["O", "B-X", "I-X"]
    other = tf.SubwordField(vocab_size=12, model_type="bpe", bos_token="<s>")
    other.build_vocab(["a b c e"])
    other.save("other.safetensors")
    schema["text"].save("text.safetensors")
    found = json.loads(run("diff", "text.safetensors", "other.safetensors", "--json"))
    assert found["ids"][""]["new"] == found["ids"][""]["gone"] == 2  # e and ▁e, for d and ▁d


def test_the_report_counts_entities_and_answers(schema):
    found = tf.report(schema, ROWS)
    outputs = found.to_dict()["outputs"]
    counts = {row["class"]: row["count"] for row in outputs["entities"]["classes"]["counts"]}
    assert counts == {"O": 3, "B-X": 1, "I-X": 1}
    assert outputs["answer"]["lengths"]["max"] == 1
    assert outputs["text"]["lengths"]["lost"] == 0  # windows lose nothing
    assert "entities" in repr(found)
