"""`to_native`: converting a legacy field to the native field that gives the same ids."""

import itertools
from typing import Any

import numpy as np

from .._fields.base import BaseField
from .._fields.chars import CharField
from .._fields.label import LabelField
from .._fields.numbers import ArrayField, NumberField
from .._fields.raw import RawField
from .._fields.text import Field
from .._fields.tokens import TokenField
from .._steps import Step
from .._utils.errors import StepError, UsageError, excerpt
from .._vectors import Vectors
from .._vocab.vocab import Vocab, replace_contents
from ._text import Pipeline
from .vocab import has_own_factory

_IGNORE_NEWLINES = ("whitespace", "words", "basic_english")
_DO_BEFORE = "Do that to the values beforehand"
_DO_AFTER = "Do that to the native field's output"


class NoVocabError(UsageError, AttributeError):
    """A field was used before `build_vocab`."""


def get_vocab(old: Any) -> Any:
    """A legacy field's vocabulary, which must have been built."""
    if not hasattr(old, "vocab"):
        raise NoVocabError("This field has no vocab yet. Call build_vocab first.")
    return old.vocab


def check_not_overridden(old: Any) -> None:
    """Reject a subclass that overrides a method which affects ids."""
    for name in ("preprocess", "process", "pad", "numericalize"):
        method = getattr(old, name, None)
        if method is not None and not method.__module__.startswith("textfields.legacy."):
            raise _no_equivalent_error(
                old, f"its own {name}", "Write a subclass of textfields.BaseField"
            )


def convert_raw(old: Any) -> BaseField:
    """Convert a `RawField`."""
    _check_unset(old, "preprocessing", _DO_BEFORE)
    _check_unset(old, "postprocessing", _DO_AFTER)
    return RawField()


def convert_field(old: Any) -> BaseField:
    """Convert a `Field` or a `LabelField`."""
    _check_unset(old, "postprocessing", _DO_AFTER)
    if old.sequential and old.use_vocab:
        return _convert_text(old)
    _check_unset(old, "preprocessing lower", _DO_BEFORE)
    if old.use_vocab:
        return LabelField(classes=_get_tokens(old))
    if not old.sequential:
        return NumberField(dtype=old.dtype)
    _check_unset(old, "init_token eos_token", _DO_BEFORE)
    pad_value = 0 if old.pad_token == "<pad>" else old.pad_token  # the default is not a number
    return ArrayField(dtype=old.dtype, pad_value=pad_value, **_get_length_options(old))


def convert_nested(old: Any) -> BaseField:
    """Convert a `NestedField` of characters."""
    inner = old.nesting_field
    check_not_overridden(inner)
    if not (inner.sequential and inner.use_vocab and _as_step(inner, "tokenize").name == "chars"):
        raise _no_equivalent_error(
            old, "a nesting field other than Field(tokenize=list)", "Keep this one"
        )
    followed = "A CharField takes its words from the field that it follows. Set it there"
    _check_unset(old, "init_token eos_token fix_length pad_first preprocessing", followed)
    _check_unset(inner, "pad_first truncate_first stop_words preprocessing", _DO_BEFORE)
    _check_unset(inner, "postprocessing", _DO_AFTER)
    native = CharField(
        lower=bool(inner.lower),
        max_length=inner.fix_length,
        min_width=inner.fix_length or 1,
        **_get_vocab_options(inner),
    )
    return _copy_vocab(native, inner)


def _convert_text(old: Any) -> BaseField:
    tokenize = _as_step(old, "tokenize")
    line_ends = Step("replace", pattern=r"(?<!\n)\n+\Z", replacement="")
    transform = [Step("stop_words", words=sorted(old.stop_words))] if old.stop_words else []
    if old.preprocessing is not None:
        transform.append(_as_step(old, "preprocessing"))
    options = _get_vocab_options(old)
    native = Field(
        tokenize,
        lower=bool(old.lower),
        normalize=() if tokenize.name in _IGNORE_NEWLINES else line_ends,
        transform=transform,
        on_unknown="error" if options["unk_token"] is None else "unk",
        **options,
        **_get_length_options(old),
    )
    return _copy_vocab(native, old)


def _get_length_options(old: Any) -> dict[str, Any]:
    return {
        "max_length": old.fix_length,
        "min_width": old.fix_length or 1,
        "truncation_side": "left" if old.truncate_first else "right",
        "padding_side": "left" if old.pad_first else "right",
        "batch_first": bool(old.batch_first),
    }


def _get_vocab_options(old: Any) -> dict[str, Any]:
    vocab = get_vocab(old)
    factory = vocab.stoi.default_factory if has_own_factory(vocab.stoi) else None
    if factory is not None and factory() != vocab.unk_index:
        raise _no_equivalent_error(
            old, "its own stoi.default_factory", "Set vocab.unk_index to match"
        )
    unknown = old.unk_token if old.unk_token in vocab.stoi else None
    return {
        "unk_token": unknown if vocab.unk_index is None else vocab.itos[vocab.unk_index],
        "pad_token": old.pad_token,
        "bos_token": old.init_token,
        "eos_token": old.eos_token,
        "dtype": "int64" if old.dtype.is_floating_point else old.dtype,
    }


def _copy_vocab(native: TokenField, old: Any) -> BaseField:
    tokens, matrix = _get_tokens(old), old.vocab.vectors
    counts = np.array([old.vocab.freqs.get(token, 0) for token in tokens], np.int64)
    vocab = replace_contents(Vocab(tokens), counts=counts)
    vectors = None if matrix is None else Vectors(tokens, matrix.detach().float().clone())
    native._set_learned({"vocab": vocab, "vectors": vectors, "given": True})
    return native


def _get_tokens(old: Any) -> list[Any]:
    """Return `itos`, after checking that `stoi` agrees. Old programs edit both by hand."""
    vocab = get_vocab(old)
    ids = dict(zip(vocab.itos, itertools.count()))
    for token in itertools.chain(vocab.itos, vocab.stoi):
        if vocab.stoi.get(token) != ids.get(token, vocab.unk_index):
            raise _no_equivalent_error(
                old, f"stoi and itos that disagree on {excerpt(token)}", "Make them agree"
            )
    return list(vocab.itos)


def _as_step(old: Any, attribute: str) -> Step:
    function = getattr(old, attribute)
    if isinstance(function, Step):
        return function
    if attribute == "tokenize" and (function is list or function is str.split):
        return Step("chars" if function is list else "whitespace")
    if isinstance(function, Pipeline):
        raise _no_equivalent_error(
            old, "a Pipeline", "Use a registered function over the list of tokens"
        )
    try:
        return Step(function)
    except StepError as error:
        raise StepError(f"{type(old).__name__}.{attribute}: {error}") from None


def _check_unset(old: Any, options: str, fix: str) -> None:
    for name in options.split():
        value = getattr(old, name)
        if value is not None and value is not False:
            raise _no_equivalent_error(
                old, f"{name}={excerpt(value)}", f"{fix}, and unset {name} here"
            )


def _no_equivalent_error(old: Any, what: str, fix: str) -> UsageError:
    return UsageError(f"No native field equals a {type(old).__name__} with {what}. {fix}.")
