"""A prompt and its completion for a base model, which learns only the completion."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .._arrays.arrangement import Arranger, Template
from .._arrays.outputs import Padded, PaddedChat
from .._arrays.ragged import Layout, Ragged, select, to_lists
from .._arrays.sides import LOSS_MASK, with_token_side
from .._data.adapters import iterate
from .._steps.text_input import TextInput
from .._utils.errors import UsageError
from .._utils.registry import register
from .._utils.row_errors import wrong_value
from .decoding import decode_texts, strip_special_tokens
from .loss_mask import LossMaskField, add_loss_mask, list_places, truncate
from .observation import Observation
from .subword import SubwordField
from .text import Field
from .wrapper import Wrapper


@register("CompletionField")
class CompletionField(Wrapper, LossMaskField):
    """Turns `(prompt, completion)` pairs into ids for a base model, and a mask for the loss.

    A row is what `process_prompts` gives for the prompt, then the completion as written, and eos.
    Only those two are learned. A space between the texts belongs at the start of the completion.

    Args:
        field: The `Field` or `SubwordField` that encodes and pads. It needs an eos token, and its
            `max_length` cuts the end of a row. `build_vocab` builds it, and takes its options.

    >>> field = CompletionField(Field(eos_token="<eos>"))
    >>> field.build_vocab([("one and one", "two")])
    >>> field.process([("one and", "two")]).loss_mask.tolist()
    [[False, False, True, True]]
    """

    learned = ("field", "_eos_id")  # a pretrained model's own eos is in no fingerprint of the field

    def __init__(self, field: Field | SubwordField) -> None:
        super().__init__(field)
        if getattr(field, "pairs", False) or field.truncation_side != "right":
            raise UsageError(
                'A CompletionField\'s field needs truncation_side="right", and no pairs.'
            )

    @property
    def max_length(self) -> int | None:  # type: ignore[override]
        """The most tokens that a row has."""
        return self.field.max_length

    def process_prompts(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Turn prompts into what each row of `process` starts with, padded on the left.

        Args:
            values: The prompts. Of a `(prompt, completion)` pair, the completion is left out.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        prompts = [
            value[0]
            if isinstance(value, tuple | list | np.ndarray) and 0 < len(value) < 3
            else value
            for value in iterate(values, "process_prompts")
        ]
        return self.field.process_prompts(prompts, return_tensors=return_tensors)

    def decode(self, ids: Any, *, stop_at_eos: bool = True) -> str | list[str]:
        """Turn ids back into text, without padding, bos, eos and -100.

        Args:
            ids: One row of ids, which gives one text, or a batch, which gives a list of texts.
            stop_at_eos: Leave out everything after a row's first eos.
        """
        field = self.field  # it does not stop at a pretrained model's own eos, which it never adds
        ends = field.pad_id, field.bos_id, field.eos_id, field.padding_side == "left", stop_at_eos

        def decode_row(row: list[int]) -> str:
            return str(field.decode(strip_special_tokens(row, *ends), stop_at_eos=False))

        return decode_texts(ids, True, field.num_ids, decode_row)

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        return truncate(self._to_whole_ragged(values), self.max_length)

    def from_ragged(self, ragged: Ragged) -> PaddedChat:
        return add_loss_mask(self.field.from_ragged(ragged), ragged)

    @property
    def _padding_layout(self) -> Layout:  # type: ignore[override]
        return self.field._padding_layout

    @property
    def _eos_id(self) -> int | None:
        return None if self.field.vocab is None else self.field.eos_id

    def _list_texts(self, values: Sequence[Any]) -> list[Any]:
        """Each prompt, followed by its completion."""
        for value in values:
            if not isinstance(value, tuple | list | np.ndarray) or len(value) != 2:
                hint = 'In a schema, write (("prompt", "completion"), field).'
                raise wrong_value(value, "a (prompt, completion) pair", hint)
        return [text for value in values for text in value]

    def _to_whole_ragged(self, values: Sequence[Any]) -> Ragged:
        if (eos := self.field.eos_id) is None:
            raise UsageError("A completion ends with eos. Give the field inside an eos_token.")
        texts = self._list_texts(values)
        start = Template(self.field._token_info().template.before)
        self.field._refuse_doubled(texts[::2], start)
        self.field._refuse_doubled(texts[1::2], Template(after=(eos,)))
        prompts = Arranger(start).apply(self.field._encode_ids(texts[::2]))
        completions = self._encode_completions(texts)
        pairs = zip(to_lists(prompts), completions, strict=True)
        whole = Ragged.from_rows([[*first, *second, eos] for first, second in pairs], np.int32)
        is_learned = list_places(whole) >= prompts.lengths.repeat(whole.lengths)
        return with_token_side(whole, LOSS_MASK, is_learned.view(np.uint8))

    def _encode_completions(self, texts: Sequence[Any]) -> list[list[int]]:
        """Each completion's ids as they are in running text. A tokenizer may add a space to one alone.

        If a token would span the end of the prompt, another text stands in for the prompt.
        """
        field = self.field
        found = to_lists(field._encode_ids(texts[1::2]))
        if isinstance(field, Field) or field.pretokenize is not None:
            return found
        texts = TextInput(field.missing, field.join).read(texts)  # type: ignore[attr-defined]
        pending = set(range(len(found)))
        for stand_in in (None, "\n", "0"):
            rows = sorted(pending)
            contexts = [stand_in or texts[2 * row] for row in rows]
            joined = [start + texts[2 * row + 1] for start, row in zip(contexts, rows, strict=True)]
            heads, wholes = (to_lists(field._encode_ids(some)) for some in (contexts, joined))
            for row, head, whole in zip(rows, heads, wholes, strict=True):
                if whole[: len(head)] == head and head[-1:] != [field.unk_id]:  # unknown ones merge
                    found[row] = whole[len(head) :]
                    pending.remove(row)
        return found

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        whole, found = (
            self._to_whole_ragged(values),
            self.field._observe_values(self._list_texts(values)),
        )
        assert found.tokens is not None
        affected = np.count_nonzero(select(whole, whole.values == self.field.unk_id).lengths)
        tokens = dataclasses.replace(found.tokens, rows_with_unknown=int(affected), empty_rows=0)
        seen = self._observe_rows(whole)
        return dataclasses.replace(seen, tokens=tokens, fills_missing=found.fills_missing)
