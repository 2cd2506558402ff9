"""Real conversations with tools, from a file to a Trainer and on to serving."""

import importlib.util
import json
from pathlib import Path

import datasets
import pyarrow.parquet
import pytest
import torch
import transformers
from chats import learned_turns
from helpers import script

import textfields as tf
from textfields.chat import ChatField

pytestmark = pytest.mark.hub

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QWEN_3 = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates" / "qwen3.jinja"


def to_openai(turn):
    if turn["from"] != "function_call":
        role = {"human": "user", "gpt": "assistant", "observation": "tool"}[turn["from"]]
        return {"role": role, "content": turn["value"]}
    called = json.loads(turn["value"])
    function = {"name": called["name"], "arguments": json.dumps(called["arguments"])}
    return {"role": "assistant", "tool_calls": [{"type": "function", "function": function}]}


@pytest.fixture(scope="module")
def rows(data):
    found = []
    for row in json.loads((data / "glaive/toolcall.json").read_text("utf-8")):
        tools = [{"type": "function", "function": tool} for tool in json.loads(row["tools"])]
        messages = list(map(to_openai, row["conversations"]))
        found.append({"messages": messages} | ({"tools": tools} if tools else {}))
    return found


@pytest.fixture(scope="module")
def schema():
    return tf.Schema(messages=ChatField.from_pretrained(MODEL, template=QWEN_3.read_text("utf-8")))


@pytest.fixture(scope="module")
def theirs():
    return transformers.PreTrainedTokenizerFast.from_pretrained(
        MODEL, chat_template=QWEN_3.read_text("utf-8")
    )


def write_jsonl(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))
    return tf.read_jsonl(path)


def their_prompt(theirs, row, count):
    options = {"tools": row.get("tools"), "add_generation_prompt": True, "return_dict": False}
    messages = json.loads(json.dumps(row["messages"][:count]))
    for message in messages:
        for call in message.get("tool_calls", ()):  # as inference servers do
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return theirs.apply_chat_template(messages, **options)


def test_each_turn_follows_the_prompt_that_transformers_gives(rows, schema, theirs):
    for row in rows[::5]:
        answers = [i for i, message in enumerate(row["messages"]) if message["role"] == "assistant"]
        found = [before for before, _ in learned_turns(schema["messages"], row)]
        assert found == [their_prompt(theirs, row, index) for index in answers]


def test_from_json_lines_to_a_trainer_and_a_new_process(rows, schema, theirs, tmp_path):
    cache = schema.cache(write_jsonl(tmp_path / "rows.jsonl", rows), tmp_path / "rows.cache")
    assert len(cache) > len(rows) == 300
    schema = tf.Schema(messages=schema["messages"].replace(max_length=512))
    with pytest.warns(UserWarning, match=r"have nothing to learn.*rows.jsonl, line \d+"):
        packed = tf.pack(schema.cache(tf.read_jsonl(tmp_path / "rows.jsonl")), 512)
    config = transformers.LlamaConfig(
        vocab_size=schema["messages"].num_ids,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    model = transformers.LlamaForCausalLM(config)
    before = model.lm_head.weight.clone()
    arguments = transformers.TrainingArguments(
        tmp_path / "out", max_steps=2, per_device_train_batch_size=1, report_to="none", use_cpu=True
    )
    collate = schema.collator(inputs="messages", labels="messages", model=model, packed=True)
    trainer = transformers.Trainer(
        model, arguments, train_dataset=packed, data_collator=collate, processing_class=schema
    )
    assert 0 < trainer.train().training_loss < 20 and not torch.equal(model.lm_head.weight, before)

    code = """
        import json, sys
        import textfields.chat

        schema = textfields.Schema.load("out/checkpoint-2")
        prompt = schema.process_prompts([json.loads(sys.argv[1])], "messages", return_tensors="np")
        print(prompt.ids[0].tolist())
    """
    asked = rows[0] | {"messages": rows[0]["messages"][:3]}
    served = json.loads(script(tmp_path, code, json.dumps(asked)))
    assert served == their_prompt(theirs, asked, 3) and "search_recipes" in theirs.decode(served)


def test_tables_give_the_ids_of_json_lines(rows, schema, tmp_path):
    def encode(source):
        batch = schema.process(schema.cache(source))["messages"]
        return batch.ids[batch.mask].tolist(), batch.loss_mask[batch.mask].tolist()

    # A table cannot keep each tool's own order of keys, so it has the tools as JSON text.
    flat = [row | {"tools": json.dumps(row["tools"]) if "tools" in row else None} for row in rows]
    pyarrow.parquet.write_table(table := pyarrow.Table.from_pylist(flat), tmp_path / "rows.parquet")
    dataset = datasets.Dataset(table)
    assert dataset[0]["messages"][0]["tool_calls"] is None
    expected = encode(write_jsonl(tmp_path / "rows.jsonl", rows))
    assert encode(tf.read_parquet(tmp_path / "rows.parquet")) == expected
    assert encode(dataset) == expected
