"""From whatever a user gives as data to `EncodedRows`.

Only this module asks whether data is a stream, several datasets, cached or raw. How raw rows are read
out of a list or a table is up to `_data`.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._data.adapters import DatasetRows, as_rows, check_collection, is_indexable, iterate
from .._data.columns import fetch_stored_columns
from .._data.reader import Subset
from .._utils.errors import UsageError, excerpt
from .._utils.optional import torch
from .._utils.row_errors import Where, in_batch
from .cached import CachedRow, CachedRows
from .encoded_batch import EncodedBatch
from .encoded_rows import EncodedRows, Form, Indices
from .encoder import Encoder
from .views import Concatenate, Select


def list_shards(data: Any) -> list[Any] | None:
    """Return the shards of an iterable dataset, or None if `data` is map-style."""
    if isinstance(data, torch.utils.data.ChainDataset):
        return list(data.datasets)
    if isinstance(data, list | tuple) and data and _is_iterable_dataset(data[0]):
        return list(data)
    if not callable(data):
        check_collection(data, "Loader")
    return None if is_indexable(data) else [data]


def _is_iterable_dataset(data: Any) -> bool:
    if is_indexable(data) or isinstance(data, set | frozenset):
        return False
    return callable(data) or hasattr(data, "__iter__")


def are_datasets(data: object) -> bool:
    """Whether `data` is a list of map-style datasets, and not of rows."""
    return isinstance(data, list | tuple) and all(
        is_indexable(item) and not isinstance(item, str | bytes | Mapping | tuple) for item in data
    )


def as_encoded(data: Any, encoder: Encoder) -> EncodedRows:
    """A map-style dataset as encoded rows: a view of its caches, or its raw rows with `encoder`."""
    found = find_encoded(data)
    return LiveRows(data, encoder) if found is None else found


def find_encoded(data: Any) -> EncodedRows | None:
    """The rows that `data` holds encoded already, or None if they are raw.

    A subclass of `Subset` or `ConcatDataset` may change its rows, so it is read as any dataset is.
    """
    if (kind := type(data)) in (list, tuple):
        return _join_cached_rows(data) if CachedRow in map(type, data) else None
    datasets = sys.modules.get("torch.utils.data")
    if isinstance(data, CachedRows):
        return data._encoded
    if isinstance(data, DatasetRows):
        return find_encoded(data.data)
    if kind is Subset and (whole := find_encoded(data.whole)) is not None:
        return Select(whole, data.list_chosen(), data._identity())
    if datasets and kind is datasets.Subset and (whole := find_encoded(data.dataset)) is not None:
        return Select(whole, _check_indices(data.indices, len(whole)))
    if datasets and kind is datasets.ConcatDataset:
        parts = [part for part in map(find_encoded, data.datasets) if part is not None]
        return Concatenate(parts) if len(parts) == len(data.datasets) else None
    return None


def _join_cached_rows(rows: Sequence[Any]) -> EncodedRows:
    """Single rows out of one or more caches. A window keeps the source row that it has there."""
    if set(map(type, rows)) != {CachedRow}:
        raise UsageError("A batch mixes cached rows with raw ones. Cache all the data, or none.")
    caches = {id(row.cache): row.cache._encoded for row in rows}
    chosen = np.array([row.index for row in rows], np.int64)
    whole = rows[0].cache._encoded
    if len(caches) > 1:
        whole = Concatenate(list(caches.values()), renumber=False)
        firsts = dict(zip(caches, whole.edges.tolist(), strict=False))
        chosen += [firsts[id(row.cache)] for row in rows]
    selected = Select(whole, chosen)
    selected.is_sampled = True
    return selected


def _check_indices(indices: Any, size: int) -> Any:
    chosen = np.asarray(indices)
    if chosen.size and (
        chosen.dtype.kind not in "iu" or chosen.min() < -size or chosen.max() >= size
    ):
        raise UsageError(
            f"A Subset's indices must be among its {size:,} rows; got {excerpt(indices)}."
        )
    return chosen.astype(np.int64) % max(size, 1)


class LiveRows(EncodedRows):
    """Raw rows, which are read and encoded each time that they are taken.

    If a field makes several rows of one, as windows do, `take` gives them all.
    """

    def __init__(self, data: Any, encoder: Encoder) -> None:
        self.data, self.rows, self.encoder = data, as_rows(data, "Loader"), encoder
        self.form = Form(list(encoder.outputs), encoder.sequences)
        self.is_sampled = self.rows._is_in_memory

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Indices, names: Iterable[str]) -> EncodedBatch:
        rows, encoder = self.rows, self.encoder
        wanted = indices.tolist() if isinstance(indices, np.ndarray) else indices

        def where(place: int) -> str:
            return rows._where(wanted[place])

        if encoder.wanted and (columns := fetch_stored_columns(rows, wanted, encoder.wanted)):
            return encoder.encode_columns(columns, where).renumber(indices)
        return encode_list(encoder, rows._fetch(wanted), where, indices)

    def identity(self) -> str | None:
        return self.rows._identity()

    def where(self, source_row: int) -> str:
        return self.rows._where(source_row)


def encode_list(
    encoder: Encoder, rows: list[Any], where: Where, numbers: Indices | None = None
) -> EncodedBatch:
    """Encode rows that have been fetched, raw or cached. `numbers` are their source rows."""
    if (cached := find_encoded(rows)) is not None:
        cached.check(encoder)
        batch = cached.take(np.arange(len(rows)), encoder.outputs)
        numbers = None if cached.form.has_windows else numbers
    else:
        batch = encoder.encode(rows, where)
    return batch if numbers is None else batch.renumber(numbers)


def process(
    encoder: Encoder, rows: Iterable[Any], return_tensors: str = "pt", one_each: bool = False
) -> Any:
    """The batch for some rows. With `one_each`, none of them may become several."""
    if type(rows) is not list:
        found = find_encoded(rows)
        rows = list(iterate(rows if found is None else CachedRows(found), "process"))
    encoded = encode_list(encoder, rows, in_batch(rows))
    if one_each and len(encoded) > len(rows):
        raise UsageError(
            f"These {len(rows):,} raw rows become {len(encoded):,}, and a Trainer would drop some of "
            "them when it evaluates or predicts.",
            hint="Give it schema.cache(rows). In a loop of your own, use a Loader, or make the "
            "collator with check=False.",
        )
    return encoder.collate(encoded, return_tensors)
