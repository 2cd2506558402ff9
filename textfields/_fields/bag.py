"""Text as an unordered bag of tokens, with no padding."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from .._arrays.outputs import Bag, WeightedBag
from .._arrays.ragged import Array, Ragged, to_lists, unchecked_ragged
from .._arrays.tables import TokenCounts
from .._serialization.serializable import SaveOptions
from .._steps import Pipeline, StepLike
from .._steps.text_input import TextInput
from .._utils.checks import check_choice, check_int
from .._utils.errors import UsageError
from .._utils.optional import require_torch, torch
from .._utils.registry import register
from .._vectors import Vectors, VectorsLike, aligned
from .._vocab.vocab import Vocab
from .decoding import check_cached_ids
from .tfidf import DocumentCounts, weigh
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

    weighting: str | None
    _idf: Array | None = None  # of each token, and then of an unseen one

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
        self._is_weighted = weighting is not None
        text_input = TextInput(missing, join, is_split=tokenize is None)
        pipeline = Pipeline(tokenize, lower, normalize, transform, text_input)
        super().__init__(
            pipeline,
            vocab,
            **pipeline.options(),
            **text_input.options(),
            unk_token=unk_token,
            on_unknown=on_unknown,
            on_empty=on_empty,
            hash_buckets=check_int("hash_buckets", hash_buckets, 0, MAX_BUCKETS),
            weighting=None
            if weighting is None
            else check_choice("weighting", weighting, ["tfidf"]),
        )

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Bag | WeightedBag:
        """Turn a batch of raw texts into their ids end to end, and the offset of each text.

        Args:
            values: The raw texts.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(Bag | WeightedBag, super().process(values, return_tensors=return_tensors))

    def learn(
        self,
        tally: TokenCounts | Mapping[str, int],
        *,
        min_freq: int = 1,
        max_size: int | None = None,
        specials: Sequence[str] = (),
        vectors: VectorsLike | None = None,
        unk_init: str = "zeros",
    ) -> None:
        if self._is_weighted and not isinstance(tally, DocumentCounts):
            raise UsageError("The idf cannot be learned from counts of tokens. Use build_vocab.")
        if self._is_weighted and self._vocab_was_given:
            table = self._vectors if vectors is None else aligned(vectors, self.vocab, unk_init)
            self._use(self.vocab, table)
        else:
            super().learn(
                tally,
                min_freq=min_freq,
                max_size=max_size,
                specials=specials,
                vectors=vectors,
                unk_init=unk_init,
            )
        if isinstance(tally, DocumentCounts):
            self._idf = tally.compute_idf(self._table, len(self.vocab))
            if self.unk_token is not None:  # so that unknown words change no other weight
                self._idf[self._special_ids["unk_token"]] = 0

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
        options = {"mode": "sum"} | options if self._is_weighted else options
        return cast(
            "torch.nn.EmbeddingBag",
            self._layer(torch.nn.EmbeddingBag, embedding_dim, freeze, options),
        )

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        self._refuse_if_unbuilt()
        return self._look_up(values)

    def from_ragged(self, ragged: Ragged) -> Bag | WeightedBag:
        if not self._is_weighted:
            return Bag(ragged.values.astype(np.int64), ragged.offsets[:-1].copy())
        ids, weights = self._weigh(ragged)
        return WeightedBag(ids.values, ids.offsets[:-1].copy(), weights)

    def _weigh(self, ragged: Ragged) -> tuple[Ragged, Array]:
        check_cached_ids(ragged, 0, size := self._num_ids())
        assert self._idf is not None
        return weigh(ragged, self._idf, size)

    def rows_to_json(self, ragged: Ragged) -> list[Any]:
        if not self._is_weighted:
            return to_lists(ragged)
        ids, weights = self._weigh(ragged)
        rows = zip(to_lists(ids), to_lists(unchecked_ragged(weights, ids.offsets)), strict=True)
        return [{"ids": a, "weights": b} for a, b in rows]

    def row_from_json(self, value: Any) -> str:
        ids = value.get("ids", value) if isinstance(value, dict) else value
        return self._text_pipeline.join(self._name_json_ids(ids))

    def _tally_into(self, total: TokenCounts | None, values: Sequence[Any]) -> TokenCounts:
        if not self._is_weighted:
            return super()._tally_into(total, values)
        total = total or DocumentCounts()
        total.add(self._text_pipeline.tokens(values))
        return total

    def _needs_data(self) -> bool:
        return self._is_weighted or super()._needs_data()

    def _refuse_if_unbuilt(self) -> None:
        super()._refuse_if_unbuilt()
        if self._is_weighted and self._idf is None:
            raise UsageError(
                "This BagField has no idf for its vocabulary yet. Call build_vocab on the training texts."
            )

    def _check_extendable(self) -> None:
        if self._is_weighted:
            raise UsageError("New tokens would change the other weights. Build a new vocabulary.")
        super()._check_extendable()

    def _use(self, vocab: Vocab | None, vectors: Vectors | None = None) -> None:
        super()._use(vocab, vectors)
        self._idf = None

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        return super()._get_learned(include) | ({} if self._idf is None else {"idf": self._idf})

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        super()._set_learned(learned)
        if self._is_weighted and (idf := learned.get("idf")) is not None:
            is_valid = (idf.shape, idf.dtype) == ((len(self.vocab) + 1,), np.float64)
            if not is_valid or not ((idf >= 0) & (idf < 64)).all():
                raise UsageError("The idf does not fit the vocabulary.")
            self._idf = idf
