"""One of a user's functions, as a text that every Python agrees on. See `code.py` for what counts."""

import argparse
import ast
import collections
import contextlib
import dis
import functools
import inspect
import logging
import types
import warnings
from collections.abc import Collection
from typing import Any, Protocol

from .source import find_definition, walk_code

NAMESPACES = (types.SimpleNamespace, argparse.Namespace)
MUTATORS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "move_to_end", "pop"),
    *("popitem", "popleft", "remove", "setdefault", "subtract", "update"),
}
_UNKNOWN: Any = object()  # what an expression refers to, if only running it would tell
_IGNORED = {"ctx", "type_comment", "type_params", "annotation", "returns"}
_SET_UP = ("__init__", "__post_init__")


class Summary(Protocol):
    """The walk that a function is part of, which describes the values that the function reads."""

    names: set[str]
    written: set[str]

    def describe(self, value: Any) -> str: ...
    def describe_setting(self, value: Any) -> str: ...
    def is_users(self, module: object) -> bool: ...


class Function:
    """A function's syntax, what its names refer to, and which of those it writes to."""

    def __init__(self, summary: Summary, function: Any) -> None:
        self._summary, self._function, code = summary, function, function.__code__
        self.text, self._tree = find_definition(code)
        body = self._tree.body
        self._nodes = [
            n for top in (body if isinstance(body, list) else [body]) for n in ast.walk(top)
        ]
        steps = (step for inner in walk_code(code) for step in dis.get_instructions(inner))
        self._outer = {s.argval for s in steps if s.opname.endswith("_GLOBAL")} | {
            *code.co_freevars
        }
        self._values = {name: function.__globals__.get(name, _UNKNOWN) for name in self._outer}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._values[name] = _UNKNOWN
            with contextlib.suppress(ValueError):  # it has no value yet
                self._values[name] = cell.cell_contents
        self._imports = [node for node in self._nodes if self._import(node)]
        self._numbers: dict[str, int] = {}  # for local variables, whose names do not count
        stored = {n.id for n in self._nodes if isinstance(n, ast.Name) and _is_changed(n)}
        parameters = {node.arg for node in ast.walk(self._tree) if isinstance(node, ast.arg)}
        self._locals = stored - parameters - self._outer

    def describe(self, given: Collection[str]) -> str:
        """Its parameters, its body, and the defaults of the parameters that are not `given`."""
        function, code, args = self._function, self._function.__code__, self._tree.args
        positional = code.co_varnames[: code.co_argcount][::-1]
        defaults = dict(zip(positional, (function.__defaults__ or ())[::-1], strict=False))
        defaults |= function.__kwdefaults__ or {}
        written = self.find_written(follow_calls=True)
        self._summary.written |= written & self._values.keys()
        used = {name: defaults[name] for name in defaults.keys() - written - set(given)}
        parameters = [args.posonlyargs, args.args, args.vararg, args.kwonlyargs, args.kwarg]
        return self._dump([*parameters, self._tree.body]) + self._summary.describe(used)

    def find_written(self, *, follow_calls: bool) -> set[str]:
        """The names whose values it changes. The attributes that it changes go to the summary."""
        targets: list[ast.AST] = []
        aliases = collections.defaultdict(list)
        for node in self._nodes:
            if _is_changed(node) and (not isinstance(node, ast.Name) or node.id in self._outer):
                targets.append(node)
            elif isinstance(node, ast.Attribute) and node.attr in MUTATORS:
                is_module = isinstance(self._resolve(node.value), types.ModuleType)  # os.remove
                targets += [] if is_module else [node.value]
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                aliases[node.targets[0].id].append(node.value)
            elif isinstance(node, ast.Call) and follow_calls:
                targets += self._list_changed_arguments(node)
        names = set()
        for target in targets:  # grows by what each local variable was assigned from
            while isinstance(target, ast.Subscript):
                target = target.value
            if isinstance(target, ast.Name):
                names.add(target.id)
                targets += () if target.id in self._outer else aliases.pop(target.id, ())
            elif isinstance(target, ast.Attribute) and self._function.__name__ not in _SET_UP:
                self._summary.written.add(target.attr)
        return names

    def _list_changed_arguments(self, call: ast.Call) -> list[ast.expr]:
        callee = self._resolve(call.func)
        if not is_users_function(self._summary, callee):
            return []
        changed = Function(self._summary, callee).find_written(follow_calls=False)
        given = dict(zip(callee.__code__.co_varnames, call.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords}
        return [given[name] for name in given.keys() & changed]

    def _import(self, node: ast.AST) -> bool:
        """Run a statement that imports the user's own code, as the function itself would."""
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [getattr(node, "module", alias.name) for alias in node.names]
            if getattr(node, "level", 0) or all(map(self._summary.is_users, modules)):
                with contextlib.suppress(Exception):
                    statement = compile(ast.Module([node], []), "", "exec")
                    exec(statement, self._function.__globals__, self._values)
                    return True
        return False

    def _resolve(self, node: Any) -> Any:
        """What a name from outside refers to, or a plain attribute or item of that."""
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "get" and node.args:
            node = ast.Subscript(node.func.value, node.args[0])  # type: ignore[attr-defined]
        name = getattr(node, "id", None) or getattr(node, "attr", "")
        if name in self._summary.written or name.endswith("__"):
            return _UNKNOWN
        if not isinstance(node, ast.Attribute | ast.Subscript):
            return self._values.get(name, _UNKNOWN)
        owner = self._resolve(node.value)
        if isinstance(node, ast.Subscript):
            is_plain = type(owner) is dict and isinstance(node.slice, ast.Constant)
            return owner.get(getattr(node.slice, "value", None), _UNKNOWN) if is_plain else _UNKNOWN
        if isinstance(owner, types.ModuleType):
            is_users = self._summary.is_users(owner.__name__)
            return vars(owner).get(name, _UNKNOWN) if is_users else _UNKNOWN
        kind = owner if isinstance(owner, type) else type(owner)
        is_open = isinstance(owner, NAMESPACES) or self._summary.is_users(kind.__module__)
        found = inspect.getattr_static(owner, name, _UNKNOWN) if is_open else _UNKNOWN
        return _UNKNOWN if hasattr(type(found), "__get__") or is_cached(kind, name) else found

    def _is_logging(self, node: ast.AST) -> bool:
        called = node.func if isinstance(node, ast.Call) else None
        owner = self._resolve(getattr(called, "value", None))
        is_logger = owner is logging or owner is warnings or isinstance(owner, logging.Logger)
        return is_logger or getattr(called, "id", None) == "print"

    def _dump(self, node: Any, use: str = "") -> str:
        """A tree as text. `use` says what is done with its value: "in", "for" or "log"."""
        describe = self._summary.describe
        if isinstance(node, list):
            kept = [item for item in node if not _is_docstring(item) and item not in self._imports]
            return f"[{','.join(self._dump(item, use) for item in kept)}]"
        if not isinstance(node, ast.AST):
            self._summary.names.add(str(node))
            return describe(node)
        if isinstance(node, ast.Constant):
            return describe(node.value)
        if isinstance(node, ast.Name) and node.id in self._locals:
            return f"${self._numbers.setdefault(node.id, len(self._numbers))}"
        if use != "log" and (value := self._resolve(node)) is not _UNKNOWN:
            if use == "in" and isinstance(value, list | tuple):
                return describe(set(map(describe, value)))
            order = describe(list(value)) if use == "for" and isinstance(value, dict) else ""
            return self._summary.describe_setting(value) + order
        if isinstance(node, ast.AnnAssign):
            node = ast.Assign([node.target], node.value)  # type: ignore[arg-type]
        elif isinstance(node, ast.JoinedStr):  # some versions of Python add empty pieces
            node = ast.JoinedStr([v for v in node.values if getattr(v, "value", None) != ""])
        is_log = use == "log" or self._is_logging(node)
        parts = [
            f"{name}={self._dump(child, 'log' if is_log else _find_use(node, name))}"
            for name, child in sorted(ast.iter_fields(node))
            if name not in _IGNORED and child not in (None, [])
        ]
        return f"{type(node).__name__}({','.join(parts)})"


def is_users_function(summary: Summary, value: Any) -> bool:
    """Whether `value` is a function whose source counts. `wraps` cannot disguise its globals."""
    return type(value) is types.FunctionType and summary.is_users(value.__globals__.get("__name__"))


def is_cached(kind: type, name: str) -> bool:
    """Whether instances get this attribute at its first use."""
    return isinstance(inspect.getattr_static(kind, name, None), functools.cached_property)


def _is_changed(node: ast.AST) -> bool:
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _find_use(node: Any, part: str) -> str:
    """The order of a list is nothing to "in", and that of a dict is something only to "for"."""
    if part == "comparators" and isinstance(node.ops[0], ast.In | ast.NotIn):
        return "in"
    return (
        "for" if part == "iter" or getattr(node, "attr", "") in ("items", "keys", "values") else ""
    )
