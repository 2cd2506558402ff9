"""What lets our objects through plain `torch.load`, in this release and in later ones."""

from collections.abc import Callable
from typing import Any, TypeVar

from .optional import HAS_TORCH, torch

T = TypeVar("T", bound=Callable[..., Any])


def loadable(target: T) -> T:
    """Have pickles name a class or function as `textfields.<name>`, and let torch load it.

    Modules can then move without breaking anyone's files. The package must export that name, and
    since a stranger's file can call `target`, it must do nothing but build an object.
    """
    target.__module__ = "textfields"
    if HAS_TORCH:
        torch.serialization.add_safe_globals([target])
    return target
