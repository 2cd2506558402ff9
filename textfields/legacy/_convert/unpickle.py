"""A reader of pickles that runs nothing: it notes what would be called, and calls none of it.

Python's own unpickler is not used even with `find_class` replaced. It sizes its memo by an index
from the file, and hashes the file's tuples, which can take for ever or overflow the C stack.
"""

import ast
import functools
import pickle
import re
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

from ..._utils.errors import StateError
from . import limits
from .limits import damaged, too_deep, too_much
from .nodes import Node, named

_MAX_NUMBER_BYTES = 256
_OLD_STRING = re.compile(rb"""(['"])(?:(?!\1)[ -\[\]-~]|\\['"\\nrt]|\\x[0-9a-f]{2})*+\1""")


class Unpickler:
    """Reads one pickle after another from a file of `size` bytes."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.stored: list[Node] = []
        """The references to data outside the pickles, which is how torch keeps tensors."""
        self._file, self._size = file, size
        self._instructions = self._nodes = 0
        self._stack: list[Any] = []
        self._marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def load(self) -> Any:
        """The value that the next pickle describes."""
        self._stack, self._marks, self._memo = [], [], {}
        read = self._file.read
        try:
            for count in range(self._instructions + 1, limits.MAX_INSTRUCTIONS):
                if (code := read(1)) == pickle.STOP:
                    (value,) = self._stack
                    self._instructions = count
                    return value
                _INSTRUCTIONS[code](self)
        except StateError:
            raise
        except (LookupError, ValueError, TypeError):
            raise damaged(
                f"the pickle makes no sense at byte {self._file.tell():,}"
                if code
                else "the pickle is cut short"
            ) from None
        raise too_much(f"it has more than {limits.MAX_INSTRUCTIONS:,} pickle instructions")

    def _take(self, size: int) -> bytes:
        if not 0 <= size <= 255:
            if not 0 <= size <= self._size - self._file.tell():
                raise damaged(f"the pickle is cut short, within a value of {size:,} bytes")
            if size > limits.MAX_VALUE_BYTES:
                raise too_much(f"one value has more than {limits.MAX_VALUE_BYTES >> 30} GiB")
        if len(content := self._file.read(size)) < size:
            raise damaged("the pickle is cut short")
        return content

    def _line(self) -> bytes:
        line = self._file.readline(limits.MAX_LINE_BYTES)
        if line.endswith(b"\n"):
            return line[:-1]
        if len(line) < limits.MAX_LINE_BYTES:
            raise damaged("the pickle is cut short")
        raise too_much(f"one line of the pickle has more than {limits.MAX_LINE_BYTES >> 20} MiB")

    def _new(self, node: Node) -> Node:
        self._nodes += 1
        if self._nodes > limits.MAX_NODES:
            raise too_much(f"it holds more than {limits.MAX_NODES:,} containers and objects")
        self._stack.append(node)
        return node

    def _mark(self) -> None:
        if len(self._marks) >= 2 * limits.MAX_DEPTH:
            raise too_deep()
        self._marks.append(self._stack)
        self._stack = []

    def _pop(self, count: int | None) -> list[Any]:
        """The last `count` values, or for None those since the last mark."""
        if count is None:
            values, self._stack = self._stack, self._marks.pop()
            return values
        return [self._stack.pop() for _ in range(count)][::-1]

    def _add(self, count: int | None, slot: str, kind: str | None = None) -> None:
        """Move values into the container beneath them, or into a new one of `kind`."""
        values = self._pop(count)
        node = self._stack[-1] if kind is None else self._new(Node(kind))
        fits = ("call", "dict" if slot == "pairs" else "list")
        if type(node) is not Node or node.kind not in fits or (slot == "pairs" and len(values) % 2):
            raise ValueError
        _nest(node, values)
        if held := getattr(node, slot):
            held += values
        elif values:
            setattr(node, slot, values)

    def _call(self, count: int = 2) -> None:
        head, args, *_ = values = self._pop(count)
        _nest(self._new(Node("call", head, args)), values)

    def _old_instance(self, class_is_inline: bool) -> None:
        values = self._pop(None)
        head = self._inline_name() if class_is_inline else values.pop(0)
        args = Node("list")
        args.items = values
        _nest(self._new(Node("call", head, args)), values)

    def _build(self) -> None:
        state, node = self._stack.pop(), self._stack[-1]
        if type(node) is not Node or node.kind not in ("call", "name"):
            raise ValueError
        _nest(node, [state])
        node.state = state

    def _inline_name(self) -> Node:
        return named(self._line().decode(), self._line().decode())

    def _stacked_name(self) -> None:
        module, name = self._pop(2)
        if type(module) is not str or type(name) is not str:
            raise ValueError
        self._new(named(module, name))

    def _store(self, reference: Any) -> None:
        self.stored.append(self._new(Node("stored", args=reference)))
        _nest(self.stored[-1], [reference])

    def _put(self, index: int) -> None:
        if not 0 <= index <= limits.MAX_INSTRUCTIONS:
            raise damaged(f"the pickle has a memo index past {limits.MAX_INSTRUCTIONS:,}")
        self._memo[index] = self._stack[-1]

    def _get(self, index: int) -> None:
        value = self._memo[index]
        if type(value) is Node:
            value.depth = 0  # a reference back is no nesting; the search for fields measures those
        self._stack.append(value)

    def _discard(self) -> None:
        self._pop(1 if self._stack else None)

    def _protocol(self) -> None:
        if self._take(1)[0] > 5:
            raise ValueError


def _nest(node: Node, values: list[Any]) -> None:
    for value in values:
        if type(value) is Node and value.depth >= node.depth:
            node.depth = value.depth + 1
    if node.depth > limits.MAX_DEPTH:
        raise too_deep()


Read = Callable[[Unpickler], Any]


def _number(layout: str) -> Read:
    unpack, size = struct.Struct(layout).unpack, struct.calcsize(layout)
    return lambda self: unpack(self._take(size))[0]


def _sized(size: Read, decode: Callable[[bytes], Any]) -> Read:
    return _push(lambda self: decode(self._take(size(self))))


def _push(read: Read) -> Read:
    return lambda self: self._stack.append(read(self))


def _text(content: bytes) -> str:
    return content.decode("utf-8", "surrogatepass")


def _old_text(content: bytes) -> str:
    """Python 2's `str`, which may be text or bytes. Either can be had back from this."""
    return content.decode("utf-8", "surrogateescape")


