"""The parts of torchtext that are not provided. They can be imported, and fail when used."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from .._utils.errors import TextFieldsError

REVTOK = "It needs revtok. Use textfields.SubwordField, whose decode gives the text back."


class LeftOutError(TextFieldsError, ImportError):
    """A torchtext name that is not provided was used."""


class _LeftOut(type):
    """Stands for a missing name. It is a class, so `isinstance` and subclass definitions work."""

    left_out_because: str

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise LeftOutError(cls.left_out_because)

    __getitem__ = __call__

    def __getattr__(cls, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else LeftOutError(cls.left_out_because)


def make_module_getattr(module: str, advice: Mapping[str, str]) -> Callable[[str], Any]:
    """Make a module's `__getattr__`. A key of `advice` is space-separated names, or "*" for any."""

    @functools.cache
    def get_placeholder(name: str) -> Any:
        for names, instead in advice.items():
            if name in names.split() or (names == "*" and not name.startswith("_")):
                message = f"{module} leaves out {name}. {instead}"
                return _LeftOut(name, (), {"left_out_because": message})
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return get_placeholder
