"""SubwordField against calling its library and padding with NumPy."""

import gzip
import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import sentencepiece
import tokenizers
from huggingface_hub import hf_hub_download

from textfields import SubwordField

MODELS = ("google-t5/t5-small", "google-bert/bert-base-uncased", "openai-community/gpt2")
BATCH_SIZE = 64
ROUNDS = 9

Job = Callable[[list[str]], Any]


def measure(data: Path) -> list[tuple[str, float, float]]:
    """(name, our seconds, the peer's seconds) for each tokenizer, on short texts and on long ones."""
    sentences = (data / "multi30k/train.en").read_text("utf-8").split("\n")[: 100 * BATCH_SIZE]
    with gzip.open(data / "imdb/reviews.jsonl.gz") as file:
        reviews = [json.loads(line)["text"] for line in file][: 10 * BATCH_SIZE]
    benchmarks = {"sentencepiece": _sentencepiece()}
    benchmarks |= {model.partition("/")[2]: _hugging_face(model) for model in MODELS}
    return [
        (f"{name}, {kind}", *_compare(field, peers, texts))
        for name, (field, peers) in benchmarks.items()
        for kind, texts in (("sentences", sentences), ("reviews", reviews))
    ]


def _sentencepiece() -> tuple[SubwordField, list[Job]]:
    path = hf_hub_download(MODELS[0], "spiece.model")
    model = sentencepiece.SentencePieceProcessor(model_file=path)
    field = SubwordField.from_sentencepiece(path, eos_token="</s>")
    return field, [lambda texts: pad(model.encode(texts, add_eos=True), 0)]


def _hugging_face(name: str) -> tuple[SubwordField, list[Job]]:
    path = hf_hub_download(name, "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(path)
    encode, fill = tokenizer.compile().encode_batch, 50256 if name.endswith("gpt2") else 0
    return SubwordField.from_pretrained(path), [
        lambda texts: pad([row.ids for row in encode(texts)], fill),
        lambda texts: pad([np.from_dlpack(row.ids_dlpack) for row in encode(texts)], fill),
    ]


def pad(rows: list[Any], fill: int) -> tuple[Any, Any, Any]:
    """The ids, lengths and mask for lists or arrays of ids."""
    lengths = np.array([len(row) for row in rows])
    ids = np.full((len(rows), lengths.max()), fill)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
    return ids, lengths, np.arange(ids.shape[1]) < lengths[:, None]


def _compare(field: SubwordField, peers: list[Job], texts: list[str]) -> tuple[float, float]:
    """Our best time, and that of the peer's best form, over rounds in which they take turns."""
    batches = [texts[i : i + BATCH_SIZE] for i in range(0, len(texts), BATCH_SIZE)]
    ours = field.collator(return_tensors="np")
    for batch, peer in itertools.product(batches, peers):
        if not all(map(np.array_equal, ours(batch), peer(batch))):
            raise AssertionError(f"{field!r} and its library disagree.")
    rounds = np.array([[_seconds(job, batches) for job in (ours, *peers)] for _ in range(ROUNDS)])
    return float(rounds[:, 0].min()), float(rounds[:, 1:].min())


def _seconds(job: Job, batches: list[list[str]]) -> float:
    start = time.perf_counter()
    for batch in batches:
        job(batch)
    return time.perf_counter() - start
