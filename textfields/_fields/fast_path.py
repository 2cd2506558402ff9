"""`Field.process` for the usual options, with the kernel's calls chained directly.

For a small batch, passing from stage to stage takes longer than the stages do. This gives the same
result as they would, and returns None for anything that it does not handle. Do not extend it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._arrays import kernel
from .._arrays.arrangement import Arranger
from .._arrays.outputs import Padded
from .._arrays.ragged import BOOL, INT64, Layout
from .._arrays.tables import Fused
from .._utils.optional import HAS_TORCH, torch

FastPath = Callable[[list[Any], str], Padded | None]


def make_fast_path(
    table: Any, how: Fused, missing: int, needed: int, arranger: Arranger, fill: int, layout: Layout
) -> FastPath:
    """A function from texts and `return_tensors` to their batch, with every argument worked out once."""
    find, frame, pad = table.find, kernel.native.frame, kernel.native.pad
    tokenizer, lower, transforms = how
    most, from_left, before, after = arranger.kernel_arguments()
    needs_arranging = most >= 0 or bool(before or after)
    least, multiple, on_left = (
        layout.min_width,
        layout.pad_to_multiple_of,
        layout.padding_side == "left",
    )
    array = np.ndarray

    def process(texts: list[Any], return_tensors: str) -> Padded | None:
        if (rows := find(texts, tokenizer, lower, transforms, missing, 0, needed)) is None:
            return None
        if needs_arranging:
            rows = frame(rows[0], rows[1], most, from_left, before, after)
        ids, lengths, mask, width = pad(rows[0], rows[1], fill, least, multiple, on_left)
        shape = (len(lengths) // 8, width)
        a, b, c = (
            array(shape, INT64, ids),
            array(shape[0], INT64, lengths),
            array(shape, BOOL, mask),
        )
        if return_tensors == "pt" and HAS_TORCH:
            wrap = torch.from_numpy
            return tuple.__new__(Padded, (wrap(a), wrap(b), wrap(c)))
        return Padded(a, b, c) if return_tensors == "np" else None

    return process
