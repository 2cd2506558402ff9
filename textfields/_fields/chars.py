"""The characters of each token of another field."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.outputs import PaddedChars
from .._arrays.ragged import Array, Layout, Ragged, frame, gather, offsets_from, unchecked_ragged
from .._arrays.tables import TokenCounts
from .._steps import Pipeline
from .._steps.pipeline import token_list
from .._utils.checks import check_bool, check_dtype, check_optional_int, check_optional_str
from .._utils.errors import DataError, UsageError
from .._utils.registry import register
from .._vocab.vocab import Vocab
from .base import check_layout
from .follower import Follower
from .padded import check_id_line
from .tokens import ID_DTYPES, TokenField

END_OF_WORD = -1  # closes each word, so that two levels fit in one Ragged


@register("CharField")
class CharField(TokenField, Follower):
    """Words to character ids, `[batch, words, chars]`.

    The words are those of the field that `follows` names, before lowercasing; with none, values
    are lists of words. `max_length` caps a word, and `min_width` is the least size of `chars`.

    >>> field = CharField(min_width=3)
    >>> field.build_vocab([["ab", "a"]])
    >>> field.process([["ab", "a"]]).ids.tolist()
    [[[2, 3, 1], [2, 1, 1]]]
    """

    incidental = ("max_length", "min_width", "batch_first", "dtype", "follows", "vectors", "given")
    is_sequence = True
    _reads_leaders_column = True

    lower: bool
    max_length: int | None
    min_width: int
    batch_first: bool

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
        markers = (bos_token is not None) + (eos_token is not None)
        self._padding_layout = Layout(batch_first=check_bool("batch_first", batch_first))
        self._word_layout = check_layout(min_width, 1, "right", True)
        pipeline = Pipeline("chars", lower)
        super().__init__(
            pipeline,
            vocab,
            follows=check_optional_str("follows", follows),
            lower=pipeline.lower,
            max_length=check_optional_int("max_length", max_length, max(markers, 1)),
            min_width=self._word_layout.min_width,
            unk_token=unk_token,
            pad_token=pad_token,
            bos_token=bos_token,
            eos_token=eos_token,
            batch_first=self._padding_layout.batch_first,
            dtype=check_dtype(dtype, ID_DTYPES),
        )

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """Each row's words one after another, each closed by -1."""
        self._check_built()
        rows = self._words(values)
        words = [word for row in rows for word in row]
        bos, eos = self._ids.get("bos_token"), self._ids.get("eos_token")
        spelled = frame(self._look_up(words), self.max_length, "right", bos, eos)
        with_blank = unchecked_ragged(
            spelled.values, np.append(spelled.offsets, len(spelled.values))
        )
        numbers = unchecked_ragged(np.arange(len(words)), offsets_from(list(map(len, rows))))
        kept = self._in_step(numbers, len(words))  # a marker is a word with no characters
        closed = frame(gather(with_blank, kept.values), None, last=END_OF_WORD)
        return unchecked_ragged(closed.values, closed.offsets[kept.offsets])

    def from_ragged(self, ragged: Ragged) -> PaddedChars:
        """Words padded to one width, and rows to one number of words."""
        check_id_line(ragged, END_OF_WORD, len(self._built()))
        is_end = ragged.values == END_OF_WORD
        if is_end.size and not is_end[-1]:
            raise DataError("The last word has no end. If these rows are cached, cache again.")
        ends = np.flatnonzero(is_end)
        words = unchecked_ragged(ragged.values[~is_end], np.append(0, ends - np.arange(len(ends))))
        pad, rows = self._ids["pad_token"], np.searchsorted(ends, ragged.offsets)
        spelled, sizes, _ = words.pad(pad, self.dtype, self._word_layout)
        char_lengths = unchecked_ragged(sizes, rows).pad(0, np.int64, self._padding_layout)[0]
        return PaddedChars(
            *unchecked_ragged(spelled, rows).pad(pad, None, self._padding_layout), char_lengths
        )

    def _tally_into(self, total: TokenCounts | None, values: Sequence[Any]) -> TokenCounts:
        return super()._tally_into(total, [word for row in self._words(values) for word in row])

    def _output_lengths(self, ragged: Ragged) -> Array:
        return np.diff(
            np.searchsorted(np.flatnonzero(ragged.values == END_OF_WORD), ragged.offsets)
        )

    def _words(self, values: Sequence[Any]) -> list[Sequence[str]]:
        own, followed = self._split(values)
        if followed is not None:
            return followed
        return [token_list(value, "Split it, or follow a Field in a schema.") for value in own]
