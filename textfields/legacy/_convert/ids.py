"""Converting plain word-to-id dicts and Keras tokenizers, from a pickle or from JSON."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..._fields.text import Field
from ..._steps import Step
from ..._utils.errors import StateError, excerpt, listing
from ..._vocab.vocab import Vocab
from . import limits, places
from .limits import Budget, damaged_error
from .nodes import Node, describe_value, get_attributes, get_callee, get_items, is_a, iter_pairs
from .places import Notes
from .vocabs import find_unk_token, is_token, make_plain_vocab, make_unused

ID_DICT_RULE = (
    "A word-to-id dict has two or more strings as keys, gives each an integer id of its own, and "
    "uses at least half of the ids from 0 to its highest."
)
_KERAS_OPTIONS = ("word_index", "num_words", "filters", "split", "lower", "char_level")
_DICT_CLASSES = ("collections.OrderedDict", "collections.defaultdict")


def make_nodes(value: Any) -> Any:
    """Give parsed JSON the form of an unpickled file, so that both are searched in one way."""
    if isinstance(value, dict):
        return Node("dict", pairs=[make_nodes(part) for pair in value.items() for part in pair])
    return Node("list", items=list(map(make_nodes, value))) if isinstance(value, list) else value


def convert_plain(
    root: Any, budget: Budget, note: Notes, replace_code: Callable[[str], Step] | None = None
) -> dict[str, Any]:
    """Return each word-to-id dict and Keras tokenizer by its place.

    `replace_code` gives the step to use for the user's own code, from a description of that.
    """

    def convert(node: Node) -> dict[str, Any]:
        if not (saved := _get_keras_options(node)):
            return {"": _convert_id_dict(_read_id_dict(node) or {}, budget, note)}
        has_code = saved.get("analyzer") is not None and not saved["char_level"]
        analyzer = replace_code("its analyzer") if has_code and replace_code else None
        return {"": _convert_keras(saved, analyzer, budget)}

    found = [pair for pair in places.find(root, _is_wanted) if not _is_counter(pair[1])]
    return places.convert_each(found, convert, note)


def _is_wanted(node: Node) -> bool:
    # A Counter is found only so that the dict inside it is not taken for ids.
    return _is_counter(node) or bool(_get_keras_options(node) or _read_id_dict(node))


def _is_counter(node: Node) -> bool:
    return get_callee(node) == "collections.Counter"


def _read_id_dict(node: Node) -> dict[str, int] | None:
    """The ids in a node that follows `ID_DICT_RULE`, or else None."""
    if not (is_a(node, "dict") or get_callee(node) in _DICT_CLASSES):
        return None
    if not all(type(word) is str and type(i) is int and i >= 0 for word, i in iter_pairs(node)):
        return None
    ids: dict[str, int] = dict(iter_pairs(node))
    if (unk := find_unk_token(ids)) is not None:  # a defaultdict gains each word that it lacked
        ids = {word: index for word, index in ids.items() if index != ids[unk] or word == unk}
    is_dense = len(ids) > 1 and max(ids.values()) < 2 * len(ids)
    return ids if is_dense and len(set(ids.values())) == len(ids) else None


def _convert_id_dict(ids: Mapping[str, int], budget: Budget, note: Notes) -> Vocab:
    """Make the vocabulary that has these ids."""
    tokens = _list_by_id(ids, budget)
    if unused := [index for index, token in enumerate(tokens) if token not in ids]:
        note(f"no word has the id(s) {listing(unused, 5)}. They hold placeholders, so no id moves.")
    return make_plain_vocab(tokens, ids)


def _get_keras_options(node: Node) -> Mapping[str, Any] | None:
    """The attributes of a pickled Keras `Tokenizer`, or the "config" of one in JSON, or else None."""
    saved = get_attributes(node)
    if is_a(node, "dict") and "class_name" in node.pairs:
        config = next((value for key, value in iter_pairs(node) if key == "config"), None)
        saved = {key: value for key, value in iter_pairs(config) if type(key) is str}
    return saved if all(name in saved for name in _KERAS_OPTIONS) else None


def _convert_keras(saved: Mapping[str, Any], analyzer: Step | None, budget: Budget) -> Field:
    """Make the field that gives the ids of `texts_to_sequences`, with 0 for padding."""
    ids, oov, limit = _read_word_index(saved, budget), saved.get("oov_token"), saved["num_words"]
    if not (limit is None or type(limit) in (int, float)):
        raise damaged_error(f"num_words is {describe_value(limit)}")
    if oov is not None and (not is_token(oov) or oov not in ids):
        raise StateError(
            f"its oov_token, {describe_value(oov)}, is not in its word_index, so Keras gives unknown "
            "words no id. If this is JSON and the token is no string, convert a pickle instead."
        )
    ids = {word: i for word, i in ids.items() if not limit or i < limit or word == oov}
    if oov is not None and type(oov) is not str:  # such as True
        index = ids.pop(oov)
        ids[oov := make_unused("<unk>", ids)] = index
    if others := [word for word in ids if type(word) is not str]:
        raise StateError(f"its words must be strings; got {listing(others, 3)}.")
    if 0 not in ids.values():
        ids[make_unused("<pad>", ids)] = 0
    tokens = _list_by_id(ids, budget)
    return Field(
        **({"tokenize": analyzer} if analyzer else _list_keras_steps(saved)),
        unk_token=oov,
        pad_token=tokens[0],
        on_unknown="drop" if oov is None else "unk",
        vocab=tokens,
    )


def _read_word_index(saved: Mapping[str, Any], budget: Budget) -> dict[Any, int]:
    index = saved["word_index"]
    budget.spend(len(index) if type(index) is str else 4 * sum(1 for _ in iter_pairs(index)))
    try:
        pairs = list(iter_pairs(make_nodes(json.loads(index)) if type(index) is str else index))
    except (ValueError, RecursionError):
        raise damaged_error("its word_index is not JSON") from None
    if not pairs:
        raise StateError("this Keras Tokenizer has no words. Save it after fit_on_texts.")
    for word, number in pairs:
        if not is_token(word) or type(number) is not int or not is_token(number) or number < 0:
            raise damaged_error(
                f"word_index maps {describe_value(word)} to {describe_value(number)}"
            )
    return dict(pairs)


def _list_keras_steps(saved: Mapping[str, Any]) -> dict[str, Any]:
    normalize = [Step("lower")] if saved["lower"] else []
    if saved["char_level"]:
        return {"tokenize": "chars", "normalize": normalize}
    filters, separator = saved["filters"], saved["split"]
    characters = filters if type(filters) is str else get_items(filters)
    if characters is None or len(characters) > 100_000 or type(separator) is not str:
        raise damaged_error(
            f"filters is {describe_value(filters)}, and split {describe_value(separator)}"
        )
    if not all(type(one) is str and len(one) == 1 for one in characters) or len(separator) > 100:
        raise damaged_error("filters holds more than single characters, or split is too long")
    if characters:
        pattern = f"[{re.escape(''.join(dict.fromkeys(characters)))}]"
        normalize.append(
            Step("replace", pattern=pattern, replacement=separator.replace("\\", r"\\"))
        )
    return {
        "tokenize": Step("split", sep=separator),
        "normalize": normalize,
        "transform": Step("stop_words", words=[""]),  # what lies between two separators
    }


def _list_by_id(ids: Mapping[str, int], budget: Budget) -> list[str]:
    """List words by id, with a placeholder for each id that none has."""
    words: dict[int, str] = {}
    for word, index in ids.items():
        if words.setdefault(index, word) != word:
            raise StateError(
                f"{excerpt(words[index])} and {excerpt(word)} both have the id {index}."
            )
    size = max(words) + 1
    if size > limits.MAX_TOKENS:
        raise limits.limit_error(f"it has more than {limits.MAX_TOKENS:,} tokens")
    budget.spend(4 * size + sum(map(len, ids)))
    return [words[i] if i in words else make_unused(f"<unused id {i}>", ids) for i in range(size)]
