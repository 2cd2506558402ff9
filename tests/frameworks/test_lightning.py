import functools
from collections import defaultdict
from unittest import mock

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import SingleDeviceStrategy
from recipes import Recipe, blocks, check_epochs, on_two_ranks
from torch.utils.data import DataLoader

from textfields import BucketSampler, Field, LabelField, Loader, Schema, StateError, attach

DEFINE, TRAIN, STOCK = blocks("frameworks.md", "Lightning")
FABRIC = blocks("frameworks.md", "Fabric")
QUIET = {
    "accelerator": "cpu",
    "logger": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
}
TWO = {"devices": 2, "strategy": "ddp"}
R = Recipe(DEFINE, STOCK)

pytestmark = pytest.mark.filterwarnings("ignore:.*(many workers|exists and is not empty|LeafSpec)")


class Seen(lightning.Callback):
    def __init__(self):
        self.by_epoch = defaultdict(list)
        self.evaluated = defaultdict(list)

    def on_train_batch_start(self, trainer, task, batch, _):
        self.by_epoch[trainer.current_epoch].append(R.numbers(batch))

    def on_validation_batch_start(self, trainer, task, batch, *_):
        stage = "sanity" if trainer.sanity_checking else trainer.state.fn.value
        self.evaluated[stage] += R.numbers(batch)

    on_test_batch_start = on_predict_batch_start = on_validation_batch_start

    @property
    def epochs(self):
        return list(self.by_epoch.values())

    @property
    def steps(self):
        return [[epoch, batch] for epoch, batches in self.by_epoch.items() for batch in batches]


def fit(task, *, saver=None, resume=None, epochs=3, **options):
    seen = Seen()
    callbacks = [seen, saver] if saver else [seen]
    # Only a stock DataLoader needs this option. A Loader gets the default Trainer.
    if isinstance(task, R.StockTask) or isinstance(task.loader, DataLoader):
        options["use_distributed_sampler"] = False
    lightning.Trainer(
        max_epochs=epochs, callbacks=callbacks, enable_checkpointing=bool(saver), **QUIET, **options
    ).fit(task, ckpt_path=resume)
    return seen


def loader(**options):
    return Loader(R.rows, R.schema, shuffle=True, **options)


def stock(rank=0, world_size=1, **batching):
    data = R.schema.cache(R.rows)
    sampler = BucketSampler(data.lengths, rank=rank, world_size=world_size, **batching)
    return DataLoader(data, batch_sampler=sampler, collate_fn=R.schema.collator())


def every_step(folder="steps"):
    return ModelCheckpoint(folder, "{step}", every_n_train_steps=1, save_top_k=-1)


def train_in_fabric():
    """This rank's batches, by epoch."""
    epochs, loss_of = [], R.loss_of

    def watched(model, batch):
        epochs[-1].append(R.numbers(batch))
        return loss_of(model, batch)

    class Watched(Loader):
        def __iter__(self):
            epochs.append([])
            return super().__iter__()

    recipe = Recipe(DEFINE)
    recipe.loss_of, recipe.Loader = watched, Watched
    with mock.patch("lightning.Fabric", functools.partial(lightning.Fabric, accelerator="cpu")):
        recipe.run(*FABRIC)
    return epochs


def train_on_a_rank():
    seen, rank = Seen(), torch.distributed.get_rank()
    quiet = functools.partial(lightning.Trainer, callbacks=[seen], **QUIET)
    with mock.patch("lightning.Trainer", quiet):
        R.run(TRAIN)
    runs = {
        "recipe": seen,
        "noisy": fit(R.Task(loader(max_tokens=100, noise=0.5)), epochs=6, **TWO),
        "workers": fit(R.Task(loader(batch_size=5, num_workers=2)), **TWO),
        "stock recipe": fit(R.StockTask(None), **TWO),
        "stock": fit(R.Task(stock(rank, 2, batch_size=5)), **TWO),
    }
    whole = fit(R.Task(loader(max_tokens=200)), saver=every_step(), **TWO).steps
    resumed = [
        fit(R.Task(loader(max_tokens=200)), resume=f"steps/step={step}.ckpt", **TWO).steps
        for step in range(1, len(whole))
    ]
    return {name: run.epochs for name, run in runs.items()} | {
        "whole": whole,
        "resumed": resumed,
        "evaluated": seen.evaluated,
        "predictions": sum(map(len, R.predictions)),
        "fabric": train_in_fabric(),
    }


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    return on_two_ranks(train_on_a_rank, tmp_path_factory.mktemp("lightning"))


@pytest.mark.parametrize("run", ["recipe", "noisy", "workers", "stock recipe", "stock", "fabric"])
def test_two_ranks_see_each_row_once_in_a_new_order(ranks, run):
    check_epochs(ranks[0][run], ranks[1][run], len(R.rows))


def test_two_ranks_validate_test_and_predict_each_row_once(ranks):
    first, second = (rank["evaluated"] for rank in ranks)
    assert sorted(first["fit"] + second["fit"]) == sorted(3 * [*range(40)])
    assert sorted(first["test"] + second["test"]) == list(range(40))
    assert sorted(first["predict"] + second["predict"]) == list(range(len(R.rows)))
    assert ranks[0]["predictions"] + ranks[1]["predictions"] == len(R.rows)


