"""Tokens and their ids."""

import dataclasses
import functools
import itertools
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from .._arrays.ragged import Array
from .._arrays.strings import Strings
from .._arrays.tables import Table, TokenCounts
from .._serialization.serializable import SaveOptions, Serializable
from .._serialization.state import State
from .._utils.checks import check_int, check_optional_int, check_optional_str, sort_by_id
from .._utils.errors import DataError, MissingKeyError, StateError, UsageError, excerpt
from .._utils.registry import register


@dataclasses.dataclass(frozen=True)
class VocabContents:
    """Everything that a `Vocab` holds. Other modules read it through `Vocab._contents`."""

    strings: Strings
    unk_token: str | None = None
    pad_token: str | None = "<pad>"  # its vector is zero
    counts: Array | None = None
    num_specials: int = 0  # how many of the first tokens were not chosen by count
    spare_tables: list[Table] = dataclasses.field(default_factory=list)

    def take_table(self) -> Table:
        """A look-up table that the caller may change. The one made while loading is reused."""
        try:
            return self.spare_tables.pop()
        except IndexError:
            return Table(self.strings)


@register("Vocab")
class Vocab(Serializable):
    """An immutable list of tokens. A token's id is its index, and a look-up changes nothing.

    Args:
        tokens: The tokens in id order, or a dict of ids that count up from 0.
        unk_token: The token whose id unknown tokens get. With None, an unknown token raises.

    >>> Vocab(["<unk>", "hi"], unk_token="<unk>").encode(["hi", "there"])
    [1, 0]
    """

    def __init__(self, tokens: Iterable[str], unk_token: str | None = None) -> None:
        listed = string_list("tokens", sort_by_id("tokens", tokens))
        if len(set(listed)) < len(listed):
            token = Counter(listed).most_common(1)[0][0]
            raise UsageError(f"{excerpt(token)} is among the tokens twice. Each can have one id.")
        if check_optional_str("unk_token", unk_token) is not None and unk_token not in listed:
            raise UsageError(f"unk_token={excerpt(unk_token)} is not among the tokens. Add it.")
        self._contents = VocabContents(Strings.of(listed), unk_token)

    @classmethod
    def build(
        cls,
        source: Iterable[Sequence[str]] | Mapping[str, int],
        *,
        min_freq: int = 1,
        max_size: int | None = None,
        specials: Sequence[str] = (),
        unk_token: str | None = None,
    ) -> "Vocab":
        """Build a vocabulary: special tokens first, then the others by falling count.

        Ties go by code point, so the order of the data does not matter.

        Args:
            source: Lists of tokens, or a mapping from each token to its count.
            min_freq: Leave out tokens that occur fewer times than this.
            max_size: Keep at most this many tokens, not counting special tokens.
            specials: Tokens that get the first ids, in this order.
            unk_token: The token for unknown tokens. It comes first, unless `specials` lists it.

        >>> Vocab.build([["b", "a", "b"]], unk_token="<unk>").itos
        ('<unk>', 'b', 'a')
        """
        specials = string_list("specials", sort_by_id("specials", specials))
        if unk_token is not None and unk_token not in specials:
            specials.insert(0, unk_token)
        if isinstance(source, Mapping):
            counts = [check_int("A count", count) for count in source.values()]
            tally = TokenCounts(dict(zip(string_list("tokens", source), counts, strict=True)))
        else:
            tally = TokenCounts()
            for index, tokens in enumerate(source):
                tally.add([string_list(f"Row {index}", tokens)])
        vocab = cls(list(dict.fromkeys(specials)), unk_token)
        return append_tokens(
            replace_contents(vocab, num_specials=len(vocab)), tally, min_freq, max_size
        )

    @property
    def itos(self) -> tuple[str, ...]:
        """The tokens, by id."""
        return self._contents.strings.items

    @functools.cached_property
    def stoi(self) -> Mapping[str, int]:
        """The ids, by token. It is read-only, and has no entry for an unknown token."""
        return MappingProxyType(dict(zip(self.itos, itertools.count())))

    @functools.cached_property
    def counts(self) -> Mapping[str, int]:
        """How often each token occurred in the data; empty if the tokens were not counted."""
        counts = [] if self._contents.counts is None else self._contents.counts.tolist()
        return MappingProxyType(dict(zip(self.itos, counts, strict=False)))

    @property
    def unk_token(self) -> str | None:
        """The token that stands for all unknown ones, if any."""
        return self._contents.unk_token

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """Look up the id of each token.

        Args:
            tokens: Strings, which are looked up as they are.
        """
        return [self[token] for token in string_list("tokens", tokens)]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """Look up the token of each id.

        Args:
            ids: One row of ids, as a list, an array or a tensor.
        """
        itos = self.itos
        return [itos[index] for index in check_ids(ids, len(itos))]

    def __getitem__(self, token: str) -> int:
        if not isinstance(token, str):
            raise UsageError(f"vocab[...] takes a token; got {excerpt(token)}. For ids, use itos.")
        if (index := self.stoi.get(token)) is not None:
            return index
        if self.unk_token is None:
            raise MissingKeyError(f"{excerpt(token)} is unknown, and there is no unk_token.")
        return self.stoi[self.unk_token]

    def __contains__(self, token: object) -> bool:
        return token in self.stoi

    def __iter__(self) -> Iterator[str]:
        return iter(self.itos)

    def __len__(self) -> int:
        return len(self._contents.strings)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Vocab)
            and (len(self), self.unk_token) == (len(other), other.unk_token)
            and self._contents.strings.starts_with(other._contents.strings)
        )

    def __hash__(self) -> int:
        return hash(self._contents.strings.blob)

    def __repr__(self) -> str:
        return f"<Vocab of {len(self):,} tokens>"

    def __copy__(self) -> Self:
        return self

    def _to_state(self, include: SaveOptions) -> State:
        contents = self._contents
        state = State("Vocab", arrays=contents.strings.arrays())
        state.incidental = ("counts", "pad_token", "specials")
        if contents.unk_token is not None:
            state.options["unk_token"] = contents.unk_token
        if contents.pad_token != "<pad>":
            state.data["pad_token"] = contents.pad_token
        if contents.num_specials:
            state.data["specials"] = contents.num_specials
        if include.counts and contents.counts is not None:
            state.arrays["counts"] = contents.counts
        return state

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        state.expect(("unk_token",), state.options)
        state.expect(("pad_token", "specials"), state.data)
        state.expect(("tokens", "offsets", "counts"), [*state.arrays, *state.parts])
        strings = Strings.from_arrays(state.arrays["tokens"], state.arrays["offsets"])
        unk_token = check_optional_str("unk_token", state.options.get("unk_token"))
        counts, table = state.arrays.get("counts"), Table(strings)
        if counts is not None and (counts.shape != (len(strings),) or counts.dtype != np.int64):
            raise StateError("The counts do not fit the tokens.")
        if unk_token is not None and table.find([[unk_token]], -1).values[0] < 0:
            raise StateError("The unknown token is not in the vocabulary.")
        self = object.__new__(cls)
        self._contents = VocabContents(
            strings,
            unk_token,
            check_optional_str("pad_token", state.data.get("pad_token", "<pad>")),
            counts,
            check_int("specials", state.data.get("specials", 0), 0, len(strings)),
            [table],
        )
        return self


