"""What to write in place of torchtext's options."""

from collections.abc import Collection

from .._utils.checks import check_keys
from .._utils.errors import UsageError

_OURS = {
    "fix_length": "max_length=n, with min_width=n if every batch must be that wide",
    "init_token": "bos_token",
    "pad_first": 'padding_side="left"',
    "truncate_first": 'truncation_side="left"',
    "include_lengths": "the .lengths that every Padded has",
    "sequential": "LabelField() for classes, or NumberField() for numbers",
    "use_vocab": "NumberField() or ArrayField()",
    "preprocessing": "normalize= or transform=, with registered steps",
    "postprocessing": "a kind of field of your own, on BaseField",
    "stop_words": 'transform=Step("stop_words", words=[...])',
    "tokenizer": "tokenize",
    "tokenizer_language": 'tokenize=Step("spacy", language="en")',
    "is_target": "only=[...] on the schema, to leave targets out",
    "max_tokens": "max_size, which does not count specials",
    "vectors_cache": "the environment variable TEXTFIELDS_CACHE",
    "specials_first": "specials=, which always come first",
}


def check_options(owner: str, given: Collection[str], allowed: Collection[str]) -> None:
    """Refuse any option that `owner` does not take, naming ours if it is torchtext's."""
    for name in given:
        if name not in allowed and name in _OURS:
            raise UsageError(f"{owner} has no option {name}. Use {_OURS[name]}.")
    check_keys(owner, given, allowed)
