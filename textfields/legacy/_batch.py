"""The tensors of some examples."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import torch

from .._utils.errors import excerpt, listing
from ._portable import Portable, exported


@exported("data")
class Batch(Portable):
    """An attribute for each field of `dataset`. It unpacks as `(inputs, targets)`.

    A pickle leaves `dataset` out, so that a batch is cheap to send from a worker:

        DataLoader(dataset, 32, collate_fn=functools.partial(Batch, dataset=dataset))
    """

    _transient = ("dataset",)

    def __init__(
        self, data: Sequence[Any] | None = None, dataset: Any = None, device: Any = None
    ) -> None:
        if data is None:
            return
        self._belong(dataset, len(data))
        for name, field in dataset.fields.items():
            if field is not None:
                setattr(self, name, field.process([getattr(x, name) for x in data], device=device))

    @classmethod
    def fromvars(cls, dataset: Any, batch_size: int, train: Any = None, **kwargs: Any) -> Self:
        """A batch of values that are ready, given by name."""
        batch = cls()
        batch._belong(dataset, batch_size)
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
        held = vars(self)
        parts = "".join(f", {n}={_shown(held[n])}" for n in held.get("fields", ()) if n in held)
        return f"<Batch of {held.get('batch_size', 0)}{parts}>"

    def _belong(self, dataset: Any, batch_size: int) -> None:
        self.batch_size = batch_size
        self.dataset = dataset
        self.fields = list(dataset.fields)
        used = {name: field for name, field in dataset.fields.items() if field is not None}
        self.target_fields = [name for name in used if getattr(used[name], "is_target", False)]
        self.input_fields = [name for name in used if name not in self.target_fields]

    def _move(self, device: Any) -> None:
        for name in (*self.input_fields, *self.target_fields):
            setattr(self, name, _moved(getattr(self, name), device))


def _moved(value: Any, device: Any) -> Any:
    if type(value) is tuple:
        return tuple(_moved(item, device) for item in value)
    return value.to(device) if isinstance(value, torch.Tensor) else value


def _shown(value: Any) -> str:
    if type(value) is tuple:
        return f"({', '.join(map(_shown, value))})"
    return f"{value.dtype}{list(value.shape)}" if torch.is_tensor(value) else excerpt(value)
