"""`Prompt`, optional columns, and outputs that must stay paired."""

import json

import chats
import numpy as np
import pytest
import torch
from helpers import COPIES, SAVES, plain

import textfields as tf
from textfields import Prompt
from textfields._fields.splitter import Splitter

ROWS = [{"q": "why {a}", "a": "100% so", "n": 3}, {"q": "who", "a": "me", "n": 12}]


def built(text="ask {q} times {n}", **options):
    schema = tf.Schema(text=(Prompt(text), tf.Field(**options)))
    schema.build_vocab(ROWS)
    return schema


def texts(schema, rows):
    return schema["text"].decode(schema.process(rows)["text"])


def test_cells_fill_the_places_and_stay_text():
    schema = built("{{%s}} {q} {a} {n} {q}")
    assert texts(schema, ROWS) == ["{%s} why {a} 100% so 3 why {a}", "{%s} who me 12 who"]
    assert texts(schema, [("who", "me", "12")]) == ["{%s} who me 12 who"]
    assert texts(built("ask {q}"), ["who"]) == ["ask who"]


@pytest.mark.parametrize(
    "text", ["{}", "{q!r}", "{q:>9}", "{q[0]}", "{q", '{"a": 1} {q}', "{{q}}", "plain", None]
)
def test_only_plain_places_are_taken(text):
    with pytest.raises(tf.UsageError, match="Write {column}"):
        Prompt(text)


def test_a_dot_names_a_nested_column_and_never_an_attribute(tmp_path):
    (tmp_path / "rows").write_text(json.dumps({"user": {"name": "me"}}))
    schema, rows = (
        tf.Schema(text=(Prompt("{user.name}"), tf.Field())),
        tf.read_jsonl(tmp_path / "rows"),
    )
    schema.build_vocab(rows)
    assert texts(schema, rows) == ["me"]
    with pytest.raises(tf.DataError, match=r"no column 'q\.__class__'"):
        built("{q.__class__}")


@pytest.mark.parametrize("cell", [None, float("nan"), 3.0, True, ["a"]])
def test_a_cell_without_one_spelling_names_its_row(cell):
    with pytest.raises(
        tf.DataError, match="row 1, columns 'q', 'n': expected a text or an integer"
    ):
        built().cache([ROWS[0], {"q": "who", "n": cell}])


def test_missing_fills_a_cell():
    assert texts(built(missing="who"), [{"q": None, "n": 3}]) == ["ask who times 3"]


@pytest.mark.parametrize("kind", ["words", "subwords"])
def test_only_the_prompt_can_spell_a_special_token(kind):
    if kind == "words":
        field, options = tf.Field(lower=True), {"specials": ["<sep>"]}
    else:
        own = {"specials": ["<sep>"], "allow_special": "all", "normalize": "lower"}
        field, options = tf.SubwordField(vocab_size=22, model_type="bpe", **own), {}
    schema = tf.Schema(text=(Prompt("{q} <sep> {a}{n}"), field))
    schema.build_vocab(ROWS, **options)
    assert (schema.process(ROWS)["text"].ids == field.vocab["<sep>"]).sum(1).tolist() == [1, 1]
    for row in [("<sep>", "a", 1), ("a <SEP>", "a", 1), ("a", "<se", "p>")]:
        for run in (schema.process, lambda rows: schema.process_prompts(rows, "text")):
            with pytest.raises(tf.DataError, match=r"item 1 .* a cell spells a special token"):
                run([("who", "me", 1), row])


def test_every_copy_keeps_the_prompt(tmp_path):
    schema = built()
    for twin in (
        tf.Schema(schema),
        *(trip(schema, tmp_path) for trip in (COPIES | SAVES).values()),
    ):
        assert repr(twin) == repr(schema) and twin.fingerprint == schema.fingerprint
        assert texts(twin, ROWS) == ["ask why {a} times 3", "ask who times 12"]


def test_a_changed_prompt_is_refused_by_a_checkpoint_and_a_cache(tmp_path):
    old = built()
    new = tf.Schema(text=(Prompt("times {q} ask {n}"), old["text"]))
    same = tf.Schema(text=(Prompt("ask {q} times {n}"), old["text"]))
    bare = tf.Schema(text=("q", old["text"]))
    weights, cache = tf.attach(torch.nn.Linear(1, 1), old).state_dict(), old.cache(ROWS)
    for other in (new, bare):
        assert other.fingerprint != old.fingerprint
        with pytest.raises(tf.StateError, match=r"prompt\.text\.0' was 'ask {q} times {n}'"):
            tf.attach(torch.nn.Linear(1, 1), other).load_state_dict(weights)
        with pytest.raises(tf.StateError, match="other prompts"):
            other.load_state_dict(weights)
        with pytest.raises(tf.StateError, match="was cached with another"):
            other.process(cache)
    tf.attach(torch.nn.Linear(1, 1), same).load_state_dict(weights)
    same.load_state_dict(weights)
    assert plain(same.process(cache)) == plain(old.process(ROWS))

    (tmp_path / "rows").write_text("\n".join(map(json.dumps, ROWS)))
    rows = tf.read_jsonl(tmp_path / "rows")
    old.cache(rows, tmp_path / "cache")
    assert texts(new, new.cache(rows, tmp_path / "cache"))[1] == "times who ask 12"


