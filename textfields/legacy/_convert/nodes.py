"""Inert stand-ins for what a pickle describes, and how to read them.

A value is None, a bool, a number, a string, bytes or a `Node`. Nodes compare and hash by identity,
and are never printed, so no nesting or sharing makes any of that slow.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from ..._utils.errors import excerpt

_OLD_NAMES = {"__builtin__": "builtins", "copy_reg": "copyreg", "dill.dill": "dill._dill"}
_GETATTR = ("builtins.getattr", "dill._dill._getattr", "dill._dill._get_attr")
_MAKERS = ("copyreg._reconstructor", "copyreg.__newobj__")
_MAX_NAME = 200


class Node:
    """A "list" (a tuple or a set too), a "dict", a "name", a "call", or a "stored" reference.

    A call's `head` is what it would call with `args`. Like a list or a dict, it can gain `items`
    and `pairs` (keys and values in turn); its `state` is what `__setstate__` would get.
    """

    __slots__ = ("args", "by_key", "depth", "head", "items", "kind", "pairs", "state")

    def __init__(self, kind: str, head: Any = None, args: Any = None) -> None:
        self.kind, self.head, self.args = kind, head, args
        self.items: Sequence[Any] = ()
        self.pairs: Sequence[Any] = ()
        self.state: Any = None
        self.by_key: dict[str, Any] | None = None
        self.depth = 0


def named(module: str, name: str) -> Node:
    """The stand-in for a class or a function, under the name that Python 3 has for it."""
    dotted = f"{_OLD_NAMES.get(module, module)[:_MAX_NAME]}.{name[:_MAX_NAME]}"
    return Node("name", "builtins.str" if dotted == "builtins.unicode" else dotted)


def is_a(value: Any, kind: str) -> bool:
    """Whether `value` is a node of that kind."""
    return type(value) is Node and value.kind == kind


def listed(value: Any) -> Sequence[Any] | None:
    """The items of a list, a tuple or a set, or None for anything else."""
    if callee(value) in ("builtins.set", "builtins.frozenset") and len(arguments(value)) == 1:
        value = arguments(value)[0]
    return value.items if is_a(value, "list") else None


def pairs(value: Any) -> Iterator[tuple[Any, Any]]:
    """The keys and values of a dict, a defaultdict or a Counter."""
    if callee(value) == "collections.Counter" and arguments(value):
        value = arguments(value)[0]
    flat = iter(value.pairs if type(value) is Node else ())
    return zip(flat, flat, strict=True)


def arguments(value: Any) -> Sequence[Any]:
    """What a call would be given."""
    return value.args.items if is_a(value, "call") and is_a(value.args, "list") else ()


def callee(value: Any) -> str:
    """The name of what a call would call, or ''."""
    return name_of(value.head) if is_a(value, "call") else ""


def name_of(value: Any) -> str:
    """The dotted name of a class, a function or a method that was saved by name, or ''."""
    given = arguments(value)
    if _plain_callee(value) in _GETATTR and len(given) > 1 and type(given[1]) is str:
        owner = _plain_name(given[0])
        return owner and f"{owner}.{given[1][:_MAX_NAME]}"
    return _plain_name(value)


def class_of(value: Any) -> str:
    """The dotted name of an object's class, or ''."""
    if callee(value) in _MAKERS and arguments(value):
        return name_of(arguments(value)[0])
    return callee(value)


def attributes(value: Any) -> dict[str, Any]:
    """An object's attributes by name; empty for anything else."""
    state = value.state if is_a(value, "call") else None
    if type(state) is not Node or not state.pairs:
        return {}
    if state.by_key is None:
        own = zip(state.pairs[::2], state.pairs[1::2], strict=True)
        state.by_key = {k: item for k, item in own if type(k) is str and len(k) <= _MAX_NAME}
    return state.by_key


def shown(value: Any) -> str:
    """A few harmless words on a value, for a message."""
    if type(value) is not Node:
        return excerpt(value[:60] if type(value) is bytes else value)
    if name := name_of(value):
        return excerpt(name)
    if callee(value).endswith(("._create_function", "._make_function")):
        return "a pickled function"
    if value.kind == "call":
        return f"an object of {excerpt(name)}" if (name := class_of(value)) else "an object"
    return f"a {value.kind}"


def _plain_callee(value: Any) -> str:
    return str(value.head.head) if is_a(value, "call") and is_a(value.head, "name") else ""


def _plain_name(value: Any) -> str:
    """A name that is one step away at most, so that no chain in a file can make us recurse."""
    if is_a(value, "stored") and is_a(value.args, "list"):
        match value.args.items:  # before 1.6, torch kept a module's class beside its source
            case ["module", kind, _, _]:
                value = kind
    match _plain_callee(value), arguments(value)[:1]:
        case "dill._dill._load_type", [str(name)]:
            return f"builtins.{name[:_MAX_NAME]}"
        case "dill._dill._import_module", [str(name)]:
            return name[:_MAX_NAME]
    return str(value.head) if is_a(value, "name") else ""
