"""The fields other than Field and SubwordField."""

import enum

import numpy as np
import own
import pytest
import torch
from helpers import built

import textfields as tf


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["1", "1", "0"], ("0", "1")),
        (["10", "2", "-1.5", "a", "B"], ("-1.5", "2", "10", "B", "a")),
        (np.array([10, 2, 10]), (2, 10)),
        (torch.tensor([True, False]), (False, True)),
        (list(enum.StrEnum("Mood", "sad glad")), ("glad", "sad")),
    ],
)
def test_classes_are_sorted_never_by_count(labels, classes):
    field = built(tf.LabelField(), *labels)
    assert repr(field.classes) == repr(classes)
    assert field.decode(field.process(labels)) == list(labels)


def test_an_unseen_label():
    schema = built(tf.Schema(mood=tf.LabelField()), ("no",), ("yes",))
    with pytest.raises(
        tf.DataError, match="column 'mood': 'owl' is not a known class.*'no', 'yes'"
    ):
        schema.process([("owl",)])
    lenient = schema["mood"].replace(on_unknown="ignore")
    assert lenient.process(["owl", "yes"]).tolist() == [-100, 1]
    assert lenient.decode(torch.tensor(1)) == "yes"


def test_given_classes_keep_their_order_and_get_weights():
    field = built(tf.LabelField(["z", "a", "unseen"]), "a", "a", "a", "z")
    assert field.process(["z"]).tolist() == [0]
    assert field.class_weights().tolist() == pytest.approx([2, 2 / 3, 0])


def test_multi_label():
    field = built(tf.MultiLabelField(sep=","), "2, 10", "2,2", "", ["7"])
    assert field.process(["10,2", ""]).tolist() == [[1, 0, 1], [0, 0, 0]]
    assert field.decode(torch.tensor([[3.0, -1, 0.2]]), threshold=0) == [["2", "10"]]
    assert field.class_weights().tolist() == [1, 3, 3]
    assert field.replace(on_unknown="ignore").process(["7,new"]).tolist() == [[0, 1, 0]]


def test_numbers_and_arrays_keep_their_values():
    assert tf.NumberField().process(["0.5", " 2.5", np.int64(3)]).tolist() == [0.5, 2.5, 3]
    assert tf.NumberField(dtype="int64").process([str(2**62 + 1), 2.0]).tolist() == [2**62 + 1, 2]
    values, lengths, mask = tf.ArrayField(pad_value=-1).process([[0.5, 1], [2]])
    assert (values.tolist(), lengths.tolist()) == ([[0.5, 1], [2, -1]], [2, 1])
    assert mask.tolist() == [[True, True], [True, False]]
    frames = [torch.arange(18.0).view(3, 2, 3), [], np.ones((1, 2, 3))]
    cut = tf.ArrayField(max_length=2, truncation_side="left", batch_first=False).process(frames)
    assert cut.values.shape == (2, 3, 2, 3) and torch.equal(cut.values[:, 0], frames[0][1:])


def tagger(**options):
    schema = tf.Schema(
        words=("form", tf.Field(None, lower=True, **options)),
        chars=tf.CharField(follows="words", max_length=4, min_width=3),
        tags=("upos", tf.TagField(follows="words")),
    )
    return built(schema, (["Ab", "c", "d"], ["X", "Y", "Z"]))


def test_followers_are_cut_marked_and_padded_with_their_field():
    schema = tagger(
        max_length=3, bos_token="<s>", truncation_side="left", padding_side="left", min_width=4
    )
    batch = schema.process([(["d", "Ab", "c"], ["Z", "X", "Y"]), ([], [])])
    assert batch["tags"].ids.tolist() == [[-100, -100, 0, 1], [-100] * 4]
    assert batch["chars"].char_lengths.tolist() == [[0, 0, 2, 1], [0] * 4]
    assert schema["chars"].vocab.decode(batch["chars"].ids[0, 2]) == ["A", "b", "<pad>"]
    for name in ("chars", "tags"):
        assert torch.equal(batch[name].mask, batch["words"].mask)
        assert torch.equal(batch[name].lengths, batch["words"].lengths)
    assert schema["tags"].decode(batch["tags"].ids) == [["X", "Y"], []]


def test_an_empty_sentence_and_a_very_long_word():
    chars = tagger().process([{"form": []}, {"form": ["c" * 473, ""]}], only=["chars"])["chars"]
    assert chars.ids.tolist() == [[[1] * 4] * 2, [[4] * 4, [1] * 4]]
    assert (chars.lengths.tolist(), chars.char_lengths.tolist()) == ([0, 2], [[0, 0], [4, 0]])


