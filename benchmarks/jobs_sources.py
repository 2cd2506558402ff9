"""Text classification from each kind of source: open it, build the vocabulary, and run an epoch."""

import itertools
import os
import shutil
import string
import time
from collections import Counter
from functools import partial
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
import torch
from torch.utils.data import DataLoader

import textfields as tf

from .corpora import texts
from .timing import OURS, Benchmark

BATCH_SIZE, PAD = 64, 1
_CYRILLIC = "".join(map(chr, range(0x430, 0x430 + 26)))
_TO_CYRILLIC = str.maketrans(string.ascii_letters, _CYRILLIC + _CYRILLIC.upper())


def make_table(data: Path, scale: int) -> pa.Table:
    """News in English and in Cyrillic letters, and German captions, with four labels."""
    news = texts(data, "AG News")
    lines = news * 2 + [text.translate(_TO_CYRILLIC) for text in news[:2000]]
    lines = (lines + texts(data, "Multi30k German")[:6000]) * scale
    order = np.random.default_rng(0).permutation(len(lines)).tolist()
    labels = ["world", "sport", "business", "science"]
    # Arrow's splitter gives an empty token for white space at either end.
    columns = {
        "text": [lines[at].strip() for at in order],
        "label": [labels[at % 4] for at in order],
    }
    return pa.table(columns)


def _ours(rows, is_cached: bool):
    schema = tf.Schema(text=tf.Field(lower=True), label=tf.LabelField())
    if is_cached:
        rows = schema.build_and_cache(rows)
    else:
        schema.build_vocab(rows)
    loader = tf.Loader(rows, schema, batch_size=BATCH_SIZE, shuffle=True)
    batches = [(batch["text"].ids, batch["label"]) for batch in loader]
    return batches, lambda: (list(schema["text"].vocab), schema["label"].classes)


def _pyarrow(table: pa.Table):
    words = pc.utf8_split_whitespace(pc.utf8_lower(table["text"].combine_chunks()))
    tokens, labels = words.values.dictionary_encode(), table["label"].combine_chunks()
    labels = labels.dictionary_encode()
    ids, offsets = tokens.indices.to_numpy() + 2, words.offsets.to_numpy()
    classes, lengths = labels.indices.to_numpy().astype(np.int64), np.diff(offsets)
    rng = np.random.default_rng(0)
    order = np.argsort(lengths * rng.uniform(0.95, 1.05, len(lengths)))
    batches = []
    for start in rng.permutation(np.arange(0, len(order), BATCH_SIZE)):
        rows = order[start : start + BATCH_SIZE]
        places = np.arange(lengths[rows].max())
        padded = ids.take(offsets[rows, None] + places, mode="clip").astype(np.int64)
        padded[places >= lengths[rows, None]] = PAD
        batches.append((torch.from_numpy(padded), torch.from_numpy(classes[rows])))
    return batches, lambda: (
        ["", "", *tokens.dictionary.to_pylist()],
        labels.dictionary.to_pylist(),
    )


def _datasets_map(dataset: datasets.Dataset):
    counts, labels = Counter(), sorted(dataset.unique("label"))
    for rows in dataset.iter(1000):
        counts.update(" ".join(rows["text"]).lower().split())
    tokens = ["", "", *counts]
    token_ids = {token: at for at, token in enumerate(tokens)}
    label_ids = {label: at for at, label in enumerate(labels)}

    def encode(rows):
        return {
            "ids": [[token_ids[token] for token in text.lower().split()] for text in rows["text"]],
            "class": [label_ids[label] for label in rows["label"]],
        }

    def collate(rows):
        padded = np.full((len(rows), max(len(row["ids"]) for row in rows)), PAD)
        for at, row in enumerate(rows):
            padded[at, : len(row["ids"])] = row["ids"]
        return torch.from_numpy(padded), torch.tensor([row["class"] for row in rows])

    # A given fingerprint saves hashing the vocabulary.
    encoded = dataset.map(
        encode, batched=True, remove_columns=["text", "label"], new_fingerprint="0"
    )
    batches = list(DataLoader(encoded, BATCH_SIZE, shuffle=True, collate_fn=collate))
    return batches, lambda: (tokens, labels)


def _decode(result) -> Counter:
    """Each row's tokens and label, since the ids and the order of rows differ."""
    batches, get_names = result
    tokens, labels = get_names()
    hashes = np.fromiter(map(hash, tokens), np.int64, len(tokens))
    hashes[PAD] = 0
    rows = (
        zip(
            (hashes[ids.numpy()] * np.arange(1, ids.shape[1] + 1)).sum(1).tolist(),
            [labels[at] for at in classes.tolist()],
            strict=True,
        )
        for ids, classes in batches
    )
    return Counter(itertools.chain.from_iterable(rows))


def from_file(data: Path, folder: Path, kind: str, is_cached: bool, scale: int) -> Benchmark:
    table, path = make_table(data, scale), folder / f"news.{scale}"
    if kind == "CSV":
        pa.csv.write_csv(table, path)
        read = tf.read_csv
        peer = partial(pa.csv.read_csv, read_options=pa.csv.ReadOptions(use_threads=False))
    elif kind == "JSON Lines":
        table.to_pandas().to_json(path, orient="records", lines=True, force_ascii=False)
        read = tf.read_jsonl
        peer = partial(pa.json.read_json, read_options=pa.json.ReadOptions(use_threads=False))
    else:
        pa.parquet.write_table(table, path)
        read, peer = tf.read_parquet, partial(pa.parquet.read_table, use_threads=False)
    time.sleep(0.05)  # a reader waits until a file that was just written has settled

    def ours():
        os.environ["TEXTFIELDS_CACHE"] = str(indexes := folder / "indexes")
        shutil.rmtree(indexes, ignore_errors=True)
        return lambda: _ours(read(path), is_cached)

    setups = {OURS: ours, "pyarrow and NumPy": lambda: lambda: _pyarrow(peer(path))}
    name = f"{kind} to a shuffled epoch, {'cached' if is_cached else 'no cache'}"
    return Benchmark(name, setups, _decode, rounds=5)


def from_data_frame(data: Path, is_cached: bool, scale: int) -> Benchmark:
    frame = make_table(data, scale).to_pandas()
    setups = {
        OURS: lambda: lambda: _ours(frame, is_cached),
        "pyarrow and NumPy": lambda: lambda: _pyarrow(pa.Table.from_pandas(frame, nthreads=1)),
    }
    name = f"DataFrame to a shuffled epoch, {'cached' if is_cached else 'no cache'}"
    return Benchmark(name, setups, _decode, rounds=5)


def from_hugging_face(data: Path, scale: int) -> Benchmark:
    datasets.disable_progress_bars()
    dataset = datasets.Dataset(make_table(data, scale))
    setups = {
        OURS: lambda: lambda: _ours(dataset, is_cached=False),
        "datasets.map and a collator": lambda: lambda: _datasets_map(dataset),
    }
    name = "Hugging Face dataset to a shuffled epoch, no cache"
    return Benchmark(name, setups, _decode, rounds=2)


def benchmarks(data: Path, folder: Path) -> list:
    return [
        *(
            partial(from_file, data, folder, kind, True)
            for kind in ("CSV", "JSON Lines", "Parquet")
        ),
        partial(from_data_frame, data, True),
        partial(from_file, data, folder, "Parquet", False),
        partial(from_data_frame, data, False),
        partial(from_hugging_face, data),
    ]
