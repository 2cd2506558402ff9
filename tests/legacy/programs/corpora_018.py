"""The rows of every corpus, and how a DataLoader treats them. For torchtext 0.18."""

import importlib.util

import torchtext
import torchtext.transforms
from torch.utils.data import DataLoader
from torchtext import datasets, vocab
from torchtext.datasets import SST2, multi30k  # noqa: F401

NAMES = ["AG_NEWS", "IMDB", "Multi30k", "PennTreebank", "UDPOS", "WikiText103", "WikiText2"]
lines = datasets.PennTreebank(split="valid")
shuffled = list(DataLoader(datasets.PennTreebank(split="train"), None, shuffle=True))
result = {name: [list(rows) for rows in datasets.DATASETS[name]()] for name in NAMES} | {
    "reversed": [list(p) for p in datasets.Multi30k(split=("test",), language_pair=("en", "de"))],
    "piped": list(lines.map(str.split).batch(3)),
    "workers": list(DataLoader(datasets.UDPOS(split="test"), None, num_workers=2)),
    "shuffled": [sorted(shuffled), shuffled != list(datasets.PennTreebank(split="train"))],
    "version": torchtext.__version__.partition("+")[0],
    "has": [importlib.util.find_spec("torchtext.legacy") is not None]
    + [hasattr(importlib.import_module("torchtext.data"), n) for n in ("Field", "custom_replace")]
    + [hasattr(vocab, n) for n in ("GloVe", "FastText", "Vectors", "pretrained_aliases", "vocab")],
}
