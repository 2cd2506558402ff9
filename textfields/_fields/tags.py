"""One class for each token of another field."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, cast

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.encoding import Encoding
from .._arrays.outputs import Padded, as_array
from .._arrays.ragged import (
    Array,
    Layout,
    Ragged,
    lengths_of,
    offsets_from,
    to_lists,
    unchecked_ragged,
)
from .._utils.checks import check_bool, check_choice
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .base import BaseField
from .classes import Label, check_sep, label_list
from .decoding import split_id_rows
from .draft import DraftsClasses
from .follower import Follower
from .observation import Observation
from .options import list_arguments, option
from .predictions import IGNORE, Prediction, choose_word_slots, pick_classes
from .subword import SubwordField


class WordClassField(DraftsClasses, Follower):
    """What `TagField` and `EntityField` share: a class for each word, on the leader's tokens."""

    incidental: ClassVar[tuple[str, ...]] = ("on_unknown", "counts", "batch_first", "follows")
    is_sequence = True

    subwords = option(check_choice, ("first", "all"))
    batch_first = option(check_bool)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.declare_padding(batch_first=self.batch_first)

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

    def from_ragged(self, ragged: Ragged, layout: Layout | None = None) -> Padded:
        """Pad rows of class ids with -100.

        Args:
            ragged: Rows that `to_ragged` gave.
            layout: How to pad, if not by this field's options. A schema passes that of the followed field.
        """
        return Padded(*ragged.pad(IGNORE, "int64", layout or self._padding_layout))

    def row_from_json(self, value: Any) -> list[Label]:
        return [name for name in super().row_from_json(value) if name is not None]

    def _find_tagged(self, encoding: Encoding) -> Array:
        """Whether each token gets a class, and not -100."""
        is_tagged: Array = (encoding.word_ids >= 0) & (encoding.is_first | (self.subwords == "all"))
        return is_tagged

    def _check_tag_count(self, tags: int, words: int) -> None:
        if tags != words:
            raise DataError(
                f"there are {tags} tags for the {words} tokens of {excerpt(self.follows)}.",
                hint="Give one tag a word. If the words are split already, give them as a list, to a "
                "Field(None), or to a Field or SubwordField with pretokenize=.",
            )

    def _predict_words(
        self, prediction: Prediction
    ) -> tuple[Array, Array, list[Any], Array | None]:
        """The words that are in any window, and each one's slot, tag and probability."""
        assert prediction.leader is not None
        words, slots = choose_word_slots(prediction.leader)
        scores = prediction.unpad(prediction.values)[slots]
        ids, probabilities = pick_classes(scores, len(self._built()))
        return words, slots, self._names(ids.tolist()), probabilities

    def _split_by_row(self, encoding: Encoding, words: Array, tags: list[Any]) -> list[list[Any]]:
        """A tag for each word of each row, with None for the words that are not among `words`."""
        edges = offsets_from(encoding.word_counts)
        by_word = np.full(edges[-1], None, object)
        by_word[words] = tags
        return to_lists(unchecked_ragged(by_word, edges))


@register("TagField")
class TagField(WordClassField):
    """Turns a tag for each word into class ids, with -100 for padding and special tokens.

    Args:
        follows: The schema's output whose words these tags belong to. The tags are then
            truncated and padded as it is.
        classes: The classes in id order. By default `build_vocab` finds and sorts them.
        sep: Split a value that is a string at this separator. Lists need none.
        subwords: Which subwords of a word get its tag: "first", or "all". The others get -100.
        on_unknown: What an unseen tag does: "error", or "ignore" to give -100, which losses skip.
        batch_first: Give `[batch, time]`. With False, give `[time, batch]`.

    >>> from textfields import Field, Schema
    >>> schema = Schema(words=Field(eos_token="<eos>"), tags=TagField(follows="words"))
    >>> schema.build_vocab([("birds sing", ["NOUN", "VERB"])])
    >>> schema.process([("birds sing", ["NOUN", "VERB"])])["tags"].ids.tolist()
    [[0, 1, -100]]
    """

    sep = option(check_sep)

    def __init__(
        self,
        follows: str | None = None,
        *,
        classes: Iterable[Label] | None = None,
        sep: str | None = None,
        subwords: str = "first",
        on_unknown: str = "error",
        batch_first: bool = True,
    ) -> None:
        super().__init__(**list_arguments(locals()))

    def to_ragged(self, values: Sequence[Any], leader: LeaderResult | None = None) -> Ragged:
        """Convert each row's tags to class ids.

        Args:
            values: A batch of lists of tags.
            leader: What the field that this one follows made of the same rows. A schema passes it.
        """
        self._refuse_if_unbuilt()
        rows = self._resolve(values, leader)
        ids = self._look_up(itertools.chain.from_iterable(rows))
        if leader is None:
            return unchecked_ragged(ids, offsets_from(lengths_of(rows)))
        words = np.where(self._find_tagged(leader.encoding), leader.encoding.word_ids, -1)
        return leader.arrangement.take(np.append(ids, np.int32(IGNORE))[words], IGNORE)

    def _check_leader(self, leader: BaseField) -> None:
        if isinstance(leader, SubwordField) and leader.pretokenize is None:
            raise UsageError(
                f"follows={excerpt(self.follows)} must name a Field, or a SubwordField that has words "
                'to tag. Give that one pretokenize="whitespace", or pretokenize="words".'
            )
        super()._check_leader(leader)

    def _list_labels(self, values: Sequence[Any]) -> list[Label]:
        return super()._list_labels(list(itertools.chain.from_iterable(self._resolve(values))))

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        lengths = None if self.follows is not None else lengths_of(self._resolve(values))
        return dataclasses.replace(
            super()._observe_values(values), lengths=lengths, units=("rows", "tags")
        )

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        if prediction.leader is None:
            raise UsageError(
                "To match tags to words, a TagField needs follows=. Or use its own decode."
            )
        words, _, tags, _ = self._predict_words(prediction)
        return self._split_by_row(prediction.leader.encoding, words, tags)

    def _resolve(self, values: Sequence[Any], leader: LeaderResult | None = None) -> list[Any]:
        """Each row's tags. With a leader, there must be one for each of its words."""
        if set(map(type, values)) <= {list}:  # callers check the tags, all at once
            rows = list(values)
        else:
            rows = [label_list(value, self.sep, self.on_unknown == "ignore") for value in values]
        counts = leader.encoding.word_counts.tolist() if leader else []
        if leader and (sizes := list(map(len, rows))) != counts:
            for size, count in zip(sizes, counts, strict=False):
                self._check_tag_count(size, count)
        return rows


def _without_none_at_ends(row: list[Any]) -> list[Any]:
    known = [place for place, name in enumerate(row) if name is not None]
    return row[known[0] : known[-1] + 1] if known else []
