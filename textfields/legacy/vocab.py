"""`torchtext.vocab`, as of 0.6."""

from ._absent import explain
from ._vectors import FastText, GloVe, Vectors
from ._vocab import Vocab
from ._vocab import _Stoi as _Stoi  # pickles call it by this name

__all__ = ["FastText", "GloVe", "Vectors", "Vocab"]

__getattr__ = explain(
    __name__,
    {
        "CharNGram": "For vectors of unseen words, give textfields.Vectors.read a fastText .bin.",
        "build_vocab_from_iterator": (
            "For 0.6's ids use Vocab(Counter(tokens)); 0.18's is in textfields.legacy.v018."
        ),
        "vocab": "It is in textfields.legacy.v018.",
    },
)
