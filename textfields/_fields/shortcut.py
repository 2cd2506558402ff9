"""`Field.process` for the usual options, with the kernel's calls chained and nothing between them.

A small batch spends more time passing from stage to stage than in them. The result is that of the
stages, which take over for whatever this declines.
"""

from typing import Any

import numpy as np

from .._base import kernel
from .._base.optional import HAS_TORCH, torch
from .._base.outputs import Padded
from .._base.ragged import BOOL, INT64, Layout, framing_for_kernel


class Shortcut:
    """The arguments of each call, worked out once."""

    def __init__(
        self,
        find: Any,
        look_up: tuple[Any, ...],
        framing: tuple[Any, ...],
        fill: int,
        layout: Layout,
    ) -> None:
        self.find, self.look_up = find, look_up
        max_length, _, bos, eos = framing
        self.framing = (
            None if (max_length, bos, eos) == (None, None, None) else framing_for_kernel(*framing)
        )
        self.padding = (
            fill,
            layout.min_width,
            layout.pad_to_multiple_of,
            layout.padding_side == "left",
        )

    def __call__(self, texts: list[Any], return_tensors: str) -> Padded | None:
        if not (return_tensors == "np" or (return_tensors == "pt" and HAS_TORCH)):
            return None
        if (rows := self.find(texts, *self.look_up)) is None:
            return None
        if self.framing:
            rows = kernel.native.frame(*rows + self.framing)
        ids, lengths, mask, width = kernel.native.pad(*rows + self.padding)
        shape = (len(lengths) // 8, width)
        a, b, c = (
            np.ndarray(shape, INT64, ids),
            np.ndarray(shape[0], INT64, lengths),
            np.ndarray(shape, BOOL, mask),
        )
        if return_tensors == "np":
            return Padded(a, b, c)
        wrap = torch.from_numpy
        return tuple.__new__(Padded, (wrap(a), wrap(b), wrap(c)))
