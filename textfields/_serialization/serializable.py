"""The one way in which fields, schemas, vocabularies and vectors are saved, loaded and pickled."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any, NamedTuple, Self

import numpy as np

from .._utils.atomic import StrPath, atomic_write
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
from .tensorfile import PACKED


class SaveOptions(NamedTuple):
    """How much of an object to describe."""

    vectors: bool = True
    counts: bool = True
    probes: bool = True


IDS_ONLY = SaveOptions(vectors=False, counts=False, probes=False)


class Serializable:
    """Derives all persistence from `_to_state` and `_from_state`."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        ForkingPickler.register(cls, reduce_for_worker)

    def _to_state(self, include: SaveOptions) -> State:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        raise NotImplementedError

    def _registry_entries(self) -> list[Entry]:
        """The registered code that this object runs."""
        return [entry_of(type(self))]

    @classmethod
    def _loadable_base(cls) -> type["Serializable"]:
        """The class whose instances `load` may return."""
        return cls

    @property
    def fingerprint(self) -> str:
        """A hex digest of what gives ids their meaning. It is the same in every release."""
        return self._to_state(IDS_ONLY).fingerprint

    def state_dict(self, *, vectors: bool = True) -> dict[str, "torch.Tensor"]:
        """A flat dict of tensors that holds everything, for `torch.save` or safetensors."""
        require_torch("state_dict()", "save to a .safetensors file")
        flat = flatten(self._state_to_save(SaveOptions(vectors=vectors)))
        return {key: torch.from_numpy(np.array(array, order="C")) for key, array in flat.items()}

    @classmethod
    def from_state_dict(
        cls, state_dict: Mapping[str, Any], *, verify: bool = True, key: str | None = None
    ) -> Self:
        """The object in a `state_dict()`, its own or that of a model it was attached to."""
        return cls._choose(checkpoints.find_states(state_dict), key, verify)

    def save(self, path: StrPath, *, vectors: bool = True) -> None:
        """Write safetensors for that suffix, else a torch file. If it fails, the old file stays."""
        if str(path).lower().endswith(".safetensors"):
            flat = flatten(self._state_to_save(SaveOptions(vectors=vectors)))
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
        """Open a saved file, or a checkpoint that holds one. No code from the file is run.

        `verify=False` accepts steps that have changed since saving. `mmap=True` leaves tables on
        disk and does not verify their checksums. `key` chooses among several in one checkpoint.
        """
        with with_file_context(path):
            return cls._choose(checkpoints.read_states(path, mmap=mmap), key, verify)

    def __getstate__(self) -> dict[str, bytes]:
        return {PACKED: pack(self._state_to_save(SaveOptions()))}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.__dict__.update(vars(type(self).from_state_dict(state)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.__getstate__(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        with use_entries(self._registry_entries()):
            state = checkpoints.unpack(pack(self._to_state(SaveOptions(probes=False))))
            return self._from_state(state, False)

    def _state_to_save(self, include: SaveOptions) -> State:
        """The state for a file, which another program will have to find the code for."""
        for name in sorted(
            {entry.name for entry in self._registry_entries() if entry.module == "__main__"}
        ):
            warn(
                f"{name!r} is registered in the main script or a notebook, and only its name is "
                "saved. Move it to a module that the program that loads this can import."
            )
        return self._to_state(include)

    @classmethod
    def _choose(cls, states: dict[str, State], key: str | None, verify: bool) -> Self:
        family = cls._loadable_base()
        if key is not None:
            if key not in states:
                raise StateError(f"Nothing is saved under {excerpt(key)}; try {listing(states)}.")
            states = {key: states[key]}
        fitting = {
            place: state for place, state in states.items() if issubclass(kind_of(state), family)
        }
        if not fitting:
            held = kind_of(next(iter(states.values()))).__name__
            raise StateError(f"This holds a {held}, not a {cls.__name__}. Use {held}.load.")
        if len(fitting) > 1 and len({pack(state) for state in fitting.values()}) > 1:
            raise StateError(
                "Several are saved here.",
                hint=f"Choose with key=, from {listing(fitting)}.",
                cli_hint=f"Choose with --key, from {listing(fitting)}.",
            )
        restored: Self = construct(next(iter(fitting.values())), verify)
        return restored


def pack(state: State) -> bytes:
    """A state as the bytes of its safetensors file."""
    return tensorfile.dumps(flatten(state))


def kind_of(state: State) -> type[Serializable]:
    """The registered class that `state` describes."""
    if state.kind == CACHE:
        raise StateError("This is a cache of rows. Open it with schema.cache(rows, path).")
    kind = look_up(state.kind, state.version, state.module).target
    if not (isinstance(kind, type) and issubclass(kind, Serializable)):
        raise damaged(f"{excerpt(state.kind)} is not a kind of object that can be saved")
    return kind


def construct(state: State, verify: bool) -> Any:
    """The object that `state` describes. A checksum proves no sense, so nonsense is caught here."""
    try:
        return kind_of(state)._from_state(state, verify)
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
    return state if checkpoints.leave_packed.get() else Serializable.from_state_dict(state)


def with_code(entries: Iterable[Entry], build: Callable[..., Any], *args: Any) -> tuple[Any, ...]:
    """A reduction that takes users' registered code along. It is for workers, never for files."""
    theirs = [entry for entry in entries if not entry.built_in]
    code = require("cloudpickle", "Sending steps to workers").dumps(theirs) if theirs else None
    return _build_with_code, (code, build, args)


def _build_with_code(code: bytes | None, build: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    with use_entries(require("cloudpickle", "Receiving steps").loads(code) if code else ()):
        return build(*args)


def reduce_for_worker(saved: Serializable) -> tuple[Any, ...]:
    """How an object travels to a worker: with its code, and so with no need for probes."""
    return with_code(
        saved._registry_entries(),
        _unpack_unverified,
        pack(saved._to_state(SaveOptions(probes=False))),
    )


def _unpack_unverified(packed: bytes) -> Any:
    return construct(checkpoints.unpack(packed), False)
