"""Python's regular expressions, spelled so that Oniguruma, Rust and JavaScript all read them alike.

Engines disagree on `\\w`, `\\s`, `\\b`, `$` and case, and each has its own version of Unicode. So every
set of characters is written as the ranges that this Python matches.
"""

import functools
import re
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any

import numpy as np

from .._utils.errors import UsageError

_ANCHORS = {  # without the multiline flag, and with it
    "AT_BEGINNING": (r"(?<![\s\S])", r"(?<![^\n])"),
    "AT_BEGINNING_STRING": (r"(?<![\s\S])",) * 2,
    "AT_END": (r"(?=\n?(?![\s\S]))", r"(?![^\n])"),
    "AT_END_STRING": (r"(?![\s\S])",) * 2,
    "AT_BOUNDARY": (r"(?<=\w)(?!\w)|(?<!\w)(?=\w)",) * 2,
    "AT_NON_BOUNDARY": (r"(?<=\w)(?=\w)|(?<!\w)(?!\w)",) * 2,
}


def translate(pattern: str, flags: int = 0) -> str:
    """The portable spelling of a pattern. It raises for what some engine would run differently."""
    tree = _parser.parse(pattern, flags)
    return _spell(tree, tree.state.flags)


def can_match_nothing(pattern: str) -> bool:
    """Whether a match may be empty, unless all are, and each follows a character.

    Engines differ in where they go on after an empty match, and tokenizers 0.23 fails on one at the start.
    """
    tree = _parser.parse(pattern)
    looks_back = any(op.name == "ASSERT" and of[0] < 0 < of[1].getwidth()[0] for op, of in tree)
    return not tree.getwidth()[0] and bool(tree.getwidth()[1] or not looks_back)


@functools.cache
def list_characters() -> str:
    """Every code point that UTF-8 can hold, in order."""
    return str(np.r_[:0xD800, 0xE000:0x110000].astype("<u4").tobytes(), "utf-32-le")


def _spell(tree: Any, flags: int) -> str:
    return "".join(_spell_node(op, value, flags) for op, value in tree)


def _spell_node(op: Any, value: Any, flags: int) -> str:
    match op.name, value:
        case "LITERAL", code if not flags & re.IGNORECASE:
            return _escape(chr(code))
        case "IN", items if not flags & re.IGNORECASE:
            return f"[{''.join(_spell_item(kind, of, flags) for kind, of in items)}]"
        case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN", _:
            return f"[{_find_ranges(op, tuple(value) if op.name == 'IN' else value, flags)}]"
        case "BRANCH", (_, branches):
            return f"(?:{'|'.join(_spell(branch, flags) for branch in branches)})"
        case "SUBPATTERN", (_, on, off, body) if not on & (re.ASCII | re.UNICODE):
            return _spell(body, (flags | on) & ~off)
        case "MAX_REPEAT" | "MIN_REPEAT", (least, most, body) if body.getwidth()[0]:
            lazy = "?" * (op.name == "MIN_REPEAT" and least != most)
            return f"(?:{_spell(body, flags)}){{{least},{'' if most == _parser.MAXREPEAT else most}}}{lazy}"
        case "ASSERT" | "ASSERT_NOT", (direction, body):
            return f"(?{'<' * (direction < 0)}{'=' if op.name == 'ASSERT' else '!'}{_spell(body, flags)})"
        case "AT", anchor:
            return translate(_ANCHORS[anchor.name][bool(flags & re.MULTILINE)], flags & re.ASCII)
    raise UsageError(
        "its pattern refers to a group, is possessive or atomic, or repeats what may be empty"
    )


def _spell_item(op: Any, value: Any, flags: int) -> str:
    if op.name == "CATEGORY":
        return _find_ranges(_parser.IN, ((op, value),), flags)
    codes = value if op.name == "RANGE" else [value]
    return "^" if op.name == "NEGATE" else "-".join(_escape(chr(code)) for code in codes)


@functools.lru_cache(maxsize=256)
def _find_ranges(op: Any, value: Any, flags: int) -> str:
    """Ask Python's own engine which characters one node matches."""
    one = _parser.SubPattern(state := _parser.State(), [(op, value)])
    many = _parser.SubPattern(state, [(_parser.MAX_REPEAT, (1, _parser.MAXREPEAT, one))])
    runs = _compiler.compile(many, flags).findall(list_characters())
    return "".join(f"{_escape(run[0])}-{_escape(run[-1])}" for run in runs)


def _escape(character: str) -> str:
    is_plain = character.isalnum() or not character.isascii()
    return character if is_plain else f"\\x{ord(character):02x}"
