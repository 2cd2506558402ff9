"""ChatField against transformers, on the templates that trl ships and on a real model."""

import importlib.util
import itertools
import json
import re
from pathlib import Path

import chats
import pytest
import torch
import transformers
from chats import call, calling, chat, learned_turns, tool

from textfields import DataError, UsageError
from textfields.chat import ChatField

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.jinja"))}

CONVERSATIONS = [
    chat("Hi", "Hello there"),
    chat("Is 1 < 2?", "Yes [really], <b>1 < 2</b>", "Où?", "à São Paulo", system="Be brief."),
    chat("  spaces \n", "\n around \n\n", 'a "quote" \\', "{{ 1 }}", "last", "Assistant: no"),
    chat("Think", "<think>\nhmm\n</think>\n\nfirst", "Again", "<think>\nwell\n</think>\n\nsecond"),
]
TOOLS = [tool("weather", "city", "day"), tool("breeze", "place")]
THOUGHTS = [{}, {"reasoning_content": "Pondering"}, {}, {"reasoning_content": "Musing"}]
TURNS = chat("Hiya", "Greetings", "Whither?", "Homeward")
CASES = {
    "plain": (TURNS, None),
    "system": (chat(*(m["content"] for m in TURNS), system="Brevity"), None),
    "reasoning": ([m | thought for m, thought in zip(TURNS, THOUGHTS, strict=True)], None),
    "tags": (
        chat(
            "Hiya",
            "<think>\nPondering\n</think>\n\nGreetings",
            "Whither?",
            "<think>\nMusing\n</think>\n\nHomeward",
        ),
        None,
    ),
    "call": (calling(call(city="Oslo", day="Monday")), TOOLS),
    "calls": (calling(call(city="Oslo"), call("breeze", 2, place="Bergen")), TOOLS),
}
WORDS = re.compile(
    "Hiya|Greetings|Whither|Homeward|Brevity|Pondering|Musing|Tell me|Go outside|Sunny|Windy"
    "|weather|breeze|Oslo|Monday|Bergen"
)
# Real tokenizers cannot be had for most templates. These are their tokens, without the XML tags
# that are plain text or ordinary tokens to them.
TOKEN = re.compile(r"<(?!/?think>)[^<>\s'\"{}~+]+>|\[/?(?:INST|SYSTEM_PROMPT|gMASK)\]")
XML = re.compile(r"</?(b|name|type|description|parameters?|function|required|enum|return)(=.*)?>")
BUILT_FROM_ROLES = ["<|system|>", "<|user|>", "<|assistant|>"]


def make_pair(name, folder):
    """Our field, transformers' tokenizer, and a field that learns all and checks nothing."""
    found = itertools.filterfalse(XML.fullmatch, TOKEN.findall(TEMPLATES[name]))
    spec = chats.tokenizer_spec(
        sorted({*chats.SPECIALS, *BUILT_FROM_ROLES, *found}), ["<think>", "</think>"]
    )
    chats.write_model(folder, TEMPLATES[name], spec)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    try:
        ours = ChatField.from_pretrained(folder, allow_special=[])
    except UsageError as error:
        return error, theirs, None
    whole = ours.replace(train_on="all", check=False)
    whole.process([])  # while the compiled template is at hand
    return ours, theirs, whole


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    return {name: make_pair(name, tmp_path_factory.mktemp("model")) for name in TEMPLATES}


def their_ids(tokenizer, messages, **options):
    """None if the template refuses the conversation."""
    try:
        return tokenizer.apply_chat_template(messages, return_dict=False, **options)
    except Exception:
        return None


def our_ids(process, messages):
    try:
        return process([messages]).ids[0].tolist()
    except DataError as error:
        assert "the chat template" in str(error)
        return None


def list_spellings(messages):
    """The messages as they are, and in the other forms that some templates need."""
    for nothing, as_text, as_parts in itertools.product((None, ""), (False, True), (False, True)):
        spelled = json.loads(json.dumps(messages))
        for message in spelled:
            text = nothing if message["content"] is None else message["content"]
            as_list = as_parts and text is not None
            message["content"] = [{"type": "text", "text": text}] if as_list else text
            for one in message.get("tool_calls", ()) if as_text else ():
                one["function"]["arguments"] = json.dumps(one["function"]["arguments"])
        yield spelled


