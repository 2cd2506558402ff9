"""Running a chat template in Jinja's sandbox, with the settings and names that transformers has."""

import datetime
import functools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from .._utils.checks import to_plain_json
from .._utils.errors import (
    DataError,
    MissingPackageError,
    UsageError,
    describe,
    excerpt,
    listing,
    printable,
)
from .._utils.optional import require

MAX_CHARACTERS = 2**20

_EXTRA = '"textfields[chat]"'
_LEAST_JINJA = (3, 1, 6)  # earlier sandboxes have known escapes


class ChatTemplate:
    """A compiled template. `variables` and `date` are all that it sees besides the messages."""

    def __init__(self, source: str, variables: Mapping[str, Any], date: str | None) -> None:
        self._compiled, self.literals = _compile(source)
        clock = {"strftime_now": functools.partial(_format_date, date)}
        self._variables = {"tools": None, "documents": None} | clock | dict(variables)

    def render(self, messages: Iterable[tuple[str, str]], *, as_prompt: bool = False) -> str:
        """The text of a conversation. `as_prompt` ends it with the generation prompt."""
        listed = [{"role": role, "content": content} for role, content in messages]
        try:
            text: str = self._compiled.render(
                self._variables, messages=listed, add_generation_prompt=as_prompt
            )
        except _Refusal as error:
            reason = printable(error)[:300].rstrip(".")
            raise DataError(f"the chat template refuses this conversation: {reason}.") from None
        except Exception as error:
            raise DataError(f"the chat template raised {describe(error)}.") from error
        return text


def check_source(template: object) -> str:
    """The `template` option."""
    if not isinstance(template, str) or not ("{{" in template or "{%" in template):
        raise UsageError(
            f"must be the text of a Jinja template; got {excerpt(template)}. For a file, read it first.",
            option="template",
        )
    if len(template) > MAX_CHARACTERS:
        raise UsageError(f"is over {MAX_CHARACTERS:,} characters, the limit.", option="template")
    if re.search("[\ud800-\udfff]", template):
        raise UsageError("is not valid UTF-8. Save it in that encoding.", option="template")
    return template


def check_variables(variables: object) -> dict[str, Any]:
    """The `variables` option, as a copy."""
    checked = {} if variables is None else to_plain_json("variables", variables)
    if not isinstance(checked, dict):
        raise UsageError(f"must be a dict; got {excerpt(variables)}.", option="variables")
    if taken := checked.keys() & {"messages", "add_generation_prompt", "pad_token", "eos_token"}:
        raise UsageError(f"cannot have {listing(taken)}, which the field sets.", option="variables")
    return checked


def check_date(date: object) -> str | None:
    """The `date` option."""
    try:
        return None if date is None else datetime.date.fromisoformat(str(date)).isoformat()
    except ValueError:
        raise UsageError(
            f'must be a day, such as "2026-01-31"; got {excerpt(date)}.', option="date"
        ) from None


@functools.lru_cache(maxsize=8)
def _compile(source: str) -> tuple[Any, frozenset[str]]:
    """A template's program, and the strings in it."""
    environment = _make_environment()
    try:
        tree = environment.parse(source)
        constants = tree.find_all(require("jinja2.nodes", "A chat template").Const)
        literals = frozenset(node.value for node in constants if isinstance(node.value, str))
        return environment.from_string(tree), literals
    except Exception as error:  # also Python's own, for a template that is nested too deeply
        line = f" (line {error.lineno})" if hasattr(error, "lineno") else ""
        raise UsageError(
            f"The chat template cannot be compiled{line}: {describe(error)}."
        ) from error


class _Refusal(Exception):
    """A template called `raise_exception`."""


def _refuse(reason: object) -> NoReturn:
    raise _Refusal(reason)


def _format_date(date: str | None, pattern: str) -> str:
    if date is None:
        _refuse('it needs a date, such as date="2026-01-31"')
    return datetime.date.fromisoformat(date).strftime(pattern)


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter sorts keys and escapes HTML, which models were not trained on."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


@functools.cache
def _make_environment() -> Any:
    jinja = require("jinja2", "A chat template", package=_EXTRA)
    if tuple(map(int, re.findall(r"\d+", jinja.__version__)[:3])) < _LEAST_JINJA:
        raise MissingPackageError(
            f"A chat template needs jinja2 3.1.6 or later, and {jinja.__version__} is installed, "
            "whose sandbox has known holes. Upgrade it with: pip install -U jinja2"
        )
    from jinja2 import ext, nodes, parser, sandbox, utils

    class GenerationTag(ext.Extension):
        """Accepts `{% generation %}`, which marks a turn for transformers and writes nothing."""

        tags = {"generation"}  # noqa: RUF012

        def parse(self, parser: parser.Parser) -> nodes.Node:
            line = next(parser.stream).lineno
            body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
            return nodes.Scope(body, lineno=line)

    class Namespace(utils.Namespace):
        """Hides what a template stores under names such as `__html__`, which libraries call."""

        def __getattribute__(self, name: str) -> Any:
            if name.startswith("_") and name not in ("_Namespace__attrs", "__class__"):
                raise AttributeError(name)
            return super().__getattribute__(name)

    def make_dict(*args: Any, **items: Any) -> dict[Any, Any]:
        """In place of the class, whose methods, as in `dict.clear(x)`, could change a variable."""
        return dict(*args, **items)

    vars(make_dict)["fromkeys"] = dict.fromkeys
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals |= {"raise_exception": _refuse, "dict": make_dict, "namespace": Namespace}
    del environment.filters["random"], environment.globals["lipsum"]  # ids must be repeatable
    return environment
