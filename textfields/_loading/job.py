"""What a Loader was asked to do, once its options are checked. Sources and workers are given this."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._arrays.ragged import Array
from .._schema.encoder import Encoder
from .plans import Batching, Sizes


class Job(NamedTuple):
    """The user's data, and how it becomes batches."""

    data: Any
    encoder: Encoder
    batching: Batching
    sort_by: Sequence[str] | None
    steps: int | None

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
