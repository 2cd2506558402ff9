"""Why two fingerprints differ, in words."""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._arrays.strings import Strings
from .._utils.errors import excerpt
from .state import State, summarize, to_json


def differences(old: State, new: State, *, allow_growth: bool = False) -> list[str]:
    """One line for each way in which `new` gives ids another meaning than `old`.

    With `allow_growth`, tokens and classes that were appended are no difference.
    """
    return list(_compare(old, new, "", allow_growth))


def list_option_changes(
    old: State, new: State, select: Callable[[str, State, State], bool]
) -> list[str]:
    """One line for each option that differs though the fingerprint does not, if `select` takes it."""
    found = []
    for name in sorted({*old.incidental, *new.incidental}):
        before, after = old.options.get(name, ...), new.options.get(name, ...)
        if _differ(before, after) and select(name, old, new):
            found.append(f"{excerpt(name)} {_describe_change(before, after)}")
    for name in sorted(old.parts.keys() & new.parts.keys()):
        changes = list_option_changes(old.parts[name], new.parts[name], select)
        found += [f"{excerpt(name)}: {line}" for line in changes]
    return found


def format_lines(lines: Iterable[str]) -> str:
    """Such lines as a list in a message."""
    return "".join(f"  - {line}\n" for line in lines)


def _compare(old: State, new: State, place: str, allow_growth: bool) -> Iterator[str]:
    if (old.kind, old.version) != (new.kind, new.version):
        yield f"{place}{_format_kind(old)} became {_format_kind(new)}"
        return
    before, after = (state.essential(state.options | state.data) for state in (old, new))
    classes = before.get("classes"), after.get("classes")
    if added := _list_appended(*classes):
        after["classes"] = classes[0]
        if not allow_growth:
            yield f"{place}{len(added):,} classes were appended to {len(before['classes']):,}; no id moved"
    tokenizer, added = _list_added_tokens(old, new)
    if added and allow_growth:
        _leave_out_added_tokens(added, before, after)
    elif added:
        yield f"{place}{len(added):,} tokens were added to the tokenizer; no id moved"
    for name in sorted(before.keys() | after.keys()):
        if _differ(before.get(name, ...), after.get(name, ...)):
            yield f"{place}{excerpt(name)} {_describe_change(before.get(name, ...), after.get(name, ...))}"

    before, after = old.essential(old.arrays), new.essential(new.arrays)
    if {"tokens", "offsets"} <= before.keys() & after.keys():
        tokens = [Strings.from_arrays(a.pop("tokens"), a.pop("offsets")) for a in (before, after)]
        yield from (place + line for line in _compare_tokens(tokens[0], tokens[1], allow_growth))
    for name in sorted((before.keys() | after.keys()) - {tokenizer}):
        if (
            name not in before
            or name not in after
            or summarize(before[name]) != summarize(after[name])
        ):
            yield f"{place}the contents of {excerpt(name)} differ"

    before, after = old.essential(old.parts), new.essential(new.parts)
    # Hash buckets come after the last token, so appending tokens would move their ids.
    grows = allow_growth and not new.options.get("hash_buckets")
    for name in sorted(before.keys() | after.keys()):
        if name in before and name in after:
            yield from _compare(before[name], after[name], f"{place}{excerpt(name)}: ", grows)
        else:
            yield f"{place}{excerpt(name)} is {'new' if name in after else 'gone'}"


def _list_appended(old: object, new: object) -> list[Any]:
    """What one list has after all of another. It is empty if they differ in any other way."""
    if isinstance(old, list) and isinstance(new, list) and len(new) > len(old):
        return [] if _differ(old, new[: len(old)]) else new[len(old) :]
    return []


def _list_added_tokens(old: State, new: State) -> tuple[str | None, list[str]]:
    """The name of a `tokenizer.json` that differs only by tokens added at its end, and those."""
    for name in {"huggingface", "tokenizer_json"} & old.arrays.keys() & new.arrays.keys():
        contents = [state.arrays[name].tobytes() for state in (old, new)]
        with contextlib.suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
            before, after = map(json.loads, contents) if len(set(contents)) > 1 else ({}, {})
            added = _list_appended(*(s.pop("added_tokens", None) or [] for s in (before, after)))
            if added and before == after:
                return name, [token["content"] for token in added]
    return None, []


def _leave_out_added_tokens(added: list[str], old: dict[str, Any], new: dict[str, Any]) -> None:
    """Take back the changes to options that only put added tokens to use, and alter no old text."""
    if new.get("pad_token") in added:
        new["pad_token"] = old["pad_token"] = None
    for options in (old, new):
        if isinstance(allowed := options.get("allow_special") or [], list):
            options["allow_special"] = [token for token in allowed if token not in added]


def _differ(old: object, new: object) -> bool:
    return old is not new and (... in (old, new) or to_json(old) != to_json(new))


def _compare_tokens(old: Strings, new: Strings, allow_growth: bool) -> Iterator[str]:
    if new.starts_with(old):
        if len(new) > len(old) and not allow_growth:
            yield f"{len(new) - len(old):,} tokens were appended to {len(old):,}; no id moved"
        return
    ids = {token: index for index, token in enumerate(new.items)}
    changed = [(token, index) for index, token in enumerate(old.items) if ids.get(token) != index]
    gone = sum(token not in ids for token, _ in changed)
    token, index = changed[0]
    yield (
        f"of {len(old):,} tokens, {len(changed) - gone:,} moved to another id and {gone:,} are gone; "
        f"{len(new) - len(old) + gone:,} are new ({excerpt(token)} was {index}, and is "
        f"{ids.get(token, 'gone')})"
    )


def _describe_change(old: object, new: object) -> str:
    if isinstance(old, list) and isinstance(new, list):
        for index, (a, b) in enumerate(zip(old, new, strict=False)):
            if a != b:
                return f"had {_format_value(a)} at place {index}, and has {_format_value(b)}"
        return f"had {len(old):,} entries, and has {len(new):,}"
    # An excerpt leaves out the middle of a long text.
    if isinstance(old, str) and isinstance(new, str) and excerpt(old) == excerpt(new):
        at = len(os.path.commonprefix([old, new]))  # noqa: RUF071
        return f"had {excerpt(old[at:][:40])} from character {at}, and has {excerpt(new[at:][:40])}"
    return f"was {_format_value(old)}, and is {_format_value(new)}"


def _format_value(value: object) -> str:
    if isinstance(value, dict) and value.keys() == {"name", "version"}:
        return f"{excerpt(value['name'])} (version {excerpt(value['version'])})"
    return "the default" if value is ... else excerpt(value)


def _format_kind(state: State) -> str:
    return excerpt(state.kind) + (f" (version {state.version})" if state.version != 1 else "")
