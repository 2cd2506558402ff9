"""Pickles that plain `torch.load` accepts, in this release and in later ones."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from .errors import DataError, StateError, StepError, TextFieldsError, UsageError
from .optional import torch, when_torch_is_imported

T = TypeVar("T", bound=Callable[..., Any])


def pickle_as_public(target: T, module: str = "textfields") -> T:
    """Have pickles name a class or function as `<module>.<name>`, and let torch load it.

    Modules can then move without breaking anyone's files. The package must export that name, and
    since a stranger's file can call `target`, it must do nothing but build an object.
    """
    target.__module__ = module
    when_torch_is_imported(lambda: torch.serialization.add_safe_globals([target]))
    return target


for _error in (TextFieldsError, DataError, StateError, StepError, UsageError):
    pickle_as_public(_error)


def flatten_array(array: NDArray[Any]) -> list[Any]:
    """An array as plain data, since `torch.load` takes neither NumPy's arrays nor `b""`."""
    content = array.ravel().tolist() if array.dtype.hasobject else array.tobytes() or None
    return [array.dtype.str, list(array.shape), content]


def unflatten_array(flat: list[Any]) -> NDArray[Any]:
    """The array that `flatten_array` was given."""
    dtype, shape, content = flat
    if isinstance(content, list):
        return np.fromiter(content, object).reshape(shape)
    return np.frombuffer(bytearray(memoryview(content or b"")), dtype).reshape(shape)
