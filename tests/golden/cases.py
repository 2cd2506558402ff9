"""Every kind of object that users save, with what to ask of it. Releases run this file too.

It uses only the public API, and finds its input files in the working directory. Golden files are
checked against these cases by name, so add cases and leave the others as they are.
"""

import bz2
import functools
import gzip
import json
import lzma
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.parquet
import sentencepiece
import torch
from torch.utils.data import ConcatDataset, Subset

import textfields as tf
from textfields.legacy import data, datasets, v018, vocab

WORDS = ["The", "cat", "sat,", "a", "Café", "dog's", "#mat", "ran", "on", "it."]
TEXTS = [" ".join(WORDS[(n + i * i) % 10] for i in range(1 + n * 5 % 7)) for n in range(24)]
ROWS = [{"text": text, "label": "xyz"[n * n % 5 % 3]} for n, text in enumerate(TEXTS)]
UNSEEN = [*TEXTS[:4], "An unseen ﬁlm<br />!"]
PAIRS = list(zip(UNSEEN, TEXTS[4:9], strict=True))
TOKENS = [text.split() for text in TEXTS[:5]]
TAGGED = [{"words": words, "tags": ["BO"[len(w) % 2] for w in words]} for words in TOKENS]
RICH = [
    {
        "text": text,
        "other": TEXTS[n + 1],
        "words": text.split(),
        "tags": ["BO"[len(word) % 2] for word in text.split()],
        "entities": [[0, len(text.split()[0]), "XY"[n % 2]]],
        "answer": [len(text) - len(text.split()[-1]), len(text)] if n % 4 else None,
        "choices": TEXTS[n : n + 1 + n % 3],
        "label": "xyz"[n * n % 5 % 3],
        "labels": list("ab"[: n % 3]),
        "number": n / 4,
        "points": [[n, 1]] * (1 + n % 3),
    }
    for n, text in enumerate(TEXTS[:12])
]
PADDING = {"min_width": 3, "pad_to_multiple_of": 4, "padding_side": "left", "batch_first": False}
TRUNCATION = {"max_length": 7, "truncation_side": "left"}
SPECIALS = {"unk_token": "?", "pad_token": "_", "bos_token": "^", "eos_token": "$"}


class Case(NamedTuple):
    make: Callable
    ask: Callable
    weights_only: bool = True  # whether plain torch.load opens it


@tf.register("golden.hashtags", probes=["#one two"])
def hashtags(text, *, sign="#"):
    return [word.removeprefix(sign) for word in text.split()]


@tf.register("golden.Scaled")
class Scaled(tf.BaseField):
    learned = ("total",)

    def __init__(self, *, scale=1):
        super().__init__(scale=scale)

    def tally(self, values):
        return Counter(total=sum(values))

    def learn(self, tally):
        self.total = np.array(tally["total"], "float64")

    def to_ragged(self, values):
        return tf.Ragged.from_rows([[v * self.scale / self.total] for v in values], "float32")

    def from_ragged(self, ragged):
        return ragged.values


@tf.register("golden.Shouting")
class Shouting(tf.Field):
    """Its fingerprint holds every option that `Field` had in format 1."""


@tf.register("golden.Stars")
class Stars(tf.LabelField):
    pass


@tf.register("golden.Pieces")
class Pieces(tf.SubwordField):
    pass


