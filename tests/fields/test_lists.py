"""`ListField`."""

import numpy as np
import pytest
import torch
from helpers import COPIES, SAVES, built, plain
from hypothesis import given
from hypothesis import strategies as st

import textfields as tf

TEXTS = ["the cat sat", "a dog", "", "the dog sat on a mat"]
WORDS = built(tf.Field(eos_token="<eos>", max_length=4), *TEXTS)


@pytest.fixture(scope="module")
def pairs():
    return built(tf.SubwordField(vocab_size=20, model_type="bpe", pairs=True), TEXTS[:2], TEXTS[2:])


@given(
    st.lists(st.lists(st.sampled_from(TEXTS), max_size=4), max_size=4),
    st.sampled_from([None, 2]),
    st.sampled_from([{}, {"padding_side": "left", "pad_to_multiple_of": 3, "dtype": "int16"}]),
)
def test_items_are_what_the_inner_field_gives(rows, max_items, options):
    inner = WORDS.replace(**options)
    field = tf.ListField(inner, max_items)
    ids, lengths, mask, item_lengths, type_ids = output = field.process(rows)
    kept = [row[:max_items] for row in rows]
    alone = inner.process([text for row in kept for text in row])
    is_item = torch.arange(ids.shape[1]) < lengths[:, None]
    assert lengths.tolist() == list(map(len, kept)) and ids.shape[1] == max([1, *map(len, kept)])
    assert plain([ids[is_item], item_lengths[is_item], mask[is_item]]) == plain(list(alone))
    assert (ids[~mask] == 1).all() and not mask[~is_item].any() and not item_lengths[~is_item].any()
    assert type_ids.shape == ids.shape and not type_ids.any()
    assert field.decode(output) == [[" ".join(text.split()[:3]) for text in row] for row in kept]


def test_a_question_is_paired_with_each_choice(pairs):
    schema = tf.Schema(choices=(("question", "answers"), tf.ListField(pairs)))
    found = schema.process([("a cat", ["sat", "a dog"]), ("mat", np.array(["on", "the"]))])
    spelled_out = [[("a cat", "sat"), ("a cat", "a dog")], [("mat", "on"), ("mat", "the")]]
    assert plain(found["choices"]) == plain(schema["choices"].process(spelled_out))
    alone = pairs.process([pair for row in spelled_out for pair in row])
    assert found["choices"].type_ids.flatten(0, 1).equal(alone.type_ids) and alone.type_ids.any()
    assert found["choices"].ids.flatten(0, 1).equal(alone.ids)
    with pytest.raises(tf.DataError, match="pair"):
        schema.process([("a cat", "sat")])


@pytest.mark.parametrize("way", COPIES | SAVES)
def test_a_field_inside_and_outside_a_list_has_one_vocabulary(way, tmp_path):
    words = tf.Field()
    schema = tf.Schema(passages=tf.ListField(words), query=words, more=tf.ListField(words))
    schema.build_vocab([(["b b c", "c"], "a a", ["d", "d e"])], min_freq=2)
    assert words.vocab.itos[2:] == ("a", "b", "c", "d")
    twin = (COPIES | SAVES)[way](schema, tmp_path)
    assert twin["passages"].field is twin["query"] is twin["more"].field
    twin.build_vocab([(["x"], "y", [])])
    schema.load_state_dict(twin.state_dict())
    assert words.vocab.itos[2:] == ("x", "y") and schema["more"].field is words


def test_loading_in_place_keeps_the_inner_object():
    field = tf.ListField(inner := tf.Field())
    field.load_state_dict(tf.ListField(WORDS, 3).state_dict())
    assert field.field is inner and (inner.max_length, field.max_items) == (4, 3)
    assert repr(field.replace(max_items=1)) == f"ListField({WORDS!r}, max_items=1)"


def test_a_token_budget_counts_every_item():
    rows = [[text] * 3 for text in TEXTS * 5]
    batches = list(tf.Loader(rows, tf.ListField(WORDS), max_tokens=24))
    assert sum(len(batch.ids) for batch in batches) == 20
    assert max(batch.ids.numel() for batch in batches) == 24


