"""Keeping every id where another tool let a token have two."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..._utils.errors import listing


def distinct(
    tokens: Sequence[Any], note: Callable[[str], None], in_use: Mapping[Any, Any] | None = None
) -> list[Any]:
    """`tokens`, with a filler at each id that look-ups never gave.

    A token keeps the id that `in_use` has for it, or else its last.
    """
    ids = {token: index for index, token in enumerate(tokens)}
    kept = list(tokens)
    if len(ids) == len(tokens):
        return kept
    for index, token in enumerate(tokens):
        if in_use is not None and in_use.get(token) == index:
            ids[token] = index
    repeated = {}
    for index, token in enumerate(tokens):
        if ids[token] != index:
            repeated[token] = kept[index] = f"<unused id {index}>"
            while kept[index] in ids:
                kept[index] += "'"
    note(
        f"some tokens are listed more than once: {listing(repeated, 5)}. Each keeps the id that "
        "look-ups gave it, and its other ids hold fillers, so no id has moved."
    )
    return kept