def _quoted(line: bytes) -> str:
    if not _OLD_STRING.fullmatch(line):
        raise ValueError
    return _old_text(ast.literal_eval("b" + line.decode()))


def _long(content: bytes) -> int | Node:
    if len(content) > _MAX_NUMBER_BYTES:  # no id or option is that large, and printing it is slow
        return _HUGE
    return int.from_bytes(content, "little", signed=True)


def _decimal(line: bytes) -> int | Node:
    if line in (b"00", b"01"):
        return line == b"01"
    return _HUGE if len(line) > _MAX_NUMBER_BYTES else int(line.removesuffix(b"L"))


def _add(count: int | None, slot: str, kind: str | None = None) -> Read:
    return functools.partial(Unpickler._add, count=count, slot=slot, kind=kind)


_HUGE = Node("huge number")
_u1, _u2, _u4, _u8, _i4 = map(_number, ("<B", "<H", "<I", "<Q", "<i"))

_INSTRUCTIONS: dict[bytes, Read] = {
    pickle.PROTO: Unpickler._protocol,
    pickle.FRAME: _u8,
    pickle.MARK: Unpickler._mark,
    pickle.POP: Unpickler._discard,
    pickle.POP_MARK: lambda self: self._pop(None),
    pickle.DUP: _push(lambda self: self._stack[-1]),
    pickle.MEMOIZE: lambda self: self._put(len(self._memo)),
    pickle.PUT: lambda self: self._put(int(self._line()[:20])),
    pickle.BINPUT: lambda self: self._put(_u1(self)),
    pickle.LONG_BINPUT: lambda self: self._put(_u4(self)),
    pickle.GET: lambda self: self._get(int(self._line()[:20])),
    pickle.BINGET: lambda self: self._get(_u1(self)),
    pickle.LONG_BINGET: lambda self: self._get(_u4(self)),
    pickle.NONE: _push(lambda _: None),
    pickle.NEWTRUE: _push(lambda _: True),
    pickle.NEWFALSE: _push(lambda _: False),
    pickle.INT: _push(lambda self: _decimal(self._line())),
    pickle.LONG: _push(lambda self: _decimal(self._line())),
    pickle.BININT: _push(_i4),
    pickle.BININT1: _push(_u1),
    pickle.BININT2: _push(_u2),
    pickle.LONG1: _sized(_u1, _long),
    pickle.LONG4: _sized(_i4, _long),
    pickle.FLOAT: _push(lambda self: float(self._line())),
    pickle.BINFLOAT: _push(_number(">d")),
    pickle.STRING: _push(lambda self: _quoted(self._line())),
    pickle.BINSTRING: _sized(_i4, _old_text),
    pickle.SHORT_BINSTRING: _sized(_u1, _old_text),
    pickle.UNICODE: _push(lambda self: self._line().decode("raw-unicode-escape")),
    pickle.SHORT_BINUNICODE: _sized(_u1, _text),
    pickle.BINUNICODE: _sized(_u4, _text),
    pickle.BINUNICODE8: _sized(_u8, _text),
    pickle.SHORT_BINBYTES: _sized(_u1, bytes),
    pickle.BINBYTES: _sized(_u4, bytes),
    pickle.BINBYTES8: _sized(_u8, bytes),
    pickle.BYTEARRAY8: _sized(_u8, bytes),
    pickle.EMPTY_LIST: _add(0, "items", "list"),
    pickle.EMPTY_TUPLE: _add(0, "items", "list"),
    pickle.EMPTY_SET: _add(0, "items", "list"),
    pickle.TUPLE1: _add(1, "items", "list"),
    pickle.TUPLE2: _add(2, "items", "list"),
    pickle.TUPLE3: _add(3, "items", "list"),
    pickle.TUPLE: _add(None, "items", "list"),
    pickle.LIST: _add(None, "items", "list"),
    pickle.FROZENSET: _add(None, "items", "list"),
    pickle.APPEND: _add(1, "items"),
    pickle.APPENDS: _add(None, "items"),
    pickle.ADDITEMS: _add(None, "items"),
    pickle.EMPTY_DICT: _add(0, "pairs", "dict"),
    pickle.DICT: _add(None, "pairs", "dict"),
    pickle.SETITEM: _add(2, "pairs"),
    pickle.SETITEMS: _add(None, "pairs"),
    pickle.GLOBAL: lambda self: self._new(self._inline_name()),
    pickle.STACK_GLOBAL: Unpickler._stacked_name,
    pickle.REDUCE: Unpickler._call,
    pickle.NEWOBJ: Unpickler._call,
    pickle.NEWOBJ_EX: lambda self: self._call(3),
    pickle.INST: lambda self: self._old_instance(True),
    pickle.OBJ: lambda self: self._old_instance(False),
    pickle.BUILD: Unpickler._build,
    pickle.PERSID: lambda self: self._store(self._line()),
    pickle.BINPERSID: lambda self: self._store(self._stack.pop()),
}
