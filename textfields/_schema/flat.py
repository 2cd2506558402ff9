"""Batches with the keys that a transformers model takes, for `model(**batch)`."""

import numbers
import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._arrays.outputs import Batch, PackedRows
from .._arrays.ragged import Array
from .._fields.base import BaseField
from .._fields.follower import Follower
from .._fields.lists import ListField
from .._fields.predictions import IGNORE
from .._fields.spans import SpanField
from .._fields.text_base import TextField
from .._fields.wrapper import unwrap
from .._utils.checks import check_bool
from .._utils.errors import UsageError, excerpt
from .._utils.optional import is_torch_imported, torch
from .._utils.rng import StableRNG, draw_uniform_at
from .encoder import RowKeys, names_among
from .model import ModelNeeds, describe_packing, read_model


class Flatten:
    """A function from a batch to its inputs and labels, under the names that transformers gives them.

    `settle` gives its options. A collator that was pickled before there was a `check` has None, and
    gives the batches that it gave: unchecked, and without the edges of packed documents.
    """

    _is_special: Array
    _ordinary_ids: Array

    def __init__(
        self,
        fields: Mapping[str, BaseField],
        inputs: str,
        labels: str | None = None,
        mask_probability: float | None = None,
        check: bool | None = None,
        packed: bool = False,
        needs: ModelNeeds | None = None,
    ) -> None:
        names = [inputs] if labels is None else [inputs, labels]
        if not all(isinstance(name, str) for name in names):
            raise UsageError(f"inputs= and labels= each name one output; got {excerpt(names)}.")
        self.fields, self.names = fields, names_among(fields, names)
        self.inputs, self.labels, self.mask_probability = inputs, labels, mask_probability
        self._needs, self._check, self._packed = needs or {}, check, packed
        for name in self.names:
            if (field := fields[name]).is_sequence and not field._padding_layout.batch_first:
                raise UsageError(
                    f"transformers takes [batch, time], and {excerpt(name)} has batch_first=False."
                )
            if isinstance(field, Follower) and (leader := field.follows) not in (None, inputs):
                raise UsageError(
                    f"{excerpt(name)} follows {excerpt(leader)}, so pass inputs={excerpt(leader)}."
                )
        field = unwrap(fields[inputs])
        self._tokens = field._token_info() if isinstance(field, TextField) else None
        if mask_probability is not None:
            self._check_masking()

    @classmethod
    def settle(
        cls,
        fields: Mapping[str, BaseField],
        model: Any = None,
        packed: bool = False,
        check: bool = True,
        **flat: Any,
    ) -> dict[str, Any]:
        """A collator's options as plain data, with what the model needs in place of the model."""
        flat |= {"packed": check_bool("packed", packed), "check": check_bool("check", check)}
        self = cls(fields, **flat)  # the model is left alone if an option is wrong
        if model is not None:
            labels = None if self.labels is None else fields[self.labels]
            masks = self.mask_probability is not None
            flat["needs"] = read_model(model, fields[self.inputs], labels, masks, packed, check)
        elif packed and check:
            raise self._unchecked_packing_error()
        return flat

    def __call__(self, outputs: Batch, row_keys: RowKeys | None) -> Batch:
        inputs = outputs[self.inputs]
        if not (members := _list_members(inputs)):
            raise UsageError(f"inputs= names a padded text, which {excerpt(self.inputs)} is not.")
        if isinstance(inputs, PackedRows):
            if self._check and not self._packed:
                raise self._unchecked_packing_error()
            batch = Batch(input_ids=inputs.ids)
            batch.update(describe_packing(inputs.position_ids, with_edges=self._check is not None))
        else:
            batch = Batch(input_ids=inputs.ids, attention_mask=inputs.mask.astype(np.int64))
        # Type ids that are all 0 are left out, since GPT-2 would add an embedding for them.
        has_types = self._tokens is None or self._tokens.has_type_ids
        if "type_ids" in members and has_types and self._needs.get("has_types", True):
            batch["token_type_ids"] = inputs.type_ids
        if self.mask_probability is not None:
            batch["input_ids"], batch["labels"] = self._mask(inputs.ids, inputs.mask, row_keys)
        elif self.labels is not None:
            batch.update(self._name_labels(self.labels, outputs[self.labels]))
        if "decoder_start" in self._needs and self.labels is not None:
            # With label smoothing, a Trainer keeps the labels from the model, which cannot shift them.
            ids, start = outputs[self.labels].ids, self._needs["decoder_start"]
            last = outputs[self.labels].mask.cumsum(axis=1).argmax(axis=1)
            batch["decoder_input_ids"] = shifted = np.roll(ids, 1, axis=1).astype(np.int64)
            shifted[:, 0] = ids[np.arange(len(ids)), last] if start is None else start
        return batch

    def _unchecked_packing_error(self) -> UsageError:
        given = {
            "inputs": self.inputs,
            "labels": self.labels,
            "mask_probability": self.mask_probability,
        }
        options = "".join(f"{key}={value!r}, " for key, value in given.items() if value is not None)
        return UsageError(
            "Many models let packed documents see each other, so packing must be tried on yours.",
            hint=f"Use schema.collator({options}model=model, packed=True). To skip the trial, pass "
            "check=False.",
        )

    def _name_labels(self, name: str, output: Any) -> dict[str, Array]:
        if isinstance(self.fields[name], SpanField):
            return {"start_positions": output[:, 0].copy(), "end_positions": output[:, 1].copy()}
        if isinstance(output, np.ndarray):
            return {"labels": output}
        if not (members := _list_members(output)) or output.mask.shape != output.ids.shape:
            raise UsageError(
                f"labels= names a label, number, tag, entity, span or text, which {excerpt(name)} is not."
            )
        # Padding is found by position, since the pad token may be the eos token.
        keep = output.mask & output.loss_mask if "loss_mask" in members else output.mask
        return {"labels": np.where(keep, output.ids.astype(np.int64), IGNORE)}

    def _check_masking(self) -> None:
        share = self.mask_probability
        if isinstance(share, bool) or not isinstance(share, numbers.Real) or not 0 <= share <= 1:
            raise UsageError(f"mask_probability must be from 0 to 1; got {excerpt(share)}.")
        if self.labels != self.inputs:
            raise UsageError(
                f"mask_probability needs labels={excerpt(self.inputs)}, the input itself."
            )
        if isinstance(self.fields[self.inputs], ListField):
            raise UsageError("mask_probability needs one text a row, not a ListField.")
        if self._tokens is None or self._tokens.mask_id is None:
            raise UsageError(
                f"mask_probability needs a special token [MASK] or <mask>, and {excerpt(self.inputs)} "
                'has none. Reserve one with specials=["[MASK]"].'
            )
        self._is_special = np.zeros(self._tokens.num_ids, bool)
        self._is_special[[*self._tokens.special_ids, self._tokens.mask_id]] = True
        self._ordinary_ids = np.flatnonzero(~self._is_special)

    def _mask(self, ids: Array, mask: Array, row_keys: RowKeys | None) -> tuple[Array, Array]:
        """BERT's masking: of the chosen tokens, 80% become the mask token and 10% a random one."""
        assert self._tokens is not None and self.mask_probability is not None
        if row_keys is None:
            seed = int(torch.randint(2**62, ())) if is_torch_imported() else secrets.randbits(62)
            row_keys = RowKeys((seed,), range(len(ids)))
        rows, positions = np.array(row_keys.rows)[:, None], mask.cumsum(axis=1)
        chosen, action, token = (
            draw_uniform_at(key, rows, positions) for key in StableRNG(*row_keys.keys).bits(3)
        )
        is_chosen = (chosen < self.mask_probability) & mask & ~self._is_special[ids]
        masked, is_random = ids.copy(), is_chosen & (action >= 0.8) & (action < 0.9)
        masked[is_chosen & (action < 0.8)] = self._tokens.mask_id
        picks = (token[is_random] * len(self._ordinary_ids)).astype(np.int64)
        masked[is_random] = self._ordinary_ids[picks]
        return masked, np.where(is_chosen, ids.astype(np.int64), IGNORE)


def _list_members(output: object) -> tuple[str, ...]:
    """The members of a padded text, which may be a user's own named tuple. Anything else has none."""
    members: tuple[str, ...] = getattr(output, "_fields", ())
    return members if "ids" in members and "mask" in members else ()
