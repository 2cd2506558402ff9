"""Word vectors, and the files that they come in."""

from .sources import VectorsLike, aligned, check_source
from .table import Vectors

__all__ = ["Vectors", "VectorsLike", "aligned", "check_source"]
