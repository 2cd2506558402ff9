"""What tests/test_routes.py does not cover: the command line, the report and flat batches."""

import json
import shlex

import pytest
import torch
from chats import CHATS, chat_field, write_model

import textfields as tf
from textfields._cli import main

pytest.importorskip("tokenizers")

ROWS = [{"messages": messages} for messages in CHATS]


def test_the_command_line_builds_encodes_and_decodes(tmp_path, monkeypatch, capsys):
    def run(line):
        assert main([*shlex.split(line), "--import", "textfields.chat"]) == 0
        return capsys.readouterr().out

    monkeypatch.chdir(write_model(tmp_path))
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    config = '[fields.messages]\nkind = "ChatField"\nfrom_pretrained = "."\ntrain_on = "last"'
    (tmp_path / "config.toml").write_text(config)
    run("build --config config.toml -o chat.safetensors")
    (tmp_path / "ids.jsonl").write_text(encoded := run("encode chat.safetensors rows.jsonl"))

    field = chat_field(train_on="last")
    batch = field.process(CHATS[1:2])
    expected = {"ids": batch.ids[0].tolist(), "loss_mask": batch.loss_mask[0].int().tolist()}
    assert json.loads(encoded.splitlines()[1]) == {"messages": expected}
    decoded = json.loads(run("decode chat.safetensors ids.jsonl").splitlines()[1])
    assert [decoded["messages"]] == field.decode(batch, stop_at_eos=False)


def test_the_report_counts_what_truncation_cuts():
    lengths = chat_field().process(CHATS).lengths
    found = tf.report(chat_field(max_length=40), CHATS).to_dict()["outputs"][""]["lengths"]
    assert found["max"] == lengths.max() > 40 and found["max_length"] == 40


def test_a_flat_batch_has_labels_only_in_the_loss_mask():
    schema = tf.Schema(messages=chat_field())
    padded = schema["messages"].process(CHATS)
    for rows in (ROWS, schema.cache(ROWS)):
        batch = schema.collator(inputs="messages", labels="messages")(rows)
        assert list(batch) == ["input_ids", "attention_mask", "labels"]
        assert torch.equal(batch["labels"], padded.ids.where(padded.loss_mask, -100))


def test_the_trainer_can_rebuild_the_output():
    batch = chat_field().process(CHATS)
    assert type(batch)(member for member in batch).loss_mask is batch.loss_mask
