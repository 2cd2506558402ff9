"""Cached datasets, as raw bytes and forged, opened as a worker does and read through a schema."""

import functools
import pickle

import samples
from edits import as_file, as_tree, edited
from inputs import Choices, only_our_errors, written

from textfields import CachedRows
from textfields._schema.caching import _find_reusable
from textfields._schema.stored import MappedFile, StoredRows
from textfields._schema.user_data import as_encoded, process
from textfields._serialization import tensorfile


@functools.cache
def originals(folder):
    """Caches of each output alone, and of all: the schema's encoder, the tree and the file."""
    schema, found = samples.schema(), []
    for only in (*([name] for name in schema), list(schema)):
        schema.cache(samples.ROWS, path := folder / f"{len(found)}.cache", only=only)
        found.append(
            (schema._encoder(only), as_tree(tensorfile.loads(path.read_bytes())), path.read_bytes())
        )
    return found


def seeds(folder):
    for n in range(len(originals(folder))):
        yield bytes([n, 1])
    yield bytes([0, 0]) + originals(folder)[0][2]


def run(data, folder):
    choices = Choices(data)
    encoder, tree, _ = choices.pick(originals(folder))
    content = as_file(edited(tree, choices)) if choices.below(32) else choices.rest()
    path = written(folder / "cache", content)
    with only_our_errors():
        _find_reusable(path, {"key": "key"})
    with open(path, "rb") as file:
        rows = pickle.loads(pickle.dumps(CachedRows(StoredRows(MappedFile(file, verify=False)))))
    repr(rows), rows.lengths, rows._identity()
    some = range(min(len(rows), 9))
    with only_our_errors():
        [repr(rows[index]) for index in some]
    with only_our_errors():
        process(encoder, [rows[index] for index in some], "np")
    (encoded := as_encoded(rows, encoder)).check(encoder)  # as a Loader does
    encoder.collate(encoded.take(some[::-1], encoder.outputs), "np")
    encoded.lengths(encoder.sequences)
