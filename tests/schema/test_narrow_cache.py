"""A cache stores ids in two bytes where they fit, and gives the same rows."""

import pickle

import numpy as np
import pytest

import textfields as tf
from textfields._schema import spool
from textfields._schema.caching import store

TEXTS = [" ".join(f"w{(row + at) % 50}" for at in range(row % 9)) for row in range(300)]


@pytest.fixture
def schema():
    schema = tf.Schema(text=tf.Field())
    schema.build_vocab(TEXTS)
    return schema


def stored_dtype(cache):
    return next(iter(cache._encoded.read_state().parts.values())).arrays["values"].dtype


def test_a_token_takes_two_bytes(schema, tmp_path):
    texts = [" ".join(TEXTS)] * 250
    cache = schema.cache(texts, tmp_path / "cache")
    assert (tmp_path / "cache").stat().st_size / cache.lengths.sum() < 2.1
    assert schema.process(cache[:2])["text"].ids.equal(schema.process(texts[:2])["text"].ids)


def test_rows_and_packing_are_those_of_a_wide_cache(schema):
    narrow = pickle.loads(pickle.dumps(schema.cache(TEXTS)))
    wide = tf.CachedRows(store(schema._encoder(), TEXTS, narrow=False))
    assert (stored_dtype(wide), stored_dtype(narrow)) == (np.int32, np.uint16)
    for ours, theirs in ((narrow, wide), (tf.pack(narrow, 16), tf.pack(wide, 16))):
        assert list(ours) == list(theirs)
        assert ours[5]["text"].dtype == np.int32
        loaders = [tf.Loader(rows, schema, batch_size=500) for rows in (ours, theirs)]
        assert loaders[0].state_dict() == loaders[1].state_dict()
        assert next(iter(loaders[0]))["text"].ids.equal(next(iter(loaders[1]))["text"].ids)


@pytest.mark.parametrize(("last", "dtype"), [(65535, np.uint16), (65536, np.int32), (-1, np.int32)])
@pytest.mark.parametrize("in_memory", [1, 40, 1000])
def test_a_late_value_that_does_not_fit_widens_the_earlier_ones(
    last, dtype, in_memory, monkeypatch
):
    monkeypatch.setattr(spool, "_IN_MEMORY", in_memory)
    monkeypatch.setattr(spool, "_PIECE", 6)
    monkeypatch.setattr(spool, "_MAX_FILES", 1)
    parts = [np.arange(size, dtype=np.int32) for size in (9, 0, 4)] + [np.int32([last, 3])] * 2
    with spool.Spools(None) as spools:
        both = [spools.add(parts[1], may_narrow) for may_narrow in (True, False)]
        for part in parts:
            for one in both:
                one.append(part)
        narrowed, plain = map(spools.map_all().get, both)
    assert narrowed.dtype == dtype
    assert narrowed.tolist() == plain.tolist() == np.concatenate(parts).tolist()