def replace_contents(vocab: Vocab, **changes: Any) -> Vocab:
    """A copy of `vocab` in which some members of `VocabContents` have other values."""
    twin = object.__new__(type(vocab))
    twin._contents = dataclasses.replace(vocab._contents, **changes)
    return twin


def append_tokens(
    vocab: Vocab,
    tally: TokenCounts,
    min_freq: int,
    max_size: int | None,
    specials: Sequence[str] = (),
) -> Vocab:
    """The tokens of `vocab`, then `specials`, then the commonest new ones. This uses up `tally`."""
    old, min_freq = vocab._contents, max(check_int("min_freq", min_freq), 1)
    added = [token for token in dict.fromkeys(specials) if token not in vocab]
    counts = np.array([tally.pop(token) for token in (*vocab.itos, *added)], np.int64)
    if old.counts is not None:
        counts[: len(vocab)] += old.counts
    tokens, their_counts = tally.ranked(min_freq, check_optional_int("max_size", max_size))
    return replace_contents(
        vocab,
        strings=old.strings + Strings.of(added) + tokens,
        counts=np.concatenate([counts, their_counts]),
        spare_tables=[],
    )


def string_list(name: str, strings: Iterable[str]) -> list[str]:
    """A list of strings from any iterable of them, but for one bare string."""
    if isinstance(strings, str) or not isinstance(strings, Iterable):
        raise UsageError(f"{name} must be a list of strings; got {excerpt(strings)}.")
    listed = list(strings)
    for string in listed:
        if not isinstance(string, str):
            raise UsageError(f"{name} must hold strings only; got {excerpt(string)}.")
    return listed


def check_ids(ids: Any, size: int) -> list[int]:
    """Ids as Python integers, once each is known to be below `size`."""
    try:
        listed = [operator.index(i) for i in (ids.tolist() if hasattr(ids, "tolist") else ids)]
    except TypeError:
        raise UsageError(
            f"Expected a row of integer ids; got {excerpt(ids)}.",
            hint="For scores, take argmax first.",
        ) from None
    for index in listed:
        if not 0 <= index < size:
            raise DataError(f"The id {index} is not from 0 to {size - 1}. Is it another field's?")
    return listed
