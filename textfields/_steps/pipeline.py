"""Raw values to tokens: fill in and join, normalize, tokenize, lower, transform."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .._arrays import kernel
from .._arrays.ragged import Ragged
from .._arrays.strings import Strings
from .._arrays.tables import (
    CHAR_NGRAMS,
    STOP_WORDS,
    WORD_NGRAMS,
    Fused,
    KernelTransform,
    Table,
    TokenCounts,
)
from .._data.row_keys import running_step
from .._utils.checks import check_bool
from .._utils.errors import DataError, StepDiffersError, UsageError, describe, excerpt
from .._utils.row_errors import wrong_value
from . import probes, tokenizers, transforms
from .step import Step, StepLike, as_step
from .text_input import TextInput, not_one_text

MAX_STEPS = 100

_NGRAMS = ["word_ngrams", "char_ngrams"]
_ROLES = {
    "normalize": {"lower", "nfc", "nfd", "nfkc", "nfkd", "strip_accents", "replace"},
    "tokenize": {
        "whitespace",
        "words",
        "basic_english",
        "chars",
        "regex",
        "split",
        "spacy",
        "moses",
    },
    "transform": {"lower", "stop_words", "word_ngrams", "char_ngrams"},
}


class Pipeline:
    """The steps of one field, run a batch at a time."""

    def __init__(
        self,
        tokenize: StepLike | None,
        lower: bool = False,
        normalize: StepLike | Sequence[StepLike] = (),
        transform: StepLike | Sequence[StepLike] = (),
        missing: str | Sequence[str] | None = None,
        join: str | None = None,
    ) -> None:
        self.input = TextInput(missing, join, is_split=tokenize is None)
        self.normalize = _steps("normalize", normalize)
        self.tokenize = None if tokenize is None else _steps("tokenize", [tokenize])[0]
        self.lower = check_bool("lower", lower)
        self.transform = _steps("transform", transform)
        # The kernel runs the built-in transforms that come last, and if it can, all the steps.
        last = tuple(itertools.takewhile(bool, map(_to_kernel, reversed(self.transform))))[::-1]
        self._python_transforms = self.transform[: len(self.transform) - len(last)]
        self._kernel_transforms = cast(tuple[KernelTransform, ...], last)
        number = (
            kernel.TOKENIZERS.get(self.tokenize.name)
            if self.tokenize and not self.tokenize.args and not self._python_transforms
            else None
        )
        self.fused = (
            Fused(number, self.lower, self._kernel_transforms)
            if kernel.ENABLED and number is not None
            else None
        )
        # Whether the tokens of a part of a text are that part of its tokens.
        self.keeps_order = all(step.name != "word_ngrams" for step in self.transform)

    @property
    def releases_gil(self) -> bool:
        """Whether all the work is the kernel's, so that threads are both safe and of use."""
        return self.fused is not None and not self.normalize

    def options(self) -> dict[str, Any]:
        """The arguments as they were checked, which are options of a field."""
        names = ("tokenize", "lower", "normalize", "transform")
        return {name: getattr(self, name) for name in names} | {"missing": self.input.missing}

    def steps(self) -> list[Step]:
        """Every step, in the order in which they run."""
        return [*self.normalize, *([self.tokenize] if self.tokenize else []), *self.transform]

    def probes(self) -> list[Any]:
        """What each step gives now, to be saved."""
        steps = self.steps()
        first_transform = len(steps) - len(self.transform)
        return [probes.record(s, takes_tokens=i >= first_transform) for i, s in enumerate(steps)]

    def words(self, values: Sequence[Any]) -> list[Sequence[str]]:
        """Each value's tokens, before lowercasing and transforms."""
        if self.tokenize is None:
            rows = token_lists(self.input.read(values))
            return [self.normalize_texts(row) for row in rows] if self.normalize else rows
        return _run(self.tokenize, self._read_texts(values), list)

    def tokens(
        self, values: Sequence[Any], words: list[Sequence[str]] | None = None
    ) -> list[Sequence[str]]:
        """Each value's tokens, ready for look-up. Pass the values' `words` if they are at hand."""
        return _transform(self.transform, self._lowercase_words(values, words))

    def look_up(
        self,
        values: Sequence[Any],
        table: Table,
        missing: int,
        buckets: int = 0,
        needed: int = 0,
        words: list[Sequence[str]] | None = None,
    ) -> Ragged:
        """The ids of each value's tokens. `Table.split_and_find` explains the numbers."""
        if table.native is not None:
            rows, how = self._for_kernel(values, words)
            needed = needed if how is self.fused else 0
            if (found := table.split_and_find(rows, how, missing, buckets, needed)) is not None:
                return found
        return table.find(self.tokens(values, words), missing, buckets)

    def count(
        self, values: Sequence[Any], tally: TokenCounts, words: list[Sequence[str]] | None = None
    ) -> None:
        """Add the values' tokens to `tally`."""
        if tally.native is None or not tally.split_and_add(*self._for_kernel(values, words)):
            tally.add(self.tokens(values, words))

    def join(self, tokens: Sequence[str]) -> str:
        """Tokens as a text that would give them again, where the tokenizer allows."""
        if self.tokenize is not None and isinstance(self.tokenize.function, tokenizers.Split):
            return self.tokenize.function.sep.join(tokens)
        return ("" if self.tokenize is not None and self.tokenize.name == "chars" else " ").join(
            tokens
        )

    def _for_kernel(
        self, values: Sequence[Any], words: list[Sequence[str]] | None
    ) -> tuple[Sequence[Any], Fused]:
        """Texts or rows of tokens, after Python's steps, and the steps that are left for the kernel."""
        if self.fused is not None and words is None:
            texts = self._read_texts(values) if self.normalize else self.input.read(values)
            return texts if type(texts) in (list, Strings) else list(texts), self.fused
        if self._python_transforms:
            rows = _transform(self._python_transforms, self._lowercase_words(values, words))
            return rows, Fused(transforms=self._kernel_transforms)
        rows = self.words(values) if words is None else words
        return rows, Fused(lower=self.lower, transforms=self._kernel_transforms)

    def _lowercase_words(
        self, values: Sequence[Any], words: list[Sequence[str]] | None = None
    ) -> list[Sequence[str]]:
        split = self.tokenize.function if self.tokenize else None
        if words is None and split is tokenizers.whitespace:  # lowercase the whole text at once
            texts = self._read_texts(values)
            rows: list[Any] = list(map(str.split, map(str.lower, texts) if self.lower else texts))
        else:
            rows = self.words(values) if words is None else words
            if self.lower and split is not tokenizers.basic_english:  # which has lowercased
                rows = [list(map(str.lower, row)) for row in rows]
        return rows

    def _read_texts(self, values: Sequence[Any]) -> Sequence[str]:
        return self.normalize_texts(check_texts(self.input.read(values)))

    def normalize_texts(self, texts: Sequence[str]) -> Sequence[str]:
        """Run the normalizers on each text."""
        for step in self.normalize:
            texts = _run(step, texts, str)
        return texts


