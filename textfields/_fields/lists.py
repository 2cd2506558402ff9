"""Several texts or pairs a row: choices, passages, sentences."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from .._arrays.outputs import PaddedList, PaddedPair, as_array
from .._arrays.ragged import Array, Ragged, lengths_of, offsets_from, unchecked_ragged
from .._arrays.sides import ITEM_LENGTHS, nest, unnest
from .._serialization.serializable import SaveOptions, construct
from .._serialization.state import State
from .._utils.checks import check_optional_int
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import Entry, register
from .._utils.row_errors import wrong_value
from .base import BaseField
from .changes import keep_attached_ids
from .learning import add_to_tally
from .observation import Observation
from .subword import SubwordField
from .text import Field


@register("ListField")
class ListField(BaseField):
    """Turns several texts or pairs a row into ids of shape `[batch, items, width]`.

    Args:
        field: The `Field` or `SubwordField` that encodes, truncates and pads each item.
            `build_vocab` builds it, and takes its options.
        max_items: Keep only this many items from the start of a row.

    >>> field = ListField(Field())
    >>> field.build_vocab([["a b", "a"]])
    >>> field.process([["a b", "a"], ["b"]]).ids.tolist()
    [[[2, 3], [2, 1]], [[3, 1], [1, 1]]]
    """

    learned = ("field",)
    incidental = ("max_items",)
    is_sequence = True

    max_items: int | None

    def __init__(self, field: Field | SubwordField, max_items: int | None = None) -> None:
        if not isinstance(field, Field | SubwordField):
            raise UsageError(
                f"must be a Field or a SubwordField; got {excerpt(field)}.", option="field"
            )
        if not field.batch_first or getattr(field, "overlap", None) is not None:
            raise UsageError("A ListField's field needs batch_first=True, and no overlap.")
        super().__init__(max_items=check_optional_int("max_items", max_items, 1))
        self._set_learned({"field": field})

    @property
    def field(self) -> Field | SubwordField:
        """The field for each item, which has the vocabulary."""
        return self._field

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

    def replace(self, **options: Any) -> Self:
        return type(self)(**{"field": self.field.replace(), **self._init_options, **options})

    def load_state_dict(self, state_dict: Mapping[str, Any], *, verify: bool = True) -> None:
        loaded = self.__copy__()
        super(ListField, loaded).load_state_dict(state_dict, verify=verify)
        with keep_attached_ids(self, loading=state_dict):
            take_over(self, loaded)

    def tally(self, values: Sequence[Any], into: Any = None) -> Any:
        return add_to_tally(self.field, into, self._flatten(values)[0])

    def learn(self, tally: Any, **options: Any) -> None:
        """Build the field for the items.

        Args:
            tally: The merged tallies of all values.
            **options: The options of that field's `build_vocab`.
        """
        self.field._learn_from(tally, options)

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        items, counts = self._flatten(values)
        return nest(self.field._checked_ragged(items), offsets_from(counts), ITEM_LENGTHS)

    def from_ragged(self, ragged: Ragged) -> PaddedList:
        items, firsts = unnest(ragged, ITEM_LENGTHS)
        padded = self.field.from_ragged(items)
        types = padded.type_ids if isinstance(padded, PaddedPair) else np.zeros_like(padded.ids)
        pad_token = self.field.pad_token
        fill = 0 if pad_token is None else self.field.vocab[pad_token]

        def stack(array: Array, fill: int) -> Array:
            return unchecked_ragged(array, firsts).pad(fill)[0]

        return PaddedList(
            stack(padded.ids, fill),
            np.diff(firsts),
            stack(padded.mask, False),
            stack(padded.lengths, 0),
            stack(types, 0),
        )

    def __repr__(self) -> str:
        limit = "" if self.max_items is None else f", max_items={self.max_items}"
        return f"{type(self).__name__}({self.field!r}{limit})"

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

    def _refuse_if_unbuilt(self) -> None:
        self.field._refuse_if_unbuilt()

    def _needs_data(self) -> bool:
        return self.field._needs_data()

    def _check_learn_options(self, options: Mapping[str, Any]) -> None:
        self.field._check_learn_options(options)

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        self._field: Field | SubwordField = learned["field"]
        self._text_pipeline = self._field._text_pipeline

    def _make_snapshot(self) -> Self:
        twin = self.__copy__()
        twin._set_learned({"field": self.field._make_snapshot()})
        return twin

    def _registry_entries(self) -> list[Entry]:
        return [*super()._registry_entries()[:1], *self.field._registry_entries()]

    def _to_state(self, include: SaveOptions) -> State:
        return dataclasses.replace(super()._to_state(include), probes=[])  # the field has them

    def _check_probes(self, state: State) -> None:
        self.field._check_probes(state.parts["field"])

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        state.expect(cls.learned, [*state.data, *state.arrays, *state.parts])
        return cls(construct(state.parts["field"], verify), **state.options)


def unwrap(field: BaseField) -> BaseField:
    """The field that has the vocabulary: a `ListField`'s inner one, or any other itself."""
    return field.field if isinstance(field, ListField) else field


def take_over(field: BaseField, saved: BaseField) -> None:
    """Give `field` the options and vocabulary of `saved`. An inner field stays the same object."""
    if isinstance(field, ListField) and type(field.field) is type(unwrap(saved)):
        field.field.__dict__ = vars(unwrap(saved))
        saved._set_learned({"field": field.field})
    field.__dict__ = vars(saved)


def _as_list(value: Any) -> Sequence[Any] | None:
    items = value.tolist() if isinstance(value, np.ndarray) else value
    return items if isinstance(items, list | tuple) else None
