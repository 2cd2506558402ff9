"""ChatField's ids, loss masks, prompts and errors."""

import datetime
import json
import warnings

import chats
import numpy as np
import pytest
import torch
from chats import CHATS, TEMPLATE, chat, chat_field, learned_texts, tokenizer_spec, write_model
from helpers import plain
from hypothesis import given
from hypothesis import strategies as st

import textfields as tf
from textfields import DataError, UsageError
from textfields._subwords.engine import match_any
from textfields.chat import ChatField, PaddedChat

tokenizers = pytest.importorskip("tokenizers")

DIALOGUE = chat("q1", "a1", "q2", "a2", system="s")
INST = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] {{ m.content }} [/INST]"
    "{% else %} {{ m.content | trim }}{{ eos_token }}{% endif %}{% endfor %}"
)
# Like Qwen 3's, it drops the reasoning of earlier turns.
REASONING = TEMPLATE.replace(
    "{{ m.content }}", "{{ m.content if loop.last else m.content.split('</think>')[-1] }}"
)


@pytest.fixture(scope="module")
def field():
    return chat_field()


def reference(spec):
    """The library's own encoding of a text, in which special tokens count."""
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    return lambda text: tokenizer.encode_batch([text], add_special_tokens=False)[0].ids


def metaspace_spec():
    """A BPE in the style of Llama 2 and Mistral, which puts a space only before the first word."""
    tokens = ["<unk>", *"▁abcq12[]/INST", "▁a", "▁["]
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    vocab = {token: index for index, token in enumerate(tokens)}
    model = {
        "type": "BPE",
        "vocab": vocab,
        "merges": [["▁", "a"], ["▁", "["]],
        "unk_token": "<unk>",
    }
    spec = tokenizer_spec() | {"model": model, "pre_tokenizer": metaspace, "decoder": metaspace}
    for index, token in enumerate(spec["added_tokens"], len(tokens)):
        token["id"] = index
    return spec


def test_the_output_is_padded_with_a_loss_mask(field):
    batch = field.process([chat("Hi", "Yo"), chat("Hi", "Hello")])
    ids = reference(tokenizer_spec())(
        "<s><|start|>user\nHi<|end|>\n<|start|>assistant\nYo<|end|>\n"
    )
    assert type(batch) is PaddedChat and batch.ids.dtype == torch.int64
    assert batch.ids[0].tolist() == ids + reference(tokenizer_spec())("<pad>") * 3
    assert batch.lengths.tolist() == batch.mask.sum(1).tolist() == [len(ids), len(ids) + 3]
    assert batch.loss_mask[0].tolist() == [False] * (len(ids) - 4) + [True] * 3 + [False] * 4


@given(st.lists(st.text("ab \n<|>é\U0001f600the", max_size=8), min_size=2, max_size=6))
def test_ids_are_those_of_the_whole_text_and_masks_cover_the_answers(field, texts):
    messages = chat(*texts)
    text = "<s>" + "".join(f"<|start|>{m['role']}\n{m['content']}<|end|>\n" for m in messages)
    whole = field.replace(check=False)
    assert whole.process([CHATS[0], messages]).ids[1].tolist()[: len(ENCODE(text))] == ENCODE(text)
    # Two line ends are one token, which holds the header's last character and the answer's first.
    expected = ["\n" * t.startswith("\n") + t + "<|end|>" for t in texts[1::2]]
    assert learned_texts(whole, messages) == expected
    if not any(t.startswith("\n") for t in texts[1::2]):
        assert plain(field.process([messages])) == plain(whole.process([messages]))


ENCODE = reference(tokenizer_spec())


def test_train_on(field):
    assert learned_texts(field, DIALOGUE) == ["a1<|end|>", "a2<|end|>"]
    assert learned_texts(field.replace(train_on="last"), [*DIALOGUE, *chat("q")]) == ["a2<|end|>"]
    batch = field.replace(train_on="all").process(CHATS)
    assert torch.equal(batch.loss_mask, batch.mask)


def test_a_metaspace_tokenizer_and_a_header_that_is_plain_text():
    field, messages = chat_field(INST, metaspace_spec()), chat("q1", "a1", "q2", "b")
    encode = reference(metaspace_spec())
    batch = field.process([messages])
    assert batch.ids[0].tolist() == encode("<s>[INST] q1 [/INST] a1</s>[INST] q2 [/INST] b</s>")
    assert batch.ids[batch.loss_mask].tolist() == encode("a1</s> b</s>")


