"""Reading a pickled torchtext vocabulary, in each of its layouts, without changing any id."""

import dataclasses
import functools
import math
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._utils.errors import StateError, listing
from ..._vectors import Vectors, VectorsContents, from_contents
from ..._vocab.vocab import Vocab, replace_contents
from . import limits
from .archive import Archive, read_matrix
from .limits import Budget, damaged_error, limit_error
from .nodes import Node, describe_value, get_attributes, get_class, get_items, is_a, iter_pairs
from .places import Notes


@dataclasses.dataclass
class OldVocab:
    """A torchtext vocabulary. Its tokens may be numbers, as labels often are."""

    tokens: list[Any]
    unknown: int | None
    """The id that unknown tokens got."""
    unknown_by_default: bool = False
    """Before 0.4 that was 0, whatever token was there."""
    counts: NDArray[np.int64] | None = None
    matrix: NDArray[np.float32] | None = None

    @functools.cached_property
    def native(self) -> Vocab:
        """The vocabulary as ours, in which every token is a string."""
        tokens = [str(token) for token in self.tokens]
        vocab = Vocab(tokens, None if self.unknown is None else tokens[self.unknown])
        return replace_contents(vocab, counts=self.counts)

    @property
    def vectors(self) -> Vectors | None:
        """A row for each id, if the vocabulary had vectors."""
        return (
            None
            if self.matrix is None
            else from_contents(Vectors, VectorsContents(self.native._contents.strings, self.matrix))
        )


def is_vocab(node: Any) -> bool:
    """Whether this is torchtext's Vocab, or a subclass, recognized by its attributes."""
    names = get_attributes(node)
    if get_class(node).startswith("torchtext."):
        return ("itos" in names and "dim" not in names) or _find_compiled(node) is not None
    return ("itos" in names and "stoi" in names and "freqs" in names) or _is_compiled(node)


def read_vocab(node: Node, archive: Archive, note: Notes) -> OldVocab:
    """The content of a node for which `is_vocab` holds."""
    if (compiled := _find_compiled(node)) is not None:
        return _read_compiled(compiled, archive.budget, note)
    saved = get_attributes(node)
    stoi = _read_token_map(saved.get("stoi"), archive.budget)
    tokens = fill_duplicates(check_tokens(saved["itos"], archive.budget), note, stoi)
    is_old = "unk_index" not in saved
    unknown = (0 if tokens else None) if is_old else _check_unk_id(saved["unk_index"], tokens, note)
    # `stoi` also holds every unknown word that was ever looked up. Anything else is an edit.
    ids = {token: index for index, token in enumerate(tokens)}
    if edits := [token for token, index in stoi.items() if ids.get(token, unknown) != index]:
        note(
            f"stoi and itos disagree about {listing(edits, 5)}, so one of them was edited. The ids "
            "are those of itos. If the model was trained on the others, map those tokens in a step."
        )
    freqs = _read_token_map(saved.get("freqs"), archive.budget)
    counts = [max(freqs.get(token, 0), 0) for token in tokens]
    vocab = OldVocab(tokens, unknown, is_old, np.array(counts, np.int64) if any(counts) else None)
    if saved.get("vectors") is not None:
        matrix = read_matrix(saved["vectors"], archive)
        if matrix is not None and len(matrix) == len(tokens):
            vocab.matrix = matrix
        else:
            note(
                "its vectors are left out, since they are not a tensor of floats with a row for "
                "each token. The model's embedding weights hold the trained ones."
            )
    return vocab


