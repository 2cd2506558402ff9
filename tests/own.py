"""A user's own steps, kind of field and datasets."""

import os
import time
from collections import Counter

import numpy as np
import torch

from textfields import BaseField, Ragged, register, row_rng


@register("tests.hashtags", probes=["#one and #two"])
def hashtags(text, *, keep_sign=False):
    return [word if keep_sign else word[1:] for word in text.split() if word.startswith("#")]


@register("tests.fussy")
def fussy(text):
    if text == "stop":
        raise StopIteration
    if text == "die":
        os._exit(3)
    if text == "hang":
        time.sleep(20)
    return text.split()


@register("tests.Centered")
class Centered(BaseField):
    learned = ("mean",)

    def __init__(self, *, scale=1.0):
        super().__init__(scale=scale)

    def tally(self, values):
        return Counter(total=sum(map(float, values)), rows=len(values))

    def learn(self, tally):
        self.mean = np.array(tally["total"] / tally["rows"])

    def to_ragged(self, values):
        return Ragged.from_rows([[(float(v) - self.mean) * self.scale] for v in values], "float32")

    def from_ragged(self, ragged):
        return ragged.values


class Augmented(torch.utils.data.Dataset):
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return {"x": [row_rng().random(), row_rng().random()]}


class Numbers(torch.utils.data.IterableDataset):
    """Rows that tell their own number. With `shards_itself`, each worker gets only its share."""

    def __init__(self, start, stop, shards_itself=False):
        self.numbers, self.shards_itself = range(start, stop), shards_itself

    def __iter__(self):
        worker = torch.utils.data.get_worker_info() if self.shards_itself else None
        for n in self.numbers[worker.id :: worker.num_workers] if worker else self.numbers:
            yield {"n": n, "x": [row_rng().random()] * (1 + n * 7 % 5)}


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


class Named(torch.utils.data.Dataset):
    """Bare values as rows of one column."""

    def __init__(self, name, values):
        self.name, self.values = name, values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return {self.name: self.values[index]}
