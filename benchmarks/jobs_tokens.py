"""Jobs with stop words, truncation, n-grams and tags, against plain Python and scikit-learn."""

import collections
import functools
import itertools
import re
import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, HashingVectorizer

import textfields as tf

from .corpora import texts
from .timing import OURS, Benchmark, fresh

BATCH_SIZE = 64
ROUNDS = 3
# Greek and Cyrillic letters take two bytes, and Chinese characters three.
SCRIPTS = [
    str.maketrans({chr(97 + i): chr(first + i) for i in range(26)})
    for first in (0x3B1, 0x430, 0x4E00)
]


def mixed_texts(data: Path, count: int) -> list[str]:
    """News in English and captions in German, with every tenth text rewritten in another script."""
    pairs = zip(texts(data, "AG News"), texts(data, "Multi30k German"), strict=False)
    lines = itertools.islice(itertools.cycle(itertools.chain.from_iterable(pairs)), count)
    return [t if n % 10 else t.translate(SCRIPTS[n // 10 % 3]) for n, t in enumerate(lines)]


def pad_ids(rows, get, fill=1) -> np.ndarray:
    lengths = np.array(list(map(len, rows)))
    ids = np.full((len(rows), lengths.max()), fill, np.int64)
    found = map(get, itertools.chain.from_iterable(rows), itertools.repeat(0))
    ids[np.arange(ids.shape[1]) < lengths[:, None]] = np.fromiter(found, np.int64)
    return ids


def as_bytes(tensors) -> list:
    return [(tensor.shape, tensor.numpy().tobytes()) for tensor in tensors]


def processing(name: str, field: tf.Field, lines: list[str], peer: str, tokenize) -> Benchmark:
    """Batches of padded ids from a built field, and from a function that gives a text's tokens."""
    get = dict(zip(field.vocab.itos, itertools.count())).get

    def setup(process):
        copies = fresh(lines)
        return map(process, [copies[i : i + BATCH_SIZE] for i in range(0, len(lines), BATCH_SIZE)])

    setups = {
        OURS: lambda: setup(lambda batch: field.process(batch).ids),
        peer: lambda: setup(lambda b: torch.from_numpy(pad_ids(list(map(tokenize, b)), get))),
    }
    return Benchmark(name, setups, as_bytes, ROUNDS)


def stop_words(data: Path, scale: int) -> Benchmark:
    lines, stop = mixed_texts(data, 10_000), ENGLISH_STOP_WORDS
    field = tf.Field("words", lower=True, transform=tf.Step("stop_words", words=sorted(stop)))
    field.build_vocab(lines, min_freq=2)
    find = re.compile(r"\w+|\S").findall

    def tokenize(text):
        return [word for word in find(text.lower()) if word not in stop]

    return processing("words with stop_words", field, lines * scale, "plain Python", tokenize)


def long_documents(data: Path, scale: int) -> Benchmark:
    """Half of the documents are ASCII."""
    english, mixed = " ".join(texts(data, "AG News")), " ".join(mixed_texts(data, 10_000))
    starts = range(0, 1_000_000, 4000)
    documents = [text[start : start + 30_000] for start in starts for text in (english, mixed)]
    field = tf.Field(max_length=256)
    field.build_vocab([english, mixed], min_freq=2)
    name = "documents of 30 kB, max_length=256"
    return processing(
        name, field, documents * scale, "split(None, 256)", lambda t: t.split(None, 256)[:256]
    )


def with_copies(work, lines):
    return lambda: functools.partial(work, fresh(lines))


def char_ngrams(data: Path, scale: int) -> Benchmark:
    """scikit-learn marks the edges of a word with spaces, and keeps a word that is shorter than n."""
    lines = [re.sub("[<>]", "", line) for line in mixed_texts(data, 600)] * scale

    def ours(copies):
        step = tf.Step("char_ngrams", min_n=3, max_n=5, keep_tokens=False)
        field = tf.BagField(lower=True, transform=step)
        field.build_vocab(copies)
        return field, field.process(copies)

    def scikit_learn(copies):
        vectorizer = CountVectorizer(analyzer="char_wb", ngram_range=(3, 5))
        return vectorizer, vectorizer.fit_transform(copies)

    def count_ngrams(result):
        model, output = result
        if isinstance(model, tf.BagField):
            names = [re.sub("[<>]", " ", token[1:]) for token in model.vocab.itos]
            counts = np.bincount(output[0].numpy(), minlength=len(names))
        else:
            names, counts = model.get_feature_names_out(), output.sum(axis=0).A1
        return {name: count for name, count in zip(names, counts.tolist(), strict=True) if count}

    setups = {OURS: with_copies(ours, lines), "CountVectorizer": with_copies(scikit_learn, lines)}
    return Benchmark("character n-grams, vocabulary and ids", setups, count_ngrams, ROUNDS)


def hashed_ngrams(data: Path, scale: int) -> Benchmark:
    """The two use different hash functions, so only the number of n-grams in each row is compared."""
    lines, size = mixed_texts(data, 4000) * scale, 2**20

    def ours(copies):
        field = tf.BagField(lower=True, transform="word_ngrams", hash_buckets=size, vocab=["<unk>"])
        return field.process(copies)

    def scikit_learn(copies):
        options = {"tokenizer": str.split, "token_pattern": None, "alternate_sign": False}
        vectorizer = HashingVectorizer(ngram_range=(1, 2), n_features=size, norm=None, **options)
        return vectorizer.transform(copies)

    def count_ngrams(result):
        if isinstance(result, tf.Bag):
            return np.diff(result[1].numpy(), append=len(result[0])).tolist()
        return result.sum(axis=1).A1.tolist()

    setups = {OURS: with_copies(ours, lines), "HashingVectorizer": with_copies(scikit_learn, lines)}
    return Benchmark("hashed word n-grams", setups, count_ngrams, ROUNDS)


def tagging(data: Path, folder: Path, scale: int) -> Benchmark:
    """Open a file, build three vocabularies, encode every sentence once, and pad an epoch."""
    content = (data / "wnut17/wnut17train.conll").read_bytes() * scale

    def ours(path):
        rows = tf.read_conll(path, columns={"tokens": 0, "tags": 1})
        schema = tf.Schema(
            words=("tokens", tf.Field(None, lower=True)),
            chars=("tokens", tf.CharField(follows="words")),
            tags=tf.TagField(follows="words"),
        )
        cached = schema.build_and_cache(rows)
        for batch in tf.Loader(cached, schema, batch_size=BATCH_SIZE, shuffle=False):
            yield from (batch[name].ids for name in ("words", "chars", "tags"))

    def rank(counts):
        tokens = sorted(sorted(counts), key=counts.get, reverse=True)
        return dict(zip(tokens, itertools.count(2)))

    def plain_python(path):
        blocks = re.split(r"\n\s*\n", path.read_text(encoding="utf-8").strip())
        cells = [block.split() for block in blocks]
        words, tags = [row[::2] for row in cells], [row[1::2] for row in cells]
        lowered = [list(map(str.lower, row)) for row in words]
        chain = itertools.chain.from_iterable
        word_ids = rank(collections.Counter(chain(lowered)))
        char_ids = rank(collections.Counter("".join(chain(words))))
        tag_ids = dict(zip(sorted(set(chain(tags))), itertools.count()))
        for start in range(0, len(words), BATCH_SIZE):
            part = slice(start, start + BATCH_SIZE)
            ids = pad_ids(lowered[part], word_ids.get)
            spelled = pad_ids([word[:32] for word in chain(words[part])], char_ids.get)
            chars = np.ones((*ids.shape, spelled.shape[1]), np.int64)
            chars[ids != 1] = spelled
            yield from map(torch.from_numpy, (ids, chars, pad_ids(tags[part], tag_ids.get, -100)))

    def setup(work):
        path = Path(tempfile.mkdtemp(dir=folder)) / "train.conll"  # a new file has no saved index
        path.write_bytes(content)
        return work(path)

    setups = {OURS: lambda: setup(ours), "plain Python": lambda: setup(plain_python)}
    return Benchmark("CoNLL to words, characters and tags, cached", setups, as_bytes, ROUNDS)


def benchmarks(data: Path, folder: Path) -> list:
    jobs = [stop_words, long_documents, char_ngrams, hashed_ngrams]
    return [
        *(functools.partial(job, data) for job in jobs),
        functools.partial(tagging, data, folder),
    ]