def check_tokens(value: Any, budget: Budget) -> Sequence[Any]:
    """Return a list's items, after checking that each is a string or a number."""
    if (tokens := get_items(value)) is None:
        raise damaged_error(f"there is {describe_value(value)} where a list of tokens is expected")
    if len(tokens) > limits.MAX_TOKENS:
        raise limit_error(f"it has more than {limits.MAX_TOKENS:,} tokens")
    budget.spend(sum(len(token) + 4 if type(token) is str else 4 for token in tokens))
    for index, token in enumerate(tokens):
        if not is_token(token):
            raise StateError(
                f"token {index:,} is {describe_value(token)}, and only strings and plain numbers can be "
                "converted. Write the tokens to a text file with the program that made them."
            )
    return tokens


def is_token(value: Any) -> bool:
    """Whether a value is a string, or a number of ordinary size."""
    if type(value) is float:
        return math.isfinite(value)
    return type(value) in (str, bool) or (type(value) is int and abs(value) < 2**63)


def find_unk_token(tokens: Iterable[str]) -> str | None:
    """The first token with a usual name for the unknown token."""
    return next((t for t in tokens if t.lower() in ("[unk]", "<unk>")), None)


def make_plain_vocab(tokens: list[str], listed: Collection[str]) -> Vocab:
    """A vocabulary whose special tokens are the first that are `listed` with the usual names."""
    pad = next((t for t in listed if t.lower() in ("[pad]", "<pad>", "<blank>")), None)
    return replace_contents(Vocab(tokens, find_unk_token(listed)), pad_token=pad)


def make_unused(token: str, taken: Container[str]) -> str:
    """`token`, changed if need be so that it is not taken."""
    while token in taken:
        token += "'"
    return token


def _is_compiled(node: Any) -> bool:
    name = get_class(node)
    return "torchtext." in name and name.endswith(".Vocab") and is_a(node.state, "list")


def _find_compiled(node: Any) -> Node | None:
    """The C++ vocabulary of 0.10 and later, alone or in the module that wraps it."""
    return next(
        (one for one in (node, get_attributes(node).get("vocab")) if _is_compiled(one)), None
    )


def _read_compiled(node: Node, budget: Budget, note: Notes) -> OldVocab:
    match node.state.items[:5]:
        case ["0.0.2", numbers, strings, _]:
            tokens = fill_duplicates(check_tokens(strings, budget), note)
            return OldVocab(
                tokens, _check_unk_id(next(iter(get_items(numbers) or ()), None), tokens, note)
            )
    raise StateError(
        "this compiled vocabulary is damaged, or is one of torchtext.experimental's. Write its "
        "get_itos() to a text file, one token per line, and convert that."
    )


def _check_unk_id(unknown: Any, tokens: Sequence[Any], note: Notes) -> int | None:
    if unknown is None or (type(unknown) is int and 0 <= unknown < len(tokens)):
        return unknown
    note(
        f"unknown tokens got {describe_value(unknown)}, which is no token's id. Now they raise an error."
    )
    return None


def _read_token_map(mapping: Any, budget: Budget) -> dict[Any, int]:
    numbers = {}
    for token, number in iter_pairs(mapping):
        budget.spend(4 + (len(token) if type(token) is str else 0))
        if is_token(token) and type(number) is int and is_token(number):
            numbers[token] = number
    return numbers


def fill_duplicates(
    tokens: Sequence[Any], note: Notes, in_use: Mapping[Any, Any] | None = None
) -> list[Any]:
    """Replace a repeated token by placeholders at all but one of its ids.

    A token keeps the id that `in_use` has for it, or else its last.
    """
    ids = {token: index for index, token in enumerate(tokens)}
    kept = list(tokens)
    if len(ids) == len(tokens):
        return kept
    for index, token in enumerate(tokens):
        if in_use is not None and in_use.get(token) == index:
            ids[token] = index
    repeated = {}
    for index, token in enumerate(tokens):
        if ids[token] != index:
            repeated[token] = kept[index] = make_unused(f"<unused id {index}>", ids)
    note(
        f"some tokens are listed more than once: {listing(repeated, 5)}. Each keeps the id that "
        "look-ups gave it, and its other ids hold placeholders, so no id has changed."
    )
    return kept
