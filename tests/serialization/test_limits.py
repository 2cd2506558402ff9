"""The limits on what a saved file may hold, or make us do."""

import sys

import pytest

import textfields as tf
from textfields._serialization import checkpoints, state


def nest(depth, value):
    for _ in range(depth):
        value = [value]
    return value


@tf.register("tests.takes_anything")
def takes_anything(text, *, value=None):
    return text.split()


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda n: tf.Field(normalize=["lower"] * n), 100),
        (lambda n: tf.Field(transform=["lower"] * n), 100),
        (lambda n: tf.Step("word_ngrams", max_n=n), 64),
        (lambda n: tf.Step("char_ngrams", max_n=n), 64),
        (lambda n: tf.Field(min_width=n), 2**20),
        (lambda n: tf.Field(pad_to_multiple_of=n), 2**20),
        (lambda n: tf.Field(hash_buckets=n), 2**30),
        (lambda n: tf.BucketSampler([n], batch_size=1), 2**31 - 1),
        (lambda n: tf.Step(takes_anything, value=nest(n - 1, 0)), 32),
        (lambda n: tf.Field.from_state_dict(nest(n, tf.Field().state_dict())), 32),
    ],
)
def test_each_limit_is_where_the_manual_says(make, limit):
    make(limit)
    with pytest.raises(tf.TextFieldsError):
        make(limit + 1)


def test_the_limits_of_a_spec(monkeypatch):
    nested = state.State("Leaf")
    for _ in range(8):
        nested = state.State("Node", parts={"part": nested})
    state.unflatten(state.flatten(nested))
    with pytest.raises(tf.StateError, match="more than 8 deep"):
        state.unflatten(state.flatten(state.State("Node", parts={"part": nested})))
    assert state.MAX_SPEC_BYTES == 256 * 2**20
    saved = tf.Field().state_dict()
    monkeypatch.setattr(state, "MAX_SPEC_BYTES", 10)
    for use in (tf.Field().state_dict, lambda: tf.Field.from_state_dict(saved)):
        with pytest.raises(tf.StateError, match="over 10 bytes"):
            use()


def test_a_file_imports_no_module_of_its_choosing():
    saved = checkpoints.find_states(tf.Field(takes_anything).state_dict())[""]
    saved.options["tokenize"]["name"] = saved.probes[0]["step"] = "unheard_of"
    saved.probes[0]["module"] = "this"
    with pytest.raises(tf.StepError, match="came from the module 'this'"):
        tf.Field.from_state_dict(state.flatten(saved))
    assert "this" not in sys.modules
