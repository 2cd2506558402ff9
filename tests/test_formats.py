"""Whole schemas and checkpoints of formats 1 and 2, and the defaults that files leave out."""

import inspect
import json
from pathlib import Path

import own  # noqa: F401  (registers what the files name)
import pytest
import torch
from helpers import plain

import textfields as tf
from textfields.chat import ChatField

FORMAT_2 = Path(__file__).parent / "formats/2"
EXPECTED_2 = json.loads((FORMAT_2 / "expected.json").read_text("utf-8"))


@pytest.fixture
def folder():
    return Path(__file__).parent / "formats/1"


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text("utf-8"))


def as_json(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize(
    "name", ["schema.safetensors", "schema.pt", "model.safetensors", "objects.pt"]
)
def test_a_schema_gives_the_same_batch_and_fingerprints(folder, expected, name):
    schema = tf.Schema.load(folder / name)
    assert as_json(plain(schema.process(expected["rows"]))) == expected["batch"]
    assert schema.fingerprint == expected["fingerprint"]
    assert {name: field.fingerprint for name, field in schema.items()} == expected["fingerprints"]
    assert schema["text"].vocab.counts == expected["counts"] and schema["text"] is schema["again"]
    if not name.startswith("model"):
        assert schema["text"].vectors.matrix.tolist() == expected["vectors"]


def test_subwords(folder, expected):
    field = tf.Field.load(folder / "subwords.safetensors")
    assert [field.fingerprint, field.numericalize("the cat sat").tolist()] == expected["subwords"]


def test_pickled_objects(folder, expected):
    objects = torch.load(folder / "objects.pt")
    assert as_json(plain(objects["batch"])) == expected["batch"]
    assert objects["collator"](["a b"]).ids.tolist() == [[2, 0]]
    assert objects["step"]("a,b") == ["a", "b"]
    assert list(objects["sampler"]) == expected["sampler"]
    model = torch.load(folder / "whole-model.pt", weights_only=False)
    assert tf.Schema.from_state_dict(model.state_dict()).fingerprint == expected["fingerprint"]
    assert not model.load_state_dict(model.state_dict()).unexpected_keys


def test_a_loaders_place(folder, expected):
    state, rest = expected["loader"]
    loader = tf.Loader(
        expected["rows"] * 4, tf.Schema.load(folder / "schema.pt"), max_tokens=12, shuffle=True
    )
    loader.load_state_dict(state)
    assert [batch.indices for batch in loader] == rest


def test_the_defaults_that_files_leave_out(folder, expected):
    for kind, defaults in [*expected["defaults"].items(), *EXPECTED_2["defaults"].items()]:
        parameters = inspect.signature(getattr(tf, kind, ChatField)).parameters
        assert as_json({name: parameters[name].default for name in defaults}) == defaults


@pytest.mark.parametrize("name", ["entities", "answers", "columns", "chat"])
def test_a_schema_of_format_2_gives_the_same_batch_and_fingerprint(name):
    if name == "chat":
        pytest.importorskip("tokenizers")
    schema, expected = tf.Schema.load(FORMAT_2 / f"{name}.safetensors"), EXPECTED_2[name]
    assert as_json(plain(schema.process(expected["rows"]))) == expected["batch"]
    assert schema.fingerprint == expected["fingerprint"]


def test_a_chat_of_format_2_gives_the_same_prompts():
    pytest.importorskip("tokenizers")
    field = tf.Schema.load(FORMAT_2 / "chat.safetensors")["messages"]
    [ids] = field.process_prompts([[{"role": "user", "content": "hi"}]]).ids.tolist()
    user, assistant = [264, 84, 82, 260, 198], [264, 64, 82, 82, 72, 82, 83, 64, 77, 83, 198]
    assert ids == [261, *user, 71, 72, 265, 198, *assistant]  # as that release gave


@pytest.mark.parametrize("name", ["windows", "mixture"])
def test_a_loader_of_format_2_and_its_state_resume(name):
    saved = torch.load(FORMAT_2 / "loaders.pt")[name]
    assert as_json(plain(list(saved["loader"]))) == EXPECTED_2[name]
    saved["loader"].load_state_dict(saved["state"])
    assert as_json(plain(list(saved["loader"]))) == EXPECTED_2[name]
