"""How much of a saved file is read, and what a later change to it does."""

import json
import os
import sys

import numpy as np
import pytest
import torch
from helpers import built
from safetensors.torch import save_file

import textfields as tf
from textfields._serialization import checkpoints, tensorfile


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


def test_mmap_skips_the_checksums_of_arrays_alone(tmp_path):
    tf.Vectors(["a"], [[1.5]]).save(path := tmp_path / "vectors.safetensors")
    path.write_bytes(path.read_bytes().replace(np.float32(1.5).tobytes(), bytes(4)))
    with pytest.raises(tf.StateError, match="checksum"):
        tf.Vectors.load(path)
    assert tf.Vectors.load(path, mmap=True).matrix.tolist() == [[0]]
    (other := tmp_path / "other").write_bytes(path.read_bytes().replace(b"Vectors", b"Vectorz"))
    with pytest.raises(tf.StateError, match="spec does not match"):
        tf.Vectors.load(other, mmap=True)


@pytest.mark.filterwarnings("error")
def test_a_torch_file_needs_a_torch_that_reads_it_safely(tmp_path, monkeypatch):
    field = built(tf.Field(), "a")
    field.save(tmp_path / "field.pt")
    field.save(tmp_path / "field.safetensors")
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(ImportError, match=r"field.pt.*torch 2.10 or later, and this is 2.9.1"):
        tf.Field.load(tmp_path / "field.pt")
    assert tf.Field.load(tmp_path / "field.safetensors").vocab == field.vocab
    monkeypatch.setattr(torch, "__version__", "2.10.0a0+git1")
    assert tf.Field.load(tmp_path / "field.pt").vocab == field.vocab