def write_inputs():
    """Write the files that the cases read."""
    table = "text,label\n" + "".join(f'"{row["text"]}",{row["label"]}\n' for row in ROWS[:8])
    lines = "\n".join(TEXTS[:5]) + "\n"
    texts = {
        "rows.csv": table,
        "swapped.csv": "label,text\nx,the end\n",
        "titled.csv": 'A title\na;b\n"1";2\n',
        "rows.tsv": "a b\tx\nc a a\ty\nb\tx\nc c\ty\na\tx\n",
        "rows.jsonl": '{"text": "a", "user": {"id": 1}}\n\n{"text": "é", "user": {"id": 2}}\n',
        "lines.en": lines,
        "lines.de": lines.upper(),
        "rows.conll": "-DOCSTART- X O\n\n# id = 1\nHi UH O\nAda NNP B\n\nGo VB O\n",
        "rows.conllu": "# id = 1\n1-2\tHi" + "\t_" * 8 + "\n1\tHi\thi\tX\t_\t_\t0\troot\t_\t_\n",
        "glove.6B.2d.txt": "cat 1 2\na 3 4\n",
        "folder/x/1.txt": "a cat",
        "folder/y/2.txt": "a dog\nran",
        "all.jsonl": "".join(json.dumps(row) + "\n" for row in RICH),
        "large.txt": ("cat a " * 2000 + "\n") * 70,
        "wiki.xx.vec": "2 2\ncat 5 6\nran 7 8\n",
    }
    files = {name: text.encode() for name, text in texts.items()} | {
        "rows.csv.gz": gzip.compress(table.encode(), mtime=0),
        "lines.bz2": bz2.compress(lines.encode()),
        "lines.xz": lzma.compress(lines.encode()),
        "utf16.csv": table.encode("utf-16"),
        "latin1.txt": "é\rà\r".encode("latin-1"),
    }
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS[:5]), "rows.parquet")
    write_tokenizer_json()
    train_sentencepiece()


def write_tokenizer_json():
    specials = ["[UNK]", "[PAD]", "[CLS]", "[SEP]"]
    ids = {token: n for n, token in enumerate([*specials, *WORDS, "##s"])}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    model = {"type": "WordPiece", "vocab": ids, "unk_token": "[UNK]"}
    spec = {
        "version": "1.0",
        "added_tokens": [{"id": ids[t], "content": t, "special": True} | flags for t in specials],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": model | {"continuing_subword_prefix": "##", "max_input_chars_per_word": 99},
    }
    Path("tokenizer.json").write_text(json.dumps(spec))


def train_sentencepiece():
    with open("pieces.model", "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(TEXTS), model_writer=file, vocab_size=28, minloglevel=2
        )


def built(thing, values, **options):
    thing.build_vocab(values, **options)
    return thing


def learned(thing):
    """What a field has learned, beyond the ids that it gives."""
    found = {name: getattr(thing, name, None) for name in ("classes", "vocab", "vectors")}
    if found["vocab"] is not None:
        found["vocab"] = ask_vocab(found["vocab"])
    if found["vectors"] is not None:
        found["vectors"] = ask_vectors(found["vectors"])
    if found["classes"] is not None:
        found["weights"] = thing.class_weights()
    return {name: value for name, value in found.items() if value is not None}


def ask_vocab(vocab):
    return vocab.fingerprint, list(vocab.itos), vocab.unk_token, dict(vocab.counts or {})


def ask_vectors(vectors):
    return vectors.fingerprint, list(vectors.tokens), vectors.matrix, vectors.coverage


def field(make, values, train=None, **options):
    return Case(
        lambda: built(make(), train or values, **options) if train != () else make(),
        lambda f: (f.fingerprint, f.process(values), learned(f)),
    )


def text(make, **options):
    return field(make, UNSEEN, TEXTS, **options)


def step(*args, **options):
    return Case(lambda: tf.Step(*args, **options), lambda step: step(UNSEEN[1]))


def schema(tokenize="words"):
    return built(tf.Schema(text=tf.Field(tokenize, lower=True), label=tf.LabelField()), ROWS)


def tagger():
    words = tf.Field(None, lower=True, max_length=5, bos_token="^")
    outputs = {"words": words, "again": ("words", words), "chars": tf.CharField("words")}
    return built(tf.Schema(outputs, tags=tf.TagField("words"), raw=("tags", tf.RawField())), TAGGED)


def ask_tagger(schema):
    return schema.fingerprint, schema.process(TAGGED), schema["words"] is schema["again"]


def model():
    return tf.attach(torch.nn.Embedding(3, 2), tagger())


def ask_weights(weights):
    model().load_state_dict(weights)
    return ask_tagger(tf.Schema.from_state_dict(weights)), list(weights)


def output(make, values):
    return Case(lambda: built(make(), values).process(values), lambda output: output)


