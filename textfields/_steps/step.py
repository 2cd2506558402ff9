"""A step: the name and version of registered code, and JSON arguments for it."""

import copy
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

from .._serialization.serializable import Serializable
from .._utils.checks import check_keys, check_optional_int, to_plain_json
from .._utils.errors import StepError, TextFieldsError, UsageError, describe, excerpt, printable
from .._utils.pickling import pickle_as_public
from .._utils.registry import Entry, entry_of, look_up
from .edits import Code


@pickle_as_public
class Step:
    """A registered function, or an instance of a registered class, with its arguments.

    Args:
        step: A registered name, or the registered function or class itself.
        version: The registered version to use; by default, the newest.
        **args: The step's own arguments, which must be JSON values. They are saved with it.

    >>> Step("split", sep=",")("a,b")
    ['a', 'b']
    """

    entry: Entry
    """How it is registered."""

    function: Callable[[Any], Any]
    """What calling it runs: the registered function with its arguments, or the class's instance."""

    def __init__(
        self, step: str | Callable[..., Any], /, *, version: int | None = None, **args: Any
    ) -> None:
        entry = look_up(step, version) if isinstance(step, str) else entry_of(step)
        if version not in (None, entry.version):
            raise StepError(
                f"{entry.name!r} is registered as version {entry.version}, not {version}."
            )
        # Our own defaults never change, and are left out. Users' may change, so they are saved.
        defaults = {} if entry.built_in else _simple_defaults(entry.target)
        self._set_up(entry, defaults | args)

    @property
    def name(self) -> str:
        """The registered name."""
        return self.entry.name

    @property
    def version(self) -> int:
        """The registered version."""
        return self.entry.version

    @property
    def args(self) -> dict[str, Any]:
        """A copy of the arguments."""
        return copy.deepcopy(self._args)

    def to_json(self) -> dict[str, Any]:
        """Give the step as it is saved. A field takes that in place of the step."""
        args = {"args": to_plain_json("args", self._args)} if self._args else {}
        return {"name": self.name, "version": self.version} | args

    def __call__(self, value: Any) -> Any:
        return self.function(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash((self.name, self.version))

    def __repr__(self) -> str:
        shown = ({"version": self.version} if self.version != 1 else {}) | self._args
        args = "".join(f", {printable(name)}={excerpt(value)}" for name, value in shown.items())
        return f"Step({self.name!r}{args})"

    def __getstate__(self) -> dict[str, Any]:
        return self.to_json()

    def __setstate__(self, spec: Mapping[str, Any]) -> None:
        vars(self).update(vars(as_step(spec)))

    def _set_up(self, entry: Entry, given: Mapping[str, Any]) -> None:
        """Check the arguments, and bind them to the registered function or class."""
        name, target = entry.name, entry.target
        if isinstance(target, type) and issubclass(target, Serializable):
            raise StepError(f"{name!r} is a kind of saved object, not a step.")
        defaults = _simple_defaults(target) if entry.built_in else {}
        args = {
            key: value
            for key, value in to_plain_json(f"An argument of {name!r}", given).items()
            if key not in defaults or repr(value) != repr(defaults[key])
        }
        try:
            signature = inspect.signature(target)
            signature.bind(*(() if isinstance(target, type) else ("",)), **args)
        except ValueError:  # it is written in C, and has no signature
            pass
        except TypeError as error:
            raise StepError(
                f"The step {name!r} takes {signature}: {printable(error)}. "
                f"Give arguments by name, as in Step({name!r}, option=1)."
            ) from None
        self.entry, self._args = entry, args
        run: Any = functools.partial(target, **copy.deepcopy(args)) if args else target
        try:
            self.function = run() if isinstance(target, type) else run
        except TextFieldsError:
            raise
        except Exception as error:
            raise StepError(f"Setting up the step {name!r} raised {describe(error)}.") from error
        self._code = Code(entry, args, self.function if isinstance(target, type) else None)


def get_code(step: Step) -> Code:
    """What identifies the code of a user's step."""
    return step._code  # noqa: SLF001


def _simple_defaults(target: Callable[..., Any]) -> dict[str, Any]:
    """The defaults of a step's arguments, where JSON holds them exactly."""
    try:
        parameters = list(inspect.signature(target).parameters.values())
    except ValueError:  # written in C
        return {}
    return {
        p.name: p.default
        for p in parameters[0 if isinstance(target, type) else 1 :]
        if p.kind is not p.POSITIONAL_ONLY
        and type(p.default) in (type(None), bool, int, float, str)
        and (not isinstance(p.default, float) or math.isfinite(p.default))
    }


StepLike = Step | str | Callable[..., Any] | Mapping[str, Any]


def as_step(step: StepLike) -> Step:
    """A step from any way of naming one, its JSON form `{"name", "version", "args"}` included."""
    if isinstance(step, Step):
        return step
    if isinstance(step, Mapping):
        check_keys("A step", step, ("name", "version", "args"))
        version = check_optional_int("A step's version", step.get("version"), 1)
        if isinstance(step.get("name"), str) and isinstance(step.get("args", {}), Mapping):
            exact = object.__new__(Step)  # with no arguments added, or its fingerprint could change
            exact._set_up(look_up(step["name"], version), step.get("args", {}))
            return exact
    elif isinstance(step, str) or callable(step):
        return Step(step)
    raise UsageError(f"A step is a name, a registered function or a Step; got {excerpt(step)}.")
