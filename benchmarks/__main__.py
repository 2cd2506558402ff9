"""Run peers and textfields in turn, check that they agree, and write docs/performance.md."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import tokenizers
import torch

import textfields as tf

from . import batching, page, subwords, text, vectors
from .timing import OURS, PURE, compare, on_cores, seconds

HEADER = ["Job", "textfields", "Fastest peer", "Speedup", "Tenfold"]


def benchmarks(data: Path, folder: Path) -> list:
    """One function for each benchmark, which builds it at a given scale."""
    corpora = ["Multi30k English", "AG News", "WikiText-2", "Banking77", "Multi30k German", "IMDB"]
    return [
        *(partial(text.processing, data, name) for name in corpora),
        partial(text.processing, data, "AG News", tokenize="basic_english"),
        partial(text.processing, data, "Multi30k English", rows=1),
        *(
            partial(text.building, data, name)
            for name in ("Multi30k English", "WikiText-2", "IMDB")
        ),
        partial(text.loading, folder),
        *(partial(vectors.reading, folder, peer=peer) for peer in ("torchtext 0.6", "pyarrow")),
        partial(batching.epoch, data, folder),
        *(partial(batching.out_of_a_worker, data, large=large) for large in (False, True)),
    ]


def jobs(data: Path, folder: Path, only: str | None) -> None:
    """Whole jobs, which each module named jobs_*.py lists in its function `benchmarks`."""
    rows = []
    for path in sorted(Path(__file__).parent.glob("jobs_*.py")):
        for make in importlib.import_module(f"{__package__}.{path.stem}").benchmarks(data, folder):
            if only and not re.search(only, f"{path.stem} {make!r}"):
                continue
            results = compare(benchmark := make(scale=1), pure=False)
            ours, _ = results.pop(OURS)
            peer, (theirs, _) = min(results.items(), key=lambda item: item[1][0])
            verdict = f"**{theirs / ours:.2f}x**{'' if theirs >= ours else ', slower'}"
            rows.append([benchmark.name, _ms(ours), peer, verdict])
            if not only:
                with on_cores(benchmark.cores):
                    larger = make(scale=10).setups[OURS]
                    tenfold = min(seconds(larger) for _ in range(2))
                rows[-1].append(f"{tenfold / ours:.1f}x")
            print(*rows[-1], flush=True)
    if not only:
        page.write("jobs", page.table(HEADER, rows))


def speed(data: Path, folder: Path, only: str | None) -> None:
    rows, bars = [], []
    for make in benchmarks(data, folder):
        if only and not re.search(only, repr(make)):
            continue
        results = compare(benchmark := make(scale=1))
        (ours, our_peak), (pure, _) = results.pop(OURS), results.pop(PURE)
        peer, (theirs, their_peak) = min(results.items(), key=lambda item: item[1][0])
        rows.append([benchmark.name, _ms(ours), peer, f"**{theirs / ours:.1f}x**"])
        bars.append((benchmark.name, theirs / ours))
        print(*rows[-1], {name: _ms(result[0]) for name, result in results.items()}, flush=True)
        if only:
            continue
        with on_cores(benchmark.cores):
            larger = make(scale=10).setups[OURS]
            tenfold = min(seconds(larger) for _ in range(2))
        peaks = "/".join(f"{max(peak, 0):.0f}" for peak in (our_peak, their_peak))
        rows[-1] += [f"{tenfold / ours:.1f}x", f"{theirs / pure:.1f}x", peaks]
    if not only:
        page.write("speed", page.table([*HEADER, "No kernel", "Peak MB, ours/peer's"], rows))
        page.chart(bars)


def figures(data: Path, folder: Path, only: str | None) -> None:
    rows = []
    for corpus, scale in (("IMDB", 1), ("IMDB", 10), ("Multi30k English", 10)):
        setup, best = text.building(data, corpus, scale).setups[OURS], {1: [], 2: []}
        for cores in (1, 2) * 9:
            with on_cores(cores):
                best[cores].append(seconds(setup))
        size = corpus if scale == 1 else f"{corpus} ten times over"
        rows.append(
            [
                f"`build_vocab` on two threads against one, {size}",
                f"{min(best[1]) / min(best[2]):.2f}x",
            ]
        )
    rows += batching.figures(data)
    _show("figures", ["What", "Measured"], rows)


def memory(data: Path, folder: Path, only: str | None) -> None:
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.memory", folder])
    _show("memory", ["What", "Measured"], json.loads(output))


def subword_costs(data: Path, folder: Path, only: str | None) -> None:
    with on_cores(1):
        rows = [
            [name, _ms(a), _ms(b), f"{a / b - 1:+.0%}"] for name, a, b in subwords.measure(data)
        ]
    _show(
        "subwords",
        ["Tokenizer and texts", "SubwordField", "The library and NumPy", "Overhead"],
        rows,
    )


def _show(section: str, header: list[str], rows: list) -> None:
    print(content := page.table(header, rows), flush=True)
    page.write(section, content)


def _ms(elapsed: float) -> str:
    return f"{elapsed * 1000:,.{1 if elapsed < 0.1 else 0}f} ms"


def _machine() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    names = ("torch", "numpy", "tokenizers", "sentencepiece", "pyarrow")
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    return (
        f"Measured on {processor[1] if processor else platform.machine()} with {os.cpu_count()} cores, "
        f"{platform.system()}, Python {platform.python_version()}, {versions}."
    )


SECTIONS = {
    "jobs": jobs,
    "speed": speed,
    "figures": figures,
    "subwords": subword_costs,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of corpora")
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--only", help="run only the benchmarks that match this, and write nothing")
    arguments = parser.parse_args()
    if tf.backend() != "c":
        sys.exit("The benchmarks compare both paths, so they need the kernel to be built.")
    torch.set_num_threads(1)
    tokenizers.set_max_threads(1)
    for section in arguments.sections:
        if arguments.only and section not in ("jobs", "speed"):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            SECTIONS[section](arguments.data, Path(scratch), arguments.only)
    if not arguments.only:
        page.write("machine", _machine())
