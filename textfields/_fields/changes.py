"""Noticing that a field has been built or loaded again since a snapshot was taken of it."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._serialization.differences import differences
from .._serialization.serializable import IDS_ONLY
from .._utils.errors import UsageError, excerpt, warn

_watches: "weakref.WeakValueDictionary[int, Watch]" = weakref.WeakValueDictionary()
_remembered: dict[int, str | None] = {}  # by the id of a field, which may not be hashable


def report_change(field: object) -> None:
    """Record that one of a field's attributes has been set."""
    if id(field) in _remembered:
        _remembered[id(field)] = None
    for reference in _watches.valuerefs():
        if (watch := reference()) is not None and id(field) in watch.field_ids:
            watch.may_differ = True


def remember(field: Any, compute: Callable[[Any], str]) -> str:
    """`compute(field)`, computed again only after the field has changed. One result is kept."""
    if id(field) not in _remembered:
        weakref.finalize(field, _remembered.pop, id(field), None)
        _remembered[id(field)] = None
    result = _remembered[id(field)] = _remembered[id(field)] or compute(field)
    return result


class Watch:
    """Compares a field or schema with a snapshot of it. That costs nothing until it is changed.

    Of a schema, `only` names the outputs to compare; those that they follow are compared too.
    """

    def __init__(self, source: Any, snapshot: Any, only: Iterable[str] | None = None) -> None:
        named = _name_fields(source)
        names = set(named if only is None else only)
        names |= {getattr(named[name], "follows", name) for name in names & named.keys()}
        self._fields = weakref.WeakValueDictionary({n: f for n, f in named.items() if n in names})
        self._before = _name_fields(snapshot)
        fields = list(self._fields.values())
        inner = [getattr(field, name, None) for field in fields for name in field.learned]
        self.field_ids = set(map(id, fields + inner))  # what a field has learned may be a field
        self.may_differ = False
        _watches[id(self)] = self

    def find_changes(self) -> list[str]:
        """One line for each way in which the source now has other ids. Growth is not among them."""
        if not self.may_differ:
            return []
        before, found = self._before, []
        for name, field in self._fields.items():
            if _is_built(before[name]):
                states = before[name]._to_state(IDS_ONLY), field._to_state(IDS_ONLY)
                place = f"{excerpt(name)}: " if name else ""
                found += [place + line for line in differences(*states, allow_growth=True)]
        self.may_differ = bool(found)
        return found

    def warn_once(self, holder: str) -> None:
        """Warn if the source has other ids than the snapshot that `holder` makes batches with."""
        if found := self.find_changes():
            self.field_ids, self.may_differ = set(), False
            warn(
                f"This {holder} still gives the ids that its field or schema had when it was made. "
                f"That has been built or loaded again since ({found[0]}), so a model would be "
                f"trained on the old ids and saved with the new. Make a new {holder}."
            )


def _name_fields(source: Any) -> Mapping[str, Any]:
    return dict(source) if isinstance(source, Mapping) else {"": source}


def _is_built(field: Any) -> bool:
    try:
        field._checked_ragged([])
    except UsageError:
        return False
    return True
