"""Fields that have a text field inside, which holds their vocabulary and pads for them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from .._serialization.serializable import SaveOptions, construct
from .._serialization.state import State
from .._utils.errors import UsageError, excerpt
from .._utils.registry import Entry
from .base import BaseField
from .changes import keep_attached_ids
from .learning import add_to_tally
from .subword import SubwordField
from .text import Field


class Wrapper(BaseField):
    """Builds, copies and saves the `Field` or `SubwordField` inside it."""

    learned: ClassVar[tuple[str, ...]] = ("field",)
    is_sequence = True

    def __init__(self, field: Field | SubwordField, **options: Any) -> None:
        if not isinstance(field, Field | SubwordField):
            raise UsageError(
                f"must be a Field or a SubwordField; got {excerpt(field)}.", option="field"
            )
        if not field.batch_first or field.overlap is not None:
            raise UsageError(
                f"A {type(self).__name__}'s field needs batch_first=True, and no overlap."
            )
        super().__init__(**options)
        self._set_learned({"field": field})

    @property
    def field(self) -> Field | SubwordField:
        """The field inside, which has the vocabulary."""
        return self._field

    def replace(self, **options: Any) -> Self:
        return type(self)(**{"field": self.field.replace(), **self._init_options, **options})

    def load_state_dict(self, state_dict: Mapping[str, Any], *, verify: bool = True) -> None:
        loaded = self.__copy__()
        super(Wrapper, loaded).load_state_dict(state_dict, verify=verify)
        with keep_attached_ids(self, loading=state_dict):
            take_over(self, loaded)

    def tally(self, values: Sequence[Any], into: Any = None) -> Any:
        """Count what the field inside needs, for `learn`.

        Args:
            values: One chunk of the raw values.
            into: An earlier tally to add to, if any.
        """
        return add_to_tally(self.field, into, self._list_texts(values))

    def learn(self, tally: Any, **options: Any) -> None:
        """Build the field inside.

        Args:
            tally: The merged tallies of all values.
            **options: The options of that field's `build_vocab`.
        """
        self.field._learn_from(tally, options)

    def __repr__(self) -> str:
        options = (f", {n}={value}" for n, value in self._init_options.items() if value is not None)
        return f"{type(self).__name__}({self.field!r}{''.join(options)})"

    def _list_texts(self, values: Sequence[Any]) -> list[Any]:
        """The values of the field inside that are in `values`."""
        raise NotImplementedError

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
        self._check_code(state)

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        state.expect(cls.learned, [*state.data, *state.arrays, *state.parts])
        self = cls(construct(state.parts["field"], verify), **state.options)
        if verify:
            self._check_code(state)
        return self


def unwrap(field: BaseField) -> BaseField:
    """The field that has the vocabulary: a wrapper's inner one, or any other itself."""
    return field.field if isinstance(field, Wrapper) else field


def take_over(field: BaseField, saved: BaseField) -> None:
    """Give `field` the options and vocabulary of `saved`. An inner field stays the same object."""
    if isinstance(field, Wrapper) and type(field.field) is type(unwrap(saved)):
        field.field.__dict__ = vars(unwrap(saved))
        saved._set_learned({"field": field.field})
    field.__dict__ = vars(saved)
