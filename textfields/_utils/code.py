"""A summary of users' code and of the values that it reads, to notice edits that no probe shows."""

import functools
import hashlib
import os
import re
import site
import sys
import sysconfig
import types
from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

_SCALARS = (type(None), bool, int, float, complex, str, bytes, os.PathLike, np.generic)
_WRAPPERS: dict[Any, Any] = {  # what each kind of wrapper around a function consists of
    functools.partial: attrgetter("func", "args", "keywords"),
    types.MethodType: attrgetter("__func__", "__self__"),
    types.BuiltinMethodType: attrgetter("__qualname__", "__self__"),
    property: attrgetter("fget"),
    functools.cached_property: attrgetter("func"),
    (staticmethod, classmethod): attrgetter("__func__"),
}
_MAX_DEPTH = 40
_MAX_WORDS = 200
_MAX_WORDS_PER_VALUE = 20
_MAX_WORD_LENGTH = 50


class CodeSummary:
    """What `targets` consist of: their functions, and the globals, closures and attributes they use.

    The summary follows the user's own code, and the packages that define `targets`. Other installed
    code counts by its name and version. Comments, docstrings and line numbers do not count.

    Attributes:
        digest: Changes if any of that code or those values does.
        functions: A digest of each function's code alone, by its name and the version of Python.
        words: Some of the strings among the values, which make good probes.
    """

    def __init__(self, targets: Iterable[Any]) -> None:
        targets = list(targets)
        self.functions: dict[str, str] = {}
        self.words: list[str] = []
        self._packages = {_get_package(target) for target in targets} - {"textfields", "functools"}
        self._seen: dict[int, object] = {}
        self.digest = _hash(self._describe(target, 0) for target in targets)

    def _describe(self, value: Any, depth: int) -> str:
        if isinstance(value, _SCALARS):
            return hex(value) if type(value) is int else repr(value)  # repr limits an int's size
        if depth > _MAX_DEPTH or id(value) in self._seen:
            return "..."
        self._seen[id(value)] = value  # kept, so that its id is not used again
        return _hash(self._list_parts(value, depth + 1))

    def _list_parts(self, value: Any, depth: int) -> Iterator[str]:
        describe = functools.partial(self._describe, depth=depth)
        yield type(value).__qualname__
        if isinstance(value, dict | types.MappingProxyType):
            self._keep_words(value)
            yield from (describe(key) + describe(item) for key, item in list(value.items()))
        elif isinstance(value, list | tuple | set | frozenset):
            self._keep_words(value)
            parts = map(describe, list(value))
            yield from sorted(parts) if isinstance(value, set | frozenset) else parts
        elif isinstance(value, np.ndarray):
            content = describe(value.tolist()) if value.dtype.hasobject else value.tobytes()
            yield f"{value.dtype}{value.shape}{_hash([content])}"
        elif isinstance(value, re.Pattern):
            yield repr((value.pattern, value.flags))
        elif get_parts := next((_WRAPPERS[k] for k in _WRAPPERS if isinstance(value, k)), None):
            yield describe(get_parts(value))
        elif isinstance(value, types.FunctionType) and self._is_users(value):
            yield from map(describe, self._list_used(value))
        elif isinstance(value, type) and self._is_users(value):
            own = {k: v for k, v in vars(value).items() if callable(v) or not k.startswith("__")}
            yield from (name + describe(member) for name, member in own.items())
            yield describe(value.__bases__)
        elif isinstance(value, type | types.FunctionType | types.ModuleType):
            package = _get_attributes(sys.modules.get(_get_package(value)))
            yield f"{value.__name__} {package.get('__version__')}"
            yield describe(_get_attributes(value).get("__wrapped__"))
        else:
            yield describe(type(value))
            is_users = self._is_users(type(value))
            for name, member in _get_attributes(value).items():
                # Of a library's object only the settings, or a logger would lead to everything.
                if is_users or name == "__wrapped__" or isinstance(member, _SCALARS):
                    yield f"{name}{describe(member)}"

    def _list_used(self, function: types.FunctionType) -> Iterator[Any]:
        """A function's code, then its defaults and the outside values that it names."""
        codes = list(_walk_code(function.__code__))
        names = list(dict.fromkeys(name for code in codes for name in code.co_names))
        digest = _hash(_describe_code(code, function.__doc__) for code in codes)
        if all(name.replace(".", "_").isidentifier() for name in names):  # pytest rewrites asserts
            key = f"{function.__module__}.{function.__qualname__} {sys.implementation.cache_tag}"
            self.functions.setdefault(key, digest)
        yield from (digest, function.__defaults__, function.__kwdefaults__, vars(function))
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:  # it has no value yet
                yield None
        namespaces: list[Mapping[str, Any]] = [function.__globals__]
        modules = [sys.modules.get(name) for name in names]  # it may import them when it is called
        for namespace in namespaces:  # grows, so that `settings.WORDS` is followed too
            values = [namespace[name] for name in names if name in namespace]
            yield from values
            for module in values + modules:
                is_users = isinstance(module, types.ModuleType) and self._is_users(module)
                if is_users and not any(vars(module) is known for known in namespaces):
                    namespaces.append(vars(module))

    def _keep_words(self, values: Iterable[Any]) -> None:
        if len(self.words) < _MAX_WORDS:
            first = (v for v, _ in zip(list(values), range(_MAX_WORDS_PER_VALUE), strict=False))
            self.words += [v for v in first if type(v) is str and len(v) <= _MAX_WORD_LENGTH]

    def _is_users(self, value: Any) -> bool:
        package = _get_package(value)
        if package == "textfields" or package in sys.stdlib_module_names:
            return False
        file = _get_attributes(sys.modules.get(package)).get("__file__")
        return package in self._packages or not str(file).startswith(_list_library_folders())


def _get_package(value: Any) -> str:
    is_module = isinstance(value, types.ModuleType)
    return str(value.__name__ if is_module else getattr(value, "__module__", "")).partition(".")[0]


def _get_attributes(value: Any) -> dict[str, Any]:
    """An object's own attributes. Its `__getattr__`, which could do anything, is not called."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


@functools.cache
def _list_library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("purelib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(os.path.join(folder, "") for folder in folders)


def _walk_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _walk_code(constant)


def _describe_code(code: types.CodeType, docstring: str | None) -> str:
    constants = [
        sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
        for constant in code.co_consts
        if not isinstance(constant, types.CodeType) and (not docstring or constant is not docstring)
    ]
    return repr((code.co_code, code.co_exceptiontable, code.co_names, constants))


def _hash(parts: Iterable[str | bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        total.update(b"%d:%b" % (len(content), content))
    return total.hexdigest()
