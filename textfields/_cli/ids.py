"""Each kind of field's ids as JSON values, a row at a time and without padding, and back."""

import itertools
from typing import Any

import numpy as np

from .._arrays.ragged import Ragged
from .._fields.bag import BagField
from .._fields.base import BaseField
from .._fields.chars import END_OF_WORD, CharField
from .._fields.classes import ClassField
from .._fields.label import LabelField
from .._fields.numbers import ArrayField, NumberField
from .._fields.raw import RawField
from .._fields.subword import SubwordField
from .._fields.tags import TagField
from .._fields.text import Field
from .._subwords import unpack_types
from .._utils.errors import DataError, excerpt
from .._vocab.vocab import check_ids


def to_json(field: BaseField, ragged: Ragged) -> list[Any]:
    """A value for each row."""
    if isinstance(field, LabelField | NumberField | RawField):
        return list(ragged.values.tolist())
    if isinstance(field, SubwordField) and field.pairs:
        ids, types = (_rows(values, ragged) for values in unpack_types(ragged.values))
        return [{"ids": a, "type_ids": b} for a, b in zip(ids, types, strict=True)]
    rows = _rows(ragged.values, ragged)
    return list(map(_words, rows)) if isinstance(field, CharField) else rows


def from_json(field: BaseField, value: Any) -> Any:
    """The text, the label or the like that one value of `to_json` stands for."""
    if isinstance(field, NumberField | ArrayField | RawField):
        return value
    if isinstance(field, LabelField):
        if type(value) is not int:
            raise DataError(f"expected one id, such as 3; got {excerpt(value)}.")
        return field._names(value)
    if isinstance(field, CharField):
        if not isinstance(value, list):
            raise DataError(f"expected a list of ids for each word; got {excerpt(value)}.")
        return ["".join(_tokens(field, word)) for word in value]
    if isinstance(field, BagField):
        return field._text_pipeline.join(_tokens(field, value))
    if isinstance(field, ClassField):
        names = field._names(_ids(value))
        return [name for name in names if name is not None or not isinstance(field, TagField)]
    if isinstance(field, SubwordField) and field.pairs and isinstance(value, dict):
        value = value.get("ids", value)
    if isinstance(field, Field | SubwordField):
        return field.decode(np.array(_ids(value), object))
    if not hasattr(field, "decode"):
        raise DataError(f"a {type(field).__name__} has no decode method.")
    return field.decode(value)


def _rows(values: Any, ragged: Ragged) -> list[Any]:
    listed = values.tolist()
    return [listed[start:end] for start, end in itertools.pairwise(ragged.offsets.tolist())]


def _words(row: list[int]) -> list[list[int]]:
    ends = [place for place, index in enumerate(row) if index == END_OF_WORD]
    return [row[start + 1 : end] for start, end in itertools.pairwise([-1, *ends])]


def _ids(value: Any) -> list[int]:
    if not isinstance(value, list) or not set(map(type, value)) <= {int}:
        raise DataError(f"expected a list of ids, such as [4, 2]; got {excerpt(value)}.")
    return value


def _tokens(field: BagField | CharField, value: Any) -> list[str]:
    itos = field._built().itos
    silent = {index for name, index in field._ids.items() if name != "unk_token"}
    ids = [i for i in check_ids(_ids(value), len(itos) + field.hash_buckets) if i not in silent]
    return [itos[i] if i < len(itos) else field.unk_token or "<unk>" for i in ids]
