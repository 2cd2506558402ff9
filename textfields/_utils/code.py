"""A digest of a user's code and of the values that it reads, to notice edits that no probe shows.

Files hold these digests, so what counts must never change. It is the syntax tree of each of the
user's functions, in which a name from outside stands for what it refers to. A library's code and
objects count by their names. What differs among correct runs is left out: whatever the code itself
writes to or only logs, paths, and an order that may have come from a set.
"""

import collections
import contextlib
import enum
import functools
import hashlib
import inspect
import os
import re
import sys
import types
from collections.abc import Collection, Iterable
from operator import attrgetter
from typing import Any

import numpy as np

from .source import NoSourceError, is_library
from .syntax import MUTATORS, NAMESPACES, Function, is_cached, is_users_function

DIGITS = 16

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_CONTAINERS = (dict, types.MappingProxyType, list, tuple, collections.deque, set, frozenset)
_PARTS: dict[Any, Any] = {  # what a value of each kind consists of. The first that fits applies.
    functools.partial: attrgetter("func", "args", "keywords"),
    types.MethodType: attrgetter("__func__", "__self__"),
    (staticmethod, classmethod): attrgetter("__func__"),
    property: attrgetter("fget"),
    functools.cached_property: attrgetter("func"),
    enum.Enum: attrgetter("__class__", "value"),
    (range, slice): attrgetter("start", "stop", "step"),
    re.Pattern: lambda pattern: f"re {_sort_choices(pattern.pattern)!a} {pattern.flags}",
    np.generic: lambda number: number.item(),
    np.ndarray: lambda a: (
        a.tolist() if a.size < 10_000 or a.dtype.hasobject else _hash([a.tobytes()])
    ),
    str: str.__str__,
    os.PathLike: lambda _: None,
}
_PATH = re.compile(r"(?:[A-Za-z]:[\\/]|/|\\\\)\w[\w .~@+()-]+([\\/].+)?")
_PATTERN = re.compile(r"^/.*[\\[(|?$]|^/.*[.)][*+]")  # such as /user/\d+, which is no path
_LITERAL = r"(?:\\[\Wb]|[^\\|()[\]{}.*+?^$])+"
_ALTERNATIVES = re.compile(rf"(?:^|(?<=\()|(?<=\(\?:)){_LITERAL}(?:\|{_LITERAL})+(?=(\)\\b)|\)|$)")
_CHARACTERS = re.compile(r"(?:(?<=\[)(?!\^)|(?<=\[\^))(?:\\\W|[^\\\]-])+(?=\])")
_MAX_WORDS = 200
_MAX_WORDS_PER_VALUE = 20
_MAX_WORD_LENGTH = 50


