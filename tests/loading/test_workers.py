"""Collators in the workers of a stock DataLoader."""

import pytest
import torch
from helpers import built, plain, script
from torch.utils.data import DataLoader

from textfields import ArrayField, DataError, Field, Schema

MAIN_GUARD = """
    import multiprocessing, sys, warnings
    from concurrent.futures import ProcessPoolExecutor
    from torch.utils.data import DataLoader
    import textfields as tf

    @tf.register("script.upper")
    def upper(text):
        return text.upper()

    if __name__ == "__main__":
        @tf.register("script.backwards")
        def backwards(text):
            return text.split()[::-1]

        rows = [(f"a b{n} " * n, n % 3) for n in range(10)]
        schema = tf.Schema(text=tf.Field(backwards, normalize=upper), label=tf.LabelField())
        with ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as executor:
            schema.build_vocab(rows, executor=executor)
        for options in ({}, {"num_workers": 2, "multiprocessing_context": sys.argv[1]}):
            loader = DataLoader(rows, batch_size=3, collate_fn=schema.collator(), **options)
            print([(type(b), type(b["text"]), [x.tolist() for x in b["text"]], b["label"]) for b in loader])
        with warnings.catch_warnings(record=True) as caught:
            schema.save("schema.pt")
        print(caught[0].message)
        print(b"backwards" in (content := open("schema.pt", "rb").read()), b"cloudpickle" in content)
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.slow
def test_workers_give_the_same_batches_with_a_step_under_the_main_guard(method, tmp_path):
    alone, in_workers, warning, in_file = script(tmp_path, MAIN_GUARD, method).splitlines()
    assert alone == in_workers and alone.count("Padded") == 4
    assert "'script.backwards' is registered in the main script" in warning
    assert in_file == "True False"


def test_a_bad_row_comes_out_as_our_error():
    loader = DataLoader(
        ["a", None], batch_size=2, collate_fn=built(Field(), "a").collator(), num_workers=1
    )
    batches = iter(loader)
    with pytest.raises(DataError, match="item 1 of the batch"):
        next(batches)
    assert list(batches) == []  # which also ends the worker


def test_small_and_large_tensors_both_leave_a_worker():
    rows = [{"small": [n], "large": torch.full((100_000,), n)} for n in range(2)]
    collator = Schema(small=ArrayField(), large=ArrayField()).collator()
    [batch] = DataLoader(rows, batch_size=2, collate_fn=collator, num_workers=1)
    assert plain(batch) == plain(collator(rows))
    assert batch["large"].values.is_shared() and not batch["small"].values.is_shared()
