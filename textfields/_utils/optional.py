"""Libraries that may be absent: torch in a serving image, and the extras."""

import contextlib
import importlib.util
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .errors import MissingPackageError


class _LazyTorch:
    """Stands for torch, and imports it at the first use, since that takes seconds and 180 MB."""

    def __getattr__(self, name: str) -> Any:
        module = require_torch("A tensor", 'pass return_tensors="np"')
        self.__dict__ = vars(module)  # from now on, lookups cost what the module's own do
        return getattr(module, name)


if TYPE_CHECKING:
    import torch as torch
else:
    torch = _LazyTorch()


def is_torch_imported() -> bool:
    """Whether the program has imported torch. Until then it has no tensors, seeds or workers."""
    return sys.modules.get("torch") is not None


HAS_TORCH = is_torch_imported() or importlib.util.find_spec("torch") is not None


def is_tensor(value: object) -> bool:
    """Whether `value` is a torch tensor, without importing torch to find out."""
    return is_torch_imported() and isinstance(value, torch.Tensor)


def when_torch_is_imported(register: Callable[[], None]) -> None:
    """Call `register` now if torch is imported, and otherwise as soon as anyone imports it."""
    if not HAS_TORCH:
        return
    if is_torch_imported() or importlib.util.find_spec("wrapt") is None:  # as with pip's --no-deps
        with contextlib.suppress(MissingPackageError):  # a broken torch is like an absent one
            register()
    else:
        require("wrapt", "textfields").register_post_import_hook(lambda _: register(), "torch")


def require(module: str, purpose: str, *, package: str | None = None) -> Any:
    """Import a module, or say what to install for `purpose`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise MissingPackageError(
            f"{purpose} needs {package}, which could not be imported ({error}). "
            f"Install it with: pip install {package}"
        ) from error


def require_torch(purpose: str, instead: str = "") -> Any:
    """Import torch, or say that `purpose` needs it and what to do `instead`."""
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        fix = f"Install torch, or {instead}." if instead else "Install it with: pip install torch"
        message = f"{purpose} needs torch, which could not be imported. {fix}"
        raise MissingPackageError(message) from error
