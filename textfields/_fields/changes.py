"""Noticing that a field has been built or loaded again since a snapshot was taken of it."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._serialization.differences import differences
from .._serialization.serializable import IDS_ONLY
from .._utils.errors import UsageError, excerpt, warn


def remember(field: Any, compute: Callable[[Any], str]) -> str:
    """`compute(field)`, computed again only after the field has changed. One result is kept."""
    stamp, kept = field._learned_stamp(), vars(field).get("_remembered_digest")
    if kept is None or kept[0] != stamp:
        kept = vars(field)["_remembered_digest"] = stamp, compute(field)
    return str(kept[1])


class Watch:
    """Compares a field or schema with a snapshot of it: by stamps, and in full once those differ.

    Of a schema, `only` names the outputs to compare; those that they follow are compared too.
    """

    def __init__(self, source: Any, snapshot: Any, only: Iterable[str] | None = None) -> None:
        named, before = _name_fields(source), _name_fields(snapshot)
        names = set(named if only is None else only)
        names |= {getattr(named[name], "follows", name) for name in names & named.keys()}
        self._watched = [_WatchedField(n, f, before[n]) for n, f in named.items() if n in names]

    def find_changes(self) -> list[str]:
        """One line for each way in which the source now has other ids. Growth is not among them."""
        found = []
        for watched in self._watched:
            if (field := watched.field()) is not None and field._learned_stamp() != watched.stamp:
                found += watched.compare(field)
        return found

    def warn_once(self, holder: str) -> None:
        """Warn if the source has other ids than the snapshot that `holder` makes batches with."""
        if found := self.find_changes():
            self._watched = []
            warn(
                f"This {holder} still gives the ids that its field or schema had when it was made. "
                f"That has been built or loaded again since ({found[0]}), so a model would be "
                f"trained on the old ids and saved with the new. Make a new {holder}."
            )


class _WatchedField:
    """A field, its snapshot, and the stamp that the field had when the two last agreed."""

    def __init__(self, name: str, field: Any, snapshot: Any) -> None:
        self.place = f"{excerpt(name)}: " if name else ""
        self.field, self.snapshot, self.stamp = weakref.ref(field), snapshot, field._learned_stamp()

    def compare(self, field: Any) -> list[str]:
        states = self.snapshot._to_state(IDS_ONLY), field._to_state(IDS_ONLY)
        found = differences(*states, allow_growth=True) if _is_built(self.snapshot) else []
        if not found:
            self.stamp = field._learned_stamp()
        return [self.place + line for line in found]


def _name_fields(source: Any) -> Mapping[str, Any]:
    return dict(source) if isinstance(source, Mapping) else {"": source}


def _is_built(field: Any) -> bool:
    try:
        field._refuse_if_unbuilt()
    except UsageError:
        return False
    return True
