"""Tokens and their ids."""

import copy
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


@register("Vocab")
class Vocab(Serializable):
    """An immutable list of tokens. A token's id is its place, and a look-up changes nothing.

    >>> Vocab(["<unk>", "hi"], unk_token="<unk>").encode(["hi", "there"])
    [1, 0]
    """

    _spare: list[Table]
    _counts: Array | None = None
    _pad_token: str | None = "<pad>"  # whose vector is zero
    _specials = 0  # how many of the first tokens were not chosen by count

    def __init__(self, tokens: Iterable[str], unk_token: str | None = None) -> None:
        listed = string_list("tokens", sort_by_id("tokens", tokens))
        if len(set(listed)) < len(listed):
            token = Counter(listed).most_common(1)[0][0]
            raise UsageError(f"{excerpt(token)} is among the tokens twice. Each can have one id.")
        if check_optional_str("unk_token", unk_token) is not None and unk_token not in listed:
            raise UsageError(f"unk_token={excerpt(unk_token)} is not among the tokens. Add it.")
        self._strings = Strings.of(listed)
        self._unk_token = unk_token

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
        """From lists of tokens, or their counts: specials first, then by falling count.

        Ties go by code point, so the order of the data does not matter. `max_size` does not count
        specials. `unk_token` comes first, unless `specials` gives it a place.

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
        return cls._of_specials(specials, unk_token)._extended(tally, min_freq, max_size)

    @property
    def itos(self) -> tuple[str, ...]:
        """The tokens, by id."""
        return self._strings.items

    @functools.cached_property
    def stoi(self) -> Mapping[str, int]:
        """The ids, by token; read-only, and with no entry for an unknown token."""
        return MappingProxyType(dict(zip(self.itos, itertools.count())))

    @functools.cached_property
    def counts(self) -> Mapping[str, int]:
        """How often each token came in the data; empty if the tokens were not counted."""
        counts = [] if self._counts is None else self._counts.tolist()
        return MappingProxyType(dict(zip(self.itos, counts, strict=False)))

    @property
    def unk_token(self) -> str | None:
        """The token that stands for all unknown ones, if any."""
        return self._unk_token

    def encode(self, tokens: Iterable[str]) -> list[int]:
        """The id of each token."""
        return [self[token] for token in string_list("tokens", tokens)]

    def decode(self, ids: Iterable[int]) -> list[str]:
        """The token of each id."""
        itos = self.itos
        return [itos[index] for index in check_ids(ids, len(itos))]

    def __getitem__(self, token: str) -> int:
        if not isinstance(token, str):
            raise UsageError(f"vocab[...] takes a token; got {excerpt(token)}. For ids, use itos.")
        if (index := self.stoi.get(token)) is not None:
            return index
        if self._unk_token is None:
            raise MissingKeyError(f"{excerpt(token)} is unknown, and there is no unk_token.")
        return self.stoi[self._unk_token]

    def __contains__(self, token: object) -> bool:
        return token in self.stoi

    def __iter__(self) -> Iterator[str]:
        return iter(self.itos)

    def __len__(self) -> int:
        return len(self._strings)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocab) or (len(self), self._unk_token) != (
            len(other),
            other._unk_token,
        ):
            return False
        return self._strings.starts_with(other._strings)

    def __hash__(self) -> int:
        return hash(self._strings.blob)

    def __repr__(self) -> str:
        return f"<Vocab of {len(self):,} tokens>"

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update((k, v) for k, v in vars(self).items() if k.startswith("_"))
        return twin

    def _with(self, **attributes: Any) -> Self:
        twin = copy.copy(self)
        twin.__dict__.update(attributes)
        return twin

    @classmethod
    def _of_specials(cls, specials: Iterable[str], unk_token: str | None) -> "Vocab":
        vocab = cls(list(dict.fromkeys(specials)), unk_token)
        return vocab._with(_specials=len(vocab))

    def _extended(
        self, tally: TokenCounts, min_freq: int, max_size: int | None, specials: Sequence[str] = ()
    ) -> "Vocab":
        """These tokens, then `specials`, then the commonest new ones. This uses up `tally`."""
        min_freq = max(check_int("min_freq", min_freq), 1)
        added = [token for token in dict.fromkeys(specials) if token not in self]
        counts = np.array([tally.pop(token) for token in (*self.itos, *added)], np.int64)
        if self._counts is not None:
            counts[: len(self)] += self._counts
        tokens, their_counts = tally.ranked(min_freq, check_optional_int("max_size", max_size))
        strings = self._strings + Strings.of(added) + tokens
        return self._with(
            _strings=strings, _counts=np.concatenate([counts, their_counts]), _spare=[]
        )

    def _take_table(self) -> Table:
        """A look-up table that the caller may change. One made while loading is not wasted."""
        try:
            return self._spare.pop()
        except (AttributeError, IndexError):
            return Table(self._strings)

    def _to_state(self, include: SaveOptions) -> State:
        state = State("Vocab", arrays=self._strings.arrays())
        state.incidental = ("counts", "pad_token", "specials")
        if self._unk_token is not None:
            state.options["unk_token"] = self._unk_token
        if self._pad_token != Vocab._pad_token:
            state.data["pad_token"] = self._pad_token
        if self._specials:
            state.data["specials"] = self._specials
        if include.counts and self._counts is not None:
            state.arrays["counts"] = self._counts
        return state

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        state.expect(("unk_token",), state.options)
        state.expect(("pad_token", "specials"), state.data)
        state.expect(("tokens", "offsets", "counts"), [*state.arrays, *state.parts])
        self = object.__new__(cls)
        self._strings = Strings.from_arrays(state.arrays["tokens"], state.arrays["offsets"])
        self._unk_token = check_optional_str("unk_token", state.options.get("unk_token"))
        self._pad_token = check_optional_str("pad_token", state.data.get("pad_token", "<pad>"))
        self._specials = check_int("specials", state.data.get("specials", 0), 0, len(self))
        self._counts = counts = state.arrays.get("counts")
        if counts is not None and (counts.shape != (len(self),) or counts.dtype != np.int64):
            raise StateError("The counts do not fit the tokens.")
        table = Table(self._strings)
        if self._unk_token is not None and table.find([[self._unk_token]], -1).values[0] < 0:
            raise StateError("The unknown token is not in the vocabulary.")
        self._spare = [table]
        return self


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
            f"Expected a row of integer ids; got {excerpt(ids)}. For scores, take argmax first."
        ) from None
    for index in listed:
        if not 0 <= index < size:
            raise DataError(f"The id {index} is not from 0 to {size - 1}. Is it another field's?")
    return listed
