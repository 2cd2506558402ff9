"""Word vectors, and the files that they come in."""

from .contents import VectorsContents, check_unk_init, word_mask
from .sources import VectorsLike, aligned, check_source, extend_vectors
from .table import Vectors, from_contents

__all__ = [
    "Vectors",
    "VectorsContents",
    "VectorsLike",
    "aligned",
    "check_source",
    "check_unk_init",
    "extend_vectors",
    "from_contents",
    "word_mask",
]
