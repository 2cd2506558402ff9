"""Exports give our ids in the tokenizers library and in JavaScript."""

import csv
import functools
import gzip
import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runtimes import in_node, our_ids

from textfields import Field, Schema, Step, SubwordField

CAMEL = Step("replace", pattern="(?<=[a-z])(?=[A-Z])", replacement=" ")
FIELDS = {
    "whitespace": lambda: Field(bos_token="<bos>", eos_token="<eos>"),
    "whitespace, lower": lambda: Field(lower=True),
    "words": lambda: Field("words", pad_token="PAD"),
    "words, lower": lambda: Field("words", lower=True),
    "joiners": lambda: Field(Step("words", joiners=True), lower=True),
    "basic_english": lambda: Field("basic_english"),
    "chars": lambda: Field("chars", pad_token="_", eos_token="$"),
    "chars, lower": lambda: Field("chars", lower=True),
    "split": lambda: Field("split", lower=True),
    "split by two": lambda: Field(Step("split", sep="aa")),
    "regex": lambda: Field(Step("regex", pattern=r"(?i)\b[a-z]{2,4}?'s\b|\d+(?:\.\d+)?|<\w+>|.$")),
    "regex, lower": lambda: Field(Step("regex", pattern=r"\w+|[^\w\s]"), normalize="lower"),
    "replace": lambda: Field(
        "words",
        normalize=[
            Step("replace", pattern=r"(?m)^\s+|(?<!\d)\d\B|[^\S\n]+$", replacement=r"$\t"),
            Step("replace", pattern=r"(?<=.)\b", replacement="|"),
            CAMEL,
        ],
        lower=True,
    ),
    "stop_words": lambda: Field(
        "split", lower=True, transform=Step("stop_words", words=["the", "a", ".", ""])
    ),
    **{
        form: functools.partial(Field, normalize=form)
        for form in ("nfc", "nfd", "nfkc", "nfkd", "strip_accents")
    },
}
PIECES = [
    *"aaAbsΣΣσςİıßé1٣_$'.,:;\"<>ʰⒶ中😀🇩🇪  \n\r\t\x00\x1c\x85\xa0",
    *"\u0301\u0345\u200b\u200c\u200d\u2028\ufe0f\ufeff\U0001f3fb\U00010400",
    *(
        "<pad>",
        "<unk>",
        "<eos>",
        "<PAD>",
        "PAD",
        "<br />",
        "the",
        "it's",
        "3.5",
        "ΟΔΟΣ",
        "__proto__",
    ),
]
RESERVED = ["\ufdd0", "\ufdd1", "\ufdd2", "\ua7cb"]
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]


def is_assigned(character):
    return unicodedata.category(character) not in ("Cn", "Co")


def export(name, texts, folder):
    field = FIELDS[name]()
    texts = [text.replace("İ", "") for text in texts] if name == "chars, lower" else texts
    field.build_vocab(texts)
    field.export(folder)
    return field


def find_differences(field, encode, texts):
    pairs = zip(our_ids(field, texts), encode(texts), strict=True)
    return [text for text, (ours, theirs) in zip(texts, pairs, strict=True) if ours != theirs]


