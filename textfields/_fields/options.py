"""The options of fields: checking them, and showing them in signatures, files and reprs.

A kind of field declares its options in the signature of its `__init__`, and explains them in its
docstring, where editors, type checkers and `help()` all find them. It passes them on as they came.
`option` says how one is checked, on the class that the kinds that take it have in common.
"""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple, TypeVar, cast

from .._arrays.ragged import Layout
from .._steps import Step
from .._utils.checks import (
    check_bool,
    check_choice,
    check_dtype,
    check_int,
    check_optional_str,
    to_plain_json,
)
from .._utils.errors import excerpt, printable

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

SIDES = ("right", "left")
ID_DTYPES = ("int64", "int32", "int16", "int8", "uint8")
_MAX_WIDTH = 2**20


class Option(NamedTuple):
    """What `option` leaves on a class. On a field, the checked value hides it."""

    check: Callable[..., Any]
    args: tuple[Any, ...]
    absent: Any

    def __get__(self, field: object, kind: type | None = None) -> Any:
        return self if field is None else self.absent

    def __repr__(self) -> str:
        return "<read-only option>"


def option(check: Callable[..., T], *args: Any, absent: Any = None) -> T:
    """Declare the read-only attribute for an option, which holds `check(name, value, *args)`.

    On a kind of field that does not take the option, it holds `absent`.
    """
    return cast(T, Option(check, args, absent))


def list_arguments(variables: Mapping[str, Any]) -> dict[str, Any]:
    """A method's arguments by name, from `locals()` before it has any other variable."""
    return {name: value for name, value in variables.items() if name not in ("self", "__class__")}


class IdOptions:
    """The options of all fields that give the ids of tokens."""

    unk_token = option(check_optional_str)
    pad_token = option(check_optional_str)
    bos_token = option(check_optional_str)
    eos_token = option(check_optional_str)
    dtype = option(check_dtype, ID_DTYPES, absent="int64")

    @property
    def num_ids(self) -> int:
        """How many different ids the field can give, which is how many rows an embedding needs."""
        raise NotImplementedError

    @property
    def unk_id(self) -> int | None:
        """The id that stands for unknown tokens, if there is one."""
        return self._get_special_id("unk")

    @property
    def pad_id(self) -> int | None:
        """The id that rows are padded with, if they can be."""
        return self._get_special_id("pad")

    @property
    def bos_id(self) -> int | None:
        """The id that starts a text: `bos_token`'s, or else a pretrained model's own, or None."""
        return self._get_special_id("bos")

    @property
    def eos_id(self) -> int | None:
        """The id that ends a text: `eos_token`'s, or else a pretrained model's own, or None."""
        return self._get_special_id("eos")

    def _get_special_id(self, role: str) -> int | None:
        raise NotImplementedError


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


def show_options(method: Any, kind: Any, names: Collection[str], **defaults: Any) -> None:
    """Spell out a class method's `**options` for `help()`, as the options `names` of `kind`.

    They have the defaults that they have there, but for `defaults`, and are explained as they are
    there.
    """
    function, theirs = method.__func__, inspect.signature(kind.__init__).parameters
    signature = inspect.signature(function)
    added = [theirs[n].replace(default=defaults.get(n, theirs[n].default)) for n in names]
    own = list(signature.parameters.values())[:-1]
    function.__signature__ = signature.replace(parameters=own + added)
    doc = (inspect.getdoc(function) or "").partition("    **options:")[0]
    entries = re.finditer(r"^    (\w+): .*\n?(        .*\n?)*", inspect.getdoc(kind) or "", re.M)
    function.__doc__ = doc + "".join(entry[0] for entry in entries if entry[1] in names)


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
    return value.to_json() if isinstance(value, Step) else to_plain_json(name, value)


def format_option(value: Any) -> str:
    """An option as a field's repr shows it."""
    if isinstance(value, Step):
        return printable(repr(value) if value.args or value.version != 1 else repr(value.name))
    return f"[{', '.join(map(format_option, value))}]" if _are_steps(value) else excerpt(value)


def _are_steps(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and isinstance(value[0], Step)
