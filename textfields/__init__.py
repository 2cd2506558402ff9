"""Raw text to tensors, with the preprocessing saved beside the model."""

from ._base.errors import DataError, StateError, StepError, TextFieldsError, UsageError
from ._base.outputs import Batch, Padded
from ._base.ragged import Ragged
from ._base.registry import register
from ._base.saved import _restore as _restore  # pickles call it by this name
from ._fields.base import BaseField
from ._fields.collator import Collator
from ._fields.label import LabelField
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
from ._parts.steps import Step
from ._parts.vectors import Vectors
from ._parts.vocab import Vocab
from ._schema.schema import Schema
from ._training.attach import attach

__all__ = [
    "BaseField",
    "Batch",
    "Collator",
    "DataError",
    "Field",
    "LabelField",
    "Padded",
    "Ragged",
    "Schema",
    "StateError",
    "Step",
    "StepError",
    "TextFieldsError",
    "UsageError",
    "Vectors",
    "Vocab",
    "attach",
    "read_conll",
    "read_conllu",
    "read_csv",
    "read_jsonl",
    "read_lines",
    "read_parallel",
    "read_parquet",
    "register",
    "split",
]
