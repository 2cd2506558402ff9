"""What fields with a vocabulary of tokens share: building it, looking up, and embedding."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, ClassVar, Self

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.encoding import Encoding
from .._arrays.ragged import Array, Ragged, fill_empty, gather, select, unchecked_ragged
from .._arrays.tables import TokenCounts
from .._serialization.serializable import SaveOptions
from .._steps import Pipeline
from .._utils.checks import check_choice, check_int, check_optional_int
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.optional import require_torch, torch
from .._vectors import Vectors, VectorsLike, aligned, check_source, check_unk_init, extend_vectors
from .._vocab.vocab import Vocab, append_tokens, check_ids, replace_contents, string_list
from .base import BaseField
from .changes import keep_attached_ids
from .decoding import check_json_ids
from .draft import Draft, Drafts, Part, renumber
from .learning import tally_all
from .observation import Observation, TokenObservation
from .options import IdOptions, defaults_of, forwards_to, option
from .record import Learned, RecordField

MAX_BUCKETS = 2**30


@dataclasses.dataclass(frozen=True, eq=False)
class LearnedTokens(Learned):
    """A vocabulary, and what goes with each of its tokens."""

    vocab: Vocab | None = None
    vectors: Vectors | None = None
    idf: Array | None = None  # for a weighted bag: of each token, and then of an unseen one

    def select(self, include: SaveOptions) -> Self:
        vocab = self.vocab
        if vocab is not None and not include.counts:
            vocab = replace_contents(vocab, counts=None)
        vectors = self.vectors if include.vectors else None
        return dataclasses.replace(self, vocab=vocab, vectors=vectors)


class TokenField(RecordField, IdOptions, Drafts):
    """Turns values into tokens with its pipeline, and those into ids with its vocabulary."""

    learned: ClassVar[tuple[str, ...]] = ("vocab", "vectors", "given")

    on_unknown = option(check_choice, ("unk", "drop", "error"), absent="unk")
    on_empty = option(check_choice, ("keep", "unk", "error"), absent="keep")
    hash_buckets = option(check_int, 0, MAX_BUCKETS, absent=0)

    _text_pipeline: Pipeline
    _learned: LearnedTokens

    def __init__(
        self, pipeline: Pipeline, vocab: Vocab | Sequence[str] | None, **options: Any
    ) -> None:
        self._text_pipeline, checked = pipeline, pipeline.options()
        super().__init__(**{name: checked.get(name, value) for name, value in options.items()})
        if self.on_empty == "unk" and self.unk_token is None:
            raise UsageError('on_empty="unk" needs an unk_token.')
        if self.hash_buckets and self.on_unknown != "unk":
            raise UsageError(
                "hash_buckets already says what becomes of unknown words. Drop on_unknown."
            )
        self.vocab = vocab

    @property
    def vocab(self) -> Vocab | Any:  # Any, so that a checker lets built fields be used
        """The vocabulary; None until it is built. Assign another field's to share it."""
        return self._learned.vocab

    @vocab.setter
    def vocab(self, vocab: Vocab | Sequence[str] | None) -> None:
        vocab = vocab if vocab is None or isinstance(vocab, Vocab) else Vocab(vocab)
        with keep_attached_ids(self):
            self._use(LearnedTokens(given=True, vocab=vocab))

    @property
    def vectors(self) -> Vectors | Any:
        """A vector for each token, in id order, if `build_vocab` was given any."""
        return self._learned.vectors

    @property
    def num_ids(self) -> int:
        return len(self._built()) + self.hash_buckets

    @forwards_to(BaseField.build_vocab)
    def build_vocab(  # type: ignore[override]
        self,
        *sources: Iterable[Any],
        min_freq: int = 1,
        max_size: int | None = None,
        specials: Sequence[str] = (),
        vectors: VectorsLike | None = None,
        unk_init: str = "zeros",
        executor: Executor | None = None,
    ) -> None:
        """Count the tokens in `sources`, and build the vocabulary from them.

        The ids go to unk, pad, bos, eos and `specials`, and then to tokens by falling count.

        Args:
            *sources: Iterables of raw texts. Each is read once.
            min_freq: Leave out tokens that occur fewer times than this.
            max_size: Keep at most this many tokens, not counting special tokens.
            specials: More special tokens, which get ids after unk, pad, bos and eos.
            vectors: Pretrained vectors for `embedding` to start from: a file, a published name, a
                `Vectors`, or a list of those to put side by side.
            unk_init: The vector for a token that `vectors` lacks: "zeros", "normal" or "mean".
            executor: Spreads the work over processes or a cluster. The result is the same.
        """

    def tally(self, values: Sequence[Any], into: TokenCounts | None = None) -> TokenCounts:
        """Count tokens, for `learn`.

        Args:
            values: One chunk of the raw texts.
            into: The counts of earlier chunks, to add to.
        """
        self._text_pipeline.count(values, counts := into or TokenCounts())
        return counts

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
        """Build the vocabulary from counts, as `build_vocab` does after counting.

        Args:
            tally: The count of each token.
            min_freq: Leave out tokens that occur fewer times than this.
            max_size: Keep at most this many tokens, not counting special tokens.
            specials: More special tokens, which get ids after unk, pad, bos and eos.
            vectors: Pretrained vectors for `embedding` to start from: a file, a published name, a
                `Vectors`, or a list of those to put side by side.
            unk_init: The vector for a token that `vectors` lacks: "zeros", "normal" or "mean".
        """
        tally = tally if isinstance(tally, TokenCounts) else TokenCounts(tally)
        specials = [*self._special_tokens().values(), *specials]
        vocab = Vocab.build({}, specials=specials, unk_token=self.unk_token)
        vocab = replace_contents(
            append_tokens(vocab, tally, min_freq, max_size), pad_token=self.pad_token
        )
        table = None if vectors is None else aligned(vectors, vocab, unk_init)
        self._use(LearnedTokens(vocab=vocab, vectors=table))

    def extend_vocab(
        self,
        *sources: Iterable[Any],
        min_freq: int = 1,
        max_size: int | None = None,
        specials: Sequence[str] = (),
        vectors: VectorsLike | None = None,
        unk_init: str = "zeros",
        executor: Executor | None = None,
    ) -> None:
        """Append new tokens to the vocabulary. No existing id or vector changes.

        Args:
            *sources: Iterables of raw texts. Each is read once.
            min_freq: Leave out tokens that occur fewer times than this.
            max_size: Add at most this many tokens, not counting special tokens.
            specials: Special tokens to append before the others.
            vectors: Pretrained vectors for the new tokens, as in `build_vocab`.
            unk_init: The vector for a token that `vectors` lacks: "zeros", "normal" or "mean".
            executor: Spreads the work over processes or a cluster. The result is the same.
        """
        options: dict[str, Any] = {"min_freq": min_freq, "max_size": max_size, "specials": specials}
        self._check_learn_options(options := options | {"vectors": vectors, "unk_init": unk_init})
        self._prepare_extension()
        tally = tally_all(self, sources, executor, "extend_vocab") if sources else TokenCounts()
        self._extend_from(tally, options)

    def _prepare_extension(self) -> None:
        """Refuse, before any data is read, if the vocabulary cannot grow."""
        self._refuse_if_unbuilt()
        if self._learned.idf is not None:
            raise UsageError("New tokens would change the other weights. Build a new vocabulary.")
        if self.hash_buckets:
            raise UsageError(
                "New tokens would take the ids of the hash buckets. Build a new vocabulary."
            )

    def _extend_from(self, tally: TokenCounts, options: Mapping[str, Any]) -> None:
        given = defaults_of(TokenField.extend_vocab) | dict(options)
        vocab = append_tokens(
            self.vocab, tally, given["min_freq"], given["max_size"], given["specials"]
        )
        table = extend_vectors(self.vectors, given["vectors"], vocab, given["unk_init"])
        self._set_learned({"vocab": vocab, "vectors": table})

    def embedding(
        self, embedding_dim: int | None = None, *, freeze: bool = False, **options: Any
    ) -> "torch.nn.Embedding":
        """Make an `nn.Embedding` with a row for every id, starting from `vectors` if there are any.

        Args:
            embedding_dim: The width of a row; by default, that of the field's vectors.
            freeze: Keep the weights from being trained.
            **options: Passed on to `nn.Embedding`.
        """
        require_torch("embedding()")
        layer: torch.nn.Embedding = self._layer(torch.nn.Embedding, embedding_dim, freeze, options)
        return layer

    def _layer(self, kind: Any, dim: int | None, freeze: bool, options: dict[str, Any]) -> Any:
        size, vectors = len(self._built()), self.vectors
        if vectors is None and dim is None:
            raise UsageError(
                "The field has no vectors, so give a width, as in field.embedding(64)."
            )
        if vectors is not None and dim not in (None, vectors.dim):
            raise UsageError(f"The field's vectors have {vectors.dim} dimensions, not {dim}.")
        options = {"padding_idx": self._special_ids.get("pad_token")} | options
        layer = kind(size + self.hash_buckets, dim if vectors is None else vectors.dim, **options)
        if vectors is not None:
            with torch.no_grad():
                layer.weight[:size] = torch.tensor(vectors.matrix)
                layer.weight[size:] = (
                    layer.weight[self._special_ids["unk_token"]] if self.unk_token else 0
                )
        return layer.requires_grad_(not freeze)

    def _special_tokens(self) -> dict[str, str]:
        """The special tokens that the field has, by the name of their option, in id order."""
        names = ("unk_token", "pad_token", "bos_token", "eos_token")
        return {name: token for name in names if (token := getattr(self, name)) is not None}

    def _get_special_id(self, role: str) -> int | None:
        self._refuse_if_unbuilt()
        return self._special_ids.get(f"{role}_token")

    def _name_ids(self, ids: Iterable[int]) -> list[str]:
        """The token of each id. A hash bucket has the unknown token."""
        itos = self._built().itos
        return [itos[i] if i < len(itos) else self.unk_token or "<unk>" for i in ids]

    def _name_json_ids(self, value: Any) -> list[str]:
        """The tokens for a row of ids from the command line, without pad, bos and eos."""
        skipped = {index for name, index in self._special_ids.items() if name != "unk_token"}
        ids = check_ids(check_json_ids(value), self.num_ids)
        return self._name_ids(index for index in ids if index not in skipped)

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        vocab, pipeline = self._built(), self._text_pipeline
        ids = pipeline.look_up(values, self._table, -1)
        is_unknown = (ids.values < 0) | (ids.values == self._special_ids.get("unk_token", -1))
        affected = np.flatnonzero(select(ids, is_unknown).lengths)
        tokens = itertools.chain(*pipeline.tokens([values[row] for row in affected.tolist()]))
        flags = gather(unchecked_ragged(is_unknown, ids.offsets), affected).values.tolist()
        lengths = (select(ids, ids.values >= 0) if self.on_unknown == "drop" else ids).lengths
        found = TokenObservation(
            vocab,
            ids.values[~is_unknown],
            int(is_unknown.sum()),
            Counter(itertools.compress(tokens, flags)),
            rows_with_unknown=len(affected),
            empty_rows=int((lengths == 0).sum()),
            is_ranked=True,
            vectors=self.vectors,
        )
        added = (self.bos_token is not None) + (self.eos_token is not None)
        lengths = np.maximum(lengths, int(self.on_empty == "unk")) + added
        limit, fills = getattr(self, "max_length", None), pipeline.input.missing is not None
        return Observation(lengths, limit, ("rows", "tokens"), found, fills_missing=fills)

    def _built(self) -> Vocab:
        self._refuse_if_unbuilt()
        return self.vocab

    def _use(self, learned: LearnedTokens) -> None:
        vocab, vectors, specials = learned.vocab, learned.vectors, self._special_tokens()
        if vocab is None:  # these ids are enough to arrange rows
            self._learned, self._special_ids = LearnedTokens(), dict.fromkeys(specials, 0)
            return
        table = vocab._contents.take_table()
        ids = dict(
            zip(specials, table.find([list(specials.values())], -1).values.tolist(), strict=True)
        )
        for name, token in specials.items():
            if ids[name] < 0:
                raise UsageError(
                    f"The vocabulary has no {excerpt(token)}, which is this field's {name}. "
                    f"Add it, or set {name} to a token that is there, or to None."
                )
        if (size := len(vocab) + self.hash_buckets) - 1 > np.iinfo(self.dtype).max:
            raise UsageError(
                f'{size:,} ids do not fit {self.dtype}. Use dtype="int32", or max_size.'
            )
        if vectors is not None and (
            not isinstance(vectors, Vectors)
            or len(vectors) != len(vocab)
            or not vectors._contents.strings.starts_with(vocab._contents.strings)
        ):
            raise UsageError("The vectors are not those of the vocabulary.")
        for name, token in specials.items():
            if name != "unk_token":
                table.hide(token)  # text that spells a special token is an unknown word
        if (vocab.unk_token, vocab._contents.pad_token) != (self.unk_token, self.pad_token):
            vocab = replace_contents(vocab, unk_token=self.unk_token, pad_token=self.pad_token)
        self._learned = dataclasses.replace(learned, vocab=vocab)
        self._table, self._special_ids = table, ids
        keeps_unknown = self.on_unknown == "unk" and not self.hash_buckets
        self._missing = ids.get("unk_token", -1) if keeps_unknown else -1

    def _look_up(
        self, values: Sequence[Any], encoding: Encoding | None = None, needed: int = 0
    ) -> Ragged:
        """The ids of each value, after `on_unknown` and `on_empty`.

        Pass an `encoding` with their words if it is at hand. `needed` is as in `Table.split_and_find`.
        """
        pipeline, buckets = self._text_pipeline, self.hash_buckets
        words, tokens = (encoding.words, encoding.tokens) if encoding else (None, None)
        if tokens is None:
            ragged = pipeline.look_up(values, self._table, self._missing, buckets, needed, words)
        else:
            ragged = self._table.find(tokens, self._missing, buckets)
        return self._settle(ragged, lambda: tokens or pipeline.tokens(values, words))

    def _make_draft(self, values: Sequence[Any], tally: Any, leader: LeaderResult | None) -> Draft:
        return Draft(tally.numbered.pop())

    def _make_finisher(self, tally: TokenCounts) -> Callable[[Draft], Part]:
        final = self._table.translate(tally, self._missing, self.hash_buckets)
        names = functools.cache(lambda: np.array(tally.list_tokens()[0].items, object))

        def finish(draft: Draft) -> Part:
            ids = draft.ids
            return self._settle(renumber(ids, final), lambda: [names()[ids.values]]), None

        return finish

    def _settle(self, ragged: Ragged, get_tokens: Callable[[], Iterable[Iterable[str]]]) -> Ragged:
        """Apply `on_unknown` and `on_empty` to what the table gave for some rows of tokens."""
        if self._missing < 0 and not self.hash_buckets and (unknown := ragged.values < 0).any():
            if self.on_unknown != "drop":
                every = itertools.chain.from_iterable(get_tokens())
                raise DataError(
                    f"{excerpt(next(itertools.compress(every, unknown)))} is not in the vocabulary. "
                    'Extend the vocabulary, or use on_unknown="drop", or on_unknown="unk" with an '
                    "unk_token."
                )
            ragged = select(ragged, ~unknown)
        if self.on_empty != "keep" and not ragged.lengths.all():
            if self.on_empty == "error":
                raise DataError(
                    'there are no tokens. Drop the row, or set on_empty to "keep" or "unk".'
                )
            ragged = fill_empty(ragged, self._special_ids["unk_token"])
        return ragged

    def _check_learn_options(self, options: Mapping[str, Any]) -> None:
        super()._check_learn_options(options)
        check_int("min_freq", options.get("min_freq", 1))
        check_optional_int("max_size", options.get("max_size"))
        if not isinstance(specials := options.get("specials", ()), Sequence):
            raise UsageError(
                f"specials must be a list, whose order sets their ids; got {excerpt(specials)}."
            )
        string_list("specials", specials)
        check_unk_init(options.get("unk_init", "zeros"))
        if options.get("vectors") is not None:
            check_source(options["vectors"])


def add_vectors(field: TokenField, vectors: VectorsLike, unk_init: str) -> None:
    """Give vectors to a field that was given its vocabulary."""
    field._set_learned({"vectors": aligned(vectors, field.vocab, unk_init)})
