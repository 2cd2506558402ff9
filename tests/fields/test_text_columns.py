"""`missing=` and `join=` on text fields: every part of the library sees the same text."""

import numpy as np
import pandas as pd
import pytest
from helpers import built, plain

import textfields as tf

ROWS = [("Birds sing", "in spring"), (None, "cats purr"), ("Dogs", float("nan")), (pd.NA, None)]
TEXTS = ["Birds sing | in spring", "none | cats purr", "Dogs | none", "none | none"]
OPTIONS = {"missing": "none", "join": " | "}


def subwords(**options):
    return tf.SubwordField(vocab_size=30, model_type="bpe", **options)


KINDS = {
    "kernel": tf.Field,
    "steps": lambda **options: tf.Field("words", normalize="lower", hash_buckets=3, **options),
    "python": lambda **options: tf.Field(transform="word_ngrams", **options),
    "bag": tf.BagField,
    "tfidf": lambda **options: tf.BagField(weighting="tfidf", **options),
    "subwords": subwords,
    "subwords of words": lambda **options: subwords(pretokenize="words", **options),
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_as_if_the_texts_were_given(kind):
    field, reference = built(KINDS[kind](**OPTIONS), *ROWS), built(KINDS[kind](), *TEXTS)
    field = type(field).from_state_dict(field.state_dict())
    rows = [*ROWS, None, "new text", np.array(["a", "b"]), ["a", "b", "c"]]
    texts = [*TEXTS, "none", "new text", "a | b", "a | b | c"]
    assert field.vocab.itos == reference.vocab.itos
    assert plain(field.process(rows)) == plain(reference.process(texts))
    if not isinstance(field, tf.BagField):
        assert plain(field.process_prompts(rows)) == plain(reference.process_prompts(texts))
        assert field.tokenize(ROWS[1]) == reference.tokenize(TEXTS[1])
    if kind in ("kernel", "steps", "subwords", "subwords of words"):
        assert plain(field.alignment(rows)) == plain(reference.alignment(texts))


@pytest.mark.parametrize("kind", ["kernel", "tfidf", "subwords"])
def test_the_report_measures_the_same_texts(kind):
    schema = built(tf.Schema(text=(("title", "body"), KINDS[kind](**OPTIONS))), *ROWS)
    reference = built(tf.Schema(text=KINDS[kind]()), *zip(TEXTS, strict=True))
    found = tf.report(schema, [*ROWS, ("é", None)]).to_dict()["outputs"]["text"]
    expected = tf.report(reference, list(zip([*TEXTS, "é | none"], strict=True))).to_dict()
    assert found.pop("filled") == 4
    assert found | {"field": ""} == expected["outputs"]["text"] | {"field": ""}


@pytest.mark.parametrize("kind", ["kernel", "subwords of words"])
def test_followers_and_offsets_refer_to_the_joined_text(kind):
    schema = tf.Schema(
        text=(("title", "body"), KINDS[kind](**OPTIONS)),
        entities=tf.EntityField(follows="text"),
        tags=tf.TagField(follows="text"),
    )
    rows = [(*ROWS[0], [], [*"abcde"]), (*ROWS[1], [(7, 11, "PET")], [*"abcd"])]
    schema.build_vocab([*rows, ("Dogs", "w q k", [], [*"abcde"])])
    batch = schema.process(rows)
    [[], [span]] = schema.decode(rows, "entities", batch["entities"].ids.clamp(min=0))
    assert span[:4] == (7, 11, "PET", "cats")
    assert schema.decode(rows, "tags", batch["tags"].ids.clamp(min=0)) == [r[3] for r in rows]


def test_characters_follow_the_joined_text():
    schema = tf.Schema(text=(("a", "b"), tf.Field(**OPTIONS)), chars=tf.CharField(follows="text"))
    schema.build_vocab(ROWS)
    assert schema.process([ROWS[1]])["chars"].char_lengths.tolist() == [[4, 1, 4, 4]]


def test_each_text_of_a_pair_is_filled_and_joined():
    field = built(subwords(pairs=True, **OPTIONS), *ROWS)
    found = field.process([(ROWS[1], None), ("Dogs", "purr")])
    assert plain(found) == plain(field.process([(TEXTS[1], "none"), ("Dogs", "purr")]))
    assert found.type_ids[1].any()
    choices = tf.ListField(field)
    assert plain(choices.process([(None, ["a", None])])) == plain(
        choices.process([[("none", "a"), ("none", "none")]])
    )


def test_missing_tokens_and_tags():
    schema = tf.Schema(
        tokens=tf.Field(None, missing=[]), tags=tf.TagField("tokens", on_unknown="ignore")
    )
    rows = [(["a", "b"], ["X", None]), (None, [])]
    schema.build_vocab(rows)
    batch = tf.Schema.from_state_dict(schema.state_dict()).process(rows)
    assert batch["tokens"].lengths.tolist() == [2, 0] and batch["tags"].ids[0].tolist() == [0, -100]


def test_only_join_is_in_the_fingerprint_and_both_tell_caches_apart():
    schema = built(tf.Schema(text=tf.Field(missing="a")), ("a b",))
    field = schema["text"]
    assert field.fingerprint == field.replace(missing=None).fingerprint
    assert field.fingerprint != field.replace(join=" ").fingerprint
    for other in (field.replace(missing="b"), field.replace(join="")):
        with pytest.raises(tf.StateError, match="cache again"):
            tf.Schema(text=other).process(schema.cache([(None,)]))


@pytest.mark.parametrize("kind", ["kernel", "bag", "subwords"])
def test_errors_name_the_option(kind):
    field = built(KINDS[kind](), *TEXTS)
    for options, value, message in [
        ({}, None, 'missing=""'),
        ({"join": " "}, ("a", None), 'missing=""'),
        ({"missing": ""}, ("a", "b"), 'join=" "'),
        (OPTIONS, ("a", 1), "only texts to join"),
        (OPTIONS, 1, "one text"),
    ]:
        with pytest.raises(tf.DataError, match=f"item 1.*{message}"):
            field.replace(**options).process(["a", value])
    for options in ({"missing": 0}, {"join": True}, {"missing": []}):
        with pytest.raises(tf.UsageError, match=next(iter(options))):
            KINDS[kind](**options)


def test_lists_of_tokens_take_neither_a_text_nor_join():
    for options in ({"missing": ""}, {"join": " "}):
        with pytest.raises(tf.UsageError, match=next(iter(options))):
            tf.Field(None, **options)
