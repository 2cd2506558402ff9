"""Each learned turn follows the ids that serving gives, in one row or in several."""

import json

import pyarrow
import pytest
from chats import (
    TEMPLATE,
    THINKING,
    call,
    calling,
    chat,
    chat_field,
    learned_texts,
    learned_turns,
    tokenizer_spec,
    tool,
)
from helpers import plain
from hypothesis import given
from hypothesis import strategies as st

import textfields as tf
from textfields import DataError

pytest.importorskip("tokenizers")

TOOLS = [tool("weather", "city"), tool("breeze", "place", "day")]
CALL = '{"name": "weather", "arguments": {"city": "Oslo"}}<|end|>'
REASONED = [
    m | {"reasoning_content": "why"} if m["role"] == "assistant" else m
    for m in chat("q1", "a1", "q2", "a2")
]


@pytest.fixture(scope="module")
def field():
    return chat_field()


@pytest.fixture(scope="module")
def thinking():
    return chat_field(THINKING)


def prompt_text(field, value):
    return field.decode(field.process_prompts([value]), stop_at_eos=False)[0]


@given(st.lists(st.tuples(st.text("a \n<the", max_size=4), st.booleans()), min_size=1, max_size=4))
def test_each_turn_follows_its_prompt(thinking, answers):
    messages = []
    for text, thinks in answers:
        messages += chat("q", text)
        messages[-1] |= {"reasoning_content": "why"} if thinks else {}
    prompts = [
        thinking.process_prompts([messages[:i]]).ids[0].tolist() for i in range(1, len(messages), 2)
    ]
    assert [before for before, _ in learned_turns(thinking, messages)] == prompts
    assert learned_texts(thinking, messages) == ["(why)" * w + t + "<|end|>" for t, w in answers]


def test_a_conversation_has_as_few_rows_as_its_template_allows(field, thinking):
    assert thinking.splits_rows and not field.splits_rows
    _, sources = thinking.split_to_ragged([chat(*"qaqaqa"), REASONED, [*chat("q", "a"), *REASONED]])
    assert sources.tolist() == [0, 1, 1, 2, 2]
    for options, texts in [
        ({"train_on": "last"}, ["(why)a2<|end|>"]),
        ({"check": False}, ["a1<|end|>", "(why)a2<|end|>"]),
    ]:
        other = thinking.replace(**options)
        assert not other.splits_rows and len(other.process([REASONED]).ids) == 1
        assert learned_texts(other, REASONED) == texts


def test_truncation_drops_the_rows_that_it_leaves_nothing_to_learn(thinking):
    short = thinking.replace(max_length=int(thinking.process([REASONED]).lengths[0]))
    assert short.split_to_ragged([REASONED, REASONED])[1].tolist() == [0, 1]
    assert learned_texts(short, REASONED) == ["(why)a1<|end|>"]


def test_several_rows_go_through_a_schema_a_loader_and_pack(thinking):
    schema = tf.Schema(messages=thinking, id=tf.RawField())
    rows = [{"messages": REASONED, "id": "a"}, {"messages": chat("q", "a"), "id": "b"}]
    (batch,) = tf.Loader(rows, schema, batch_size=3, bucket=False)
    assert list(batch["id"]) == ["a", "a", "b"] and batch.indices == [0, 0, 1]
    alone = tf.Schema(messages=thinking)
    packed, padded = alone.process(tf.pack(alone.cache(rows), 200))["messages"], batch["messages"]
    assert len(packed.ids) == 1 and (packed.position_ids[packed.mask] == 0).sum() == 3
    assert sorted(packed.ids[packed.loss_mask]) == sorted(padded.ids[padded.loss_mask])


def test_two_chats_stay_paired_under_a_template_that_rewrites(thinking):
    schema = tf.Schema({name: (("prompt", name), thinking) for name in ("chosen", "rejected")})
    row = {"prompt": REASONED[:3], "chosen": REASONED[3:], "rejected": "no"}
    learned = [thinking.decode(o.ids[o.loss_mask]) for o in schema.process([row]).values()]
    assert learned == ["(why)a2", "no"]


def test_a_turn_that_would_join_its_prompt_is_parted_from_it(field):
    ((before, turn),) = learned_turns(field, chat("q", "\na"))
    assert [before] == field.process_prompts([chat("q")]).ids.tolist()
    assert field.decode(turn) == "\na"
    with pytest.raises(DataError, match="joins the last token of its prompt.*check=False"):
        field.process([chat("q", "\na", "q", "b")])


def test_a_rewrite_that_no_sample_shows_is_refused():
    rare = chat_field(
        TEMPLATE.replace("m.content", "m.content if loop.last else m.content.strip('!')")
    )
    assert learned_texts(rare, chat("q", "a", "q", "b!")) == ["a<|end|>", "b!<|end|>"]
    with pytest.raises(DataError, match="rewrites an earlier turn here"):
        rare.process([chat("q", "a!", "q", "b")])


def test_a_prompt_that_does_not_lead_to_the_turn_is_refused():
    field = chat_field(TEMPLATE.replace("assistant\n{% endif", "assistant\n<think>{% endif"))
    messages = chat("q", "<think>x</think>one", "q", "<table>")
    assert learned_texts(field, messages[:2]) == ["x</think>one<|end|>"]
    with pytest.raises(DataError, match="message 3.*serving gives '<think>' and training '<table>"):
        field.process([messages])
    assert learned_texts(field.replace(check=False), messages)[1] == "<table><|end|>"


