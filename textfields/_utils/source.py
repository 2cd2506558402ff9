"""The syntax tree of a user's function, from source that is known to be what is running.

A file may be edited while a program runs. So each text that is read is kept, and a definition counts
only if it compiles to the function's own code.
"""

import ast
import contextlib
import functools
import importlib.util
import linecache
import sys
import tokenize
import types
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_texts: dict[str, list[str]] = {}  # each text that a file has had, by the file's name
received: set[str] = set()  # texts that came to this worker, which has no notebook's cells


class NoSourceError(Exception):
    """A function was typed at a prompt, compiled, or edited since it was imported."""


@functools.cache
def is_library(package: str) -> bool:
    """Whether a top-level package is ours, Python's or installed. This imports nothing."""
    if package == "textfields" or package in sys.stdlib_module_names:
        return True
    with contextlib.suppress(ImportError, ValueError):
        if package != "__main__" and (spec := importlib.util.find_spec(package)):
            folder = Path(next(iter(spec.submodule_search_locations or [spec.origin or ""]))).parent
            return folder.name.endswith("-packages") or any(folder.glob("*.dist-info"))
    return False


def keep_sources(namespace: dict[str, Any]) -> None:
    """Read a module, and the user's modules that it imports from, before anyone can edit them."""
    values = list(namespace.values())
    others = [vars(value) for value in values if type(value) is types.ModuleType]
    others += [value.__globals__ for value in values if type(value) is types.FunctionType]
    used = [other for other in others if not is_library(str(other.get("__name__")).split(".")[0])]
    for filename in {str(module.get("__file__")) for module in (namespace, *used)} - _texts.keys():
        if filename.endswith(".py"):
            _read(filename)


def find_definition(code: types.CodeType) -> tuple[str, Definition]:
    """The text that `code` was compiled from, and its `def` or `lambda` there."""
    for text in _list_texts(code.co_filename):
        if found := _find_in(text, code):
            return text, found
    raise NoSourceError(code.co_qualname)


def _list_texts(filename: str) -> Iterator[str]:
    yield from reversed(_texts.get(filename, []))
    yield _read(filename)
    yield from list(received)


def _read(filename: str) -> str:
    try:
        with tokenize.open(filename) as file:
            text = file.read()
    except (OSError, SyntaxError, ValueError):
        text = "".join(linecache.getlines(filename))  # a notebook's cell
    _texts[filename] = list(dict.fromkeys([*_texts.get(filename, ()), text]))
    return text


@functools.lru_cache(maxsize=4096)
def _find_in(text: str, code: types.CodeType) -> Definition | None:
    for by_statement in (False, True):  # the second is how a notebook compiles a cell
        for node, compiled in _list_definitions(text, by_statement).get(code.co_firstlineno, ()):
            if _summarize(compiled) == _summarize(code):
                return node
    return None


@functools.lru_cache(maxsize=64)
def _list_definitions(
    text: str, by_statement: bool
) -> dict[int, list[tuple[Definition, types.CodeType]]]:
    """The functions that start on each line of a text, each with its code. Nothing is run."""
    found: dict[int, list[tuple[Definition, types.CodeType]]] = {}
    with contextlib.suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        body = ast.parse(text).body
        future = [node for node in body if getattr(node, "module", None) == "__future__"]
        for part in ([*future, node] for node in body) if by_statement else [body]:
            module = ast.Module(part, [])
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            codes = list(walk_code(compile(module, "", "exec", flags, dont_inherit=True)))
            for node in ast.walk(module):
                if isinstance(node, Definition):
                    line = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
                    fitting = [c for c in codes if c.co_firstlineno == line and _is_of(c, node)]
                    found.setdefault(line, []).extend((node, code) for code in fitting)
    return found


def _is_of(code: types.CodeType, node: Definition) -> bool:
    """Tell apart the functions that start on one line."""
    if not isinstance(node, ast.Lambda):
        return code.co_name == node.name
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans: list[Any] = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if c or d]
    return code.co_name == "<lambda>" and all(start <= a and b <= end for a, b in spans)


def walk_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """A code object, and those of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from walk_code(constant)


def _summarize(code: types.CodeType) -> list[Any]:
    return [
        (c.co_code, c.co_names, [k for k in c.co_consts if not isinstance(k, types.CodeType)])
        for c in walk_code(code)
    ]