def test_tokens_that_strip_spaces():
    spec = tokenizer_spec(rstrip=True)
    field = chat_field(TEMPLATE.replace("{{ m.role }}\n", "").replace("assistant\n", ""), spec)
    batch = field.process([chat(" q", " a")])
    assert batch.ids[0].tolist() == reference(spec)("<s><|start|> q<|end|>\n<|start|> a<|end|>\n")
    assert learned_texts(field, chat(" q", " a")) == ["a<|end|>"]


def test_values_may_be_pairs_arrays_and_rows_of_a_table(field):
    messages = chat("p", "c")
    values = [("p", "c"), ["p", "c"], np.array(messages), [m | {"name": None} for m in messages]]
    assert plain(field.process(values)) == plain(field.process([messages] * 4))
    assert field.process([]).ids.shape == (0, 1)


def test_truncation_keeps_the_start_and_warns_if_nothing_is_left_to_learn(field):
    whole = field.process([DIALOGUE])
    with warnings.catch_warnings(action="error"):
        cut = field.replace(max_length=40).process([DIALOGUE, chat("q", "a")])
    assert cut.lengths.tolist() == [40, 23] and torch.equal(cut.ids[0], whole.ids[0, :40])
    assert torch.equal(cut.loss_mask[0], whole.loss_mask[0, :40])
    with pytest.warns(UserWarning, match="1 of 2 .*nothing to learn.* item 1 .*max_length=24"):
        field.replace(max_length=24).process([chat("q", "a"), DIALOGUE])
    with pytest.warns(UserWarning, match="use process_prompts"):
        field.process([chat("q")])


def test_a_cache_warns_once_of_rows_with_nothing_to_learn_and_names_the_first(field, tmp_path):
    rows = [{"messages": messages} for messages in (chat("q", "a"), chat("q", "a"), DIALOGUE)] * 900
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    schema = tf.Schema(messages=field.replace(max_length=24))
    with pytest.warns(UserWarning, match=r"[\d,]+ of [\d,]+ rows .*rows.jsonl, line 3") as found:
        schema.cache(tf.read_jsonl(tmp_path / "rows.jsonl"))
    assert len(found) == 1


def test_prompts_end_with_the_generation_prompt_and_are_padded_on_the_left(field):
    prompt = field.process_prompts([chat("a"), chat("bbb")], return_tensors="np")
    assert prompt.ids[0].tolist() == ENCODE(
        "<pad><pad><s><|start|>user\na<|end|>\n<|start|>assistant\n"
    )
    assert type(prompt) is tf.Padded and prompt.mask[:, 0].tolist() == [False, True]
    with pytest.raises(DataError, match="item 1 .* has 22 tokens, and max_length is 21"):
        field.replace(max_length=21).process_prompts([chat("a"), chat("bbb")])


def test_decode_stops_at_the_end_of_a_turn(field):
    rows = [ENCODE("Yes<|end|>\nmore"), ENCODE("No</s>more"), [-100, *ENCODE("cut<pad>")]]
    assert field.decode(rows) == ["Yes", "No", "cut"]
    assert field.decode(torch.tensor(rows[0]), stop_at_eos=False) == "Yes<|end|>\nmore"
    assert field.decode(torch.zeros(2, 0, dtype=torch.int64)) == ["", ""]
    with pytest.raises(DataError, match="The id 266 is not from 0 to 265"):
        field.decode([266])


def test_a_loader_counts_the_padding(field):
    field = field.replace(pad_to_multiple_of=64, padding_side="left")
    batches = list(tf.Loader([chat("q", "a")] * 4, field, max_tokens=128))
    assert [tuple(batch.ids.shape) for batch in batches] == [(2, 64)] * 2
    assert not batches[0].mask[0, 0] and batches[0].loss_mask[0, -2]


