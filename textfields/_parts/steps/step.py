"""A step: the name and version of registered code, and JSON arguments for it."""

import functools
import inspect
from collections.abc import Callable, Mapping
from multiprocessing.reduction import ForkingPickler
from typing import Any

from ..._base import checks
from ..._base.errors import StepError, UsageError, excerpt, printable
from ..._base.pickling import loadable
from ..._base.registry import entry_of, look_up
from ..._base.saved import Saved, with_code


@loadable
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
        self._args: dict[str, Any] = checks.plain_json(f"An argument of {self.name!r}", args)
        target = self._entry.target
        if isinstance(target, type) and issubclass(target, Saved):
            raise StepError(f"{self.name!r} is a kind of saved object, not a step.")
        self._check_arguments(() if isinstance(target, type) else ("",))
        self._run: Callable[[Any], Any] = target
        if isinstance(target, type):
            self._run = target(**self.args)
        elif args:
            self._run = functools.partial(target, **self.args)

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
        return {name: checks.plain_json(name, value) for name, value in self._args.items()}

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


StepLike = Step | str | Callable[..., Any] | Mapping[str, Any]


def as_step(step: StepLike) -> Step:
    """A step from any way of naming one, its JSON form `{"name", "version", "args"}` included."""
    if isinstance(step, Step):
        return step
    if isinstance(step, Mapping):
        checks.known_keys("A step", step, ("name", "version", "args"))
        version = checks.whole_or_none("A step's version", step.get("version"), 1)
        if isinstance(step.get("name"), str) and isinstance(step.get("args", {}), Mapping):
            return Step(step["name"], version=version, **step.get("args", {}))
    elif isinstance(step, str) or callable(step):
        return Step(step)
    raise UsageError(f"A step is a name, a registered function or a Step; got {excerpt(step)}.")


ForkingPickler.register(Step, lambda step: with_code([step._entry], as_step, step._spec()))
