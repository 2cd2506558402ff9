"""Several texts or pairs a row: choices, passages, sentences."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.outputs import PaddedList, PaddedPair, as_array
from .._arrays.ragged import Array, Ragged, lengths_of, offsets_from, unchecked_ragged
from .._arrays.sides import ITEM_LENGTHS, nest, unnest
from .._utils.checks import check_optional_int
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .._utils.row_errors import wrong_value
from .draft import Draft, Drafts, Part
from .observation import Observation
from .subword import SubwordField
from .text import Field
from .wrapper import Wrapper

_MAX_PADDING = 2**26  # cells in one batch


@register("ListField")
class ListField(Wrapper, Drafts):
    """Turns several texts or pairs a row into ids of shape `[batch, items, width]`.

    A `Loader` takes a row's length to be its number of items times its longest item.

    Args:
        field: The `Field` or `SubwordField` that encodes, truncates and pads each item.
            `build_vocab` builds it, and takes its options.
        max_items: Keep only this many items from the start of a row.

    >>> field = ListField(Field())
    >>> field.build_vocab([["a b", "a"]])
    >>> field.process([["a b", "a"], ["b"]]).ids.tolist()
    [[[2, 3], [2, 1]], [[3, 1], [1, 1]]]
    """

    incidental = ("max_items",)

    max_items: int | None

    def __init__(self, field: Field | SubwordField, max_items: int | None = None) -> None:
        super().__init__(field, max_items=check_optional_int("max_items", max_items, 1))

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> PaddedList:
        """Turn a batch of lists of texts into padded ids.

        Args:
            values: A list of the field's values for each row. For pairs, `(text, list of texts)`
                pairs the first with each of the others, such as a question with its choices.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(PaddedList, super().process(values, return_tensors=return_tensors))

    def decode(self, output: PaddedList) -> list[list[str]]:
        """Turn a batch back into a list of texts for each row.

        Args:
            output: What `process` gave. For single items' ids, use `field.decode`.
        """
        if not isinstance(output, PaddedList):
            raise UsageError(f"decode takes the PaddedList of process; got {excerpt(output)}.")
        rows = zip(*map(as_array, (output.ids, output.mask, output.lengths)), strict=True)
        return [
            [str(self.field.decode(ids[item][mask[item]])) for item in range(count)]
            for ids, mask, count in rows
        ]

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        items, counts = self._flatten(values)
        return nest(self.field._checked_ragged(items), offsets_from(counts), ITEM_LENGTHS)

    def from_ragged(self, ragged: Ragged) -> PaddedList:
        items, firsts = unnest(ragged, ITEM_LENGTHS)
        counts, longest = np.diff(firsts), int(items.lengths.max(initial=0))
        most = int(counts.max(initial=1))
        if len(counts) * most * longest - len(items.values) > _MAX_PADDING:
            raise DataError(
                f"{len(counts):,} row(s) of up to {most:,} items of up to {longest:,} tokens need more "
                f"than {_MAX_PADDING:,} cells of padding, the limit.",
                hint="Give the ListField max_items=, or its field max_length=.",
            )
        if (fill := self.field.pad_id) is None and (counts < most).any():
            raise DataError("These rows need padding, and pad_token is None. Give the field one.")
        padded = self.field.from_ragged(items)
        types = padded.type_ids if isinstance(padded, PaddedPair) else np.zeros_like(padded.ids)

        def stack(array: Array, fill: int) -> Array:
            return unchecked_ragged(array, firsts).pad(fill)[0]

        return PaddedList(
            stack(padded.ids, fill or 0),
            counts,
            stack(padded.mask, False),
            stack(padded.lengths, 0),
            stack(types, 0),
        )

    def _list_texts(self, values: Sequence[Any]) -> list[Any]:
        return self._flatten(values)[0]

    @property
    def _can_draft(self) -> bool:
        return isinstance(self.field, Field)

    def _make_draft(self, values: Sequence[Any], tally: Any, leader: LeaderResult | None) -> Draft:
        return Draft(
            nest(tally.numbered.pop(), offsets_from(self._flatten(values)[1]), ITEM_LENGTHS)
        )

    def _make_finisher(self, tally: Any) -> Callable[[Draft], Part]:
        finish_items = cast(Field, self.field)._make_finisher(tally)

        def finish(draft: Draft) -> Part:
            items, firsts = unnest(draft.ids, ITEM_LENGTHS)
            return nest(finish_items(Draft(items))[0], firsts, ITEM_LENGTHS), None

        return finish

    def _flatten(self, values: Sequence[Any]) -> tuple[list[Any], Array]:
        """All rows' items end to end, and how many each row has."""
        rows = [self._list_items(value)[: self.max_items] for value in values]
        return list(itertools.chain.from_iterable(rows)), lengths_of(rows)

    def _list_items(self, value: Any) -> Sequence[Any]:
        items = _as_list(value)
        if items is None:
            raise wrong_value(value, "a list of texts", "For one text a row, use the field alone.")
        takes_pairs = isinstance(self.field, SubwordField) and self.field.pairs
        starts_with_text = takes_pairs and len(items) == 2 and _as_list(items[0]) is None
        seconds = _as_list(items[1]) if starts_with_text else None
        return items if seconds is None else [(items[0], second) for second in seconds]

    def _output_lengths(self, ragged: Ragged) -> Array:
        """The size of each row's rectangle, since that is what takes memory."""
        items, firsts = unnest(ragged, ITEM_LENGTHS)
        counts, longest = np.diff(firsts), np.zeros(len(ragged), np.int64)
        np.maximum.at(longest, np.repeat(np.arange(len(ragged)), counts), items.lengths)
        sizes: Array = counts * self.field._padding_layout.widths(longest)
        return sizes

    def rows_to_json(self, ragged: Ragged) -> list[Any]:
        items, firsts = unnest(ragged, ITEM_LENGTHS)
        listed = self.field.rows_to_json(items)
        return [listed[start:end] for start, end in itertools.pairwise(firsts.tolist())]

    def row_from_json(self, value: Any) -> list[Any]:
        if not isinstance(value, list):
            raise DataError(f"expected a list of ids for each item; got {excerpt(value)}.")
        return list(map(self.field.row_from_json, value))

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        found = self.field._observe_values(self._flatten(values)[0])
        return dataclasses.replace(found, units=("items", "tokens"), fills_missing=False)


def _as_list(value: Any) -> Sequence[Any] | None:
    items = value.tolist() if isinstance(value, np.ndarray) else value
    return items if isinstance(items, list | tuple) else None
