"""Text as a padded sequence of token ids."""

from collections.abc import Iterable, Sequence
from typing import Any

from .._arrays.outputs import Padded, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Ragged, frame
from .._steps import Pipeline, Step, StepLike
from .._utils.checks import check_choice, check_dtype, check_int, check_optional_int
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .._utils.row_errors import with_row_context
from .._vectors import Vectors
from .._vocab.vocab import Vocab, check_ids
from .base import SIDES, check_layout
from .fast_path import FastPath, make_fast_path
from .padded import between_markers, id_rows, id_sequences
from .tokens import ID_DTYPES, MAX_BUCKETS, TokenField, step_options


@register("Field")
class Field(TokenField):
    """Raw text to token ids: normalize, tokenize, lower, transform, look up, cut, mark, pad.

    >>> field = Field(lower=True, eos_token="<eos>")
    >>> field.build_vocab(["to be or not to be"])
    >>> field.process(["To be", "or"]).ids.tolist()
    [[4, 3, 2], [6, 2, 1]]
    """

    incidental = (
        *("max_length", "truncation_side", "dtype", "on_unknown", "on_empty", "vectors", "given"),
        *LAYOUT_OPTIONS,
    )
    is_sequence = True
    _takes_shared_options = True

    lower: bool
    normalize: tuple[Step, ...]
    transform: tuple[Step, ...]
    max_length: int | None
    truncation_side: str
    min_width: int
    pad_to_multiple_of: int
    padding_side: str
    batch_first: bool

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
        markers = (bos_token is not None) + (eos_token is not None)
        if (
            check_optional_int("max_length", max_length, 1) is not None
            and (max_length or 0) < markers
        ):
            raise UsageError(f"max_length counts bos and eos, so it must be at least {markers}.")
        self._padding_layout = check_layout(
            min_width, pad_to_multiple_of, padding_side, batch_first
        )
        pipeline = Pipeline(tokenize, lower, normalize, transform)
        super().__init__(
            pipeline,
            vocab,
            **step_options(pipeline),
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
        """The padded ids of a batch of raw texts."""
        padded = (
            self._fast_path and type(values) is list and self._fast_path(values, return_tensors)
        )
        return padded or super().process(values, return_tensors=return_tensors)

    def tokenize(self, text: Any) -> list[str]:
        """The tokens of one raw text, as they are looked up."""
        return list(
            with_row_context(
                self._text_pipeline.tokens, [text], lambda _: f"tokenize({excerpt(text)})"
            )[0]
        )

    def numericalize(self, text: Any, *, return_tensors: str = "pt") -> Any:
        """The ids of one raw text, markers included, in one dimension. For many, use `process`."""
        ragged = with_row_context(
            self._checked_ragged, [text], lambda _: "numericalize (for a batch, use process)"
        )
        return as_tensors(ragged.values.astype(self.dtype), return_tensors)

    def pad(self, sequences: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Pad sequences of ids, such as `numericalize` gives."""
        ragged = id_sequences(sequences, len(self._built()) + self.hash_buckets)
        padded: Padded = as_tensors(self.from_ragged(ragged), return_tensors)
        return padded

    def decode(self, ids: Any) -> Any:
        """A text for one row of ids, or a list of texts for a batch. It stops at eos."""
        itos = self._built().itos
        pad, bos, eos = map(self._ids.get, ("pad_token", "bos_token", "eos_token"))
        pads_first = self.padding_side == "left"
        rows, is_batch = id_rows(ids, None, self.batch_first)
        texts = []
        for row in rows:
            kept = between_markers(
                check_ids(row, len(itos) + self.hash_buckets), pad, bos, eos, pads_first
            )
            tokens = [itos[i] if i < len(itos) else self.unk_token or "<unk>" for i in kept]
            texts.append(self._text_pipeline.join(tokens))
        return texts if is_batch else texts[0]

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """The ids of each raw text, cut and between its markers."""
        self._check_built()
        return frame(self._look_up(values), *self._framing)

    def from_ragged(self, ragged: Ragged) -> Padded:
        """Rows of ids, padded."""
        padded = Padded(
            *ragged.pad(self._ids.get("pad_token", 0), self.dtype, self._padding_layout)
        )
        if self.pad_token is None and not padded.mask.all():
            raise DataError("These rows need padding, and pad_token is None. Give the field one.")
        return padded

    def _use(self, vocab: Vocab | None, vectors: Vectors | None = None) -> None:
        super()._use(vocab, vectors)
        self._fast_path = None
        if vocab is None:
            return
        self._framing = (
            self.max_length,
            self.truncation_side,
            self._ids.get("bos_token"),
            self._ids.get("eos_token"),
        )
        native, fused = self._table._native, self._text_pipeline._fused
        is_usual = (self.dtype, self.on_empty, self.batch_first, self.normalize) == (
            "int64",
            "keep",
            True,
            (),
        )
        is_usual &= type(self) is Field  # a subclass may have stages of its own
        if native and fused and is_usual and self._missing >= 0 and self.pad_token is not None:
            fill = self._ids["pad_token"]
            self._fast_path = make_fast_path(
                native, fused, self._missing, self._framing, fill, self._padding_layout
            )
