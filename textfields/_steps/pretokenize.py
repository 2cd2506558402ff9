"""The pipeline of a `Field(pretokenize=...)`, which takes texts and lists of words alike."""

import itertools
from collections.abc import Sequence
from typing import Any

from .._arrays.strings import Strings
from .._arrays.tables import Fused
from .pipeline import Pipeline, token_list


class WordsPipeline(Pipeline):
    """Splits each given word as it does a text, so that the word gets the ids that it would there."""

    def options(self) -> dict[str, Any]:
        options = super().options()
        options["pretokenize"] = options.pop("tokenize")
        return options

    def words(self, values: Sequence[Any]) -> list[Sequence[str]]:
        if not holds_lists(values := self.input.read(values)):
            return super().words(values)
        rows = [[value] if isinstance(value, str) else token_list(value) for value in values]
        parts = iter(super().words(list(itertools.chain.from_iterable(rows))))
        return [list(itertools.chain(*itertools.islice(parts, len(row)))) for row in rows]

    def _for_kernel(
        self, values: Sequence[Any], words: list[Sequence[str]] | None
    ) -> tuple[Any, Fused]:
        is_python = words is None and holds_lists(values)
        return super()._for_kernel(values, self.words(values) if is_python else words)

    def _lowercase_words(
        self, values: Sequence[Any], words: list[Sequence[str]] | None = None
    ) -> list[Sequence[str]]:
        return super()._lowercase_words(values, self.words(values) if words is None else words)


def holds_lists(values: Sequence[Any]) -> bool:
    """Whether any value is not a text."""
    return not isinstance(values, Strings) and not all(isinstance(value, str) for value in values)
