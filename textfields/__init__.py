"""Raw text to tensors, with the preprocessing saved beside the model."""

from ._base.errors import DataError, StateError, StepError, TextFieldsError, UsageError
from ._base.kernel import backend
from ._base.outputs import Bag, Batch, Padded, PaddedArray, PaddedChars, PaddedPair
from ._base.ragged import Ragged
from ._base.registry import register
from ._base.saved import _restore as _restore  # pickles call it by this name
from ._fields.bag import BagField
from ._fields.base import BaseField
from ._fields.chars import CharField
from ._fields.collator import Collator
from ._fields.label import LabelField
from ._fields.multilabel import MultiLabelField
from ._fields.numbers import ArrayField, NumberField
from ._fields.raw import RawField
from ._fields.subword import SubwordField
from ._fields.tags import TagField
from ._fields.text import Field
from ._parts.readers import _restore_rows as _restore_rows
from ._parts.readers import (
    read_conll,
    read_conllu,
    read_csv,
    read_jsonl,
    read_lines,
    read_parallel,
    read_parquet,
    split,
)
from ._parts.rows import row_rng
from ._parts.steps import Step
from ._parts.vectors import Vectors
from ._parts.vocab import Vocab
from ._report import report
from ._schema.cached import CachedRows
from ._schema.schema import Schema
from ._training.attach import _check_attached as _check_attached
from ._training.attach import _save_attached as _save_attached
from ._training.attach import attach
from ._training.loader import Loader
from ._training.sampler import BucketSampler

__all__ = [
    "ArrayField",
    "Bag",
    "BagField",
    "BaseField",
    "Batch",
    "BucketSampler",
    "CachedRows",
    "CharField",
    "Collator",
    "DataError",
    "Field",
    "LabelField",
    "Loader",
    "MultiLabelField",
    "NumberField",
    "Padded",
    "PaddedArray",
    "PaddedChars",
    "PaddedPair",
    "Ragged",
    "RawField",
    "Schema",
    "StateError",
    "Step",
    "StepError",
    "SubwordField",
    "TagField",
    "TextFieldsError",
    "UsageError",
    "Vectors",
    "Vocab",
    "attach",
    "backend",
    "read_conll",
    "read_conllu",
    "read_csv",
    "read_jsonl",
    "read_lines",
    "read_parallel",
    "read_parquet",
    "register",
    "report",
    "row_rng",
    "split",
]
