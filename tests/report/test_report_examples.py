"""The report's rows token by token, and its count of rows with nothing to learn."""

import html

import chats
import pytest

import textfields as tf


def shown(field, *values):
    rows = tf.report(field, values, examples=2).to_dict()["outputs"][""]["examples"]
    return [
        " ".join("/".join([t["text"], *(mark[0] for mark in t["marks"])]) for t in row["tokens"])
        for row in rows
    ]


def words(**options):
    field = tf.Field(eos_token="</s>", **options)
    field.build_vocab(["a b c"])
    return field


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "a x/u b </s>/u c </s>"),
        ({"max_length": 3}, "a x/u b/t </s>/u/t c/t </s>"),
        ({"max_length": 3, "truncation_side": "left"}, "a/t x/u/t b/t </s>/u c </s>"),
        ({"max_length": 3, "on_unknown": "drop"}, "a x/u b </s>/u c/t </s>"),
        ({"max_length": 3, "overlap": 1, "on_unknown": "unk"}, "a x/u b </s>/u c </s>"),
    ],
)
def test_words_are_marked(options, expected):
    assert shown(words(**options), "a x b </s> c") == [expected]


def test_only_the_first_rows_are_shown_and_only_on_request():
    assert shown(words(), None, "a", "b", "c") == ["a </s>", "b </s>"]
    assert shown(tf.ListField(words()), ["a", "x"]) == ["a </s>", "x/u </s>"]
    assert "examples" not in tf.report(words(), ["a"]).to_dict()["outputs"][""]


def test_pairs_of_subwords_are_marked():
    field = tf.SubwordField(
        vocab_size=6, model_type="bpe", pairs=True, eos_token="</s>", max_length=6
    )
    field.build_vocab([("a b", "b a")])
    assert shown(field, ("a b", "z")) == ["▁ a ▁/t b/t </s> ▁ <unk>/u </s>"]


def test_learned_tokens_are_marked_and_rows_without_any_are_counted():
    field = tf.CompletionField(words(max_length=3))
    pairs = [("a x", "b c"), ("a b c", "a"), ("a", "b"), ("c", "c")]
    assert shown(field, *pairs) == ["a <unk>/u b/l c/t </s>/t", "a b c a/t </s>/t"]
    found = tf.report(field, pairs)
    assert found.to_dict()["outputs"][""]["unlearned"] == {"count": 1, "rate": 0.25}
    assert found.to_dict()["outputs"][""]["unknown"]["commonest"] == [["x", 1]]
    assert "Nothing to learn: 1 " in str(found) and "Nothing to learn" in found._repr_html_()
    assert str(tf.report(field, pairs, examples=1)).endswith(
        "    row 0\n"
        "                | 'a' ?'<unk>'\n"
        "      learned   | 'b'\n"
        "      truncated | 'c' '</s>'"
    )


def test_a_chat_is_marked():
    field = chats.chat_field(max_length=23)
    (row, _) = shown(field, chats.chat("x", "yz"), chats.chat("x"))
    assert row.endswith("y/l z/l <|end|>/l \n/t") and row.count("/l") == 3
    found = tf.report(field, [chats.chat("x", "y"), chats.chat("x" * 30, "y")]).to_dict()
    assert found["outputs"][""]["unlearned"]["count"] == 1


def test_users_text_stays_text():
    nasty = "<script>\x1b[2J\u202e"
    found = tf.report(words(), [f"{nasty} a"], examples=1)
    page = found._repr_html_()
    assert "<script>" not in page and html.escape(r"<script>\x1b[2J\u202e") + "</code>" in page
    assert f"?{nasty!r} 'a'" in str(found) and not {"\x1b", "\u202e"} & {*page, *str(found)}


def test_a_long_row_is_shown_by_its_ends():
    text = str(tf.report(words(), ["a " * 5000 + "b"], examples=1))
    assert "(4,702 more)" in text and text.endswith("'b' '</s>'")
    assert max(map(len, text.split("\n"))) <= 100
