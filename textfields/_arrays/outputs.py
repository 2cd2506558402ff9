"""The outputs of fields, and how they become tensors, leave a worker and move to a device."""

import functools
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from types import GeneratorType
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from .._utils.checks import check_choice
from .._utils.optional import HAS_TORCH, is_tensor, require_torch, torch
from .._utils.pickling import pickle_as_public

T = TypeVar("T")
Tensor: TypeAlias = "torch.Tensor | np.ndarray[Any, Any]"  # whichever `return_tensors` asks for

# Sharing a tensor's memory with another process has a fixed cost, about that of copying this much.
_COPIED_BYTES = 256 * 1024


def _map(change: Callable[[Any, str], Any], output: Any, name: str = "") -> Any:
    """`output` with `change(member, its name)` in place of each member."""
    if isinstance(output, Batch):
        changed = Batch({key: _map(change, value) for key, value in output.items()})
        changed.indices = output.indices
        return changed
    if isinstance(output, tuple) and hasattr(output, "_fields"):
        return type(output)(
            *[_map(change, *pair) for pair in zip(output, output._fields, strict=True)]
        )
    if type(output) is tuple:
        return tuple(_map(change, member) for member in output)
    if type(output) is dict:
        return {key: _map(change, member, key) for key, member in output.items()}
    return change(output, name)


def _to(self: T, device: Any, non_blocking: bool = False) -> T:
    """Give a copy on `device`. Lengths stay on the CPU, where `pack_padded_sequence` wants them.

    Args:
        device: A `torch.device`, or its name.
        non_blocking: As in `torch.Tensor.to`.
    """
    require_torch("Moving to a device")
    target = device if isinstance(device, torch.device) else torch.device(device)

    def move(member: Any, name: str) -> Any:
        stays = not is_tensor(member) or str(name).endswith("lengths")
        return member if stays else member.to(target, non_blocking=non_blocking)

    return _map(move, self)  # type: ignore[no-any-return]


def as_tensors(output: Any, return_tensors: str = "pt") -> Any:
    """A NumPy output in the form asked for. Tensors share the arrays' memory."""
    if return_tensors == "pt" and HAS_TORCH:  # the common cases, at speed
        if type(output) is Padded:
            return tuple.__new__(Padded, map(torch.from_numpy, output))
        if type(output) is np.ndarray:
            return torch.from_numpy(output)
    if check_choice("return_tensors", return_tensors, ("pt", "np")) == "np":
        return output
    require_torch("Returning tensors", 'pass return_tensors="np"')
    return _map(lambda x, _: torch.from_numpy(x) if isinstance(x, np.ndarray) else x, output)


def as_array(values: Any) -> np.ndarray[Any, Any]:
    """A tensor from any device, or anything like an array, as a NumPy array."""
    if is_tensor(values):
        values = values.detach().cpu()
        return (values.float() if values.dtype == torch.bfloat16 else values).numpy()  # type: ignore[no-any-return]
    return np.asarray(values)


class _Copied:
    """A small tensor on its way to another process, where it unpickles as a tensor."""

    def __init__(self, array: np.ndarray[Any, Any]) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return _tensor_from, (self.array.tobytes(), self.array.dtype.str, self.array.shape)


def _tensor_from(content: bytes, dtype: str, shape: tuple[int, ...]) -> Any:
    return torch.from_numpy(np.frombuffer(content, dtype).reshape(shape).copy())


def _by_copy(member: Any, _: str) -> Any:
    if is_tensor(member) and member.nbytes <= _COPIED_BYTES:
        try:
            return _Copied(member.numpy())
        except (TypeError, RuntimeError):  # on a GPU, with a gradient, or of a dtype NumPy lacks
            pass
    return member


def _reduce_between_processes(output: Any) -> tuple[Any, ...]:
    light = _map(_by_copy, output)
    return light.__reduce__() if isinstance(light, Batch) else (type(light), tuple(light))


def _accept_generators(kind: Any) -> None:
    """Let `kind(generator)` work, since that is how transformers' Trainer rebuilds a tuple."""
    original = kind.__new__

    @functools.wraps(original)
    def new(cls: Any, *members: Any, **named: Any) -> Any:
        if len(members) == 1 and not named and isinstance(members[0], GeneratorType):
            members = tuple(members[0])
        return original(cls, *members, **named)

    kind.__new__ = staticmethod(new)


def _output(kind: type[T]) -> type[T]:
    """Let a class of output leave workers cheaply, and load with `torch.load`."""
    cast(Any, kind).to.__doc__ = _to.__doc__
    if issubclass(kind, tuple):
        _accept_generators(kind)
    ForkingPickler.register(kind, _reduce_between_processes)
    return pickle_as_public(kind)


@_output
class Padded(NamedTuple):
    """`ids` in a rectangle. `mask` is True on real tokens; `lengths` counts special tokens too."""

    ids: Any
    lengths: Any
    mask: Any

    def to(self, device: Any, non_blocking: bool = False) -> "Padded":
        return _to(self, device, non_blocking)


