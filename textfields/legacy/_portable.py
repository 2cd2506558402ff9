"""How objects that hold users' functions are copied, saved and sent to workers."""

import copy
import copyreg
import functools
import pickle
import traceback
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, ClassVar, Self, TypeVar

import torch

from .._utils.errors import StepError, excerpt
from .._utils.optional import require
from .._utils.pickling import pickle_as_public
from .._utils.registry import entry_of, look_up

T = TypeVar("T", bound=Callable[..., Any])

_CODE = "textfields.code"  # the only key of a dict that represents a function

# Functions that a file may name, though plain torch.load would refuse them.
_SAFE_FUNCTIONS: dict[str, Callable[..., Any]] = {
    function.__qualname__: function
    for function in (list, int, float, str, len, str.split, str.lower, str.upper, str.strip)
} | {name: getattr(torch.Tensor, name) for name in ("zero_", "normal_", "uniform_")}


def allow_in_pickles(function: T) -> T:
    """Let pickles refer to one of our functions. Its qualified name must then never change."""
    _SAFE_FUNCTIONS[function.__qualname__] = function
    return function


def pickle_under(module: str) -> Callable[[T], T]:
    """Have pickles name a class by its public module, and let plain `torch.load` build it."""
    return functools.partial(pickle_as_public, module=f"textfields.legacy.{module}")


class Portable:
    """A base for objects whose attributes may be functions, or tuples that contain functions.

    Pickling to a file stores a function's name, sending to a worker stores its code, and copying
    shares it.
    """

    _transient: ClassVar[tuple[str, ...]] = ()  # shared by copies, and None after unpickling

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        ForkingPickler.register(cls, cls._reduce_for_worker)

    def __getstate__(self) -> dict[str, Any]:
        return self._encode_state(functools.partial(_encode_function, type(self).__name__))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            {name: _map_tuple(_decode_function, value) for name, value in state.items()}
        )

    def __copy__(self) -> Self:
        clone = object.__new__(type(self))
        vars(clone).update(vars(self))
        return clone

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = copy.copy(self)
        for name in vars(self).keys() - set(self._transient):
            vars(clone)[name] = copy.deepcopy(vars(self)[name], memo)
        return clone

    def _encode_state(self, write: Callable[[str, Any], Any]) -> dict[str, Any]:
        return {
            name: None
            if name in self._transient
            else _map_tuple(functools.partial(write, name), value)
            for name, value in vars(self).items()
        }

    def _reduce_for_worker(self) -> tuple[Any, ...]:
        state = self._encode_state(
            lambda _, value: _FunctionByValue(value) if _is_code(value) else value
        )
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]


def _map_tuple(convert: Callable[[Any], Any], value: Any) -> Any:
    return tuple(map(convert, value)) if type(value) is tuple else convert(value)


def _is_code(value: Any) -> bool:
    ours = type(value).__module__.partition(".")[0] == "textfields" or isinstance(value, Portable)
    return callable(value) and not ours


def _encode_function(owner: str, attribute: str, value: Any) -> Any:
    if not _is_code(value):
        return value
    for name, function in _SAFE_FUNCTIONS.items():
        if value is function:
            return {_CODE: name}
    try:
        entry = entry_of(value)
    except StepError as advice:
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            if not _pickler_saves_code():
                raise StepError(f"{owner}.{attribute}: {advice}") from None
        return value  # as in torchtext: left to the pickler, which needs weights_only=False
    return {_CODE: [entry.name, entry.version, entry.module]}


def _pickler_saves_code() -> bool:
    """Whether dill or cloudpickle is the caller. Pickling tells an object nothing of its pickler."""
    return any(
        {"dill", "cloudpickle"}.intersection(frame.f_globals.get("__name__", "").split("."))
        for frame, _ in traceback.walk_stack(None)
        if frame.f_code.co_name == "dump"
    )


def _decode_function(value: Any) -> Any:
    if type(value) is not dict or value.keys() != {_CODE}:
        return value
    name = value[_CODE]
    if isinstance(name, list):
        return look_up(*name).target
    if name not in _SAFE_FUNCTIONS:
        raise StepError(f"The file names the function {excerpt(name)}. Upgrade textfields.")
    return _SAFE_FUNCTIONS[name]


class _FunctionByValue:
    """Pickles a function by value, so that even a lambda reaches a worker."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (
            require("cloudpickle", "Sending code to workers").dumps(self.function),
        )
