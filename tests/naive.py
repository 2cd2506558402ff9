"""Field, written the slow and obvious way, as an oracle."""

import unicodedata
from collections import Counter


def words(text):
    tokens, in_word = [], False
    for character in text:
        is_word = (
            character.isalnum() or character == "_" or unicodedata.category(character)[0] == "M"
        )
        if is_word and in_word:
            tokens[-1] += character
        elif not character.isspace():
            tokens.append(character)
        in_word = is_word
    return tokens


TOKENIZERS = {"whitespace": str.split, "words": words, "chars": list}


def tokens_of(text, options):
    tokens = TOKENIZERS[options["tokenize"]](text)
    return [token.lower() for token in tokens] if options["lower"] else tokens


def vocabulary(texts, options, min_freq, max_size):
    markers = [options[f"{name}_token"] for name in ("unk", "pad", "bos", "eos")]
    markers = [token for token in markers if token is not None]
    counts = Counter(token for text in texts for token in tokens_of(text, options))
    kept = [token for token in counts if counts[token] >= min_freq and token not in markers]
    return markers + sorted(kept, key=lambda token: (-counts[token], token))[:max_size]


def numericalize(text, itos, options):
    hidden = [options[f"{name}_token"] for name in ("pad", "bos", "eos")]
    ids = []
    for token in tokens_of(text, options):
        if token in itos and token not in hidden:
            ids.append(itos.index(token))
        elif options["on_unknown"] == "unk":
            ids.append(0)
    if not ids and options["on_empty"] == "unk":
        ids = [0]
    before, after = ([] if token is None else [itos.index(token)] for token in hidden[1:])
    while options["max_length"] and len(before + ids + after) > options["max_length"]:
        ids.pop(-1 if options["truncation_side"] == "right" else 0)
    return before + ids + after


def process(texts, itos, options):
    rows = [numericalize(text, itos, options) for text in texts]
    width = max([options["min_width"], *map(len, rows)])
    while width % options["pad_to_multiple_of"]:
        width += 1

    def padded(row, fill):
        padding = [fill] * (width - len(row))
        return row + padding if options["padding_side"] == "right" else padding + row

    ids, mask = [padded(row, 1) for row in rows], [padded([True] * len(row), False) for row in rows]
    if not options["batch_first"]:
        ids, mask = ([[row[i] for row in table] for i in range(width)] for table in (ids, mask))
    return ids, [len(row) for row in rows], mask
