"""Spans, windows and decoding of one long text. It writes its section of docs/performance.md.

Run it with: python -m benchmarks.long_text
"""

import argparse
import gc
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import textfields as tf

from . import page
from .timing import on_cores

SIZES = (10_000, 100_000)
FIELDS = {
    "words": partial(tf.Field, "words"),
    "subwords": partial(tf.SubwordField, vocab_size=200, model_type="bpe"),
}


def make_jobs(size: int, make_field: Callable[..., Any]) -> dict[str, Callable[[], Any]]:
    """Each job on a text of `size` words, of which every tenth is an entity."""
    generator = np.random.default_rng(0)
    text = " ".join(f"w{number:04}" for number in generator.integers(5000, size=size))
    spans = [(start, start + 5, "PER") for start in range(0, len(text), 60)]
    rows = [{"text": text, "entities": spans, "answer": spans[-1][:2]}]
    schema = tf.Schema(
        text=make_field(bos_token="<s>", max_length=384, overlap=128),
        entities=tf.EntityField("text"),
        answer=tf.SpanField("text"),
    )
    schema.build_vocab(rows)
    tags = schema.process(rows, return_tensors="np")["entities"].ids
    logits = np.eye(3, dtype=np.float32)[tags.clip(0)] * 5
    if [span[:3] for span in schema.decode(rows, "entities", logits)[0]] != spans:
        raise AssertionError("The entities do not come back.")
    ends = tuple(generator.normal(size=(2, *tags.shape)).astype(np.float32))
    process = partial(schema.process, rows, return_tensors="np")
    return {
        "Windows": partial(process, ["text"]),
        "Entities from character spans": partial(process, ["entities"]),
        "An answer's positions": partial(process, ["answer"]),
        "Decoding entities": partial(schema.decode, rows, "entities", logits),
        "Decoding an answer": partial(schema.decode, rows, "answer", ends),
    }


def cpu_seconds(job: Callable[[], Any]) -> float:
    gc.collect()
    start = time.process_time()
    job()
    return time.process_time() - start


def measure(rounds: int) -> list[list[str]]:
    rows = []
    for kind, make_field in FIELDS.items():
        jobs = [make_jobs(size, make_field) for size in SIZES]
        for name in jobs[0]:
            times = [[cpu_seconds(own[name]) for own in jobs] for _ in range(rounds)]
            short, long = np.min(times, axis=0) * 1000
            rows.append(
                [f"{name}, {kind}", f"{short:.2f} ms", f"{long:.1f} ms", f"{long / short:.1f}x"]
            )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dry-run", action="store_true", help="print the table, and write nothing")
    arguments = parser.parse_args()
    with on_cores(1):
        rows = measure(arguments.rounds)
    header = ["One text", *(f"{size:,} words" for size in SIZES), "Ratio"]
    print(content := page.table(header, rows))
    if not arguments.dry_run:
        page.write("long-text", content)
