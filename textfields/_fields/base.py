"""What every kind of field shares: options, learning, batching and saving."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, ClassVar, Self

import numpy as np

from .._arrays.outputs import as_tensors
from .._arrays.ragged import Array, Layout, Ragged
from .._data.chunks import iterate
from .._data.rows import Rows
from .._data.tasks import fold_chunks
from .._serialization.serializable import SaveOptions, Serializable, construct
from .._serialization.state import State, damaged, to_json
from .._serialization.tensorfile import check_storable
from .._steps import Pipeline, Step, probes
from .._utils.checks import check_bool, check_choice, check_int, to_plain_json
from .._utils.errors import DataError, StateError, UsageError, excerpt, listing, printable
from .._utils.registry import Entry, entry_of, look_up
from .._utils.row_errors import with_row_context
from .collator import Collator
from .torchtext_options import check_options


class BaseField(Serializable):
    """A kind of column. A subclass says how values become a `Ragged`, and that an output.

    Register the subclass, pass every option on to `super().__init__`, and write `to_ragged` and
    `from_ragged`. One that learns from data also writes `tally` and `learn`, and lists the
    attributes that `learn` sets in `learned`. Saving, caching and batching follow from those.
    """

    learned: ClassVar[tuple[str, ...]] = ()
    """Attributes to save beside the options: JSON values, NumPy arrays or a `Vocab`."""

    incidental: ClassVar[tuple[str, ...]] = ()
    """Options and learned attributes that the fingerprint leaves out."""

    is_sequence = False
    """Whether rows have lengths for a Loader to bucket on and budget for."""

    _padding_layout = Layout()
    _text_pipeline: Pipeline | None = None
    _takes_shared_options = False  # those of Schema.build_vocab
    _vocab_was_given = (
        False  # the user supplied what it would learn, so a schema does not learn it again
    )

    def __new__(cls, *args: Any, **options: Any) -> Self:
        entry_of(cls)
        check_options(cls.__name__, options, defaults_of(cls.__init__))
        return super().__new__(cls)

    def __init__(self, **options: Any) -> None:
        kind = type(self)
        parameters = defaults_of(kind.__init__).keys() - set(self.learned)
        if parameters != options.keys() - set(self.learned):
            raise UsageError(
                f"{kind.__name__} must pass exactly its own options on to super().__init__, so that "
                f"they are saved. It takes {listing(sorted(parameters))}, and passed {listing(options)}."
            )
        for name, value in options.items():
            _as_json(name, value)
        for name, value in options.items():
            if not hasattr(getattr(kind, name, None), "__get__"):  # a method or a property
                vars(self)[name] = value
        self._init_options = options

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """One row for each raw value. Raise on a bad value; the caller finds its row."""
        raise NotImplementedError(f"{type(self).__name__} must define to_ragged.")

    def from_ragged(self, ragged: Ragged) -> Any:
        """A batch's output: a NumPy array, or a named tuple of them."""
        raise NotImplementedError(f"{type(self).__name__} must define from_ragged.")

    def tally(self, values: Sequence[Any]) -> Any:
        """What `learn` needs to know of some values, such as a `Counter`. `update` must merge two."""
        raise NotImplementedError(f"{type(self).__name__} must define tally.")

    def learn(self, tally: Any) -> None:
        """Set the `learned` attributes from the tally of all values."""
        raise NotImplementedError(f"{type(self).__name__} must define learn.")

    def build_vocab(
        self, *sources: Iterable[Any], executor: Executor | None = None, **options: Any
    ) -> None:
        """Learn from iterables of raw values, each read once. `options` go to `learn`."""
        self._check_learning(options)
        if self._learns():
            self.learn(self._tally_all(sources, executor), **options)

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Any:
        """The output for a batch of raw values."""
        batch = values if type(values) is list else list(iterate(values, "process"))
        ragged = with_row_context(self._checked_ragged, batch)
        return as_tensors(self.from_ragged(ragged), return_tensors)

    def collator(self, *, return_tensors: str = "pt") -> Collator:
        """A picklable snapshot that does `process`, for a DataLoader's `collate_fn`."""
        return Collator(self, return_tensors=return_tensors)

    def replace(self, **options: Any) -> Self:
        """A copy with other options, which keeps what this field has learned."""
        twin = type(self)(**self._init_options | options)
        if options.keys().isdisjoint(self.learned):
            twin._set_learned(self._get_learned(SaveOptions()))
        return twin

    def load_state_dict(self, state_dict: Mapping[str, Any], *, verify: bool = True) -> None:
        """Become the field in `state_dict`, options and all."""
        self._copy_from(BaseField.from_state_dict(state_dict, verify=verify))

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self).get("_init_options", ()):
            raise ReadOnlyError(
                f"Options are read-only. Make a copy with field.replace({name}=...)."
            )
        super().__setattr__(name, value)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        shown = ", ".join(
            f"{name}={_shown(self._init_options[name])}" for name in self._chosen_options()
        )
        return f"{type(self).__name__}({shown})"

    def _copy_from(self, other: "BaseField") -> None:
        if type(other) is not type(self):
            raise StateError(
                f"The state is a {type(other).__name__}'s, not a {type(self).__name__}'s. "
                "Make a new field from it with Field.from_state_dict."
            )
        self.__dict__ = vars(other)

    def _processor(self, return_tensors: str) -> Callable[[Iterable[Any]], Any]:
        return functools.partial(self.process, return_tensors=return_tensors)

    def _checked_ragged(self, values: Sequence[Any]) -> Ragged:
        self._check_built()
        ragged = self.to_ragged(values)
        if not isinstance(ragged, Ragged) or len(ragged.offsets) != len(values) + 1:
            raise UsageError(
                f"{type(self).__name__}.to_ragged must give a Ragged with a row a value."
            )
        return ragged

    def _output_lengths(self, ragged: Ragged) -> Array:
        """Each row's length in the output."""
        return ragged.lengths

    def _learns(self) -> bool:
        return type(self).learn is not BaseField.learn

    def _check_built(self) -> None:
        if self.learned and getattr(self, self.learned[0], None) is None:
            raise UsageError(
                f"This {type(self).__name__} has not seen data yet. Call build_vocab first, "
                "or load one that was built."
            )

    def _check_learning(self, options: Mapping[str, Any]) -> None:
        """Refuse wrong options for `learn` before the pass over the data, not after it."""
        allowed = list(defaults_of(type(self).learn))[1:]
        check_options(f"{type(self).__name__}.build_vocab", options, allowed)

    def _tally_all(self, sources: Sequence[Iterable[Any]], executor: Executor | None) -> Any:
        job = functools.partial(_tally_chunk, self if executor is None else self._snapshot())
        tallies = fold_chunks(job, sources, "build_vocab", executor, gains_from_threads([self]))
        if (total := functools.reduce(merged, tallies, None)) is None:
            raise nothing_to_learn_from()
        return total

    def _tally_into(self, total: Any, values: Sequence[Any]) -> Any:
        """`total`, which is None at first, with `values` in it too."""
        return merged(total, self.tally(values))

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        """What has been learned, by name."""
        values = {name: getattr(self, name, None) for name in self.learned}
        return {name: value for name, value in values.items() if value is not None}

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        """Take over what `_knowledge` gave."""
        for name, value in learned.items():
            setattr(self, name, value if isinstance(value, Serializable) else copy.deepcopy(value))

    def _snapshot(self) -> Self:
        """A copy that later learning does not reach, without what encoding does not need."""
        twin = copy.copy(self)
        twin._set_learned(self._get_learned(SaveOptions(vectors=False, counts=False)))
        return twin

    def _chosen_options(self) -> dict[str, Any]:
        """The options that differ from their defaults, as JSON."""
        defaults, chosen = defaults_of(type(self).__init__), {}
        for name, value in self._init_options.items():
            default = defaults[name]
            if isinstance(value, Step) and isinstance(default, str):
                default = Step(default)
            if default is _NO_DEFAULT or to_json(_as_json(name, value)) != to_json(
                _as_json(name, default)
            ):
                chosen[name] = _as_json(name, value)
        return chosen

    def _registry_entries(self) -> list[Entry]:
        steps = self._text_pipeline.steps() if self._text_pipeline else []
        return [entry_of(type(self)), *(step._entry for step in steps)]

    @classmethod
    def _loadable_base(cls) -> type[Serializable]:
        return BaseField if cls.__name__ == "Field" and entry_of(cls).built_in else cls

    def _to_state(self, include: SaveOptions) -> State:
        entry = entry_of(type(self))
        state = State(
            entry.name, self._chosen_options(), incidental=self.incidental, version=entry.version
        )
        if not entry.built_in:  # only our own defaults are sure never to change
            state.options = {
                name: _as_json(name, value) for name, value in self._init_options.items()
            }
            state.module = entry.module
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
        return state

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        state.expect(defaults_of(cls.__init__), state.options)
        state.expect(cls.learned, [*state.data, *state.arrays, *state.parts])
        for probe in state.probes:
            look_up(probe["step"], module=probe.get("module"))
        self = cls(**state.options)
        steps = self._text_pipeline.steps() if self._text_pipeline and verify else []
        if verify and len(steps) != len(state.probes):
            raise damaged("its probes do not match its steps")
        for step, probe in zip(steps, state.probes, strict=False):
            probes.check(step, probe)
        parts = {name: construct(part, verify) for name, part in state.parts.items()}
        self._set_learned(state.data | state.arrays | parts)
        return self


