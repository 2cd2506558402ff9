"""`attach`: saving a field or schema inside a model's state dict."""

import math
import time
from typing import Any, TypeVar, cast

import numpy as np

from .._fields.base import BaseField
from .._fields.changes import Watch
from .._fields.options import defaults_of
from .._fields.pretrained import TRAINING
from .._schema.schema import Schema
from .._serialization import checkpoints
from .._serialization.differences import differences, format_lines, list_option_changes
from .._serialization.serializable import IDS_ONLY, SaveOptions, construct, state_to_bytes
from .._serialization.state import CHECKSUM, State, flatten
from .._serialization.tensorfile import STATE_KEY
from .._utils.errors import StateError, StepError, UsageError, excerpt, warn
from .._utils.optional import require_torch, torch
from .._utils.pickling import pickle_as_public
from .._utils.registry import look_up
from .growth import Growth, count_ids, describe_unresized, find_growth
from .torch_private import register_state_dict_hook, unwrap_compiled

Model = TypeVar("Model", bound="torch.nn.Module")

# Options that do not change what a model is given, once its field has been built.
_HARMLESS_OPTIONS = ("dtype", "pad_to_multiple_of", "shared", *TRAINING)
_REUSE_FACTOR = 100  # so that probes and digests take at most 1% of a training loop's time
_TAKE_ANYWAY = "To take the weights anyway, use attach(..., check=False)."
_WARM_START = (
    "It would fail at the first new id. Make the model again at the new size, attach it, and fill it "
    "with warm_start(model, state_dict)."
)


