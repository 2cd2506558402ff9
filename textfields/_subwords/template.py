"""Cutting ids to length and putting markers around them, for one text or for a pair."""

import itertools
from typing import NamedTuple

import numpy as np

from .._arrays.ragged import Array, Ragged, frame, offsets_from, select, unchecked_ragged

# A pair's row is one array of uint32: the type id in the top eight bits, the token's id below.
_ID_BITS = 24
MAX_TYPE = 255


def with_type(index: int, type_id: int) -> int:
    """An id and its type id as one number."""
    return index | type_id << _ID_BITS


def unpack_types(values: Array) -> tuple[Array, Array]:
    """The ids and the type ids in a pair's values."""
    return values & np.uint32(2**_ID_BITS - 1), values >> np.uint32(_ID_BITS)


class Template(NamedTuple):
    """`before A after`, or `before A between B after` if there are `types`, those of A and B."""

    before: tuple[int, ...] = ()
    between: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    types: tuple[int, ...] = ()

    @property
    def markers(self) -> list[int]:
        """The id of each marker in a row."""
        return [value % 2**_ID_BITS for value in self.before + self.between + self.after]

    def marked(self, bos: int | None, eos: int | None) -> "Template":
        """With bos before the row and eos after each text, wherever there is no marker yet."""
        first, second = self.types or (0, 0)

        def marker(index: int | None, type_id: int) -> tuple[int, ...]:
            return () if index is None else (with_type(index, type_id),)

        return self._replace(
            before=self.before or marker(bos, first),
            between=self.between or marker(eos if self.types else None, first),
            after=self.after or marker(eos, second),
        )

    def apply(self, ragged: Ragged, max_length: int | None, side: str) -> Ragged:
        """Finished rows from the ids of texts, of which a pair has two in a row."""
        if self.types:
            return self._join(ragged, max_length, side)
        if max_length is not None:
            ragged = frame(ragged, max_length - len(self.before) - len(self.after), side)
        for first, last in itertools.zip_longest(reversed(self.before), self.after):
            ragged = frame(ragged, None, side, first, last)
        return ragged

    def _join(self, halves: Ragged, max_length: int | None, side: str) -> Ragged:
        markers, count = self.before + self.between + self.after, len(halves) // 2
        if max_length is not None:
            halves = _longest_first(halves, max_length - len(markers), side)
        types = np.tile(np.array([with_type(0, t) for t in self.types], np.uint32), count)
        values = halves.values.astype(np.uint32) | types.repeat(halves.lengths)
        edges = halves.offsets
        places = np.stack([edges[:-1:2], edges[1::2], edges[2::2]], axis=1)
        places = places.repeat([len(self.before), len(self.between), len(self.after)], axis=1)
        values = np.insert(values, places.ravel(), np.tile(np.array(markers, np.uint32), count))
        return unchecked_ragged(values, offsets_from(np.diff(edges[::2]) + len(markers)))


def _longest_first(halves: Ragged, room: int, side: str) -> Ragged:
    """Cut the longer text of each pair, then both. An odd place goes to the longer, or the second."""
    lengths = halves.lengths
    first, second = lengths[::2], lengths[1::2]
    if (first + second).max(initial=0) <= room:
        return halves
    shorter = np.minimum(np.minimum(first, second), room // 2)
    longer = np.minimum(np.maximum(first, second), room - shorter)
    kept = np.where(first > second, [longer, shorter], [shorter, longer]).T.ravel()
    places = np.arange(len(halves.values))
    if side == "right":
        return select(halves, places < (halves.offsets[:-1] + kept).repeat(lengths))
    return select(halves, places >= (halves.offsets[1:] - kept).repeat(lengths))
