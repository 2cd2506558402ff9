"""What the `tokenizer.json` of words and of subwords share, and the check that it gives our ids."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from .._arrays.arrangement import Arranger, Template
from .._arrays.ragged import Ragged
from .._steps.probes import TEXTS
from .._subwords import HuggingFace
from .._utils.errors import DataError, excerpt
from .folder import Export, export_field, refuse
from .steps import Part

# Words that a tokenizer's own normalizer may remove, or join to the space before them.
_ODD_TEXTS = ("\u200b a \u200b b \x00 \u0301c \u200b", "  it's 1 2,5 \n\n New York . ")


def join_parts(key: str, parts: Iterable[Part | None]) -> Part | None:
    """Normalizers, pre-tokenizers or processors as one. `key` is the format's name for their list."""
    flat = [each for part in parts if part for each in part.get(key, [part])]
    return {"type": "Sequence", key: flat} if len(flat) > 1 else next(iter(flat), None)


def make_processor(template: Template, tokens: Sequence[str]) -> Part:
    """The post-processor that adds a template's special tokens."""
    before, between, after, types, special_types = template
    rest = iter(special_types)

    def spell(*ids: int) -> list[Part]:
        return [{"SpecialToken": {"id": tokens[i], "type_id": next(rest, 0)}} for i in ids]

    a, b = (
        {"Sequence": {"id": n, "type_id": t}} for n, t in zip("AB", types or (0, 0), strict=True)
    )
    return {
        "type": "TemplateProcessing",
        "pair": [*spell(*before), a, *spell(*(between if types else after)), b, *spell(*after)],
        "single": [*spell(*before), {"Sequence": {"id": "A", "type_id": 0}}, *spell(*after)],
        "special_tokens": {
            tokens[i]: {"id": tokens[i], "ids": [i], "tokens": [tokens[i]]}
            for i in template.special_ids
        },
    }


def make_truncation(arranger: Arranger) -> Part | None:
    """Truncation, which the tokenizers library does unasked. Windows are left to the caller."""
    if arranger.max_length is None or arranger.overlap is not None:
        return None
    side = arranger.truncation_side.title()
    return dict(max_length=arranger.max_length, direction=side, strategy="LongestFirst", stride=0)  # noqa: C408


def describe_options(field: Any) -> dict[str, Any]:
    """What `tokenizer_config.json` says of a field's length, padding and truncation."""
    length = {} if field.max_length is None else {"model_max_length": field.max_length}
    side = getattr(field, "truncation_side", "right")
    return length | {"padding_side": field.padding_side, "truncation_side": side}


def export_prompts(field: Any) -> Export:
    """The files that give what a text field's `process_prompts` does: no eos, and both sides left."""
    export, start = export_field(field), Template(field._token_info().template.before)
    parts = {
        "post_processor": make_processor(start, field.vocab.itos),
        "truncation": make_truncation(Arranger(start, field.max_length, "left")),
    }
    sides = dict.fromkeys(("padding_side", "truncation_side"), "left")
    return export._replace(tokenizer=export.tokenizer | parts, config=export.config | sides)


def check_ids(
    spec: Part,
    encode: Callable[[list[str]], Ragged],
    texts: Iterable[str],
    allowed: Collection[str] = (),
) -> None:
    """Run a `tokenizer.json` on `texts` and on the probes, and refuse one that differs from `encode`."""
    engine = HuggingFace(json.dumps(spec).encode(), allowed)
    for text in (*TEXTS, *_ODD_TEXTS, *texts):
        try:
            ours = encode([text]).values.tolist()
        except DataError:  # the field has no ids for this text
            continue
        if (theirs := engine.encode([text]).values.tolist()) != ours:
            found = f"a tokenizer.json gives {excerpt(theirs)}, and the field {excerpt(ours)}"
            raise refuse(f"for {excerpt(text)} {found}")
