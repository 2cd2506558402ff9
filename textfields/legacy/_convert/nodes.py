"""Inert placeholders for the objects in a pickle, and functions that read them.

A value is None, a bool, a number, a string, bytes or a `Node`. Nodes compare and hash by identity,
and are never printed, so deep nesting or sharing cannot make those operations slow.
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

    def __init__(
        self,
        kind: str,
        head: Any = None,
        args: Any = None,
        items: Sequence[Any] = (),
        pairs: Sequence[Any] = (),
    ) -> None:
        self.kind, self.head, self.args = kind, head, args
        self.items, self.pairs = items, pairs
        self.state: Any = None
        self.by_key: dict[str, Any] | None = None
        self.depth = 0


def make_name(module: str, name: str) -> Node:
    """Make the node for a class or a function, under its Python 3 name."""
    dotted = f"{_OLD_NAMES.get(module, module)[:_MAX_NAME]}.{name[:_MAX_NAME]}"
    return Node("name", "builtins.str" if dotted == "builtins.unicode" else dotted)


def is_a(value: Any, kind: str) -> bool:
    """Whether `value` is a node of that kind."""
    return type(value) is Node and value.kind == kind


def get_items(value: Any) -> Sequence[Any] | None:
    """The items of a list, a tuple or a set, or None for anything else."""
    if get_callee(value) in ("builtins.set", "builtins.frozenset") and len(get_args(value)) == 1:
        value = get_args(value)[0]
    return value.items if is_a(value, "list") else None


def iter_pairs(value: Any) -> Iterator[tuple[Any, Any]]:
    """The keys and values of a dict, a defaultdict or a Counter."""
    value = unwrap(value, "collections.Counter")
    flat = iter(value.pairs if type(value) is Node else ())
    return zip(flat, flat, strict=True)


def unwrap(value: Any, *callees: str) -> Any:
    """The first argument, if `value` is a call of one of these functions, and otherwise `value`."""
    return get_args(value)[0] if get_callee(value) in callees and get_args(value) else value


def get_bytes(value: Any, most: int) -> bytes | None:
    """Bytes in any of the three ways that pickles encode them, or None, also for over `most`."""
    content = unwrap(value, "_codecs.encode")
    if type(content) not in (str, bytes) or len(content) > most:
        return None
    encoding = "utf-8" if content is value else "latin-1"
    try:
        return (
            content if type(content) is bytes else str.encode(content, encoding, "surrogateescape")
        )
    except UnicodeError:
        return None


def get_args(value: Any) -> Sequence[Any]:
    """The arguments of a call node."""
    return value.args.items if is_a(value, "call") and is_a(value.args, "list") else ()


def get_callee(value: Any) -> str:
    """The name of the function in a call node, or ''."""
    return get_name(value.head) if is_a(value, "call") else ""


def get_name(value: Any) -> str:
    """The dotted name of a class, a function or a method that was saved by name, or ''."""
    given = get_args(value)
    callee = _get_direct_name(value.head) if given else ""
    if callee in _GETATTR and len(given) > 1 and type(given[1]) is str and type(given[0]) is Node:
        owner = _get_direct_name(given[0])
        return owner and f"{owner}.{given[1][:_MAX_NAME]}"
    return _get_direct_name(value)


def get_class(value: Any) -> str:
    """The dotted name of an object's class, or ''."""
    kind = unwrap(value, *_MAKERS)
    return get_callee(value) if kind is value else get_name(kind)


def get_attributes(value: Any) -> dict[str, Any]:
    """An object's attributes by name; empty for anything else."""
    state = value.state if is_a(value, "call") else None
    if type(state) is not Node or not state.pairs:
        return {}
    if state.by_key is None:
        own = zip(state.pairs[::2], state.pairs[1::2], strict=True)
        state.by_key = {k: item for k, item in own if type(k) is str and len(k) <= _MAX_NAME}
    return state.by_key


def describe_value(value: Any) -> str:
    """Describe a value briefly and safely, for a message."""
    if type(value) is not Node:
        return excerpt(value[:60] if type(value) is bytes else value)
    if name := get_name(value):
        return excerpt(name)
    if get_callee(value).endswith(("._create_function", "._make_function")):
        return "a pickled function"
    if value.kind == "call":
        return f"an object of {excerpt(name)}" if (name := get_class(value)) else "an object"
    return f"a {value.kind}"


def _get_direct_callee(value: Any) -> str:
    return str(value.head.head) if is_a(value, "call") and is_a(value.head, "name") else ""


def _get_direct_name(value: Any) -> str:
    """Like `get_name`, but follows at most one reference, so a file cannot cause deep recursion."""
    if is_a(value, "stored") and is_a(value.args, "list"):
        match value.args.items:  # before 1.6, torch kept a module's class beside its source
            case ["module", kind, _, _]:
                value = kind
    match _get_direct_callee(value), get_args(value)[:2]:
        case ("dill._dill._load_type", [str(name), *_]) | (
            "dill._dill._get_attr",
            ["builtins" | "__builtin__", str(name)],
        ):
            return f"builtins.{name[:_MAX_NAME]}"
        case "dill._dill._import_module", [str(name), *_]:
            return name[:_MAX_NAME]
    return str(value.head) if is_a(value, "name") else ""
