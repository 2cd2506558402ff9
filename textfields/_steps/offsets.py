"""Where a pipeline's words lie in the raw text. Offsets are exact, or refused."""

from collections.abc import Sequence

import numpy as np

from .._arrays.offsets import place_in_order, strip_spaces, to_offsets
from .._arrays.ragged import Array, lengths_of
from .._utils.errors import DataError
from .pipeline import Pipeline


def normalize_in_place(pipeline: Pipeline, texts: Sequence[str]) -> Sequence[str]:
    """Normalize texts, and refuse a step that may have moved any character."""
    for step in pipeline.normalize:
        before, texts = texts, [step(text) for text in texts]
        # Lowercasing never shortens a character, so an equal length means that none moved.
        is_lower = step.name == "lower" and list(map(len, texts)) == list(map(len, before))
        if texts != list(before) and not is_lower:
            raise DataError(
                f"the step {step.name!r} changes the text, so offsets into the raw text are unknown.",
                hint="Clean each token instead, with a step in a Field's transform=. Or run that step on "
                "the data beforehand, and leave it out of normalize=.",
            )
    return texts


def find_word_offsets(
    pipeline: Pipeline, texts: Sequence[str], words: Sequence[Sequence[str]]
) -> Array:
    """`[words, 2]`: the start and end in its text of each of `pipeline.words(texts)`."""
    texts, step = normalize_in_place(pipeline, texts), pipeline.tokenize
    assert step is not None
    if step.entry.built_in and step.name == "chars":
        offsets = to_offsets(zip(range(len(t)), range(1, len(t) + 1), strict=True) for t in texts)
    elif step.entry.built_in and hasattr(step.function, "find_offsets"):
        offsets = to_offsets(map(step.function.find_offsets, texts))
    elif (placed := place_in_order(texts, words)) is not None:
        return placed
    else:
        raise DataError(
            f"the step {step.name!r} changes or drops characters, so the offsets of its tokens are "
            "unknown.",
            hint='Use a step that only splits, such as "words" or "regex", or give lists of words.',
        )
    return strip_spaces(texts, offsets, lengths_of(words))


def span_whole_words(rows: Sequence[Sequence[str]]) -> Array:
    """The offsets of given words, each of which is a text of its own."""
    words = [word for row in rows for word in row]
    offsets = np.stack([np.zeros(len(words), np.int64), lengths_of(words)], axis=1)
    return strip_spaces(words, offsets, np.ones(len(words), np.int64))
