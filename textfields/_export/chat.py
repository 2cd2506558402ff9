"""A `ChatField` as its tokenizer, and its template with the field's variables and date put in."""

import datetime
import re
from typing import Any

from .._subwords import PLAIN_TOKEN, list_ids
from .folder import Export, refuse
from .spec import describe_options
from .subwords import index_added_tokens, read_spec

_CLOCK = re.compile(r"""strftime_now\(\s*(?:format\s*=\s*)?(['"])([^'"\\]*)\1\s*\)""")


def export_chat(field: Any) -> Export:
    """The files for a `ChatField`."""
    spec, template = read_spec(field.tokenizer_json.tobytes()), field.template
    ids, pad = list_ids(spec), field.pad_id
    own = {name: token for name in ("pad_token", "eos_token") if (token := getattr(field, name))}
    variables = (field.variables or {}) | own
    names = {
        name: token
        for name, token in variables.items()
        if name.endswith("_token") and isinstance(token, str) and token in ids
    }
    unlisted = set(names.values()).difference(token["content"] for token in spec["added_tokens"])
    spec["added_tokens"] += [
        PLAIN_TOKEN | {"id": ids[t], "content": t, "special": True} for t in sorted(unlisted)
    ]
    if field.date is not None:
        day = datetime.date.fromisoformat(field.date)
        template = _CLOCK.sub(lambda call: repr(day.strftime(call[2])), template)
        if re.search(r"strftime_now(?!\s+is\s+(not\s+|un)?defined)", template):
            raise refuse(
                "the template uses strftime_now other than with a fixed format, so date= cannot be put in"
            )
    # A caller's own value wins, as a row's tools do, but not one of Jinja's functions. The
    # template never sees this line's end.
    defaults = "".join(
        f"{{% if {name} is not defined or {name} is none or {name} is callable %}}"
        f"{{% set {name} = {value!r} %}}{{% endif %}}\n"
        for name, value in variables.items()
        if name not in names and name.isidentifier()
    )
    if "pad_token" in template and "pad_token" not in own:  # the config has one all the same
        defaults += "{% set pad_token = no_pad_token %}\n"
    config = dict.fromkeys(("unk_token", "bos_token", "eos_token")) | describe_options(field)
    config |= {"pad_token": next((token for token, index in ids.items() if index == pad), None)}
    config |= names | {"added_tokens_decoder": index_added_tokens(spec["added_tokens"])}
    return Export(spec, config, {"chat_template.jinja": (defaults + template).encode()})