FIELDS = {
    "Field": text(tf.Field),
    "Field-unbuilt": Case(lambda: tf.Field("chars"), lambda f: (f.tokenize("ab"), f.vocab)),
    "Field-options": text(
        lambda: tf.Field("words", lower=True, dtype="int32", **SPECIALS, **PADDING, **TRUNCATION),
        min_freq=2,
        max_size=8,
    ),
    "Field-steps": text(
        lambda: tf.Field(
            "basic_english",
            normalize=["nfkc", "nfkd", "nfc", "nfd", "strip_accents", "lower"],
            transform=[tf.Step("stop_words", words=["a"]), "word_ngrams"],
            hash_buckets=5,
        )
    ),
    "Field-given": field(
        lambda: tf.Field(vocab=["<unk>", "<pad>", "cat"], on_unknown="drop", on_empty="unk"),
        UNSEEN,
        (),
    ),
    "Field-vectors": text(tf.Field, vectors="wiki.xx.vec", unk_init="normal"),
    "Field-own-step": text(lambda: tf.Field(tf.Step(hashtags, sign="c"))),
    "BagField": text(tf.BagField),
    "BagField-options": text(
        lambda: tf.BagField("words", lower=True, transform="char_ngrams", hash_buckets=7)
    ),
    "CharField": field(tf.CharField, TOKENS),
    "CharField-options": field(
        lambda: tf.CharField(lower=True, max_length=4, min_width=6, dtype="int16", **SPECIALS),
        TOKENS,
    ),
    "LabelField": field(tf.LabelField, [10, 2, 2]),
    "LabelField-options": field(
        lambda: tf.LabelField(["y", "x"], on_unknown="ignore"), ["x", "new"], ["x", "y"]
    ),
    "MultiLabelField": field(tf.MultiLabelField, [["b", "a"], ["b"], []]),
    "MultiLabelField-options": field(
        lambda: tf.MultiLabelField(",", classes=["b", "a"], on_unknown="ignore"),
        ["a,new"],
        ["a,b", "b"],
    ),
    "TagField": field(tf.TagField, [["B", "I"], ["O"]]),
    "TagField-options": field(
        lambda: tf.TagField(classes=["O", "B"], sep=" ", on_unknown="ignore", batch_first=False),
        ["B new", "O"],
        ["B O"],
    ),
    "NumberField": field(tf.NumberField, [1, "2.5"]),
    "NumberField-options": field(lambda: tf.NumberField(dtype="int32"), [1, "2"]),
    "ArrayField": field(tf.ArrayField, [[1, 2], [3]]),
    "ArrayField-options": field(
        lambda: tf.ArrayField(dtype="int16", pad_value=-1, **PADDING, **TRUNCATION),
        [np.arange(18).reshape(9, 2), [[1, 2]]],
    ),
    "RawField": field(tf.RawField, ["a", 1]),
    "own-field": field(lambda: Scaled(scale=2), [1, 3]),
    "own-Field": text(lambda: Shouting("words", max_length=4)),
    "own-LabelField": field(Stars, [5, 1, 1]),
    "own-SubwordField": field(lambda: Pieces.from_pretrained("tokenizer.json"), UNSEEN, ()),
    "SubwordField": text(lambda: tf.SubwordField(vocab_size=28)),
    "SubwordField-options": field(
        lambda: tf.SubwordField(
            vocab_size=290,
            model_type="bpe",
            character_coverage=0.99,
            byte_fallback=True,
            sample_size=20,
            seed=3,
            normalize="lower",
            bos_token="<s>",
            eos_token="</s>",
            pairs=True,
            **PADDING,
            **TRUNCATION,
        ),
        PAIRS,
        PAIRS * 4,
    ),
    "SubwordField-sentencepiece": field(
        lambda: tf.SubwordField.from_sentencepiece("pieces.model", eos_token="</s>"),
        UNSEEN,
        (),
    ),
    "SubwordField-json": field(
        lambda: tf.SubwordField.from_pretrained("tokenizer.json"), UNSEEN, ()
    ),
    "SubwordField-json-options": field(
        lambda: tf.SubwordField.from_pretrained("tokenizer.json", pairs=True, **TRUNCATION),
        PAIRS,
        (),
    ),
    "Schema": Case(schema, lambda schema: (schema.fingerprint, schema.process(ROWS))),
    "Schema-followers": Case(tagger, ask_tagger),
    "Vocab": Case(lambda: tf.Vocab(["a", "é"]), ask_vocab),
    "Vocab-counted": Case(lambda: schema()["text"].vocab, ask_vocab),
    "Vectors": Case(lambda: tf.Vectors(["cat"], [[1, 2]]), ask_vectors),
    "Vectors-read": Case(lambda: tf.Vectors.read("glove.6B.2d.txt"), ask_vectors),
    "Step": step("words"),
    "Step-regex": step("regex", pattern=r"\w+"),
    "Step-split": step("split", sep="a"),
    "Step-own": step(hashtags, sign="c"),
    "Collator": Case(lambda: schema()["text"].collator(), lambda collate: collate(UNSEEN)),
    "Collator-options": Case(
        lambda: schema().collator(only=["text"], return_tensors="np"), lambda collate: collate(ROWS)
    ),
    "attached-weights": Case(lambda: model().state_dict(), ask_weights),
    "attached-model": Case(model, lambda model: ask_weights(model.state_dict()), False),
    "Ragged": Case(lambda: tf.Ragged(np.ones((3, 2)), [0, 1, 3]), lambda ragged: ragged.pad(0)),
    "Padded": output(tf.Field, TEXTS),
    "PaddedChars": output(tf.CharField, TOKENS),
    "PaddedArray": output(tf.ArrayField, [[1, 2], [3]]),
    "PaddedPair": output(
        lambda: tf.SubwordField(vocab_size=40, model_type="bpe", pairs=True), PAIRS
    ),
    "Bag": output(tf.BagField, TEXTS),
    "Batch": Case(lambda: next(iter(tf.Loader(ROWS, schema(), batch_size=3))), lambda batch: batch),
    "DataError": Case(lambda: tf.DataError("what happened"), str),
}


