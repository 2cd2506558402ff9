"""A small field of every kind, with values for it. None has a regex, which may be slow by right."""

import json

import numpy as np

import textfields as tf

TEXTS = ["The cat sat", "a dog, a Café", ""]
WORDS = [text.split() for text in TEXTS]
ROWS = [
    {"text": text, "words": words, "tags": ["O"] * len(words), "label": label, "x": [[1, 2]] * n}
    | {"n": n, "labels": f"a,{label}", "pair": (text, "a cat")}
    for text, words, label, n in zip(TEXTS, WORDS, "xyx", (1, 2, 3), strict=True)
]


def built(field, values, **options):
    field.build_vocab(values, **options)
    return field


def pieces(**options):
    return tf.SubwordField(vocab_size=22, model_type="bpe", **options)


def word_pieces(folder):
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "cat", "a", "s", "##at"]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    spec = {
        "version": "1.0",
        "added_tokens": [
            {"id": n, "content": token, "special": True} | flags
            for n, token in enumerate(tokens[:4])
        ],
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "vocab": {token: n for n, token in enumerate(tokens)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 99,
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(spec))
    return tf.SubwordField.from_pretrained(folder / "tokenizer.json", max_length=9)


def schema():
    shared = tf.Field("words", eos_token="</s>", max_length=5)
    fields = {
        "text": shared,
        "again": ("text", shared),
        "words": tf.Field(None),
        "chars": tf.CharField(follows="words"),
        "tags": tf.TagField(follows="words"),
        "bag": ("text", tf.BagField(hash_buckets=3)),
        "label": tf.LabelField(),
        "labels": tf.MultiLabelField(","),
        "n": tf.NumberField(),
        "x": tf.ArrayField(),
        "raw": ("words", tf.RawField()),
        "pieces": ("text", pieces()),
        "pair": pieces(pairs=True),
    }
    return built(tf.Schema(fields), ROWS)


def everything(folder):
    """Pairs of an object and the values that it takes."""
    vectors = tf.Vectors(["cat", "a"], [[1, 2], [3, 4]])
    steps = {
        "normalize": ["nfkc", "strip_accents"],
        "transform": [tf.Step("stop_words", words=["a"]), tf.Step("word_ngrams", max_n=3)],
    }
    marked = {"bos_token": "<s>", "eos_token": "</s>", "max_length": 4, "min_width": 2}
    tagger = tf.Schema(
        words=tf.Field(None, **marked),
        chars=tf.CharField(follows="words"),
        tags=tf.TagField(follows="words"),
    )
    unbuilt = [
        (tf.Field(tf.Step("split", sep=" "), **steps), TEXTS),
        (tf.Field(None, hash_buckets=4, dtype="int16", on_empty="unk"), WORDS),
        (tf.BagField(transform=[tf.Step("char_ngrams", min_n=5)]), TEXTS),
        (tf.CharField(**marked), WORDS),
        (tf.LabelField(), ["x", 2]),
        (tf.LabelField(["x", "y"], on_unknown="ignore"), ["x", "z"]),
        (tf.MultiLabelField(","), ["a,b", "b"]),
        (tf.TagField(batch_first=False), [["B", "I"], ["O"]]),
        (tf.NumberField(dtype="int32"), [1, "2"]),
        (tf.ArrayField(pad_value=-1, max_length=2), [[1, 2, 3], [3]]),
        (tf.RawField(), TEXTS),
        (pieces(**marked), TEXTS),
        (pieces(pairs=True, **marked), [TEXTS[:2]]),
        (tagger, ROWS),
    ]
    field = built(tf.Field("words", lower=True, **marked), TEXTS, vectors=vectors)
    return [
        *((built(thing, values), values) for thing, values in unbuilt),
        *((thing, TEXTS) for thing in (field, field.vocab, field.vectors, word_pieces(folder))),
        (schema(), ROWS),
        (tf.Vectors([], np.zeros((0, 2))), TEXTS),
    ]
