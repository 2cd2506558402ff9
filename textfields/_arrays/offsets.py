"""Character offsets of tokens, for a batch of texts at a time."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from .ragged import Array, lengths_of, offsets_from

# No character after U+3000 is white space, so the last entry stands for all of them.
_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])


def to_offsets(rows: Iterable[Iterable[tuple[int, int]]]) -> Array:
    """Each row's (start, end) pairs, end to end, as `[tokens, 2]`."""
    numbers = itertools.chain.from_iterable(itertools.chain.from_iterable(rows))
    return np.fromiter(numbers, np.int64).reshape(-1, 2)


def strip_spaces(texts: Sequence[str], offsets: Array, counts: Array) -> Array:
    """Narrow offsets to leave out surrounding spaces. `counts` says how many each text has.

    A token that is only spaces becomes empty, at its end.
    """
    visible, starts = _find_visible(texts)
    base = starts.repeat(counts)
    start, end = offsets.T + base
    first, stop = visible.searchsorted(start), visible.searchsorted(end)
    visible = np.append(visible, 0)  # for the tokens that hold no visible character
    stripped = np.where(first < stop, [visible[first], visible[stop - 1] + 1], end)
    narrowed: Array = (stripped - base).T
    return narrowed


def place_in_order(texts: Sequence[str], rows: Sequence[Sequence[str]]) -> Array | None:
    """The offsets of tokens that are exactly each text's characters but for spaces; else None.

    Such tokens can lie in only one place, which their lengths give, so nothing is searched for.
    """
    if list(map("".join, rows)) != ["".join(text.split()) for text in texts]:
        return None
    sizes = lengths_of(list(itertools.chain.from_iterable(rows)))
    if not sizes.all():
        return None
    (visible, starts), edges = _find_visible(texts), offsets_from(sizes)
    offsets = np.stack([visible[edges[:-1]], visible[edges[1:] - 1] + 1], axis=1)
    placed: Array = offsets - starts.repeat(lengths_of(rows))[:, None]
    return placed if (np.diff(placed).ravel() == sizes).all() else None


def _find_visible(texts: Sequence[str]) -> tuple[Array, Array]:
    """In the texts end to end, the index of each character that is no space, and of each text."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    visible = np.flatnonzero(~_IS_SPACE.take(codes, mode="clip"))
    return visible, offsets_from(lengths_of(texts))[:-1]
