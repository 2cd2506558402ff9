import functools
import warnings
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


def fit(task, *, saver=None, resume=None, epochs=3, make=R.make_trainer, **options):
    seen = Seen()
    callbacks = [seen, saver] if saver else [seen]
    make(
        max_epochs=epochs, callbacks=callbacks, enable_checkpointing=bool(saver), **QUIET, **options
    ).fit(task, ckpt_path=resume)
    return seen


def plainly(**options):
    return lightning.Trainer(use_distributed_sampler=False, **options)


class Plain(R.Task):
    """Leaves the epoch to Lightning."""

    def train_dataloader(self):
        return self.loader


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
        "uneven epochs": fit(R.Task(loader(max_tokens=100, noise=0.5)), epochs=6, **TWO),
        "workers": fit(Plain(loader(batch_size=5, num_workers=2)), make=plainly, **TWO),
        "stock recipe": fit(R.StockTask(None), **TWO),
        "stock": fit(Plain(stock(rank, 2, batch_size=5)), make=plainly, **TWO),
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


@pytest.mark.parametrize(
    "run", ["recipe", "uneven epochs", "workers", "stock recipe", "stock", "fabric"]
)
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
@pytest.mark.filterwarnings("error:.*(Loader gave|earlier pass|reload_dataloaders)")
def test_a_whole_job_with_a_plain_trainer(make_held_out):
    seen, held_out, everything = Seen(), make_held_out(), list(range(len(R.rows)))
    trainer = lightning.Trainer(max_epochs=2, val_check_interval=0.5, callbacks=[seen], **QUIET)
    task = Plain(loader(batch_size=8))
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


def test_the_uneven_epochs_include_one_longer_than_the_first(ranks):
    counts = [len(epoch) for epoch in ranks[0]["uneven epochs"]]
    assert max(counts) > counts[0]


def test_two_ranks_resume_at_every_step(ranks):
    for rank in ranks:
        assert rank["resumed"] == [rank["whole"][step:] for step in range(1, len(rank["whole"]))]


TASKS = {
    "recipe": (lambda: R.Task(loader(max_tokens=250, noise=1)), R.make_trainer),
    "plain": (lambda: Plain(loader(batch_size=20)), plainly),
    "workers": (lambda: Plain(loader(batch_size=25, num_workers=1)), plainly),
    "stream": (
        lambda: Plain(
            Loader(lambda: iter(R.rows), R.schema, batch_size=9, shuffle=True, steps_per_epoch=3)
        ),
        plainly,
    ),
}


@pytest.mark.parametrize("name", TASKS)
def test_a_checkpoint_of_any_step_resumes_with_the_next_batch(name):
    task, make = TASKS[name]
    whole = fit(task(), saver=every_step(), make=make).steps
    for step in range(1, len(whole)):
        assert fit(task(), resume=f"steps/step={step}.ckpt", make=make).steps == whole[step:], step


@pytest.mark.parametrize("name", [*TASKS, "stock"])
def test_a_checkpoint_of_an_epoch_resumes_with_the_next_epoch(name):
    task, make = TASKS.get(name, (lambda: R.StockTask(None), R.make_trainer))
    whole = fit(task(), saver=ModelCheckpoint("epochs", "{epoch}", save_top_k=-1), make=make).epochs
    for epoch in (0, 1):
        resumed = fit(task(), resume=f"epochs/epoch={epoch}.ckpt", make=make)
        assert resumed.epochs == whole[epoch + 1 :]


def test_an_epoch_that_is_cut_to_the_length_of_the_first_gives_a_warning():
    with pytest.warns(UserWarning, match="reload_dataloaders_every_n_epochs") as caught:
        seen = fit(Plain(loader(max_tokens=100, noise=0.5)), make=plainly, epochs=8)
    assert min(sum(map(len, epoch)) for epoch in seen.epochs) < len(R.rows)
    assert sum("reload_dataloaders" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize("limit", [None, 3])
def test_the_recipe_gives_no_such_warning(limit):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*reload_dataloaders")
        seen = fit(R.Task(loader(max_tokens=100, noise=0.5)), epochs=8, limit_train_batches=limit)
    assert len(seen.epochs) == 8


@pytest.mark.filterwarnings("ignore:.*returned `None`")
@pytest.mark.parametrize("make_loader", [loader, stock])
def test_batches_are_moved_to_the_device(make_loader):
    class Elsewhere(SingleDeviceStrategy):
        def batch_to_device(self, batch, device=None, dataloader_idx=0):
            return super().batch_to_device(batch, torch.device("meta"), dataloader_idx)

    class Looking(Plain):
        def training_step(self, batch):
            moved.append(batch)

    moved = []
    options = QUIET | {"strategy": Elsewhere(), "enable_checkpointing": False}
    plainly(max_epochs=1, **options).fit(Looking(make_loader(batch_size=32)))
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
