"""The chat of docs/language-models.md as printed, with a real tokenizer and a small model."""

import json
from pathlib import Path

import pytest
import transformers as hf
from jobs import blocks, run
from tiny import tiny

pytestmark = pytest.mark.hub

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRAIN, IN_TRANSFORMERS, IN_TEXTFIELDS = blocks("Chat")
ROW = json.loads(blocks("Chat", "json")[0])
CALL = '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("chat"))
        hf.AutoTokenizer.from_pretrained(NAME).save_pretrained(NAME)
        tiny("llama", vocab_size=49152).save_pretrained(NAME)
        Path("chats.jsonl").write_text((json.dumps(ROW) + "\n") * 10)
        options = {"eval_strategy": "no", "save_strategy": "no", "per_device_train_batch_size": 1}
        yield run(TRAIN.replace("1024", "128"), max_steps=80, learning_rate=0.02, **options)


@pytest.mark.parametrize(("count", "reply"), [(1, CALL), (3, "Yes.")])
def test_both_servers_give_the_same_prompt_and_the_learned_turn(trained, count, reply):
    theirs = run(IN_TRANSFORMERS, ROW | {"messages": ROW["messages"][:count]})
    ours = run(IN_TEXTFIELDS, theirs)
    assert ours["prompt"].ids.tolist() == theirs["prompt"].input_ids.tolist()
    assert ours["reply"] == theirs["reply"] == reply


def test_arguments_as_json_text_give_the_same_ids(trained):
    row = json.loads(json.dumps(ROW))
    function = row["messages"][1]["tool_calls"][0]["function"]
    function["arguments"] = json.dumps(function["arguments"])
    as_text, as_object = trained["chat"].process([row, ROW]).ids.tolist()
    assert as_text == as_object


def test_preference_pairs(trained):
    assert run(blocks("Preference pairs")[0], {"chat": trained["chat"]})["chosen"].loss_mask.any()
