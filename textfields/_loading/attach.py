"""`attach`: saving a field or schema inside a model's state dict."""

import weakref
from typing import Any, TypeVar

import numpy as np

from .._fields.base import BaseField
from .._fields.changes import Watch
from .._fields.pretrained import TRAINING
from .._schema.schema import Schema
from .._serialization import checkpoints
from .._serialization.differences import differences, list_option_changes
from .._serialization.serializable import IDS_ONLY, state_to_bytes, to_saved_state
from .._serialization.state import State
from .._serialization.tensorfile import STATE_KEY
from .._utils.errors import StateError, StepError, UsageError, excerpt, warn
from .._utils.optional import require_torch, torch
from .._utils.pickling import pickle_as_public
from .torch_private import register_state_dict_hook, unwrap_compiled

Model = TypeVar("Model", bound="torch.nn.Module")

# Options that do not change what a model is given, once its field has been built.
_HARMLESS_OPTIONS = ("dtype", "pad_to_multiple_of", *TRAINING)
_TAKE_ANYWAY = "To take the weights anyway, use attach(..., check=False)."

# The ids that each model's weights were made for. Kept here, since a model may be pickled.
_watches: "weakref.WeakKeyDictionary[Any, Watch]" = weakref.WeakKeyDictionary()


def attach(model: Model, preprocessing: BaseField | Schema, *, check: bool = True) -> Model:
    """Put a field or schema into `model.state_dict()`, and return the model.

    `Schema.load` then finds it in a checkpoint, and `model.load_state_dict` refuses weights that
    were trained on other ids. `model.state_dict()` warns if the ids have changed since the weights
    were made or loaded. Attaching again replaces what was attached.

    Args:
        model: Any module, compiled or not. It is changed in place.
        preprocessing: The field or schema that makes the model's inputs.
        check: Whether to make those checks.
    """
    require_torch("attach")
    if not isinstance(model, torch.nn.Module) or not isinstance(preprocessing, BaseField | Schema):
        raise UsageError(
            f"attach takes a model, then a field or schema; "
            f"got {excerpt(model)} and {excerpt(preprocessing)}."
        )
    inner = unwrap_compiled(model)
    if STATE_KEY not in vars(inner):
        register_state_dict_hook(inner, _save_attached)
        inner.register_load_state_dict_pre_hook(_check_attached)
    # Under the entry's own name, since torch.distributed.checkpoint looks up each key as an attribute.
    setattr(inner, STATE_KEY, (preprocessing, check))
    _watch_from_now(inner, preprocessing)
    return model


def _watch_from_now(model: Any, preprocessing: BaseField | Schema) -> None:
    _watches[model] = Watch(preprocessing, preprocessing._make_snapshot())


@pickle_as_public
def _save_attached(model: Any, state_dict: dict[str, Any], prefix: str, metadata: Any) -> None:
    preprocessing, check = getattr(model, STATE_KEY)
    if check and model in _watches and (found := _watches[model].find_changes()):
        warn(
            "The attached preprocessing has been built or loaded again since the model got its "
            f"weights, and is being saved with them:\n{_format_lines(found)}If the weights were "
            "trained on the old ids, load the old preprocessing again; extend_vocab adds tokens "
            "without moving any. If they are meant for the new ids, call attach again."
        )
    elif check:
        _watch_from_now(model, preprocessing)
    content = state_to_bytes(to_saved_state(preprocessing, vectors=False))
    state_dict[prefix + STATE_KEY] = torch.from_numpy(np.frombuffer(content, np.uint8).copy())


@pickle_as_public
def _check_attached(
    model: Any,
    state_dict: dict[str, Any],
    prefix: str,
    metadata: Any,
    strict: bool,
    missing: list[str],
    *_: Any,
) -> None:
    preprocessing, check = getattr(model, STATE_KEY)
    content = state_dict.pop(prefix + STATE_KEY, None)  # torch gives its hooks a copy of the dict
    if check and content is None:
        missing.append(prefix + STATE_KEY)
    elif check:
        _compare(checkpoints.state_from_bytes(content), preprocessing)
        _watch_from_now(model, preprocessing)


def _compare(saved: State, preprocessing: BaseField | Schema) -> None:
    """Refuse weights that were trained on other ids, and warn of other options."""
    attached = preprocessing._to_state(IDS_ONLY)
    if found := differences(saved, attached, allow_growth=True):
        raise StateError(
            "These weights were trained with other preprocessing than is attached to the model:\n"
            f"{_format_lines(found)}Load the one that they were trained with, by "
            f"{type(preprocessing).__name__}.load(checkpoint). {_TAKE_ANYWAY}"
        )
    try:
        preprocessing._check_probes(saved)
    except (StepError, StateError) as error:
        reason = (error.reason or str(error)).rstrip(",.")
        raise type(error)(f"{reason}.", hint=_TAKE_ANYWAY) from None
    if found := list_option_changes(saved, attached, _HARMLESS_OPTIONS):
        warn(
            "These weights were trained with other options than the attached preprocessing has:\n"
            f"{_format_lines(found)}The ids mean the same, so the weights are loaded. For the "
            f"saved options, use {type(preprocessing).__name__}.load(checkpoint)."
        )


def _format_lines(lines: list[str]) -> str:
    return "".join(f"  - {line}\n" for line in lines)
