"""What docs/safety.md, saving.md and steps.md promise, where no other test shows it."""

import json
import os
import sys
import unicodedata

import numpy as np
import pytest
import torch
from helpers import built
from safetensors.torch import save_file

import textfields as tf
from textfields._serialization import checkpoints, state, tensorfile


@pytest.mark.skipif(sys.platform == "win32", reason="Windows locks a mapped file")
@pytest.mark.parametrize("name", ["field.pt", "field.safetensors", "model.pt"])
def test_a_file_that_is_rewritten_while_it_loads_is_an_error(tmp_path, monkeypatch, name):
    field, path = built(tf.Field(), " ".join(map(str, range(20_000)))), tmp_path / name
    if name == "model.pt":
        torch.save({"model": tf.attach(torch.nn.Linear(1, 1), field).state_dict()}, path)
    else:
        field.save(path)

    def truncate_after(function):
        def run(*args, **options):
            result = function(*args, **options)
            os.truncate(path, 0)  # as `torch.save` begins
            return result

        return run

    if name == "model.pt":  # which is mapped, and copied from afterwards
        monkeypatch.setattr(torch, "load", truncate_after(torch.load))
    elif name == "field.pt":
        monkeypatch.setattr(checkpoints, "require_torch", truncate_after(lambda *_: None))
    else:
        monkeypatch.setattr(tensorfile.json, "loads", truncate_after(json.loads))
    with pytest.raises(tf.StateError, match="being written while it was read"):
        tf.Field.load(path)


@pytest.mark.parametrize("name", ["vectors.pt", "vectors.safetensors"])
def test_what_was_loaded_does_not_depend_on_its_file(tmp_path, name):
    tf.Vectors(["a"], [[1.0, 2.0]]).save(path := tmp_path / name)
    loaded = tf.Vectors.load(path)
    path.write_bytes(bytes(path.stat().st_size))
    assert loaded.matrix.tolist() == [[1, 2]]


def test_the_weights_in_a_checkpoint_are_not_read(tmp_path):
    model = tf.attach(torch.nn.Linear(100, 100), built(tf.Field(), "a"))
    save_file(model.state_dict(), tmp_path / "model")
    with open(tmp_path / "model", "rb") as file:
        sizes = {key: array.size for key, array in tensorfile.read_arrays(file).items()}
    assert sizes["weight"] == 0 < sizes["textfields_state"]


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


def test_mmap_skips_the_checksums_of_arrays_alone(tmp_path):
    tf.Vectors(["a"], [[1.5]]).save(path := tmp_path / "vectors.safetensors")
    path.write_bytes(path.read_bytes().replace(np.float32(1.5).tobytes(), bytes(4)))
    with pytest.raises(tf.StateError, match="checksum"):
        tf.Vectors.load(path)
    assert tf.Vectors.load(path, mmap=True).matrix.tolist() == [[0]]
    (other := tmp_path / "other").write_bytes(path.read_bytes().replace(b"Vectors", b"Vectorz"))
    with pytest.raises(tf.StateError, match="spec does not match"):
        tf.Vectors.load(other, mmap=True)


def test_the_errors_are_those_of_the_manual(tmp_path):
    for kind in (tf.DataError, tf.UsageError, tf.StepError, tf.StateError):
        assert issubclass(kind, tf.TextFieldsError) and issubclass(kind, ValueError)
    assert issubclass(tf.UsageError, TypeError)
    with pytest.raises(FileNotFoundError):
        tf.Field.load(tmp_path / "absent.pt")
    with pytest.raises(tf.DataError, match=r"\\x1b\[2J") as caught:
        built(tf.LabelField(), "a").process(["\x1b[2J"])
    assert "\x1b" not in str(caught.value)


def test_a_file_records_the_version_of_unicode():
    spec = json.loads(bytes(tf.Field().state_dict()["textfields.spec"]))
    assert spec["unicode"] == unicodedata.unidata_version


def test_a_class_is_set_up_once_however_often_it_is_checked():
    made = []

    @tf.register("tests.set_up_once")
    class Costly:
        def __init__(self):
            made.append(self)

        def __call__(self, text):
            return text.split()

    model = tf.attach(torch.nn.Linear(1, 1), built(tf.Field(Costly), "a", "b"))
    model.load_state_dict(model.state_dict())
    assert len(made) == 1


def test_a_wide_schema_is_restored_with_its_shared_fields():
    def make(owner):
        fields = [tf.NumberField() for _ in range(1000)]
        return tf.Schema({f"c{n}": fields[owner(n)] for n in range(1000)})

    saved = make(lambda n: n // 2).state_dict()
    make(lambda n: n // 2).load_state_dict(saved)
    with pytest.raises(tf.StateError, match="shared fields"):
        make(lambda n: n % 500).load_state_dict(saved)
