"""The characters of each token of another field."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.arrangement import Arranger, LeaderResult, Template
from .._arrays.outputs import PaddedChars
from .._arrays.ragged import (
    Array,
    Layout,
    Ragged,
    gather,
    lengths_of,
    offsets_from,
    to_lists,
    unchecked_ragged,
)
from .._arrays.sides import WORD_LENGTHS, nest, unnest
from .._arrays.tables import TokenCounts
from .._steps import Pipeline
from .._steps.pipeline import token_lists
from .._utils.checks import check_bool, check_optional_int
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .._vocab.vocab import Vocab
from .base import BaseField
from .decoding import check_cached_ids
from .draft import Draft, Part, renumber
from .follower import Follower
from .observation import Observation
from .options import check_layout, list_arguments, option
from .text import Field
from .tokens import TokenField

_MARKS = {"bos_token": -2, "eos_token": -1}  # with their ids in a draft


@register("CharField")
class CharField(TokenField, Follower):
    """Turns words into character ids, of shape `[batch, words, chars]`.

    Args:
        follows: The schema's output whose words to spell, as they are before lowercasing. With
            None, each value is a list of words.
        lower: Lowercase each character.
        max_length: Truncate words to this many characters, counting special tokens.
        min_width: Pad words to at least this many characters.
        unk_token: The token that stands for unknown ones.
        pad_token: The token that pads words and rows.
        bos_token: A special token to put at the start of each word.
        eos_token: A special token to put at the end of each word.
        batch_first: Give `[batch, words, chars]`. With False, give `[words, batch, chars]`.
        dtype: The integer dtype of the ids.
        vocab: A vocabulary to use in place of building one: a `Vocab`, or tokens in id order.

    >>> field = CharField(min_width=3)
    >>> field.build_vocab([["ab", "a"]])
    >>> field.process([["ab", "a"]]).ids.tolist()
    [[[2, 3, 1], [2, 1, 1]]]
    """

    incidental = ("max_length", "min_width", "batch_first", "dtype", "follows", "vectors", "given")
    is_sequence = True

    lower: bool
    max_length = option(check_optional_int, 1)
    min_width: int
    batch_first = option(check_bool)

    def __init__(
        self,
        follows: str | None = None,
        *,
        lower: bool = False,
        max_length: int | None = 32,
        min_width: int = 1,
        unk_token: str | None = "<unk>",
        pad_token: str = "<pad>",
        bos_token: str | None = None,
        eos_token: str | None = None,
        batch_first: bool = True,
        dtype: Any = "int64",
        vocab: Vocab | Sequence[str] | None = None,
    ) -> None:
        if pad_token is None:
            raise UsageError("A CharField needs a pad_token.")
        check_optional_int(
            "max_length", max_length, (bos_token is not None) + (eos_token is not None)
        )
        self._word_layout = check_layout(min_width, 1, "right", True)
        min_width = self._word_layout.min_width
        super().__init__(Pipeline("chars", lower), **list_arguments(locals()))
        self.declare_padding(batch_first=batch_first)

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> PaddedChars:
        """Turn a batch of rows of words into padded character ids.

        Args:
            values: A list of words for each row.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(PaddedChars, super().process(values, return_tensors=return_tensors))

    def to_ragged(self, values: Sequence[Any], leader: LeaderResult | None = None) -> Ragged:
        """Convert each row's words to the ids of their characters.

        Args:
            values: A batch of raw values.
            leader: What the field that this one follows made of the same rows. A schema passes it.
        """
        self._refuse_if_unbuilt()
        rows = self._resolve(values, leader)
        return self._spell(rows, self._look_up(_join_words(rows)).values, self._special_ids, leader)

    def _spell(
        self,
        rows: Sequence[Sequence[str]],
        ids: Array,
        special_ids: Mapping[str, int],
        leader: LeaderResult | None,
    ) -> Ragged:
        """Lay out the `ids` of all the characters in `rows`."""
        sizes = np.fromiter(map(len, itertools.chain.from_iterable(rows)), np.int64)
        template = Template().with_bos_eos(*map(special_ids.get, _MARKS))
        whole = unchecked_ragged(ids, offsets_from(sizes))
        framed = Arranger(template, self.max_length).apply(whole)
        # The leader's special tokens get one more word, which has no characters.
        spelled = unchecked_ragged(framed.values, np.append(framed.offsets, len(framed.values)))
        kept = unchecked_ragged(np.arange(len(sizes)), offsets_from(lengths_of(rows)))
        if leader is not None:
            is_spelled = leader.encoding.word_ids >= 0  # the unk of an empty row is not
            words = np.where(is_spelled, is_spelled.cumsum() - 1, len(sizes))
            kept = leader.arrangement.take(words, len(sizes))
        is_whole = np.array_equal(kept.values, np.arange(len(sizes)))
        return nest(
            framed if is_whole else gather(spelled, kept.values), kept.offsets, WORD_LENGTHS
        )

    def from_ragged(self, ragged: Ragged, layout: Layout | None = None) -> PaddedChars:
        """Pad the words of each row, and the characters of each word.

        Args:
            ragged: Rows that `to_ragged` gave.
            layout: How to pad, if not by this field's options. A schema passes that of the followed field.
        """
        check_cached_ids(ragged, 0, len(self._built()))
        spelled = unnest(ragged, WORD_LENGTHS)[0]
        layout = (layout or self._padding_layout)._replace(batch_first=True)
        char_lengths, lengths, mask = ragged.sides[WORD_LENGTHS].pad(0, "int64", layout)
        # Rows are padded with words of no characters, so the ids need padding only once.
        words = unchecked_ragged(spelled.values, offsets_from(char_lengths.ravel()))
        ids = words.pad(self._special_ids["pad_token"], self.dtype, self._word_layout)[0]
        ids = ids.reshape(*mask.shape, ids.shape[1])
        if not self._padding_layout.batch_first:
            ids, mask, char_lengths = (a.swapaxes(0, 1).copy() for a in (ids, mask, char_lengths))
        return PaddedChars(ids, lengths, mask, char_lengths)

    def _check_leader(self, leader: BaseField) -> None:
        if not isinstance(leader, Field):
            raise UsageError(
                f"follows={excerpt(self.follows)} must name a Field; it names {leader!r}."
            )
        super()._check_leader(leader)

    def tally(self, values: Sequence[Any], into: TokenCounts | None = None) -> TokenCounts:
        return super().tally(_join_words(self._resolve(values)), into)

    @property
    def _can_draft(self) -> bool:
        return self.unk_token is not None  # else even a character that is truncated may be refused

    def _make_draft(self, values: Sequence[Any], tally: Any, leader: LeaderResult | None) -> Draft:
        marks = {name: index for name, index in _MARKS.items() if name in self._special_ids}
        ids = tally.numbered.pop().values
        return Draft(self._spell(self._resolve(values, leader), ids, marks, leader))

    def _make_finisher(self, tally: TokenCounts) -> Callable[[Draft], Part]:
        marks = np.array([self._special_ids.get(name, 0) for name in _MARKS], np.int32)
        final = np.append(self._table.translate(tally, self._missing), marks)
        return lambda draft: (renumber(draft.ids, final), None)

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        found = super()._observe_values([word for row in self._resolve(values) for word in row])
        return dataclasses.replace(found, units=("words", "characters"))

    def rows_to_json(self, ragged: Ragged) -> list[Any]:
        spelled, firsts = unnest(ragged, WORD_LENGTHS)
        words = to_lists(spelled)
        return [words[start:end] for start, end in itertools.pairwise(firsts.tolist())]

    def row_from_json(self, value: Any) -> list[str]:
        if not isinstance(value, list):
            raise DataError(f"expected a list of ids for each word; got {excerpt(value)}.")
        return ["".join(self._name_json_ids(word)) for word in value]

    def _output_lengths(self, ragged: Ragged) -> Array:
        return np.diff(unnest(ragged, WORD_LENGTHS)[1])

    def _resolve(self, values: Sequence[Any], leader: LeaderResult | None = None) -> Sequence[Any]:
        """Each row's words, which are the leader's if there is one."""
        if leader is not None:
            return leader.encoding.words
        return token_lists(values, "Split it, or follow a Field in a schema.")


def _join_words(rows: Sequence[Sequence[str]]) -> list[str]:
    """One text for each row. It has the ids of its words, as each character is handled alone."""
    return list(map("".join, rows))
