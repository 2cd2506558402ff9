"""Noticing that a field has been built or loaded again since a snapshot was taken of it."""

import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .._serialization.differences import differences
from .._serialization.serializable import IDS_ONLY
from .._utils.errors import UsageError, excerpt, warn


def remember(field: Any, compute: Callable[[Any], str]) -> str:
    """`compute(field)`, computed again only after the field has changed. One result is kept."""
    stamp, kept = field._learned_stamp, vars(field).get("_remembered_digest")
    if kept is None or kept[0] != stamp:
        kept = vars(field)["_remembered_digest"] = stamp, compute(field)
    return str(kept[1])


class Watch:
    """Compares a field or schema with a snapshot of it: by stamps, and in full once those differ.

    Of a schema, `only` names the outputs to compare; those that they follow are compared too.
    """

    def __init__(self, source: Any, snapshot: Any, only: Iterable[str] | None = None) -> None:
        named, self._before = _name_fields(source), _name_fields(snapshot)
        names = set(named if only is None else only)
        names |= {getattr(named[name], "follows", name) for name in names & named.keys()}
        self._fields = {name: weakref.ref(named[name]) for name in named if name in names}
        # Each field's stamp, from when it last agreed with its snapshot.
        self._stamps = {name: named[name]._learned_stamp for name in self._fields}

    def find_changes(self) -> list[str]:
        """One line for each way in which the source now has other ids. Growth is not among them."""
        return [line for name in self._fields for line in self._compare(name)]

    def warn_once(self, holder: str) -> None:
        """Warn if the source has other ids than the snapshot that `holder` makes batches with."""
        for name, reference in self._fields.items():  # for each batch, so it must be quick
            is_same = (field := reference()) is None or field._learned_stamp == self._stamps[name]
            if not is_same and (found := self._compare(name)):
                self._fields = {}
                warn(
                    f"This {holder} still gives the ids that its field or schema had when it was made. "
                    f"That has been built or loaded again since ({found[0]}), so a model would be "
                    f"trained on the old ids and saved with the new. Make a new {holder}."
                )
                return

    def _compare(self, name: str) -> list[str]:
        field, before = self._fields[name](), self._before[name]
        if field is None or field._learned_stamp == self._stamps[name] or not _is_built(before):
            return []
        states = before._to_state(IDS_ONLY), field._to_state(IDS_ONLY)
        if not (found := differences(*states, allow_growth=True)):
            self._stamps[name] = field._learned_stamp
        return [f"{excerpt(name)}: {line}" if name else line for line in found]


def _name_fields(source: Any) -> Mapping[str, Any]:
    return dict(source) if isinstance(source, Mapping) else {"": source}


def _is_built(field: Any) -> bool:
    try:
        field._refuse_if_unbuilt()
    except UsageError:
        return False
    return True
