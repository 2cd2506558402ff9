"""What tests/test_routes.py does not cover: the command line, the report and flat batches."""

import json
import shlex
import warnings

import pytest
import torch
from chats import CHATS, TEMPLATE, THINKING, chat, chat_field, write_model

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


@pytest.mark.parametrize("route", ["cache", "build_and_cache"])
@pytest.mark.parametrize("template", [TEMPLATE, THINKING])
def test_a_cache_counts_all_its_rows_with_nothing_to_learn(route, template):
    schema = tf.Schema(messages=chat_field(template, max_length=30), label=tf.LabelField())
    texts = ["q" * 40 if row % 3 == 2 else "q" for row in range(600)]
    rows = [{"messages": chat(text, "a"), "label": "x"} for text in texts]
    if route == "cache":
        schema.build_vocab(rows)
    with pytest.warns(UserWarning, match="^200 of 600 rows .* first row 2:") as caught:
        getattr(schema, route)(rows)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        schema.cache(rows[:2])


def test_a_schema_decodes_one_answer_to_a_history_that_trains_as_several_rows():
    history = chat("a", "b", "c", "d", "e")
    history[1]["reasoning_content"] = history[3]["reasoning_content"] = "Hmm"
    schema, rows = tf.Schema(messages=(field := chat_field(THINKING))), [{"messages": history}]
    assert len(schema.process(rows)["messages"].ids) == 2
    generated = torch.tensor([[70, 71, field.stop_ids[0], 72]])
    assert schema.decode(rows, "messages", generated) == ["gh"]
    with pytest.raises(tf.UsageError, match="each of the 1 rows"):
        schema.decode(rows, "messages", generated.repeat(2, 1))


@pytest.mark.parametrize("nothing", [None, "", "[]", "null", []])
def test_a_row_may_say_in_any_way_that_it_has_no_tools(nothing):
    schema = tf.Schema(messages=chat_field(THINKING))
    found = schema.process([ROWS[0] | {"tools": nothing}])["messages"]
    assert torch.equal(found.ids, schema.process(ROWS[:1])["messages"].ids)


def test_a_report_does_not_ask_for_tools():
    found = tf.report(tf.Schema(messages=chat_field()), [{"messages": None}]).to_dict()
    assert found["outputs"]["messages"]["missing"] == 1


def test_other_variables_keep_the_model_s_tokens():
    template = TEMPLATE.replace("{{ bos_token }}", "{{ bos_token }}{{ x }}")
    field = chat_field(template, variables={"x": "1", "y": 2})
    for variables in ({"x": "3"}, None, {"bos_token": "</s>"}):
        found = field.replace(variables=variables)
        assert found.fingerprint == chat_field(template, variables=variables).fingerprint
        assert found.process(CHATS).ids[0, 0] == found.bos_id
