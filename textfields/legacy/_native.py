"""The native field that gives a legacy field's ids, or the reason that there is none."""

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

_BLIND_TO_LINE_ENDS = ("whitespace", "words", "basic_english")
_PREPARE = "Do that to the values beforehand"
_FINISH = "Do that to the native field's output"


def check_not_overridden(old: Any) -> None:
    """Refuse a subclass whose own code takes part in making ids."""
    for name in ("preprocess", "process", "pad", "numericalize"):
        method = getattr(old, name, None)
        if method is not None and not method.__module__.startswith("textfields.legacy."):
            raise _refusal(old, f"its own {name}", "Write a kind of field on textfields.BaseField")


def raw(old: Any) -> BaseField:
    """For a `RawField`."""
    _forbid(old, "preprocessing", _PREPARE)
    _forbid(old, "postprocessing", _FINISH)
    return RawField()


def field(old: Any) -> BaseField:
    """For a `Field` or a `LabelField`."""
    _forbid(old, "postprocessing", _FINISH)
    if old.sequential and old.use_vocab:
        return _text(old)
    _forbid(old, "preprocessing lower", _PREPARE)
    if old.use_vocab:
        return LabelField(classes=_tokens(old))
    if not old.sequential:
        return NumberField(dtype=old.dtype)
    _forbid(old, "init_token eos_token", _PREPARE)
    pad_value = 0 if old.pad_token == "<pad>" else old.pad_token  # that one could never be used
    return ArrayField(dtype=old.dtype, pad_value=pad_value, **_layout(old))


def nested(old: Any) -> BaseField:
    """For a `NestedField` of characters."""
    inner = old.nesting_field
    check_not_overridden(inner)
    if not (inner.sequential and inner.use_vocab and _step(inner, "tokenize").name == "chars"):
        raise _refusal(old, "a nesting field other than Field(tokenize=list)", "Keep this one")
    followed = "A CharField takes its words from the field that it follows. Set it there"
    _forbid(old, "init_token eos_token fix_length pad_first preprocessing", followed)
    _forbid(inner, "pad_first truncate_first stop_words preprocessing", _PREPARE)
    _forbid(inner, "postprocessing", _FINISH)
    native = CharField(
        lower=bool(inner.lower),
        max_length=inner.fix_length,
        min_width=inner.fix_length or 1,
        **_vocabulary_options(inner),
    )
    return _with_vocabulary(native, inner)


def _text(old: Any) -> BaseField:
    tokenize = _step(old, "tokenize")
    line_ends = Step("replace", pattern=r"(?<!\n)\n+\Z", replacement="")
    transform = [Step("stop_words", words=sorted(old.stop_words))] if old.stop_words else []
    if old.preprocessing is not None:
        transform.append(_step(old, "preprocessing"))
    options = _vocabulary_options(old)
    native = Field(
        tokenize,
        lower=bool(old.lower),
        normalize=() if tokenize.name in _BLIND_TO_LINE_ENDS else line_ends,
        transform=transform,
        on_unknown="error" if options["unk_token"] is None else "unk",
        **options,
        **_layout(old),
    )
    return _with_vocabulary(native, old)


def _layout(old: Any) -> dict[str, Any]:
    return {
        "max_length": old.fix_length,
        "min_width": old.fix_length or 1,
        "truncation_side": "left" if old.truncate_first else "right",
        "padding_side": "left" if old.pad_first else "right",
        "batch_first": bool(old.batch_first),
    }


def _vocabulary_options(old: Any) -> dict[str, Any]:
    vocab = old._built()
    unknown = old.unk_token if old.unk_token in vocab.stoi else None
    return {
        "unk_token": unknown if vocab.unk_index is None else vocab.itos[vocab.unk_index],
        "pad_token": old.pad_token,
        "bos_token": old.init_token,
        "eos_token": old.eos_token,
        "dtype": "int64" if old.dtype.is_floating_point else old.dtype,
    }


def _with_vocabulary(native: TokenField, old: Any) -> BaseField:
    tokens, matrix = _tokens(old), old.vocab.vectors
    counts = np.array([old.vocab.freqs.get(token, 0) for token in tokens], np.int64)
    native.vocab = vocab = replace_contents(Vocab(tokens), counts=counts)
    if matrix is not None:
        native._use(vocab, Vectors(tokens, matrix.detach().float().clone()))
    return native


def _tokens(old: Any) -> list[Any]:
    """`itos`, once `stoi` is seen to agree with it. Old programs edit both by hand."""
    vocab = old._built()
    ids = dict(zip(vocab.itos, itertools.count()))
    for token in itertools.chain(vocab.itos, vocab.stoi):
        if vocab.stoi.get(token) != ids.get(token, vocab.unk_index):
            raise _refusal(old, f"stoi and itos that disagree on {excerpt(token)}", "Mend them")
    return list(vocab.itos)


def _step(old: Any, attribute: str) -> Step:
    function = getattr(old, attribute)
    if isinstance(function, Step):
        return function
    if attribute == "tokenize" and (function is list or function is str.split):
        return Step("chars" if function is list else "whitespace")
    if isinstance(function, Pipeline):
        raise _refusal(old, "a Pipeline", "Use a registered function over the list of tokens")
    try:
        return Step(function)
    except StepError as error:
        raise StepError(f"{type(old).__name__}.{attribute}: {error}") from None


def _forbid(old: Any, options: str, fix: str) -> None:
    for name in options.split():
        value = getattr(old, name)
        if value is not None and value is not False:
            raise _refusal(old, f"{name}={excerpt(value)}", f"{fix}, and unset {name} here")


def _refusal(old: Any, what: str, fix: str) -> UsageError:
    return UsageError(f"No native field equals a {type(old).__name__} with {what}. {fix}.")
