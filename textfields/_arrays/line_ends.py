"""The search for line ends, on which every index is built."""

import numpy as np
from numpy.typing import NDArray

from . import kernel


def line_ends(block: bytes) -> NDArray[np.int64]:
    """The offset just past each LF in `block`: `[2, 3]` for `b"a\\n\\nb"`."""
    if kernel.ENABLED:
        return np.frombuffer(kernel.native.line_ends(block), np.int64)
    ends = np.flatnonzero(np.frombuffer(block, np.uint8) == 10).astype(np.int64, copy=False)
    ends += 1
    return ends
