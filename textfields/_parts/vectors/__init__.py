"""Word vectors, and the files that they come in."""

from .table import Vectors, VectorsLike, aligned

__all__ = ["Vectors", "VectorsLike", "aligned"]
