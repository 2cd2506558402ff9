"""One class for each token of another field."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, cast

from .._arrays.outputs import Padded, as_array
from .._arrays.ragged import Layout, Ragged, lengths_of, offsets_from, unchecked_ragged
from .._utils.checks import check_bool, check_optional_str
from .._utils.errors import DataError, excerpt
from .._utils.registry import register
from .classes import IGNORE, ClassField, Label, check_sep, label_list
from .decoding import split_id_rows
from .follower import Follower, take_by_word
from .observation import Observation
from .text_base import Encoded


@register("TagField")
class TagField(ClassField, Follower):
    """Turns a tag for each word into class ids, with -100 for padding and special tokens.

    Args:
        follows: The schema's output whose words these tags belong to. The tags are then
            truncated and padded as it is.
        classes: The classes in id order. By default `build_vocab` finds and sorts them.
        sep: Split a value that is a string at this separator. Lists need none.
        on_unknown: What an unseen tag does: "error", or "ignore" to give -100, which losses skip.
        batch_first: Give `[batch, time]`. With False, give `[time, batch]`.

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

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Turn a batch of rows of tags into padded ids.

        Args:
            values: A list of tags, or a string with `sep` between them, for each row.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(Padded, super().process(values, return_tensors=return_tensors))

    def decode(self, ids: Any, mask: Any = None) -> list[Any]:
        """Turn tag ids back into tags, without the padding.

        With `on_unknown="ignore"`, an ignored tag is None, so that the others keep their places.

        Args:
            ids: One row of ids, which gives a list of tags, or a batch, which gives a list of those.
            mask: True where a tag is wanted. Predictions have no -100 in them, so they need it. If
                the leader has special tokens, pass `batch["tags"].ids != -100`.
        """
        rows, is_batch = split_id_rows(ids, mask, self.batch_first)
        names = [self._names(as_array(row).tolist()) for row in rows]
        if self.on_unknown == "error":
            names = [[name for name in row if name is not None] for row in names]
        elif mask is None and not hasattr(ids, "mask"):
            names = list(map(_without_none_at_ends, names))
        return names if is_batch else names[0]

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._check_built()
        rows, encoded = self._tags(values)
        ids = self._look_up(tag for row in rows for tag in row)
        if encoded is None:
            return unchecked_ragged(ids, offsets_from(lengths_of(rows)))
        return take_by_word(encoded, ids, IGNORE)

    def from_ragged(self, ragged: Ragged) -> Padded:
        return Padded(*ragged.pad(IGNORE, "int64", self._padding_layout))

    def _list_labels(self, values: Sequence[Any]) -> list[Label]:
        return [tag for row in self._tags(values)[0] for tag in row]

    def _observe(self, values: Sequence[Any]) -> Observation:
        lengths = None if self._leader else lengths_of(self._tags(values)[0])
        return dataclasses.replace(
            super()._observe(values), lengths=lengths, units=("rows", "tags")
        )

    def _from_json(self, value: Any) -> list[Label]:
        return [name for name in super()._from_json(value) if name is not None]

    def _tags(self, values: Sequence[Any]) -> tuple[list[list[Label]], Encoded | None]:
        """Each row's tags, and the leader's result if there is a leader."""
        own, encoded = self._split_values(values)
        rows = [label_list(value, self.sep) for value in own]
        for tags, words in zip(rows, (encoded and encoded.encoding.words) or (), strict=False):
            if len(tags) != len(words):
                raise DataError(
                    f"there are {len(tags)} tags for the {len(words)} tokens of {excerpt(self.follows)}. "
                    "Give one tag a token; if the words are split already, use Field(None)."
                )
        return rows, encoded


def _without_none_at_ends(row: list[Any]) -> list[Any]:
    known = [place for place, name in enumerate(row) if name is not None]
    return row[known[0] : known[-1] + 1] if known else []
