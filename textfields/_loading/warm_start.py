"""`warm_start`: loading old weights into a model whose fields have grown."""

from collections.abc import Mapping, Sequence
from typing import Any

from .._fields.base import BaseField
from .._fields.tags import WordClassField
from .._schema.schema import Schema
from .._serialization.checkpoints import state_from_bytes
from .._serialization.serializable import SaveOptions
from .._serialization.tensorfile import STATE_KEY
from .._utils.errors import StateError, UsageError, excerpt, listing
from .._utils.optional import is_tensor, require_torch, torch
from .attach import Model, check_trained_with, get_attachment
from .growth import Growth
from .torch_private import unwrap_compiled

_EXTRA_STATES = (1, 2)  # a CRF may have a start and an end beside its tags


def warm_start(
    model: Model, state_dict: Mapping[str, Any], *, trained_with: BaseField | Schema | None = None
) -> Model:
    """Load weights from before `extend_vocab` into a model of the new size, and return the model.

    Where a dimension has grown from a field's old number of ids to its new one, the old weights fill
    the leading part, and the rest keeps the model's own values. A moved id, another step, a missing or
    unexpected key, and any other change of shape raise, and leave the model as it was.

        model = warm_start(attach(Classifier(schema), schema), load_file("v1/model.safetensors"))

    Args:
        model: The new model, with the extended field or schema attached. It is changed in place.
        state_dict: The old model's weights. Of tied weights, one is enough.
        trained_with: The old field or schema, for weights that were saved without it attached, as
            in a transformers folder.
    """
    require_torch("warm_start")
    is_model = isinstance(inner := unwrap_compiled(model), torch.nn.Module)
    owners = {n: m for n, m in inner.named_modules() if STATE_KEY in vars(m)} if is_model else {}
    if not owners or not isinstance(state_dict, Mapping):
        raise UsageError(
            "warm_start takes a model that has its field or schema attached, then the old weights.",
            hint="Write warm_start(attach(model, schema), load_file(path)).",
        )
    saved = {str(key).removeprefix("_orig_mod."): value for key, value in state_dict.items()}
    grown = []
    for name, owner in owners.items():
        if (entry := saved.pop(f"{name}.{STATE_KEY}".lstrip("."), None)) is not None:
            state = state_from_bytes(entry)
        elif isinstance(trained_with, BaseField | Schema):
            state = trained_with._to_state(SaveOptions(vectors=False))
        else:
            raise StateError(
                "These weights do not say which ids they were trained on. Their keys are "
                f"{listing(saved, 5)}.",
                hint="Give the model's own state dict. If it was saved with nothing attached, pass "
                "the old field or schema too, as in trained_with=Schema.load(old_path).",
            )
        grown += check_trained_with(state, owner, get_attachment(owner).preprocessing)
    weights = inner.state_dict(keep_vars=True)
    inner.load_state_dict(_fill(weights, saved, grown))
    return model


def _fill(weights: dict[str, Any], saved: Mapping[str, Any], grown: Sequence[Growth]) -> Any:
    """`weights`, with what `saved` has for each in its place. No tensor is changed."""
    ties = {id(weights[key]): key for key in saved if key in weights}
    needed = [key for key in weights if key.rpartition(".")[2] != STATE_KEY]
    sources = {key: key if key in saved else ties.get(id(weights[key])) for key in needed}
    for problem, keys in (
        ("lack", [key for key, source in sources.items() if source is None]),
        ("have, unlike the model,", [key for key in saved if key not in weights]),
    ):
        if keys:
            raise StateError(
                f"The old weights {problem} {listing(keys)}.",
                hint="Make the model as before. To add a layer, give state_dict its new weights, and "
                "to remove one, delete them there.",
            )
    for key, source in sources.items():
        old, new = saved[str(source)], weights[key]
        weights[key] = _grow(key, old, new, grown) if is_tensor(new) else old
    return weights


def _grow(key: str, old: Any, new: Any, grown: Sequence[Growth]) -> Any:
    """`old`, or where the shapes differ, a copy of `new` that starts with it."""
    if not is_tensor(old):
        raise UsageError(f"state_dict must hold tensors; got {excerpt(old)} for {excerpt(key)}.")
    if old.shape == new.shape:
        return old
    changes = [(a, b) for a, b in zip(old.shape, new.shape, strict=False) if a != b]
    allowed = {(growth.old, growth.new) for growth in grown}
    if len(changes) > 1:  # such a square could pass for that of another field
        tags = [growth for growth in grown if isinstance(growth.field, WordClassField)]
        allowed -= {(g.old + extra, g.new + extra) for g in tags for extra in _EXTRA_STATES}
    if old.ndim != new.ndim or not allowed.issuperset(changes):
        raise StateError(
            f"{excerpt(key)} had the shape {tuple(old.shape)}, and has {tuple(new.shape)}, so it is not "
            f"known where its old values belong. {'. '.join(map(str, grown)) or 'No field has grown'}.",
            hint="Make the model as before. If it adds ids of its own, as a CRF may for the start and "
            "the end, put a tensor of the new shape into state_dict.",
        )
    filled = new.detach().clone()
    filled[tuple(map(slice, old.shape))] = old.detach()
    return filled
