"""Text as an unordered bag of tokens, with no padding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays.outputs import Bag
from .._arrays.ragged import Ragged
from .._steps import Pipeline, StepLike
from .._utils.checks import check_int
from .._utils.optional import require_torch, torch
from .._utils.registry import register
from .._vocab.vocab import Vocab
from .tokens import MAX_BUCKETS, TokenField, step_options


@register("BagField")
class BagField(TokenField):
    """Raw text to the flat ids and offsets that `nn.EmbeddingBag` takes. Options are `Field`'s.

    >>> field = BagField(transform="word_ngrams")
    >>> field.build_vocab(["not good"])
    >>> [part.tolist() for part in field.process(["not good", "good"])]
    [[2, 1, 3, 1], [0, 3]]
    """

    incidental = ("on_unknown", "on_empty", "vectors", "given")
    _takes_shared_options = True

    def __init__(
        self,
        tokenize: StepLike | None = "whitespace",
        *,
        lower: bool = False,
        normalize: StepLike | Sequence[StepLike] = (),
        transform: StepLike | Sequence[StepLike] = (),
        unk_token: str | None = "<unk>",
        on_unknown: str = "unk",
        on_empty: str = "keep",
        hash_buckets: int = 0,
        vocab: Vocab | Sequence[str] | None = None,
    ) -> None:
        pipeline = Pipeline(tokenize, lower, normalize, transform)
        super().__init__(
            pipeline,
            vocab,
            **step_options(pipeline),
            unk_token=unk_token,
            on_unknown=on_unknown,
            on_empty=on_empty,
            hash_buckets=check_int("hash_buckets", hash_buckets, 0, MAX_BUCKETS),
        )

    def embedding(
        self, embedding_dim: int | None = None, *, freeze: bool = False, **options: Any
    ) -> Any:
        """An `nn.EmbeddingBag` with a row for every id. Call it as `layer(*bag)`."""
        require_torch("embedding()")
        return self._layer(torch.nn.EmbeddingBag, embedding_dim, freeze, options)

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """The ids of each raw text."""
        self._check_built()
        return self._look_up(values)

    def from_ragged(self, ragged: Ragged) -> Bag:
        """The ids in a line, and where each row starts."""
        return Bag(ragged.values.astype(np.int64), ragged.offsets[:-1].copy())
