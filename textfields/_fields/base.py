"""What every kind of field shares: learning from values, and turning them into batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, ClassVar, cast

from .._arrays.outputs import as_tensors
from .._arrays.ragged import Array, Layout, Ragged, to_lists
from .._data.adapters import iterate
from .._serialization.serializable import Serializable
from .._utils.errors import DataError, StateError, UsageError
from .._utils.registry import entry_of
from .._utils.row_errors import with_row_context
from .changes import keep_attached_ids
from .collator import Collator
from .learning import Learns, learns, tally_all
from .options import check_layout, defaults_of
from .splitter import splits_rows
from .state import UNCHECKED_CODE, SavedField, finish_checks
from .torchtext_options import check_options


class BaseField(SavedField):
    """The base of all fields. Subclass it to make a new kind of field.

    Subclasses implement `to_ragged` (raw values to ids) and `from_ragged` (ids to a padded batch),
    and are registered with `register`. Saving, caching and batching then work without further code.
    The rest is optional. One that learns from data adds `tally` and `learn`, and lists the
    attributes that `learn` sets in `learned`. One that truncates adds `measure_lengths`, for the report.

    Tallies of chunks are merged by their `update` method, and further arguments of `learn` are
    options of `build_vocab`. What is learned must be JSON values, NumPy arrays or a `Vocab`; a
    field without `learn` may set it itself. A subclass may also define:

    - `incidental`: the names of options and attributes that the fingerprint leaves out.
    - `run_probes()`: its results on some fixed values, as JSON. Loading refuses other results.
    - `measure_lengths(values)`: each value's length before truncation, and the limit or None.
    - `from_pretrained`: a class method that the command line's config calls, with a name and the
      options.

    Its private attributes can have any name that `dir(BaseField)` does not list.

    Args:
        **options: Every option of the subclass's `__init__`. They become read-only attributes,
            and are saved.
    """

    is_sequence = False
    """Whether rows have lengths for a Loader to bucket on and budget for."""

    _padding_layout = Layout()
    _is_scalar: ClassVar[bool] = False  # a row is one value, not a list of them

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """Convert raw values to one row of numbers each.

        Args:
            values: A batch of raw values. Raise on a bad one; the caller finds its row.
        """
        raise NotImplementedError(f"{type(self).__name__} must define to_ragged.")

    def from_ragged(self, ragged: Ragged) -> Any:
        """Convert rows of numbers to a batch's output: a NumPy array, or a named tuple of them.

        Args:
            ragged: Rows that `to_ragged` gave, now or when they were cached.
        """
        raise NotImplementedError(f"{type(self).__name__} must define from_ragged.")

    def declare_padding(
        self,
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
        batch_first: bool = True,
    ) -> Layout:
        """Say in `__init__` how `from_ragged` pads, so that a Loader's budgets count the padding.

        It checks the options, and gives the `layout` to pass to `Ragged.pad`.

        Args:
            min_width: Every batch has at least this width.
            pad_to_multiple_of: The width of a batch is a multiple of this.
            padding_side: Where padding goes: "right" or "left".
            batch_first: Batches are `[batch, time]`, or with False `[time, batch]`.
        """
        self._padding_layout = check_layout(
            min_width, pad_to_multiple_of, padding_side, batch_first
        )
        return self._padding_layout

    def rows_to_json(self, ragged: Ragged) -> list[Any]:
        """Give what `textfields encode` writes for each row. By default, its values and any sides.

        Args:
            ragged: Rows that `to_ragged` gave.
        """
        if ragged.sides:
            rows = zip(*map(to_lists, (ragged, *ragged.sides.values())), strict=True)
            return [dict(zip(("ids", *ragged.sides), row, strict=True)) for row in rows]
        return list(ragged.values.tolist()) if self._is_scalar else to_lists(ragged)

    def row_from_json(self, value: Any) -> Any:
        """Give what `textfields decode` writes for a row. By default, it calls `decode`.

        Args:
            value: One item of what `rows_to_json` gave.
        """
        if not hasattr(self, "decode"):
            raise DataError(f"a {type(self).__name__} has no decode method.")
        return self.decode(value)

    def build_vocab(
        self, *sources: Iterable[Any], executor: Executor | None = None, **options: Any
    ) -> None:
        """Learn from raw values. A field that has nothing to learn does not read them.

        Args:
            *sources: Iterables of raw values. Each is read once.
            executor: Spreads the work over processes or a cluster. The result is the same.
            **options: The keyword arguments of this field's `learn`, if it has any.
        """
        self._check_learn_options(options)
        if learns(type(self)):
            self._learn_from(tally_all(self, sources, executor), options)

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Any:
        """Turn a batch of raw values into this field's output.

        Args:
            values: The raw values.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        batch = values if type(values) is list else list(iterate(values, "process"))
        ragged = with_row_context(self._checked_ragged, batch)
        return as_tensors(self.from_ragged(ragged), return_tensors)

    def collator(self, *, return_tensors: str = "pt") -> Collator:
        """Make a `collate_fn` that runs `process` on a snapshot of this field.

        Args:
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return Collator(self, return_tensors=return_tensors)

    def load_state_dict(self, state_dict: Mapping[str, Any], *, verify: bool = True) -> None:
        """Take the options and the vocabulary of a saved field, in place.

        Args:
            state_dict: A field's `state_dict()`, or that of a model it was attached to.
            verify: Refuse steps that have changed since the state was saved.
        """
        other = BaseField.from_state_dict(state_dict, verify=verify)
        if type(other) is not type(self):
            raise StateError(
                f"The state is a {type(other).__name__}'s, not a {type(self).__name__}'s. "
                "Make a new field from it with Field.from_state_dict."
            )
        with keep_attached_ids(self, loading=state_dict):
            self.__dict__ = vars(other)

    def _make_collate_fn(self, return_tensors: str) -> Callable[[Iterable[Any]], Any]:
        return lambda values: self.process(values, return_tensors=return_tensors)

    def _checked_ragged(self, values: Sequence[Any]) -> Ragged:
        """`to_ragged`, for a field that may be unbuilt or a user's own."""
        self._refuse_if_unbuilt()
        ragged = self.to_ragged(values)
        if not isinstance(ragged, Ragged) or (
            len(ragged.offsets) != len(values) + 1 and not splits_rows(self)
        ):
            raise UsageError(
                f"{type(self).__name__}.to_ragged must give a Ragged with a row for each value."
            )
        return ragged

    def _output_lengths(self, ragged: Ragged) -> Array:
        """Each row's length in the output."""
        return ragged.lengths

    def _needs_data(self) -> bool:
        """Whether `Schema.build_vocab` has anything to build for this field."""
        return learns(type(self))

    def _refuse_if_unbuilt(self) -> None:
        if UNCHECKED_CODE in self.__dict__:
            finish_checks(self)
        if not self.learned or getattr(self, self.learned[0], None) is not None:
            return
        if learns(type(self)) or type(self).build_vocab is not BaseField.build_vocab:
            raise UsageError(
                f"This {type(self).__name__} has not seen data yet. Call build_vocab first, "
                "or load one that was built."
            )

    def _check_learn_options(self, options: Mapping[str, Any]) -> None:
        """Refuse wrong options for `learn` before the pass over the data, not after it."""
        allowed = list(defaults_of(kind.learn))[1:] if learns(kind := type(self)) else []
        check_options(f"{type(self).__name__}.build_vocab", options, allowed)

    def _learn_from(self, tally: Any, options: Mapping[str, Any]) -> None:
        """Run `learn`. Every `build_vocab`, a schema's too, ends here."""
        if self._text_pipeline and not all(step.entry.built_in for step in self._list_steps()):
            self._text_pipeline.probes()  # a random step is better refused now than after training
        with keep_attached_ids(self):
            self._times_built += 1
            cast(Learns, self).learn(tally, **options)

    @classmethod
    def _loadable_base(cls) -> type[Serializable]:
        return BaseField if cls.__name__ == "Field" and entry_of(cls).built_in else cls
