"""Noticing that a field has been built or loaded again since a snapshot was taken of it."""

import contextlib
import copy
import gc
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from .._serialization.checkpoints import has_attached_weights
from .._serialization.differences import differences, format_lines
from .._serialization.serializable import IDS_ONLY, Serializable
from .._utils.errors import StateError, UsageError, excerpt
from .state import SavedField

# The watch of each model that has preprocessing attached. It lives as long as that model.
_guards: "weakref.WeakValueDictionary[int, Watch]" = weakref.WeakValueDictionary()


def remember(field: Any, compute: Callable[[Any], str]) -> str:
    """`compute(field)`, computed again only after the field has changed. One result is kept."""
    stamp, kept = field._learned_stamp, vars(field).get("_remembered_digest")
    if kept is None or kept[0] != stamp:
        kept = vars(field)["_remembered_digest"] = stamp, compute(field)
    return str(kept[1])


class Watch:
    """Compares a field or schema with a snapshot of it: by stamps, and in full once those differ.

    Of a schema, `only` names the outputs to compare; those that they follow are compared too.
    Growth is no change to a model, whose ids stay right. It is one to whatever makes batches with the
    snapshot, for which the new words are still unknown.
    """

    def __init__(self, source: Any, snapshot: Any, only: Iterable[str] | None = None) -> None:
        named, self._before = name_fields(source), name_fields(snapshot)
        names = set(named if only is None else only)
        names |= {getattr(named[name], "follows", name) for name in names & named.keys()}
        self._fields = {name: weakref.ref(named[name]) for name in named if name in names}
        # Each field's stamp, from when it last agreed with its snapshot.
        self._stamps = {name: named[name]._learned_stamp for name in self._fields}

    def guard(self) -> None:
        """Have `keep_attached_ids` refuse any change that this watch would find."""
        _guards[id(self)] = self

    def find_changes(self) -> list[str]:
        """One line for each way in which the source now has other ids. Growth is not among them."""
        return [line for name in self._fields for line in self._compare(name)]

    def catch_up(self, ids: set[int]) -> bool:
        """Snapshot the fields with these `id`s again, if they have only grown. Is any watched?"""
        fields = {n: f for n, ref in self._fields.items() if ids & _with_inner(f := ref()).keys()}
        for name, field in fields.items():
            if field is not None and not self._compare(name):
                self._before[name] = field._make_snapshot()
        return bool(fields)

    def check(self, holder: str) -> None:
        """Raise if the source has other ids than the snapshot that `holder` makes batches with."""
        for name, reference in self._fields.items():  # for each batch, so it must be quick
            is_same = (field := reference()) is None or field._learned_stamp == self._stamps[name]
            if not is_same and (found := self._compare(name, allow_growth=False)):
                raise StateError(
                    f"The field or schema of this {holder} has been extended, built or loaded again since "
                    f"the {holder} was made ({found[0]}), so a model would be trained on the old ids "
                    f"and saved with the new. Make a new {holder}. To keep the old ids, make it from a "
                    "copy.deepcopy of the field or schema, before that changes."
                )

    def _compare(self, name: str, allow_growth: bool = True) -> list[str]:
        field, before = self._fields[name](), self._before[name]
        if field is None or field._learned_stamp == self._stamps[name] or not _is_built(before):
            return []
        states = before._to_state(IDS_ONLY), field._to_state(IDS_ONLY)
        if not (found := differences(*states, allow_growth=allow_growth)):
            self._stamps[name] = field._learned_stamp
        return [f"{excerpt(name)}: {line}" if name else line for line in found]


@contextlib.contextmanager
def keep_attached_ids(*fields: SavedField, loading: object = None) -> Iterator[None]:
    """Undo and refuse what this block does to `fields`, if it moves ids that a model depends on.

    It is also undone if the block raises.

    If the block is `loading` a model's checkpoint, that has the weights for the new ids, so it may.
    The model then refuses to be saved until it has loaded them.
    """
    changing = {key: part for field in fields for key, part in _with_inner(field).items()}
    guards = _find_guards(set(changing))
    backups = [(field, _copy_attributes(field)) for field in changing.values()]
    known = _find_changes(guards)
    try:
        yield
        if not _find_changes(guards) - known or has_attached_weights(loading):
            return
        gc.collect()  # a model that was deleted may linger in a reference cycle
        if found := sorted(_find_changes(guards) - known):
            raise StateError(
                "This would move the ids of a field that is attached to a model, whose weights are "
                f"for the old ones:\n{format_lines(found)}Nothing was changed. extend_vocab adds "
                "tokens without moving any. For a new model, make a new field or schema, or del the "
                "old model first. To keep the model anyway, call attach(..., check=False) before "
                "this, and attach(...) after it."
            )
    except BaseException:
        for field, attributes in backups:
            field.__dict__ = attributes
        raise


def _find_guards(ids: set[int]) -> list["weakref.ref[Watch]"]:
    return [ref for ref in _guards.valuerefs() if (watch := ref()) and watch.catch_up(ids)]


def _find_changes(guards: Iterable["weakref.ref[Watch]"]) -> set[str]:
    return {line for ref in guards if (watch := ref()) for line in watch.find_changes()}


def _with_inner(field: Any) -> dict[int, SavedField]:
    """A field and those that it holds, as a `ListField` does, by their `id`s."""
    parts = (field, *vars(field).values()) if field is not None else ()
    return {id(part): part for part in parts if isinstance(part, SavedField)}


def _copy_attributes(field: SavedField) -> dict[str, Any]:
    """A user's `learn` may change what it has learned in place, so that is copied."""
    return {
        name: copy.deepcopy(v) if name in field.learned and not isinstance(v, Serializable) else v
        for name, v in vars(field).items()
    }


def name_fields(source: Any) -> dict[str, Any]:
    """A schema's fields by name, or a lone field under the name ""."""
    return dict(source) if isinstance(source, Mapping) else {"": source}


def _is_built(field: Any) -> bool:
    try:
        field._refuse_if_unbuilt()
    except UsageError:
        return False
    return True
