"""A field's options and what it has learned: how they are kept, copied and saved."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np

from .._serialization.serializable import SaveOptions, Serializable, between_processes, construct
from .._serialization.state import State, damaged, to_json
from .._serialization.tensorfile import check_storable
from .._steps import Pipeline, Step, edits, probes
from .._utils.checks import to_plain_json
from .._utils.errors import StateError, UsageError, excerpt, listing
from .._utils.registry import Entry, entry_of, look_up
from .format_1 import find_added_options
from .options import Option, defaults_of, format_option, option_to_json
from .torchtext_options import check_options

UNCHECKED_CODE = "_unchecked_code"  # the attribute of a field in a worker, until its first use


class SavedField(Serializable):
    """The part of `BaseField` that holds its state."""

    learned: ClassVar[tuple[str, ...]] = ()
    """Attributes to save beside the options: JSON values, NumPy arrays or a `Vocab`."""

    incidental: ClassVar[tuple[str, ...]] = ()
    """Options and learned attributes that the fingerprint leaves out."""

    _text_pipeline: Pipeline | None = None
    _times_built = 0  # a user's `learn` may change its attributes in place

    def __new__(cls, *args: Any, **options: Any) -> Self:
        entry_of(cls)
        check_options(cls.__name__, options, names := defaults_of(cls.__init__))
        for name, value in zip(names, args, strict=False):
            if name in options:
                raise UsageError(
                    f"{cls.__name__} takes {excerpt(value)} for {name}, which is also given by name.",
                    hint=f"Give every option by its name: {', '.join(f'{n}=' for n in names)}.",
                )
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
            if isinstance(declared := getattr(kind, name, None), Option):
                options[name] = vars(self)[name] = declared.check(name, value, *declared.args)
            elif not hasattr(declared, "__get__"):  # a method or a property
                vars(self)[name] = value
            option_to_json(name, options[name])
        self._init_options = options

    def run_probes(self) -> Any:
        """Give the field's results on some fixed values, as JSON. By default there are none.

        They are saved, and loading refuses a field that now gives others, because its code or a
        library that it calls has changed.
        """
        return None

    def replace(self, **options: Any) -> Self:
        """Make a copy with other options, which keeps what this field has learned.

        Args:
            **options: Any of the options that the field's class takes.
        """
        twin = type(self)(**self._init_options | options)
        if options.keys().isdisjoint(self.learned):
            twin._set_learned(self._get_learned(SaveOptions()))
        return twin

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
        chosen = self._options_other_than(defaults_of(type(self).__init__))
        shown = ", ".join(f"{name}={format_option(value)}" for name, value in chosen.items())
        return f"{type(self).__name__}({shown})"

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        """The learned attributes to save, by name."""
        values = {name: getattr(self, name, None) for name in self.learned}
        return {name: value for name, value in values.items() if value is not None}

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        """Take over what `_get_learned` gave."""
        for name, value in learned.items():
            setattr(self, name, value if isinstance(value, Serializable) else copy.deepcopy(value))

    @property
    def _learned_stamp(self) -> object:
        """A value that is quick to compare, and stays equal until the field is built or loaded."""
        stamp: list[Any] = [self._init_options, self._times_built]
        for name in self.learned:
            # The ids come first, so that values are only ever compared with themselves.
            value = getattr(self, name, None)
            stamp += id(value), value._learned_stamp if isinstance(value, SavedField) else value
        return stamp

    def _make_snapshot(self) -> Self:
        """A copy that a later `build_vocab` does not change. It has no vectors and no counts."""
        twin = copy.copy(self)
        twin._set_learned(self._get_learned(SaveOptions(vectors=False, counts=False)))
        return twin

    def _options_other_than(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """The options, without those that have the value that `defaults` gives them."""
        return {
            name: value
            for name, value in self._init_options.items()
            if name not in defaults or not _is_default(name, value, defaults[name])
        }

    def _list_steps(self) -> list[Step]:
        return self._text_pipeline.steps() if self._text_pipeline else []

    def _registry_entries(self) -> list[Entry]:
        return [entry_of(type(self)), *(step.entry for step in self._list_steps())]

    def _to_state(self, include: SaveOptions) -> State:
        kind: Any = type(self)
        entry = entry_of(kind)
        # Only our own defaults are sure never to change.
        left_out = defaults_of(kind.__init__) if entry.built_in else find_added_options(kind)
        options = {n: option_to_json(n, v) for n, v in self._options_other_than(left_out).items()}
        state = State(entry.name, options, incidental=self.incidental, version=entry.version)
        if not entry.built_in:
            state.module = entry.module
            state.code = edits.record(get_code(self).summarize()) if include.probes else {}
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
        steps = self._list_steps()
        if len(steps) != len(step_probes := _list_step_probes(state)):
            raise damaged("its probes do not match its steps")
        for step, probe in zip(steps, step_probes, strict=True):
            probes.check(step, probe)
        for probe in state.probes[len(steps) :]:
            if (now := to_plain_json("run_probes()", self.run_probes())) != probe["field"]:
                raise StateError(
                    f"The field {excerpt(state.kind)} has changed since this was saved. On its probes "
                    f"it gave {excerpt(probe['field'])}, and now gives {excerpt(now)}. The model would "
                    "get other input than it was trained on. Restore the field's code or its "
                    "libraries' versions,",
                    hint="or load with verify=False.",
                )
        self._check_code(state)

    def _check_code(self, state: State) -> None:
        """Refuse a user's kind that has been edited. A worker waits until after `worker_init_fn`."""
        if between_processes.get():
            edits.receive(state.code)
            vars(self)[UNCHECKED_CODE] = state.code
        else:
            get_code(self).check(state.code)


class ReadOnlyError(UsageError, AttributeError):
    """An option was assigned to."""


def get_code(field: SavedField) -> edits.Code:
    """What identifies the code of a user's kind of field. All its options are saved."""
    return edits.Code(entry_of(type(field)), defaults_of(type(field).__init__))


def finish_checks(field: SavedField) -> None:
    """In a worker, make the check that has waited."""
    if code := vars(field).get(UNCHECKED_CODE):
        get_code(field).check(code, in_worker=True)
        vars(field)[UNCHECKED_CODE] = None


def _list_step_probes(state: State) -> list[Any]:
    return [probe for probe in state.probes if "field" not in probe]


def _is_default(name: str, value: object, default: object) -> bool:
    if value is default:
        return True
    if default is inspect.Parameter.empty:
        return False
    default = Step(default) if isinstance(value, Step) and isinstance(default, str) else default
    return to_json(option_to_json(name, value)) == to_json(option_to_json(name, default))