def csv():
    return tf.read_csv("rows.csv")


READERS = {
    name: Case(make, lambda rows: (len(rows), list(rows), rows[-1]))
    for name, make in {
        "csv": csv,
        "csv-options": lambda: tf.read_csv(
            "titled.csv", columns=["p", "q"], delimiter=";", quoting=False, skip=2
        ),
        "csv-shards": lambda: tf.read_csv(["rows.csv.gz", "swapped.csv", "utf16.csv"]),
        "csv-slice": lambda: csv()[1:6:2],
        "csv-column": lambda: csv().column("text"),
        "csv-column-slice": lambda: csv().column("text")[::-3],
        "jsonl": lambda: tf.read_jsonl("rows.jsonl"),
        "jsonl-column": lambda: tf.read_jsonl("rows.jsonl").column("user.id"),
        "lines": lambda: tf.read_lines(["lines.en", "lines.bz2", "lines.xz"]),
        "lines-options": lambda: tf.read_lines("latin1.txt", encoding="latin-1"),
        "parallel": lambda: tf.read_parallel(src="lines.de", trg="lines.en"),
        "conll": lambda: tf.read_conll("rows.conll"),
        "conll-options": lambda: tf.read_conll("rows.conll", columns={"pos": 1}),
        "conllu": lambda: tf.read_conllu("rows.conllu"),
        "parquet": lambda: tf.read_parquet("rows.parquet"),
        "split": lambda: tf.split(csv(), [0.75, 0.25])[0],
        "split-options": lambda: tf.split(ROWS, [16, 8], stratify="label", seed=5)[1],
        "split-column": lambda: tf.split(tf.split(csv(), [6, 2])[0], [3, 3])[1].column("label"),
    }.items()
}


def cache(make_schema, make_rows, path=None):
    return Case(
        lambda: make_schema().cache(make_rows(), path),
        lambda rows: (rows.lengths, make_schema().process(rows)),
    )


def rich():
    return tf.read_jsonl("all.jsonl")


def pieces(**options):
    return tf.SubwordField.from_pretrained("tokenizer.json", **options)


def rich_schema(**outputs):
    return built(tf.Schema(outputs), RICH)


def pairs():
    return rich_schema(text=(("text", "other"), pieces(pairs=True, max_length=9)))


def columns():
    return rich_schema(
        bag=("text", tf.BagField()),
        labels=tf.MultiLabelField(),
        number=tf.NumberField(),
        points=tf.ArrayField(),
        chars=("words", tf.CharField()),
    )


