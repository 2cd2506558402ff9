"""A `SubwordField` as its own tokenizer, with the field's steps and special tokens put in."""

import json
import re
from collections.abc import Callable
from typing import Any

from .._arrays.arrangement import Arranger
from .._arrays.ragged import Ragged
from .._steps import Pipeline
from .._subwords import Engine, SentencePiece, SpecialTokens, list_parts
from .._utils.errors import listing
from . import steps
from .folder import Export, make_refusal, refuse
from .spec import check_ids, describe_options, join_parts, make_processor, make_truncation
from .steps import SEPARATOR, UNKNOWN, Part, replace, split

_SPANS_WORDS = re.compile("[^Ġ▁ ][Ġ▁ ]")  # in a token, these stand for a space


def export_subwords(
    field: Any,
    engine: Engine,
    specials: SpecialTokens,
    arranger: Arranger,
    encode: Callable[[list[str]], Ragged],
) -> Export:
    """The files for a `SubwordField`. `encode` gives the ids of texts without special tokens."""
    tokens, template, info = engine.tokens, arranger.template, field._token_info()
    hidden = sorted({tokens[index] for index in specials.ids}.difference(specials.allowed))
    # A unigram model has special tokens among its pieces. The field puts unk where a text spells one.
    found = {tokens[i] for i in engine.encode(hidden).values.tolist() if i != engine.unk}
    forged = sorted(found.intersection(hidden), key=lambda token: (-len(token), token))
    ids = {role: getattr(field, f"{role}_id") for role in ("unk", "pad", "bos", "eos")}
    ids |= {"mask": info.mask_id}
    ids |= {"cls": specials.bos, "sep": specials.eos} if template.before and template.after else {}
    config: Part = {f"{role}_token": i if i is None else tokens[i] for role, i in ids.items()}
    inputs = ["input_ids", *["token_type_ids"] * info.has_type_ids, "attention_mask"]
    config = config | describe_options(field) | {"model_input_names": inputs}
    if isinstance(engine, SentencePiece):
        if lost := [*map(repr, field._text_pipeline.steps()), *specials.allowed, *forged]:
            raise refuse(f"a sentencepiece model has no place for {', '.join(lost[:5])}")
        reason = "only sentencepiece gives these ids exactly. Run tokenizer.model with it."
        return Export(make_refusal(reason), config, {"tokenizer.model": engine.content.tobytes()})

    spec: Part = read_spec(engine.content.tobytes()) | {"truncation": make_truncation(arranger)}
    added = _hide_special_tokens(spec, specials.allowed, bool(hidden))
    first, last = _convert_steps(field._text_pipeline), []
    if first and (kept := [token["content"] for token in spec["added_tokens"]]):
        raise refuse(
            f"other runtimes look for {listing(kept)} "
            f"before they run {field._text_pipeline.steps()[0]!r}"
        )
    if forged and engine.unk is not None:
        # The split keeps this unknown token from being fused with its neighbours.
        last = [replace(UNKNOWN, SEPARATOR), replace("|".join(map(re.escape, forged)), UNKNOWN)]
        splits = [spec["pre_tokenizer"], split(UNKNOWN, "Isolated")]
        spec["pre_tokenizer"] = join_parts("pretokenizers", splits)
    spec["normalizer"] = join_parts("normalizers", [*first, spec["normalizer"], *last])
    if template != engine.template(field.pairs) or not spec["post_processor"]:
        trims = [part for part in list_parts(spec["post_processor"]) if part["type"] == "ByteLevel"]
        spec["post_processor"] = join_parts(
            "processors", [*trims, make_processor(template, tokens)]
        )

    phrases = [re.sub("[Ġ▁]", " ", token) for token in filter(_SPANS_WORDS.search, tokens)]
    spelled = [f"a {token}{token} b" for token in (*hidden, *specials.allowed)]
    check_ids(spec, encode, [*hidden, *spelled, *phrases[:1000]], specials.allowed)
    config |= {"split_special_tokens": bool(hidden), "added_tokens_decoder": added}
    return Export(spec, config, is_extended=bool(first or (hidden and specials.allowed)))


def read_spec(content: bytes) -> Part:
    """A `tokenizer.json`, less the padding, truncation and dropout that a field ignores."""
    parts = dict.fromkeys(("normalizer", "pre_tokenizer", "post_processor", "decoder"))
    spec: Part = {"version": "1.0", "added_tokens": []} | parts | json.loads(content)
    spec["model"] |= {"dropout": None} if spec["model"].get("dropout") else {}
    return spec | {"padding": None, "truncation": None}


def index_added_tokens(tokens: list[Part]) -> dict[int, Part]:
    """Added tokens as `tokenizer_config.json` lists them."""
    return {token["id"]: {k: v for k, v in token.items() if k != "id"} for token in tokens}


def _hide_special_tokens(spec: Part, allowed: list[str], hides_any: bool) -> dict[int, Part]:
    """Take special tokens out of `added_tokens`, which are found in any text. Give the config's list.

    transformers adds them again from its config, and has an option not to look for them. That list
    leaves out allowed ones, which it would make special again if they have a name, as `[MASK]` does.
    """
    added = [
        token | {"special": False} if hides_any and token["content"] in allowed else token
        for token in spec["added_tokens"]
    ]
    spec["added_tokens"] = [t for t in added if not t["special"] or t["content"] in allowed]
    if hides_any and isinstance(spec["model"]["vocab"], dict):  # so that every token keeps its id
        spec["model"]["vocab"] |= {token["content"]: token["id"] for token in added}
    return index_added_tokens([t for t in added if t["special"] or t["content"] not in allowed])


def _convert_steps(pipeline: Pipeline) -> list[Part]:
    """`normalize`, and `pretokenize` as the normalizers that leave one space between words."""
    parts = [part for step in pipeline.normalize for part in steps.convert_normalizer(step)]
    if pipeline.tokenize is None:
        return parts
    if pipeline.tokenize.args:
        raise steps.refuse_step(pipeline.tokenize)
    first, inside = steps.describe_words(pipeline.tokenize)
    boundary = rf"(?<=\S)(?=\S)(?:(?<!{inside})|(?!{inside}))"
    return [*parts, *first, replace(boundary, " "), replace(r"\s+", " "), replace(r"\A | \Z", "")]
