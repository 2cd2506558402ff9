"""Fields that can encode values before they are built, with provisional ids."""

import collections
import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.ragged import Array, Ragged, unchecked_ragged
from .classes import ClassField, Label, LearnedClasses
from .predictions import IGNORE

Part = tuple[Ragged, Array | None]
"""An output's rows and, if it may make several of one value, the value that each is from."""


class Draft(NamedTuple):
    """One chunk of an output, which still depends on what its field will learn."""

    ids: Ragged
    """Provisional ids: a `TokenCounts`'s, or places in `labels`. Negative ones are the field's own."""

    labels: Sequence[Label] = ()


class Drafts:
    """What a built-in field adds so that `build_and_cache` need not keep its raw values."""

    @property
    def _can_draft(self) -> bool:
        return True

    def _make_draft(self, values: Sequence[Any], tally: Any, leader: LeaderResult | None) -> Draft:
        """The draft of `values`, which have just been added to `tally`."""
        raise NotImplementedError

    def _make_finisher(self, tally: Any) -> Callable[[Draft], Part]:
        """Once the field has learned from `tally`: what turns a draft into the field's rows."""
        raise NotImplementedError


class DraftsClasses(ClassField, Drafts):
    """A field whose rows are class ids and -100, laid out in a way that the classes do not affect."""

    def _make_draft(self, values: Sequence[Any], tally: Any, leader: LeaderResult | None) -> Draft:
        twin: Any = copy.copy(self)
        ids: dict[Label, int] = collections.defaultdict(itertools.count().__next__)
        vars(twin).update(_learned=LearnedClasses(classes=()), _ids=ids)
        return Draft(twin.to_ragged(values, *([leader] if leader else ())), list(ids))

    def _make_finisher(self, tally: Any) -> Callable[[Draft], Part]:
        def finish(draft: Draft) -> Part:
            final = np.append(self._look_up(draft.labels), np.int32(IGNORE))
            return renumber(draft.ids, final, np.maximum(draft.ids.values, -1)), None

        return finish


def renumber(ragged: Ragged, numbers: Array, values: Array | None = None) -> Ragged:
    """The same rows, with `numbers[value]` for each of their values, or of the given `values`."""
    renumbered = numbers.take(ragged.values if values is None else values)
    return unchecked_ragged(renumbered, ragged.offsets, ragged.sides)