def attach(model: Model, preprocessing: BaseField | Schema, *, check: bool = True) -> Model:
    """Put a field or schema into `model.state_dict()`, and return the model.

    `Schema.load` then finds it in a checkpoint, and `model.load_state_dict` refuses weights that
    were trained on other ids. While the model exists, building or loading the field again is refused
    if that would move an id. Attaching again replaces what was attached.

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
    setattr(inner, STATE_KEY, _Attachment(preprocessing, check))
    return model


@pickle_as_public
class _Attachment:
    """What a model holds: its preprocessing, and a watch on the ids that its weights are for."""

    def __init__(self, preprocessing: BaseField | Schema, check: bool) -> None:
        self.preprocessing, self.check = preprocessing, check
        self.watch = Watch(preprocessing, preprocessing._make_snapshot(), None if check else ())
        self.watch.guard()
        self.counts = count_ids(preprocessing)
        self._checksum, self._content, self._expiry = b"", b"", 0.0

    def to_bytes(self) -> bytes:
        """The preprocessing as it is saved. An average of weights asks for this at every step.

        Options and vocabularies are always current. Probes and digests of code are reused for a
        moment, so they still describe the code that these weights were trained with.
        """
        if all(entry.built_in for entry in self.preprocessing._registry_entries()):
            return self._describe()
        state = self.preprocessing._to_state(SaveOptions(vectors=False, probes=False))
        checksum, start = flatten(state)[CHECKSUM].tobytes(), time.monotonic()
        if checksum != self._checksum or start > self._expiry:
            self._content, self._checksum = self._describe(), checksum
            self._expiry = start + _REUSE_FACTOR * (time.monotonic() - start)
        return self._content

    def _describe(self) -> bytes:
        return state_to_bytes(self.preprocessing._to_state(SaveOptions(vectors=False)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Attachment, (self.preprocessing, self.check)


def get_attachment(model: Any) -> _Attachment:
    """What `attach` gave to this very module."""
    if isinstance(held := getattr(model, STATE_KEY), tuple):  # in a model that 0.1.0 pickled
        setattr(model, STATE_KEY, held := _Attachment(*held))
    return cast(_Attachment, held)


@pickle_as_public
def _save_attached(model: Any, state_dict: dict[str, Any], prefix: str, metadata: Any) -> None:
    attachment = get_attachment(model)
    if found := attachment.watch.find_changes():
        raise StateError(
            "The attached preprocessing has got other ids than the model's weights are for:\n"
            f"{format_lines(found)}Load the weights that go with it, or the old preprocessing again. "
            "If these weights are meant for the new ids, call attach again."
        )
    attachment.counts = count_ids(attachment.preprocessing) | attachment.counts
    grown = find_growth(attachment.counts, attachment.preprocessing) if attachment.check else []
    if reason := describe_unresized(model, grown):
        warn(reason, hint=_WARM_START)
    state_dict[prefix + STATE_KEY] = torch.from_numpy(
        np.frombuffer(attachment.to_bytes(), np.uint8).copy()
    )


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
    attachment = get_attachment(model)
    content = state_dict.pop(prefix + STATE_KEY, None)  # torch gives its hooks a copy of the dict
    if attachment.check and content is None:
        missing.append(prefix + STATE_KEY)
    elif attachment.check:
        saved = checkpoints.state_from_bytes(content)
        if grown := check_trained_with(saved, model, attachment.preprocessing, _TAKE_ANYWAY):
            for name, weight in model.named_parameters():
                if getattr(state_dict.get(prefix + name), "shape", weight.shape) != weight.shape:
                    raise StateError(
                        f"{grown[0]} since these weights were saved, and {excerpt(name)} has another "
                        "shape.",
                        hint="Load them with warm_start(model, state_dict).",
                    )
        setattr(model, STATE_KEY, _Attachment(attachment.preprocessing, True))


def check_trained_with(
    saved: State, model: Any, preprocessing: BaseField | Schema, way_out: str = ""
) -> list[Growth]:
    """Refuse weights that were trained on other ids or another layout, and warn of other options.

    It gives what has grown since `saved`, and refuses a model that has not grown with it.
    """
    attached = preprocessing._to_state(IDS_ONLY)
    found = differences(saved, attached, allow_growth=True)
    if found := found or list_option_changes(saved, attached, _scrambles_inputs):
        raise StateError(
            "These weights were trained with other preprocessing than is attached to the model:\n"
            f"{format_lines(found)}Load the one that they were trained with, by "
            f"{type(preprocessing).__name__}.load(checkpoint), and add any new words and classes "
            f"with its extend_vocab. {way_out}".rstrip()
        )
    try:
        preprocessing._check_probes(saved)
    except (StepError, StateError) as error:
        reason = (error.reason or str(error)).rstrip(",.")
        raise type(error)(f"{reason}.", hint=way_out) from None
    counts = count_ids(construct(saved, False)) if differences(saved, attached) else {}
    if unresized := describe_unresized(model, grown := find_growth(counts, preprocessing)):
        raise StateError(unresized, hint=_WARM_START)
    if found := list_option_changes(saved, attached, _may_matter):
        warn(
            "These weights were trained with other options than the attached preprocessing has:\n"
            f"{format_lines(found)}The ids mean the same, so the weights are loaded. For the "
            f"saved options, use {type(preprocessing).__name__}.load(checkpoint)."
        )
    return grown


def _scrambles_inputs(option: str, old: State, new: State) -> bool:
    """Whether the model would get its axes or its columns in other places."""
    if (option, new.kind) != ("columns", "Schema"):
        return option == "batch_first"
    before, after = _place_columns(old), _place_columns(new)
    # A column may be renamed, or serve one more output. It may not leave its place for another.
    return any(
        column != before.get(place)
        and column in before.values()
        and all(after.get(at) != column for at in before if before[at] == column)
        for place, column in after.items()
    )


def _place_columns(schema: State) -> dict[tuple[str, int], Any]:
    """The column that each output reads, or each part of its pair."""
    return {
        (name, place): column
        for name, key in schema.options["columns"]
        for place, column in enumerate(key if isinstance(key, list | tuple) else [key])
    }


def _may_matter(option: str, old: State, new: State) -> bool:
    """Whether a text that the model was trained on could now reach it in another form."""
    if option not in ("max_length", "max_items"):
        return option not in _HARMLESS_OPTIONS
    kind: Any = look_up(new.kind, new.version).target
    default = defaults_of(kind.__init__).get(option)
    before, after = (state.options.get(option, default) or math.inf for state in (old, new))
    return bool(after < before)
