"""Benchmarks of encoding text, building a vocabulary and loading a saved field."""

import collections
import hashlib
import itertools
from pathlib import Path

import numpy as np
import tokenizers
import torch
import torchtext

import textfields as tf

from .corpora import texts
from .timing import OURS, Benchmark, fresh

BATCH_SIZE = 64


def word_level(itos) -> tokenizers.Tokenizer:
    model = tokenizers.models.WordLevel(dict(zip(itos, itertools.count())), unk_token="<unk>")
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.padding = tokenizers.Padding(pad_id=1, pad_token="<pad>")
    return tokenizer


def torchtext_field(counts, tokenize=str.split) -> torchtext.data.Field:
    field = torchtext.data.Field(tokenize=tokenize, lower=tokenize is str.split, batch_first=True)
    field.vocab = torchtext.vocab.Vocab(collections.Counter(counts), specials=["<unk>", "<pad>"])
    return field


def digests(tensors) -> list:
    return [(tensor.shape, hashlib.md5(tensor.numpy().tobytes()).digest()) for tensor in tensors]


def processing(data: Path, corpus: str, scale: int, tokenize="whitespace", rows=BATCH_SIZE):
    lines = texts(data, corpus)
    built = tf.Field(tokenize, lower=True)
    built.build_vocab(lines, min_freq=2)
    itos, counts = built.vocab.itos, {t: n for t, n in built.vocab.counts.items() if n >= 2}
    lines = lines * scale if rows > 1 else lines[: 2000 * scale]

    def setup(make):
        def prepare():
            process, copies = make(), fresh(lines)
            return map(process, [copies[i : i + rows] for i in range(0, len(copies), rows)])

        return prepare

    def ours():
        process = tf.Field(tokenize, lower=True, vocab=itos).process
        return lambda batch: process(batch).ids

    def old_torchtext():
        field = torchtext_field(counts, str.split if tokenize == "whitespace" else tokenize)
        return lambda batch: field.process([field.preprocess(text) for text in batch])

    def tokenizers_by_lists():
        encode = word_level(itos).compile().encode_batch
        return lambda batch: torch.from_numpy(np.array([e.ids for e in encode(batch)], np.int64))

    def tokenizers_by_dlpack():
        encode = word_level(itos).compile().encode_batch
        return lambda batch: torch.from_numpy(
            np.array([np.from_dlpack(e.ids_dlpack) for e in encode(batch)])
        )

    def plain_python():
        get = dict(zip(itos, itertools.count())).get

        def process(batch):
            words = [text.lower().split() for text in batch]
            lengths = np.array(list(map(len, words)))
            ids = np.ones((len(batch), lengths.max()), np.int64)
            found = map(get, itertools.chain.from_iterable(words), itertools.repeat(0))
            ids[np.arange(ids.shape[1]) < lengths[:, None]] = np.fromiter(found, np.int64)
            return torch.from_numpy(ids)

        return process

    makers = {OURS: ours, "torchtext 0.6": old_torchtext}
    if tokenize == "whitespace":
        makers |= {
            "tokenizers, ids": tokenizers_by_lists,
            "tokenizers, dlpack": tokenizers_by_dlpack,
        }
        makers |= {"plain Python": plain_python}
    name = f"process, {corpus}" if tokenize == "whitespace" else f"{tokenize}, {corpus}"
    name = name if rows > 1 else f"one text at a time, {len(lines) // scale:,} of {corpus}"
    return Benchmark(name, {who: setup(make) for who, make in makers.items()}, digests, 15)


def building(data: Path, corpus: str, scale: int) -> Benchmark:
    lines = texts(data, corpus) * scale

    def ours():
        field, copies = tf.Field(lower=True), fresh(lines)
        return lambda: field.build_vocab(copies) or field.vocab

    def counter():
        copies = fresh(lines)
        words = itertools.chain.from_iterable(text.lower().split() for text in copies)
        return lambda: collections.Counter(words)

    def comparable(result):
        counts = result.counts if isinstance(result, tf.Vocab) else result
        return {token: count for token, count in counts.items() if count}

    return Benchmark(f"build_vocab, {corpus}", {OURS: ours, "Counter": counter}, comparable)


def loading(folder: Path, scale: int) -> Benchmark:
    tokens = [f"w{n * 2654435761 % 2**32:x}" for n in range(1_000_000 * scale)]
    text = " ".join([*tokens[:: len(tokens) // 12], "unseen"])
    counts = dict(zip(tokens, range(len(tokens) + 1, 1, -1), strict=True))
    vocab = tf.Vocab.build(counts, specials=["<unk>", "<pad>"], unk_token="<unk>")
    tf.Field(lower=True, vocab=vocab).save(folder / "field.pt")
    if scale == 1:  # at a larger scale only textfields runs
        torch.save(torchtext_field(counts), folder / "torchtext.pt")
        word_level(vocab.itos).save(str(folder / "tokenizer.json"))

    def ours():
        field = tf.Field.load(folder / "field.pt")
        return field, field.numericalize(text).tolist()

    def old_torchtext():
        field = torch.load(folder / "torchtext.pt", weights_only=False)
        return field, field.process([field.preprocess(text)])[0].tolist()

    def hugging_face():
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        return tokenizer, tokenizer.encode(text).ids

    setups = {
        OURS: lambda: ours,
        "torchtext 0.6": lambda: old_torchtext,
        "tokenizers": lambda: hugging_face,
    }
    return Benchmark("load a million-token field, encode a text", setups, lambda r: r[1], rounds=3)