def test_the_fingerprint_covers_what_gives_ids(field):
    same = [field.replace(train_on="all", max_length=9, padding_side="left"), chat_field()]
    assert {other.fingerprint for other in same} == {field.fingerprint}
    changes = [{"template": TEMPLATE + "!"}, {"variables": {"x": 1}}, {"date": "2020-01-01"}]
    others = [field.replace(**c) for c in changes] + [chat_field(spec=tokenizer_spec(rstrip=True))]
    assert len({other.fingerprint for other in [field, *others]}) == 5
    assert field.replace(check=False).fingerprint == field.fingerprint


def test_variables_keep_the_order_of_their_keys():
    template = "{{ tools | tojson }}" + TEMPLATE
    field = chat_field(template, variables={"tools": [{"type": "t", "function": "f"}]})
    for twin in (
        field,
        ChatField.from_state_dict(field.state_dict()),
        field.replace(max_length=99),
    ):
        text = twin.decode(twin.process_prompts([chat("q")]), stop_at_eos=False)[0]
        assert text.startswith('[{"type": "t", "function": "f"}]')
        assert twin.variables["tools"] == [{"type": "t", "function": "f"}]
    in_order = chat_field(template, variables={"tools": [{"function": "f", "type": "t"}]})
    assert in_order.fingerprint != field.fingerprint


def test_the_ids_that_a_model_needs(field):
    found = [field.bos_id, field.eos_id, field.pad_id, *field.stop_ids]
    assert found == ENCODE("<s></s><pad><|end|></s>")
    assert (field.unk_id, field.num_ids) == (None, 266)


def test_the_date_is_saved_and_variables_reach_the_template():
    template = "{{ strftime_now('%d %b %Y') }}{{ extra | tojson }}" + TEMPLATE
    before = datetime.date.today().isoformat()
    field = chat_field(template, variables={"extra": ["é<"]})
    assert before <= field.date <= datetime.date.today().isoformat()
    field = ChatField.from_state_dict(field.replace(date="2020-02-03").state_dict())
    text = field.decode(field.process_prompts([chat("q")]), stop_at_eos=False)[0]
    assert text.startswith('03 Feb 2020["é<"]<s>')


