"""The two programs of docs/large-data.md: prepare once, then train and resume on two ranks."""

import json
import os
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
from helpers import python
from recipes import blocks, on_two_ranks

PREPARE, TRAIN = blocks("large-data.md", "Large data and many GPUs")


def train(code):
    names = {"__name__": "train"}
    torch.manual_seed(0)
    with warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", "This DataLoader will create")  # on a machine of one core
        exec(code.replace("step % 100", "step % 1"), names)
        names["main"]()
    dist.barrier()
    saved = torch.load("last.pt")["model"]["weight"].tolist()
    dist.barrier()
    return saved


def train_whole_and_in_two_parts():
    whole = train(TRAIN)
    if dist.get_rank() == 0:
        os.remove("last.pt")
    dist.barrier()
    replace = 'os.replace("next.pt", "last.pt")\n'
    part = train(
        TRAIN.replace(replace, replace + " " * 12 + "if (epoch, step) == (1, 0): return\n")
    )
    return whole, part, train(TRAIN)


def test_a_resumed_run_ends_with_the_same_weights(tmp_path):
    rows = [{"text": f"w{n % 7} " * (100 + n), "label": n % 2} for n in range(100)]
    (tmp_path / "train.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "prepare.py").write_text(PREPARE)
    python("prepare.py", cwd=tmp_path, PYTHONWARNINGS="error")
    cache = Path(tmp_path, "train.cache")
    built = cache.stat().st_mtime_ns
    (whole, part, resumed), _ = on_two_ranks(train_whole_and_in_two_parts, tmp_path)
    assert whole == resumed != part
    assert cache.stat().st_mtime_ns == built