@pytest.mark.parametrize(
    "make_held_out",
    [
        lambda: Loader(R.rows, R.schema, max_tokens=100),
        lambda: Loader(R.schema.cache(R.rows), R.schema, batch_size=9, bucket=True),
        lambda: Loader(R.rows, R.schema, batch_size=9, num_workers=1, persistent_workers=True),
        lambda: Loader(lambda: iter(R.rows), R.schema, batch_size=8),
    ],
    ids=["rows", "cache", "workers", "iterable"],
)
@pytest.mark.filterwarnings("error:.*(Loader gave|earlier pass)")
def test_a_whole_job_with_a_plain_trainer(make_held_out):
    seen, held_out, everything = Seen(), make_held_out(), list(range(len(R.rows)))
    trainer = lightning.Trainer(max_epochs=2, val_check_interval=0.5, callbacks=[seen], **QUIET)
    task = R.Task(loader(batch_size=8))
    trainer.fit(task, val_dataloaders=held_out)
    [validated], [tested] = trainer.validate(task, held_out), trainer.test(task, held_out)
    predictions = torch.cat(trainer.predict(task, held_out))

    assert sorted(seen.evaluated["fit"]) == sorted(4 * everything) and seen.evaluated["sanity"]
    for stage in ("validate", "test", "predict"):
        assert sorted(seen.evaluated[stage]) == everything
    served = Schema.load(trainer.checkpoint_callback.best_model_path).process(R.rows)
    assert (
        validated["loss"] == tested["loss"] == pytest.approx(R.loss_of(task.model, served).item())
    )
    assert predictions.tolist() == task.predict_step(served)[seen.evaluated["predict"]].tolist()


def test_two_ranks_take_as_many_steps_in_every_epoch(ranks):
    assert len({len(epoch) for rank in ranks for epoch in rank["noisy"]}) == 1


def test_two_ranks_resume_at_every_step(ranks):
    for rank in ranks:
        assert rank["resumed"] == [rank["whole"][step:] for step in range(1, len(rank["whole"]))]


TASKS = {
    "max_tokens": lambda: R.Task(loader(max_tokens=250, noise=1)),
    "batch_size": lambda: R.Task(loader(batch_size=20)),
    "workers": lambda: R.Task(loader(batch_size=25, num_workers=1)),
    "stream": lambda: R.Task(
        Loader(lambda: iter(R.rows), R.schema, batch_size=9, shuffle=True, steps_per_epoch=3)
    ),
}


@pytest.mark.parametrize("name", TASKS)
def test_a_checkpoint_of_any_step_resumes_with_the_next_batch(name):
    task = TASKS[name]
    whole = fit(task(), saver=every_step()).steps
    for step in range(1, len(whole)):
        assert fit(task(), resume=f"steps/step={step}.ckpt").steps == whole[step:], step


@pytest.mark.parametrize("name", [*TASKS, "stock"])
def test_a_checkpoint_of_an_epoch_resumes_with_the_next_epoch(name):
    task = TASKS.get(name, lambda: R.StockTask(None))
    whole = fit(task(), saver=ModelCheckpoint("epochs", "{epoch}", save_top_k=-1)).epochs
    for epoch in (0, 1):
        resumed = fit(task(), resume=f"epochs/epoch={epoch}.ckpt")
        assert resumed.epochs == whole[epoch + 1 :]


@pytest.mark.parametrize("make_loader", [loader, stock])
def test_with_max_tokens_every_epoch_has_every_row(make_loader):
    seen = fit(R.Task(make_loader(max_tokens=100, noise=0.5)), epochs=8)
    assert len(set(map(str, seen.epochs))) == 8
    for epoch in seen.epochs:
        assert sorted(row for batch in epoch for row in batch) == list(range(len(R.rows)))


@pytest.mark.parametrize("limit", [1, 3])
@pytest.mark.parametrize("name", ["max_tokens", "stream"])
def test_limit_train_batches_takes_the_start_of_each_epoch(name, limit):
    batches = TASKS[name]().loader
    expected = [[R.numbers(batch) for batch in batches][:limit] for _ in range(6)]
    assert fit(TASKS[name](), epochs=6, limit_train_batches=limit).epochs == expected
    assert len(set(map(str, expected))) > 3


@pytest.mark.filterwarnings("ignore:.*returned `None`")
@pytest.mark.parametrize("make_loader", [loader, stock])
def test_batches_are_moved_to_the_device(make_loader):
    class Elsewhere(SingleDeviceStrategy):
        def batch_to_device(self, batch, device=None, dataloader_idx=0):
            return super().batch_to_device(batch, torch.device("meta"), dataloader_idx)

    class Looking(R.Task):
        def training_step(self, batch):
            moved.append(batch)

    moved = []
    options = QUIET | {"strategy": Elsewhere(), "enable_checkpointing": False}
    lightning.Trainer(max_epochs=1, **options).fit(Looking(make_loader(batch_size=32)))
    for batch, before in zip(moved, make_loader(batch_size=32), strict=True):
        assert batch["text"].ids.is_meta and batch["text"].mask.is_meta and batch["label"].is_meta
        assert batch["text"].lengths.tolist() == before["text"].lengths.tolist()
        assert batch.indices == before.indices


def test_a_checkpoint_is_refused_by_a_model_with_other_ids():
    fit(R.Task(loader(batch_size=64)), saver=every_step(), epochs=1)
    other = Schema(text=Field("words"), label=LabelField())
    other.build_vocab(R.rows)
    task = R.Task(loader(batch_size=64))
    attach(task.model, other)
    with pytest.raises(StateError, match="other preprocessing"):
        fit(task, resume="steps/step=1.ckpt")