@pytest.fixture(scope="module")
def corpus(data):
    with open(data / "banking77/test.csv", newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    with gzip.open(data / "imdb/reviews.jsonl.gz") as file:
        texts += [json.loads(line)["text"] for line in file][::50]
    for name in ("goemotions/dev.tsv", "multi30k/val.de"):
        texts += [line.split("\t")[0] for line in (data / name).read_text("utf-8").split("\n")]
    return texts[::3]


@pytest.mark.parametrize("name", [name for name in FIELDS if name not in ("nfc", "nfd", "nfkd")])
def test_words_on_the_corpora(name, runtime, corpus, tmp_path):
    field = export(name, corpus[::2], tmp_path)
    with runtime(tmp_path) as encode:
        assert find_differences(field, encode, corpus) == []


@pytest.mark.parametrize("name", FIELDS)
def test_words_on_odd_strings(name, runtime, tmp_path):
    known = [a + b + c for a in PIECES for b in PIECES for c in ("", "Σ")] + ["ɤ"]
    field = export(name, known, tmp_path)
    anything = st.characters(codec="utf-8", max_codepoint=0x7FF)
    texts = st.lists(st.sampled_from(PIECES + RESERVED) | anything, max_size=8).map("".join)

    @settings(max_examples=25)
    @given(st.lists(texts, min_size=8, max_size=8))
    def check(batch):
        assert find_differences(field, encode, batch) == []

    with runtime(tmp_path) as encode:
        assert find_differences(field, encode, known) == []
        check()


def in_blocks(characters, form):
    blocks = (characters[start : start + 64] for start in range(0, len(characters), 64))
    return ["".join(map(form.format, block)) for block in blocks]


@functools.cache
def list_code_point_texts():
    """Texts to build on, where a wrong case gives another id, and texts with all the other characters."""
    near_sigma = ("Lu", "Ll", "Lt", "Lm", "Mn", "Me", "Cf", "Sk", "Po", "Pi", "Pf", "Nl")
    near = [c for c in CHARACTERS if unicodedata.category(c) in near_sigma or c.lower() != c]
    known = in_blocks(near, "a{0}Σ aΣ{0}a ")
    # After a letter, a character shows whether it is part of a word. The upper planes are all alike.
    others = in_blocks(CHARACTERS[:0x33000], "a{}") + in_blocks(CHARACTERS[0x33000:], "{}")
    return known, others


@pytest.mark.parametrize("name", ["whitespace, lower", "words, lower", "joiners", "chars, lower"])
def test_words_on_every_code_point(name, runtime, tmp_path):
    known, others = list_code_point_texts()
    field = export(name, known, tmp_path)
    with runtime(tmp_path) as encode:
        assert find_differences(field, encode, known + others) == []


@pytest.mark.parametrize("form", ["nfc", "nfd", "nfkc", "nfkd", "strip_accents"])
def test_normal_forms_differ_only_in_recent_characters(form, runtime, tmp_path):
    """Each runtime has its own version of Unicode. The manual gives this limit."""
    texts = [c for c in CHARACTERS if is_assigned(c) and unicodedata.normalize("NFKD", c) != c]
    texts += [unicodedata.normalize("NFD", text) for text in texts]
    field = export(form, texts, tmp_path)
    with runtime(tmp_path) as encode:
        different = find_differences(field, encode, texts)
    assert len(set(different)) < 150
    assert all(unicodedata.ucd_3_2_0.category(text[0]) == "Cn" for text in different)


def test_a_long_text(runtime, tmp_path):
    text = "ΟΔΟΣ Σ It's <pad> fine. " * 2000
    field = export("words, lower", [text], tmp_path)
    with runtime(tmp_path) as encode:
        assert find_differences(field, encode, [text, "a" * 100_000 + "Σ"]) == []


STEPS = {"pretokenize": "words", "normalize": [CAMEL, "lower"]}


@pytest.mark.hub
@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("google-bert/bert-base-uncased", {}),
        ("FacebookAI/roberta-base", STEPS),
        ("google-t5/t5-small", STEPS),
    ],
)
def test_subwords(model, options, runtime, corpus, tmp_path):
    field = SubwordField.from_pretrained(model, allow_special=[], **options)
    field.export(tmp_path)
    spelled = ["[SEP]", "a</s> <pad>b", "a <mask>", "<extra_id_0>.", ""]
    odd = [f"{a}{b} a" for a in PIECES for b in (*PIECES, "\ufdd0")]
    with runtime(tmp_path) as encode:
        # The JavaScript library only approximates these tokenizers' own parts. The manual says so.
        texts = (
            [t for t in corpus if t.isascii()]
            if runtime is in_node
            else [*corpus, *odd, "</s></s>"]
        )
        assert find_differences(field, encode, texts + spelled) == []


def test_a_refusal_does_not_load(runtime, tmp_path):
    field = Field(on_unknown="drop", vocab=["<unk>", "<pad>", "a"])
    Schema(text=field).save_pretrained(tmp_path)
    with pytest.raises(Exception, match="textfields: .*on_unknown"), runtime(tmp_path) as encode:
        encode(["a"])
