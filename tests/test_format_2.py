"""Files that were saved in format 2. They are never made again: a new format gets a new folder."""

import inspect
import json
from pathlib import Path

import pytest
import torch
from helpers import plain
from safetensors.numpy import load_file

import textfields as tf
from textfields.chat import ChatField

FOLDER = Path(__file__).parent / "formats/2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))
FILES = ["entities", "answers", "columns", "chat"]


def as_json(value):
    return json.loads(json.dumps(plain(value)))


def read_format(path):
    return json.loads(load_file(path)["textfields.spec"].tobytes())["format"]


@pytest.mark.parametrize("name", FILES)
def test_a_schema_gives_the_same_batch_and_fingerprint(name, tmp_path):
    schema, expected = tf.Schema.load(FOLDER / f"{name}.safetensors"), EXPECTED[name]
    assert as_json(schema.process(expected["rows"])) == expected["batch"]
    assert schema.fingerprint == expected["fingerprint"]
    for field in schema.values():
        field.save(tmp_path / "field.safetensors")
        assert read_format(tmp_path / "field.safetensors") == 2, field


@pytest.mark.parametrize("name", ["windows", "mixture"])
def test_a_loader_and_its_state_resume(name):
    saved = torch.load(FOLDER / "loaders.pt")[name]
    assert as_json(list(saved["loader"])) == EXPECTED[name]
    saved["loader"].load_state_dict(saved["state"])
    assert as_json(list(saved["loader"])) == EXPECTED[name]


def test_the_defaults_that_files_leave_out():
    for kind, defaults in EXPECTED["defaults"].items():
        parameters = inspect.signature(getattr(tf, kind, ChatField)).parameters
        assert json.loads(json.dumps({n: parameters[n].default for n in defaults})) == defaults


def test_a_subclass_of_format_1_saves_no_new_option(tmp_path):
    @tf.register("tests.Shouting")
    class Shouting(tf.Field):
        pass

    Shouting().save(tmp_path / "field.safetensors")
    spec = json.loads(load_file(tmp_path / "field.safetensors")["textfields.spec"].tobytes())
    assert spec["format"] == 1 and "max_length" in spec["object"]["options"]
    assert spec["object"]["options"].keys().isdisjoint({"overlap", "missing", "join"})
