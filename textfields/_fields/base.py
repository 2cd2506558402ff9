"""What every kind of field shares: options, learning, batching and saving."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, ClassVar, Self, cast

import numpy as np

from .._arrays.outputs import as_tensors
from .._arrays.ragged import Array, Layout, Ragged, to_lists
from .._data.chunks import fold_chunks, iterate
from .._data.rows import Rows
from .._serialization.serializable import SaveOptions, Serializable, construct
from .._serialization.state import State, damaged, to_json
from .._serialization.tensorfile import check_storable
from .._serialization.versions import ADDED_STEP_ARGUMENTS, FORMAT_1_OPTIONS
from .._steps import Pipeline, Step, probes
from .._utils.checks import to_plain_json
from .._utils.errors import DataError, StateError, UsageError, excerpt, listing
from .._utils.registry import Entry, entry_of, look_up
from .._utils.row_errors import with_row_context
from .changes import report_change
from .collator import Collator
from .observation import Observation
from .options import check_layout, defaults_of, format_option, option_to_json
from .predictions import Prediction
from .torchtext_options import check_options


class BaseField(Serializable):
    """The base of all fields. Subclass it to make a new kind of field.

    Subclasses implement `to_ragged` (raw values to ids) and `from_ragged` (ids to a padded batch),
    and are registered with `register`. One that learns from data also implements `tally` and
    `learn`, and lists the attributes that `learn` sets in `learned`. Saving, caching and batching
    then work without further code.

    Args:
        **options: Every option of the subclass's `__init__`. They become read-only attributes,
            and are saved.
    """

    learned: ClassVar[tuple[str, ...]] = ()
    """Attributes to save beside the options: JSON values, NumPy arrays or a `Vocab`."""

    incidental: ClassVar[tuple[str, ...]] = ()
    """Options and learned attributes that the fingerprint leaves out."""

    is_sequence = False
    """Whether rows have lengths for a Loader to bucket on and budget for."""

    _padding_layout = Layout()
    _text_pipeline: Pipeline | None = None
    _vocab_was_given = False  # if so, a schema does not build it again
    _is_scalar: ClassVar[bool] = False  # a row is one value, not a list of them

    def __new__(cls, *args: Any, **options: Any) -> Self:
        entry_of(cls)
        check_options(cls.__name__, options, defaults_of(cls.__init__))
        return super().__new__(cls)

    def __init__(self, **options: Any) -> None:
        kind = type(self)
        parameters = defaults_of(kind.__init__).keys() - set(self.learned)
        # A subclass written for an earlier release does not take the options added since.
        for name, default in _find_added_options(cast(type, kind)).items():
            if name in options.keys() - parameters and _is_default(name, options[name], default):
                vars(self)[name] = options.pop(name)
        if parameters != options.keys() - set(self.learned):
            raise UsageError(
                f"{kind.__name__} must pass exactly its own options on to super().__init__, so that "
                f"they are saved. It takes {listing(sorted(parameters))}, and passed {listing(options)}."
            )
        for name, value in options.items():
            option_to_json(name, value)
            if not hasattr(getattr(kind, name, None), "__get__"):  # a method or a property
                vars(self)[name] = value
        self._init_options = options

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

    def run_probes(self) -> Any:
        """Give the field's results on some fixed values, as JSON. By default there are none.

        They are saved, and loading refuses a field that now gives others, because its code or a
        library that it calls has changed.
        """
        return None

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

    def replace(self, **options: Any) -> Self:
        """Make a copy with other options, which keeps what this field has learned.

        Args:
            **options: Any of the options that the field's class takes.
        """
        twin = type(self)(**self._init_options | options)
        if options.keys().isdisjoint(self.learned):
            twin._set_learned(self._get_learned(SaveOptions()))
        return twin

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

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self).get("_init_options", ()):
            raise ReadOnlyError(
                f"Options are read-only. Make a copy with field.replace({name}=...)."
            )
        super().__setattr__(name, value)
        report_change(self)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name}={format_option(self._init_options[name])}" for name in self._chosen_options()
        )
        return f"{type(self).__name__}({shown})"

    def _make_collate_fn(self, return_tensors: str) -> Callable[[Iterable[Any]], Any]:
        return functools.partial(self.process, return_tensors=return_tensors)

    def _checked_ragged(self, values: Sequence[Any]) -> Ragged:
        """`to_ragged`, for a field that may be unbuilt or a user's own."""
        self._check_built()
        ragged = self.to_ragged(values)
        if not isinstance(ragged, Ragged) or (
            len(ragged.offsets) != len(values) + 1 and not self._gives_windows()
        ):
            raise UsageError(
                f"{type(self).__name__}.to_ragged must give a Ragged with a row for each value."
            )
        return ragged

    def _output_lengths(self, ragged: Ragged) -> Array:
        """Each row's length in the output."""
        return ragged.lengths

    def _to_json(self, ragged: Ragged) -> list[Any]:
        """Each row's ids as a JSON value, without padding, for `textfields encode`."""
        return self.rows_to_json(ragged)

    def _from_json(self, value: Any) -> Any:
        """What one value of `_to_json` stands for, for `textfields decode`."""
        return self.row_from_json(value)

    def _observe(self, values: Sequence[Any]) -> Observation:
        """What the report counts in a batch of raw values."""
        if self.is_sequence and not self._has_leader():
            self._check_built()
            return Observation(*self.measure_lengths(values))
        self._checked_ragged(values)
        return Observation()

    def _gives_windows(self) -> bool:
        """Whether `to_ragged` may give several rows for one value."""
        return False

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        """What a model's prediction means for each row, for `Schema.decode`."""
        if not hasattr(self, "decode"):
            raise UsageError(f"A {type(self).__name__} has no decode method.")
        array = prediction.to_array()
        return list(self.decode(prediction.average(array)))

    def _has_leader(self) -> bool:
        """Whether this is a follower that a schema has bound to its leader."""
        return False

    def _needs_data(self) -> bool:
        """Whether `Schema.build_vocab` has anything to build for this field."""
        return type(self).learn is not BaseField.learn and not self._vocab_was_given

    def _check_built(self) -> None:
        kind = type(self)
        can_build = (kind.learn, kind.build_vocab) != (BaseField.learn, BaseField.build_vocab)
        if can_build and self.learned and getattr(self, self.learned[0], None) is None:
            raise UsageError(
                f"This {type(self).__name__} has not seen data yet. Call build_vocab first, "
                "or load one that was built."
            )

    def _check_learn_options(self, options: Mapping[str, Any]) -> None:
        """Refuse wrong options for `learn` before the pass over the data, not after it."""
        allowed = list(defaults_of(type(self).learn))[1:]
        check_options(f"{type(self).__name__}.build_vocab", options, allowed)

    def _tally_all(self, sources: Sequence[Iterable[Any]], executor: Executor | None) -> Any:
        job = functools.partial(_tally_chunk, self if executor is None else self._snapshot())
        tallies = fold_chunks(job, sources, "build_vocab", executor, benefits_from_threads([self]))
        if (total := functools.reduce(merge_tallies, tallies, None)) is None:
            raise no_rows_error()
        return total

    def _tally_into(self, total: Any, values: Sequence[Any]) -> Any:
        """`total`, which is None at first, with `values` in it too."""
        return merge_tallies(total, self.tally(values))

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        """The learned attributes to save, by name."""
        values = {name: getattr(self, name, None) for name in self.learned}
        return {name: value for name, value in values.items() if value is not None}

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        """Take over what `_get_learned` gave."""
        for name, value in learned.items():
            setattr(self, name, value if isinstance(value, Serializable) else copy.deepcopy(value))

    def _snapshot(self) -> Self:
        """A copy that a later `build_vocab` does not change. It has no vectors and no counts."""
        twin = copy.copy(self)
        twin._set_learned(self._get_learned(SaveOptions(vectors=False, counts=False)))
        return twin

    def _chosen_options(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON."""
        defaults = defaults_of(type(self).__init__)
        return {
            name: option_to_json(name, value)
            for name, value in self._init_options.items()
            if not _is_default(name, value, defaults[name])
        }

    def _has_new_step(self) -> bool:
        """Whether a built-in step has an argument that format 1 lacks."""
        steps = self._text_pipeline.steps() if self._text_pipeline else []
        return any(s._contents.args.keys() & ADDED_STEP_ARGUMENTS.get(s.name, ()) for s in steps)

    def _registry_entries(self) -> list[Entry]:
        steps = self._text_pipeline.steps() if self._text_pipeline else []
        return [entry_of(type(self)), *(step._contents.entry for step in steps)]

    @classmethod
    def _loadable_base(cls) -> type[Serializable]:
        return BaseField if cls.__name__ == "Field" and entry_of(cls).built_in else cls

    def _to_state(self, include: SaveOptions) -> State:
        entry, added = entry_of(type(self)), _find_added_options(cast(type, type(self)))
        state = State(
            entry.name, self._chosen_options(), incidental=self.incidental, version=entry.version
        )
        if not entry.built_in:  # only our own defaults are sure never to change
            state.options = {
                name: option_to_json(name, value)
                for name, value in self._init_options.items()
                if name not in added or not _is_default(name, value, added[name])
            }
            state.module = entry.module
        is_new_kind = entry.built_in and entry.name not in FORMAT_1_OPTIONS
        is_new = is_new_kind or added.keys() & state.options.keys() or self._has_new_step()
        state.format = 2 if is_new else 1
        for name, value in self._get_learned(include).items():
            if isinstance(value, Serializable):
                state.parts[name] = value._to_state(include)
            elif isinstance(value, np.ndarray):
                check_storable(name, value)
                state.arrays[name] = value
            else:
                state.data[name] = to_plain_json(name, value)
        if include.probes and self._text_pipeline:
            state.probes = self._text_pipeline.probes()
        if include.probes and (results := self.run_probes()) is not None:
            state.probes.append({"field": to_plain_json("run_probes()", results)})
            state.format = 2
        return state

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        state.expect(defaults_of(cls.__init__), state.options)
        state.expect(cls.learned, [*state.data, *state.arrays, *state.parts])
        for probe in _list_step_probes(state):
            look_up(probe["step"], module=probe.get("module"))
        self = cls(**state.options)
        parts = {name: construct(part, verify) for name, part in state.parts.items()}
        self._set_learned(state.data | state.arrays | parts)
        if verify:
            self._check_probes(state)
        return self

    def _check_probes(self, state: State) -> None:
        steps = self._text_pipeline.steps() if self._text_pipeline else []
        if len(steps) != len(step_probes := _list_step_probes(state)):
            raise damaged("its probes do not match its steps")
        for step, probe in zip(steps, step_probes, strict=True):
            probes.check(step, probe)
        for probe in state.probes[len(steps) :]:
            if (now := to_plain_json("run_probes()", self.run_probes())) != probe["field"]:
                raise _changed_field_error(state.kind, probe["field"], now)


class ReadOnlyError(UsageError, AttributeError):
    """An option was assigned to."""


def no_rows_error() -> DataError:
    """The error for a pass over no rows."""
    return DataError(
        hint="build_vocab got no rows. Is the file empty, or the generator used up?",
        cli_hint="The data has no rows.",
    )


def _list_step_probes(state: State) -> list[Any]:
    return [probe for probe in state.probes if "field" not in probe]


def _changed_field_error(kind: str, saved: Any, now: Any) -> StateError:
    return StateError(
        f"The field {excerpt(kind)} has changed since this was saved. On its probes it gave "
        f"{excerpt(saved)}, and now gives {excerpt(now)}. The model would get other input than it "
        "was trained on. Restore the field's code or its libraries' versions,",
        hint="or load with verify=False.",
        cli_hint="or pass --no-verify.",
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


def _is_default(name: str, value: object, default: object) -> bool:
    if default is inspect.Parameter.empty:
        return False
    default = Step(default) if isinstance(value, Step) and isinstance(default, str) else default
    return to_json(option_to_json(name, value)) == to_json(option_to_json(name, default))


@functools.cache
def _find_added_options(kind: type) -> dict[str, Any]:
    """The options that a class or its built-in base has gained since format 1, with their defaults."""
    for base in kind.__mro__:
        if base.__name__ in FORMAT_1_OPTIONS and base.__module__.startswith("textfields._fields"):
            defaults = defaults_of(cast(Any, base).__init__)
            return {n: defaults[n] for n in defaults.keys() - FORMAT_1_OPTIONS[base.__name__]}
    return {}


def _tally_chunk(field: BaseField, total: Any, chunk: Rows) -> Any:
    return with_row_context(functools.partial(field._tally_into, total), chunk[:], chunk._where)
