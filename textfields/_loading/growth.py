"""Which fields have got more ids, and whether a model has grown with them."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._fields.changes import name_fields
from .._fields.classes import ClassField
from .._fields.wrapper import unwrap
from .._utils.errors import UsageError, excerpt
from .._utils.optional import torch


class Growth(NamedTuple):
    """A field that had `old` ids, and has `new`."""

    name: str
    field: Any
    old: int
    new: int

    def __str__(self) -> str:
        subject = f"The field {excerpt(self.name)}" if self.name else "The field"
        return f"{subject} has grown from {self.old:,} to {self.new:,} ids"


def count_ids(preprocessing: Any) -> dict[str, int]:
    """The number of tokens or classes of each field that has some."""
    counts = {}
    for name, outer in name_fields(preprocessing).items():
        with contextlib.suppress(UsageError):  # it is not built yet
            field = unwrap(outer)
            classes = field.classes if isinstance(field, ClassField) else None
            counts[name] = len(classes or ()) or getattr(field, "num_ids", 0)
    return {name: count for name, count in counts.items() if count}


def find_growth(before: Mapping[str, int], preprocessing: Any) -> list[Growth]:
    """The fields that have more ids now than `count_ids` gave before."""
    fields, now = name_fields(preprocessing), count_ids(preprocessing)
    return [Growth(n, fields[n], old, now[n]) for n, old in before.items() if now.get(n, 0) > old]


def describe_unresized(model: Any, grown: Iterable[Growth]) -> str | None:
    """Say which layer still has a row for each of a field's old ids, where none has for the new.

    A model need not use a field, and a hidden size may equal any count. So for tokens only embeddings
    are looked at, and the old size alone proves nothing.
    """
    for growth in grown:
        embeddings = (torch.nn.Embedding, torch.nn.EmbeddingBag)
        kinds = torch.nn.Module if isinstance(growth.field, ClassField) else embeddings
        layers = {
            getattr(module, "num_embeddings", None) or len(weight): name or type(module).__name__
            for name, module in model.named_modules()
            for weight in module.parameters(recurse=False)
            if isinstance(module, kinds) and not torch.nn.parameter.is_lazy(weight) and weight.ndim
        }
        if growth.old in layers and growth.new not in layers:
            return f"{growth}, and the layer {excerpt(layers[growth.old])} still has the old size."
    return None