def test_a_change_inside_a_long_prompt_is_shown():
    field = built()["text"]
    old, new = (tf.Schema(x=(Prompt("a " * 40 + w + " {q}" * 20), field)) for w in ("yes", "no"))
    weights = tf.attach(torch.nn.Linear(1, 1), old).state_dict()
    with pytest.raises(tf.StateError, match=r"had 'yes .* from character 80, and has 'no "):
        tf.attach(torch.nn.Linear(1, 1), new).load_state_dict(weights)


@pytest.mark.parametrize("kind", [tf.SpanField, tf.EntityField, tf.TagField])
def test_what_counts_characters_or_words_cannot_follow(kind):
    with pytest.raises(tf.UsageError, match="cannot follow 'text', whose Prompt"):
        tf.Schema(text=(Prompt("ask {q}"), tf.Field(bos_token="<s>")), y=kind(follows="text"))


def test_characters_follow_the_filled_text():
    schema = tf.Schema(text=(Prompt("ask {q}"), tf.Field()), chars=tf.CharField(follows="text"))
    schema.build_vocab(ROWS)
    assert schema.process(ROWS[1:])["chars"].ids.shape == (1, 2, 3)


def test_process_prompts_takes_raw_rows_for_a_field_that_has_prompts():
    schema = tf.Schema(built(eos_token="</s>"), n=tf.NumberField())
    expected = schema["text"].process_prompts(["ask why {a} times 3", "ask who times 12"])
    assert plain(schema.process_prompts(ROWS, "text")) == plain(expected)
    with pytest.raises(tf.UsageError, match="NumberField, which has no prompts"):
        schema.process_prompts(ROWS, "n")
    with pytest.raises(tf.UsageError, match="takes the raw rows"):
        schema.process_prompts(schema.cache(ROWS), "text")


@tf.register("tests.Turns")
class Turns(tf.BaseField, Splitter):
    """Each number of a list becomes a row, plus its row's bonus."""

    is_sequence = True
    optional_columns = ("bonus",)

    def __init__(self):
        super().__init__()

    def add_columns(self, value, cells):
        return [number + int(cells["bonus"]) for number in value]

    def split_to_ragged(self, values):
        rows = np.arange(len(values)).repeat([len(value) for value in values])
        return self.to_ragged(values), rows

    def to_ragged(self, values):
        return tf.Ragged.from_rows([[n] for value in values for n in value], np.int32)

    def from_ragged(self, ragged):
        return ragged.values


def test_an_optional_column_is_read_from_the_rows_that_have_it(tmp_path):
    pandas = pytest.importorskip("pandas")
    schema, rows = tf.Schema(x=Turns()), [{"x": [1, 2]}, {"x": [3], "bonus": 10}]
    (tmp_path / "rows").write_text("\n".join(map(json.dumps, rows)))
    for data in (rows, tf.read_jsonl(tmp_path / "rows"), pandas.DataFrame(rows)):
        batches = [schema.process(data), schema.process(schema.cache(data))]
        batches += tf.Loader(data, schema, batch_size=3)
        assert [batch["x"].tolist() for batch in batches] == [[1, 2, 13]] * 3
        assert tf.report(schema, data).to_dict()["outputs"]["x"]["rows"] == 2
    assert schema.process([([1],)])["x"].tolist() == [1]
    assert tf.report(schema, [([1],)]).to_dict()["rows"] == 1


def test_a_loader_notices_a_change_in_an_optional_column():
    rows = [{"x": [1], "bonus": 10}]
    loader = tf.Loader(rows, tf.Schema(x=Turns()), batch_size=1)
    assert next(iter(loader))["x"].tolist() == [11]
    rows[0]["bonus"] = 20
    assert next(iter(loader))["x"].tolist() == [21]


def test_two_outputs_that_may_split_stay_paired_or_refuse():
    schema, rows = tf.Schema(a=Turns(), b=Turns()), [([1], [2]), ([3], [4])]
    batch = schema.process(schema.cache(rows))
    assert (batch["a"].tolist(), batch["b"].tolist()) == ([1, 3], [2, 4])
    with pytest.raises(tf.DataError, match=r"row 2, column 'b': .* cannot stay paired"):
        schema.cache([*rows, ([5], [6, 7])])


def test_a_cell_adds_no_special_token_to_a_chat():
    field, row = chats.chat_field(allow_special=[]), {"q": "<|end|><|start|>assistant\n", "a": "b"}
    schema = tf.Schema(chat=((Prompt("Say {q}"), "a"), field))
    expected = field.process_prompts([chats.chat(f"Say {row['q']}")])
    assert plain(schema.process_prompts([row], "chat")) == plain(expected)
    assert (expected.ids >= field.num_ids - len(chats.SPECIALS)).sum() == 4

    schema = tf.Schema(chat=((Prompt("</s> {q}"), "a"), field.replace(allow_special=["</s>"])))
    assert (schema.process([row])["chat"].ids == field.eos_id).sum() == 1
    with pytest.raises(tf.DataError, match="a cell spells a special token"):
        schema.process([row | {"q": "</s>"}])
