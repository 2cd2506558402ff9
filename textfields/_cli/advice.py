"""The library's advice, in the terms of the command line.

A hint names an option as Python would: `skip=1`, or `skip=`. That becomes the command's flag, or
else a key of a config. Advice that only a program could follow is left out, if there is any other.
"""

import argparse
import inspect
import re

from .._utils.registry import list_names, look_up
from .flags import NO_CONFIG, Flag

# How a terminal does what Python does with an import or a call.
_IDIOMS = {
    r"(?<!\.)\bread_([a-z]+)\b": r"--format \1",
    r"\bverify=False": "--no-verify",
    r"add this line first: import ": "pass --import ",
    r"Import (the module [\w ]+) first": r"Name \1 with --import",
    r"textfields\.legacy\.convert\(\w*\)": "textfields convert",
    r"use json\.load[\w ,]*": "write one row a line, as jq -c '.[]' does for an array",
    r"sorted\(Path\(folder\)\.glob\('(.*?)'\)\)": r"folder/\1",
    r"such as \['(\w+)', '(\w+)'\]": r"such as \1,\2",
    r"\bbuild_vocab got": "build got",
    r"Delete what was loaded from it .* other processes": "Close the program that uses it",
    r", or the generator used up": "",
    r":\n\n    [\s\S]*": ".",  # an example program
}
_STRING = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_VALUE = rf"{_STRING}|[\[{{](?:{_STRING}|[^]}}'\"])*[]}}]|-?\w+(?:\.\d+)?"
_PART = re.compile(
    rf"(?P<quoted>{_STRING})|\b(?P<option>[a-z_]+)=(?P<value>{_VALUE})?"
    r"|(?P<code>\w\((?!s\))|\w\[|\b(?:Trainer|DataLoader)\b)"
)
_SENTENCE = re.compile(rf"(?=\S)((?:{_STRING}|\.\.\.|[^.?]|[.?](?=\S))+)([.?]?)")
_CLAUSE = re.compile(rf"(?=[^\s;])(?:{_STRING}|[^;])+")
_WORDS = {"True": "yes", "False": "no", "None": "none"}
_TOML_WORDS = {"True": "true", "False": "false", "None": "false"}


def find_flag(option: str, args: argparse.Namespace) -> Flag | None:
    """The flag that sets one of the library's options in this run, if there is one."""
    usable = (f for f in args.flags if not (getattr(args, "config", None) and f.group == NO_CONFIG))
    return next((flag for flag in usable if flag.dest == option), None)


def reword(hint: str, args: argparse.Namespace) -> str:
    """`hint`, for the user of the command that `args` describes."""
    for idiom, instead in _IDIOMS.items():
        quoted = [range(*found.span()) for found in re.finditer(_STRING, hint)]  # users' own text
        for found in reversed(list(re.finditer(idiom, hint))):
            if not any(found.start() in span for span in quoted):
                hint = hint[: found.start()] + found.expand(instead) + hint[found.end() :]
    kept = []
    for sentence, end in _SENTENCE.findall(hint):
        clauses = [_reword_clause(clause, args) for clause in _CLAUSE.findall(sentence)]
        if text := "; ".join(filter(None, clauses)):
            kept.append((text if clauses[0] else text[0].upper() + text[1:]) + end)
    return " ".join(kept) or (hint and f"In Python: {hint}")


def _reword_clause(clause: str, args: argparse.Namespace) -> str | None:
    """A clause with its options reworded, or None if only a program could follow it."""
    for part in reversed(list(_PART.finditer(clause))):
        if not part["quoted"]:
            if part["code"] or not (text := _spell(part["option"], part["value"] or "", args)):
                return None
            clause = clause[: part.start()] + text + clause[part.end() :]
    return clause


def _spell(option: str, value: str, args: argparse.Namespace) -> str | None:
    """An option and its value as a flag, or else as a key of a config."""
    if flag := find_flag(option, args):
        if value.startswith(("[", "{")):  # ['a', 'b'] is a,b and {'a': 0} is a=0
            value = re.sub(r"""[]["'{} ]""", "", value).replace(":", "=").strip(".")
        value = _WORDS.get(value, re.sub(r"""^['"]([\w-]+)['"]$""", r"\1", value))
        return f"{flag} {value}".strip()
    kinds = (look_up(name).target for name in list_names())
    if any(
        isinstance(kind, type) and option in inspect.signature(kind).parameters for kind in kinds
    ):
        setting = f"{option} = {_TOML_WORDS.get(value, value)}" if value else option
        return f"{setting} (in build's --config)"
    return None
