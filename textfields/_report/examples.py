"""A value token by token, with what is unknown, truncated or learned."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._arrays.arrangement import Arranger
from .._arrays.ragged import to_lists
from .._arrays.sides import LOSS_MASK, get_token_side
from .._fields.base import BaseField
from .._fields.lists import ListField
from .._fields.loss_mask import LossMaskField
from .._fields.subword import SubwordField
from .._fields.text import Field
from .._fields.wrapper import unwrap

Token = dict[str, Any]


def list_tokens(field: BaseField, value: Any) -> list[list[Token]]:
    """The tokens of each row or item that `value` gives. A field that has no tokens gives none."""
    if isinstance(field, LossMaskField):
        return list(_list_completed(field, value))
    if isinstance(field, ListField):
        return [
            row for item in field._list_texts([value]) for row in list_tokens(field.field, item)
        ]
    return [_list_text(field, value)] if isinstance(field, Field | SubwordField) else []


def _list_completed(field: Any, value: Any) -> Iterator[list[Token]]:
    whole, inner = field._to_whole_ragged([value]), unwrap(field)
    unk, limit = getattr(inner, "unk_id", None), field.max_length or np.inf
    for ids, mask in zip(*map(to_lists, (whole, get_token_side(whole, LOSS_MASK))), strict=True):
        yield [
            _describe(
                _spell(inner, index), index == unk, place >= limit, mask[place] and place < limit
            )
            for place, index in enumerate(ids)
        ]


def _list_text(field: Field | SubwordField, value: Any) -> list[Token]:
    texts = found if isinstance(found := field.tokenize(value), tuple) else (found,)
    vocab, template, is_words = field.vocab, field._token_info().template, isinstance(field, Field)
    tokens = list(itertools.chain(*texts))
    hidden = {field.unk_token, *([field.pad_token, field.bos_token, field.eos_token] * is_words)}
    is_unknown = np.array([token in hidden or token not in vocab for token in tokens], bool)
    lengths = counts = np.array(list(map(len, texts)))
    is_cut = np.ones(len(tokens), bool)
    if isinstance(field, Field) and field.on_unknown == "drop":  # those take no room
        is_cut, counts = ~is_unknown, lengths - is_unknown.sum()
    limit = None if field.splits_rows else field.max_length
    kept = Arranger(template, limit, field.truncation_side).arrange(counts).slots.values
    is_cut[np.flatnonzero(is_cut)[kept[kept >= 0]]] = False
    return [
        _describe(_spell(field, template.special_ids[at]))
        if at < 0
        else _describe(
            tokens[at] if is_words else _spell(field, vocab[tokens[at]]), is_unknown[at], is_cut[at]
        )
        for at in Arranger(template).arrange(lengths).slots.values.tolist()
    ]


def _spell(field: Any, index: int) -> str:
    """A token's text, or its name where that says more: for a special one, or part of a character."""
    text = str(field.decode([index], stop_at_eos=False))
    names = field.vocab.itos if hasattr(field, "vocab") else ()
    name: str = names[index] if index < len(names) else text
    return name if not text or "\ufffd" in text or "▁" in name or index == field.unk_id else text


def _describe(text: str, *flags: object) -> Token:
    marks = itertools.compress(("unknown", "truncated", "learned"), flags)
    return {"text": text, "marks": list(marks)}
