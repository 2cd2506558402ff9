"""Old pickles and other tools' vocabularies, through `legacy.convert`. What comes out is used."""

import pickle

import numpy as np
from inputs import Choices, only_our_errors, unzipped, written, zipped

import textfields as tf
from textfields._serialization.serializable import SaveOptions, state_to_bytes
from textfields.legacy import convert

FILE, ZIPPED, FOLDER = range(3)
FORMATS = [None, "torchtext", "allennlp", "fairseq", "opennmt", "lines"]
TEXTS = ["[PAD]\n[UNK]\né\n", "@@UNKNOWN@@\na@@NEWLINE@@\n", "é 2\nb 7\n", "é\t2\nb\t7\n", "a\nb\n"]
STORAGE = np.ones(8, "<f4").tobytes()


def old_objects():
    import torch
    from torchtext import data

    text = data.Field(stop_words=["x"], fix_length=4, lower=True, tokenize="basic_english")
    text.build_vocab([["a", "b"]])
    text.vocab.vectors = torch.ones(4, 2)
    label, nested = data.LabelField(), data.NestedField(data.Field(tokenize=list, eos_token="e"))
    label.build_vocab(["x", "y"])
    nested.build_vocab([[["a", "b"]]])
    number = data.Field(sequential=False, use_vocab=False, dtype=torch.float32)
    return [
        {"text": text},
        [("label", label), ("raw", data.RawField())],
        nested,
        number,
        text.vocab,
    ]


def seeds(folder):
    import dill
    import torch
    from torchtext import data

    head, path = bytes([FILE, 0, 0]), folder / "old.pt"
    for thing in old_objects():
        yield from (head + pickle.dumps(thing, protocol) for protocol in (0, 2, 5))
        torch.save(thing, path, _use_new_zipfile_serialization=False)
        yield head + path.read_bytes()
        torch.save(thing, path)
        yield head + path.read_bytes()
        yield bytes([ZIPPED, 0, 0]) + unzipped(path.read_bytes())["old/data.pkl"]
    for tokenize in (None, eval("lambda text: text.split()", {})):
        yield bytes([FILE, 0, 1]) + dill.dumps(data.Field(tokenize=tokenize))
    for format, text in zip((0, 2, 3, 4, 5), TEXTS, strict=True):
        yield from (bytes([FILE, format, 0]) + text.encode(code) for code in ("utf-8", "utf-16"))
    yield bytes([FOLDER, 0, 0]) + b"*tags\nlabels\n\f" + TEXTS[1].encode()


def run(data, folder):
    choices = Choices(data)
    way, format, tokenize = choices.below(8), choices.pick(FORMATS), choices.pick([None, "words"])
    content = choices.rest()
    if way == ZIPPED:
        content = zipped({"old/data.pkl": content, "old/data/0": STORAGE})
    if way == FOLDER:
        (path := folder / "vocabulary").mkdir(exist_ok=True)
        namespaces, _, tokens = content.partition(b"\f")
        written(path / "non_padded_namespaces.txt", namespaces)
        written(path / "tokens.txt", tokens)
    else:
        path = written(folder / "old", content)
    for thing in convert(path, format=format, tokenize=tokenize).values():
        repr(thing), thing.fingerprint, state_to_bytes(thing._to_state(SaveOptions(probes=False)))
        for values in [["a b", "x"], [["a"], []], [1]] if isinstance(thing, tf.BaseField) else []:
            with only_our_errors():
                thing.process(values, return_tensors="np")
