"""What `Field` and `SubwordField` share: a text is encoded, arranged, and then padded."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from .._arrays.arrangement import Arrangement, Arranger, unpack_types
from .._arrays.encoding import Encoding
from .._arrays.outputs import Padded, Tensor, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Ragged, offsets_from, unchecked_ragged
from .._data.chunks import iterate
from .._steps import Pipeline, Step
from .._utils.row_errors import with_row_context
from .._vocab.vocab import check_ids
from .base import BaseField
from .decoding import check_json_ids, split_id_rows

# Options of both fields that change how ids are laid out, and not what they mean.
ARRANGING_OPTIONS = ("max_length", "truncation_side", "dtype", *LAYOUT_OPTIONS)


class Encoded(NamedTuple):
    """A text field's result for a batch, which its followers are handed."""

    encoding: Encoding
    arrangement: Arrangement


class SharedValues(list[Any]):
    """Raw values, with the leader's result for the same rows, so that they are tokenized once."""

    def __init__(self, values: Iterable[Any], encoded: Encoded) -> None:
        super().__init__(values)
        self.encoded = encoded


class TextField(BaseField):
    """Turns each text into one padded sequence of ids. Subclasses supply the tokenizing."""

    is_sequence = True

    normalize: tuple[Step, ...]
    max_length: int | None
    truncation_side: str
    min_width: int
    pad_to_multiple_of: int
    padding_side: str
    batch_first: bool
    dtype: str

    _text_pipeline: Pipeline
    _arranger: Arranger

    def numericalize(self, text: Any, *, return_tensors: str = "pt") -> Tensor:
        """Give the ids of one raw text in one dimension, with its special tokens.

        Args:
            text: One raw value, as `process` takes a list of.
            return_tensors: "pt" for a torch tensor, or "np" for a NumPy array.
        """
        place = "numericalize (for a batch, use process)"
        ids = with_row_context(self._checked_ragged, [text], lambda _: place).values
        ids = unpack_types(ids)[0] if self._arranger.template.types else ids
        return cast(Tensor, as_tensors(ids.astype(self.dtype), return_tensors))

    def pad(self, sequences: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Pad sequences of ids into a batch.

        Args:
            sequences: Rows of ids, such as `numericalize` gives.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        size = self._num_ids()
        rows = [check_ids(row, size) for row in iterate(sequences, "pad")]
        padded = self.from_ragged(Ragged.from_rows(rows, np.int32))
        return cast(Padded, as_tensors(padded, return_tensors))

    def decode(self, ids: Any) -> str | list[str]:
        """Turn ids back into text, up to the first eos and without padding.

        Args:
            ids: One row of ids, which gives one text, or a batch, which gives a list of texts.
        """
        size = self._num_ids()
        rows, is_batch = split_id_rows(ids, None, self.batch_first)
        texts = [self._decode_row(check_ids(row, size)) for row in rows]
        return texts if is_batch else texts[0]

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._check_built()
        if not isinstance(values, SharedValues):
            return self._arranger.apply(self._encode_ids(values))
        encoding, arrangement = values.encoded
        assert encoding.ids is not None
        texts = unchecked_ragged(encoding.ids, offsets_from(encoding.lengths))
        return self._arranger.apply(texts, arrangement)

    def _encode_for_followers(self, values: Sequence[Any], columns: Collection[str]) -> Encoded:
        """Encode and arrange a batch. `columns` names the members of `Encoding` to fill."""
        encoding = self._encode(values, columns)
        return Encoded(encoding, self._arranger.arrange(encoding.lengths))

    def _from_json(self, value: Any) -> Any:
        return self.decode(np.array(check_json_ids(value), object))

    def _encode_ids(self, values: Sequence[Any]) -> Ragged:
        """The ids of each text, untruncated and without special tokens."""
        raise NotImplementedError

    def _encode(self, values: Sequence[Any], columns: Collection[str]) -> Encoding:
        """The same, with columns beside the ids."""
        raise NotImplementedError

    def _num_ids(self) -> int:
        """How many different ids the field can give."""
        raise NotImplementedError

    def _decode_row(self, ids: list[int]) -> str:
        raise NotImplementedError
