"""What several test modules share."""

import copy
import io
import os
import pickle
import subprocess
import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch

from textfields import CachedRows
from textfields._schema.stored import MappedFile, StoredRows

ROOT = Path(__file__).parent.parent


def plain(output):
    """An output as nested lists, with its types, so that == compares all of it."""
    if isinstance(output, torch.Tensor | np.ndarray):
        return (type(output).__name__, str(output.dtype), tuple(output.shape), output.tolist())
    if isinstance(output, Mapping):
        members = {name: plain(value) for name, value in output.items()}
        return (type(output).__name__, members, getattr(output, "indices", None))
    if isinstance(output, tuple | list):
        return (type(output).__name__, [plain(member) for member in output])
    return output


def built(field, *values, **options):
    field.build_vocab(list(values), **options)
    return field


def through_torch(thing, _folder=None):
    file = io.BytesIO()
    torch.save(thing, file)
    file.seek(0)
    return torch.load(file)


def _through_file(name):
    def trip(thing, folder):
        thing.save(folder / name)
        return type(thing).load(folder / name)

    return trip


def _through_object_file(thing, folder):
    torch.save(thing, folder / "object.pt")
    return type(thing).load(folder / "object.pt")


COPIES = {
    "pickle": lambda thing, _: pickle.loads(pickle.dumps(thing)),
    "deepcopy": lambda thing, _: copy.deepcopy(thing),
    "torch.save": through_torch,
}
SAVES = {
    "state_dict": lambda thing, _: type(thing).from_state_dict(through_torch(thing.state_dict())),
    "pt": _through_file("saved.pt"),
    "safetensors": _through_file("saved.safetensors"),
    "object file": _through_object_file,
}


def command(*arguments):
    return [sys.executable, *map(str, arguments)]


def environment(**more):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"} | more


def python(*arguments, cwd=None, timeout=240, **more):
    """Run Python in a new process, and give what it printed."""
    done = subprocess.run(
        command(*arguments),
        cwd=cwd,
        env=environment(**more),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def script(folder, code, *arguments, **more):
    (folder / "script.py").write_text(textwrap.dedent(code))
    return python("script.py", *arguments, cwd=folder, **more)


def open_cache(path, *, verify):
    with open(path, "rb") as file:
        return CachedRows(StoredRows(MappedFile(file, verify=verify)))
