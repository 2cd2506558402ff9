"""With max_length, only the start of a long text is encoded. The ids must be those of the whole."""

import itertools
import json
import random

import pytest

from textfields import SubwordField
from textfields._subwords import HuggingFace
from textfields._subwords.prefixes import _SPLITS

pytest.importorskip("tokenizers")

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
BYTES = BYTE_LEVEL | {"use_regex": False}
DIGITS = {"type": "Digits", "individual_digits": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": False}
BERT = {"type": "BertNormalizer", "clean_text": True, "handle_chinese_chars": True}
BERT |= {"strip_accents": None, "lowercase": True}
SWAP = {"type": "Replace", "pattern": {"String": "a b"}, "content": "b"}
PIECES = [
    *"aabbs1  \n\t'.Σé中\u0301\xa0\uff9e\0",
    "a ",
    "b ",
    "   ",
    "'s",
    "<x>",
    "ab" * 9,
    " " * 40,
]


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": steps}


def added(content, **flags):
    defaults = dict.fromkeys(("single_word", "lstrip", "rstrip", "special"), False)
    return {"content": content, "normalized": True} | defaults | flags


CUT = [
    (None, BYTE_LEVEL, []),
    (None, BYTE_LEVEL | {"add_prefix_space": True}, [added("<x>", lstrip=True), added("  ")]),
    (None, sequence(DIGITS, BYTE_LEVEL), [added("ab", rstrip=True, single_word=True)]),
    *(({"type": "NFC"}, sequence(split, BYTES), [added("中")]) for split in _SPLITS),
    (BERT, {"type": "BertPreTokenizer"}, [added("<x>")]),
    ({"type": "NFKC"}, {"type": "Whitespace"}, []),
    ({"type": "Lowercase"}, sequence({"type": "WhitespaceSplit"}, METASPACE | {"split": True}), []),
]
WHOLE = [
    (None, None, []),
    (None, BYTES, []),
    (None, METASPACE, []),
    (SWAP, BYTE_LEVEL, []),
    (BERT, BYTE_LEVEL, []),
    (None, BYTE_LEVEL, [added("a b")]),
    ({"type": "NFKC"}, {"type": "Whitespace"}, [added("a\xa0b")]),
]


def write_tokenizer(folder, normalizer, pre_tokenizer, added_tokens):
    """A BPE whose merges cross spaces wherever the pre-tokenizer lets them."""
    byte_symbols = map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])
    merges = [*itertools.product("abĠ▁", repeat=2), ("ab", "ab"), ("abab", "abab"), ("ĠĠ", "ĠĠ")]
    tokens = ["<unk>", *byte_symbols, *"▁σς中", *map("".join, merges)]
    tokens += [token["content"] for token in added_tokens]
    vocab = dict(zip(dict.fromkeys(tokens), itertools.count()))
    spec = {
        "version": "1.0",
        "added_tokens": [token | {"id": vocab[token["content"]]} for token in added_tokens],
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizer,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, "unk_token": "<unk>"},
    }
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return folder / "tokenizer.json"


def make_texts(count):
    rng = random.Random(0)
    return ["".join(rng.choices(PIECES, k=rng.randrange(60))) for _ in range(count)]


def to_lists(ragged):
    return [ragged[row].tolist() for row in range(len(ragged))]


@pytest.mark.parametrize("parts", CUT + WHOLE)
def test_what_is_encoded_is_the_start_of_the_whole(tmp_path, parts):
    engine, texts = HuggingFace.read(write_tokenizer(tmp_path, *parts)), make_texts(300)
    whole = to_lists(engine.encode(texts))
    for needed in (1, 2, 5, 11):
        starts = to_lists(engine.encode(texts, needed))
        assert starts == [a[: max(len(b), needed)] for a, b in zip(whole, starts, strict=True)]
        assert (starts != whole) == (parts in CUT)


@pytest.mark.parametrize(
    "options",
    [{}, {"eos_token": "."}, {"truncation_side": "left"}, {"overlap": 1}, {"pairs": True}],
)
def test_a_field_gives_the_rows_that_whole_texts_give(tmp_path, monkeypatch, options):
    path = write_tokenizer(tmp_path, *CUT[0])
    field = SubwordField.from_pretrained(path, max_length=5, allow_special=[], **options)
    texts = [text.replace(".", "") for text in make_texts(100)]
    values = list(itertools.pairwise(texts)) if field.pairs else texts
    rows = to_lists(field.to_ragged(values))
    monkeypatch.setattr(HuggingFace, "_encode_prefixes", lambda self, texts, _: self._encode(texts))
    assert rows == to_lists(field.to_ragged(values))


def test_a_field_does_not_read_to_the_end(tmp_path):
    field = SubwordField.from_pretrained(write_tokenizer(tmp_path, *CUT[0]), max_length=5)
    unreadable = "\ud800"
    assert field.process(["a b " * 99 + unreadable]).lengths.tolist() == [5]
