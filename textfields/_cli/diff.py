"""`textfields diff`, which compares saved states and constructs nothing."""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import Any

from .._serialization.differences import differences
from .._serialization.serializable import pick_state, with_file_context
from .._serialization.state import State
from . import output, saved
from .flags import Flag
from .inspect import making_sense, tokens_of

EXAMPLES = """\
  textfields diff old.safetensors new.safetensors
  textfields diff schema.pt model.safetensors --json
"""

_BOOKKEEPING = ("counts", "rows", "given", "probe_ids", "specials", "coverage")
FLAGS = (
    Flag("old", "anything that textfields saved", metavar="OLD"),
    Flag("new", "the file to compare it with", metavar="NEW"),
    saved.KEY,
)


def run(args: argparse.Namespace) -> int:
    files = [(path, saved.read_states(path)) for path in (args.old, args.new)]
    with making_sense():
        anywhere = any(args.key in states for _, states in files)
        old, new = (_pick(path, states, args.key, anywhere) for path, states in files)
        causes = differences(old, new)
        others = [line for line in differences(_widen(old), _widen(new)) if line not in causes]
        found: dict[str, Any] = {
            "same": old.fingerprint == new.fingerprint,
            "only_growth": bool(causes) and not differences(old, new, allow_growth=True),
            "fingerprints": [old.fingerprint, new.fingerprint],
            "differences": causes,
            "outside_fingerprint": others,
            "ids": dict(_count_id_changes("", old, new)),
        }
    lines = causes + [f"outside the fingerprint: {line}" for line in others]
    for name, ids in found["ids"].items():
        if ids["moved"] or ids["gone"] or ids["new"]:
            summary = ", ".join(f"{count:,} {what}" for what, count in ids.items())
            lines.append(f"ids{f' of {name}' if name else ''}: {summary}")
    if found["only_growth"]:
        lines.append("This is only growth, so warm_start can take the old weights.")
    output.show(args, found, lines)
    return int(not found["same"])


def _pick(path: str, states: dict[str, State], key: str | None, key_is_known: bool) -> State:
    if len(states) > 1 or not key_is_known:  # a key need not fit a file that has only one object
        states = saved.under_key(states, key, path)
    with with_file_context(path):
        return pick_state(states, lambda state: state.fingerprint)


def _widen(state: State, ignored: tuple[str, ...] = _BOOKKEEPING) -> State:
    """`state`, with options such as `max_length` counted as if they were in the fingerprint."""
    tokens = (*_BOOKKEEPING, "tokens", "offsets")  # a field's vectors repeat its vocabulary's
    parts = {
        name: _widen(part, tokens if name == "vectors" else _BOOKKEEPING)
        for name, part in state.parts.items()
    }
    return dataclasses.replace(state, parts=parts, incidental=ignored)


def _count_id_changes(name: str, old: State, new: State) -> Iterator[tuple[str, dict[str, Any]]]:
    """For each vocabulary or set of classes that both have, what became of its ids."""
    before, after = tokens_of(old), tokens_of(new)
    if before is not None and after is not None:
        ids = {token: index for index, token in enumerate(after)}
        kept = sum(ids.get(token) == index for index, token in enumerate(before))
        shared = sum(token in ids for token in before)
        changes = {"gone": len(before) - shared, "new": len(after) - shared}
        yield name, {"kept": kept, "moved": shared - kept} | changes
    elif old.kind == new.kind == "Schema":
        for key in sorted(old.parts.keys() & new.parts.keys()):
            yield from _count_id_changes(key.removeprefix("field."), old.parts[key], new.parts[key])
