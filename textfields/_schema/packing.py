"""`pack`: a view of a cache in which each row holds several documents."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.outputs import PackedRows
from .._arrays.ragged import Array, Ragged, index_runs, offsets_from, unchecked_ragged
from .._fields.base import BaseField
from .._serialization.state import digest, to_json
from .._utils.checks import check_bool, check_int
from .._utils.errors import UsageError, excerpt, listing
from .._utils.pickling import pickle_as_public
from .cached import CacheContents, CachedRows
from .packing_plan import plan_packing

MAX_LENGTH = 2**24
_DIGEST_SAMPLE_TOKENS = 4096
# A packed `Ragged` has a record with these members for each slot of a row, padding included. They
# are inside the values, so that whatever gathers or joins rows keeps the documents apart.
_SLOT = ("packed_value", "packed_position", "packed_document")


def pack(data: CachedRows, length: int, *, keep_whole: bool = True, seed: int = 0) -> CachedRows:
    """Pack the documents of a cache into rows of one length, without copying or losing a token.

    The result is a map-style dataset for a `Loader`, a DataLoader or a Trainer. The schema's
    collator makes `PackedRows` of it or, with `inputs=`, a batch for a transformers model.

    Args:
        data: What `schema.cache` gave for one text or chat output, without pairs or windows.
        length: The number of slots in a row. Those left over are padding.
        keep_whole: Put each document in the fullest row that has room for it, and cut only those
            longer than a row. With False, join all documents and cut every `length` tokens.
        seed: Decides which documents share a row, and the order of the rows.

    >>> from textfields import Field, Schema
    >>> schema, texts = Schema(text=Field()), ["a b c", "d", "e f"]
    >>> schema.build_vocab(texts)
    >>> sorted(schema.process(pack(schema.cache(texts), 4))["text"].position_ids.tolist())
    [[0, 1, 0, 0], [0, 1, 2, 0]]
    """
    packed = _restore_packed(data, length, keep_whole, seed)
    len(packed)  # plan now, so that errors come here and forked workers share the plan
    return packed


@pickle_as_public
def _restore_packed(data: Any, length: Any, keep_whole: Any, seed: Any) -> "PackedCache":
    """Build a packed view. The cache is not opened until rows are needed."""
    if isinstance(data, PackedCache):
        raise UsageError("These rows are packed already. Give pack the cache that they came from.")
    if not isinstance(data, CachedRows):
        raise UsageError(
            f"pack takes a cache, and got {excerpt(data)}. Call pack(schema.cache(rows), length). "
            "To hold some rows out, split them before caching."
        )
    length = check_int("length", length, 1, MAX_LENGTH)
    return PackedCache(data, length, check_bool("keep_whole", keep_whole), check_int("seed", seed))


class PackedCache(CachedRows):
    """What `pack` returns. It pickles as its cache and options, and is planned again from those."""

    def __init__(self, cache: CachedRows, length: int, keep_whole: bool, seed: int) -> None:
        self.cache = cache
        self.options: dict[str, Any] = {"length": length, "keep_whole": keep_whole, "seed": seed}

    def __repr__(self) -> str:
        return f"<{len(self):,} packed rows of {self.options['length']:,} from {self.cache!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_packed, (self.cache, *self.options.values())

    @functools.cached_property
    def _contents(self) -> "PackedContents":
        return PackedContents(self.cache._contents, **self.options)

    def _identity(self) -> str:
        self._contents.check_unchanged()
        documents, source = self._contents.documents, self.cache._identity()
        sample = documents.values[:: len(documents.values) // _DIGEST_SAMPLE_TOKENS + 1]
        sample = self._contents.widen(self._contents.outputs[0], sample)
        return digest(to_json([source, digest(documents.offsets), digest(sample), self.options]))


class PackedContents(CacheContents):
    """A cache's documents, and the plan that puts them in rows."""

    def __init__(self, cache: CacheContents, length: int, keep_whole: bool, seed: int) -> None:
        self.documents, self.length = _get_documents(cache), length
        self.plan = plan_packing(self.documents.offsets, length, keep_whole, seed)
        filled = np.add.reduceat(self.plan.pieces.lengths, self.plan.offsets[:-1], dtype=np.int32)
        state = dataclasses.replace(cache.state, arrays={"lengths": filled[:, None]})
        super().__init__(state, cache.file)

    def lengths_of(self, names: Sequence[str]) -> Array | None:
        stored = super().lengths_of(names)
        return None if stored is None else np.full_like(stored, self.length)

    def gather(self, name: str, indices: Sequence[int]) -> Ragged:
        rows, values = np.asarray(indices, np.int64), self.documents.values
        firsts = self.plan.offsets[rows]
        pieces = self.plan.pieces.take(index_runs(firsts, self.plan.offsets[rows + 1] - firsts))
        edges = np.arange(len(rows) + 1, dtype=np.int64) * self.length
        places = index_runs(edges[:-1], self.state.arrays["lengths"][rows, 0])
        types = (
            np.dtype((self.widen(name, values[:0]).dtype, values.shape[1:])),
            np.int32,
            np.int64,
        )
        slots = np.zeros(edges[-1], list(zip(_SLOT, types, strict=True)))
        value, position, document = (slots[member] for member in _SLOT)
        tokens = index_runs(*pieces)
        value[places] = values[tokens]
        position[places] = tokens - np.repeat(pieces.starts, pieces.lengths)
        document[:] = -1
        owners = np.searchsorted(self.documents.offsets, pieces.starts, "right") - 1
        document[places] = np.repeat(owners, pieces.lengths)
        return unchecked_ragged(slots, edges)

    def read_row(self, name: str, index: int) -> Array:
        if name not in self.state.parts:
            raise KeyError(name)
        pieces = self.plan.pieces.take(np.arange(*self.plan.offsets[index : index + 2]))
        return self.widen(name, self.documents.values[index_runs(*pieces)])


