"""What a Loader was asked to do, once its options are checked. Sources and workers are given this."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.ragged import Array
from .._arrays.sides import ITEM_LENGTHS
from .._fields.lists import ListField
from .._fields.wrapper import unwrap
from .._schema.encoded_batch import EncodedBatch
from .._schema.encoder import Encoder
from .plans import Batching, Sizes


class Job(NamedTuple):
    """The user's data, and how it becomes batches."""

    data: Any
    encoder: Encoder
    batching: Batching
    sort_by: Sequence[str] | None
    steps: int | None

    @property
    def lists(self) -> list[str]:
        """The outputs whose share of `max_tokens` depends on both their items and their widths."""
        names = self.encoder.sequences if self.batching.max_tokens else []
        return [name for name in names if isinstance(self.encoder.fields[name], ListField)]

    def measure(self, encoded: EncodedBatch) -> Array:
        """Each row's lengths, and then the shape of each of its `lists`, as `Sizes` has them."""
        lengths = self.encoder.lengths(encoded)
        for name in self.lists:
            items = np.maximum(encoded.outputs[name].sides[ITEM_LENGTHS].lengths, 1)
            cells = lengths[:, self.encoder.sequences.index(name)]
            widths = unwrap(self.encoder.fields[name])._padding_layout.widths(cells // items)
            lengths = np.column_stack([lengths, items, widths]).astype(np.int32)
        return lengths

    def make_measured_sizes(self, measured: Array) -> Sizes:
        """The sizes for what `measure` gave. Lists that all have as many items need no shapes."""
        names = self.encoder.sequences
        sizes, items = self.make_sizes(measured[:, : len(names)]), measured[:, len(names) :: 2]
        if (items == items[:1]).all() and sizes.lengths.all():
            return sizes
        return Sizes(measured, sizes.sort_by, sizes.layouts, [*map(names.index, self.lists)])

    def make_sizes(self, lengths: Array) -> Sizes:
        """Match columns of lengths to outputs: all sequences, or those of `sort_by`, or the first few."""
        names, sort_by = self.encoder.sequences, self.sort_by
        if sort_by is not None and lengths.shape[1] != len(names):
            names = list(sort_by)
        names = names[: lengths.shape[1]]
        columns = (
            range(lengths.shape[1])
            if sort_by is None
            else [names.index(n) for n in sort_by if n in names]
        )
        return Sizes(lengths, columns, [self.encoder.outputs[n].layout for n in names])
