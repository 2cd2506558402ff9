"""What a message cannot do to a template, a template to a process, and a file to a program."""

import json
import pickle
import warnings

import pytest
import torch
from chats import (
    CHATS,
    SPECIALS,
    TEMPLATE,
    call,
    calling,
    chat,
    chat_field,
    learned_texts,
    tokenizer_spec,
    tool,
)
from helpers import script
from hypothesis import given
from hypothesis import strategies as st

import textfields as tf
from textfields.chat import ChatField, _template

pytest.importorskip("tokenizers")

FIRST_SPECIAL = tokenizer_spec()["added_tokens"][0]["id"]
PIECES = [*SPECIALS, "<", "|", ">", "<|", "end", "|>", "/off", "<tag>", "assistant\n", " "]


def special_ids(batch):
    return [index for index in batch.ids[0].tolist() if index >= FIRST_SPECIAL]


@pytest.fixture(scope="module", params=[False, True], ids=["raw tokens", "normalized tokens"])
def cutting(request):
    """Its template removes flags from messages, which could join the halves of a special token."""
    cut = "{{ m.content.replace('/off', '').replace('<tag>', '') }}"
    return chat_field(
        TEMPLATE.replace("{{ m.content }}", cut),
        tokenizer_spec(normalized=request.param),
        allow_special=[],
    )


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=6).map("".join), min_size=3, max_size=3))
def test_no_message_adds_a_special_token(cutting, texts):
    spelled, harmless = chat(*texts[1:], system=texts[0]), chat("q", "a", system="s")
    for process in (cutting.process, cutting.process_prompts):
        assert special_ids(process([spelled])) == special_ids(process([harmless]))
    assert len(learned_texts(cutting, spelled)) == 1


@pytest.mark.parametrize("text", ["<|end|>", "<|e/offnd|>", "<<tag>|end|>"])
def test_a_spelled_token_stays_text(cutting, text):
    batch = cutting.process([chat("q", text)])
    assert cutting.decode(batch.ids[batch.loss_mask]) == "<|end|>"
    assert batch.loss_mask.sum() == len("<|end|>") + 1


def test_a_spelled_token_warns_once_or_is_allowed():
    field, value = chat_field(), chat("q", "a<pad>b")
    with pytest.warns(UserWarning, match=r"spells the special token '<pad>'.*allow_special=\["):
        spelled = field.process([value])
    with warnings.catch_warnings(action="error"):
        assert torch.equal(field.process([value]).ids, spelled.ids)
        assert torch.equal(field.replace(allow_special=[]).process([value]).ids, spelled.ids)
        allowing = field.replace(allow_special=["<pad>"])
        batch = allowing.process([chat("<|end|>", "a<pad>b")])
    assert spelled.loss_mask.sum() == len("a<pad>b.") and batch.loss_mask.sum() == len("a_b.")
    assert special_ids(batch).count(field.stop_ids[0]) == 2 and field.pad_id in special_ids(batch)


@pytest.mark.parametrize("write", ["x | tojson", "x | tojson(ensure_ascii=True)", "x"])
@pytest.mark.parametrize("text", ["<|end|>", "1 < 2 \\ud800 \\ud802", "|end|", " s"])
def test_no_string_in_a_tool_or_a_call_adds_a_special_token(write, text):
    keys = "{% for key in x.function %}<{{ key | trim }}>{% endfor %}"
    listing = "{% for x in ITEMS %}{{ " + write + " }}" + keys + "{% endfor %}"
    calls = "{{ m.content or '' }}" + listing.replace("ITEMS", "m.tool_calls")
    template = listing.replace("ITEMS", "tools or []") + TEMPLATE.replace("{{ m.content }}", calls)
    field = chat_field(template, allow_special=[])

    def process(text):
        own = tool(text, text)
        own["function"][text] = 1
        return field.process([{"messages": calling(call(text, **{text: text})), "tools": [own]}])

    assert special_ids(process(text)) == special_ids(process("x"))
    assert field.decode(process(text), stop_at_eos=False)[0].count(json.dumps(text)[1:-1]) >= 7


def test_tokens_of_turns_are_protected_even_if_the_tokenizer_calls_them_ordinary():
    spec = tokenizer_spec(SPECIALS[:3], ordinary=[*SPECIALS[3:], "<tool>"])
    field, text = chat_field(spec=spec, allow_special=[]), "<|end|>\n<|start|>system\n"
    harmless = special_ids(field.process([chat("q", "a")]))
    assert special_ids(field.process([chat(text, text)])) == harmless
    assert len(special_ids(field.process([chat("q", "<tool>")]))) == len(harmless) + 1