def _get_documents(cache: CacheContents) -> Ragged:
    cache.check_unchanged()
    if cache.has_windows:
        raise UsageError(
            "pack takes whole texts, and this cache has windows. Leave out overlap and max_length: "
            "pack cuts long texts itself."
        )
    parts = cache.state.parts
    if len(parts) != 1:
        raise UsageError(
            f"pack takes a cache of one output, and this one has {listing(parts)}. "
            "Choose one with schema.cache(rows, only=[name])."
        )
    ((name, part),) = parts.items()
    values = part.arrays["values"]
    if name not in cache.state.data["sequences"] or values.dtype.kind not in "iu":
        raise UsageError(f"pack takes a text or a chat, which {excerpt(name)} is not.")
    if values.dtype == np.uint32:  # how pairs hold their type ids
        raise UsageError(
            f"pack takes single texts, and {excerpt(name)} has pairs. Make each pair one text, with "
            'join=" ", or use a ChatField.'
        )
    return unchecked_ragged(values, part.arrays["offsets"])


def is_packed(ragged: Ragged) -> bool:
    """Whether these rows came from `pack`."""
    return ragged.values.dtype.names == _SLOT


def pad_packed(field: BaseField, ragged: Ragged) -> PackedRows:
    """The output for packed rows. The field pads them, as only it can read its values."""
    slots = ragged.values[ragged.values[_SLOT[2]] >= 0]
    values, positions, documents = (slots[member] for member in _SLOT)
    lengths = np.diff(offsets_from(ragged.values[_SLOT[2]] >= 0)[ragged.offsets])
    # One more row, a full one, makes the field pad to the full length. It is then dropped.
    width = ragged.lengths.max(initial=0)
    values = np.concatenate([values, values[:1].repeat(width, axis=0)])
    padded = field.from_ragged(unchecked_ragged(values, offsets_from(np.append(lengths, width))))
    members = set(getattr(padded, "_fields", ()))
    if members - {"loss_mask"} != {"ids", "lengths", "mask"} or padded.ids.ndim != 2:
        raise UsageError(f"pack takes a text or a chat, and this is a {type(field).__name__}.")

    def orient(array: Array) -> Array:
        return array if field._padding_layout.batch_first else np.ascontiguousarray(array.T)

    ids, mask = orient(padded.ids)[:-1], orient(padded.mask)[:-1]
    position_ids, document_ids = np.zeros(mask.shape, np.int64), np.full(mask.shape, -1, np.int64)
    position_ids[mask], document_ids[mask] = positions, documents
    # A document's first token would be predicted from the one before, which is another document's.
    loss_mask = (position_ids > 0) & orient(getattr(padded, "loss_mask", padded.mask))[:-1]
    return PackedRows(
        orient(ids), lengths, *map(orient, (mask, position_ids, document_ids, loss_mask))
    )
