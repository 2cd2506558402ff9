"""Altering a saved state as a forger would: any part of it, with the checksums made right."""

import copy
import hashlib
import json

import numpy as np

from textfields._fields.base import BaseField
from textfields._fields.options import defaults_of
from textfields._serialization import tensorfile
from textfields._serialization.state import CHECKSUM, SPEC, digest


def _kinds(kind=BaseField):
    return [kind, *(each for child in kind.__subclasses__() for each in _kinds(child))]


NUMBERS = [0, 1, -1, 2, 3, 5, 64, -100, 127, 255, 256, 2**16, 2**31 - 1, 2**31, 2**63 - 1]
DTYPES = ["uint8", "int8", "int32", "uint32", "int64", "uint64", "float16", "float32", "bool"]
NAMES = sorted({name for kind in _kinds() for name in (*defaults_of(kind.__init__), *kind.learned)})
NAMES += ["options", "data", "arrays", "parts", "probes", "version", "module", "incidental"]
VALUES = [None, True, False, *NUMBERS, 2**63, 2**64, -(2**63) - 1, 10**400, 0.5, -1e308, 1e308]
VALUES += ["", "a", "\0", "\ud800", "\x1b[2J", "<unk>", "<pad>", "left", "drop", "error", "ignore"]
VALUES += [*DTYPES, "unk", "text", "words", "chars", "word_ngrams", "char_ngrams", "lower", "nfkd"]
VALUES += [[], {}, [[]], [0], [None], ["a", "a"], ["a", "b"], {"a": 1}, [{}], "Vocab", "Vectors"]
VALUES += ["Schema", *sorted(kind.__name__ for kind in _kinds())]


def as_tree(flat):
    """The spec, with each array in the place of its description."""

    def inline(node):
        is_array = node.keys() == {"key", "dtype", "shape", "sha256"}
        return np.array(flat[node["key"]]) if is_array else node

    return json.loads(flat[SPEC].tobytes(), object_hook=inline)


def as_file(tree):
    """The bytes of a file for what `as_tree` gave, whatever has been done to it."""
    flat = {}

    def describe(array):
        flat[key := f"textfields.{len(flat)}.lengths"] = array
        return {
            "key": key,
            "dtype": array.dtype.name,
            "shape": array.shape,
            "sha256": digest(array),
        }

    spec = json.dumps(tree, default=describe).encode()
    flat[SPEC] = np.frombuffer(spec, np.uint8)
    flat[CHECKSUM] = np.frombuffer(hashlib.sha256(spec).digest(), np.uint8)
    return tensorfile.dumps(flat)


def edited(tree, choices):
    """A copy of `tree` after a few edits."""
    tree = copy.deepcopy(tree)
    for _ in range(choices.pick([0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 3, 5])):
        places = list(_places(tree))
        arrays = [(parent, key) for parent, key in places if isinstance(parent[key], np.ndarray)]
        options = [(parent, key) for parent, key in places if key in ("options", "data")]
        if places:
            _edit(choices, choices.pick([places, places, arrays, options]) or places)
    return tree


def _places(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list) and key != "probes":
            yield from _places(value)
        elif key == "probes" and isinstance(value, list) and value:  # one stands for them all
            yield value, 0
            if isinstance(value[0], dict):
                yield from ((value[0], name) for name in value[0])


def _edit(choices, places):
    parent, key = choices.pick(places)
    old, way = parent[key], choices.below(8)
    if way == 0:
        del parent[key]
    elif way == 1:
        other, name = choices.pick(places)
        parent[key] = copy.deepcopy(other[name])
    elif way > 2 and isinstance(old, np.ndarray):
        parent[key] = _array(old, choices)
    elif way > 2 and isinstance(old, dict):
        old[choices.pick(NAMES)] = _value(choices)
    elif way > 4 and isinstance(old, list) and len(old) < 9:
        parent[key] = old * choices.below(40) if way == 5 else [*old, _value(choices)]
    else:
        parent[key] = _value(choices)


def _value(choices):
    if choices.below(8) == 7:
        return choices.take(choices.below(12)).decode(errors="surrogateescape")
    return copy.deepcopy(choices.pick(VALUES))


def _array(array, choices):
    way, line = choices.below(8), array.reshape(-1).copy()
    if way == 0:
        return array.astype(choices.pick(DTYPES))
    if way == 1:
        shapes = [array[None], array[..., None], line, array.T, np.zeros((0, 2**40), array.dtype)]
        shapes += [np.zeros((*array.shape[:1], 0), array.dtype), np.zeros((), array.dtype)]
        return choices.pick([*shapes, np.zeros((2**40, 0), array.dtype)])
    if not line.size:
        return np.ones(choices.below(9), array.dtype)
    if way == 2:
        return np.resize(array, (choices.below(array.size + 3), *array.shape[1:]))
    if way > 4 and line.tobytes().startswith(b'{"'):  # a tokenizer
        try:
            inner = json.loads(line.tobytes())
        except ValueError:
            return array
        _edit(choices, list(_places(inner)))
        return np.frombuffer(json.dumps(inner).encode(), np.uint8)
    # A sentencepiece model is mostly one table, at its end.
    head = line[: choices.pick([400, None])]
    if way % 2:
        head[choices.below(head.size)] = np.array(choices.pick(NUMBERS)).astype(line.dtype)
    else:
        head.view(np.uint8)[choices.below(head.nbytes)] = choices.below(256)
    return line.reshape(array.shape)
