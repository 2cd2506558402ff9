"""From counts to the figures of a report, all of them JSON values."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._arrays.ragged import Array, Layout
from .._loading.plans import Batching, Sizes, make_plan
from .._vectors import Vectors, word_mask
from .._vocab.vocab import Vocab

LISTED = 50
_BINS = 60
_PERCENTILES = {"median": 50, "p90": 90, "p95": 95, "p99": 99}


def commonest(counts: Mapping[Any, int]) -> list[list[Any]]:
    """The first pairs of key and count, by falling count with ties by spelling."""
    pairs = heapq.nsmallest(LISTED, counts.items(), key=lambda pair: (-pair[1], str(pair[0])))
    return [list(pair) for pair in pairs]


def lengths(uncut: Array, max_length: int | None, units: tuple[str, str]) -> dict[str, Any]:
    """The distribution of lengths, and what `max_length` takes from them."""
    ordered = np.sort(uncut).astype(np.int64)
    count, total = len(ordered), int(ordered.sum())
    marks = {name: int(ordered[-(-count * p // 100) - 1]) for name, p in _PERCENTILES.items()}
    excess = (ordered - max_length).clip(0) if max_length is not None else ordered[:0]
    last = min(int(ordered[-1]), 2 * marks["p99"])  # one huge row must not flatten the picture
    width = last // _BINS + 1
    bins = np.bincount(ordered[ordered <= last] // width)
    return {
        "units": list(units),
        "min": int(ordered[0]),
        "mean": total / count,
        **marks,
        "max": int(ordered[-1]),
        "empty": int((ordered == 0).sum()),
        "histogram": {"width": width, "counts": bins.tolist(), "beyond": count - int(bins.sum())},
        "max_length": max_length,
        "cut": int(np.count_nonzero(excess)),
        "cut_rate": int(np.count_nonzero(excess)) / count,
        "lost": int(excess.sum()),
        "lost_rate": int(excess.sum()) / max(total, 1),
    }


def padding(own: Array, keys: Sequence[Array], layout: Layout, batch_size: int) -> dict[str, Any]:
    """The share of cells that are padding, in the batches that a Loader would plan on `keys`."""
    found: dict[str, Any] = {"batch_size": batch_size}
    sizes = Sizes(np.stack(keys, axis=1), range(len(keys)))
    ways = {"in_order": (False, False), "shuffled": (True, False), "bucketed": (True, True)}
    for name, (shuffle, bucket) in ways.items():
        batching = Batching.checked(batch_size, None, shuffle, bucket, 0, None, False)
        plan = make_plan(batching, sizes, 0)
        longest = np.maximum.reduceat(own[plan.rows], plan.offsets[:-1]).astype(np.int64)
        cells = int((layout.widths(longest) * np.diff(plan.offsets)).sum())
        found[name] = (cells - int(own.sum(dtype=np.int64))) / max(cells, 1)
    return found


def coverage(
    vocab: Vocab, counts: Array, unknown: Mapping[str, int] | None, total: int
) -> dict[str, Any]:
    """The share of tokens covered at each size: by the first ids, and by the best choice of words.

    Without `unknown`, the vocabulary is one that cannot be cut short, and only the best is given.
    """
    are_words = word_mask(vocab)
    own, always = counts[are_words], int(counts[~are_words].sum())
    others = [n for word, n in (unknown or {}).items() if word != vocab.unk_token]
    best = np.sort(np.concatenate([own[own > 0], np.array(others, np.int64)]))[::-1]

    def curve(ranked: Array) -> list[list[float]]:
        covered = always + np.cumsum(ranked)
        steps = (first * 10**power for power in range(10) for first in (1, 2, 5))
        sizes = [size for size in steps if size < len(ranked)] + [len(ranked)]
        return [[size, int(covered[size - 1]) / total] for size in sizes if size]

    return {
        "size": len(own),
        "used": int(np.count_nonzero(own)),
        "first": [] if unknown is None else curve(own),
        "best": curve(best),
    }


def vectors(table: Vectors, vocab: Vocab, counts: Array, total: int) -> dict[str, Any]:
    """How much of the vocabulary has a vector and, where that can be told, how much of the text."""
    are_words = word_mask(vocab)
    has_one = table.matrix.any(axis=1) & are_words
    share = int(has_one.sum()) / max(int(are_words.sum()), 1)
    found: dict[str, Any] = {"dim": table.dim, "vocabulary": table.coverage}
    found |= {"text": None, "lacking": []}
    # A table does not record which rows were filled in, but zeros show by themselves.
    if table.coverage is None or math.isclose(share, table.coverage):
        lacking = np.flatnonzero(are_words & ~has_one & (counts > 0)).tolist()
        found["vocabulary"], found["text"] = share, int(counts[has_one].sum()) / total
        found["lacking"] = commonest({vocab.itos[index]: int(counts[index]) for index in lacking})
    return found


def classes(counts: Mapping[Any, int], known: Sequence[Any], built: Array | None) -> dict[str, Any]:
    """Each class's count and share, beside its share when the field was built, and unseen labels."""
    total, names = sum(counts.values()), set(known)
    shares = (built / built.sum()).tolist() if built is not None and built.any() else None
    rows = [
        {
            "class": name,
            "count": counts.get(name, 0),
            "share": counts.get(name, 0) / max(total, 1),
            "built_share": shares and shares[index],
        }
        for index, name in enumerate(known)
    ]
    unseen = {label: count for label, count in counts.items() if label not in names}
    present = [row["count"] for row in rows if row["count"]]
    return {
        "total": total,
        "counts": sorted(rows, key=lambda row: -row["count"]),
        "absent": len(rows) - len(present),
        "imbalance": max(present) / min(present) if present else None,
        "unseen": sum(unseen.values()),
        "unseen_rate": sum(unseen.values()) / max(total, 1),
        "commonest_unseen": commonest(unseen),
    }
