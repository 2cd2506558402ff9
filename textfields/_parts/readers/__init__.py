"""Files as sequences of rows, read through an index of offsets."""

from .opening import (
    read_conll,
    read_conllu,
    read_csv,
    read_jsonl,
    read_lines,
    read_parallel,
    read_parquet,
)
from .restoring import _restore_rows
from .splitting import split

__all__ = [
    "_restore_rows",
    "read_conll",
    "read_conllu",
    "read_csv",
    "read_jsonl",
    "read_lines",
    "read_parallel",
    "read_parquet",
    "split",
]
