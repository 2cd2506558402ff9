"""`pack` against trl's `pack_dataset`, and at scale. It writes its section of docs/performance.md.

Run it where trl is installed: python -m benchmarks.packing
"""

import argparse
import ctypes
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.compute
import trl

import textfields as tf
from textfields._arrays.ragged import offsets_from
from textfields._schema.stored import StoredRows
from textfields._serialization.state import CACHE, State

from . import page
from .timing import on_cores, status_megabytes

LENGTH = 1024


def make_offsets(count: int) -> np.ndarray:
    """Log-normal lengths with a median of 150 tokens. About 3% are longer than a row."""
    return offsets_from(np.random.default_rng(0).lognormal(5, 1, count).astype(np.int64) + 1)


def make_cache(values: np.ndarray, offsets: np.ndarray) -> tf.CachedRows:
    """A cache of given ids, so that no time goes into tokenizing."""
    column = State("Ragged", data={"signature": ""}, arrays={"values": values, "offsets": offsets})
    arrays = {"lengths": np.diff(offsets).astype(np.int32)[:, None]}
    state = State(CACHE, data={"sequences": ["text"]}, arrays=arrays, parts={"text": column})
    return tf.CachedRows(StoredRows(state))


def time_in_turn(rounds: int, *jobs: Callable[[], Any]) -> list[float]:
    """The least CPU time of each job."""
    times = [[] for _ in jobs]
    for _ in range(rounds):
        for job, own in zip(jobs, times, strict=True):
            start = time.process_time()
            job()
            own.append(time.process_time() - start)
    return [min(own) for own in times]


def compare_with_trl(rounds: int) -> list[list[str]]:
    offsets = make_offsets(100_000)
    ids = np.random.default_rng(1).integers(50_000, size=offsets[-1], dtype=np.int32)
    cache = make_cache(ids, offsets)
    lists = pa.ListArray.from_arrays(offsets.astype(np.int32), ids)
    table = datasets.Dataset(pa.table({"input_ids": lists}))

    def run_trl(strategy: str) -> datasets.Dataset:
        return trl.pack_dataset(table, LENGTH, strategy)

    ours, theirs = tf.pack(cache, LENGTH), run_trl("bfd_split")
    their_ids = pyarrow.compute.list_flatten(theirs.data["input_ids"]).to_numpy()
    for name, packed in (("pack", np.concatenate([r["text"] for r in ours])), ("trl", their_ids)):
        if not np.array_equal(np.bincount(packed), np.bincount(ids)):
            raise AssertionError(f"{name} lost or repeated tokens.")
    our_time, split_time, default_time = time_in_turn(
        rounds, lambda: tf.pack(cache, LENGTH), lambda: run_trl("bfd_split"), lambda: run_trl("bfd")
    )
    our_fill, their_fill = (len(ids) / LENGTH / len(rows) for rows in (ours, theirs))
    return [
        ["`pack`, 100,000 documents", f"{our_time * 1000:,.0f} ms, rows {our_fill:.2%} full"],
        [
            'trl\'s `pack_dataset` with `"bfd_split"`, which also keeps every token',
            f"{split_time * 1000:,.0f} ms (**{split_time / our_time:.0f}x**), rows {their_fill:.2%} full",
        ],
        [
            'The same with its default, `"bfd"`, which truncates',
            f"{default_time * 1000:,.0f} ms (**{default_time / our_time:.0f}x**)",
        ],
    ]


def measure_scaling(rounds: int) -> list[list[str]]:
    caches = []
    for count in (10**6, 10**7):
        offsets = make_offsets(count)  # `pack` reads no token, so these need not take any memory
        caches.append(make_cache(np.broadcast_to(np.int32(0), offsets[-1]), offsets))
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = status_megabytes("VmRSS")
    tf.pack(caches[1], LENGTH)
    peak = status_megabytes("VmHWM") - before
    small, large = time_in_turn(rounds, *(lambda c=c: tf.pack(c, LENGTH) for c in caches))
    return [
        ["`pack`, a million documents", f"{small * 1000:,.0f} ms"],
        [
            "`pack`, ten million documents",
            f"{large * 1000:,.0f} ms ({large / small:.1f} times as long), {peak:.0f} MB more at the peak",
        ],
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dry-run", action="store_true", help="print the table, and write nothing")
    arguments = parser.parse_args()
    datasets.disable_progress_bars()
    with on_cores(1):
        rows = compare_with_trl(arguments.rounds) + measure_scaling(arguments.rounds)
    print(content := page.table(["What", "Measured"], rows))
    if not arguments.dry_run:
        page.write("packing", f"{content}\n\nMeasured with trl {trl.__version__}.")
