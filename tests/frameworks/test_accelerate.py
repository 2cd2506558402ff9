from unittest import mock

import pytest
import torch
from accelerate import Accelerator
from accelerate.data_loader import prepare_data_loader
from recipes import Recipe, blocks, check_epochs, on_two_ranks
from torch.utils.data import DataLoader

from textfields import BucketSampler, Loader, Schema

DEFINE, TRAIN = blocks("frameworks.md", "Accelerate")
R = Recipe(DEFINE)
BATCHINGS = {  # 13 batches, the last of them short; 16, which need no filling; a varying number
    "odd": {"batch_size": 5},
    "even": {"batch_size": 4},
    "max_tokens": {"max_tokens": 100, "noise": 0.5},
}


def stock(**batching):
    data = R.schema.cache(R.rows)
    sampler = BucketSampler(data.lengths, **batching)
    return DataLoader(data, batch_sampler=sampler, collate_fn=R.schema.collator())


def watched(train):
    """The rows of each batch that `train` learns from, by epoch."""
    epochs, loss_of, set_epoch = {}, R.loss_of, BucketSampler.set_epoch

    def note_epoch(sampler, epoch):
        epochs.setdefault(epoch, [])
        set_epoch(sampler, epoch)

    def note_batch(model, batch):
        epochs[max(epochs)].append(R.numbers(batch))
        return loss_of(model, batch)

    with (
        mock.patch.object(R, "loss_of", note_batch),
        mock.patch.object(BucketSampler, "set_epoch", note_epoch),
    ):
        train()
    return list(epochs.values())


def train_on_a_rank():
    Accelerator(cpu=True)  # the recipe's own then shares this one's state
    runs = {"recipe": watched(lambda: R.run(TRAIN))}
    for name, batching in BATCHINGS.items():
        accelerator = Accelerator()
        runs[name] = watched(lambda: R.train(accelerator, **batching))  # noqa: B023
    accelerator.load_state("state")
    prepared = Accelerator().prepare(stock(batch_size=5))
    runs["no set_epoch"] = [[R.numbers(batch) for batch in prepared] for _ in range(3)]
    runs["evaluation"] = [i for b in Loader(R.rows, R.schema, batch_size=5) for i in b.indices]
    return runs


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("accelerate")


@pytest.fixture(scope="module")
def ranks(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ACCELERATE_USE_CPU", "true")
        return on_two_ranks(train_on_a_rank, folder)


@pytest.mark.parametrize("run", ["recipe", *BATCHINGS, "no set_epoch"])
def test_two_ranks_see_each_row_once_in_a_new_order(ranks, run):
    check_epochs(ranks[0][run], ranks[1][run], len(R.rows))


def test_an_unprepared_loader_evaluates_each_row_once(ranks):
    assert sorted(ranks[0]["evaluation"] + ranks[1]["evaluation"]) == list(range(len(R.rows)))


def test_the_schema_is_in_the_saved_state(ranks, folder):
    assert Schema.load(folder / "state/model.safetensors").fingerprint == R.schema.fingerprint


def test_batches_are_moved_to_the_device():
    prepared = prepare_data_loader(
        stock(max_tokens=200), torch.device("meta"), 1, 0, put_on_device=True
    )
    for batch, before in zip(prepared, stock(max_tokens=200), strict=True):
        assert batch["text"].ids.is_meta and batch["text"].mask.is_meta and batch["label"].is_meta
        assert batch["text"].lengths.tolist() == before["text"].lengths.tolist()
