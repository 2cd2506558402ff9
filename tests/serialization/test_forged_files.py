"""Files whose checksums are right, and whose content is not."""

import base64
import json
import tracemalloc

import numpy as np
import pytest
from fuzz.edits import as_file, as_tree
from fuzz.samples import word_pieces
from helpers import built, open_cache

import textfields as tf
from textfields._schema.caching import store
from textfields._serialization import tensorfile


def forge(path, *keys, value):
    """Put `value` at a place in the object of a file."""
    node = tree = as_tree(tensorfile.loads(path.read_bytes()))
    for key in ("object", *keys[:-1]):
        node = node[key]
    node[keys[-1]] = value
    (forged := path.with_name("forged")).write_bytes(as_file(tree))
    return forged


@pytest.mark.parametrize(
    "steps", [["char_ngrams"] * 2, ["word_ngrams", "lower"] * 2, ["char_ngrams", "word_ngrams"]]
)
def test_ngram_steps_cannot_multiply_each_other(tmp_path, steps):
    built(tf.BagField(transform=["word_ngrams", "char_ngrams"]), "a b").save(
        path := tmp_path / "a.safetensors"
    )
    with pytest.raises(tf.StateError, match="at most once"):
        tf.Field.load(forge(path, "options", "transform", value=steps), verify=False)


def forged_batch(folder, field, value, *keys, forgery):
    schema = built(tf.Schema(a=field), {"a": value})
    store(schema._encoder(), [{"a": value}], path := folder / "cache", narrow=False)
    path = forge(path, "parts", "a", *keys, value=forgery)
    return schema.process(open_cache(str(path), verify=True))


@pytest.mark.parametrize("ids", [[0, 66], [0, -100], [0.0, 1.0], [[0], [1]], [2, 2]])
@pytest.mark.parametrize(
    "kind, side", [(tf.MultiLabelField, ()), (tf.CharField, ("parts", "word_lengths"))]
)
def test_cached_ids_are_checked_before_they_index(tmp_path, kind, side, ids):
    with pytest.raises(tf.DataError, match="cache again"):
        forged_batch(tmp_path, kind(), ["a", "b"], *side, "arrays", "values", forgery=np.array(ids))


@pytest.mark.parametrize("key", ["sequences", "source"])
@pytest.mark.parametrize("forgery", [{}, [], 1])
def test_the_names_in_a_cache_are_text(tmp_path, key, forgery):
    rows = [{"a": "a b"}]
    built(tf.Schema(a=tf.Field()), *rows).cache(rows, path := tmp_path / "cache")
    with pytest.raises(tf.StateError, match="not text"):
        open_cache(str(forge(path, "data", key, value=[forgery])), verify=True)


def test_an_empty_array_cannot_claim_a_huge_shape(tmp_path):
    hollow = np.zeros((0, 2**40), np.float32)
    with pytest.raises(tf.StateError, match="claims the shape"):
        forged_batch(tmp_path, tf.ArrayField(), [], "arrays", "values", forgery=hollow)
    tf.Vectors([], np.zeros((0, 2))).save(path := tmp_path / "a.safetensors")
    assert tf.Vectors.load(path).dim == 2
    with pytest.raises(tf.StateError, match="claim 1,099,511,627,776 dimensions"):
        tf.Vectors.load(forge(path, "arrays", "matrix", value=hollow))


def test_a_vocabulary_cannot_pose_as_vectors(tmp_path):
    built(tf.Field(), "a").save(path := tmp_path / "a.safetensors")
    vocab = as_tree(tensorfile.loads(path.read_bytes()))["object"]["parts"]["vocab"]
    with pytest.raises(tf.StateError, match="not those of the vocabulary"):
        tf.Field.load(forge(path, "parts", "vectors", value=vocab))


def test_a_panic_of_the_tokenizer_is_our_error(tmp_path):
    word_pieces(tmp_path)
    spec = json.loads((path := tmp_path / "tokenizer.json").read_text())
    ascii_only = base64.b64encode((512).to_bytes(4, "little") + bytes(512)).decode()
    spec["normalizer"] = {"type": "Precompiled", "precompiled_charsmap": ascii_only}
    path.write_text(json.dumps(spec))
    field = tf.SubwordField.from_pretrained(path)
    with pytest.raises(tf.DataError, match="item 1 .*the tokenizer failed"):
        field.process(["a", "é"])


def test_a_huge_id_is_refused_before_the_library_allocates_for_it(tmp_path, monkeypatch):
    word_pieces(tmp_path)
    spec = json.loads((path := tmp_path / "tokenizer.json").read_text())
    spec["model"]["vocab"]["cat"] = 2**31 - 1
    path.write_text(json.dumps(spec))
    monkeypatch.delattr("tokenizers.Tokenizer")  # it would abort the process
    with pytest.raises(tf.DataError, match="this has 2,147,483,648"):
        tf.SubwordField.from_pretrained(path)


def test_a_damaged_length_in_an_old_torch_file_takes_no_memory(tmp_path):
    (path := tmp_path / "a.pt").write_bytes(b"\x80\2X" + (2**30).to_bytes(4, "little") + b"ab")
    tracemalloc.start()
    try:
        with pytest.raises(tf.StateError, match="cut short"):
            tf.Field.load(path)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()
