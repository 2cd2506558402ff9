"""Saves the cases and opens them again. Run by a release, it writes what today's code must match."""

import contextlib
import json
import pickle
import random
import sys
from collections.abc import Mapping
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import textfields as tf

from .cases import CASES, GOLDEN, write_inputs

FILE_ROUTES = ("pt", "safetensors")  # the routes whose bytes are repeatable


def plain(value):
    """A result as JSON values, with the public types, dtypes and shapes in it."""
    kind = type(value).__name__
    if isinstance(value, torch.Tensor | np.ndarray):
        return [f"{kind} {value.dtype} {list(value.shape)}", value.tolist()]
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


def save(name, routes=None):
    """Make a case and save it in the working directory. Returns the record that `check` takes."""
    thing = make(name)
    writers = {
        "pickle": lambda path: path.write_bytes(pickle.dumps(thing)),
        "torch": lambda path: torch.save(thing, path),
    }
    if hasattr(thing, "save"):
        writers |= dict.fromkeys(FILE_ROUTES, thing.save)
        writers["state_dict"] = lambda path: torch.save(thing.state_dict(), path)
    routes = routes or list(writers)
    for route in routes:
        writers[route](Path(f"{name}.{route}"))
    kind = type(thing).__name__
    return {
        "class": kind if kind in tf.__all__ else None,
        "routes": routes,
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


def read_records(folder):
    return json.loads((folder / "records.json").read_text("utf-8"))


def check(name, record):
    """Open a case from the working directory by each route, and compare what it gives."""
    for route in record["routes"]:
        thing = load(name, route, record["class"])
        assert record["class"] in (None, type(thing).__name__), route
        assert ask(name, thing) == record["gives"], route


def save_all(names, routes=None):
    write_inputs()
    lines = [f'"{name}": {json.dumps(save(name, routes))}' for name in names]
    Path("records.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with contextlib.chdir(sys.argv[1]):
        if "--golden" in sys.argv:
            # Readers and caches save absolute paths. Golden files must open in any checkout.
            with mock.patch("os.getcwd", return_value=""):
                save_all(GOLDEN, ["torch"])
        else:
            save_all(CASES)
