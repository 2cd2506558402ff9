"""Finding our saved state in a file or a dict, alone or among a model's weights."""

import contextlib
import contextvars
import io
import os
import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np

from .._arrays.ragged import Array
from .._utils.atomic import StrPath
from .._utils.errors import MissingPackageError, StateError, StepError, excerpt, listing, printable
from .._utils.optional import is_tensor, require_torch, torch
from . import tensorfile
from .mapped_copy import copy_mapped
from .state import CHECKSUM, SPEC, State, damaged, unflatten
from .tensorfile import STATE_KEY

T = TypeVar("T")
Take = Callable[[Array], Array]  # gives a flat array of bytes, or a copy of it

MAX_NESTING = 32
_FIRST_KEY_BYTES = 96  # enough to reach the first key of a torch file's dict

FILE_IN_FOLDER = "textfields.safetensors"
_WEIGHTS = (
    "model*.safetensors",
    "pytorch_model*.bin",
)  # as transformers names them, sharded or not

# While this is set, an object of ours in a torch file is left as the bytes of its state.
leave_as_bytes = contextvars.ContextVar("textfields.leave_packed", default=False)


class NothingSavedError(StateError):
    """A checkpoint is sound, and holds nothing of ours."""


def read_states(path: StrPath, *, copy: bool = True, check_arrays: bool = True) -> dict[str, State]:
    """Every state in a file or a model's folder, by its key.

    Without `copy`, its arrays are mapped. Without `check_arrays`, only the spec's checksum is verified.
    """
    if os.path.isdir(path):
        return _read_folder(Path(path), copy=copy, check_arrays=check_arrays)
    with open(path, "rb") as file:
        before = os.fstat(file.fileno())
        try:
            checkpoint, take = _read_checkpoint(path, file, copy)
            return find_states(checkpoint, take, check_arrays=check_arrays)
        except StateError as error:
            after = os.fstat(file.fileno())
            if (after.st_size, after.st_mtime_ns) == (before.st_size, before.st_mtime_ns):
                raise
            raise StateError(
                "The file was being written while it was read. Load it again once it is complete."
            ) from error


def is_saved_object(path: StrPath) -> bool:
    """Whether `save` wrote this file, so that it holds no weights or anything else of the user's."""
    with contextlib.suppress(StateError, ImportError), open(path, "rb") as file:
        content = _read_checkpoint(path, file, copy=False)[0]
        keys = list(content) if isinstance(content, Mapping) else []
        return SPEC in keys and all(str(key).startswith("textfields.") for key in keys)
    return False


def _read_checkpoint(path: StrPath, file: BinaryIO, copy: bool) -> tuple[object, Take]:
    """What a file holds, and how to take an array out of that."""
    head = file.read(9)
    if tensorfile.is_tensorfile(head):
        return tensorfile.read_arrays(file) if copy else tensorfile.map_arrays(file), np.asarray
    if not head.startswith((b"PK\3\4", b"\x80")):
        raise StateError(
            f"This is neither a safetensors file nor a torch file: it starts with {excerpt(head)}. "
            "Give a file that save() wrote. If this was one, copy it again (with Git LFS: git lfs "
            "pull)."
        )
    # A file that `save` wrote is needed whole. Any other is mapped, to leave its weights on disk.
    is_zip = head.startswith(b"PK")
    mmap = is_zip and not (copy and SPEC.encode() in file.read(_FIRST_KEY_BYTES))
    return _read_torch(path, is_zip=is_zip, mmap=mmap), copy_mapped if copy and mmap else np.asarray


def _read_folder(folder: Path, **options: bool) -> dict[str, State]:
    """The states in a model's folder: those of our own file, or else those attached to the weights."""
    if (folder / FILE_IN_FOLDER).exists():
        return read_states(folder / FILE_IN_FOLDER, **options)
    for pattern in _WEIGHTS:
        states: dict[str, State] = {}
        for path in sorted(filter(Path.is_file, folder.glob(pattern))):
            with contextlib.suppress(NothingSavedError):
                for key, state in read_states(path, **options).items():
                    states[f"{path.name}:{key}" if key in states else key] = state
        if states:
            return states
    raise StateError(
        f"This folder has no {FILE_IN_FOLDER}, and no weights with preprocessing attached. Give the "
        "path of the saved file inside it, or save one with schema.save_pretrained(folder)."
    )


def find_states(
    checkpoint: object, take: Take = np.copy, *, check_arrays: bool = True
) -> dict[str, State]:
    """Every state in nested dicts and lists, by its dotted key."""
    states = {
        place: state_from_bytes(entry, take)
        if is_bytes
        else unflatten(
            {key: _to_array(key, value, take) for key, value in entry.items()},
            check_arrays=check_arrays,
        )
        for place, is_bytes, entry in _search(checkpoint, "", 0, set())
    }
    if not states:
        keys = f" (its keys: {listing(checkpoint, 5)})" if isinstance(checkpoint, Mapping) else ""
        raise NothingSavedError(
            f"There is nothing that textfields saved here{keys}. For weights to carry their "
            "preprocessing, call attach(model, schema) before model.state_dict()."
        )
    return states


def has_attached_weights(checkpoint: object) -> bool:
    """Whether a checkpoint holds the state dict of a model that had preprocessing attached."""
    return any(is_bytes for _, is_bytes, _ in _search(checkpoint, "", 0, set()))