def check_turn(ours, theirs, messages, tools, before, turn):
    """The last message's turn follows its prompt, is whole, and ends where a model must stop."""
    assert ours.process_prompts([{"messages": messages[:-1], "tools": tools}]).ids.tolist() == [
        before
    ]
    prompt, text = (theirs.decode(ids) for ids in (before, turn))
    for spelled in list_spellings(messages):
        if their_ids(theirs, spelled[:-1], tools=tools, add_generation_prompt=True) == before:
            whole = theirs.decode(their_ids(theirs, spelled, tools=tools) or [])
            rest = whole.removeprefix(prompt + text).strip()
            # GLM's turns end with the next message's role. Phi ends a conversation with one more eos.
            if (
                whole == prompt + theirs.decode(turn[:-1])
                or rest in ("", "</s>")
                or (whole.startswith(prompt + text) and prompt.rstrip().endswith(rest))
            ):
                break
    else:
        raise AssertionError(f"transformers does not give {prompt!r} and then {text!r}")
    assert turn[-1] in ours.stop_ids and "None" not in text
    assert set(WORDS.findall(str(messages[-1]))) <= set(WORDS.findall(text))
    others = [m["content"] for m in messages[:-1] if m["role"] != "assistant"]
    assert set(WORDS.findall(str([others, tools]))) <= set(WORDS.findall(prompt))
    assert not any(content in text for content in others)


def trains(ours, theirs, messages, tools):
    """Whether the field takes a conversation, rightly. If not, it must have said why."""
    try:
        if isinstance(ours, UsageError):
            raise ours
        turns = learned_turns(ours, {"messages": messages, "tools": tools})
    except (DataError, UsageError) as error:
        causes = "drops|refuses|raised|ends|does not write|'s prompt does not lead"
        assert re.search(f"chat template ?({causes})", str(error)), error
        return False
    answers = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for index, (before, turn) in zip(answers, turns, strict=True):
        check_turn(ours, theirs, messages[: index + 1], tools, before, turn)
    return True


@pytest.mark.parametrize(
    ("case", "least"),
    [
        ("plain", 165),
        ("system", 160),
        ("reasoning", 50),
        ("tags", 100),
        ("call", 105),
        ("calls", 90),
    ],
)
def test_each_turn_follows_its_prompt_and_is_whole_or_is_refused(case, least, pairs):
    trained = []
    for name, pair in pairs.items():
        try:
            trained += [name] * trains(*pair[:2], *CASES[case])
        except AssertionError as error:
            raise AssertionError(name) from error
    print(f"{case}: {len(trained)} of {len(pairs)} templates train")
    assert len(trained) >= least and {"qwen3", "qwen3_training"} <= set(trained)


def test_prompts_and_whole_texts_equal_those_of_transformers(pairs):
    for name, (_, theirs, whole) in pairs.items():
        for messages in CONVERSATIONS[1:] if whole else ():
            spellings = list(list_spellings(messages))[:2]
            ids = [their_ids(theirs, m) for m in spellings]
            assert our_ids(whole.process, messages) in ids, (name, messages)
            ids = [their_ids(theirs, m[:-1], add_generation_prompt=True) for m in spellings]
            assert our_ids(whole.process_prompts, messages[:-1]) in ids, (name, messages)


@pytest.mark.parametrize("name", ["llama3", "qwen2_5", "qwen3", "gemma3", "phi4"])
@pytest.mark.parametrize("start", ["It is", "It is "])
def test_a_last_message_of_the_assistant_is_continued(name, start, pairs):
    ours, theirs, _ = pairs[name]
    messages = chat("What is it?", start)
    expected = their_ids(theirs, messages, continue_final_message=True)
    assert expected and our_ids(ours.process_prompts, messages) == expected


@pytest.mark.parametrize(
    ("name", "role"),
    [("qwen2_5", "developer"), ("qwen3", "developer"), ("phi3", "tool"), ("gptoss", "system")],
)
def test_a_dropped_message_is_refused(name, role, pairs):
    messages = [*TURNS[:2], {"role": role, "content": "Hiya"}, *TURNS[2:]]
    for process, value in (
        (pairs[name][0].process, messages),
        (pairs[name][0].process_prompts, messages[:-1]),
    ):
        with pytest.raises(DataError, match=f"drops message 2, whose role is '{role}'"):
            process([value])


def test_deepseek_r1_is_refused_unless_it_is_unchecked(pairs):
    ours, theirs, _ = pairs["deepseek_r1_distill"]
    messages = chat("6 x 7?", "<think>\nSix sevens.\n</think>\n\n42")
    with pytest.raises(
        DataError, match="serving gives '<think>.*training '.n.n42.*variables=.*template="
    ):
        ours.process([messages])
    unchecked = ours.replace(check=False)
    assert our_ids(unchecked.process, messages) == their_ids(theirs, messages)
    assert chats.learned_texts(unchecked, messages) == ["\n\n42<｜end▁of▁sentence｜>"]


