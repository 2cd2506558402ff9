"""`torchtext.data`, as of 0.6."""

from ._absent import REVTOK, make_module_getattr
from ._batch import Batch
from ._dataset import Dataset, Example
from ._fields import Field, LabelField, RawField
from ._functions import bleu_score
from ._iterators import BPTTIterator, BucketIterator, Iterator
from ._nested import NestedField
from ._order import _Shuffler as _Shuffler  # pickles call it by this name
from ._order import batch, interleave_keys, pool
from ._tabular import TabularDataset
from ._text import Pipeline, get_tokenizer

__all__ = [
    "BPTTIterator",
    "Batch",
    "BucketIterator",
    "Dataset",
    "Example",
    "Field",
    "Iterator",
    "LabelField",
    "NestedField",
    "Pipeline",
    "RawField",
    "TabularDataset",
    "batch",
    "bleu_score",
    "get_tokenizer",
    "interleave_keys",
    "pool",
]

__getattr__ = make_module_getattr(
    __name__,
    {
        "ReversibleField SubwordField": REVTOK,
        "custom_replace simple_space_split numericalize_tokens_from_iterator": (
            "Use the steps of a textfields.Field."
        ),
        "generate_sp_model load_sp_model sentencepiece_numericalizer sentencepiece_tokenizer": (
            "Use textfields.SubwordField, which trains and holds a sentencepiece model."
        ),
    },
)
