"""A step: the name and version of registered code, and JSON arguments for it."""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any

from .._serialization.serializable import Serializable, with_code
from .._utils.checks import check_keys, check_optional_int, to_plain_json
from .._utils.errors import StepError, TextFieldsError, UsageError, describe, excerpt, printable
from .._utils.pickling import pickle_as_public
from .._utils.registry import entry_of, look_up


@pickle_as_public
class Step:
    """A registered function, or an instance of a registered class, with its arguments.

    >>> Step("split", sep=",")("a,b")
    ['a', 'b']
    """

    def __init__(
        self, step: str | Callable[..., Any], /, *, version: int | None = None, **args: Any
    ) -> None:
        self._entry = look_up(step, version) if isinstance(step, str) else entry_of(step)
        if version not in (None, self.version):
            raise StepError(
                f"{self.name!r} is registered as version {self.version}, not {version}."
            )
        self._set_up(args if self._entry.built_in else _simple_defaults(self._entry.target) | args)

    @property
    def name(self) -> str:
        """The registered name."""
        return self._entry.name

    @property
    def version(self) -> int:
        """The registered version."""
        return self._entry.version

    @property
    def args(self) -> dict[str, Any]:
        """A copy of the arguments."""
        return {name: to_plain_json(name, value) for name, value in self._args.items()}

    def __call__(self, value: Any) -> Any:
        return self._run(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Step) and self._spec() == other._spec()

    def __hash__(self) -> int:
        return hash((self.name, self.version))

    def __repr__(self) -> str:
        shown = ({"version": self.version} if self.version != 1 else {}) | self._args
        args = "".join(f", {printable(name)}={excerpt(value)}" for name, value in shown.items())
        return f"Step({self.name!r}{args})"

    def __getstate__(self) -> dict[str, Any]:
        return self._spec()

    def __setstate__(self, spec: Mapping[str, Any]) -> None:
        self.__dict__.update(vars(as_step(spec)))

    def _spec(self) -> dict[str, Any]:
        return {"name": self.name, "version": self.version} | (
            {"args": self.args} if self._args else {}
        )

    def _set_up(self, args: Mapping[str, Any]) -> None:
        """Our own defaults are frozen, and left out. Users' may change, and are saved."""
        target = self._entry.target
        if isinstance(target, type) and issubclass(target, Serializable):
            raise StepError(f"{self.name!r} is a kind of saved object, not a step.")
        defaults = _simple_defaults(target) if self._entry.built_in else {}
        self._args: dict[str, Any] = {
            name: value
            for name, value in to_plain_json(f"An argument of {self.name!r}", args).items()
            if name not in defaults or repr(value) != repr(defaults[name])
        }
        self._check_arguments(() if isinstance(target, type) else ("",))
        self._run: Callable[[Any], Any] = (
            functools.partial(target, **self.args) if self._args else target
        )
        if isinstance(target, type):
            try:
                self._run = target(**self.args)
            except TextFieldsError:
                raise
            except Exception as error:
                raise StepError(
                    f"Setting up the step {self.name!r} raised {describe(error)}."
                ) from error

    def _check_arguments(self, leading: tuple[str, ...]) -> None:
        try:
            signature = inspect.signature(self._entry.target)
        except ValueError:  # written in C
            return
        try:
            signature.bind(*leading, **self._args)
        except TypeError as error:
            raise StepError(
                f"The step {self.name!r} takes {signature}: {printable(error)}. "
                f"Give arguments by name, as in Step({self.name!r}, option=1)."
            ) from None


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
            exact._entry = look_up(step["name"], version)
            exact._set_up(step.get("args", {}))
            return exact
    elif isinstance(step, str) or callable(step):
        return Step(step)
    raise UsageError(f"A step is a name, a registered function or a Step; got {excerpt(step)}.")


ForkingPickler.register(Step, lambda step: with_code([step._entry], as_step, step._spec()))
