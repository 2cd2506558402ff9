"""torchtext 0.6, as textfields.legacy provides it."""

from textfields.legacy._tree import build_tree as _build_tree

if __name__ == "torchtext":
    _build_tree("0.6")