class ReadOnlyError(UsageError, AttributeError):
    """An option was assigned to."""


def nothing_to_learn_from() -> DataError:
    """The error for a pass over no rows."""
    return DataError("build_vocab got no rows. Is the file empty, or the generator used up?")


def merged(total: Any, tally: Any) -> Any:
    """`total`, which is None at first, with `tally` in it too."""
    if total is not None:
        total.update(tally)
    return tally if total is None else total


def gains_from_threads(fields: Iterable[BaseField]) -> bool:
    """Whether these fields' work is mostly the kernel's, and none of it a user's code."""
    fields = list(fields)
    pipelines = [field._text_pipeline for field in fields if field._text_pipeline]
    is_ours = all(entry.built_in for field in fields for entry in field._registry_entries())
    return is_ours and bool(pipelines) and all(pipeline.releases_gil for pipeline in pipelines)


def check_layout(min_width: int, multiple: int, padding_side: str, batch_first: bool) -> Layout:
    """The options that all padded fields share."""
    return Layout(
        check_int("min_width", min_width, 0, _MAX_WIDTH),
        check_int("pad_to_multiple_of", multiple, 1, _MAX_WIDTH),
        check_choice("padding_side", padding_side, SIDES),
        check_bool("batch_first", batch_first),
    )


SIDES = ("right", "left")
_MAX_WIDTH = 2**20
_NO_DEFAULT = inspect.Parameter.empty


def _tally_chunk(field: BaseField, total: Any, chunk: Rows) -> Any:
    return with_row_context(functools.partial(field._tally_into, total), chunk[:], chunk._where)


@functools.cache
def defaults_of(method: Callable[..., Any]) -> dict[str, Any]:
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return {
        p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }


def _as_json(name: str, value: object) -> Any:
    if isinstance(value, tuple) and value and isinstance(value[0], Step):
        return [step._spec() for step in value]
    return value._spec() if isinstance(value, Step) else to_plain_json(name, value)


def _shown(value: object) -> str:
    if isinstance(value, Step):
        return printable(repr(value) if value._args or value.version != 1 else repr(value.name))
    if isinstance(value, tuple) and value and isinstance(value[0], Step):
        return f"[{', '.join(map(_shown, value))}]"
    return excerpt(value)
