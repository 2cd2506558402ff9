"""ChatField against transformers, on the templates that trl ships and on a real model."""

import importlib.util
import re
from pathlib import Path

import chats
import pytest
import torch
import transformers
from chats import chat, learned_texts

from textfields import DataError, UsageError
from textfields.chat import ChatField

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FOLDER = Path(importlib.util.find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = {path.stem: path.read_text("utf-8") for path in sorted(FOLDER.glob("*.jinja"))}
# Those named `_training` are trl's rewrites, which mark the assistant's turns themselves.
ORIGINALS = [name for name in TEMPLATES if not name.endswith("_training")]

CONVERSATIONS = [
    chat("Hi", "Hello there"),
    chat("Is 1 < 2?", "Yes [really], <b>1 < 2</b>", "Où?", "à São Paulo", system="Be brief."),
    chat("  spaces \n", "\n around \n\n", 'a "quote" \\', "{{ 1 }}", "last", "Assistant: no"),
    chat("Think", "<think>\nhmm\n</think>\n\nfirst", "Again", "<think>\nwell\n</think>\n\nsecond"),
]
# Real tokenizers cannot be had for most templates. These are their tokens, less the reasoning tags.
TOKEN = re.compile(r"<(?!/?think>)[^<>\s'\"{}~+]+>|\[/?(?:INST|SYSTEM_PROMPT|gMASK)\]")
BUILT_FROM_ROLES = ["<|system|>", "<|user|>", "<|assistant|>"]


def make_pair(name, folder):
    """Our field, or the error that refused it, and transformers' tokenizer."""
    specials = sorted(
        {*chats.SPECIALS, *BUILT_FROM_ROLES, *TOKEN.findall(TEMPLATES[name])} - {"<b>"}
    )
    spec = chats.tokenizer_spec(specials, ["<think>", "</think>"])
    chats.write_model(folder, TEMPLATES[name], spec)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    for train_on in ("assistant", "all"):
        try:
            return ChatField.from_pretrained(folder, train_on=train_on), theirs
        except UsageError as error:
            refusal = error
    return refusal, theirs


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


def test_ids_equal_transformers_or_the_template_is_refused(pairs):
    for name, (ours, theirs) in pairs.items():
        if isinstance(ours, UsageError):  # only if transformers fails too, or loses the messages
            ids = their_ids(theirs, CONVERSATIONS[0])
            assert ids is None or "Hello there" not in theirs.decode(ids), name
            assert "chat template" in str(ours), name
            continue
        for messages in CONVERSATIONS:
            assert our_ids(ours.process, messages) == their_ids(theirs, messages), (name, messages)
            prompt = their_ids(theirs, messages[:-1], add_generation_prompt=True)
            assert our_ids(ours.process_prompts, messages[:-1]) == prompt, (name, messages)


def has_masks(field):
    return isinstance(field, ChatField) and field.train_on == "assistant"


def test_most_templates_have_loss_masks(pairs):
    masked = {name for name in ORIGINALS if has_masks(pairs[name][0])}
    assert len(masked) >= 90
    assert {"llama3", "llama3_1", "qwen2_5", "qwen3", "gemma", "gemma3", "gemma4"} <= masked
    assert {"mistral", "mistral_v3", "phi3", "phi4", "phi4_mini"} <= masked


def test_masks_cover_each_answer_and_its_end_and_nothing_of_the_others(pairs):
    for name, (ours, theirs) in pairs.items():
        for messages in CONVERSATIONS if has_masks(ours) else ():
            if their_ids(theirs, messages) is None:
                continue
            answers = [m["content"] for m in messages if m["role"] == "assistant"]
            for text, answer in zip(learned_texts(ours, messages), answers, strict=True):
                before, found, after = text.rpartition(answer.split("</think>")[-1].strip())
                assert found and TOKEN.fullmatch(after.strip()), (name, text)
                # What the generation prompt leaves for the model to write may come before it.
                own = (
                    r"</?think>|hmm|well|\s|to=user|<\|(channel\|>final|message\|>|content_text\|>)"
                )
                assert re.sub(own, "", before) == "", (name, text)


@pytest.mark.parametrize("name", ["llama3", "qwen2_5", "gemma3", "mistral_v3", "phi4"])
def test_masks_equal_those_that_trl_marks(name, pairs):
    ours, theirs = pairs[name][0], pairs[f"{name}_training"][1]
    messages = CONVERSATIONS[1][1:]
    marked = theirs.apply_chat_template(messages, return_assistant_tokens_mask=True)
    batch = ours.process([messages])
    assert batch.ids[0].tolist() == marked["input_ids"]
    differs = batch.loss_mask[0] != torch.tensor(marked["assistant_masks"]).bool()
    assert theirs.decode(batch.ids[0][differs]).strip() == ""  # trl adds the line end after a turn


def test_no_message_adds_a_special_token_under_any_template(pairs):
    for name, (ours, theirs) in pairs.items():
        if isinstance(ours, UsageError):
            continue
        special = {i: t.content for i, t in theirs.added_tokens_decoder.items() if t.special}
        text = "x" + "".join(special.values())
        plain, spelled = (ours.process([chat(t, t, t, t)]).ids[0].tolist() for t in ("x", text))
        assert [i for i in spelled if i in special] == [i for i in plain if i in special], name


@pytest.fixture(scope="module")
def smollm():
    return ChatField.from_pretrained(MODEL, max_length=2048)


@pytest.mark.hub
def test_smollm2_has_the_ids_of_apply_chat_template(smollm):
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(MODEL)
    for messages in [*CONVERSATIONS, chat("Add 1234 and  56.", " 1290 \U0001f600")]:
        assert our_ids(smollm.process, messages) == their_ids(theirs, messages)
        prompt = their_ids(theirs, messages[:-1], add_generation_prompt=True)
        assert our_ids(smollm.process_prompts, messages[:-1]) == prompt
    # The main tests compare these with our ids under tokenizers 1.0, where transformers cannot run.
    assert their_ids(theirs, chats.SMOLLM2_CHAT) == chats.SMOLLM2_IDS


@pytest.mark.hub
def test_a_tokenizer_that_transformers_saved_has_its_ids(smollm, tmp_path):
    """AutoTokenizer gives SmolLM2 GPT-2's pre-tokenizer, which splits spaces before a digit."""
    theirs = transformers.AutoTokenizer.from_pretrained(MODEL)
    assert all(our_ids(smollm.process, m) == their_ids(theirs, m) for m in CONVERSATIONS)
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
