"""What every kind of field shares: learning from values, and turning them into batches."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, ClassVar

from .._arrays.outputs import as_tensors
from .._arrays.ragged import Array, Layout, Ragged, to_lists
from .._data.chunks import fold_chunks, iterate
from .._data.rows import Rows
from .._serialization.serializable import Serializable
from .._utils.errors import DataError, StateError, UsageError
from .._utils.registry import entry_of
from .._utils.row_errors import with_row_context
from .collator import Collator
from .observation import Observation
from .options import check_layout, defaults_of
from .splitter import splits_rows
from .state import SavedField
from .torchtext_options import check_options


class BaseField(SavedField):
    """The base of all fields. Subclass it to make a new kind of field.

    Subclasses implement `to_ragged` (raw values to ids) and `from_ragged` (ids to a padded batch),
    and are registered with `register`. One that learns from data also implements `tally` and
    `learn`, and lists the attributes that `learn` sets in `learned`. Saving, caching and batching
    then work without further code.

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

    def tally(self, values: Sequence[Any]) -> Any:
        """Count what `learn` needs, in an object such as a `Counter`, whose `update` merges two.

        Args:
            values: One chunk of the raw values.
        """
        raise NotImplementedError(f"{type(self).__name__} must define tally.")

    def learn(self, tally: Any) -> None:
        """Set the attributes that `learned` names.

        Args:
            tally: The merged tallies of all values.
        """
        raise NotImplementedError(f"{type(self).__name__} must define learn.")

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

    def measure_lengths(self, values: Sequence[Any]) -> tuple[Array, int | None]:
        """Give the report each value's length before truncation, and the limit, if there is one.

        Args:
            values: A batch of raw values.
        """
        return self._output_lengths(self._checked_ragged(values)), None

    def rows_to_json(self, ragged: Ragged) -> list[Any]:
        """Give what `textfields encode` writes for each row. By default, that is its values.

        Args:
            ragged: Rows that `to_ragged` gave.
        """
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
        if type(self).learn is not BaseField.learn:
            self.learn(self._tally_all(sources, executor), **options)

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
        self.__dict__ = vars(other)

    def _make_collate_fn(self, return_tensors: str) -> Callable[[Iterable[Any]], Any]:
        return functools.partial(self.process, return_tensors=return_tensors)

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

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        """What the report counts in a batch of raw values."""
        if self.is_sequence:
            self._refuse_if_unbuilt()
            return Observation(*self.measure_lengths(values))
        self._checked_ragged(values)
        return Observation()

    def _needs_data(self) -> bool:
        """Whether `Schema.build_vocab` has anything to build for this field."""
        return type(self).learn is not BaseField.learn

    def _refuse_if_unbuilt(self) -> None:
        if not self.learned or getattr(self, self.learned[0], None) is not None:
            return
        kind = type(self)
        if (kind.learn, kind.build_vocab) != (BaseField.learn, BaseField.build_vocab):
            raise UsageError(
                f"This {type(self).__name__} has not seen data yet. Call build_vocab first, "
                "or load one that was built."
            )

    def _check_learn_options(self, options: Mapping[str, Any]) -> None:
        """Refuse wrong options for `learn` before the pass over the data, not after it."""
        allowed = list(defaults_of(type(self).learn))[1:]
        check_options(f"{type(self).__name__}.build_vocab", options, allowed)

    def _tally_all(self, sources: Sequence[Iterable[Any]], executor: Executor | None) -> Any:
        job = functools.partial(_tally_chunk, self if executor is None else self._make_snapshot())
        tallies = fold_chunks(job, sources, "build_vocab", executor, benefits_from_threads([self]))
        if (total := functools.reduce(merge_tallies, tallies, None)) is None:
            raise no_rows_error()
        return total

    def _tally_into(self, total: Any, values: Sequence[Any]) -> Any:
        """`total`, which is None at first, with `values` in it too."""
        return merge_tallies(total, self.tally(values))

    @classmethod
    def _loadable_base(cls) -> type[Serializable]:
        return BaseField if cls.__name__ == "Field" and entry_of(cls).built_in else cls


def no_rows_error() -> DataError:
    """The error for a pass over no rows."""
    return DataError(
        hint="build_vocab got no rows. Is the file empty, or the generator used up?",
    )


def merge_tallies(total: Any, tally: Any) -> Any:
    """`total`, which is None at first, with `tally` in it too."""
    if total is not None:
        total.update(tally)
    return tally if total is None else total


def benefits_from_threads(fields: Iterable[BaseField]) -> bool:
    """Whether these fields' work is mostly the kernel's, and none of it a user's code."""
    fields = list(fields)
    pipelines = [field._text_pipeline for field in fields if field._text_pipeline]
    is_ours = all(entry.built_in for field in fields for entry in field._registry_entries())
    return is_ours and bool(pipelines) and all(pipeline.releases_gil for pipeline in pipelines)


def _tally_chunk(field: BaseField, total: Any, chunk: Rows) -> Any:
    return with_row_context(functools.partial(field._tally_into, total), chunk[:], chunk._where)