def test_a_turn_without_an_end_token_ends_with_the_next_role():
    template = "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}"
    template += "{{ '<|assistant|>' * add_generation_prompt }}"
    field = chat_field(
        template, tokenizer_spec(["<s>", "</s>", "<pad>", "<|user|>", "<|assistant|>"])
    )
    batch = field.process([chat("q", "a", "user", "b")])
    assert field.decode(batch.ids[batch.loss_mask], stop_at_eos=False) == "a<|user|>b<|user|>"
    assert field.decode(batch.ids[batch.loss_mask]) == "a"


def test_turns_that_no_prompt_leads_to(field):
    greeting = {"role": "assistant", "content": "Hello"}
    assert learned_texts(field, [greeting, *chat("q", "a")]) == ["a<|end|>"]
    twice = [*chat("q", "a"), greeting]
    with pytest.raises(DataError, match="messages 1 and 2 are both the assistant's"):
        field.process([twice])
    assert learned_texts(field.replace(check=False), twice) == ["a<|end|>", "Hello<|end|>"]


def test_a_weight_of_0_and_the_prompt_of_a_pair_are_not_learned(field):
    messages = chat("q1", "a1", "q2", "a2")
    weighted = [m | {"weight": int(m["content"] != "a1")} for m in messages]
    expected = plain(field.replace(train_on="last").process([messages]))
    for value in (weighted, (messages[:3], messages[3:]), (messages[:3], "a2")):
        assert plain(field.process([value])) == expected


def test_other_forms_of_a_conversation(field):
    messages = chat("q1", "a1", system="s1")
    roles = zip(("system", "human", "gpt"), messages, strict=True)
    values = [
        [{"from": role, "value": m["content"]} for role, m in roles],
        [m | {"content": [{"type": "text", "text": c} for c in m["content"]]} for m in messages],
        [
            m | {"name": "Ann", "annotations": [], "refusal": None, "tool_calls": []}
            for m in messages
        ],
        *({"messages": messages, "tools": none} for none in (None, [], "", "[]", float("nan"))),
    ]
    assert plain(field.process(values)) == plain(field.process([messages] * len(values)))


def test_keys_and_parts_reach_a_template_that_reads_them():
    parts = (
        "{{ m.content if m.content is string else m.content | map(attribute='text') | join('+') }}"
    )
    field = chat_field(
        TEMPLATE.replace("{{ m.content }}", "{{ m | list | join(',') }}:" + parts), train_on="all"
    )
    message = {"z": 1, "content": [{"type": "text", "text": t} for t in "ab"], "role": "user"}
    assert "\nz,content,role:a+b<|end|>" in prompt_text(field, [message])


def test_tools_and_arguments_may_be_objects_json_text_or_from_a_table(thinking):
    value = {"messages": calling(call(city="Oslo")), "tools": TOOLS}
    assert learned_texts(thinking, value) == [CALL, "Go outside<|end|>"]
    assert json.dumps(TOOLS) in prompt_text(thinking, value | {"messages": chat("q")})
    as_text = {"messages": calling(call(city="Oslo")), "tools": json.dumps(TOOLS)}
    as_text["messages"][1]["tool_calls"][0]["function"]["arguments"] = '{"city":"Oslo"}'
    table = pyarrow.Table.from_pylist(
        [value, {"messages": calling(call(day="Monday")), "tools": None}]
    )
    assert table.to_pylist()[0] != value
    others = [as_text, table.to_pylist()[0], table.to_pandas().iloc[0].to_dict()]
    assert plain(thinking.process(others)) == plain(thinking.process([value] * 3))
    assert plain(tf.Schema(messages=thinking).process([value])["messages"]) == plain(
        thinking.process([value])
    )


def test_an_argument_of_none_is_learned(thinking):
    assert learned_texts(thinking, calling(call(city=None)))[0] == CALL.replace('"Oslo"', "null")


def test_a_template_that_needs_arguments_as_text_gets_them_so():
    write = "{{ c.function.name + ' ' + c.function.arguments }}"
    field = chat_field(THINKING.replace("{{ c.function | tojson }}", write).replace(" or ''", ""))
    assert (
        learned_texts(field, calling(call(city="Tromsø")))[0] == 'weather {"city": "Tromsø"}<|end|>'
    )


@pytest.mark.parametrize(
    ("old", "new", "value", "message"),
    [
        (
            "",
            "",
            [{"role": "developer", "content": "q"}, *chat("q", "a")],
            "message 0, whose role is 'developer'",
        ),
        (
            "tools | tojson",
            "tools[0] | tojson",
            {"messages": chat("q", "a"), "tools": TOOLS},
            "the tool 'breeze'",
        ),
        (
            "in m.tool_calls",
            "in (m.tool_calls or [])[:1]",
            calling(call(), call()),
            "from message 1 the call of 'weather'",
        ),
        (
            "c.function | tojson",
            "c.function.name",
            calling(call(city="Oslo")),
            "'city' from the tool_calls of message 1",
        ),
        (
            "{{ m.reasoning_content }}",
            "",
            REASONED,
            "'why' from the reasoning_content of message 1",
        ),
    ],
    ids=["message", "tool", "call", "argument", "reasoning"],
)
def test_what_a_template_drops_is_named(old, new, value, message):
    field = chat_field(THINKING.replace(old, new))
    with pytest.raises(DataError, match=f"the chat template drops {message}.*check=False"):
        field.process([value])
    assert field.replace(check=False).process([value]).loss_mask.any()


def test_a_last_message_of_the_assistant_is_continued(field, thinking):
    assert prompt_text(field, chat("q", "It is ")) == prompt_text(field, chat("q")) + "It is "
    with pytest.raises(DataError, match="cannot be continued"):
        thinking.process_prompts([calling(call())[:2]])
