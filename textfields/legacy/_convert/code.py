"""Recognizing torchtext's built-in tokenizers and hooks, as opposed to the user's own code."""

import re
from collections.abc import Mapping
from typing import Any

from .nodes import (
    describe_value,
    get_args,
    get_attributes,
    get_bytes,
    get_callee,
    get_class,
    get_items,
    get_name,
)

_BY_NAME = {
    "torchtext.data.utils._split_tokenizer": "whitespace",
    "torchtext.data.utils._basic_english_normalize": "basic_english",
    "builtins.str.split": "whitespace",
    "builtins.list": "chars",
}
# Chinese pipelines bring a segmenter of their own, which the bare language does not have.
_SPACY_MODEL = re.compile(r"(?!zh)([a-z]{2,3})(_[a-z]+_[a-z]+_(sm|md|lg|trf))?")
_FIELD_MODULE = re.compile(r"(^|[/\\])torchtext[/\\]data[/\\]field\.py\Z")
_SPLIT_BYTECODES = (  # `lambda s: s.split()`
    b"|\0\0j\0\0\x83\0\0S",  # up to Python 3.5
    b"|\0j\0\x83\0S\0",  # 3.6
    b"|\0\xa0\0\xa1\0S\0",  # 3.7 to 3.10
    b"\x97\0|\0\xa0" + bytes(21) + b"\xa6\0\0\0\xab" + bytes(9) + b"S\0",  # 3.11
    (lambda s: s.split()).__code__.co_code,
)


def identify_tokenizer(saved: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """The name and arguments of our step for a field's tokenizer, or None if that is not known."""
    tokenizer = saved.get("tokenize")
    if get_name(tokenizer) in _BY_NAME:
        return _BY_NAME[get_name(tokenizer)], {}
    if _is_default_lambda(tokenizer):
        return "whitespace", {}
    match get_items(saved.get("tokenizer_args")):
        case ["spacy", str(language)] if tokenizer is None:  # torchtext rebuilds it on load
            model = _SPACY_MODEL.fullmatch(language[:100])
            return ("spacy", {"language": model[1]}) if model else None
        case ["moses", _] if any(
            get_class(part) == "sacremoses.tokenize.MosesTokenizer"
            and get_attributes(part).get("lang") == "en"
            for part in get_args(tokenizer)[:2]
        ):
            return "moses", {"escape": True}  # always English: torchtext passes no language on
    return None


def describe_tokenizer(saved: Mapping[str, Any]) -> str:
    """Describe a field's tokenizer for a message, by the name that it was given if possible."""
    match get_items(saved.get("tokenizer_args")):
        case [str(name), language] if saved.get("tokenize") is None:
            return f"{describe_value(name)} for {describe_value(language)}"
    return describe_value(saved.get("tokenize"))


def is_noop(hook: Any) -> bool:
    """Whether a hook is absent, or is an empty `Pipeline()`."""
    if not re.fullmatch(r"torchtext\.(legacy\.)?data\.pipeline\.Pipeline", get_class(hook)):
        return hook is None
    saved = get_attributes(hook)
    is_identity = get_name(saved.get("convert_token")) == get_class(hook) + ".identity"
    return is_identity and get_items(saved.get("pipes")) == [hook]


def _is_default_lambda(function: Any) -> bool:
    """Whether dill saved the default tokenizer of 0.2 and 0.3, by its file and its bytecode."""
    if get_callee(function) != "dill._dill._create_function" or not get_args(function):
        return False
    parts = get_args(get_args(function)[0])[:24]  # their number depends on Python and on dill
    for start, part in enumerate(parts):
        if get_bytes(part, 100) in _SPLIT_BYTECODES:
            match parts[start + 2 : start + 6]:
                case [names, variables, str(file), "<lambda>"]:
                    is_same = (get_items(names), get_items(variables)) == (["split"], ["s"])
                    return is_same and _FIELD_MODULE.search(file[-100:]) is not None
    return False
