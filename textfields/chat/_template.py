"""Running a chat template in Jinja's sandbox, with the settings and names that transformers has."""

import contextlib
import datetime
import functools
import json
import re
from collections.abc import Mapping
from typing import Any, NoReturn, cast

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
from ._messages import Conversation, to_json_data

MAX_CHARACTERS = 2**20

_EXTRA = '"textfields[chat]"'
_LEAST_JINJA = (3, 1, 6)  # earlier sandboxes have known escapes
_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_NUMBERS = frozenset({"first", "last", "index", "index0"})


class ChatTemplate:
    """A compiled template. `variables` and `date` are all that it sees besides the messages."""

    def __init__(self, source: str, variables: Mapping[str, Any], date: str | None) -> None:
        self._compiled, self.literals, self.texts = _compile(source)
        own = {
            "tools": None,
            "documents": None,
            "strftime_now": functools.partial(_format_date, date),
        }
        self._variables = {**self._compiled.globals, **own, **variables}

    def render(self, conversation: Conversation, *, as_prompt: bool = False) -> str:
        """The text of a conversation. `as_prompt` ends it with the generation prompt."""
        given = {"messages": conversation.messages, "add_generation_prompt": as_prompt}
        names = (
            self._variables | given | ({"tools": conversation.tools} if conversation.tools else {})
        )
        try:
            # Jinja's own `render` merges the globals afresh, which takes as long as a short chat.
            context = self._compiled.new_context(names, shared=True)
            return "".join(self._compiled.root_render_func(context))
        except _Refusal as error:
            reason = printable(error)[:300].rstrip(".")
            raise DataError(f"the chat template refuses this conversation: {reason}.") from None
        except Exception as error:
            raise DataError(f"the chat template raised {describe(error)}.") from error


def check_source(template: object) -> str:
    """The `template` option."""
    if isinstance(template, str) and len(template) > MAX_CHARACTERS:
        raise UsageError(f"is over {MAX_CHARACTERS:,} characters, the limit.", option="template")
    if not isinstance(template, str) or not ("{{" in template or "{%" in template):
        raise UsageError(
            f"must be the text of a Jinja template; got {excerpt(template)}. For a file, read it first.",
            option="template",
        )
    if re.search("[\ud800-\udfff]", template):
        raise UsageError("is not valid UTF-8. Save it in that encoding.", option="template")
    return template


def check_variables(variables: object) -> dict[str, Any]:
    """The `variables` option, as a copy. It may be what `keep_order` gave."""
    with contextlib.suppress(ValueError, RecursionError):
        variables = json.loads(variables) if isinstance(variables, str) else variables
    checked = {} if variables is None else to_plain_json("variables", variables)
    if not isinstance(checked, dict):
        raise UsageError(f"must be a dict; got {excerpt(variables)}.", option="variables")
    if taken := checked.keys() & {"messages", "add_generation_prompt", "pad_token", "eos_token"}:
        raise UsageError(f"cannot have {listing(taken)}, which the field sets.", option="variables")
    return {name: to_json_data(cast(Any, variables)[name]) for name in checked}


def keep_order(variables: dict[str, Any]) -> dict[str, Any] | str | None:
    """`variables` as they are saved. Saving sorts keys, so those in another order become text."""
    text = json.dumps(variables)
    return (variables or None) if text == json.dumps(variables, sort_keys=True) else text


def check_date(date: object) -> str | None:
    """The `date` option."""
    try:
        return None if date is None else datetime.date.fromisoformat(str(date)).isoformat()
    except ValueError:
        raise UsageError(
            f'must be a day, such as "2026-01-31"; got {excerpt(date)}.', option="date"
        ) from None


@functools.lru_cache(maxsize=8)
def _compile(source: str) -> tuple[Any, frozenset[str], frozenset[str]]:
    """A template's program, the strings that it may look for in a message, and all that it has."""
    environment = _make_environment()
    try:
        tree = environment.parse(source)
        nodes = require("jinja2.nodes", "A chat template")
        literals = frozenset(n.value for n in tree.find_all(nodes.Const) if type(n.value) is str)
        texts = literals | {node.data for node in tree.find_all(nodes.TemplateData)}
        # A prompt may end with a tag, such as `<think>`, which a message then starts with.
        literals = literals.union(*(re.findall(r"<\w+>|\[\w+\]", text) for text in texts))
        compiled = environment.from_string(tree)
        compiled.globals = dict(compiled.globals)  # a ChainMap is slow to read
        return compiled, literals, texts
    except Exception as error:  # also Python's own, for a template that is nested too deeply
        line = f" (line {error.lineno})" if hasattr(error, "lineno") else ""
        raise UsageError(
            f"The chat template cannot be compiled{line}: {describe(error)}."
        ) from error


class _Refusal(Exception):
    """A template called `raise_exception`."""


def _refuse(reason: object) -> NoReturn:
    raise _Refusal(reason)


def _format_date(date: str | None, format: str) -> str:
    if date is None:
        _refuse('it needs a date, such as date="2026-01-31"')
    return datetime.date.fromisoformat(date).strftime(format)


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
    from jinja2 import ext, nodes, parser, runtime, sandbox, utils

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

    class Sandbox(sandbox.ImmutableSandboxedEnvironment):
        """Skips the checks for what is plainly safe, as they take most of a template's time."""

        def getattr(self, obj: Any, attribute: str) -> Any:
            if type(obj) is dict and attribute not in _DICT_ATTRIBUTES:
                return (
                    obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
                )
            if type(obj) is runtime.LoopContext and attribute in _LOOP_NUMBERS:
                return getattr(obj, attribute)
            return super().getattr(obj, attribute)

    def make_dict(*args: Any, **items: Any) -> dict[Any, Any]:
        """In place of the class, whose methods, as in `dict.clear(x)`, could change a variable."""
        return dict(*args, **items)

    vars(make_dict)["fromkeys"] = dict.fromkeys
    environment = Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=[GenerationTag, ext.loopcontrols]
    )
    environment.filters["tojson"] = _to_json
    environment.globals |= {"raise_exception": _refuse, "dict": make_dict, "namespace": Namespace}
    del environment.filters["random"], environment.globals["lipsum"]  # ids must be repeatable
    return environment
