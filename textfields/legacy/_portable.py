"""How objects that hold users' functions are copied, saved and sent to workers."""

import copy
import copyreg
import functools
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any, ClassVar, Self, TypeVar

import torch

from .._utils.errors import StepError, excerpt
from .._utils.optional import require
from .._utils.registry import entry_of, look_up

T = TypeVar("T", bound=Callable[..., Any])

_CODE = "textfields.code"  # the only key of a dict that stands for a function

# Functions that a file may name, though plain torch.load would refuse them.
_HARMLESS: dict[str, Callable[..., Any]] = {
    function.__qualname__: function
    for function in (list, int, float, str, len, str.split, str.lower, str.upper, str.strip)
} | {name: getattr(torch.Tensor, name) for name in ("zero_", "normal_", "uniform_")}


def harmless(function: T) -> T:
    """Let files name one of our own functions. Its qualified name can then never change."""
    _HARMLESS[function.__qualname__] = function
    return function


def exported(module: str) -> Callable[[T], T]:
    """Have pickles name a class by its public module, and let plain `torch.load` build it."""

    def decorate(target: T) -> T:
        target.__module__ = f"textfields.legacy.{module}"
        torch.serialization.add_safe_globals([target])
        return target

    return decorate


class Portable:
    """An object of plain attributes, any of which may be a function or a tuple that has one.

    A file gets a function's name, a worker gets its code, and a copy shares it.
    """

    _transient: ClassVar[tuple[str, ...]] = ()  # shared by copies, and None after unpickling

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        ForkingPickler.register(cls, _reduce_for_worker)

    def __getstate__(self) -> dict[str, Any]:
        return self._state(functools.partial(_named, type(self).__name__))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: _each(_resolved, value) for name, value in state.items()})

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        for name in vars(self).keys() - set(self._transient):
            vars(twin)[name] = copy.deepcopy(vars(self)[name], memo)
        return twin

    def _state(self, write: Callable[[str, Any], Any]) -> dict[str, Any]:
        return {
            name: None if name in self._transient else _each(functools.partial(write, name), value)
            for name, value in vars(self).items()
        }


def _each(convert: Callable[[Any], Any], value: Any) -> Any:
    return tuple(map(convert, value)) if type(value) is tuple else convert(value)


def _is_code(value: Any) -> bool:
    ours = type(value).__module__.partition(".")[0] == "textfields" or isinstance(value, Portable)
    return callable(value) and not ours


def _named(owner: str, attribute: str, value: Any) -> Any:
    if not _is_code(value):
        return value
    for name, function in _HARMLESS.items():
        if value is function:
            return {_CODE: name}
    try:
        entry = entry_of(value)
    except StepError as advice:
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            raise StepError(f"{owner}.{attribute}: {advice}") from None
        return value  # as in torchtext: by its module, which only a trusting load accepts
    return {_CODE: [entry.name, entry.version, entry.module]}


def _resolved(value: Any) -> Any:
    if type(value) is not dict or value.keys() != {_CODE}:
        return value
    name = value[_CODE]
    if isinstance(name, list):
        return look_up(*name).target
    if name not in _HARMLESS:
        raise StepError(f"The file names the function {excerpt(name)}. Upgrade textfields.")
    return _HARMLESS[name]


class _Carried:
    """Unpickles as the function that it was given, a lambda included."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (
            require("cloudpickle", "Sending code to workers").dumps(self.function),
        )


def _reduce_for_worker(portable: Portable) -> tuple[Any, ...]:
    state = portable._state(lambda _, value: _Carried(value) if _is_code(value) else value)
    return copyreg.__newobj__, (type(portable),), state  # type: ignore[attr-defined]
