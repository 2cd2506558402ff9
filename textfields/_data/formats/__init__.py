"""One module for each file format.

To add a text format:

1. Subclass `base.Format` in a new module. `lines.py` is the smallest example.
2. List it in `TEXT_FORMATS`. Its key is saved in pickled readers, so it can never change.
3. Add a `read_*` function to `../read.py`, and export that from `textfields`.
4. For the command line, list it in `_cli/sources.py`.

Decompression, encodings, indexes, random access and pickling then work for it. A binary format
subclasses `FileShard` instead, as `parquet.py` does, and is listed in `reader.get_shard_class`.
"""

from .base import Format
from .conll import Conll, Conllu
from .csv import Delimited
from .lines import JsonLines, Lines

TEXT_FORMATS: dict[str, type[Format]] = {
    "lines": Lines,
    "jsonl": JsonLines,
    "csv": Delimited,
    "conll": Conll,
    "conllu": Conllu,
}
