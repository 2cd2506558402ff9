"""A pickle reader that records calls instead of making them.

Python's own unpickler is unsafe even with `find_class` replaced. It sizes its memo by an index from
the file, and hashes the file's tuples, which can take forever or overflow the C stack.
"""

import ast
import pickle
import re
import struct
from collections.abc import Callable
from typing import Any, BinaryIO

from ..._utils.errors import StateError
from . import limits
from .limits import damaged_error, depth_error, limit_error
from .nodes import Node, make_name

_MAX_NUMBER_BYTES = 256
_OLD_STRING = re.compile(rb"""(['"])(?:(?!\1)[ -\[\]-~]|\\['"\\nrt]|\\x[0-9a-f]{2})*+\1""")


class Unpickler:
    """Reads one pickle after another from a file of `size` bytes."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.stored: list[Node] = []
        """The references to data outside the pickles, which is how torch keeps tensors."""
        self._file, self._size = file, size
        self._instructions = self._nodes = 0
        self.stack: list[Any] = []
        self._marks: list[list[Any]] = []
        self.memo: dict[int, Any] = {}

    def load(self) -> Any:
        """The value that the next pickle describes."""
        self.stack, self._marks, self.memo = [], [], {}
        read = self._file.read
        try:
            for count in range(self._instructions + 1, limits.MAX_INSTRUCTIONS):
                if (code := read(1)) == pickle.STOP:
                    (value,) = self.stack
                    self._instructions = count
                    return value
                _INSTRUCTIONS[code](self)
        except StateError:
            raise
        except (LookupError, ValueError, TypeError):
            raise damaged_error(
                f"the pickle makes no sense at byte {self._file.tell():,}"
                if code
                else "the pickle is cut short"
            ) from None
        raise limit_error(f"it has more than {limits.MAX_INSTRUCTIONS:,} pickle instructions")

    def read_bytes(self, size: int) -> bytes:
        if not 0 <= size <= 255:
            if not 0 <= size <= self._size - self._file.tell():
                raise damaged_error(f"the pickle is cut short, within a value of {size:,} bytes")
            if size > limits.MAX_VALUE_BYTES:
                raise limit_error(f"one value has more than {limits.MAX_VALUE_BYTES >> 30} GiB")
        if len(content := self._file.read(size)) < size:
            raise damaged_error("the pickle is cut short")
        return content

    def read_line(self) -> bytes:
        line = self._file.readline(limits.MAX_LINE_BYTES)
        if line.endswith(b"\n"):
            return line[:-1]
        if len(line) < limits.MAX_LINE_BYTES:
            raise damaged_error("the pickle is cut short")
        raise limit_error(f"one line of the pickle has more than {limits.MAX_LINE_BYTES >> 20} MiB")

    def push_node(self, node: Node) -> Node:
        self._nodes += 1
        if self._nodes > limits.MAX_NODES:
            raise limit_error(f"it holds more than {limits.MAX_NODES:,} containers and objects")
        self.stack.append(node)
        return node

    def push_mark(self) -> None:
        if len(self._marks) >= 2 * limits.MAX_DEPTH:
            raise depth_error()
        self._marks.append(self.stack)
        self.stack = []

    def pop(self, count: int | None) -> list[Any]:
        """The last `count` values, or for None those since the last mark."""
        if count is None:
            values, self.stack = self.stack, self._marks.pop()
            return values
        return [self.stack.pop() for _ in range(count)][::-1]

    def add_values(self, count: int | None, slot: str, kind: str | None = None) -> None:
        """Move values into the container beneath them, or into a new one of `kind`."""
        values = self.pop(count)
        node = self.stack[-1] if kind is None else self.push_node(Node(kind))
        fits = ("call", "dict" if slot == "pairs" else "list")
        if type(node) is not Node or node.kind not in fits or (slot == "pairs" and len(values) % 2):
            raise ValueError
        _update_depth(node, values)
        if held := getattr(node, slot):
            held += values
        elif values:
            setattr(node, slot, values)

    def push_call(self, count: int = 2) -> None:
        head, args, *_ = values = self.pop(count)
        _update_depth(self.push_node(Node("call", head, args)), values)

    def push_old_instance(self, class_is_inline: bool) -> None:
        values = self.pop(None)
        head = self.read_name() if class_is_inline else values.pop(0)
        _update_depth(self.push_node(Node("call", head, Node("list", items=values))), values)

    def set_state(self) -> None:
        state, node = self.stack.pop(), self.stack[-1]
        if type(node) is not Node or node.kind not in ("call", "name"):
            raise ValueError
        _update_depth(node, [state])
        node.state = state

    def read_name(self) -> Node:
        return make_name(self.read_line().decode(), self.read_line().decode())

    def push_stacked_name(self) -> None:
        module, name = self.pop(2)
        if type(module) is not str or type(name) is not str:
            raise ValueError
        self.push_node(make_name(module, name))

    def push_stored(self, reference: Any) -> None:
        self.stored.append(self.push_node(Node("stored", args=reference)))
        _update_depth(self.stored[-1], [reference])

    def put_memo(self, index: int) -> None:
        if not 0 <= index <= limits.MAX_INSTRUCTIONS:
            raise damaged_error(f"the pickle has a memo index past {limits.MAX_INSTRUCTIONS:,}")
        self.memo[index] = self.stack[-1]

    def get_memo(self, index: int) -> None:
        value = self.memo[index]
        if type(value) is Node:
            value.depth = (
                0  # a back-reference is not nesting; the search for fields limits its own depth
            )
        self.stack.append(value)

    def discard(self) -> None:
        self.pop(1 if self.stack else None)

    def check_protocol(self) -> None:
        if self.read_bytes(1)[0] > 5:
            raise ValueError


def _update_depth(node: Node, values: list[Any]) -> None:
    for value in values:
        if type(value) is Node and value.depth >= node.depth:
            node.depth = value.depth + 1
    if node.depth > limits.MAX_DEPTH:
        raise depth_error()


Read = Callable[[Unpickler], Any]


def _make_number_reader(layout: str) -> Read:
    unpack, size = struct.Struct(layout).unpack, struct.calcsize(layout)
    return lambda self: unpack(self.read_bytes(size))[0]


def _make_sized_reader(size: Read, decode: Callable[[bytes], Any]) -> Read:
    return _make_pusher(lambda self: decode(self.read_bytes(size(self))))


def _make_pusher(read: Read) -> Read:
    return lambda self: self.stack.append(read(self))


def _decode_text(content: bytes) -> str:
    return content.decode("utf-8", "surrogatepass")


def _decode_py2_str(content: bytes) -> str:
    """Decode Python 2's `str`, which may be text or bytes, so that either can be recovered."""
    return content.decode("utf-8", "surrogateescape")


