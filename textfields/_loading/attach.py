"""`attach`: saving a field or schema inside a model's state dict."""

from typing import Any, TypeVar

import numpy as np

from .._fields.base import BaseField
from .._schema.schema import Schema
from .._serialization import checkpoints
from .._serialization.differences import differences
from .._serialization.serializable import IDS_ONLY, pack, to_saved_state
from .._serialization.tensorfile import PACKED
from .._utils.errors import StateError, UsageError, excerpt
from .._utils.optional import require_torch, torch
from .._utils.pickling import pickle_as_public
from .torch_private import register_state_dict_hook, unwrap_compiled

Model = TypeVar("Model", bound="torch.nn.Module")


def attach(model: Model, preprocessing: BaseField | Schema, *, check: bool = True) -> Model:
    """Put a field or schema into `model.state_dict()`, and return the model.

    `Schema.load` then finds it in a checkpoint, and `model.load_state_dict` refuses weights that
    were trained on other ids. Attaching again replaces what was attached.

    Args:
        model: Any module, compiled or not. It is changed in place.
        preprocessing: The field or schema that makes the model's inputs.
        check: Whether `load_state_dict` compares the saved preprocessing with this one.
    """
    require_torch("attach")
    if not isinstance(model, torch.nn.Module) or not isinstance(preprocessing, BaseField | Schema):
        raise UsageError(
            f"attach takes a model, then a field or schema; "
            f"got {excerpt(model)} and {excerpt(preprocessing)}."
        )
    inner = unwrap_compiled(model)
    if PACKED not in vars(inner):
        register_state_dict_hook(inner, _save_attached)
        inner.register_load_state_dict_pre_hook(_check_attached)
    # Under the entry's own name, since torch.distributed.checkpoint looks up each key as an attribute.
    setattr(inner, PACKED, (preprocessing, check))
    return model


@pickle_as_public
def _save_attached(model: Any, state_dict: dict[str, Any], prefix: str, metadata: Any) -> None:
    preprocessing, _ = getattr(model, PACKED)
    packed = pack(to_saved_state(preprocessing, vectors=False))
    state_dict[prefix + PACKED] = torch.from_numpy(np.frombuffer(packed, np.uint8).copy())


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
    preprocessing, check = getattr(model, PACKED)
    packed = state_dict.pop(prefix + PACKED, None)  # torch gives its hooks a copy of the dict
    if check and packed is None:
        missing.append(prefix + PACKED)
    elif check:
        saved = checkpoints.unpack(packed)
        if found := differences(saved, preprocessing._to_state(IDS_ONLY), allow_growth=True):
            raise StateError(
                "These weights were trained with other preprocessing than is attached to the model:\n"
                + "".join(f"  - {line}\n" for line in found)
                + f"Load the one that they were trained with, by {type(preprocessing).__name__}.load"
                "(checkpoint). To take the weights anyway, use attach(..., check=False)."
            )
