"""Anonymous memory on a generated 2 GB file. It runs in a process of its own."""

import filecmp
import json
import multiprocessing
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np

import textfields as tf

from .timing import status_megabytes


def generate(path: Path, size: int) -> None:
    """About 200 bytes a row, with words from a Zipf distribution over a million."""
    rng = np.random.default_rng(0)
    with open(path, "w") as file:
        file.write("text,label\n")
        words = np.array([f"w{n:x}ord" for n in range(1_000_000)], object)
        while file.tell() < size:
            drawn = words[(rng.zipf(1.2, 2_000_000) - 1) % len(words)].tolist()
            ends = np.cumsum(rng.integers(5, 50, 60_000)).tolist()
            spans = zip([0, *ends], ends, strict=False)
            file.writelines(f"{' '.join(drawn[a:b])},{a % 5}\n" for a, b in spans)


def watch_memory(work):
    """The result, seconds, this process's peak, and the most that any worker grew after starting."""
    peak, workers, done = [0.0], {}, threading.Event()

    def watch():
        while not done.wait(0.005):
            peak[0] = max(peak[0], status_megabytes("RssAnon"))
            if time.monotonic() % 0.25 < 0.01:
                for child in multiprocessing.active_children():
                    workers.setdefault(child.pid, []).append(_private(child.pid))

    (watcher := threading.Thread(target=watch)).start()
    start = time.perf_counter()
    try:
        result = work()
    finally:
        done.set()
        watcher.join()
    growth = max((max(sizes) - sizes[0] for sizes in workers.values()), default=None)
    return result, time.perf_counter() - start, peak[0], growth


def _private(pid: int) -> float:
    """Megabytes that a process has written to and shares with none, copies on write included."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")) / 1024


def main(folder: Path) -> None:
    os.environ["TEXTFIELDS_CACHE"] = str(folder)
    path = folder / "large.csv"
    (maker := multiprocessing.Process(target=generate, args=(path, 2 * 10**9))).start()
    maker.join()
    os.sync()  # or pages that are not on disk yet would count as written by whoever maps them
    bare, figures = status_megabytes("RssAnon"), []

    def stage(name, work):
        result, elapsed, peak, growth = watch_memory(work)
        figures.append([f"2 GB file: {name}", f"{peak - bare:.0f} MB, {elapsed:.0f} s"])
        if growth is not None:
            figures.append(["A worker's growth over that epoch", f"{growth:.0f} MB"])
        return result

    def make_schema():
        return tf.Schema(text=tf.Field(lower=True), label=tf.LabelField())

    schema = make_schema()
    rows = stage("indexing", lambda: tf.read_csv(path))
    stage(f"vocabulary of {len(rows):,} rows", lambda: schema.build_vocab(rows, min_freq=2))
    data = stage("caching", lambda: schema.cache(rows, folder / "large.cache"))
    fingerprint, schema = schema.fingerprint, make_schema()
    del data
    data = stage(
        "both in one pass", lambda: schema.build_and_cache(rows, folder / "one.cache", min_freq=2)
    )
    files = folder / "one.cache", folder / "large.cache"
    if schema.fingerprint != fingerprint or not filecmp.cmp(*files, shallow=False):
        raise AssertionError("One pass gave another result than two.")
    loader = tf.Loader(data, schema, batch_size=256, shuffle=True, num_workers=2)
    if stage("a shuffled epoch", lambda: sum(len(batch.indices) for batch in loader)) != len(rows):
        raise AssertionError("The epoch lost rows.")
    tokens, size = int(data.lengths.sum(dtype=np.int64)), (folder / "large.cache").stat().st_size
    figures.append(["Cache size in bytes per token, overhead included", f"{size / tokens:.1f}"])
    print(json.dumps(figures))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
