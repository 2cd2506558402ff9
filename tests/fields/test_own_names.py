"""A user's field may keep what it likes under an ordinary private name."""

import pickle

import pytest
import torch

import textfields as tf

NAMES = """
    lengths length size width layout padding pad cache table vocab vocabulary tokens ids index
    classes labels mean state options config settings pipeline steps tokenizer tokenize processor
    encoder encode decode process transform model data values leader follows source name key
    check validate built fit learn tally load save version snapshot observe to_json from_json
    check_built describe entries given
""".split()  # noqa: SIM905


@pytest.mark.parametrize("as_method", [False, True])
def test_every_route_works(as_method, tmp_path):
    def refuse(*_):
        raise AssertionError("the user's own method was called")

    @tf.register("tests.Crowded")
    class Crowded(tf.BaseField):
        is_sequence = True

        def __init__(self):
            super().__init__()
            for name in [] if as_method else NAMES:
                setattr(self, f"_{name}", "the user's own")

        def to_ragged(self, values):
            return tf.Ragged.from_rows([[len(word) for word in v.split()] for v in values], "int64")

        def from_ragged(self, ragged):
            return ragged.pad(0)[0]

    for name in NAMES if as_method else []:
        setattr(Crowded, f"_{name}", refuse)
    schema, rows = tf.Schema(text=Crowded()), [{"text": "a bb"}]
    schema.build_vocab(rows)
    schema.save(tmp_path / "schema.pt")
    model = tf.attach(torch.nn.Linear(1, 1), schema)
    model.load_state_dict(model.state_dict())
    batches = [
        tf.Schema.load(tmp_path / "schema.pt").process(rows)["text"],
        pickle.loads(pickle.dumps(schema.collator()))(rows)["text"],
        schema["text"].collator()(["a bb"]),
        *tf.Loader(["a bb"], schema["text"], max_tokens=9),
        *(batch["text"] for batch in tf.Loader(rows, schema, max_tokens=9, shuffle=True)),
        *(b["text"] for b in tf.Loader(schema.cache(rows, tmp_path / "c"), schema, max_tokens=9)),
    ]
    assert [batch.tolist() for batch in batches] == [[[1, 2]]] * 6
    assert "text" in str(tf.report(schema, rows))
