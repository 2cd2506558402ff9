"""Rows that are encoded already: `Ragged` in a memory-mapped file."""

import contextlib
import functools
import itertools
import json
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np

from .._arrays.ragged import (
    Array,
    Ragged,
    gather,
    offsets_fit,
    one_per_row,
    unchecked_ragged,
)
from .._arrays.strings import from_bytes
from .._data.rows import Rows
from .._serialization import checkpoints, tensorfile
from .._serialization.serializable import state_to_bytes, with_file_context
from .._serialization.state import CACHE, CHECKSUM, SPEC, State, damaged, digest, to_json, unflatten
from .._utils.errors import StateError, UsageError, excerpt, listing, printable
from .._utils.pickling import pickle_as_public
from .encoded_batch import EncodedBatch

AS_JSON = "+json"  # ends the signature of a column of Python objects
SOURCE_ROWS = "textfields.row"  # with windows, this extra output has the source row of each
CODE = "code"  # in a cache's data, the digest of the users' code that made it
NARROW = "narrow"  # in the data of an output whose int32 values are stored as uint16
_MAX_EMPTY_SHAPE = 2**20  # an empty array takes no bytes, whatever its shape, until it is padded


class MappedFile:
    """The file that a cache is mapped from. Writing into it changes the ids, or crashes a reader."""

    def __init__(self, path: str, status: os.stat_result, flat: Mapping[str, Array]) -> None:
        self._path, self._status, self._flat = path, status, flat
        self._checksum = flat[CHECKSUM].tobytes()

    def check(self) -> None:
        """Refuse a file whose bytes have changed. One that was only touched passes."""
        try:
            now, before = os.stat(self._path), self._status
        except OSError:
            return  # a map outlives its file, also when another is renamed into its place
        if now.st_ino != before.st_ino or now.st_dev != before.st_dev:
            return
        if now.st_size == before.st_size and self._flat[CHECKSUM].tobytes() == self._checksum:
            if now.st_ctime_ns == before.st_ctime_ns and now.st_mtime_ns == before.st_mtime_ns:
                return
            with contextlib.suppress(StateError):
                unflatten(self._flat)
                self._status = now
                return
        raise _rewritten_error(self._path)


def _rewritten_error(path: object) -> StateError:
    return StateError(f"The cache {printable(path)} has been rewritten. Call schema.cache again.")


class CacheContents:
    """Everything that a cache holds. Other modules read it through `CachedRows._contents`."""

    def __init__(self, state: State, file: MappedFile | None = None) -> None:
        self.state, self.file = state, file

    def check_unchanged(self) -> None:
        """Refuse a file that has been written into. Call this before reading from the arrays."""
        if self.file is not None:
            self.file.check()

    @property
    def has_windows(self) -> bool:
        """Whether the cache's items are windows of the rows that it was made from."""
        return SOURCE_ROWS in self.state.parts

    @property
    def outputs(self) -> list[str]:
        """The names of the cached outputs."""
        return [name for name in self.state.parts if name != SOURCE_ROWS]

    def lengths_of(self, names: Sequence[str]) -> Array | None:
        """The rows' lengths in these outputs, if they were stored."""
        self.check_unchanged()
        lengths, held = self.state.arrays["lengths"], self.state.data["sequences"]
        if not set(names) <= set(held):
            return None
        return lengths.take([held.index(name) for name in names], axis=1)  # a copy, safe to keep

    def check_made_by(self, signatures: Mapping[str, str]) -> None:
        """Refuse a schema that would encode the rows differently, or a file that has changed."""
        self.check_unchanged()
        for name, signature in signatures.items():
            if not name and name not in self.state.parts:
                raise UsageError("A cache goes with the schema that made it, not with one field.")
            if name not in self.state.parts:
                raise UsageError(f"The cache has no {excerpt(name)}. Leave it out with only=[...].")
            if self.state.parts[name].data["signature"] != signature:
                raise StateError(
                    f"{excerpt(name)} was cached with another vocabulary, column or options than this "
                    "schema has. Call cache again with this schema."
                )

    def widen(self, name: str, values: Array) -> Array:
        """Some of an output's stored values, with the dtype that its field gave them."""
        return values.astype(np.int32) if NARROW in self.state.parts[name].data else values

    def read_row(self, name: str, index: int) -> Array:
        """One output's values in one row."""
        return self.gather(name, [index]).values

    def take(self, names: Iterable[str], indices: Sequence[int]) -> EncodedBatch:
        """These outputs of the rows at `indices`."""
        rows = self.gather(SOURCE_ROWS, indices).values if self.has_windows else indices
        return EncodedBatch({n: self.gather(n, indices) for n in names}, np.asarray(rows, np.int64))

    def gather(self, name: str, indices: Sequence[int]) -> Ragged:
        """One output of the rows at `indices`."""
        part = self.state.parts[name]
        whole = unchecked_ragged(part.arrays["values"], part.arrays["offsets"])
        ragged = gather(whole, np.asarray(indices, np.int64))
        ragged.values = self.widen(name, ragged.values)
        if not str(part.data["signature"]).endswith(AS_JSON):
            return ragged
        try:
            values = [json.loads(from_bytes(ragged[row].tobytes())) for row in range(len(ragged))]
        except (ValueError, RecursionError) as error:
            raise damaged(f"{excerpt(name)} holds something other than JSON") from error
        return one_per_row(np.fromiter(values, object, len(values)))