def test_predicted_tags_decode_with_a_mask():
    predicted, mask = torch.tensor([[2, 0], [1, 1]]), torch.tensor([[True, True], [True, False]])
    assert tagger()["tags"].decode(predicted, mask) == [["Z", "X"], ["Y"]]


def test_a_bag_feeds_an_embedding_bag():
    field = built(tf.BagField(on_unknown="drop"), "a b", vectors=tf.Vectors(["a", "b"], [[1], [3]]))
    assert field.embedding()(*field.process(["a b new", "", "b"])).tolist() == [[2], [0], [3]]


class Unregistered(tf.Field):
    pass


@tf.register("tests.Forgetful")
class Forgetful(tf.BaseField):
    def __init__(self, scale=1):
        super().__init__()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: built(tf.LabelField(), "a", ""), "row 1: the label is blank"),
        (lambda: built(tf.LabelField(), "a", None), "row 1: .*missing"),
        (lambda: built(tf.LabelField(), 1.0, float("nan")), "row 1: .*missing"),
        (lambda: built(tf.LabelField(), 1, "1"), "differ only in type"),
        (lambda: built(tf.LabelField(), "yes", "yes "), "'yes ' and 'yes' differ only"),
        (lambda: built(tf.LabelField(), "é", "e\u0301"), "Unicode form"),
        (lambda: built(tf.LabelField(), ["a", "b"]), "MultiLabelField"),
        (lambda: built(tf.LabelField(["a"]), "a", "b"), "row 1: 'b' is not a known class"),
        (lambda: tf.LabelField({"a", "b"}), "whose order"),
        (lambda: tf.LabelField(["a"]).decode([0.3]), "argmax"),
        (lambda: built(tf.MultiLabelField(), "a,b"), "pass sep="),
        (lambda: tf.NumberField().process(["1,5"]), "not a number"),
        (lambda: tf.NumberField().process([1, float("nan")]), "item 1.*missing"),
        (lambda: tf.NumberField().process([1e60]), "does not fit float32"),
        (lambda: tf.NumberField(dtype="int8").process([1, 2.5]), "item 1.*does not fit"),
        (lambda: tf.NumberField(dtype="int8").process([300]), "does not fit"),
        (
            lambda: tf.ArrayField().process([[[1]], [[1]], [[1, 2]]]),
            "item 2.*Only the first dimension",
        ),
        (lambda: tf.ArrayField().process([[1, None]]), "array of numbers"),
        (lambda: tf.ArrayField(dtype="uint8", pad_value=-1), "pad_value"),
        (
            lambda: tagger().build_vocab([(["a"], ["X"]), (list("abcd"), list("XYZ"))]),
            "row 1.*3 tags for the 4",
        ),
        (lambda: tagger(transform="word_ngrams"), "changes the number of tokens"),
        (lambda: tagger(on_unknown="drop"), "keeps every token"),
        (lambda: tagger(batch_first=False), "batch_first=False"),
        (lambda: tf.Schema(tags=tf.TagField(follows="words")), "follows nothing"),
        (lambda: tf.Schema(x=tf.RawField()).cache([{"x": 1}, {"x": (1, 2)}]), "row 1.*only JSON"),
        (lambda: built(own.Centered(), 1, "x"), "row 1: the field raised ValueError"),
        (lambda: Unregistered(), "is not registered"),
        (lambda: Forgetful(), "pass exactly its own options"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(tf.TextFieldsError, match=message):
        call()


def test_an_ignored_tag_keeps_its_place():
    field = tf.TagField(classes=["N", "V"], on_unknown="ignore")
    padded = field.process([["N", "X", "V", "X"], ["V"]])
    assert field.decode(padded) == [["N", None, "V", None], ["V"]]
    assert field.decode(padded.ids) == [["N", None, "V"], ["V"]]


def test_followers_can_be_loaded_from_a_cache_without_their_field():
    schema, rows = tagger(), [(["c"] * n, ["X"] * n) for n in (3, 1, 2)]
    loader = tf.Loader(
        schema.cache(rows), schema, batch_size=3, bucket=True, only=["chars", "tags"]
    )
    assert [batch["tags"].lengths.tolist() for batch in loader] == [[1, 2, 3]]
    with pytest.raises(tf.UsageError, match="Give it no column"):
        tf.Schema(words=tf.Field(), chars=("raw", tf.CharField(follows="words")))


@pytest.mark.filterwarnings("error")
def test_characters_are_no_labels_for_a_flat_batch():
    schema, rows = tagger(), [(["Ab", "c"], ["X", "Y"]), (["d"], ["Z"])]
    with pytest.raises(tf.UsageError, match="labels=.*'chars' is not"):
        schema.collator(inputs="words", labels="chars")
    labels = schema.collator(inputs="words", labels="tags")(rows)["labels"]
    assert labels.tolist() == [[0, 1], [2, -100]]
