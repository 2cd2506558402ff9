"""A Batch is a pytree, so torch's own tools reach its tensors."""

import io

import torch
from helpers import built
from torch.utils import _pytree as pytree

import textfields as tf

ROWS = [{"text": "a b", "n": 1}, {"text": "b c", "n": 2}]
SCHEMA = built(tf.Schema(text=tf.Field(), n=tf.NumberField()), *ROWS)


def test_tree_map_keeps_the_types_and_the_indices():
    first, second = tf.Loader(ROWS, SCHEMA, batch_size=1)
    doubled = pytree.tree_map(lambda tensor: tensor * 2, second)
    assert (type(doubled), type(doubled["text"]), doubled.indices) == (tf.Batch, tf.Padded, [1])
    assert doubled["n"].tolist() == [4]
    assert pytree.tree_map(torch.add, first, second)["n"].tolist() == [3]
    assert pytree.keystr(pytree.tree_flatten_with_path(first)[0][0][0]) == "['text'].ids"


class Model(torch.nn.Module):
    def forward(self, batch):
        return tf.Batch(total=batch["text"].ids.sum(1) + batch["n"])


def test_an_exported_model_takes_other_batches_and_saves():
    first, second = tf.Loader(ROWS, SCHEMA, batch_size=1)
    torch.export.save(torch.export.export(Model(), (first,)), file := io.BytesIO())
    file.seek(0)
    output = torch.export.load(file).module()(second)
    assert output == Model()(second) and output.indices is None


def test_a_compiled_function_maps_over_a_batch():
    @torch.compile(backend="eager", fullgraph=True)
    def double(batch):
        return pytree.tree_map(lambda tensor: tensor * 2, batch)["n"]

    assert [double(b).item() for b in tf.Loader(ROWS, SCHEMA, batch_size=1)] == [2, 4]