def test_where_the_template_and_the_tokens_are_read_from(tmp_path):
    named = [{"name": "tools", "template": "x"}, {"name": "default", "template": TEMPLATE}]
    write_model(tmp_path, named, eos_token={"content": "<|end|>"}, pad_token=None)
    field = ChatField.from_pretrained(tmp_path)
    assert (field.template, field.eos_token, field.pad_token) == (TEMPLATE, "<|end|>", None)
    assert field.process(CHATS).ids[0, -1] == ENCODE("<|end|>")[0]
    (tmp_path / "chat_template.jinja").write_text(INST)
    assert ChatField.from_pretrained(tmp_path / "tokenizer.json").template == INST
    assert ChatField.from_pretrained(tmp_path, template=REASONING).template == REASONING


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("Hi", 'For one text, use \\[{"role"'),
        (None, "The value is missing"),
        ([], "has no messages"),
        (chat("q")[0], "got one message. A batch is a list of conversations"),
        (["a", "b", "c"], "message 0 is 'a'"),
        (("prompt", None), "message 1 has the content None. Fill it in"),
        ([{"from": "function_call", "value": "q"}], "role 'function_call'.*tool_calls"),
        ([{"role": "user", "content": "q", "weight": 0.5}], "weight 0.5. Use 0 or 1"),
        ([{"role": "user", "content": "q", "name": b"x"}], "only what JSON can"),
        ([{"role": "assistant", "tool_calls": [{"name": 1}]}], "A call needs a name"),
        (
            [{"role": "assistant", "tool_calls": [{"name": "f", "arguments": "{"}]}],
            "not valid JSON",
        ),
        ({"messages": chat("q"), "tools": {"name": "f"}}, "the tools must be a list of objects"),
        ({"messages": chat("q"), "tools": "[" * 40 + "]" * 40}, "nested more than 32 deep"),
        ({"messages": chat("q"), "tools": "[" * 10**5}, "not valid JSON"),
        (chat(*"qa" * 1001), "1,001 turns to learn, and the limit is 1,000"),
        (([], "a"), "the prompt has no messages"),
        ([{"role": "asistant", "content": "q"}], "Did you mean 'assistant'"),
        ([{"role": "user", "content": [{"type": "image"}]}], "Give one text, or a list"),
        (chat("\ud800", "a"), "lone surrogate"),
        (chat("\ufdd0\U000f0000", "a"), "noncharacter U\\+FDD0"),
    ],
)
def test_bad_values(field, value, message):
    with pytest.raises(DataError, match=f"(?s)item 1 of the batch.*{message}"):
        field.process([CHATS[0], value])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("{{ m.content }}", "{{ m.content[:20] }}", "drops .x+.* from the content of message 1"),
        (
            "{{ m.content }}",
            "{{ m.content }}{{ '!' * ('<' in m.content) }}",
            "depends on a character",
        ),
        (
            "<|end|>",
            "{{ '<|end|>' * (m.content[0] != 'x') }}",
            "ends message 1 with no end-of-turn token",
        ),
        ("<|end|>", "<|end|>{{ raise_exception('No x') if 'x' in m.content }}", "refuses.*: No x"),
        ("<|end|>", "<|end|>{{ 1 // 0 if 'x' in m.content }}", "raised ZeroDivisionError"),
    ],
)
def test_rows_whose_mask_is_not_certain_are_refused(old, new, message):
    field = chat_field(
        TEMPLATE.replace(old, new.replace("[:20]", "[:20] if 'x' in m.content else m.content"))
    )
    with pytest.raises(DataError, match=f"item 1 .*the chat template.*{message}"):
        field.process([CHATS[0], chat("<", "x" * 30)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"template": None}, "has no chat template"),
        ({"template": "chat.jinja"}, "template must be the text of a Jinja template"),
        ({"template": "x" * (2**20 + 1)}, "over 1,048,576 characters"),
        ({"template": "{{ x }}" + " " * 2**20}, "over 1,048,576 characters"),
        ({"template": "\n{% if %}"}, "cannot be compiled \\(line 2\\)"),
        ({"template": "{{" + "(" * 500 + "1" + ")" * 500 + "}}"}, "cannot be compiled"),
        ({"template": "{{ messages[0].role }}"}, "does not write each message's text once"),
        ({"template": TEMPLATE.replace("<|end|>", "").replace("<|start|>", "")}, "train_on=.all"),
        ({"allow_special": ["<x>"]}, "allow_special takes the tokenizer's special tokens"),
        ({"eos_token": "<eos>"}, "no '<eos>' to be the eos_token"),
        ({"train_on": "user"}, "train_on must be"),
        ({"date": "today"}, "date must be a day"),
        ({"variables": {"messages": []}}, "cannot have 'messages'"),
        ({"max_len": 3}, "Did you mean 'max_length'"),
        ({"spec": {"model": 1}}, "not a tokenizer.json that can be used"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_models_and_options(options, message):
    with pytest.raises(tf.TextFieldsError, match=message):
        chat_field(**options)


def test_a_field_without_a_tokenizer_says_how_to_make_one():
    with pytest.raises(UsageError, match="Make it with from_pretrained"):
        ChatField(template=TEMPLATE).process(CHATS)


def test_an_empty_message_is_refused_only_if_the_template_treats_it_specially(field):
    assert learned_texts(field, chat("", "", system="")) == ["<|end|>"]
    skipping = chat_field(TEMPLATE.replace("in messages", "in messages if m.content"))
    with pytest.raises(DataError, match="does not lead to message 1"):
        skipping.process([chat("q", "")])


def test_a_rendered_template_given_to_a_subword_field_warns(tmp_path):
    with pytest.warns(UserWarning, match="textfields.chat.ChatField"):
        tf.SubwordField.from_pretrained(write_model(tmp_path)).process(["<|start|>user\nHi<|end|>"])


@given(st.sets(st.text("<a|", min_size=1, max_size=4), max_size=40), st.text("<a|", max_size=5))
def test_the_longest_of_many_tokens_is_matched(tokens, text):
    found = match_any(tokens).match(text)
    assert (found and found[1]) == max(filter(text.startswith, tokens), key=len, default=None)


@pytest.mark.hub
def test_smollm2_has_the_ids_that_transformers_gives():
    field = ChatField.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert field.process([chats.SMOLLM2_CHAT]).ids[0].tolist() == chats.SMOLLM2_IDS
    assert learned_texts(field, chats.SMOLLM2_CHAT) == ["15 \U0001f600<|im_end|>", "Là<|im_end|>"]
