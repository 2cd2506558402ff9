"""A JSON or TOML config, as a field or a schema and the options to build it with."""

import json
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from .._fields.base import BaseField
from .._fields.options import defaults_of
from .._fields.text import Field
from .._fields.wrapper import Wrapper, unwrap
from .._schema.schema import Schema
from .._utils.checks import check_choice, check_keys
from .._utils.errors import (
    DataError,
    TextFieldsError,
    UsageError,
    add_place,
    excerpt,
    listing,
    suggestion,
)
from .._utils.registry import OPT_IN_MODULES, list_names, look_up
from . import streams

MAX_CHARACTERS = 16 << 20

_NULLABLE = ("tokenize", "unk_token", "pad_token", "bos_token", "eos_token", "max_length")
_BUILD_OPTIONS = list(defaults_of(Field.learn))[1:]
_TOKENIZERS = ("from_pretrained", "from_sentencepiece")
_OF_PRETRAINED = ("revision", "subfolder", "local_files_only", "specials")


def read(path: str) -> dict[str, Any]:
    """The content of a config: TOML or JSON by its suffix, or else by its first character."""
    lines, size = [], 0
    for batch in streams.text_lines(path, None):
        lines += batch.data
        if (size := size + sum(map(len, batch.data)) + len(batch)) > MAX_CHARACTERS:
            raise DataError(f"{path} is over {MAX_CHARACTERS >> 20} MiB. Is it a config?")
    content, suffix = "\n".join(lines), path.lower().rpartition(".")[2]
    if not content.strip():
        raise DataError(f"{path} is empty.")
    is_json = suffix == "json" or (suffix != "toml" and content.lstrip().startswith("{"))
    try:
        parsed = (
            json.loads(content, object_pairs_hook=_reject_duplicates)
            if is_json
            else tomllib.loads(content)
        )
        backspaced = [text for text in _list_strings(parsed) if "\b" in text]
    except (ValueError, RecursionError) as error:
        if suffix in ("yaml", "yml"):
            raise DataError(
                f"{path}: YAML is not read. Write the config in TOML or JSON."
            ) from None
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)[:200]
        kind = "JSON" if is_json else "TOML"
        raise DataError(
            f"{path} is not valid {kind}: {cause}.{_quote_bad_line(cause, lines)}"
        ) from None
    if backspaced and r"\u0008" not in content:
        fix = r"Write \\b" if is_json else r"Use single quotes, as in '\bword\b'"
        raise DataError(
            rf"{path}: {excerpt(backspaced[0])} holds a backspace, which is what \b means between "
            rf"double quotes. {fix}. If a backspace is meant, write \u0008."
        )
    return _check_table(f"{path}: the config", parsed)


def parse(config: Mapping[str, Any]) -> tuple[Schema | BaseField, dict[str, Any]]:
    """Create the field or schema that a config describes, and give its `build_vocab` options."""
    _refuse_build_options(config)
    check_keys("The config", config, ("field", "fields", "build"))
    shared = _check_table("build", config.get("build", {}))
    if ("field" in config) == ("fields" in config):
        raise UsageError("The config needs either 'field', for one, or 'fields', for a schema.")
    if "field" in config:
        field = _make_field(_check_table("field", config["field"]), (), {})
        field._check_learn_options(shared)
        return field, shared

    Field()._check_learn_options(shared)
    declared: dict[str, Any] = {}
    per_field = {}
    tables = _check_table("fields", config["fields"])
    tables = {name: _check_table(f"The field {excerpt(name)}", tables[name]) for name in tables}
    for name, options in sorted(tables.items(), key=lambda item: _refers_to_another(item[1])):
        try:
            column = options.pop("column", None)
            if "same_as" in options:
                field = _find_same(options, declared)
            else:
                own = _check_table("build", options.pop("build", {}))
                field = _make_field(options, ("column", "build", "same_as"), declared)
                if own:
                    field._check_learn_options(own)
                    per_field[name] = own
        except TextFieldsError as error:
            raise add_place(error, f"the field {excerpt(name)}", UsageError) from None
        declared[name] = (column, field)
    if not declared:
        raise UsageError("'fields' is empty. Give it a table for each field, by name.")
    return (Schema({name: declared[name] for name in tables}), shared | {"per_field": per_field})


