"""Noticing that a user's step or kind of field was edited: the digest of its code, saved and checked."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from .._serialization.serializable import between_processes
from .._serialization.state import damaged
from .._utils import source
from .._utils.code import DIGITS, CodeSummary
from .._utils.errors import StepDiffersError, StepError, printable
from .._utils.registry import Entry, look_up


class EditedError(StepError):
    """Code is not what it was. `waiver` says how to accept that."""

    waiver = ""


class Code:
    """A user's registered code, as one step or field uses it.

    Args:
        entry: How it is registered.
        given: The names of its arguments. Those are saved, so their defaults do not count.
        instance: Of a step that is a class, its instance.
    """

    def __init__(self, entry: Entry, given: Collection[str], instance: object = None) -> None:
        self._entry, self._given, self._instance = entry, given, instance

    def summarize(self, packages: Collection[str] = ()) -> CodeSummary:
        """The code as it is now. `packages` are followed too, even if they are installed."""
        entry = self._entry
        return CodeSummary(entry.target, {entry.package, *packages}, self._given, self._instance)

    def check(self, saved: Mapping[str, Any], *, in_worker: bool = False) -> None:
        """Refuse other code than `record` saw, unless `same_as` vouches for this very edit."""
        if not saved:
            return
        before, packages = saved.get("digest"), saved.get("packages", [])
        if not isinstance(before, str) or len(before) != DIGITS or not isinstance(packages, list):
            raise damaged("the digest of its code is not one")
        entry, now = self._entry, self.summarize(list(map(str, packages))).digest
        # A worker got the source with the work. If that is not what it runs, it has other code.
        if now == before or (now is None and not in_worker):
            return
        vouched = dict.fromkeys(entry.same_as + look_up(entry.name, entry.version).same_as)
        if before in vouched or (edit := before + (now or "")) in vouched:
            return
        arguments = [json.dumps(entry.name, ensure_ascii=False)]
        arguments += [f"version={entry.version}"] if entry.version != 1 else []
        arguments += [f"probes={list(entry.probes)!r}"] if entry.probes else []
        line = f"@register({', '.join(arguments)}, same_as={json.dumps([*vouched, edit])})"
        waiver = f"If the edit changes no result, register it with this line:\n\n    {printable(line)}\n\n"
        if in_worker:
            raise StepDiffersError(
                f"A worker has other code for {entry.name!r} than the process that sent it the work, or "
                "other values for that code to read. Restart whichever was started before the edit. "
                "Pass a value that only the main program sets as an argument of the step, or an option "
                f"of the field. {waiver}"
            )
        error = EditedError(
            f"The code of {entry.name!r}, or a value that it reads, has changed since this was saved, so "
            f"the model could get other ids than it was trained on. {waiver}Otherwise restore the code, "
            "and register new behaviour under a new version.",
            hint="To take it anyway, load with verify=False.",
        )
        error.waiver = waiver
        raise error


def record(summary: CodeSummary) -> dict[str, Any]:
    """What is saved of a user's code. Only a worker also gets the source."""
    if summary.digest is None:
        return {}
    packages = sorted(summary.packages - {"__main__", "__mp_main__"})
    texts = {"texts": sorted(summary.texts)} if between_processes.get() else {}
    return {"digest": summary.digest, "packages": packages} | texts


def receive(saved: Mapping[str, Any]) -> None:
    """In a worker, keep the source that came with a digest."""
    source.received.update(saved.get("texts", ()))
