"""Helpful errors for the parts of torchtext that are not provided."""

from collections.abc import Callable, Mapping
from typing import NoReturn

from .._utils.errors import TextFieldsError

REVTOK = "It needs revtok. Use textfields.SubwordField, whose decode gives the text back."


class LeftOutError(TextFieldsError, ImportError):
    """A torchtext name that is not provided.

    It is not an AttributeError, because `from ... import` would replace the message of one.
    """


def make_module_getattr(module: str, advice: Mapping[str, str]) -> Callable[[str], NoReturn]:
    """Make a module's `__getattr__`. Each key of `advice` is one or more space-separated names."""

    def missing(name: str) -> NoReturn:
        for names, instead in advice.items():
            if name in names.split():
                raise LeftOutError(f"{module} leaves out {name}. {instead}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return missing