def large():
    return built(tf.Schema(text=tf.Field()), ROWS)


def large_rows():
    """Enough ids for format 2 to store them in two bytes each."""
    return tf.read_parallel(text="large.txt")


CACHES = {
    "CachedRows-pairs": cache(pairs, rich, "pairs.cache"),
    "CachedRows-pairs-temporary": cache(pairs, rich),
    "CachedRows-columns": cache(columns, rich, "columns.cache"),
    "CachedRows-large": cache(large, large_rows, "large.cache"),
    "CachedRows-own-field": cache(lambda: rich_schema(number=Scaled()), rich, "own-field.rows"),
    "CachedRows": cache(schema, csv, "csv.cache"),
    "CachedRows-followers": cache(tagger, lambda: TAGGED, "tagged.cache"),
    "CachedRows-temporary": cache(schema, lambda: ROWS),
    "CachedRows-own-step": cache(lambda: schema(hashtags), csv, "own-step.rows"),
}


def loader(make_rows, **options):
    return lambda: tf.Loader(make_rows(), schema(), **options)


def stream(rows=ROWS):
    return functools.partial(iter, rows)


def sampler(**options):
    return lambda: tf.BucketSampler([len(text) // 3 for text in TEXTS], **options)


SHUFFLED = {"shuffle": True, "seed": 7}
BATCHERS = {
    "Loader": loader(lambda: ROWS, batch_size=5),
    "Loader-shuffled": loader(lambda: ROWS, batch_size=5, shuffle=True),
    "Loader-options": loader(
        lambda: ROWS,
        max_tokens=24,
        noise=0.3,
        sort_by="text",
        only=["text"],
        drop_last=True,
        **SHUFFLED,
    ),
    "Loader-lengths": loader(lambda: ROWS, batch_size=4, lengths=range(24), bucket=True),
    "Loader-ranks": loader(
        lambda: ROWS, batch_size=5, bucket=False, rank=1, world_size=2, **SHUFFLED
    ),
    "Loader-reader": loader(csv, batch_size=2, **SHUFFLED),
    "Loader-split": loader(lambda: tf.split(csv(), [6, 2])[0], batch_size=2, **SHUFFLED),
    "Loader-cache": loader(lambda: schema().cache(csv()), batch_size=2, **SHUFFLED),
    "Loader-cache-file": loader(
        lambda: schema().cache(csv(), "loader.cache"), max_tokens=16, **SHUFFLED
    ),
    "Loader-iterable": loader(stream, batch_size=5),
    "Loader-iterable-shuffled": loader(stream, batch_size=5, shuffle=True),
    "Loader-iterable-options": loader(
        lambda: [stream(ROWS[:9]), stream(ROWS[9:])],
        max_tokens=24,
        pool_size=8,
        steps_per_epoch=5,
        repeat=True,
        rank=1,
        world_size=2,
        **SHUFFLED,
    ),
    "BucketSampler": sampler(batch_size=5),
    "BucketSampler-unshuffled": sampler(batch_size=5, shuffle=False),
    "BucketSampler-options": sampler(
        max_tokens=24, seed=7, noise=0.3, drop_last=True, rank=1, world_size=2
    ),
}


def mid_epoch(make):
    batcher = make()
    batcher.set_epoch(2)
    next(iter(batcher))
    return batcher


def resumed(make, state):
    batcher = make()
    batcher.load_state_dict(state)
    return batcher


def two_epochs(batcher):
    """The rest of this epoch and all of the next: each batch's rows, and its sum of ids."""

    def epoch():
        if isinstance(batcher, tf.BucketSampler):
            return list(batcher)
        return [(batch.indices, int(batch["text"].ids.sum())) for batch in batcher]

    number, rest = batcher.epoch, epoch()
    batcher.set_epoch(number + 1)
    return number, rest, epoch()


def batching(batchers):
    """Each batcher in the middle of an epoch, and its state alone."""
    cases = {}
    for name, make in batchers.items():
        cases[name] = Case(
            lambda make=make: resumed(make, mid_epoch(make).state_dict()),
            two_epochs,
            weights_only="iterable" not in name,
        )
        cases[f"{name}-state"] = Case(
            lambda make=make: mid_epoch(make).state_dict(),
            lambda state, make=make: two_epochs(resumed(make, state)),
        )
    return cases


def seeded(make):
    """The orders that some seeds give."""
    return Case(
        lambda: [make(seed) for seed in (0, 1, 2**31)], lambda each: [*map(two_epochs, each)]
    )


ORDERS = {
    f"orders-{name}": seeded(
        lambda seed, rows=rows, options=options: tf.Loader(
            rows, schema(), shuffle=True, seed=seed, **options
        )
    )._replace(weights_only=rows is ROWS)
    for name, (rows, options) in {
        "bucketed": (ROWS, {"batch_size": 4}),
        "unbucketed": (ROWS, {"batch_size": 4, "bucket": False}),
        "max_tokens": (ROWS, {"max_tokens": 20}),
        "iterable": (stream(), {"batch_size": 4, "pool_size": 10}),
    }.items()
}


def legacy_field(make, values=TEXTS, **options):
    def make_built():
        field = make()
        return built(field, [field.preprocess(value) for value in values], **options)

    def ask(field):
        batch = field.process([field.preprocess(value) for value in values[:4]])
        return batch, field.vocab.itos, field.vocab.vectors

    return Case(make_built, ask)


def with_vocabs(dataset):
    for field in dataset.fields.values():
        field.build_vocab(dataset)
    return dataset


def tabular():
    fields = [("text", data.Field(include_lengths=True)), ("label", data.LabelField())]
    return with_vocabs(data.TabularDataset("rows.tsv", "tsv", fields))


def translation():
    fields = (data.Field(), data.Field())
    return with_vocabs(datasets.TranslationDataset("lines", (".de", ".en"), fields))


def running_text():
    return with_vocabs(datasets.LanguageModelingDataset("lines.en", data.Field()))


def begun(iterator):
    next(iter(iterator))
    iterator.load_state_dict(iterator.state_dict())
    return iterator


def ask_batch(batch):
    return [getattr(batch, name) for name in batch.fields]


def ask_dataset(dataset):
    return ask_batch(data.Batch(dataset.examples, dataset))


def ask_iterator(iterator):
    return [ask_batch(batch) for batch in iterator]


def ask_legacy_vectors(vectors):
    return vectors.itos, vectors.get_vecs_by_tokens(["cat", "new"])


def v018_vocab():
    vocab = v018.build_vocab_from_iterator(TOKENS, specials=["<unk>"])
    vocab.set_default_index(0)
    return vocab


LEGACY = {
    "legacy-Field": legacy_field(data.Field),
    "legacy-Field-options": legacy_field(
        lambda: data.Field(
            tokenize=hashtags,
            lower=True,
            init_token="^",
            eos_token="$",
            fix_length=6,
            stop_words=["a"],
            include_lengths=True,
            batch_first=True,
            pad_first=True,
            truncate_first=True,
        )
    ),
    "legacy-LabelField": legacy_field(lambda: data.LabelField(dtype=torch.float), list("xyy")),
    "legacy-NestedField": legacy_field(lambda: data.NestedField(data.Field(tokenize=list))),
    "legacy-RawField": Case(lambda: data.RawField(str.upper), lambda f: f.preprocess("a")),
    "legacy-Pipeline": Case(
        lambda: data.Pipeline(str.upper).add_after(str.strip), lambda p: p(" a")
    ),
    "legacy-Example": Case(lambda: tabular()[1], vars),
    "legacy-Dataset": Case(lambda: tabular().split(0.6)[0], ask_dataset),
    "legacy-TabularDataset": Case(tabular, ask_dataset),
    "legacy-TranslationDataset": Case(translation, ask_dataset),
    "legacy-LanguageModelingDataset": Case(running_text, ask_dataset),
    "legacy-SequenceTaggingDataset": Case(
        lambda: with_vocabs(
            datasets.SequenceTaggingDataset("rows.tsv", [("a", data.Field()), ("b", data.Field())])
        ),
        ask_dataset,
    ),
    "legacy-Batch": Case(lambda: next(iter(data.Iterator(tabular(), 2))), ask_batch),
    "legacy-Iterator": Case(lambda: begun(data.Iterator(tabular(), 2)), ask_iterator),
    "legacy-Iterator-state": Case(
        lambda: begun(data.Iterator(tabular(), 2)).state_dict(),
        lambda state: ask_iterator(resumed(lambda: data.Iterator(tabular(), 2), state)),
    ),
    "legacy-BucketIterator": Case(lambda: data.BucketIterator(translation(), 2), ask_iterator),
    "legacy-BPTTIterator": Case(lambda: data.BPTTIterator(running_text(), 2, 4), ask_iterator),
    "legacy-Vocab": Case(
        lambda: vocab.Vocab(Counter(WORDS + WORDS[:3]), vectors=vocab.Vectors("wiki.xx.vec")),
        lambda v: (v.itos, v.stoi["new"], dict(v.freqs), v.vectors),
    ),
    "legacy-Vectors": Case(lambda: vocab.Vectors("wiki.xx.vec"), ask_legacy_vectors),
    "legacy-GloVe": Case(lambda: vocab.GloVe("6B", 2, cache="."), ask_legacy_vectors),
    "legacy-FastText": Case(lambda: vocab.FastText("xx", cache="."), ask_legacy_vectors),
    "legacy-v018-Vocab": Case(v018_vocab, lambda v: (v.get_itos(), v(["cat", "new"]))),
}

FORMAT_1 = FIELDS | READERS | CACHES | batching(BATCHERS) | ORDERS | LEGACY


def chat(**options):
    from chats import chat_field  # the release of format 1 has no chats

    return chat_field(date="2026-01-02", **options)


def chats():
    return tf.Schema(text=(("text", "other"), chat()))


def subword_tags():
    return rich_schema(
        words=pieces(pretokenize="words", max_length=5, overlap=1),
        tags=tf.TagField("words", subwords="all"),
    )


def windows():
    return rich_schema(
        text=tf.Field(max_length=4, overlap=1, bos_token="^"),
        chars=tf.CharField("text"),
        entities=tf.EntityField("text"),
        label=tf.LabelField(),
    )


def answers():
    return rich_schema(
        text=(
            ("other", "text"),
            tf.SubwordField.from_sentencepiece(
                "pieces.model",
                bos_token="<s>",
                eos_token="</s>",
                pairs=True,
                max_length=40,
                overlap=2,
                pretokenize="whitespace",
            ),
        ),
        answer=tf.SpanField("text", on_truncated="none"),
    )


def spans():
    return rich_schema(
        text=tf.Field(max_length=5, bos_token="^"), answer=tf.SpanField("text", on_truncated="none")
    )


def lists():
    words = tf.Field()
    return rich_schema(
        text=words,
        choices=tf.ListField(words, max_items=2),
        pairs=(("text", "choices"), tf.ListField(pieces(pairs=True))),
    )


def weighted():
    return rich_schema(
        text=(
            ("text", "other"),
            tf.BagField(weighting="tfidf", join=" ", missing="", hash_buckets=2),
        ),
        number=tf.NumberField(missing=-1),
    )


def documents():
    return rich_schema(text=tf.Field(eos_token="$"))


def packed(make_schema=documents, path=None, rows=slice(None), length=8, **options):
    return tf.pack(make_schema().cache(rich()[rows], path), length, **options)


def view(make_schema, make_rows):
    return Case(make_rows, lambda rows: (len(rows), make_schema().process(list(rows))))


def batches(make_schema, make_data, **options):
    return lambda: tf.Loader(make_data(), make_schema(), **SHUFFLED | options)


def halves(make_schema):
    return [make_schema().cache(rich()[:5]), make_schema().cache(rich()[5:])]


def flat(make_schema, **options):
    return Case(lambda: make_schema().collator(inputs="text", **options), lambda c: c(RICH[:3]))


SCHEMAS = [chats, subword_tags, windows, answers, spans, lists, weighted]
SHARES = {"shares": [0.3, 0.7], "batch_size": 3}
FORMAT_2 = {
    "ChatField": field(chat, PAIRS, ()),
    "ChatField-options": field(
        lambda: chat(train_on="last", max_length=60, variables={"a": 1}, min_width=3), PAIRS, ()
    ),
    "Field-joiners": text(lambda: tf.Field(tf.Step("words", joiners=True), missing="?", join=" ")),
    "own-Field-options": text(lambda: Shouting(max_length=4, missing="?", join=" ")),
    "ListField": field(lambda: tf.ListField(tf.Field()), TOKENS),
    "EntityField": Case(lambda: windows()["entities"], lambda f: (f.fingerprint, f.classes)),
    "SpanField": Case(lambda: spans()["answer"], lambda f: (f.fingerprint, f.follows)),
    "MultiLabelField-indicators": field(
        lambda: tf.MultiLabelField(indicators=True), [[0, 1], [1, 1]]
    ),
    "Collator-flat": flat(schema, labels="label"),
    "Collator-flat-chat": flat(chats, labels="text"),
    "Span": Case(lambda: tf.Span(0, 3, "X", "The", 0.5), lambda span: span),
    "folder": Case(lambda: tf.read_folder("folder"), list),
    "packed": view(documents, lambda: packed(path="documents.cache")),
    "packed-cut": view(documents, lambda: packed(keep_whole=False, seed=3)),
    "packed-chats": view(chats, lambda: packed(chats, length=128)),
    "packed-large": view(large, lambda: tf.pack(large().cache(large_rows(), "large.cache"), 3000)),
    "split-cache": view(schema, lambda: tf.split(schema().cache(rich(), "split.cache"), [8, 4])[1]),
    "split-cache-temporary": view(pairs, lambda: tf.split(pairs().cache(rich()), [8, 4])[0]),
    "Subset-cache": view(schema, lambda: Subset(schema().cache(RICH), [5, 1]))._replace(
        weights_only=False
    ),
    "ConcatDataset-cache": view(schema, lambda: ConcatDataset([schema().cache(RICH)] * 2))._replace(
        weights_only=False
    ),
    "orders-shares": seeded(
        lambda seed: batches(schema, lambda: [ROWS[:9], ROWS[9:]], seed=seed, **SHARES)()
    ),
    "orders-balance": seeded(
        lambda seed: batches(schema, lambda: ROWS, seed=seed, balance="label", batch_size=4)()
    ),
    "orders-packed": seeded(
        lambda seed: batches(documents, lambda: packed(seed=seed), seed=seed, batch_size=2)()
    ),
    **batching(
        {
            "Loader-windows": batches(windows, rich, batch_size=4),
            "Loader-windows-cache": batches(
                windows, lambda: windows().cache(rich()), max_tokens=16
            ),
            "Loader-lists": batches(lists, rich, max_tokens=80),
            "Loader-chats": batches(chats, lambda: chats().cache(rich()), max_tokens=300),
            "Loader-packed": batches(documents, packed, batch_size=2),
            "Loader-split-cache": batches(
                schema, lambda: tf.split(schema().cache(rich()), [8, 4])[0], batch_size=2
            ),
            "Loader-shares": batches(schema, lambda: [ROWS, csv()], **SHARES),
            "Loader-shares-steps": batches(
                schema, lambda: halves(schema), steps_per_epoch=3, rank=1, world_size=2, **SHARES
            ),
            "Loader-shares-windows": batches(windows, lambda: halves(windows), **SHARES),
            "Loader-shares-packed": batches(
                documents, lambda: [packed(rows=slice(5)), packed(rows=slice(5, None))], **SHARES
            ),
            "Loader-balance": batches(schema, lambda: ROWS, balance="label", batch_size=5),
            "Loader-balance-cache": batches(
                schema,
                lambda: schema().cache(rich()),
                balance="label",
                max_tokens=24,
                steps_per_epoch=3,
            ),
        }
    ),
}
for make in SCHEMAS:
    name = make.__name__
    FORMAT_2[f"Schema-{name}"] = Case(make, lambda s: (s.fingerprint, s.process(RICH)))
    FORMAT_2[f"Batch-{name}"] = Case(lambda make=make: make().process(RICH[:3]), lambda b: b)
    FORMAT_2[f"CachedRows-{name}"] = cache(make, rich, f"{name}.cache")
    FORMAT_2[f"CachedRows-{name}-temporary"] = cache(make, lambda: RICH)

# The cases that a release of each format can write.
BY_FORMAT = {1: FORMAT_1, 2: FORMAT_1 | FORMAT_2}
CASES = BY_FORMAT[max(BY_FORMAT)]
