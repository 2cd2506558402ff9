"""One class for each token of another field."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from .._arrays.outputs import Padded, as_array
from .._arrays.ragged import Layout, Ragged, offsets_from, unchecked_ragged
from .._utils.checks import check_bool, check_optional_str
from .._utils.errors import DataError, excerpt
from .._utils.registry import register
from .classes import IGNORE, ClassField, Label, check_sep, label_list
from .follower import Follower
from .padded import id_rows


@register("TagField")
class TagField(ClassField, Follower):
    """Lists of tags to ids, padded with -100, which also stands at the followed field's markers.

    >>> from textfields import Field, Schema
    >>> schema = Schema(words=Field(eos_token="<eos>"), tags=TagField(follows="words"))
    >>> schema.build_vocab([("birds sing", ["NOUN", "VERB"])])
    >>> schema.process([("birds sing", ["NOUN", "VERB"])])["tags"].ids.tolist()
    [[0, 1, -100]]
    """

    incidental = ("on_unknown", "counts", "batch_first", "follows")
    is_sequence = True

    sep: str | None
    batch_first: bool

    def __init__(
        self,
        follows: str | None = None,
        *,
        classes: Iterable[Label] | None = None,
        sep: str | None = None,
        on_unknown: str = "error",
        batch_first: bool = True,
    ) -> None:
        self._padding_layout = Layout(batch_first=check_bool("batch_first", batch_first))
        super().__init__(
            classes,
            on_unknown,
            follows=check_optional_str("follows", follows),
            sep=check_sep(sep),
            batch_first=self._padding_layout.batch_first,
        )

    def decode(self, ids: Any, mask: Any = None) -> Any:
        """The tags of one row of ids, or of each row of a batch, without the padding.

        Predictions have no -100 in them, so give those with the `mask` of their batch. If the
        followed field has markers, `batch["tags"].ids != -100` leaves them out too. With
        `on_unknown="ignore"`, an ignored tag is None, so that the others keep their places.
        """
        rows, is_batch = id_rows(ids, mask, self.batch_first)
        names = [self._names(as_array(row).tolist()) for row in rows]
        if self.on_unknown == "error":
            names = [[name for name in row if name is not None] for row in names]
        elif mask is None and not hasattr(ids, "mask"):
            names = list(map(_without_none_at_ends, names))
        return names if is_batch else names[0]

    def tally(self, values: Sequence[Any]) -> Counter[Label]:
        """The count of each tag."""
        return self._count(tag for row in self._tags(values) for tag in row)

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """The ids of each row's tags, cut with the followed field."""
        self._check_built()
        rows = self._tags(values)
        ids = self._look_up(tag for row in rows for tag in row)
        return self._in_step(unchecked_ragged(ids, offsets_from(list(map(len, rows)))), IGNORE)

    def from_ragged(self, ragged: Ragged) -> Padded:
        """Rows of tag ids, padded as the followed field is."""
        return Padded(*ragged.pad(IGNORE, "int64", self._padding_layout))

    def _tags(self, values: Sequence[Any]) -> list[list[Label]]:
        own, followed = self._split(values)
        rows = [label_list(value, self.sep) for value in own]
        for tags, words in zip(rows, followed or (), strict=False):
            if len(tags) != len(words):
                raise DataError(
                    f"there are {len(tags)} tags for the {len(words)} tokens of {excerpt(self.follows)}. "
                    "Give one tag a token; if the words are split already, use Field(None)."
                )
        return rows


def _without_none_at_ends(row: list[Any]) -> list[Any]:
    known = [place for place, name in enumerate(row) if name is not None]
    return row[known[0] : known[-1] + 1] if known else []
