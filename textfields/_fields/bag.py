"""Text as an unordered bag of tokens, with no padding."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.outputs import Bag, WeightedBag
from .._arrays.ragged import Array, Ragged, to_lists, unchecked_ragged
from .._arrays.tables import TokenCounts
from .._steps import Pipeline, StepLike
from .._utils.checks import check_choice
from .._utils.errors import UsageError
from .._utils.optional import require_torch, torch
from .._utils.registry import register
from .._vocab.vocab import Vocab
from .decoding import check_cached_ids
from .options import list_arguments, option
from .tfidf import DocumentCounts, weigh
from .tokens import LearnedTokens, TokenField, add_vectors


def _check_weighting(name: str, value: object) -> str | None:
    return None if value is None else check_choice(name, value, ["tfidf"])


@register("BagField")
class BagField(TokenField):
    """Turns raw text into the flat ids and offsets that `nn.EmbeddingBag` takes.

    With TF-IDF, a weight is the token's count times `ln((1 + texts) / (1 + texts with it)) + 1`,
    and each row is scaled to length 1. The unknown token weighs 0, and a hash bucket as a token
    that is in no text. Such a field cannot `extend_vocab`.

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
        weighting: With "tfidf", give each distinct id of a row with its weight, as scikit-learn's
            `TfidfVectorizer` computes it. `build_vocab` learns the idf, also for a given `vocab`.
        missing: The text to use for None or NaN. By default they raise.
        join: Make one text of a tuple or list of texts, such as several columns, with this between them.

    >>> field = BagField(transform="word_ngrams")
    >>> field.build_vocab(["not good"])
    >>> [part.tolist() for part in field.process(["not good", "good"])]
    [[2, 1, 3, 1], [0, 3]]
    """

    learned = (*TokenField.learned, "idf")
    incidental = ("on_unknown", "on_empty", "missing", "vectors", "given")

    weighting = option(_check_weighting)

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
        weighting: str | None = None,
        missing: str | Sequence[str] | None = None,
        join: str | None = None,
    ) -> None:
        super().__init__(
            Pipeline(tokenize, lower, normalize, transform, missing, join),
            **list_arguments(locals()),
        )

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Bag | WeightedBag:
        """Turn a batch of raw texts into their ids end to end, and the offset of each text.

        Args:
            values: The raw texts.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(Bag | WeightedBag, super().process(values, return_tensors=return_tensors))

    def tally(self, values: Sequence[Any], into: TokenCounts | None = None) -> TokenCounts:
        if not self.weighting:
            return super().tally(values, into)
        counts = into or DocumentCounts()
        counts.add(self._text_pipeline.tokens(values))
        return counts

    @functools.wraps(TokenField.learn)
    def learn(self, tally: TokenCounts | Mapping[str, int], **options: Any) -> None:
        if self.weighting and not isinstance(tally, DocumentCounts):
            raise UsageError("The idf cannot be learned from counts of tokens. Use build_vocab.")
        if not (self.weighting and self._learned.given):
            super().learn(tally, **options)
        elif options.get("vectors") is not None:
            add_vectors(self, options["vectors"], options.get("unk_init", "zeros"))
        if isinstance(tally, DocumentCounts):
            idf = tally.compute_idf(self._table, len(self.vocab))
            if self.unk_token is not None:  # so that unknown words change no other weight
                idf[self._special_ids["unk_token"]] = 0
            self._learned = dataclasses.replace(self._learned, idf=idf)

    def embedding(  # type: ignore[override]
        self, embedding_dim: int | None = None, *, freeze: bool = False, **options: Any
    ) -> "torch.nn.EmbeddingBag":
        """Make an `nn.EmbeddingBag` with a row for every id. Call it as `layer(*bag)`.

        Args:
            embedding_dim: The width of a row; by default, that of the field's vectors.
            freeze: Keep the weights from being trained.
            **options: Passed on to `nn.EmbeddingBag`. With `weighting`, its mode is "sum".
        """
        require_torch("embedding()")
        options = {"mode": "sum"} | options if self.weighting else options
        return cast(
            "torch.nn.EmbeddingBag",
            self._layer(torch.nn.EmbeddingBag, embedding_dim, freeze, options),
        )

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._refuse_if_unbuilt()
        return self._look_up(values)

    def from_ragged(self, ragged: Ragged) -> Bag | WeightedBag:
        if not self.weighting:
            return Bag(ragged.values.astype(np.int64), ragged.offsets[:-1].copy())
        ids, weights = self._weigh(ragged)
        return WeightedBag(ids.values, ids.offsets[:-1].copy(), weights)

    def _weigh(self, ragged: Ragged) -> tuple[Ragged, Array]:
        check_cached_ids(ragged, 0, size := self.num_ids)
        return weigh(ragged, cast(Array, self._learned.idf), size)

    def rows_to_json(self, ragged: Ragged) -> list[Any]:
        if not self.weighting:
            return to_lists(ragged)
        ids, weights = self._weigh(ragged)
        rows = zip(to_lists(ids), to_lists(unchecked_ragged(weights, ids.offsets)), strict=True)
        return [{"ids": a, "weights": b} for a, b in rows]

    def row_from_json(self, value: Any) -> str:
        ids = value.get("ids", value) if isinstance(value, dict) else value
        return self._text_pipeline.join(self._name_json_ids(ids))

    def _needs_data(self) -> bool:
        return bool(self.weighting) or super()._needs_data()

    def _refuse_if_unbuilt(self) -> None:
        super()._refuse_if_unbuilt()
        if self.weighting and self._learned.idf is None:
            raise UsageError(
                "This BagField has no idf for its vocabulary yet. Call build_vocab on the training texts."
            )

    def _use(self, learned: LearnedTokens) -> None:
        idf = learned.idf if self.weighting else None  # `replace` may have dropped the weighting
        if idf is not None:
            is_valid = idf.shape == (len(learned.vocab or ()) + 1,) and idf.dtype == np.float64
            if not is_valid or not ((idf >= 0) & (idf < 64)).all():
                raise UsageError("The idf does not fit the vocabulary.")
        super()._use(dataclasses.replace(learned, idf=idf))
