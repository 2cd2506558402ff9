"""Saved files, as raw bytes and as forged states. Whatever loads is used."""

import functools

import samples
import torch
from edits import as_file, as_tree, edited
from inputs import Choices, only_our_errors, unzipped, written, zipped

import textfields as tf
from textfields._serialization import tensorfile
from textfields._serialization.serializable import Serializable

RAW, PICKLE, FORGED = range(3)


@functools.cache
def originals(folder):
    """Each sample's tree, its values, and the members of its torch file."""
    found = []
    for thing, values in samples.everything(folder):
        thing.save(folder / "a.pt")
        flat = {key: tensor.numpy() for key, tensor in thing.state_dict().items()}
        found.append((as_tree(flat), values, unzipped((folder / "a.pt").read_bytes())))
    return found


def seeds(folder):
    for n, (thing, _) in enumerate(samples.everything(folder)):
        yield bytes([FORGED, n, 0])
        yield bytes([FORGED, n, 1])
        if n not in (4, 14, 15, 16):
            continue
        weights = {"w": torch.ones(2)}
        if n == 4:
            weights = tf.attach(torch.nn.Linear(1, 1), thing).state_dict()
            yield bytes([RAW, n, 0]) + tensorfile.dumps({k: v.numpy() for k, v in weights.items()})
        thing.save(folder / "a.safetensors")
        thing.save(folder / "a.pt")
        torch.save({"a": [weights if n == 4 else thing]}, folder / "b.pt")
        torch.save(thing.state_dict(), folder / "c.pt", _use_new_zipfile_serialization=False)
        for name in ("a.safetensors", "a.pt", "b.pt", "c.pt"):
            yield bytes([RAW, n, 0]) + (folder / name).read_bytes()
        yield bytes([PICKLE, n, 0]) + originals(folder)[n][2]["archive/data.pkl"]


def run(data, folder):
    choices = Choices(data)
    way = choices.below(32)
    tree, values, members = choices.pick(originals(folder))
    options = choices.pick([{}, {"verify": False}, {"mmap": True, "verify": False}])
    if way == RAW:
        content = choices.rest()
    elif way == PICKLE:
        content = zipped(members | {"archive/data.pkl": choices.rest()})
    else:
        content = as_file(edited(tree, choices))
    use(Serializable.load(written(folder / "saved", content), **options), values, folder)


def use(thing, values, folder):
    with only_our_errors():
        repr(thing), thing.fingerprint
        thing.save(folder / "again.safetensors")
    if isinstance(thing, tf.Vocab):
        thing.counts, thing.stoi, thing.decode(range(len(thing))), thing.encode(["cat", "zebra"])
    elif isinstance(thing, tf.Vectors):
        thing.tokens, thing.coverage, thing.align(tf.Vocab(["Cat", "zebra"]), "mean")
    elif isinstance(thing, tf.Schema):
        for name, output in thing.collator()(values).items():
            use_field(thing[name], output)
    else:
        use_field(thing, thing.process(values))


def use_field(field, output):
    if isinstance(vocab := getattr(field, "vocab", None), tf.Vocab):
        list(vocab), vocab.counts
    with only_our_errors():
        if hasattr(field, "decode"):
            field.decode(output)
    if hasattr(field, "class_weights"):
        field.class_weights()
