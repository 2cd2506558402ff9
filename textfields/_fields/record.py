"""What a built-in field has learned: one immutable record, which building or loading replaces."""

import copy
import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, Self

from .._serialization.serializable import IDS_ONLY, SaveOptions
from .base import BaseField


@dataclasses.dataclass(frozen=True, eq=False)
class Learned:
    """The base of those records. A member is saved under its name, unless it is None."""

    given: bool | None = None  # the user supplied it, so a schema does not build it again
    stamp: object = dataclasses.field(default_factory=object, init=False)  # no other record has it

    def select(self, include: SaveOptions) -> Self:
        """The record without the optional parts that `include` leaves out."""
        return self


class RecordField(BaseField):
    """A field that keeps all that it has learned in `_learned`."""

    _learned: Learned
    _learned_stamp: Any = property(operator.attrgetter("_learned.stamp"))  # read for each batch

    def _use(self, learned: Any) -> None:
        """Take a record, and derive from it what look-ups need. Or raise, and keep the old one."""
        raise NotImplementedError

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        record = self._learned.select(include)
        return {n: value for n in self.learned if (value := getattr(record, n, None)) is not None}

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        self._use(dataclasses.replace(self._learned, **learned))

    def _make_snapshot(self) -> Self:
        twin = copy.copy(self)
        vars(twin)["_learned"] = self._learned.select(IDS_ONLY)
        return twin

    def _needs_data(self) -> bool:
        return not self._learned.given
