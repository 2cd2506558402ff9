"""Saves every case by every route, and records what it gives.

A release runs this once, with itself and tests/ on the path, and the archive is never made again:

    PYTHONPATH=RELEASE:tests python -P -m golden.write FORMAT tests/golden/COMMIT.tar.xz

The archive holds the input files, what was saved, and `records.json`.
"""

import contextlib
import hashlib
import json
import os
import pickle
import random
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import textfields as tf

from .cases import BY_FORMAT, CASES, write_inputs

LARGE = 5000  # an array of more values is recorded as its digest


def plain(value):
    """A result as JSON values, with the public types, dtypes and shapes in it."""
    kind = type(value).__name__
    if isinstance(value, torch.Tensor | np.ndarray):
        values = value.tolist()
        if np.prod(value.shape) > LARGE:
            values = hashlib.sha256(repr(values).encode()).hexdigest()
        return [f"{kind} {value.dtype} {list(value.shape)}", values]
    if isinstance(value, tf.Batch):
        return [kind, plain(dict(value)), plain(value.indices)]
    if isinstance(value, Mapping):
        return [[plain(key), plain(member)] for key, member in value.items()]
    if hasattr(value, "_fields"):
        return [kind, plain(value._asdict())]
    if isinstance(value, tuple | list | range):
        return [plain(member) for member in value]
    return value


def make(name):
    random.seed(0)
    torch.manual_seed(0)
    return CASES[name].make()


def ask(name, thing):
    return plain(CASES[name].ask(thing))


def save(name, thing):
    """Save a case in the working directory. Returns its record."""
    writers = {
        "pickle": lambda path: path.write_bytes(pickle.dumps(thing)),
        "torch": lambda path: torch.save(thing, path),
    }
    if hasattr(thing, "save"):
        writers |= {"pt": thing.save, "safetensors": thing.save}
        writers["state_dict"] = lambda path: torch.save(thing.state_dict(), path)
    for route, write in writers.items():
        write(Path(f"{name}.{route}"))
    kind = type(thing).__name__
    return {
        "class": kind if kind in tf.__all__ else None,
        "routes": list(writers),
        "gives": ask(name, thing),
    }


def load(name, route, kind):
    path = Path(f"{name}.{route}")
    if route == "pickle":
        return pickle.loads(path.read_bytes())
    if route == "torch":
        return torch.load(path, weights_only=CASES[name].weights_only)
    cls = getattr(tf, kind) if kind else tf.BaseField
    return cls.from_state_dict(torch.load(path)) if route == "state_dict" else cls.load(path)


def anonymous(member):
    return member.replace(mtime=0, uid=0, gid=0, uname="", gname="", deep=False)


def write_archive(names, archive):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        # Readers and caches save absolute paths. Golden files must open in any checkout.
        with mock.patch("os.getcwd", return_value=""):
            write_inputs()
            lines = [f'"{name}": {json.dumps(save(name, make(name)))}' for name in names]
        Path("records.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        with tarfile.open(archive, "x:xz", preset=9) as tar:
            for name in sorted(os.listdir()):
                tar.add(name, filter=anonymous)


if __name__ == "__main__":
    write_archive(BY_FORMAT[int(sys.argv[1])], Path(sys.argv[2]).resolve())
