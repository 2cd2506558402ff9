"""What to say about the parts of torchtext that are left out."""

from collections.abc import Callable, Mapping
from typing import NoReturn

from .._utils.errors import TextFieldsError

REVTOK = "It needs revtok. Use textfields.SubwordField, whose decode gives the text back."


class LeftOutError(TextFieldsError, ImportError):
    """A name of torchtext's that is not here.

    It is no AttributeError, because `from ... import` would replace the message of one.
    """


def explain(module: str, advice: Mapping[str, str]) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`. Each key of `advice` is one or more names, between spaces."""

    def missing(name: str) -> NoReturn:
        for names, instead in advice.items():
            if name in names.split():
                raise LeftOutError(f"{module} leaves out {name}. {instead}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return missing