@_output
class PaddedPair(NamedTuple):
    """Pairs of texts in a rectangle. `ids`, `lengths` and `mask` are as in `Padded`.

    `type_ids` tells the two texts apart; padding has 0.
    """

    ids: Any
    lengths: Any
    mask: Any
    type_ids: Any

    def to(self, device: Any, non_blocking: bool = False) -> "PaddedPair":
        return _to(self, device, non_blocking)


@_output
class PaddedChat(NamedTuple):
    """Conversations in a rectangle. `ids`, `lengths` and `mask` are as in `Padded`.

    `loss_mask` is True on the tokens to learn.
    """

    ids: Any
    lengths: Any
    mask: Any
    loss_mask: Any

    def to(self, device: Any, non_blocking: bool = False) -> "PaddedChat":
        return _to(self, device, non_blocking)


@_output
class PackedRows(NamedTuple):
    """Rows of several documents each, from `pack`. `ids`, `lengths` and `mask` are as in `Padded`.

    `position_ids` restart in each document, and are 0 on padding. `document_ids` are rows of the
    cache, and -1 on padding. `loss_mask` is True on tokens to predict, never on a document's first.
    """

    ids: Any
    lengths: Any
    mask: Any
    position_ids: Any
    document_ids: Any
    loss_mask: Any

    def to(self, device: Any, non_blocking: bool = False) -> "PackedRows":
        return _to(self, device, non_blocking)


@_output
class PaddedChars(NamedTuple):
    """The `ids` of characters, as `[batch, words, chars]`.

    `lengths` and `mask` are those of the words, and `char_lengths` counts each word's characters.
    """

    ids: Any
    lengths: Any
    mask: Any
    char_lengths: Any

    def to(self, device: Any, non_blocking: bool = False) -> "PaddedChars":
        return _to(self, device, non_blocking)


@_output
class PaddedList(NamedTuple):
    """Several texts a row. `ids`, `mask` and `type_ids` are `[batch, items, width]`.

    `lengths` counts each row's items, and `item_lengths` each item's tokens.
    """

    ids: Any
    lengths: Any
    mask: Any
    item_lengths: Any
    type_ids: Any

    def to(self, device: Any, non_blocking: bool = False) -> "PaddedList":
        return _to(self, device, non_blocking)


@_output
class PaddedArray(NamedTuple):
    """Arrays, as `values` padded along their first dimension. `lengths` and `mask` are along that too."""

    values: Any
    lengths: Any
    mask: Any

    def to(self, device: Any, non_blocking: bool = False) -> "PaddedArray":
        return _to(self, device, non_blocking)


@_output
class Bag(NamedTuple):
    """All rows' `ids` end to end, and the `offsets` where rows start: for `nn.EmbeddingBag`."""

    ids: Any
    offsets: Any

    def to(self, device: Any, non_blocking: bool = False) -> "Bag":
        return _to(self, device, non_blocking)


@_output
class WeightedBag(NamedTuple):
    """A `Bag`'s `ids` and `offsets`, with `weights` for the ids: for `nn.EmbeddingBag(mode="sum")`."""

    ids: Any
    offsets: Any
    weights: Any

    def to(self, device: Any, non_blocking: bool = False) -> "WeightedBag":
        return _to(self, device, non_blocking)


@_output
class Alignment(NamedTuple):
    """Where each token came from, laid out as the batch's ids are.

    `offsets` has each token's `[start, end)` in the raw text, in code points and without surrounding
    spaces, and `word_ids` the number of its word. Special tokens and padding have `(0, 0)` and -1.
    `rows` has the source row of each output row.
    """

    offsets: Any
    word_ids: Any
    rows: Any

    def to(self, device: Any, non_blocking: bool = False) -> "Alignment":
        return _to(self, device, non_blocking)


@pickle_as_public
class Span(NamedTuple):
    """An entity or an answer: `text` is the characters from `start` up to `end` of the raw text.

    An answer has no `label`. `score` is a probability, or None if the prediction was not logits.
    """

    start: int
    end: int
    label: str | None
    text: str
    score: float | None = None


@_output
class Batch(dict[str, Any]):
    """Outputs by name. `indices` has the source rows, if a Loader made the batch or it has windows.

    It is a pytree, so `tree_map`, `torch.export` and `fully_shard` reach its tensors. `fully_shard`
    may rebuild it without `indices`, so read those outside `forward`.
    """

    indices: list[int] | None = None

    def to(self, device: Any, non_blocking: bool = False) -> "Batch":
        return _to(self, device, non_blocking)

    def pin_memory(self) -> "Batch":
        """A copy in pinned memory."""
        return cast(Batch, _map(lambda x, _: x.pin_memory() if is_tensor(x) else x, self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Batch, (dict(self),), {"indices": self.indices}
