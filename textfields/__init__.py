"""Raw text to tensors, with the preprocessing saved beside the model."""

from ._arrays.kernel import backend
from ._arrays.outputs import (
    Alignment,
    Bag,
    Batch,
    PackedRows,
    Padded,
    PaddedArray,
    PaddedChars,
    PaddedChat,
    PaddedList,
    PaddedPair,
    Span,
    WeightedBag,
)
from ._arrays.ragged import Ragged
from ._data.folder import _restore_folder as _restore_folder
from ._data.folder import read_folder
from ._data.read import (
    read_conll,
    read_conllu,
    read_csv,
    read_jsonl,
    read_lines,
    read_parallel,
    read_parquet,
)
from ._data.reader import Column, Reader
from ._data.reader import _restore_rows as _restore_rows
from ._data.row_keys import row_rng
from ._fields.bag import BagField
from ._fields.base import BaseField
from ._fields.chars import CharField
from ._fields.collator import Collator
from ._fields.completion import CompletionField
from ._fields.entities import EntityField
from ._fields.label import LabelField
from ._fields.lists import ListField
from ._fields.multilabel import MultiLabelField
from ._fields.numbers import ArrayField, NumberField
from ._fields.raw import RawField
from ._fields.spans import SpanField
from ._fields.subword import SubwordField
from ._fields.tags import TagField
from ._fields.text import Field
from ._loading.attach import _Attachment as _Attachment
from ._loading.attach import _check_attached as _check_attached
from ._loading.attach import _save_attached as _save_attached
from ._loading.attach import attach
from ._loading.loader import Loader
from ._loading.sampler import BucketSampler
from ._loading.warm_start import warm_start
from ._report import Report, report
from ._schema.cached import CachedRows
from ._schema.packing import _restore_packed as _restore_packed
from ._schema.packing import pack
from ._schema.prompt import Prompt
from ._schema.schema import Schema
from ._schema.split import split
from ._serialization.serializable import _restore as _restore  # pickles call it by this name
from ._steps import Step
from ._utils.errors import DataError, StateError, StepError, TextFieldsError, UsageError
from ._utils.registry import register
from ._vectors import Vectors
from ._vocab.vocab import Vocab

__all__ = [
    "Alignment",
    "ArrayField",
    "Bag",
    "BagField",
    "BaseField",
    "Batch",
    "BucketSampler",
    "CachedRows",
    "CharField",
    "Collator",
    "Column",
    "CompletionField",
    "DataError",
    "EntityField",
    "Field",
    "LabelField",
    "ListField",
    "Loader",
    "MultiLabelField",
    "NumberField",
    "PackedRows",
    "Padded",
    "PaddedArray",
    "PaddedChars",
    "PaddedChat",
    "PaddedList",
    "PaddedPair",
    "Prompt",
    "Ragged",
    "RawField",
    "Reader",
    "Report",
    "Schema",
    "Span",
    "SpanField",
    "StateError",
    "Step",
    "StepError",
    "SubwordField",
    "TagField",
    "TextFieldsError",
    "UsageError",
    "Vectors",
    "Vocab",
    "WeightedBag",
    "attach",
    "backend",
    "pack",
    "read_conll",
    "read_conllu",
    "read_csv",
    "read_folder",
    "read_jsonl",
    "read_lines",
    "read_parallel",
    "read_parquet",
    "register",
    "report",
    "row_rng",
    "split",
    "warm_start",
]
