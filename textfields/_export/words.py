"""A `Field` as a `WordLevel` model after a `Split`."""

import contextlib
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from .._arrays.arrangement import Arranger
from .._arrays.ragged import Ragged
from .._steps import Pipeline, Step
from .._steps.tokenizers import Split, compile_words
from .._utils.errors import MissingPackageError, excerpt
from . import steps
from .folder import Export, refuse
from .spec import check_ids, describe_options, join_parts, make_processor, make_truncation
from .steps import EMPTY, SEPARATOR, UNKNOWN, Part, replace, split

_NEEDED = {"on_unknown": "unk", "on_empty": "keep", "hash_buckets": 0}


def export_words(field: Any, arranger: Arranger, encode: Callable[[list[str]], Ragged]) -> Export:
    """The files for a `Field`. `encode` gives its ids without special tokens."""
    pipeline: Pipeline = field._text_pipeline
    for name, needed in _NEEDED.items():
        if (value := getattr(field, name)) != needed:
            raise refuse(f"a tokenizer.json has nothing like {name}={excerpt(value)}")
    if pipeline.tokenize is None or field.unk_token is None:
        raise refuse("a tokenizer.json cannot have tokenize=None or unk_token=None")
    names = {
        name: getattr(field, name) for name in ("unk_token", "pad_token", "bos_token", "eos_token")
    }
    hidden = sorted(set(names.values()) - {None, field.unk_token})

    normalizers = [part for step in pipeline.normalize for part in steps.convert_normalizer(step)]
    parts, pattern, lost = _convert_tokenizer(pipeline.tokenize, pipeline.lower, hidden)
    normalizers += parts
    if {"type": "Lowercase"} in normalizers and (newer := steps.list_newer_letters()):
        normalizers.insert(0, replace(f"[{newer}]", UNKNOWN))
        lost += [UNKNOWN, *newer]
    holds_lost = re.compile("|".join([*lost, "[\ud800-\udfff]"])).search
    if held := next(filter(holds_lost, field.vocab.itos), None):
        raise refuse(f"other runtimes cannot tell the token {excerpt(held)} from an unknown one")

    tokens = [token or EMPTY * (SEPARATOR in lost) for token in field.vocab.itos]
    vocab = {token: index for index, token in enumerate(tokens)}
    splits = [split(pattern, invert=True), *map(_convert_transform, pipeline.transform)]
    splits += [_hide(token, vocab) for token in hidden if pipeline.tokenize.name != "chars"]
    spec: Part = {
        "version": "1.0",
        "truncation": make_truncation(arranger),
        "padding": None,
        "added_tokens": [],  # they would be found in the middle of a word
        "normalizer": join_parts("normalizers", normalizers),
        "pre_tokenizer": join_parts("pretokenizers", splits),
        "post_processor": make_processor(arranger.template, tokens),
        "decoder": {"type": "Fuse"} if pipeline.tokenize.name == "chars" else None,
        "model": {"type": "WordLevel", "vocab": vocab, "unk_token": field.unk_token},
    }
    with contextlib.suppress(MissingPackageError):
        odd = [token for token in field.vocab.itos if not token.isprintable()]  # as new letters are
        check_ids(spec, encode, [*hidden, *odd[:1000]])
    return Export(
        spec, names | describe_options(field) | {"split_special_tokens": True}, is_extended=True
    )


def _convert_tokenizer(
    step: Step, lower: bool, hidden: Collection[str]
) -> tuple[list[Part], str, list[str]]:
    """Normalizers, the pattern of a token after those, and the strings that no token can then hold."""
    if isinstance(step.function, Split):
        # A pre-tokenizer drops empty tokens, so they get a character.
        parts = [
            replace(f"[{SEPARATOR}{EMPTY}]", UNKNOWN),
            replace(re.escape(step.function.sep), SEPARATOR),
            replace(f"(?<={SEPARATOR})(?![^{SEPARATOR}])", EMPTY),
            replace(f"^{SEPARATOR}", EMPTY + SEPARATOR),
        ]
        return parts + steps.lowercase() * lower, f"[^{SEPARATOR}]+", [UNKNOWN, SEPARATOR, EMPTY]
    if step == Step("chars"):
        # Lowercased, İ is one token of two characters.
        parts = [replace("İ", UNKNOWN), *steps.lowercase(steps.NO_CHARACTER)] * lower
        parts += [replace(re.escape(token), UNKNOWN) for token in hidden if len(token) == 1]
        return parts, "(?s).", [UNKNOWN, *["İ".lower()] * lower]
    if step.name == "regex" and step.entry.built_in:
        if lower:
            raise refuse(
                f"a tokenizer.json cannot do lower=True after {step!r}",
                'Train with normalize="lower", which comes before it.',
            )
        return [], steps.check_pattern(step), []
    parts, inside = steps.describe_words(step)
    pattern = rf"{inside}+|\S"
    if step.args.get("joiners"):
        pattern, inside = compile_words(True).pattern, f"{inside}|[\u200c\u200d]"
    return parts or steps.lowercase(inside) * lower, pattern, []


def _convert_transform(step: Step) -> Part | None:
    if step.name != "stop_words" or not step.entry.built_in:
        raise steps.refuse_step(step)
    words = "|".join(re.escape(word or EMPTY) for word in step.args["words"])
    return split(rf"\A(?:{words})\Z") if words else None


def _hide(token: str, vocab: Mapping[str, int]) -> Part:
    """A text's token that spells a special one is unknown to a field. So cut it short until it is."""
    for size in range(len(token) - 1, 0, -1):
        if token[:size] not in vocab:
            kept, cut = re.escape(token[:size]), re.escape(token[size:])
            return split(rf"(?<={kept})(?<![\s\S]{kept}){cut}\Z")
    raise refuse(
        f"a text that spells the special token {excerpt(token)} would get its id",
        'Train with a longer one, such as "<pad>".',
    )