@pickle_as_public
class CachedRows(Rows):
    """The map-style dataset that `Schema.cache` gives. It pickles as its path, if it has one.

    Give it to a `Loader`, or to a DataLoader with the same schema's collator.

    Args:
        state: The encoded rows. Only `Schema.cache` makes these.
        path: The file that they are mapped from, if any.
        checksum: That file's checksum, to notice if it is replaced.
        file: What notices if it is written into.
    """

    def __init__(
        self,
        state: State,
        path: str | None = None,
        checksum: str = "",
        file: MappedFile | None = None,
    ) -> None:
        vars(self)["_contents"] = CacheContents(_check_cache(state), file)
        self._path, self._checksum = path, checksum

    @functools.cached_property
    def lengths(self) -> Array:
        """Each row's length with special tokens: `[rows]`, or `[rows, columns]` for several sequences."""
        self._contents.check_unchanged()
        lengths = self._contents.state.arrays["lengths"].copy()
        lengths.flags.writeable = False
        return lengths[:, 0] if lengths.shape[1] == 1 else lengths

    def __len__(self) -> int:
        return len(self._contents.state.arrays["lengths"])

    def __repr__(self) -> str:
        return f"<CachedRows: {len(self):,} rows of {listing(self._contents.outputs)}>"

    def __getstate__(self) -> dict[str, Any]:
        if self._path is None:
            return {"content": state_to_bytes(self._contents.state)}
        return {"path": self._path, "checksum": self._checksum}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self._path, self._checksum = state.get("path"), state.get("checksum", "")
        if self._path is None:
            CachedRows.__init__(self, checkpoints.state_from_bytes(state["content"]))

    @functools.cached_property
    def _contents(self) -> CacheContents:
        """After unpickling, the file is opened again when it is first needed."""
        reopened = open_cache(str(self._path), verify=False)
        if reopened.__getstate__()["checksum"] != self._checksum:
            raise _rewritten_error(self._path)
        return reopened._contents

    def _fetch(self, indices: Sequence[int]) -> list[Any]:
        return [CachedRow(self, index) for index in indices]

    def _identity(self) -> str | None:
        return self._contents.state.data.get("source")


def open_cache(path: str, *, verify: bool) -> CachedRows:
    """Map a cache file. `verify` also reads all of it, to check the checksums."""
    with open(path, "rb") as file:
        return map_cache(file, verify=verify)


