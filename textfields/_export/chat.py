"""A `ChatField` as its tokenizer, and its template with the field's variables and date put in."""

import datetime
import re
from typing import Any

from .folder import Export, refuse
from .spec import describe_options
from .subwords import index_added_tokens, read_spec

_CLOCK = re.compile(r"""strftime_now\(\s*(['"])([^'"\\]*)\1\s*\)""")
_SPECIAL = {"special": True} | dict.fromkeys(
    ("single_word", "lstrip", "rstrip", "normalized"), False
)


def export_chat(field: Any, pad: int) -> Export:
    """The files for a `ChatField`, which pads with the id `pad`."""
    spec, template = read_spec(field.tokenizer_json.tobytes()), field.template
    vocab = spec["model"]["vocab"]
    ids = vocab if isinstance(vocab, dict) else {token: i for i, (token, _) in enumerate(vocab)}
    ids = ids | {token["content"]: token["id"] for token in spec["added_tokens"]}
    own = {name: token for name in ("pad_token", "eos_token") if (token := getattr(field, name))}
    variables = (field.variables or {}) | own
    names = {
        name: token
        for name, token in variables.items()
        if name.endswith("_token") and isinstance(token, str) and token in ids
    }
    unlisted = set(names.values()).difference(token["content"] for token in spec["added_tokens"])
    spec["added_tokens"] += [_SPECIAL | {"id": ids[t], "content": t} for t in sorted(unlisted)]
    if field.date is not None:
        day = datetime.date.fromisoformat(field.date)
        template = _CLOCK.sub(lambda call: repr(day.strftime(call[2])), template)
        if re.search(r"strftime_now\s*\(", template):
            raise refuse(
                "the template computes its format for strftime_now, so date= cannot be put in"
            )
    # A caller's own value wins, as a row's tools do. The template never sees this line's end.
    defaults = "".join(
        f"{{% if {name} is not defined or {name} is none %}}{{% set {name} = {value!r} %}}{{% endif %}}\n"
        for name, value in variables.items()
        if name not in names and name.isidentifier()
    )
    config = dict.fromkeys(("unk_token", "bos_token", "eos_token")) | describe_options(field)
    config |= {"pad_token": next((token for token, index in ids.items() if index == pad), None)}
    config |= names | {"added_tokens_decoder": index_added_tokens(spec["added_tokens"])}
    return Export(spec, config, {"chat_template.jinja": (defaults + template).encode()})
