"""One value may become several rows, in any kind of field, and a leader's subclass keeps its say."""

import numpy as np

import textfields as tf
from textfields._fields.splitter import Splitter


@tf.register("tests.Sentences")
class Sentences(tf.BaseField, Splitter):
    """A row for each sentence, which has its number of words. It is no text field, and leads nothing."""

    def __init__(self):
        super().__init__()

    def split_to_ragged(self, values):
        rows = [(row, part) for row, value in enumerate(values) for part in value.split(".")]
        ragged = tf.Ragged.from_rows([[len(part.split())] for _, part in rows], "int64")
        return ragged, np.array([row for row, _ in rows], np.int64)

    def to_ragged(self, values):
        return self.split_to_ragged(values)[0]

    def from_ragged(self, ragged):
        return ragged.values


@tf.register("tests.Reversed")
class Reversed(tf.Field):
    def to_ragged(self, values):
        return super().to_ragged([" ".join(value.split()[::-1]) for value in values])


ROWS = [{"text": "a b. c", "label": "x"}, {"text": "d e f", "label": "y"}]


def test_any_field_can_split_rows():
    schema = tf.Schema(text=Sentences(), label=tf.LabelField(["x", "y"]))
    batches = [schema.process(ROWS)]
    for data in (ROWS, schema.cache(ROWS), lambda: iter(ROWS)):
        batches += tf.Loader(data, schema, batch_size=3)
    assert len(batches) == 4
    for batch in batches:
        assert (batch["text"].tolist(), batch["label"].tolist()) == ([2, 1, 3], [0, 0, 1])
        assert batch.indices == [0, 0, 1]
    assert schema.decode(ROWS, "label", [[0.0, 1.0], [3.0, 0.0], [0.0, 1.0]]) == ["x", "y"]
    assert schema["text"].process(["a b. c"]).tolist() == [2, 1]


def test_a_subclass_gives_its_own_ids_when_it_leads_or_splits():
    rows = [{"text": "a b c", "tags": ["N", "N", "N"]}]
    for options in ({}, {"max_length": 2, "overlap": 1}):
        field = Reversed(vocab=["<unk>", "<pad>", "a", "b", "c"], **options)
        expected = field.process(["a b c"]).ids.tolist()
        assert expected[0][0] == 4
        for others in ({}, {"tags": tf.TagField("text", classes=["N"])}):
            assert tf.Schema(text=field, **others).process(rows)["text"].ids.tolist() == expected
