"""Keeping the fingerprints of users' subclasses of the built-in fields.

A user's field saves every option, since its defaults may change. Were that so for an option that its
built-in base gains, its fingerprint would change. So an option that format 1 lacked is left out at
its default. This table never changes.
"""

import functools
from typing import Any, cast

from .options import defaults_of

_PADDING = "max_length truncation_side min_width pad_to_multiple_of padding_side batch_first dtype"
_STEPS = "tokenize lower normalize transform"
_SPECIALS = "unk_token pad_token bos_token eos_token"
_LOOKUP = "on_unknown on_empty hash_buckets vocab"
_TRAINING = "vocab_size model_type character_coverage byte_fallback sample_size seed"

FORMAT_1_OPTIONS = {
    kind: frozenset(options.split())
    for kind, options in {
        "ArrayField": f"pad_value {_PADDING}",
        "BagField": f"{_STEPS} unk_token {_LOOKUP}",
        "CharField": f"follows lower max_length min_width {_SPECIALS} batch_first dtype vocab",
        "Field": f"{_STEPS} {_SPECIALS} {_PADDING} {_LOOKUP}",
        "LabelField": "classes on_unknown",
        "MultiLabelField": "sep classes on_unknown",
        "NumberField": "dtype",
        "RawField": "",
        "SubwordField": f"{_TRAINING} normalize {_SPECIALS} pairs {_PADDING}",
        "TagField": "follows classes sep on_unknown batch_first",
    }.items()
}


@functools.cache
def find_added_options(kind: type) -> dict[str, Any]:
    """The options that a class's built-in base has gained since format 1, with their defaults."""
    for base in kind.__mro__:
        if base.__name__ in FORMAT_1_OPTIONS and base.__module__.startswith("textfields._fields"):
            defaults = defaults_of(cast(Any, base).__init__)
            return {n: defaults[n] for n in defaults.keys() - FORMAT_1_OPTIONS[base.__name__]}
    return {}
