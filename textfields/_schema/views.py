"""Views that choose among encoded rows, or join them. They map indices, and copy nothing."""

from collections.abc import Iterable, Sequence

import numpy as np

from .._arrays.ragged import Array, offsets_from
from .._data.joined import group_indices
from .._utils.errors import UsageError
from .encoded_batch import EncodedBatch
from .encoded_rows import EncodedRows, Indices
from .encoder import Encoder


class Select(EncodedRows):
    """The rows of `parent` at `chosen`, in that order."""

    def __init__(self, parent: EncodedRows, chosen: Array, identity: str | None = None) -> None:
        self._parent, self._chosen, self._identity = parent, chosen, identity
        self.form = parent.form

    def __len__(self) -> int:
        return len(self._chosen)

    def take(self, indices: Indices, names: Iterable[str]) -> EncodedBatch:
        rows = np.asarray(indices, np.int64)
        batch = self._parent.take(self._chosen[rows], names)
        return batch if self.form.has_windows else EncodedBatch(batch.outputs, rows)

    def check(self, encoder: Encoder) -> None:
        self._parent.check(encoder)

    def lengths(self, names: Sequence[str]) -> Array | None:
        lengths = self._parent.lengths(names)
        return None if lengths is None else lengths[self._chosen]

    def identity(self) -> str | None:
        return self._identity


class Concatenate(EncodedRows):
    """The rows of each part in turn.

    With `renumber`, the source rows of windows count through each cache in turn. Parts that were
    selected from one cache have its `Form`, and keep its numbers.
    """

    def __init__(self, parts: Sequence[EncodedRows], renumber: bool = True) -> None:
        forms = [part.form for part in parts]
        if len({form.is_packed for form in forms}) > 1:
            raise UsageError("The data mixes packed rows with others. Pack all of it, or none.")
        self._parts, self.edges = parts, offsets_from(list(map(len, parts)))
        self._first_sources, num_sources = self.edges, None
        if any(form.has_windows for form in forms):
            counts = {id(part.form): part.form.num_sources or len(part) for part in parts}
            firsts = dict(zip(counts, offsets_from([*counts.values()]), strict=False))
            self._first_sources = np.array([firsts[id(form)] for form in forms]) * renumber
            num_sources = sum(counts.values())
        names = [name for name in forms[0].names if all(name in form.names for form in forms)]
        self.form = forms[0]._replace(names=names, num_sources=num_sources)

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def take(self, indices: Indices, names: Iterable[str]) -> EncodedBatch:
        batches, places, none = [], [], np.empty(0, np.int64)
        for number, own_places, own in list(group_indices(self.edges, indices)) or [
            (0, none, none)
        ]:
            batch = self._parts[number].take(own, names)
            batches.append(
                EncodedBatch(batch.outputs, batch.source_rows + self._first_sources[number])
            )
            places.append(own_places)
        if len(batches) == 1:
            return batches[0]
        return EncodedBatch.concatenate(batches).take(np.argsort(np.concatenate(places)))

    def check(self, encoder: Encoder) -> None:
        for part in self._parts:
            part.check(encoder)

    def lengths(self, names: Sequence[str]) -> Array | None:
        found = [known for part in self._parts if (known := part.lengths(names)) is not None]
        return np.concatenate(found) if len(found) == len(self._parts) else None
