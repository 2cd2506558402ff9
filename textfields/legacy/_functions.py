"""torchtext's small functions over tokens and rows."""

import functools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch.utils.data

from .._utils.errors import UsageError


def ngrams_iterator(token_list: Sequence[str], ngrams: int) -> Iterator[str]:
    """Yield the tokens, then their bigrams and so on, each joined by spaces.

    Args:
        token_list: The tokens.
        ngrams: The size of the longest n-grams.

    >>> list(ngrams_iterator(["a", "b"], 2))
    ['a', 'b', 'a b']
    """
    yield from token_list
    for size in range(2, ngrams + 1):
        yield from map(" ".join, _list_ngrams(token_list, size))


def bleu_score(
    candidate_corpus: Sequence[Sequence[str]],
    references_corpus: Sequence[Sequence[Sequence[str]]],
    max_n: int = 4,
    weights: Sequence[float] = [0.25] * 4,
) -> float:
    """Compute the BLEU score of a corpus, from 0 to 1, without smoothing.

    Args:
        candidate_corpus: The tokens of each translation.
        references_corpus: For each translation, the tokens of each of its references.
        max_n: The size of the longest n-grams.
        weights: The weight of each size of n-gram.
    """
    if len(weights) != max_n or len(candidate_corpus) != len(references_corpus):
        raise UsageError(
            "bleu_score needs max_n weights, and a list of references for each candidate; got "
            f"{len(weights)} weights for max_n={max_n}, and {len(references_corpus):,} lists for "
            f"{len(candidate_corpus):,} candidates."
        )
    matched, total, reference_length = [0] * max_n, [0] * max_n, 0
    for candidate, references in zip(candidate_corpus, references_corpus, strict=True):
        reference_length += len(min(references, key=lambda one: abs(len(one) - len(candidate))))
        for at in range(max_n):
            found, *allowed = (Counter(_list_ngrams(t, at + 1)) for t in (candidate, *references))
            matched[at] += (found & functools.reduce(operator.or_, allowed)).total()
            total[at] += found.total()
    if not all(matched):
        return 0.0
    # In float32 and in this order, so that even the last digit is torchtext's.
    logs = torch.tensor(weights) * (torch.tensor(matched) / torch.tensor(total)).log()
    brevity_penalty = math.exp(min(1 - reference_length / total[0], 0))
    return brevity_penalty * float(functools.reduce(operator.add, logs).exp())


def _list_ngrams(tokens: Sequence[str], size: int) -> list[tuple[str, ...]]:
    return [tuple(tokens[start : start + size]) for start in range(len(tokens) - size + 1)]


class ListDataset(torch.utils.data.Dataset[Any]):
    """A map-style dataset that holds its rows in memory."""

    def __init__(self, rows: Iterable[Any]) -> None:
        self._data = list(rows)  # programs use this name

    def __getitem__(self, index: Any) -> Any:
        return self._data[index]

    def __len__(self) -> int:
        return len(self._data)


def to_map_style_dataset(iter_data: Iterable[Any]) -> ListDataset:
    """Read all rows into a map-style dataset.

    Args:
        iter_data: The rows.
    """
    return ListDataset(iter_data)
