"""Saving, loading, copying and pickling of fields, schemas, vocabularies and vectors."""

import contextlib
import contextvars
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils.atomic import StrPath, atomic_write
from .._utils.context import set_within
from .._utils.errors import (
    StateError,
    StepError,
    TextFieldsError,
    add_place,
    excerpt,
    listing,
    printable,
    warn,
)
from .._utils.optional import require, require_torch, torch
from .._utils.pickling import pickle_as_public
from .._utils.registry import Entry, entry_of, look_up, use_entries
from . import checkpoints, tensorfile
from .state import CACHE, State, damaged, flatten
from .tensorfile import STATE_KEY


class SaveOptions(NamedTuple):
    """Which optional parts to include in a `State`."""

    vectors: bool = True
    counts: bool = True
    probes: bool = True


IDS_ONLY = SaveOptions(vectors=False, counts=False, probes=False)

# Set while an object is described for another process, and while that process rebuilds it.
between_processes = contextvars.ContextVar("textfields.between_processes", default=False)


class Serializable:
    """Subclasses implement `_to_state` and `_from_state`; saving, copying and pickling use those."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        ForkingPickler.register(cls, reduce_for_worker)

    def _to_state(self, include: SaveOptions) -> State:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        raise NotImplementedError

    def _check_probes(self, state: State) -> None:
        """Raise unless this object still gives what the probes in `state` recorded."""

    def _registry_entries(self) -> list[Entry]:
        """The registered code that this object runs."""
        return [entry_of(type(self))]

    @classmethod
    def _loadable_base(cls) -> type["Serializable"]:
        """The class whose instances `load` may return."""
        return cls

    @property
    def fingerprint(self) -> str:
        """A hex digest of everything that gives ids their meaning. No release changes it."""
        return self._to_state(IDS_ONLY).fingerprint

    def state_dict(self, *, vectors: bool = True) -> dict[str, "torch.Tensor"]:
        """Return the whole object as a flat dict of tensors, for `torch.save` or safetensors.

        Args:
            vectors: Whether to include a field's word vectors, which can be large.
        """
        require_torch("state_dict()", "save to a .safetensors file")
        flat = flatten(self._to_state(SaveOptions(vectors=vectors)))
        return {key: torch.from_numpy(np.array(array, order="C")) for key, array in flat.items()}

    @classmethod
    def from_state_dict(
        cls, state_dict: Mapping[str, Any], *, verify: bool = True, key: str | None = None
    ) -> Self:
        """Rebuild an object from a state dict.

        Args:
            state_dict: The object's own `state_dict()`, that of a model it was attached to, or a
                checkpoint that has either among its nested dicts and lists.
            verify: Whether to refuse steps whose code or behaviour has changed since saving.
            key: Which object to take if there are several, such as `"model"`. The error for
                several objects lists their keys.
        """
        return cls._from_states(checkpoints.find_states(state_dict), key, verify)

    def save(self, path: StrPath, *, vectors: bool = True) -> None:
        """Write the object to one file. If writing fails, an existing file stays as it was.

        Args:
            path: The suffix `.safetensors` gives that format, which needs no torch. Any other gives
                a torch file. Missing folders are created.
            vectors: Whether to include a field's word vectors, which can be large.
        """
        for name in sorted({e.name for e in self._registry_entries() if e.module == "__main__"}):
            warn(
                f"{name!r} is registered in the main script or a notebook, and only its name is "
                "saved. Move it to a module that the program that loads this can import."
            )
        if str(path).lower().endswith(".safetensors"):
            flat = flatten(self._to_state(SaveOptions(vectors=vectors)))
            with atomic_write(path) as file:
                tensorfile.write(file, flat)
        else:
            require_torch("Writing a torch file", "use the suffix .safetensors")
            state_dict = self.state_dict(vectors=vectors)
            with atomic_write(path) as file:
                torch.save(state_dict, file)

    @classmethod
    def load(
        cls, path: StrPath, *, verify: bool = True, mmap: bool = False, key: str | None = None
    ) -> Self:
        """Open a saved object. No code from the file is run.

        Args:
            path: A file that `save` wrote, or a checkpoint that holds the object or a model it was
                attached to.
            verify: Whether to refuse steps whose code or behaviour has changed since saving.
            mmap: Leave large arrays on disk, and do not verify their checksums.
            key: Which object to take if there are several, such as `"model"`. The error for
                several objects lists their keys.
        """
        with with_file_context(path):
            states = checkpoints.read_states(path, copy=not mmap, check_arrays=not mmap)
            return cls._from_states(states, key, verify)

    def __getstate__(self) -> dict[str, bytes]:
        return {STATE_KEY: state_to_bytes(self._to_state(SaveOptions()))}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.__dict__.update(vars(type(self).from_state_dict(state)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.__getstate__(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        with use_entries(self._registry_entries()):
            state = checkpoints.state_from_bytes(
                state_to_bytes(self._to_state(SaveOptions(probes=False)))
            )
            return self._from_state(state, False)

    @classmethod
    def _from_states(cls, states: dict[str, State], key: str | None, verify: bool) -> Self:
        states, base = checkpoints.select_key(states, key), cls._loadable_base()
        fitting = {at: s for at, s in states.items() if issubclass(_look_up_class(s), base)}
        if not fitting:
            held = _look_up_class(next(iter(states.values()))).__name__
            raise StateError(f"This holds a {held}, not a {cls.__name__}. Use {held}.load.")
        restored: Self = construct(pick_state(fitting), verify)
        return restored


def state_to_bytes(state: State) -> bytes:
    """A state as the bytes of its safetensors file."""
    return tensorfile.dumps(flatten(state))


def pick_state(
    states: dict[str, State], compare_by: Callable[[State], object] = state_to_bytes
) -> State:
    """The only one of `states`. Copies, such as a model's and its running average's, count as one."""
    if len(states) > 1 and len(set(map(compare_by, states.values()))) > 1:
        raise StateError(
            "Several are saved here.",
            hint=f"Choose with key=, from {listing(states)}.",
        )
    return next(iter(states.values()))


def _look_up_class(state: State) -> type[Serializable]:
    """The registered class that `state` describes."""
    if state.kind == CACHE:
        raise StateError("This is a cache of rows. Open it with schema.cache(rows, path).")
    kind = look_up(state.kind, state.version, state.module).target
    if not (isinstance(kind, type) and issubclass(kind, Serializable)):
        raise damaged(f"{excerpt(state.kind)} is not a kind of object that can be saved")
    return kind


def construct(state: State, verify: bool) -> Any:
    """Build the object that `state` describes. A valid checksum does not mean a valid spec."""
    try:
        return _look_up_class(state)._from_state(state, verify)
    except (StateError, StepError, ImportError):
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = printable(error)[:300].rstrip(".")
        raise damaged(f"it describes no valid {excerpt(state.kind)} ({cause})") from error


@contextlib.contextmanager
def with_file_context(path: StrPath) -> Iterator[None]:
    """Put the file's name before any error of ours from this block."""
    try:
        yield
    except TextFieldsError as error:
        raise add_place(error, printable(path)) from error.__cause__


@pickle_as_public
def _restore(state: Mapping[str, Any]) -> object:
    return state if checkpoints.leave_as_bytes.get() else Serializable.from_state_dict(state)


def with_code(entries: Iterable[Entry], build: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
    """A `__reduce__` value that includes users' registered code. For workers only, never files.

    Code that can be imported is sent by name, so `build` must check that it is the same there.
    """
    custom = [entry for entry in entries if not entry.always_registered]
    code = require("cloudpickle", "Sending steps to workers").dumps(custom) if custom else None
    return _build_with_code, (code, build, args)


def _build_with_code(code: bytes | None, build: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    entries = require("cloudpickle", "Receiving steps").loads(code) if code else ()
    with use_entries(entries), set_within(between_processes, True):
        return build(*args)


def reduce_for_worker(saved: Serializable) -> tuple[Any, ...]:
    """Pickle an object for a worker, with its code, and with probes and digests to check there."""
    with set_within(between_processes, True):
        content = state_to_bytes(saved._to_state(SaveOptions()))
    return with_code(saved._registry_entries(), _build_verified, content)


def _build_verified(content: bytes) -> Any:
    return construct(checkpoints.state_from_bytes(content), True)
