"""The registry of steps and fields. Files hold only names, so loading runs no code from them."""

import contextvars
import importlib.metadata
import inspect
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from .checks import check_int
from .context import set_within
from .errors import StepError, UsageError, excerpt, listing, suggestion
from .source import keep_sources

T = TypeVar("T", bound=Callable[..., Any])

ENTRY_POINTS = "textfields.steps"
# Built-in kinds that run code from a file, and so exist only once a program imports their module.
OPT_IN_MODULES = {"ChatField": "textfields.chat"}


class Entry(NamedTuple):
    """A registered step, or kind of field."""

    name: str
    version: int
    target: Callable[..., Any]
    probes: tuple[str, ...]
    same_as: tuple[str, ...] = ()
    package: str = (
        ""  # the one that registered it, whose code is the user's even if it is installed
    )

    @property
    def module(self) -> str:
        """Where the target was defined. A spawned worker has another name for the main script."""
        return "__main__" if self.target.__module__ == "__mp_main__" else self.target.__module__

    @property
    def origin(self) -> str:
        """The qualified name, which stays the same when a module or notebook cell is run again."""
        return f"{self.module}.{self.target.__qualname__}"

    @property
    def built_in(self) -> bool:
        """Whether textfields itself defines it."""
        return self.module.partition(".")[0] == "textfields"

    @property
    def always_registered(self) -> bool:
        """Whether every process that imports textfields has it."""
        return self.built_in and self.name not in OPT_IN_MODULES


_entries: dict[str, dict[int, Entry]] = {}
# Every class that was ever registered. Running a notebook cell again replaces a class in `_entries`,
# and instances of the old class must still be saved under their name.
_known: weakref.WeakKeyDictionary[Any, Entry] = weakref.WeakKeyDictionary()
# Entries that came with a pickle or a copy. They take precedence within `use_entries`.
_carried: contextvars.ContextVar[tuple[Entry, ...]] = contextvars.ContextVar(
    "textfields.carried", default=()
)


def register(
    name: str, *, version: int = 1, probes: Sequence[str] = (), same_as: Sequence[str] = ()
) -> Callable[[T], T]:
    """Return a decorator that gives a step, or a kind of field, the name it is saved under.

        @register("myapp.hashtags")
        def hashtags(text: str) -> list[str]: ...

    Args:
        name: A name that no other code has, such as one that starts with your project's.
        version: Raise it when the behaviour changes. Several versions can be registered side by
            side, so that old files keep their ids.
        probes: Texts that exercise the step. Its results on them are saved, and loading refuses a
            step that now gives other results.
        same_as: Edits that change no result. What was saved before the code, or a value that it
            reads, was edited is refused, and the error gives the entry to put here. Each is the old
            digest and then the new one. Its first half alone vouches for any later code.
    """
    if not isinstance(name, str) or not name or not name.isprintable():
        raise UsageError(
            f'register takes a name, as in @register("myapp.tokenize"); got {excerpt(name)}.'
        )
    if not isinstance(probes, list | tuple) or not all(isinstance(text, str) for text in probes):
        raise UsageError(f"probes must be a list of texts; got {excerpt(probes)}.")
    if not isinstance(same_as, list | tuple) or not all(isinstance(text, str) for text in same_as):
        raise UsageError(f"same_as must be a list, as an error gives it; got {excerpt(same_as)}.")
    check_int("version", version, 1)

    caller = getattr(inspect.currentframe(), "f_back").f_globals  # noqa: B009

    def decorate(target: T) -> T:
        named = hasattr(target, "__qualname__") and getattr(target, "__module__", None)
        if not callable(target) or not named or target.__name__ == "<lambda>":
            raise _unregistered_error(target)
        # An entry point is registered from here, on behalf of its own package.
        module = target.__module__ if caller is globals() else str(caller.get("__name__"))
        entry = Entry(name, version, target, tuple(probes), tuple(same_as), module.split(".")[0])
        if not entry.built_in:
            keep_sources(getattr(target, "__globals__", caller))
        for other in _entries.get(name, {}).values():
            if other.origin != entry.origin and (other.version == version or other.built_in):
                raise StepError(
                    f"The name {name!r} is taken by {other.origin}. Register {entry.origin} "
                    "under another name, such as one that starts with your project's."
                )
        _entries.setdefault(name, {})[version] = entry
        _remember(entry)
        return target

    return decorate


def _unregistered_error(target: object) -> StepError:
    """The error for code that has no name, with the lines that would give it one."""
    name = getattr(target, "__name__", "<lambda>")
    if not name.isidentifier():
        name, definition = "my_step", "def my_step(text):\n        return ..."
    elif isinstance(target, type):
        definition = f"class {name}..."
    else:
        definition = f"def {name}(text):\n        return ..."
    return StepError(
        f"{excerpt(target)} is not registered, so it could not be saved. Give it a name, in a module "
        f'that training and serving both import:\n\n    @textfields.register("myapp.{name}")\n'
        f'    {definition}\n\nArguments go in a Step: Step("myapp.{name}", option=1).'
    )


def entry_of(target: object) -> Entry:
    """The entry under which `target` was registered."""
    known = [entry for versions in _entries.values() for entry in versions.values()]
    for entry in (*_carried.get(), *reversed(known)):
        if entry.target is target:
            return entry
    if isinstance(target, type) and target in _known:
        return _known[target]._replace(target=target)
    raise _unregistered_error(target)


def _remember(entry: Entry) -> None:
    if isinstance(entry.target, type):
        _known[entry.target] = entry._replace(target=object)  # or it would never be freed


def look_up(name: str, version: int | None = None, module: str | None = None) -> Entry:
    """The entry for a name, in its newest version by default. `module` serves only as a hint."""
    for entry in _carried.get():
        if (entry.name, entry.version) == (name, version):
            return entry
    if name not in _entries:
        for point in importlib.metadata.entry_points(group=ENTRY_POINTS, name=name):
            offered = point.load()
            if name not in _entries:
                register(name)(offered)
    versions = _entries.get(name)
    if not versions and not module and name in OPT_IN_MODULES:
        raise StepError(
            f"A {name} runs a program that is saved with it, so it loads only on request.",
            hint=f"If you trust the file, add this line first: import {OPT_IN_MODULES[name]}",
        )
    if not versions:
        origin = f" It came from the module {excerpt(module)}." if module else ""
        # Our own classes, which have capitals, would crowd out the steps.
        shown = [other for other in list_names() if other.islower() or not look_up(other).built_in]
        known = f"Registered now: {listing(shown, 40)}."
        raise StepError(
            f"Nothing is registered as {excerpt(name)}.{suggestion(name, _entries)}{origin}",
            hint=f"Import the module that registers it first. {known}",
        )
    if version is not None and version not in versions:
        raise StepError(
            f"Version {excerpt(version)} of {excerpt(name)} is needed, and this program has version "
            f"{listing(versions)}. Register the code of that version too, with "
            f"@register({excerpt(name)}, version={excerpt(version)})."
        )
    return versions[max(versions) if version is None else version]


def list_names() -> list[str]:
    """Everything that is registered."""
    return sorted(_entries)


def use_entries(entries: Iterable[Entry]) -> set_within:
    """Within this block names mean `entries`, whatever has been registered under them since."""
    entries = tuple(entries)
    for entry in entries:
        _entries.setdefault(entry.name, {}).setdefault(entry.version, entry)
        _remember(entry)
    return set_within(_carried, entries)
