"""`pack`: a view of a cache in which each row holds several documents."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.ragged import Array, Ragged, index_runs, offsets_from, one_per_row, unchecked_ragged
from .._arrays.sides import ITEM_LENGTHS, LOSS_MASK, TYPE_IDS, WORD_LENGTHS
from .._serialization.state import digest, to_json
from .._utils.checks import check_bool, check_int
from .._utils.errors import UsageError, excerpt, listing
from .._utils.pickling import pickle_as_public
from .cached import CachedRows
from .encoded_batch import EncodedBatch
from .encoded_rows import EncodedRows, Form, Indices
from .encoder import Encoder
from .old_layouts import join_sides
from .packed_output import DOCUMENTS, POSITIONS, WIDTH
from .packing_plan import PackingPlan, plan_packing
from .stored import StoredRows
from .user_data import find_encoded

MAX_LENGTH = 2**24
_DIGEST_SAMPLE_TOKENS = 4096


def pack(data: CachedRows, length: int, *, keep_whole: bool = True, seed: int = 0) -> CachedRows:
    """Pack the documents of a cache into rows of one length, without copying or losing a token.

    The result is a map-style dataset for a `Loader`, a DataLoader or a Trainer. The schema's
    collator makes `PackedRows` of it or, with `inputs=`, a batch for a transformers model. It is a
    view, which holds 12 bytes for each document and each row, and is the same in every epoch. A
    piece of a document that was cut counts as a document: it does not see the piece before it.

    Args:
        data: What `schema.cache` gave for one text or chat output, without pairs or windows.
        length: The number of slots in a row. Those left over are padding. The field's `min_width`
            and `pad_to_multiple_of` must allow this width.
        keep_whole: Put each document in the fullest row that has room for it, and cut only those
            longer than a row. With False, join all documents and cut every `length` tokens.
            A completion is never cut, nor is a chat unless it has `train_on="all"`.
        seed: Decides which documents share a row, and the order of the rows.

    >>> from textfields import Field, Schema
    >>> schema, texts = Schema(text=Field()), ["a b c", "d", "e f"]
    >>> schema.build_vocab(texts)
    >>> sorted(schema.process(pack(schema.cache(texts), 4))["text"].position_ids.tolist())
    [[0, 1, 0, 0], [0, 1, 2, 0]]
    """
    packed = _restore_packed(data, length, keep_whole, seed)
    len(packed)  # plan now, so that errors come here and forked workers share the plan
    cast(Pack, packed._encoded).check_new()
    return packed


@pickle_as_public
def _restore_packed(data: Any, length: Any, keep_whole: Any, seed: Any) -> CachedRows:
    """Build a packed view. The cache is not opened until rows are needed."""
    if isinstance(stored := find_encoded(data), Pack):
        raise UsageError("These rows are packed already. Give pack the cache that they came from.")
    if not isinstance(stored, StoredRows):
        raise UsageError(
            f"pack takes a cache, and got {excerpt(data)}. Call pack(schema.cache(rows), length). "
            "To hold some rows out, split them before caching."
        )
    length = check_int("length", length, 1, MAX_LENGTH)
    options = length, check_bool("keep_whole", keep_whole), check_int("seed", seed)
    return PackedCache(Pack(stored, *options))


class PackedCache(CachedRows):
    """What `pack` returns. It pickles as its cache and options, and is planned again from those."""

    _encoded: "Pack"

    def __repr__(self) -> str:
        view = self._encoded
        return f"<{len(self):,} packed rows of {view.length:,} from {CachedRows(view.stored)!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore_packed, (CachedRows(self._encoded.stored), *self._encoded.options.values())

    def _measure(self) -> Array:
        pieces, offsets = self._encoded.plan
        filled: Array = np.add.reduceat(pieces.lengths, offsets[:-1], dtype=np.int32)
        return filled[:, None]


class Pack(EncodedRows):
    """The documents of a cache, and the plan that puts them in rows of `length` slots."""

    _is_new = False  # what comes out of a pickle keeps working, even if `pack` would now refuse it

    def __init__(self, stored: StoredRows, length: int, keep_whole: bool, seed: int) -> None:
        self.stored, self.length = stored, length
        self.options: dict[str, Any] = {"length": length, "keep_whole": keep_whole, "seed": seed}

    def __reduce__(self) -> tuple[Any, ...]:
        return Pack, (self.stored, *self.options.values()), {"_is_new": self._is_new}

    @functools.cached_property
    def form(self) -> Form:  # type: ignore[override]
        return _check_documents(self.stored)._replace(is_packed=True, num_sources=None)

    @functools.cached_property
    def plan(self) -> PackingPlan:
        """Which tokens go in which row."""
        return plan_packing(self.stored.columns[self.form.names[0]].offsets, **self.options)

    def __len__(self) -> int:
        return len(self.plan.offsets) - 1

    def take(self, indices: Indices, names: Iterable[str]) -> EncodedBatch:
        rows, (name,) = np.asarray(indices, np.int64), self.form.names
        firsts = self.plan.offsets[rows]
        counts = self.plan.offsets[rows + 1] - firsts
        pieces = self.plan.pieces.take(index_runs(firsts, counts))
        tokens, offsets = index_runs(*pieces), offsets_from(pieces.lengths)[offsets_from(counts)]
        ragged = self._read_tokens(tokens, offsets)
        owners = np.searchsorted(self.stored.columns[name].offsets, pieces.starts, "right") - 1
        ragged.sides = {
            **ragged.sides,
            POSITIONS: unchecked_ragged(tokens - np.repeat(pieces.starts, pieces.lengths), offsets),
            DOCUMENTS: unchecked_ragged(np.repeat(owners, pieces.lengths), offsets),
            WIDTH: one_per_row(np.full(len(rows), self.length)),
        }
        return EncodedBatch({name: ragged}, rows)

    def check(self, encoder: Encoder) -> None:
        self.stored.check(encoder)
        for output in encoder.outputs.values() if self._is_new else ():
            if (width := int(output.layout.widths(np.array(self.length)))) != self.length:
                raise UsageError(
                    f"Rows that are packed to {self.length:,} would be padded to {width:,} by the "
                    f"field's pad_to_multiple_of or min_width. Pack with length={width}."
                )

    def check_new(self) -> None:
        """Refuse to cut a chat, whose later pieces would be answers without their question."""
        self._is_new, column = True, self.stored.columns[self.form.names[0]]
        if (mask := column.sides.get(LOSS_MASK)) is None:
            return
        longest, keep_whole = int(column.lengths.max(initial=0)), self.options["keep_whole"]
        if (keep_whole and longest <= self.length) or mask.values.all():
            return
        fix = (
            f"Pack with length={longest} or more, or give max_length={self.length} to the ChatField, "
            "or to the field inside the CompletionField"
        )
        cause = (
            f"Row {int(column.lengths.argmax()):,} has {longest:,} tokens, so length={self.length}"
        )
        raise UsageError(
            f"{cause if keep_whole else 'keep_whole=False'} would cut a chat or a completion, and "
            f"train on an answer without its question. {fix if keep_whole else 'Leave it out'}. To "
            'learn every token, which allows cuts, give a ChatField train_on="all", or in place of a '
            'CompletionField use the field inside it, with join="" and an eos_token.'
        )

    def lengths(self, names: Sequence[str]) -> Array | None:
        return np.full((len(self), len(names)), self.length, np.int32)

    def identity(self) -> str:
        source, documents = self.stored.identity(), self.stored.columns[self.form.names[0]]
        count = len(documents.values)
        tokens = np.arange(0, count, count // _DIGEST_SAMPLE_TOKENS + 1)
        sample = join_sides(self._read_tokens(tokens, offsets_from([len(tokens)])))
        return digest(to_json([source, digest(documents.offsets), digest(sample), self.options]))

    def _read_tokens(self, tokens: Array, offsets: Array) -> Ragged:
        """Rows made of these tokens, counted through all the documents, with their sides."""
        (name,) = self.form.names
        part, documents = self.stored.read_state().parts[name], self.stored.columns[name]
        sides = {n: unchecked_ragged(s.values[tokens], offsets) for n, s in documents.sides.items()}
        ragged = unchecked_ragged(documents.values[tokens], offsets, sides)
        return self.stored.restore(name, part, ragged)


def _check_documents(stored: StoredRows) -> Form:
    """A cache's form, if it has one output that can be packed."""
    if stored.form.has_windows and not any(LOSS_MASK in c.sides for c in stored.columns.values()):
        raise UsageError(
            "pack takes whole texts, and this cache has windows. Leave out overlap and max_length: "
            "pack cuts long texts itself."
        )
    if len(stored.form.names) != 1:
        raise UsageError(
            f"pack takes a cache of one output, and this one has {listing(stored.form.names)}. "
            "Choose one with schema.cache(rows, only=[name])."
        )
    column = stored.columns[name := stored.form.names[0]]
    if TYPE_IDS in column.sides or column.values.dtype == np.uint32:  # as old caches hold pairs
        raise UsageError(
            f"pack takes single texts, and {excerpt(name)} has pairs. Make each pair one text, with "
            'join=" ", or use a ChatField.'
        )
    is_flat = all(side.offsets is column.offsets for side in column.sides.values())
    is_flat &= column.sides.keys().isdisjoint([ITEM_LENGTHS, WORD_LENGTHS])
    if not is_flat or name not in stored.form.sequences or column.values.dtype.kind not in "iu":
        raise UsageError(f"pack takes a text or a chat, which {excerpt(name)} is not.")
    return stored.form