def map_cache(file: BinaryIO, *, verify: bool) -> CachedRows:
    """`open_cache`, for a file that is open already."""
    path, status = os.path.abspath(file.name), os.fstat(file.fileno())
    with with_file_context(file.name):
        flat = tensorfile.map_arrays(file)
        state = unflatten(flat, check_arrays=verify)
        return CachedRows(state, path, identify_cache(flat), MappedFile(path, status, flat))


def identify_cache(flat: Mapping[str, Array]) -> str:
    """A cache's checksum, without the digest of the code: ranks may differ in that, and agree on ids."""
    spec = json.loads(from_bytes(flat[SPEC].tobytes()))
    spec["object"].get("data", {}).pop(CODE, None)
    return digest(to_json(spec))


class CachedRow(Mapping[str, Array]):
    """One row of a cache: each output's ids, unpadded."""

    __slots__ = ("cache", "index")

    def __init__(self, cache: CachedRows, index: int) -> None:
        self.cache = cache
        self.index = index

    def __getitem__(self, name: str) -> Array:
        self.cache._contents.check_unchanged()
        return self.cache._contents.read_row(name, self.index)

    def __iter__(self) -> Iterator[str]:
        return iter(self.cache._contents.outputs)

    def __len__(self) -> int:
        return len(self.cache._contents.outputs)

    def __eq__(self, other: object) -> bool:
        same_names = isinstance(other, Mapping) and self.keys() == other.keys()
        return same_names and all(np.array_equal(self[name], other[name]) for name in self)  # type: ignore[index]

    def __repr__(self) -> str:
        return repr(dict(self))


def gather_cached(rows: Sequence[Any], signatures: Mapping[str, str]) -> EncodedBatch:
    """The outputs that `signatures` names, for rows out of one or more caches."""
    if not all(isinstance(row, CachedRow) for row in rows):
        raise UsageError("A batch mixes cached rows with raw ones. Cache all the data, or none.")
    runs = []
    for _, same in itertools.groupby(rows, lambda row: id(row.cache)):
        run = list(same)
        run[0].cache._contents.check_made_by(signatures)
        runs.append((run[0].cache, [row.index for row in run]))
    if len({type(cache) for cache, _ in runs}) > 1:
        raise UsageError("A batch mixes packed rows with others. Pack all the data, or none.")
    return EncodedBatch.concatenate([cache._contents.take(signatures, at) for cache, at in runs])


def _check_cache(state: State) -> State:
    if state.kind != CACHE:
        raise StateError(f"This is a saved {excerpt(state.kind)}, not a cache.")
    lengths, sequences = state.arrays.get("lengths"), state.data.get("sequences")
    if lengths is None or not isinstance(sequences, list) or lengths.shape[1:] != (len(sequences),):
        raise damaged("its lengths do not fit its columns")
    if not all(isinstance(name, str) for name in sequences):
        raise damaged("its columns' names are not text")
    if not isinstance(state.data.get("source"), str | None):
        raise damaged("the digest of its source is not text")
    if lengths.dtype != np.int32 or lengths.min(initial=0) < 0:
        raise damaged("its lengths are not lengths")
    for name, part in state.parts.items():
        if part.arrays.keys() != {"values", "offsets"} or "signature" not in part.data:
            raise damaged(f"{excerpt(name)} is not a cached column")
        values, offsets = part.arrays["values"], part.arrays["offsets"]
        if (
            not values.ndim
            or not offsets_fit(offsets, len(values))
            or len(offsets) != len(lengths) + 1
        ):
            raise damaged(f"the offsets of {excerpt(name)} do not fit its values")
        if NARROW in part.data and values.dtype != np.uint16:
            raise damaged(f"{excerpt(name)} is marked as narrow, and is {values.dtype}")
        if not values.size and math.prod(filter(None, values.shape)) > _MAX_EMPTY_SHAPE:
            raise damaged(f"{excerpt(name)} is empty, yet claims the shape {values.shape}")
    return state