def select_key(found: dict[str, T], key: str | None) -> dict[str, T]:
    """Only the entry under `key`, or all of them if it is None."""
    if key is not None and key not in found:
        raise StateError(f"Nothing is saved under {excerpt(key)}; try {listing(found)}.")
    return found if key is None else {key: found[key]}


def state_from_bytes(entry: Any, take: Take = np.asarray) -> State:
    """The inverse of `state_to_bytes`. They may be a tensor, even one cast along with the weights."""
    if isinstance(entry, bytes):
        return unflatten(tensorfile.loads(entry))
    if is_tensor(entry) and entry.dtype == torch.bfloat16:  # which NumPy lacks
        array = tensorfile.from_bfloat16(_to_array(STATE_KEY, entry.view(torch.int16), take))
    else:
        array = _to_array(STATE_KEY, entry, take)
    with np.errstate(invalid="ignore"):
        # Averaging checkpoints can turn 42 into 41.99999.
        content = (array.round() if array.dtype.kind == "f" else array).astype(np.uint8).tobytes()
    try:
        flat = tensorfile.loads(content)
    except StateError as error:
        raise StateError(
            f"The saved state is damaged: {STATE_KEY!r} no longer holds a field or schema. If "
            "checkpoints were averaged or merged, that is the cause: it is bytes, not weights, and "
            f"its sums overflow. Take it from one of them: averaged[{STATE_KEY!r}] = "
            f"first[{STATE_KEY!r}]. Otherwise copy the checkpoint again, or restore a backup."
        ) from error
    return unflatten(flat)


def _search(
    node: object, place: str, depth: int, seen: set[int]
) -> Iterator[tuple[str, bool, Any]]:
    """Yield the key of each entry of ours, whether it is one array of bytes, and the entry."""
    if depth > MAX_NESTING or id(node) in seen or not isinstance(node, Mapping | list | tuple):
        return
    seen.add(id(node))
    if isinstance(node, Mapping) and (SPEC in node or CHECKSUM in node):
        yield place, False, node
        return
    for key, value in node.items() if isinstance(node, Mapping) else enumerate(node):
        if isinstance(key, str) and key.rpartition(".")[2] == STATE_KEY:
            yield _join_keys(place, key.rpartition(".")[0]), True, value
        elif isinstance(value, Mapping | list | tuple):
            name = key if isinstance(key, str) else excerpt(key)
            yield from _search(value, _join_keys(place, name), depth + 1, seen)


def _join_keys(*names: str) -> str:
    return ".".join(name for name in names if name)


def _to_array(key: object, value: Any, take: Take) -> Array:
    try:
        if not isinstance(value, np.ndarray):
            if not value.is_contiguous():  # a few bytes could pose as a tensor of any size
                raise TypeError("not contiguous")
            value = value.detach().cpu().numpy()
        tensorfile.check_storable(str(key), value)
        array: Array = take(value.ravel().view(np.uint8)).view(value.dtype)
        return array.reshape(value.shape)
    except (AttributeError, TypeError, RuntimeError) as error:
        raise damaged(f"its key {excerpt(key)} is unknown, or holds no plain tensor") from error
    except OSError as error:
        raise damaged(f"it is cut short or altered ({printable(error)})") from error


class _BoundedReader(io.BufferedReader):
    """Caps `read` at the size of the file, or a damaged length could allocate any amount of memory."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is not None and size > io.DEFAULT_BUFFER_SIZE:
            size = min(size, os.fstat(self.fileno()).st_size)
        return super().read(size)


def require_safe_torch() -> None:
    """Refuse to read torch files where `weights_only=True` does not make that safe."""
    require_torch("Reading a torch file", "save the file with the suffix .safetensors")
    if [int(part) for part in re.findall(r"\d+", torch.__version__)[:2]] < [2, 10]:
        raise MissingPackageError(
            f"Reading a torch file needs torch 2.10 or later, and this is {torch.__version__}, in which "
            "a crafted file can run code (CVE-2026-24747). Upgrade torch, or use a .safetensors file."
        )


def _read_torch(path: StrPath, *, is_zip: bool, mmap: bool) -> object:
    require_safe_torch()
    token = leave_as_bytes.set(True)
    try:
        if mmap and not os.fspath(path).endswith(".safetensors"):  # torch goes by that suffix
            return torch.load(os.fspath(path), map_location="cpu", weights_only=True, mmap=True)
        with _BoundedReader(io.FileIO(path)) as file:
            return torch.load(file, map_location="cpu", weights_only=True)
    except StepError:
        raise
    except Exception as error:
        wanted = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and (wanted or not is_zip):
            raise _unsafe_pickle_error(wanted[1] if wanted else "a pickle") from None
        cause = printable(str(error).partition("\n")[0])[:150]
        raise damaged(f"it is cut short or altered ({cause})") from error
    finally:
        leave_as_bytes.reset(token)


def _unsafe_pickle_error(what: str) -> StateError:
    if what.startswith("torchtext."):
        return StateError(
            "torchtext saved this.",
            hint="Read it with textfields.legacy.convert(path).",
        )
    return StateError(
        f"This holds {excerpt(what)}, which only unsafe unpickling could open. If you trust the file, "
        "open it with torch.load(path, weights_only=False) or pickle.load, and pass the weights to "
        "from_state_dict. To avoid this, save the field or schema in a file of its own."
    )
