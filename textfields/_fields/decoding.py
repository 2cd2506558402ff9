"""Checking and trimming ids that come back from a model, a cache or the command line."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .._arrays.outputs import as_array
from .._arrays.ragged import Ragged
from .._utils.errors import DataError, UsageError, excerpt
from .._vocab.vocab import check_ids
from .predictions import IGNORE


def check_json_ids(value: Any) -> list[int]:
    """A row of ids that the command line read."""
    if not isinstance(value, list) or not set(map(type, value)) <= {int}:
        raise DataError(f"expected a list of ids, such as [4, 2]; got {excerpt(value)}.")
    return value


def check_cached_ids(ragged: Ragged, least: int, size: int) -> None:
    """Refuse values that are not ids from `least` to `size`. A cache file may have been altered."""
    ids = ragged.values
    is_line = ids.ndim == 1 and ids.dtype.kind == "i"
    if not is_line or (ids.size and not least <= ids.min() <= ids.max() < size):
        raise DataError(
            f"{excerpt(ids)} are not this field's ids. If they are cached, cache again."
        )


def split_id_rows(ids: Any, mask: Any, batch_first: bool) -> tuple[list[Any], bool]:
    """The unmasked ids of each row that `decode` was given, and whether they were a batch."""
    if hasattr(ids, "_fields"):
        ids, mask = ids.ids, ids.mask if mask is None else mask
    if isinstance(ids, list | tuple) and ids and np.ndim(as_array(ids[0])) == 1 and mask is None:
        return list(ids), True
    array = as_array(ids)
    keep = np.ones(array.shape, bool) if mask is None else as_array(mask).astype(bool)
    if array.ndim not in (1, 2) or keep.shape != array.shape:
        raise UsageError(
            f"decode takes one row of ids or a batch of them, and a mask of the same shape; got "
            f"{excerpt(ids)} of shape {array.shape}.",
            hint="For scores, take argmax first.",
        )
    if array.ndim == 1:
        return [array[keep]], False
    if not batch_first:
        array, keep = array.T, keep.T
    return [row[kept] for row, kept in zip(array, keep, strict=True)], True


def decode_texts(
    ids: Any, batch_first: bool, size: int, decode_row: Callable[[list[int]], str]
) -> str | list[str]:
    """The text of one row of ids below `size`, or of each row of a batch. It skips -100."""
    rows, is_batch = split_id_rows(ids, None, batch_first)
    listed = (row.tolist() if hasattr(row, "tolist") else row for row in rows)
    texts = [decode_row(check_ids([i for i in row if i != IGNORE], size)) for row in listed]
    return texts if is_batch else texts[0]


def strip_special_tokens(
    ids: list[int],
    pad: int | None,
    bos: int | None,
    eos: int | None,
    pads_first: bool,
    stop_at_eos: bool,
) -> list[int]:
    """The ids without padding, bos and eos. With `stop_at_eos`, only those before the first eos."""
    start = 0
    # A prompt is padded on the left, whatever the field's own side, and must not end at its padding.
    while (pads_first or pad == eos) and start < len(ids) and ids[start] == pad:
        start += 1
    if ids[start : start + 2] == [eos, bos] and eos != bos:  # as BART generates
        start += 1
    if ids[start : start + 1] == [bos]:  # it may be the same token as eos
        start += 1
    stops = stop_at_eos and eos is not None and eos in ids[start:]
    end = ids.index(cast(int, eos), start) if stops else len(ids)
    return [index for index in ids[start:end] if index not in (pad, bos, eos)]
