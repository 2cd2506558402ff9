"""What each version of the saved format can hold. An object is saved in the oldest that fits it."""

_PADDING = "max_length truncation_side min_width pad_to_multiple_of padding_side batch_first dtype"
_STEPS = "tokenize lower normalize transform"
_SPECIALS = "unk_token pad_token bos_token eos_token"
_LOOKUP = "on_unknown on_empty hash_buckets vocab"
_TRAINING = "vocab_size model_type character_coverage byte_fallback sample_size seed"

# The built-in steps that have gained arguments since format 1.
ADDED_STEP_ARGUMENTS = {"words": frozenset({"joiners"})}

# The built-in kinds of field in format 1, with their options. Any other needs format 2.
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
