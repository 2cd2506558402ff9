"""Benchmarks of epochs, workers and batch planning."""

import functools
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
import torchtext
from torch.utils.data import DataLoader

import textfields as tf

from .corpora import texts
from .timing import OURS, Benchmark, on_cores, seconds


def _multi30k(stem: Path) -> tuple[tf.Schema, tf.CachedRows]:
    rows = tf.read_parallel(src=stem.with_suffix(".de"), trg=stem.with_suffix(".en"))
    schema = tf.Schema(
        {side: tf.Field(lower=True, bos_token="<s>", eos_token="</s>") for side in ("src", "trg")}
    )
    schema.build_vocab(rows, min_freq=2)
    return schema, schema.cache(rows)


def _ours(stem: Path, **options):
    schema, cached = _multi30k(stem)
    return [
        (b["src"].ids, b["trg"].ids)
        for b in tf.Loader(cached, schema, batch_size=128, shuffle=True, **options)
    ]


def _torchtext(stem: Path, sort_within_batch: bool = True):
    fields = [
        torchtext.data.Field(lower=True, init_token="<s>", eos_token="</s>", batch_first=True)
        for _ in "st"
    ]
    rows = torchtext.datasets.TranslationDataset(str(stem), (".de", ".en"), fields)
    for field in fields:
        field.build_vocab(rows, min_freq=2)
    return [
        (b.src, b.trg)
        for b in torchtext.data.BucketIterator(rows, 128, sort_within_batch=sort_within_batch)
    ]


def epoch(data: Path, folder: Path, scale: int) -> Benchmark:
    for suffix in ("de", "en"):
        (folder / f"train.{suffix}").write_bytes(
            (data / f"multi30k/train.{suffix}").read_bytes() * scale
        )

    def pairs(batches):
        sides = (
            [[i for i in row if i != 1] for b in batches for row in b[side].tolist()]
            for side in (0, 1)
        )
        return sorted(zip(*sides, strict=True))

    stem = folder / "train"
    setups = {
        OURS: lambda: lambda: _ours(stem),
        "torchtext 0.6": lambda: lambda: _torchtext(stem),
    }
    return Benchmark("Multi30k, from files to the end of an epoch", setups, pairs, rounds=5)


def _as_plain_tensors(collator, rows):
    batch = collator(rows)
    return (*batch["text"], batch["label"])


def out_of_a_worker(data: Path, scale: int, large: bool) -> Benchmark:
    lines, size = (texts(data, "IMDB") * 2, 256) if large else (texts(data, "Multi30k English"), 32)
    rows = [{"text": text, "label": n % 2} for n, text in enumerate(lines)]
    schema = tf.Schema(text=tf.Field(lower=True), label=tf.LabelField())
    schema.build_vocab(rows)

    def setup(collate):
        def prepare():  # start the worker before timing begins
            loader = DataLoader(rows * scale, size, collate_fn=collate, num_workers=1)
            next(batches := iter(loader))
            return batches

        return prepare

    def comparable(batches):
        flat = ((*b["text"], b["label"]) if isinstance(b, dict) else b for b in batches)
        return [[hash(tensor.numpy().tobytes()) for tensor in batch] for batch in flat]

    plain = functools.partial(_as_plain_tensors, schema.collator())
    setups = {OURS: setup(schema.collator()), "plain tensors": setup(plain)}
    name = (
        "large batches out of a worker (2 MB)"
        if large
        else "small batches out of a worker (32 rows)"
    )
    return Benchmark(name, setups, comparable, cores=2)


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 256

    def __getitem__(self, index):
        time.sleep(0.02)
        return np.ones(1 + index % 9)


def figures(data: Path) -> Iterator[tuple[str, str]]:
    """Yield each measurement's description and result."""

    def padding(batches):
        sides = [side for batch in batches for side in batch]
        return f"{sum(int((side == 1).sum()) for side in sides) / sum(side.numel() for side in sides):.1%}"

    stem = data / "multi30k/train"
    yield "Padding on Multi30k, 128 rows a batch, both sides", padding(_ours(stem))
    yield "The same with `noise=0`", padding(_ours(stem, noise=0))
    both = (padding(_torchtext(stem, within)) for within in (False, True))
    yield "The same for torchtext 0.6: by default, and sorted within batches", ", ".join(both)

    sampler, epochs = tf.BucketSampler(_multi30k(stem)[1].lengths, batch_size=128), []
    for number in (0, 1):
        sampler.set_epoch(number)
        epochs.append({frozenset(batch) for batch in sampler})
    yield ("Batches repeated in the next epoch", f"{len(epochs[0] & epochs[1])} of {len(sampler)}")

    def planning(rows, **options):
        lengths = np.random.default_rng(0).poisson(25, (rows, 2))
        return min(seconds(lambda: tf.BucketSampler(lengths, **options).__len__) for _ in range(3))

    for options in ({"batch_size": 128}, {"max_tokens": 4096}):
        with on_cores(1):
            one, ten = planning(10**6, **options), planning(10**7, **options)
        figure = f"{ten / one:.1f}x ({ten:.2f} s)"
        yield (
            f"Planning ten million rows against one million, by `{next(iter(options))}`",
            figure,
        )

    def slow_epoch(workers):
        options = {"batch_size": 8, "shuffle": True, "lengths": 1 + np.arange(256) % 9}
        return seconds(
            lambda: iter(tf.Loader(Slow(), tf.ArrayField(), num_workers=workers, **options))
        )

    yield (
        "Two workers against none, with a 20 ms `__getitem__`",
        f"{slow_epoch(0) / slow_epoch(2):.2f}x",
    )
