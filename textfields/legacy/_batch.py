"""A batch of examples, as tensors."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch

from .._utils.errors import excerpt, listing
from ._portable import Portable, pickle_under


@pickle_under("data")
class Batch(Portable):
    """Has an attribute for each field of `dataset`, and unpacks as `(inputs, targets)`.

    Pickling omits `dataset`, so that a batch is cheap to send from a worker:

        DataLoader(dataset, 32, collate_fn=functools.partial(Batch, dataset=dataset))

    Args:
        data: The examples. With None, the batch is empty.
        dataset: The dataset whose fields process them.
        device: The device of the tensors. None means the CPU.
    """

    _transient = ("dataset",)

    def __init__(
        self, data: Sequence[Any] | None = None, dataset: Any = None, device: Any = None
    ) -> None:
        if data is None:
            return
        self._set_dataset(dataset, len(data))
        for name, field in dataset.fields.items():
            if field is not None:
                setattr(self, name, field.process([getattr(x, name) for x in data], device=device))

    @classmethod
    def fromvars(cls, dataset: Any, batch_size: int, train: Any = None, **kwargs: Any) -> Self:
        """Make a batch from values that are already processed.

        Args:
            dataset: The dataset whose fields the values belong to.
            batch_size: The number of examples.
            train: Ignored.
            **kwargs: The value of each field, by name.
        """
        batch = cls()
        batch._set_dataset(dataset, batch_size)
        vars(batch).update(kwargs)
        return batch

    def __getattr__(self, name: str) -> Any:
        fields = vars(self).get("fields", ())
        raise AttributeError(
            f"The batch has no {excerpt(name)}. Its fields are: {listing(fields)}."
        )

    def __len__(self) -> int:
        return self.batch_size

    def __iter__(self) -> Iterator[Any]:
        for names in (self.input_fields, self.target_fields):
            values = tuple(getattr(self, name) for name in names)
            yield values if len(values) > 1 else values[0] if values else None

    def __repr__(self) -> str:
        attributes = vars(self)
        parts = "".join(
            f", {n}={_describe(attributes[n])}"
            for n in attributes.get("fields", ())
            if n in attributes
        )
        return f"<Batch of {attributes.get('batch_size', 0)}{parts}>"

    def _set_dataset(self, dataset: Any, batch_size: int) -> None:
        self.batch_size = batch_size
        self.dataset = dataset
        self.fields = list(dataset.fields)
        used = {name: field for name, field in dataset.fields.items() if field is not None}
        self.target_fields = [name for name in used if getattr(used[name], "is_target", False)]
        self.input_fields = [name for name in used if name not in self.target_fields]


def move_to(value: Any, device: Any) -> Any:
    """Move a tensor, or a tuple of them, to `device`. Other values are returned as they are."""
    if type(value) is tuple:
        return tuple(move_to(item, device) for item in value)
    return value.to(device) if isinstance(value, torch.Tensor) else value


def _describe(value: Any) -> str:
    if type(value) is tuple:
        return f"({', '.join(map(_describe, value))})"
    return f"{value.dtype}{list(value.shape)}" if torch.is_tensor(value) else excerpt(value)
