"""Finding objects anywhere in an unpickled file, and naming their locations."""

import functools
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

from ..._utils.errors import StateError, UsageError, excerpt
from . import limits
from .limits import depth_error, limit_error
from .nodes import Node, is_a

_MAX_KEY = 100
_MAX_PLACE = 500


class Notes(list[str]):
    """Warnings of what a conversion lost. Call it to add one about the place at hand."""

    prefix = ""

    def __call__(self, text: str) -> None:
        self.append(self.prefix + text)


class _Visit(NamedTuple):
    node: Node
    parent: "_Visit | None"
    key: str
    depth: int


def find(root: Any, is_wanted: Callable[[Node], bool]) -> list[tuple[str, Node]]:
    """Return each wanted node with its place: the dotted path of keys, indices and attributes.

    A node is listed once for each container that holds it. Each container is searched once, under
    its shortest path, and wanted nodes are not searched.
    """
    found: list[tuple[str, Node]] = []
    seen: set[Node] = set()
    queue = deque([_Visit(root, None, "", 0)] if type(root) is Node else [])
    wanted: set[Node] = {visit.node for visit in queue if is_wanted(visit.node)}
    while queue:
        visit = queue.popleft()
        if visit.node in wanted:
            found.append((_format_place(visit), visit.node))
            if len(found) > limits.MAX_FOUND:
                raise limit_error(
                    f"it holds more than {limits.MAX_FOUND:,} fields and vocabularies"
                )
            continue
        if visit.depth > limits.MAX_DEPTH:
            raise depth_error()
        for key, child in _iter_children(visit.node):
            if child not in seen and is_wanted(child):
                wanted.add(child)
            if child not in seen or child in wanted:
                seen.add(child)
                queue.append(_Visit(child, visit, key, visit.depth + 1))
    return found


def convert_each(
    found: Iterable[tuple[str, Node]], convert: Callable[[Node], dict[str, Any]], notes: Notes
) -> dict[str, Any]:
    """Convert what `find` gave. Shared objects stay shared, and notes and errors name the place.

    `convert` gives the objects that a node becomes, by their keys within its place.
    """
    converted: dict[str, Any] = {}
    convert_once = functools.cache(convert)
    for place, node in found:
        notes.prefix = f"at {excerpt(place)}, " if place else ""
        try:
            made = convert_once(node)
        except (StateError, UsageError) as error:
            raise StateError(f"{notes.prefix}{error}") from None
        for key, value in made.items():
            converted[_make_unique(".".join(filter(None, [place, key])), converted)] = value
    return converted


def _make_unique(place: str, taken: Container[str]) -> str:
    """Add a number to `place` if it is taken, as happens for the keys 1 and "1"."""
    free, number = place, 1
    while free in taken:
        free = f"{place}#{(number := number + 1)}"
    return free


def _iter_children(node: Node) -> Iterator[tuple[str, Node]]:
    for index, item in enumerate(node.items):
        if type(item) is Node:
            yield ("" if _get_pair_name(item) else _get_pair_name(node) or str(index)), item
    for index in range(0, len(node.pairs), 2):
        key, item = node.pairs[index : index + 2]
        if type(item) is Node:
            name = str(index // 2) if type(key) in (Node, bytes) else str(key)[:_MAX_KEY]
            yield ("" if name == "_modules" else name), item  # as torch names a module's parts
        if type(key) is Node:
            yield f"keys.{index // 2}", key
    yield from (("", part) for part in (node.state, node.args) if type(part) is Node)


def _get_pair_name(node: Node) -> str:
    """The name in `("src", field)`, which is how torchtext and OpenNMT list their fields."""
    if is_a(node, "list") and len(node.items) == 2 and type(node.items[0]) is str:
        return node.items[0][:_MAX_KEY] if type(node.items[1]) is Node else ""
    return ""


def _format_place(last: _Visit) -> str:
    keys, visit = [], last
    while visit.parent is not None:
        keys.append(visit.key)
        visit = visit.parent
    return ".".join(filter(None, reversed(keys)))[-_MAX_PLACE:]
