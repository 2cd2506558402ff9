"""Word vectors, and the files that they come in."""

from .contents import check_unk_init, word_mask
from .sources import VectorsLike, aligned, check_source, extend_vectors
from .table import Vectors

__all__ = [
    "Vectors",
    "VectorsLike",
    "aligned",
    "check_source",
    "check_unk_init",
    "extend_vectors",
    "word_mask",
]
