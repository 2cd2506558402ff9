"""What `Field` and `SubwordField` share: a text is encoded, arranged, and then padded."""

import copy
import functools
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from .._arrays.arrangement import Arranger, LeaderResult, Template
from .._arrays.encoding import Encoding
from .._arrays.outputs import Alignment, Padded, Tensor, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Array, Ragged, offsets_from, unchecked_ragged
from .._data.adapters import iterate
from .._export import Exportable
from .._steps import Pipeline, Step
from .._subwords import refuse_offsets
from .._utils.checks import check_optional_int
from .._utils.errors import UsageError
from .._utils.row_errors import with_row_context
from .._vocab.vocab import check_ids
from .decoding import check_json_ids, decode_texts
from .learning import add_to_tally
from .options import IdOptions, option
from .padded import PaddedField
from .predictions import Prediction
from .splitter import Splitter

# Options of both fields that change how ids are laid out, and not what they mean.
ARRANGING_OPTIONS = ("max_length", "truncation_side", "overlap", "dtype", *LAYOUT_OPTIONS)
MASK_TOKENS = ("[MASK]", "<mask>", "[mask]", "<MASK>")


class TokenInfo(NamedTuple):
    """What other modules need to know of a text field's ids."""

    template: Template
    num_ids: int = 0
    special_ids: Collection[int] = ()
    mask_id: int | None = None
    unused_ids: Collection[int] = ()  # special ids that the field itself never gives

    @property
    def has_type_ids(self) -> bool:
        """Whether any token has a type id other than 0."""
        return any(self.template.types)