class CodeSummary:
    """What a step or a kind of field consists of.

    Args:
        target: A function or a class.
        packages: The top-level packages that are the user's, even if they are installed.
        given: The target's parameters whose defaults are not used.
        instance: One of that class. Its tables count too, since it may have read them from a file.

    Attributes:
        digest: Changes if any of the code or values does. None if some of the code has no source.
        packages: The packages that were followed.
        texts: The source files that were read.
        names: The names in the code that are not followed, such as those of libraries.
        words: Some of the strings among the values, which make good probes.
        written: The globals and attributes that the code changes, such as memos and counters.
    """

    def __init__(
        self,
        target: Any,
        packages: Iterable[str] = (),
        given: Collection[str] = (),
        instance: object = None,
    ) -> None:
        self._own, self._given = set(packages) - {"textfields"}, given
        takes_arguments: Any = vars(target).get("__init__") if isinstance(target, type) else target
        self._root = inspect.unwrap(takes_arguments)
        self.packages, self.texts = set[str](), set[str]()
        self.names, self.written = set[str](), set[str]()
        self.digest: str | None = None
        tables = {n: v for n, v in _get_attributes(instance).items() if type(v) not in _SCALARS}
        with contextlib.suppress(NoSourceError, RecursionError):
            known = -1
            while known < len(self.written):  # a value may be read before its writer is found
                known, self.words = len(self.written), list[str]()
                self._seen: dict[int, tuple[object, str]] = {}
                parts = [self.describe(target), self._describe_members(tables)]
            self.digest = _hash(parts)[:DIGITS]

    def describe(self, value: Any) -> str:
        """A text that is equal for values that behave alike."""
        if type(value) in _SCALARS:
            return hex(value) if type(value) is int else ascii(value)  # repr limits an int's size
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "..."  # kept, so that its id is not used again
            self._seen[id(value)] = value, self._describe_new(value)
        return self._seen[id(value)][1]

    def describe_setting(self, value: Any) -> str:
        """The same for a value that has a name, and so may be an absolute path."""
        path = _PATH.fullmatch(value) if type(value) is str else None
        is_path = path and ((path[1] and not _PATTERN.match(value)) or os.path.exists(value))
        return self.describe(None if is_path else value)

    def is_users(self, module: object) -> bool:
        """Whether the module of this name is to be followed."""
        package = str(module).partition(".")[0]
        is_users = package in self._own or not is_library(package)
        if is_users and package in sys.modules:
            self.packages.add(package)
        return is_users

    def _describe_new(self, value: Any) -> str:
        describe, kind = self.describe, type(value)
        if is_users_function(self, value):
            self.texts.add((function := Function(self, value)).text)
            syntax = function.describe(self._given if value is self._root else ())
            return _hash([syntax, self._describe_members(_get_attributes(value))])
        if issubclass(kind, type) and self.is_users(value.__module__):
            members = {n: m for n, m in vars(value).items() if not _is_generated(value, n, m)}
            members |= value.__members__ if issubclass(value, enum.Enum) else {}
            return _hash([describe(value.__bases__), self._describe_members(members)])
        if get_parts := next((_PARTS[k] for k in _PARTS if issubclass(kind, k)), None):
            return describe(get_parts(value))
        if issubclass(kind, _CONTAINERS):
            own = describe(kind) if self.is_users(kind.__module__) else ""
            return _hash([own, *self._list_items(value)])
        if issubclass(kind, NAMESPACES) or self.is_users(kind.__module__):
            return _hash([describe(kind), self._describe_members(_get_attributes(value))])
        return self._describe_library_value(value)

    def _describe_library_value(self, value: Any) -> str:
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):  # as by lru_cache
            return self.describe(wrapped)
        if inspect.isbuiltin(value) and not isinstance(value.__self__, types.ModuleType | None):
            return self.describe((value.__name__, value.__name__ in MUTATORS or value.__self__))
        if inspect.ismodule(value):  # os.path is another module on Windows
            name = "" if value is os.path or self.is_users(value.__name__) else value.__name__
        else:
            is_named = inspect.isroutine(value) or inspect.isclass(value)
            name = getattr(value if is_named else type(value), "__name__", "")
        self.names.add(name)
        return f"<{name}>"

    def _describe_members(self, members: dict[str, Any]) -> str:
        names = sorted(members.keys() - self.written - {"cache_parameters"})  # which wraps copies
        return _hash(f"{name} {self.describe_setting(members[name])}" for name in names)

    def _list_items(self, value: Any) -> list[str]:
        if len(self.words) < _MAX_WORDS:
            first = list(value)[:_MAX_WORDS_PER_VALUE]
            self.words += [v for v in first if type(v) is str and len(v) <= _MAX_WORD_LENGTH]
        if not isinstance(value, dict | types.MappingProxyType):
            items = map(self.describe, list(value))
            return ["set", *sorted(items)] if isinstance(value, set | frozenset) else [*items]
        pairs, make = list(value.items()), getattr(value, "default_factory", None)
        if make:  # reading adds entries, which can be told from the others if they are a constant
            code = getattr(make, "__code__", None)
            is_fixed = not code.co_names + code.co_freevars if code else make in (*_SCALARS, list)
            pairs = [pair for pair in pairs if is_fixed and repr(pair[1]) != repr(make())]
        entries = sorted(f"{self.describe(k)}:{self.describe_setting(v)}" for k, v in pairs)
        return ["dict", self.describe(make), *entries]


def _get_attributes(value: Any) -> dict[str, Any]:
    """An object's own attributes, those in slots too. None of its code is run."""
    state: Any = object.__getstate__(value) or {}
    found = {**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state
    return {
        n: v for n, v in found.items() if not n.endswith("__") and not is_cached(type(value), n)
    }


def _is_generated(kind: type, name: str, member: Any) -> bool:
    """Whether Python made this member, as for a dataclass or an enum. Those differ by version."""
    if name in ("_abc_impl", "_is_protocol", "__repr__"):
        return True
    code = getattr(inspect.unwrap(member), "__code__", None) if name[0] == name[-1] == "_" else None
    is_written = code and code.co_qualname.endswith(f"{kind.__name__}.{name}")
    return name[0] == name[-1] == "_" and name != "__call__" and not is_written


def _sort_choices(pattern: str | bytes) -> str | bytes:
    """A pattern whose choices are in a fixed order, since they may have been joined from a set."""
    if isinstance(pattern, bytes):
        return pattern
    pattern = _CHARACTERS.sub(lambda m: "".join(sorted(re.findall(r"(?s)\\?.", m[0]))), pattern)
    return _ALTERNATIVES.sub(_sort_alternatives, pattern)


def _sort_alternatives(match: re.Match[str]) -> str:
    """Order matters only where a word comes after its own prefix, and no word boundary follows."""
    earlier, words = set(), []
    for word in re.findall(_LITERAL, match[0]):
        ends = [] if match[1] else [n for n in range(len(word)) if word[:n].lower() in earlier]
        words.append(f"{word}{ends}")
        earlier.add(word.lower())
    return "|".join(sorted(words))


def _hash(parts: Iterable[str | bytes]) -> str:
    total = hashlib.sha256()
    for part in parts:
        content = part if isinstance(part, bytes) else part.encode(errors="surrogatepass")
        total.update(b"%d:%b" % (len(content), content))
    return total.hexdigest()
