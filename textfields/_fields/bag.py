"""Text as an unordered bag of tokens, with no padding."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.outputs import Bag
from .._arrays.ragged import Ragged
from .._steps import Pipeline, StepLike
from .._utils.checks import check_int
from .._utils.optional import require_torch, torch
from .._utils.registry import register
from .._vocab.vocab import Vocab
from .tokens import MAX_BUCKETS, TokenField


@register("BagField")
class BagField(TokenField):
    """Turns raw text into the flat ids and offsets that `nn.EmbeddingBag` takes.

    Args:
        tokenize: The step that splits a text into tokens: "whitespace", "words", "basic_english",
            "chars", a `Step`, or a registered function. With None, values are lists of tokens.
        lower: Lowercase each token.
        normalize: Steps from text to text, which run before tokenizing.
        transform: Steps from tokens to tokens, which run after lowercasing.
        unk_token: The token that stands for unknown ones.
        on_unknown: What an unknown token becomes: "unk", "drop" or "error".
        on_empty: What a text with no tokens becomes: "keep" (an empty row), "unk" or "error".
        hash_buckets: Hash unknown tokens into this many extra ids, in place of `unk_token`.
        vocab: A vocabulary to use in place of building one: a `Vocab`, or tokens in id order.

    >>> field = BagField(transform="word_ngrams")
    >>> field.build_vocab(["not good"])
    >>> [part.tolist() for part in field.process(["not good", "good"])]
    [[2, 1, 3, 1], [0, 3]]
    """

    incidental = ("on_unknown", "on_empty", "vectors", "given")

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
            **pipeline.options(),
            unk_token=unk_token,
            on_unknown=on_unknown,
            on_empty=on_empty,
            hash_buckets=check_int("hash_buckets", hash_buckets, 0, MAX_BUCKETS),
        )

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Bag:
        """Turn a batch of raw texts into their ids end to end, and the offset of each text.

        Args:
            values: The raw texts.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(Bag, super().process(values, return_tensors=return_tensors))

    def embedding(  # type: ignore[override]
        self, embedding_dim: int | None = None, *, freeze: bool = False, **options: Any
    ) -> "torch.nn.EmbeddingBag":
        """Make an `nn.EmbeddingBag` with a row for every id. Call it as `layer(*bag)`.

        Args:
            embedding_dim: The width of a row; by default, that of the field's vectors.
            freeze: Keep the weights from being trained.
            **options: Passed on to `nn.EmbeddingBag`.
        """
        require_torch("embedding()")
        return cast(
            "torch.nn.EmbeddingBag",
            self._layer(torch.nn.EmbeddingBag, embedding_dim, freeze, options),
        )

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._check_built()
        return self._look_up(values)

    def from_ragged(self, ragged: Ragged) -> Bag:
        return Bag(ragged.values.astype(np.int64), ragged.offsets[:-1].copy())

    def _from_json(self, value: Any) -> str:
        return self._text_pipeline.join(self._name_json_ids(value))