def check_texts(values: Sequence[Any]) -> Sequence[str]:
    """`values`, once each is known to be a string."""
    if not _all_are(values, str):
        value = next(value for value in values if not isinstance(value, str))
        hint = (
            "If values are already tokens, pass tokenize=None." if isinstance(value, list) else ""
        )
        raise not_one_text(value, hint)
    return values


def token_lists(values: Sequence[Any], hint_for_text: str = "") -> list[Sequence[str]]:
    """`values`, once each is known to be a list of strings."""
    with contextlib.suppress(TypeError):
        if _all_are(values, list) and list(map("".join, values)):  # the quickest check for strings
            return list(values)
    return [token_list(value, hint_for_text) for value in values]


def token_list(value: Any, hint_for_text: str = "") -> Sequence[str]:
    """`value`, once it is known to be a list of strings."""
    tokens = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(tokens, list | tuple) or not _all_are(tokens, str):
        hint = hint_for_text or "With tokenize=None, text must be split already."
        hint = hint if isinstance(value, str) else ""
        raise wrong_value(value, "a list of tokens", hint)
    return tokens


def _all_are(values: Any, kind: Any) -> bool:
    return all(issubclass(found, kind) for found in set(map(type, values)))


def _to_kernel(step: Step) -> KernelTransform | None:
    """A transform as the kernel takes it, or None if only Python can run it."""
    run = step.function
    if not kernel.ENABLED or not step.entry.built_in:
        return None
    if isinstance(run, transforms.StopWords):
        return KernelTransform(STOP_WORDS, stop_words=Table(Strings.of(run.words)).native)
    if isinstance(run, transforms.WordNgrams):
        return KernelTransform(WORD_NGRAMS, run.sizes[0], run.sizes[-1])
    if isinstance(run, transforms.CharNgrams):
        return KernelTransform(CHAR_NGRAMS, run.sizes[0], run.sizes[-1], run.keep_tokens)
    return None


def _transform(steps: Sequence[Step], rows: list[Sequence[str]]) -> list[Sequence[str]]:
    for step in steps:
        rows = _run(step, [list(row) for row in rows], list)
    return rows


def _run(step: Step, values: Sequence[Any], gives: type) -> list[Any]:
    entry, run = step.entry, step.function
    token = None if entry.built_in else running_step.set(entry.name)
    try:
        results = [run(value) for value in values]  # map() would stop short at a StopIteration
    except StepDiffersError:
        raise
    except Exception as error:
        raise DataError(f"the step {step.name!r} raised {describe(error)}.") from error
    finally:
        if token is not None:
            running_step.reset(token)
    if token is None or _gives(results, gives):
        return results
    wrong = next(result for result in results if not _gives([result], gives))
    expected = "a string" if gives is str else "a list of strings"
    raise DataError(f"the step {step.name!r} must return {expected}, and gave {excerpt(wrong)}.")


def _gives(results: list[Any], kind: type) -> bool:
    if kind is str:
        return _all_are(results, str)
    return _all_are(results, list | tuple) and _all_are(itertools.chain.from_iterable(results), str)


def _steps(role: str, given: StepLike | Sequence[StepLike]) -> tuple[Step, ...]:
    many: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if len(many) > MAX_STEPS:
        raise UsageError(f"{role} takes at most {MAX_STEPS} steps; got {len(many):,}.")
    steps = tuple(map(as_step, many))
    for step in steps:
        roles = [other for other, names in _ROLES.items() if step.name in names]
        if step.entry.built_in and roles and role not in roles:
            raise UsageError(f"The step {step.name!r} belongs in {roles[0]}=, not in {role}=.")
    grams = [step.name for step in steps if step.name in _NGRAMS]
    if len(grams) > 1 and grams != _NGRAMS:  # each would multiply the tokens of the one before
        raise UsageError(
            "N-grams of n-grams grow without bound. Use word_ngrams and char_ngrams at most once "
            "each, in that order; min_n and max_n give several sizes."
        )
    return steps
