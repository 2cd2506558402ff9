"""SubwordField against calling its library and padding with NumPy."""

import gzip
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
        (f"{name}, {kind}", *_compare(field, peer, texts))
        for name, (field, peer) in benchmarks.items()
        for kind, texts in (("sentences", sentences), ("reviews", reviews))
    ]


def _sentencepiece() -> tuple[SubwordField, Job]:
    path = hf_hub_download(MODELS[0], "spiece.model")
    model = sentencepiece.SentencePieceProcessor(model_file=path)
    field = SubwordField.from_sentencepiece(path, eos_token="</s>")
    return field, lambda texts: _pad(model.encode(texts, add_eos=True), 0)


def _hugging_face(name: str) -> tuple[SubwordField, Job]:
    path = hf_hub_download(name, "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(path)
    if hasattr(tokenizer, "compile"):
        encode = tokenizer.compile().encode_batch
    else:
        encode = tokenizer.encode_batch_fast
    fill = 50256 if name.endswith("gpt2") else 0
    return SubwordField.from_pretrained(path), lambda b: _pad([e.ids for e in encode(b)], fill)


def _pad(rows: list[list[int]], fill: int) -> tuple[Any, Any, Any]:
    lengths = np.array([len(row) for row in rows])
    ids = np.full((len(rows), lengths.max()), fill)
    for index, row in enumerate(rows):
        ids[index, : len(row)] = row
    return ids, lengths, np.arange(ids.shape[1]) < lengths[:, None]


def _compare(field: SubwordField, peer: Job, texts: list[str]) -> tuple[float, float]:
    """The best time of each, over rounds in which they take turns."""
    batches = [texts[i : i + BATCH_SIZE] for i in range(0, len(texts), BATCH_SIZE)]
    ours = field.collator(return_tensors="np")
    for batch in batches:
        if not all(map(np.array_equal, ours(batch), peer(batch))):
            raise AssertionError(f"{field!r} and its library disagree.")
    rounds = [(_seconds(ours, batches), _seconds(peer, batches)) for _ in range(ROUNDS)]
    return min(a for a, _ in rounds), min(b for _, b in rounds)


def _seconds(job: Job, batches: list[list[str]]) -> float:
    start = time.perf_counter()
    for batch in batches:
        job(batch)
    return time.perf_counter() - start
