"""The options of fields: checking them, and showing them in signatures, files and reprs."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._arrays.ragged import Layout
from .._steps import Step
from .._utils.checks import check_bool, check_choice, check_int, to_plain_json
from .._utils.errors import excerpt, printable

Method = TypeVar("Method", bound=Callable[..., Any])

SIDES = ("right", "left")
_MAX_WIDTH = 2**20


def check_layout(min_width: int, multiple: int, padding_side: str, batch_first: bool) -> Layout:
    """Check the options that all padded fields share."""
    return Layout(
        check_int("min_width", min_width, 0, _MAX_WIDTH),
        check_int("pad_to_multiple_of", multiple, 1, _MAX_WIDTH),
        check_choice("padding_side", padding_side, SIDES),
        check_bool("batch_first", batch_first),
    )


def forwards_to(implementation: Callable[..., Any]) -> Callable[[Method], Method]:
    """Give `implementation`, which takes `**options`, the decorated signature and docstring.

    `help()` then shows the real options. Only those that the caller passed are forwarded, so a
    subclass can add options or change defaults, and a wrong option gets our error.
    """

    def decorate(declaration: Method) -> Method:
        @functools.wraps(declaration)
        def forward(*args: Any, **options: Any) -> Any:
            return implementation(*args, **options)

        return cast(Method, forward)

    return decorate


@functools.cache
def defaults_of(method: Callable[..., Any]) -> dict[str, Any]:
    """The default of each named parameter of a method, after `self`."""
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


def option_to_json(name: str, value: Any) -> Any:
    """An option as it is saved."""
    if _are_steps(value):
        return [option_to_json(name, step) for step in value]
    return value._contents.to_json() if isinstance(value, Step) else to_plain_json(name, value)


def format_option(value: Any) -> str:
    """An option as a field's repr shows it."""
    if isinstance(value, Step):
        return printable(repr(value) if value.args or value.version != 1 else repr(value.name))
    return f"[{', '.join(map(format_option, value))}]" if _are_steps(value) else excerpt(value)


def _are_steps(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], Step)