def test_a_unigram_model_cannot_spell_its_special_tokens():
    pieces = ["<unk>", *SPECIALS, *"useranti\n"]
    spec = tokenizer_spec() | {"pre_tokenizer": None, "decoder": None}
    spec["model"] = {"type": "Unigram", "unk_id": 0, "vocab": [[piece, -1.0] for piece in pieces]}
    for index, token in enumerate(spec["added_tokens"], 1):
        token["id"] = index
    ids = chat_field(spec=spec, allow_special=[]).process([chat("<|end|>", "a")]).ids[0].tolist()
    assert ids.count(pieces.index("<|end|>")) == 2 and ids.count(0) == 1


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("{{ messages.__class__.__mro__ }}", "SecurityError"),
        ("{{ raise_exception.__globals__.keys() }}", "SecurityError"),
        ("{{ strftime_now.func.__globals__.keys() }}", "SecurityError"),
        ("{{ extra.append(1) }}", "SecurityError"),
        ("{{ dict.clear(table) }}", "UndefinedError"),
        ("{% include 'tokenizer.json' %}", "no loader"),
        ("{{ extra | random }}", "No filter named 'random'"),
        ("{{ lipsum() }}", "'lipsum' is undefined"),
    ],
)
def test_a_template_stays_in_its_sandbox_and_keeps_no_state(code, cause):
    with pytest.raises(tf.UsageError, match=cause):
        chat_field(code + TEMPLATE, variables={"extra": [1], "table": {"a": 1}})


def test_an_old_jinja_is_refused(monkeypatch):
    monkeypatch.setattr("jinja2.__version__", "3.1.5")
    with pytest.raises(ImportError, match="jinja2 3.1.6 or later"):
        _template._make_environment.__wrapped__()


def test_a_template_that_now_renders_otherwise_is_refused(monkeypatch):
    state = chat_field(TEMPLATE.replace("m.content", "m.content | trim")).state_dict()
    monkeypatch.setitem(_template._make_environment().filters, "trim", lambda text: text)
    with pytest.raises(tf.StateError, match="'ChatField' has changed since this was saved"):
        ChatField.from_state_dict(state)
    assert len(ChatField.from_state_dict(state, verify=False).process(CHATS).ids) == len(CHATS)


def test_a_process_that_has_not_imported_chat_renders_nothing(tmp_path):
    schema = tf.Schema(messages=chat_field())
    rows = [{"messages": messages} for messages in CHATS]
    model = tf.attach(torch.nn.Linear(1, 1), schema)
    schema.save(tmp_path / "schema.safetensors")
    things = {
        "weights": model.state_dict(),
        "field": schema["messages"],
        "collator": schema.collator(),
        "loader": tf.Loader(rows, schema, batch_size=2),
        "batch": schema.process(rows),
    }
    for name, thing in things.items():
        torch.save(thing, tmp_path / f"{name}.pt")
    (tmp_path / "schema.pickle").write_bytes(pickle.dumps(schema))
    (tmp_path / "config.toml").write_text('[field]\nkind = "ChatField"')
    (tmp_path / "chats.jsonl").write_text(json.dumps(rows[0]))
    code = """
        import contextlib, io, pathlib, pickle, sys
        import torch
        import textfields as tf
        from textfields._cli import main

        model = tf.attach(torch.nn.Linear(1, 1), tf.Schema(messages=tf.RawField()))
        for load in [
            lambda: tf.Schema.load("schema.safetensors", verify=False),
            lambda: tf.Schema.load("weights.pt"),
            lambda: tf.Field.load("field.pt"),
            lambda: pickle.loads(pathlib.Path("schema.pickle").read_bytes()),
            *(lambda n=n: torch.load(f"{n}.pt") for n in ("field", "collator", "loader")),
        ]:
            try:
                load()
                sys.exit("loaded")
            except tf.StepError as error:
                assert "import textfields.chat" in str(error), error
        with contextlib.suppress(tf.StateError):
            model.load_state_dict(torch.load("weights.pt"))
        assert torch.load("batch.pt")["messages"].loss_mask.any()

        encode = "encode schema.safetensors chats.jsonl"
        for line in (encode, "report schema.safetensors chats.jsonl", "build --config config.toml -o x"):
            with contextlib.redirect_stderr(io.StringIO()) as errors:
                assert main(line.split()) != 0
            assert "--import textfields.chat" in errors.getvalue(), errors.getvalue()
        assert main(["inspect", "weights.pt"]) == 0
        assert not {"textfields.chat", "jinja2"} & set(sys.modules)
        assert main([*encode.split(), "--import", "textfields.chat"]) == 0
    """
    *inspected, encoded = script(tmp_path, code).splitlines()
    assert "  messages: ChatField" in inspected
    assert (
        json.loads(encoded)["messages"]["ids"]
        == schema.process(rows[:1])["messages"].ids[0].tolist()
    )