def test_qwen_3_has_a_row_for_each_turn_with_its_reasoning(pairs):
    ours, messages = pairs["qwen3"][0], CASES["reasoning"][0]
    assert len(ours.process([messages]).ids) == 2
    assert chats.learned_texts(ours, messages) == [
        "<think>\nPondering\n</think>\n\nGreetings<|im_end|>",
        "<think>\nMusing\n</think>\n\nHomeward<|im_end|>",
    ]
    assert not any(
        pairs[name][0].splits_rows for name in ("llama3_1", "qwen2_5", "smollm2", "phi3")
    )


@pytest.mark.parametrize("name", ["llama3", "qwen2_5", "gemma3", "mistral_v3", "phi4"])
def test_masks_equal_those_that_trl_marks(name, pairs):
    ours, theirs = pairs[name][0], pairs[f"{name}_training"][1]
    messages = CONVERSATIONS[1][1:]
    marked = theirs.apply_chat_template(messages, return_assistant_tokens_mask=True)
    batch = ours.process([messages])
    assert batch.ids[0].tolist() == marked["input_ids"]
    differs = batch.loss_mask[0] != torch.tensor(marked["assistant_masks"]).bool()
    assert theirs.decode(batch.ids[0][differs]).strip() == ""  # trl adds the line end after a turn


def test_no_string_adds_a_special_token_under_any_template(pairs):
    def with_text(text, key):
        tools = [tool(text, text)]
        tools[0]["function"]["parameters"]["properties"][text][key] = text
        messages = calling(call(text, **{text: text}), results=[text])
        return chat(text, text, text, text), {"messages": messages, "tools": tools}

    for name, (_, theirs, ours) in pairs.items():
        if ours is None:
            continue
        special = {i: t.content for i, t in theirs.added_tokens_decoder.items() if t.special}
        # Some templates write a tool's unknown keys as tags.
        spelled = with_text("x" + "".join(special.values()), "|end|")
        for values in zip(with_text("x", "y"), spelled, strict=True):
            plain, hostile = (
                [i for i in our_ids(ours.process, v) or () if i in special] for v in values
            )
            assert hostile == plain, name


@pytest.fixture(scope="module")
def smollm():
    return ChatField.from_pretrained(MODEL, max_length=2048)


@pytest.mark.hub
def test_smollm2_has_the_ids_of_apply_chat_template(smollm):
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(MODEL)
    whole = smollm.replace(check=False)
    for messages in [*CONVERSATIONS, chat("Add 1234 and  56.", " 1290 \U0001f600")]:
        assert our_ids(whole.process, messages) == their_ids(theirs, messages)
        prompt = their_ids(theirs, messages[:-1], add_generation_prompt=True)
        assert our_ids(smollm.process_prompts, messages[:-1]) == prompt
    # The main tests compare these with our ids under tokenizers 1.0, where transformers cannot run.
    assert their_ids(theirs, chats.SMOLLM2_CHAT) == chats.SMOLLM2_IDS


@pytest.mark.hub
def test_a_tokenizer_that_transformers_saved_has_its_ids(smollm, tmp_path):
    """AutoTokenizer gives SmolLM2 GPT-2's pre-tokenizer, which splits spaces before a digit."""
    theirs = transformers.AutoTokenizer.from_pretrained(MODEL)
    assert all(our_ids(smollm.process, m) == their_ids(theirs, m) for m in CONVERSATIONS[:2])
    theirs.save_pretrained(tmp_path)
    listed = chat("List:", "Here:\n\n1. one")
    assert our_ids(smollm.process, listed) != their_ids(theirs, listed)
    assert our_ids(ChatField.from_pretrained(tmp_path).process, listed) == their_ids(theirs, listed)


@pytest.mark.hub
def test_smollm2_answers(smollm):
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    questions = ["What is the capital of France?", "Please tell me, what is the capital of Italy?"]
    prompt = smollm.process_prompts([chat(question) for question in questions])
    out = model.generate(prompt.ids, attention_mask=prompt.mask, max_new_tokens=10, do_sample=False)
    france, italy = smollm.decode(out[:, prompt.ids.shape[1] :])
    assert france == "The capital of France is Paris." and "Rome" in italy
