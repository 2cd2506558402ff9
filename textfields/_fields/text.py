"""Text as a padded sequence of token ids."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.arrangement import Arranger, Template
from .._arrays.encoding import Encoding
from .._arrays.outputs import Padded
from .._arrays.ragged import Ragged, fill_empty, lengths_of, offsets_from, unchecked_ragged
from .._arrays.tables import TokenCounts
from .._steps import Pipeline, Step, StepLike
from .._utils.checks import check_choice, check_dtype, check_int, check_optional_int
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .._utils.row_errors import with_row_context
from .._vectors import Vectors
from .._vocab.vocab import Vocab
from .decoding import strip_special_tokens
from .fast_path import FastPath, make_fast_path
from .options import SIDES, check_layout
from .text_base import ARRANGING_OPTIONS, SharedValues, TextField
from .tokens import ID_DTYPES, MAX_BUCKETS, TokenField


@register("Field")
class Field(TokenField, TextField):
    """Turns raw text into padded token ids, with a vocabulary that it builds.

    A text is normalized, tokenized, lowercased, transformed and looked up. It is then truncated,
    given its special tokens, and padded.

    Args:
        tokenize: The step that splits a text into tokens: "whitespace", "words", "basic_english",
            "chars", a `Step`, or a registered function. With None, values are lists of tokens.
        lower: Lowercase each token.
        normalize: Steps from text to text, which run before tokenizing.
        transform: Steps from tokens to tokens, which run after lowercasing.
        unk_token: The token that stands for unknown ones.
        pad_token: The token that pads rows to one width.
        bos_token: A special token to put at the start of each row.
        eos_token: A special token to put at the end of each row.
        max_length: Truncate rows to this many tokens, counting special tokens.
        truncation_side: The end that truncation removes: "right" or "left".
        min_width: Pad every batch to at least this width.
        pad_to_multiple_of: Round the width of a batch up to a multiple of this.
        padding_side: Where padding goes: "right" or "left".
        batch_first: Give `[batch, time]`. With False, give `[time, batch]`.
        dtype: The integer dtype of the ids.
        on_unknown: What an unknown token becomes: "unk", "drop" or "error".
        on_empty: What a text with no tokens becomes: "keep" (an empty row), "unk" or "error".
        hash_buckets: Hash unknown tokens into this many extra ids, in place of `unk_token`.
        vocab: A vocabulary to use in place of building one: a `Vocab`, or tokens in id order.

    >>> field = Field(lower=True, eos_token="<eos>")
    >>> field.build_vocab(["to be or not to be"])
    >>> field.process(["To be", "or"]).ids.tolist()
    [[4, 3, 2], [6, 2, 1]]
    """

    incidental = (*ARRANGING_OPTIONS, "on_unknown", "on_empty", "vectors", "given")

    lower: bool
    transform: tuple[Step, ...]

    _fast_path: FastPath | None = None

    def __init__(
        self,
        tokenize: StepLike | None = "whitespace",
        *,
        lower: bool = False,
        normalize: StepLike | Sequence[StepLike] = (),
        transform: StepLike | Sequence[StepLike] = (),
        unk_token: str | None = "<unk>",
        pad_token: str | None = "<pad>",
        bos_token: str | None = None,
        eos_token: str | None = None,
        max_length: int | None = None,
        truncation_side: str = "right",
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
        batch_first: bool = True,
        dtype: Any = "int64",
        on_unknown: str = "unk",
        on_empty: str = "keep",
        hash_buckets: int = 0,
        vocab: Vocab | Sequence[str] | None = None,
    ) -> None:
        least = (bos_token is not None) + (eos_token is not None)
        if (check_optional_int("max_length", max_length, 1) or least) < least:
            raise UsageError(
                f"counts bos and eos, so it must be at least {least}.", option="max_length"
            )
        self._padding_layout = check_layout(
            min_width, pad_to_multiple_of, padding_side, batch_first
        )
        pipeline = Pipeline(tokenize, lower, normalize, transform)
        super().__init__(
            pipeline,
            vocab,
            **pipeline.options(),
            unk_token=unk_token,
            pad_token=pad_token,
            bos_token=bos_token,
            eos_token=eos_token,
            max_length=check_optional_int("max_length", max_length),
            truncation_side=check_choice("truncation_side", truncation_side, SIDES),
            **self._padding_layout.to_saved(),
            dtype=check_dtype(dtype, ID_DTYPES),
            on_unknown=on_unknown,
            on_empty=on_empty,
            hash_buckets=check_int("hash_buckets", hash_buckets, 0, MAX_BUCKETS),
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
        padded = Padded(*ragged.pad(fill, self.dtype, self._padding_layout))
        if self.pad_token is None and not padded.mask.all():
            raise DataError("These rows need padding, and pad_token is None. Give the field one.")
        return padded

    def _encode_ids(self, values: Sequence[Any]) -> Ragged:
        return self._look_up(values)

    def _encode(self, values: Sequence[Any], columns: Collection[str]) -> Encoding:
        words = self._text_pipeline.words(values)
        tokens, lengths = self._text_pipeline.tokens(values, words), lengths_of(words)
        if self.transform and (lengths_of(tokens) != lengths).any():
            raise DataError(
                "a transform changes the number of tokens, so nothing can follow this field. "
                "Move that work into the tokenizer, or into the data."
            )
        word_ids = unchecked_ragged(np.arange(lengths.sum()), offsets_from(lengths))
        word_ids = fill_empty(word_ids, -1) if self.on_empty == "unk" else word_ids
        encoding = Encoding(word_ids.lengths, words=words, word_ids=word_ids.values, tokens=tokens)
        if "ids" in columns:
            self._check_built()
            encoding.ids = self._look_up(values, tokens).values
        return encoding

    def _tally_into(self, total: TokenCounts | None, values: Sequence[Any]) -> TokenCounts:
        if not isinstance(values, SharedValues):
            return super()._tally_into(total, values)
        total = total or TokenCounts()
        total.add(list(values.encoded.encoding.tokens or ()))
        return total

    def _decode_row(self, ids: list[int]) -> str:
        pad, bos, eos = map(self._special_ids.get, ("pad_token", "bos_token", "eos_token"))
        kept = strip_special_tokens(ids, pad, bos, eos, self.padding_side == "left")
        return self._text_pipeline.join(self._name_ids(kept))

    def _use(self, vocab: Vocab | None, vectors: Vectors | None = None) -> None:
        super()._use(vocab, vectors)
        template = Template().with_bos_eos(*map(self._special_ids.get, ("bos_token", "eos_token")))
        self._arranger = Arranger(template, self.max_length, self.truncation_side)
        self._fast_path = None if vocab is None else self._make_fast_path()

    def _make_fast_path(self) -> FastPath | None:
        native, fused = self._table.native, self._text_pipeline.fused
        options = (self.dtype, self.on_empty, self.batch_first, self.normalize)
        is_usual = options == ("int64", "keep", True, ()) and self._missing >= 0
        # A subclass may override a stage, which the fast path would skip.
        if not (native and fused and is_usual and type(self) is Field) or self.pad_token is None:
            return None
        fill, layout = self._special_ids["pad_token"], self._padding_layout
        return make_fast_path(native, fused, self._missing, self._arranger, fill, layout)
