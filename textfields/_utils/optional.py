"""Libraries that may be absent: torch in a serving image, and the extras."""

import importlib
from typing import Any

from .errors import MissingPackageError

try:
    import torch
except ImportError:
    torch = None  # type: ignore[assignment]

__all__ = ["HAS_TORCH", "require", "require_torch", "torch"]

HAS_TORCH = torch is not None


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


def require_torch(purpose: str, instead: str = "") -> None:
    """Raise if torch is absent, saying that `purpose` needs it and what to do `instead`."""
    if not HAS_TORCH:
        fix = f"Install torch, or {instead}." if instead else "Install it with: pip install torch"
        raise MissingPackageError(f"{purpose} needs torch, which could not be imported. {fix}")