def test_the_report_counts_items():
    found = tf.report(tf.ListField(WORDS), [["a bird", "the dog sat on"], ["cat"]]).to_dict()
    assert found["outputs"][""]["unknown"]["commonest"] == [["bird", 1]]


def test_refusals():
    field = tf.ListField(WORDS)
    for wrong in ("a text", None, ["a", 1], [["a"]]):
        with pytest.raises(tf.DataError, match="item 1"):
            field.process([["a"], wrong])
    for inner in (tf.LabelField(), field, tf.Field(batch_first=False)):
        with pytest.raises(tf.UsageError):
            tf.ListField(inner)
    with pytest.raises(tf.UsageError, match="follow"):
        tf.Schema(x=field, tags=tf.TagField(follows="x"))
    with pytest.raises(tf.UsageError, match="build_vocab"):
        tf.ListField(tf.Field()).process([["a"]])
    for damaged in ([], [2, 1], [1, 5, 3], [-1, 0], [2, -1, 2, 7]):
        with pytest.raises(tf.DataError, match="cache again"):
            field.from_ragged(tf.Ragged.from_rows([damaged], "int32"))


def test_flat_batches_have_type_ids_only_for_pairs(pairs):
    schema = tf.Schema(x=tf.ListField(WORDS), y=tf.ListField(pairs), label=tf.LabelField([0, 1]))
    rows = [(["a dog", "the cat sat"], ("a", ["cat", "dog"]), 1)]
    batch = schema.collator(inputs="x", labels="label")(rows)
    assert list(batch) == ["input_ids", "attention_mask", "labels"]
    assert batch["attention_mask"].tolist() == [[[1, 1, 1, 0], [1, 1, 1, 1]]]
    type_ids = schema.collator(inputs="y")(rows)["token_type_ids"]
    assert type_ids.equal(schema.process(rows)["y"].type_ids)
    with pytest.raises(tf.UsageError, match="one text a row"):
        schema.collator(inputs="x", labels="x", mask_probability=0.1)
    with pytest.raises(tf.UsageError, match="overlap"):
        tf.ListField(WORDS.replace(overlap=1))


@pytest.mark.parametrize("change", [{"max_length": 3}, {"on_unknown": "drop"}, {"missing": ""}])
def test_a_cache_knows_the_inner_fields_options(change):
    cache = tf.Schema(x=tf.ListField(WORDS)).cache([(TEXTS,)])
    padded = tf.Schema(x=tf.ListField(WORDS.replace(min_width=9))).process(cache)["x"]
    assert padded.ids.shape == (1, 4, 9)
    for field in (tf.ListField(WORDS.replace(**change)), tf.ListField(WORDS, max_items=2)):
        with pytest.raises(tf.StateError, match="cache again"):
            tf.Schema(x=field).process(cache)


@pytest.mark.filterwarnings("error")
def test_missing_items_are_never_padded_with_a_word():
    field = built(tf.ListField(tf.Field(pad_token=None, unk_token=None)), ["a", "b"])
    assert field.process([["a", "b"], ["b", "b"]]).ids.tolist() == [[[0], [1]], [[1], [1]]]
    for rows in ([["a", "b"], ["b"]], [[]]):
        with pytest.raises(tf.DataError, match="pad_token is None"):
            field.process(rows)
    pieces = built(tf.SubwordField(vocab_size=5, pad_token=None, eos_token="</s>"), "a b")
    batch = tf.ListField(pieces).process([["a", "a b"], ["b"]])
    assert set(batch.ids[~batch.mask].tolist()) == {pieces.eos_id}


@pytest.mark.filterwarnings("error")
def test_a_batch_that_is_nearly_all_padding_is_refused():
    field, short, long = built(tf.ListField(tf.Field()), ["a"]), ["a"] * 20_000, ["a " * 20_000]
    for rows in ([short + long], [short, long]):
        with pytest.raises(tf.DataError, match="67,108,864 cells.*max_items=.*max_length="):
            field.process(rows)
    assert field.replace(max_items=2).process([short, long]).ids.shape == (2, 2, 20_000)
