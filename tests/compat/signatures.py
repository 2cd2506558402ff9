"""Prints the public API as JSON: each name with its parameters, or null if it is not a function.

It inspects live objects, so re-exports and inherited methods are found wherever they are defined,
and defaults are compared by value.
"""

import inspect
import json
import re

import textfields as tf
from textfields import legacy

MODULES = [tf, legacy, legacy.data, legacy.datasets, legacy.v018, legacy.vocab]
SPECIAL = ["__init__", "__call__", "__len__", "__iter__", "__getitem__", "__contains__"]


def public_objects():
    for module in MODULES:
        for name in module.__all__:
            yield f"{module.__name__}.{name}", getattr(module, name)
    rows = tf.split([("a",), ("b",)], [1, 1])[0]
    yield "split()", type(rows)
    yield "split().column()", type(rows.column(0))
    yield "report()", type(tf.report(tf.RawField(), ["a"]))


def default_of(parameter):
    if parameter.default is parameter.empty:
        return None
    if inspect.isroutine(parameter.default):
        return parameter.default.__name__
    return re.sub(r"<.* at 0x\w+>", "<object>", repr(parameter.default))


def parameters_of(function):
    """Without `**options`, which would pass for any argument that has been removed."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return None
    return [
        [parameter.name, parameter.kind.name.lower(), default_of(parameter)]
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD
    ]


def public_api():
    api = {}
    for path, value in public_objects():
        api[path] = parameters_of(value)
        if inspect.isclass(value):
            for name in dir(value):
                if name in SPECIAL or not name.startswith("_"):
                    api[f"{path}.{name}"] = parameters_of(getattr(value, name, None))
            if hasattr(value, "_fields") and issubclass(value, tuple):
                api[f"{path}.__new__"] = parameters_of(value.__new__)
    return api


if __name__ == "__main__":
    print(json.dumps(public_api()))
