"""`textfields inspect`, which reads saved states and constructs nothing."""

import argparse
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, cast

from .._arrays.strings import Strings
from .._fields.options import defaults_of
from .._serialization.serializable import with_file_context
from .._serialization.state import CACHE, State, damaged
from .._subwords import ENGINES
from .._utils.checks import check_int
from .._utils.errors import MissingPackageError, TextFieldsError, describe, excerpt
from .._utils.registry import list_names, look_up
from . import output, saved
from .flags import Flag

EXAMPLES = """\
  textfields inspect field.safetensors
  textfields inspect checkpoint.pt --tokens 100
  textfields inspect model.safetensors --json
"""

_SHOWN = 12
FLAGS = (
    Flag("saved", "anything that textfields saved", metavar="SAVED"),
    Flag("--tokens", "how many tokens or classes to list", type=int, default=_SHOWN, metavar="N"),
    saved.KEY,
)


def run(args: argparse.Namespace) -> None:
    found = describe_file(args.saved, args.key, check_int("--tokens", args.tokens))
    output.show(args, found, lines(found))


def describe_file(path: str, key: str | None = None, most: int = _SHOWN) -> dict[str, Any]:
    """Each object in a file as JSON values, by its place there."""
    states = saved.under_key(saved.read_states(path), key, path)
    with with_file_context(path), making_sense():
        return {place: _describe(state, most) for place, state in states.items()}


def lines(found: Mapping[str, Any]) -> Iterator[str]:
    """What `describe_file` gave, for reading."""
    for place, described in found.items():
        yield from _lines(place, described)


@contextlib.contextmanager
def making_sense() -> Iterator[None]:
    """A valid checksum does not mean a valid state, and no constructor has checked these."""
    try:
        yield
    except TextFieldsError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise damaged(f"its parts do not fit together ({describe(error)})") from error


def tokens_of(state: State) -> tuple[Any, ...] | None:
    """What the ids of a field, a vocabulary or a table stand for, if its state lists that."""
    state = state.parts.get("field", state)  # of a Wrapper
    arrays = state.parts.get("vocab", state).arrays
    if {"tokens", "offsets"} <= arrays.keys():
        return Strings.from_arrays(arrays["tokens"], arrays["offsets"]).items
    for name in ENGINES.keys() & arrays.keys() if not state.module else ():
        with contextlib.suppress(MissingPackageError):  # the rest can still be shown
            return tuple(ENGINES[name](arrays[name].tobytes()).tokens)
    classes = (state.options | state.data).get("classes")
    return tuple(classes) if isinstance(classes, list) else None


def _describe(state: State, most: int) -> dict[str, Any]:
    found: dict[str, Any] = {"kind": state.kind, "fingerprint": state.fingerprint}
    if state.kind == "Schema":
        found["fields"], first_names = {}, dict[int, str]()
        for name, column in state.options["columns"]:
            part = state.parts[f"field.{name}"]
            first = first_names.setdefault(id(part), name)
            shared = {"same_as": first} if first != name else {}
            found["fields"][name] = _describe(part, most) | {"column": column} | shared
        return found
    if state.kind == CACHE:
        return found | {"rows": len(state.arrays["lengths"]), "outputs": list(state.parts)}

    options = dict(state.options)
    if state.kind in ("ListField", "CompletionField"):
        return found | {
            "options": options,
            "fields": {"field": _describe(state.parts["field"], most)},
        }
    if steps := _steps(state, options):
        found["pipeline"] = steps
    modules = {probe.get("module") for probe in state.probes} | {state.module}
    if modules := modules - {None, ""}:
        found["modules"] = sorted(map(str, modules))
    if (tokens := tokens_of(state)) is not None:
        name = "classes" if "classes" in options | state.data else "vocabulary"
        found[name] = {"size": len(tokens), "first": list(tokens[:most])}
        options.pop("classes", None)
    for name in ENGINES.keys() & state.arrays.keys() if not state.module else ():
        found["tokenizer"] = {"library": name, "size": options.pop("vocab_size")}
    table = state.parts.get("vectors", state)
    if table.kind == "Vectors":
        dim, coverage = table.arrays["matrix"].shape[1], table.data.get("coverage")
        found["vectors"] = {"dim": dim, "coverage": None if coverage is None else float(coverage)}
    return found | {"options": options}


def _steps(state: State, options: dict[str, Any]) -> list[dict[str, Any]]:
    """The steps in the order in which they run, taken out of `options`."""
    entry = look_up(state.kind) if state.kind in list_names() else None
    defaults = defaults_of(cast(Any, entry.target).__init__) if entry and entry.built_in else {}
    if "normalize" not in defaults:
        return []
    default = defaults.get("tokenize")
    tokenize = options.pop("tokenize", default and {"name": default, "version": 1})
    tokenize = options.pop("pretokenize", tokenize)
    stages = {
        "normalize": options.pop("normalize", []),
        "tokenize": [tokenize] if tokenize else [],
        "lower": [{"name": "lower", "version": 1}] if options.pop("lower", False) else [],
        "transform": options.pop("transform", []),
    }
    return [
        {"stage": stage, "name": step["name"], "version": step["version"]}
        | {"args": dict(step.get("args", {}))}
        for stage, steps in stages.items()
        for step in steps
    ]


def _lines(name: str, found: Mapping[str, Any]) -> Iterator[str]:
    yield f"{name}: {found['kind']}" if name else found["kind"]
    yield from (f"  {label:12} {value}" for label, value in _facts(name, found) if value)
    for own_name, field in found.get("fields", {}).items():
        yield from (f"  {line}" for line in _lines(own_name, field))


def _facts(name: str, found: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if found.get("column", name) != name:
        yield "column", excerpt(found["column"])
    if "same_as" in found:
        yield "same as", excerpt(found["same_as"])
        return
    yield "fingerprint", found["fingerprint"]
    yield "pipeline", " > ".join(map(_step, found.get("pipeline", ())))
    yield "modules", ", ".join(found.get("modules", ()))
    yield "options", _arguments(found.get("options", {}))
    for label in ("vocabulary", "classes"):
        if label in found:
            size, first = found[label]["size"], found[label]["first"]
            yield label, f"{size:,}: " + ", ".join([*map(excerpt, first), "..."][:size])
    if tokenizer := found.get("tokenizer"):
        yield "tokenizer", f"{tokenizer['library']}, {tokenizer['size']} ids"
    if vectors := found.get("vectors"):
        share = "" if vectors["coverage"] is None else f", for {vectors['coverage']:.1%} of words"
        yield "vectors", f"{vectors['dim']} dimensions{share}"
    if "rows" in found:
        yield "rows", f"{found['rows']:,}"
        yield "outputs", ", ".join(found["outputs"])


def _step(step: Mapping[str, Any]) -> str:
    shown = ({"version": step["version"]} if step["version"] != 1 else {}) | step["args"]
    return f"{step['name']}({_arguments(shown)})" if shown else str(step["name"])


def _arguments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={excerpt(value)}" for name, value in values.items())
