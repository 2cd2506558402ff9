"""Serving with the fields that training pickled under the real torchtext 0.6."""

import pickle
from pathlib import Path

fields = pickle.loads(Path("fields.pkl").read_bytes())
result = {
    "ids": [
        field.process([field.preprocess("A film, unseen"), field.preprocess("a")])
        for field in fields
    ],
    "unknown": [field.vocab.stoi["unseen"] == 0 for field in fields],
}