def _refers_to_another(options: Mapping[str, Any]) -> tuple[bool, bool]:
    """Whether a field is the same as another, and whether its inner field is. Those are made last."""
    inner = options.get("field")
    return "same_as" in options, isinstance(inner, dict) and "same_as" in inner


def _find_same(options: Mapping[str, Any], declared: Mapping[str, Any]) -> BaseField:
    check_keys("A field with same_as", options, ("same_as", "column"))
    field: BaseField = declared[check_choice("same_as", options["same_as"], declared)][1]
    return field


def _make_field(
    options: dict[str, Any], other_keys: tuple[str, ...], declared: Mapping[str, Any]
) -> BaseField:
    kind = _look_up_kind(options.pop("kind", "Field"))
    if issubclass(kind, Wrapper) and "field" in options:
        inner = _check_table("field", options["field"])
        options["field"] = (
            unwrap(_find_same(inner, declared))
            if "same_as" in inner
            else _make_field(inner, ("same_as",), declared)
        )
    for name in _NULLABLE:
        if options.get(name) is False:  # TOML has no null
            options[name] = None
    parameters = defaults_of(kind.__init__)
    loaders = [name for name in _TOKENIZERS if hasattr(kind, name) and name not in parameters]
    own = _OF_PRETRAINED if "from_pretrained" in loaders and "from_pretrained" in options else ()
    _refuse_build_options([key for key in options if key not in parameters])
    check_keys(kind.__name__, options, ("kind", *other_keys, *loaders, *own, *parameters))
    for name in loaders:
        if name in options:
            field: BaseField = getattr(kind, name)(options.pop(name), **options)
            return field
    try:
        return kind(**options)
    except TypeError as error:
        if isinstance(error, TextFieldsError):
            raise
        raise UsageError(f"{str(error).replace('.__init__()', '')}.") from None


def _refuse_build_options(keys: Iterable[str]) -> None:
    for key in keys:
        if key in _BUILD_OPTIONS:
            raise UsageError(
                f"{excerpt(key)} is an option for building a vocabulary of words. Put it under "
                "'build': the config's own, or that of one of its 'fields'."
            )


def _look_up_kind(name: object) -> type[BaseField]:
    def is_field(target: object) -> bool:
        return isinstance(target, type) and issubclass(target, BaseField)

    try:
        target: Any = look_up(name).target if isinstance(name, str) else None
    except TextFieldsError:
        target = None
        if name in OPT_IN_MODULES:
            raise UsageError(f"A {name} needs --import {OPT_IN_MODULES[name]}.") from None
    if not is_field(target):
        kinds = sorted(known for known in list_names() if is_field(look_up(known).target))
        raise UsageError(
            f"{excerpt(name)} is no kind of field.{suggestion(name, kinds)} The kinds are "
            f"{listing(kinds, 20)}, and your own with --import."
        )
    return target  # type: ignore[no-any-return]


def _list_strings(value: object) -> list[str]:
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in _list_strings(item)]
    return [value] if isinstance(value, str) else []


def _quote_bad_line(cause: str, lines: list[str]) -> str:
    """Quote the line that the parser's error names, so that a stray character can be seen."""
    named = re.search(r"\bline (\d+),? column", cause)
    if named is None or int(named[1]) > len(lines):
        return ""
    line = lines[int(named[1]) - 1].strip(" \t")
    is_json_habit = "Expecting" in cause and line.startswith(("//", "/*", "#", "}", "]"))
    hint = " JSON has no comments, and no comma after a last item." if is_json_habit else ""
    return f" That line is {excerpt(line)}.{hint}"


def _check_table(name: str, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{name} must be a table of names and values; got {excerpt(value)}.")
    return dict(value)


def _reject_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the key {excerpt(key)} is there twice")
    return table