def _parse_quoted(line: bytes) -> str:
    if not _OLD_STRING.fullmatch(line):
        raise ValueError
    return _decode_py2_str(ast.literal_eval("b" + line.decode()))


def _parse_long(content: bytes) -> int | Node:
    if len(content) > _MAX_NUMBER_BYTES:  # no id or option is that large, and printing it is slow
        return _HUGE
    return int.from_bytes(content, "little", signed=True)


def _parse_decimal(line: bytes) -> int | Node:
    if line in (b"00", b"01"):
        return line == b"01"
    return _HUGE if len(line) > _MAX_NUMBER_BYTES else int(line.removesuffix(b"L"))


def _make_adder(count: int | None, slot: str, kind: str | None = None) -> Read:
    return lambda self: self.add_values(count, slot, kind)


_HUGE = Node("huge number")
_u1, _u2, _u4, _u8, _i4 = map(_make_number_reader, ("<B", "<H", "<I", "<Q", "<i"))

_INSTRUCTIONS: dict[bytes, Read] = {
    pickle.PROTO: Unpickler.check_protocol,
    pickle.FRAME: _u8,
    pickle.MARK: Unpickler.push_mark,
    pickle.POP: Unpickler.discard,
    pickle.POP_MARK: lambda self: self.pop(None),
    pickle.DUP: _make_pusher(lambda self: self.stack[-1]),
    pickle.MEMOIZE: lambda self: self.put_memo(len(self.memo)),
    pickle.PUT: lambda self: self.put_memo(int(self.read_line()[:20])),
    pickle.BINPUT: lambda self: self.put_memo(_u1(self)),
    pickle.LONG_BINPUT: lambda self: self.put_memo(_u4(self)),
    pickle.GET: lambda self: self.get_memo(int(self.read_line()[:20])),
    pickle.BINGET: lambda self: self.get_memo(_u1(self)),
    pickle.LONG_BINGET: lambda self: self.get_memo(_u4(self)),
    pickle.NONE: _make_pusher(lambda _: None),
    pickle.NEWTRUE: _make_pusher(lambda _: True),
    pickle.NEWFALSE: _make_pusher(lambda _: False),
    pickle.INT: _make_pusher(lambda self: _parse_decimal(self.read_line())),
    pickle.LONG: _make_pusher(lambda self: _parse_decimal(self.read_line())),
    pickle.BININT: _make_pusher(_i4),
    pickle.BININT1: _make_pusher(_u1),
    pickle.BININT2: _make_pusher(_u2),
    pickle.LONG1: _make_sized_reader(_u1, _parse_long),
    pickle.LONG4: _make_sized_reader(_i4, _parse_long),
    pickle.FLOAT: _make_pusher(lambda self: float(self.read_line())),
    pickle.BINFLOAT: _make_pusher(_make_number_reader(">d")),
    pickle.STRING: _make_pusher(lambda self: _parse_quoted(self.read_line())),
    pickle.BINSTRING: _make_sized_reader(_i4, _decode_py2_str),
    pickle.SHORT_BINSTRING: _make_sized_reader(_u1, _decode_py2_str),
    pickle.UNICODE: _make_pusher(lambda self: self.read_line().decode("raw-unicode-escape")),
    pickle.SHORT_BINUNICODE: _make_sized_reader(_u1, _decode_text),
    pickle.BINUNICODE: _make_sized_reader(_u4, _decode_text),
    pickle.BINUNICODE8: _make_sized_reader(_u8, _decode_text),
    pickle.SHORT_BINBYTES: _make_sized_reader(_u1, bytes),
    pickle.BINBYTES: _make_sized_reader(_u4, bytes),
    pickle.BINBYTES8: _make_sized_reader(_u8, bytes),
    pickle.BYTEARRAY8: _make_sized_reader(_u8, bytes),
    pickle.EMPTY_LIST: _make_adder(0, "items", "list"),
    pickle.EMPTY_TUPLE: _make_adder(0, "items", "list"),
    pickle.EMPTY_SET: _make_adder(0, "items", "list"),
    pickle.TUPLE1: _make_adder(1, "items", "list"),
    pickle.TUPLE2: _make_adder(2, "items", "list"),
    pickle.TUPLE3: _make_adder(3, "items", "list"),
    pickle.TUPLE: _make_adder(None, "items", "list"),
    pickle.LIST: _make_adder(None, "items", "list"),
    pickle.FROZENSET: _make_adder(None, "items", "list"),
    pickle.APPEND: _make_adder(1, "items"),
    pickle.APPENDS: _make_adder(None, "items"),
    pickle.ADDITEMS: _make_adder(None, "items"),
    pickle.EMPTY_DICT: _make_adder(0, "pairs", "dict"),
    pickle.DICT: _make_adder(None, "pairs", "dict"),
    pickle.SETITEM: _make_adder(2, "pairs"),
    pickle.SETITEMS: _make_adder(None, "pairs"),
    pickle.GLOBAL: lambda self: self.push_node(self.read_name()),
    pickle.STACK_GLOBAL: Unpickler.push_stacked_name,
    pickle.REDUCE: Unpickler.push_call,
    pickle.NEWOBJ: Unpickler.push_call,
    pickle.NEWOBJ_EX: lambda self: self.push_call(3),
    pickle.INST: lambda self: self.push_old_instance(True),
    pickle.OBJ: lambda self: self.push_old_instance(False),
    pickle.BUILD: Unpickler.set_state,
    pickle.PERSID: lambda self: self.push_stored(self.read_line()),
    pickle.BINPERSID: lambda self: self.push_stored(self.stack.pop()),
}