class TextField(PaddedField, IdOptions, Splitter, Exportable):
    """Turns each text into one padded sequence of ids. Subclasses supply the tokenizing.

    It can lead followers: `_lead` tokenizes a batch once, for them and for the field itself.
    """

    normalize: tuple[Step, ...]
    overlap = option(check_optional_int)

    _text_pipeline: Pipeline
    _arranger: Arranger

    def numericalize(self, text: Any, *, return_tensors: str = "pt") -> Tensor:
        """Give the ids of one raw text in one dimension, with its special tokens.

        Args:
            text: One raw value, as `process` takes a list of.
            return_tensors: "pt" for a torch tensor, or "np" for a NumPy array.
        """
        place = "numericalize (for a batch, use process)"
        ragged = with_row_context(self._checked_ragged, [text], lambda _: place)
        if len(ragged) > 1:
            raise UsageError(f"This text makes {len(ragged):,} windows. Use process([text]).")
        return cast(Tensor, as_tensors(ragged.values.astype(self.dtype), return_tensors))

    def pad(self, sequences: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Pad sequences of ids into a batch.

        Args:
            sequences: Rows of ids, such as `numericalize` gives.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        size = self.num_ids
        rows = [check_ids(row, size) for row in iterate(sequences, "pad")]
        padded = self.from_ragged(Ragged.from_rows(rows, np.int32))
        return cast(Padded, as_tensors(padded, return_tensors))

    def process_prompts(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Turn raw texts into prompts for a decoder-only model to continue.

        Unlike `process`, this adds no eos, pads and truncates on the left, and makes no windows.

        Args:
            values: The raw texts.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        self._refuse_if_unbuilt()
        if self._arranger.template.types:
            raise UsageError("A prompt is one text, not a pair. Use field.replace(pairs=False).")
        arranger = Arranger(Template(self._arranger.template.before), self.max_length, "left")
        texts = list(iterate(values, "process_prompts"))
        with_row_context(functools.partial(self._refuse_doubled, template=arranger.template), texts)
        ids = with_row_context(self._encode_ids, texts)
        twin = copy.copy(self)
        twin._padding_layout = self._padding_layout._replace(padding_side="left")
        return cast(Padded, as_tensors(twin.from_ragged(arranger.apply(ids)), return_tensors))

    def alignment(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Alignment:
        """Say where each token of `process(values)` came from: its characters, word and row.

        Args:
            values: The raw values. Of a pair, the second text is described. In a list of words,
                offsets count from the start of each word.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        self._refuse_if_unbuilt()
        encode = functools.partial(self._lead, columns={"word_ids", "offsets"})
        encoding, arrangement, _ = with_row_context(encode, list(iterate(values, "alignment")))
        if encoding.offsets is None:
            raise refuse_offsets()
        first_words = offsets_from(encoding.word_counts)[:-1].repeat(encoding.row_lengths)
        word_ids = np.where(encoding.word_ids < 0, -1, encoding.word_ids - first_words)
        offsets, words = (
            arrangement.take(column, fill).pad(fill, np.int64, self._padding_layout)[0]
            for column, fill in ((encoding.offsets, 0), (word_ids, -1))
        )
        return cast(
            Alignment, as_tensors(Alignment(offsets, words, arrangement.rows), return_tensors)
        )

    def decode(self, ids: Any, *, stop_at_eos: bool = True) -> str | list[str]:
        """Turn ids back into text, without padding, bos, eos and -100.

        It skips an eos at the start of a row if that is the pad token too, or comes directly before
        a different bos, as BART generates. If a tokenizer has no token to pad with but unk, pass
        the whole `Padded`.

        Args:
            ids: One row of ids, which gives one text, or a batch, which gives a list of texts.
            stop_at_eos: Leave out everything after a row's first eos.
        """
        decode_row = functools.partial(self._decode_row, stop_at_eos=stop_at_eos)
        return decode_texts(ids, self.batch_first, self.num_ids, decode_row)

    @property
    def splits_rows(self) -> bool:
        """Whether a long text becomes several windows."""
        return self.overlap is not None

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._refuse_if_unbuilt()
        self._refuse_doubled(values, self._arranger.template)
        return self._arranger.apply(self._encode_ids(values, may_stop_early=True))

    def split_to_ragged(self, values: Sequence[Any]) -> tuple[Ragged, Array]:
        result = self._lead(values, {"ids"})
        return self._to_ragged_from(values, result), result.arrangement.rows

    def _lead(self, values: Sequence[Any], columns: Collection[str]) -> LeaderResult:
        """Encode and arrange a batch. `columns` names the members of `Encoding` to fill."""
        self._refuse_doubled(values, self._arranger.template)
        if "word_ids" in columns:
            encoding = self._encode(values, columns)
        else:
            self._refuse_if_unbuilt()
            ids = self._encode_ids(values)
            encoding = Encoding(ids.lengths, ids.values)
        return LeaderResult(
            encoding, self._arranger.arrange(encoding.lengths), self._padding_layout
        )

    def _to_ragged_from(self, values: Sequence[Any], result: LeaderResult) -> Ragged:
        """`to_ragged`, for values that `_lead` has tokenized. A subclass's own still runs."""
        if type(self).to_ragged is not TextField.to_ragged:
            return self._checked_ragged(values)
        texts = unchecked_ragged(result.encoding.ids, offsets_from(result.encoding.lengths))
        return self._arranger.apply(texts, result.arrangement)

    def _tally_from(self, total: Any, values: Sequence[Any], result: LeaderResult) -> Any:
        """`add_to_tally`, for values that `_lead` has tokenized."""
        return add_to_tally(self, total, values)

    def _make_arranger(self, template: Template) -> Arranger:
        """Check the options for truncation against the number of special tokens."""
        room = None if self.max_length is None else self.max_length - len(template.special_ids)
        if room is not None and room < 0:
            raise UsageError(
                f"counts special tokens, so it must be at least {len(template.special_ids)}.",
                option="max_length",
            )
        if self.overlap is not None and (room is None or self.truncation_side != "right"):
            raise UsageError('needs max_length, and truncation_side="right".', option="overlap")
        if self.overlap is not None and room is not None and self.overlap >= room:
            raise UsageError(
                f"must be less than {room}, which is max_length without the special tokens.",
                option="overlap",
            )
        return Arranger(template, self.max_length, self.truncation_side, self.overlap)

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        texts = self.decode(prediction.values)
        if isinstance(texts, str) or len(prediction.source_rows) != prediction.num_rows:
            raise UsageError("For texts, give one row of ids for each row, with no windows.")
        prediction.check_count(len(texts))
        return texts

    def _token_info(self) -> TokenInfo:
        """For a field that is not built yet, only the template's shape is known."""
        raise NotImplementedError

    def row_from_json(self, value: Any) -> Any:
        is_pair = self._arranger.template.types and isinstance(value, dict)
        return self.decode(
            np.array(check_json_ids(value.get("ids", value) if is_pair else value), object)
        )

    def _refuse_doubled(self, values: Sequence[Any], template: Template) -> None:
        """Refuse a text that spells what `template` adds beside it, if text can give such ids."""

    def _encode_ids(self, values: Sequence[Any], may_stop_early: bool = False) -> Ragged:
        """The ids of each text, without special tokens: all, or at least those that truncation keeps."""
        raise NotImplementedError

    def _encode(self, values: Sequence[Any], columns: Collection[str]) -> Encoding:
        """The same, with the words of the tokens and the other columns that are named."""
        raise NotImplementedError

    def _decode_row(self, ids: list[int], stop_at_eos: bool) -> str:
        raise NotImplementedError
