"""Between id sequences and `Padded`, for every field that gives one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._arrays.outputs import as_array
from .._arrays.ragged import Ragged
from .._data.chunks import iterate
from .._utils.errors import DataError, UsageError, excerpt
from .._vocab.vocab import check_ids


def id_sequences(sequences: Iterable[Any], size: int) -> Ragged:
    """Sequences of ids, each checked to be below `size`."""
    return Ragged.from_rows([check_ids(row, size) for row in iterate(sequences, "pad")], np.int32)


def check_id_line(ragged: Ragged, least: int, size: int) -> None:
    """Refuse values that are unfit to index with. They may have been in a cache file."""
    ids = ragged.values
    is_line = ids.ndim == 1 and ids.dtype.kind == "i"
    if not is_line or (ids.size and not least <= ids.min() <= ids.max() < size):
        raise DataError(
            f"{excerpt(ids)} are not this field's ids. If they are cached, cache again."
        )


def id_rows(ids: Any, mask: Any, batch_first: bool) -> tuple[list[Any], bool]:
    """The rows of whatever `decode` was given, less what is masked, and whether it was a batch."""
    if hasattr(ids, "_fields"):
        ids, mask = ids.ids, ids.mask if mask is None else mask
    if isinstance(ids, list | tuple) and ids and np.ndim(as_array(ids[0])) == 1 and mask is None:
        return list(ids), True
    array = as_array(ids)
    keep = np.ones(array.shape, bool) if mask is None else as_array(mask).astype(bool)
    if array.ndim not in (1, 2) or keep.shape != array.shape:
        raise UsageError(
            f"decode takes one row of ids or a batch of them, and a mask of the same shape; got "
            f"{excerpt(ids)} of shape {array.shape}. For scores, take argmax first."
        )
    if array.ndim == 1:
        return [array[keep]], False
    if not batch_first:
        array, keep = array.T, keep.T
    return [row[kept] for row, kept in zip(array, keep, strict=True)], True


def between_markers(
    ids: list[int], pad: int | None, bos: int | None, eos: int | None, pads_first: bool
) -> list[int]:
    """The ids before the first eos, without padding and bos."""
    start = 0
    while pads_first and start < len(ids) and ids[start] == pad:
        start += 1
    if ids[start : start + 1] == [bos]:  # it may be the same token as eos
        start += 1
    end = ids.index(eos, start) if eos is not None and eos in ids[start:] else len(ids)
    return [index for index in ids[start:end] if index != pad and index != bos]
