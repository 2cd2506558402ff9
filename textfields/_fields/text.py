"""Text as a padded sequence of token ids."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.arrangement import LeaderResult, Template
from .._arrays.encoding import Encoding
from .._arrays.outputs import Padded
from .._arrays.ragged import (
    Ragged,
    fill_empty,
    lengths_of,
    offsets_from,
    one_per_row,
    unchecked_ragged,
)
from .._arrays.tables import TokenCounts
from .._export import Export, export_words
from .._steps import Pipeline, Step, StepLike
from .._steps.offsets import find_word_offsets, span_whole_words
from .._steps.pretokenize import WordsPipeline, holds_lists
from .._subwords import SplitWords
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .._utils.row_errors import with_row_context
from .._vocab.vocab import Vocab
from .decoding import strip_special_tokens
from .draft import Draft, Part
from .fast_path import FastPath, make_fast_path
from .options import list_arguments
from .text_base import ARRANGING_OPTIONS, MASK_TOKENS, TextField, TokenInfo
from .tokens import LearnedTokens, TokenField


@register("Field")
class Field(TokenField, TextField):
    """Turns raw text into padded token ids, with a vocabulary that it builds.

    A text is normalized, tokenized, lowercased, transformed and looked up. It is then truncated,
    given its special tokens, and padded.

    A pad, bos or eos token that the text itself spells is an unknown word.

    Args:
        tokenize: The step that splits a text into tokens: "whitespace", "words", "basic_english",
            "chars", a `Step`, or a registered function. With None, values are lists of tokens.
        pretokenize: Such a step, in place of `tokenize`, for values that are texts or lists of words.
            It splits a given word too, as it would in a text, and each part gets the word's tag.
        lower: Lowercase each token.
        normalize: Steps from text to text, which run before tokenizing.
        transform: Steps from tokens to tokens, which run after lowercasing.
        unk_token: The token that stands for unknown ones. With None, they raise.
        pad_token: The token that pads rows to one width. With None, a batch that needs it raises.
        bos_token: A special token to put at the start of each row.
        eos_token: A special token to put at the end of each row.
        max_length: Truncate rows to this many tokens, counting special tokens.
        truncation_side: The end that truncation removes: "right" or "left".
        overlap: Split a longer text into windows of `max_length` that share this many tokens,
            in place of truncating it.
        min_width: Pad every batch to at least this width.
        pad_to_multiple_of: Round the width of a batch up to a multiple of this.
        padding_side: Where padding goes: "right" or "left".
        batch_first: Give `[batch, time]`. With False, give `[time, batch]`.
        dtype: The integer dtype of the ids.
        on_unknown: What an unknown token becomes: "unk", "drop" or "error".
        on_empty: What a text with no tokens becomes: "keep" (an empty row), "unk" or "error".
        hash_buckets: Hash unknown tokens into this many extra ids, in place of `unk_token`. The id
            is `len(vocab) + crc32(UTF-8) % hash_buckets`.
        vocab: A vocabulary to use in place of building one: a `Vocab`, tokens in id order, or a dict
            of their ids. It must hold the field's special tokens.
        missing: The text to use for None or NaN. By default they raise.
        join: Make one text of a tuple or list of texts, such as several columns, with this between them.

    >>> field = Field(lower=True, eos_token="<eos>")
    >>> field.build_vocab(["to be or not to be"])
    >>> field.process(["To be", "or"]).ids.tolist()
    [[4, 3, 2], [6, 2, 1]]
    """

    incidental = (*ARRANGING_OPTIONS, "on_unknown", "on_empty", "missing", "vectors", "given")

    pretokenize: Step | None = None
    lower: bool
    transform: tuple[Step, ...]

    _fast_path: FastPath | None = None

    def __init__(
        self,
        tokenize: StepLike | None = "whitespace",
        *,
        pretokenize: StepLike | None = None,
        lower: bool = False,
        normalize: StepLike | Sequence[StepLike] = (),
        transform: StepLike | Sequence[StepLike] = (),
        unk_token: str | None = "<unk>",
        pad_token: str | None = "<pad>",
        bos_token: str | None = None,
        eos_token: str | None = None,
        max_length: int | None = None,
        truncation_side: str = "right",
        overlap: int | None = None,
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
        batch_first: bool = True,
        dtype: Any = "int64",
        on_unknown: str = "unk",
        on_empty: str = "keep",
        hash_buckets: int = 0,
        vocab: Vocab | Sequence[str] | None = None,
        missing: str | Sequence[str] | None = None,
        join: str | None = None,
    ) -> None:
        if pretokenize is not None and tokenize not in ("whitespace", Step("whitespace")):
            raise UsageError("takes the place of tokenize. Leave that out.", option="pretokenize")
        super().__init__(
            (Pipeline if pretokenize is None else WordsPipeline)(
                pretokenize or tokenize, lower, normalize, transform, missing, join
            ),
            **list_arguments(locals()),
        )

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Turn a batch of raw texts into padded ids, their lengths and a mask.

        Args:
            values: The raw texts.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        fast = self._fast_path and type(values) is list and self._fast_path(values, return_tensors)
        return fast or super().process(values, return_tensors=return_tensors)

    def tokenize(self, text: Any) -> list[str]:
        """Give the tokens of one raw text, as they are looked up.

        Args:
            text: One raw value.
        """
        tokens = self._text_pipeline.tokens
        return list(with_row_context(tokens, [text], lambda _: f"tokenize({excerpt(text)})")[0])

    def from_ragged(self, ragged: Ragged) -> Padded:
        fill = self._special_ids.get("pad_token", 0)
        padded = tuple.__new__(Padded, ragged.pad(fill, self.dtype, self._padding_layout))
        if self.pad_token is None and not padded.mask.all():
            raise DataError("These rows need padding, and pad_token is None. Give the field one.")
        return padded

    def _encode_ids(self, values: Sequence[Any], may_stop_early: bool = False) -> Ragged:
        return self._look_up(values, None, self._needed if may_stop_early else 0)

    def _encode(self, values: Sequence[Any], columns: Collection[str]) -> Encoding:
        if self.on_unknown == "drop":
            raise UsageError('With on_unknown="drop", tokens cannot be matched to words.')
        values = self._text_pipeline.input.read(values)
        words = self._text_pipeline.words(values)
        tokens = self._text_pipeline.tokens(values, words) if self.transform else None
        lengths = lengths_of(words)
        if tokens is not None and (lengths_of(tokens) != lengths).any():
            raise DataError(
                "a transform changes the number of tokens, so nothing can follow this field. "
                "Move that work into the tokenizer, or into the data."
            )
        padded = unchecked_ragged(np.arange(lengths.sum()), offsets_from(lengths))
        padded = fill_empty(padded, -1) if self.on_empty == "unk" else padded
        word_ids = padded.values
        encoding = Encoding(padded.lengths, values=values, word_counts=lengths, word_ids=word_ids)
        encoding.is_first, encoding.words, encoding.tokens = word_ids >= 0, words, tokens
        if "ids" in columns:
            self._refuse_if_unbuilt()
            encoding.ids = self._look_up(values, encoding).values
        if self.pretokenize is not None and holds_lists(values):  # a word may be several tokens
            parts = one_per_row(np.zeros(lengths.sum(), np.int32))
            given = SplitWords(self._text_pipeline, values).describe(parts, {"word_ids", *columns})
            encoding.word_counts = given.word_counts
            encoding.word_ids = np.append(given.word_ids, -1)[word_ids]
            if "word_offsets" in columns or "offsets" in columns:
                offsets = np.vstack([given.word_offsets, [0, 0]])
                encoding.word_offsets = encoding.offsets = offsets[word_ids]
        elif "word_offsets" in columns or "offsets" in columns:
            if self._text_pipeline.tokenize is None:
                offsets = span_whole_words(values)
            else:
                offsets = find_word_offsets(self._text_pipeline, values, words)
            encoding.word_offsets = encoding.offsets = np.vstack([offsets, [0, 0]])[word_ids]
        return encoding

    def _list_spelled(self, texts: list[str]) -> list[list[str]] | None:
        """The special tokens that each text gets ids for, or None if no text can get any."""
        names = () if (vocab := self.vocab) is None else vocab.itos[: vocab._contents.num_specials]
        if not (extra := set(names).difference(self._special_tokens().values())):
            return None
        return [[t for t in row if t in extra] for row in self._text_pipeline.tokens(texts)]

    def _to_export(self) -> Export:
        self._refuse_if_unbuilt()
        return export_words(self, self._arranger, self._encode_ids)

    def _token_info(self) -> TokenInfo:
        if (vocab := self.vocab) is None:
            return TokenInfo(self._arranger.template)
        special_ids = {*self._special_ids.values(), *range(vocab._contents.num_specials)}
        masks = self._table.find([list(MASK_TOKENS)], -1).values.tolist()
        mask_id = next((index for index in masks if index >= 0), None)
        return TokenInfo(self._arranger.template, self.num_ids, special_ids, mask_id)

    def _tally_from(
        self, total: TokenCounts | None, values: Sequence[Any], result: LeaderResult
    ) -> TokenCounts:
        total, encoding = total or TokenCounts(), result.encoding
        if encoding.tokens is None:
            self._text_pipeline.count(values, total, encoding.words)
        else:
            total.add(encoding.tokens)
        return total

    def _make_finisher(self, tally: TokenCounts) -> Callable[[Draft], Part]:
        look_up = super()._make_finisher(tally)

        def finish(draft: Draft) -> Part:
            ids = look_up(draft)[0]
            windows = self._arranger.arrange(ids.lengths) if self.splits_rows else None
            return self._arranger.apply(ids, windows), windows.rows if windows else None

        return finish

    def _decode_row(self, ids: list[int], stop_at_eos: bool) -> str:
        pad, bos, eos = map(self._special_ids.get, ("pad_token", "bos_token", "eos_token"))
        kept = strip_special_tokens(ids, pad, bos, eos, self.padding_side == "left", stop_at_eos)
        return self._text_pipeline.join(self._name_ids(kept))

    def _use(self, learned: LearnedTokens) -> None:
        super()._use(learned)
        template = Template().with_bos_eos(*map(self._special_ids.get, ("bos_token", "eos_token")))
        self._arranger = self._make_arranger(template)
        self._needed = 0 if learned.vocab is None else self._count_needed_ids()
        self._fast_path = None if learned.vocab is None else self._make_fast_path()

    def _count_needed_ids(self) -> int:
        """How many of a text's first ids decide its row, or negated, of its last. 0 means all."""
        every_token_has_id = self._missing >= 0 or self.hash_buckets
        is_truncated = self.max_length is not None and self.overlap is None
        if not (is_truncated and every_token_has_id and self._text_pipeline.keeps_order):
            return 0
        room = max(self._arranger.kernel_arguments()[0], 1)  # on_empty must know if there is any
        return -room if self.truncation_side == "left" else room

    def _make_fast_path(self) -> FastPath | None:
        native, fused = self._table.native, self._text_pipeline.fused
        options = (self.dtype, self.on_empty, self.batch_first, self.normalize, self.overlap)
        is_usual = options == ("int64", "keep", True, (), None) and self._missing >= 0
        # A subclass may override a stage, which the fast path would skip.
        if not (native and fused and is_usual and type(self) is Field) or self.pad_token is None:
            return None
        fill, layout = self._special_ids["pad_token"], self._padding_layout
        return make_fast_path(
            native, fused, self._missing, self._needed, self._arranger, fill, layout
        )
