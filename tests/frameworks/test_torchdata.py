import pytest
from helpers import through_torch
from recipes import Recipe, blocks
from torchdata.stateful_dataloader import StatefulDataLoader

from textfields import BucketSampler, StateError

R = Recipe(*blocks("frameworks.md", "torchdata"))
WORKERS = {
    "no workers": {},
    "workers": {"num_workers": 2},
    "persistent workers": {"num_workers": 2, "persistent_workers": True},
    "rare snapshots": {"num_workers": 2, "snapshot_every_n_steps": 3},
}

pytestmark = pytest.mark.filterwarnings("ignore:.*set_vital")


@pytest.fixture(params=WORKERS)
def options(request):
    return WORKERS[request.param]


def run(checkpoint=None, **options):
    steps = [
        ((after["epoch"], R.numbers(batch)), through_torch(after))
        for batch, after in R.batches(checkpoint, **options)
    ]
    return [step for step, _ in steps], [checkpoint for _, checkpoint in steps]


def made(options, **more):
    data = R.schema.cache(R.rows)
    sampler = BucketSampler(data.lengths, max_tokens=300, **more)
    collator = R.schema.collator()
    return sampler, StatefulDataLoader(data, batch_sampler=sampler, collate_fn=collator, **options)


def test_it_resumes_at_every_step_and_then_again(options):
    whole, checkpoints = run(**options)
    assert whole == run()[0] and len({str(batch) for _, batch in whole}) > len(whole) / 3
    for step, checkpoint in enumerate(checkpoints, 1):
        rest, later = run(checkpoint, **options)
        assert rest == whole[step:], step
        if later:
            assert run(later[0], **options)[0] == whole[step + 1 :], step


def test_a_state_from_between_epochs_resumes_with_the_next(options):
    whole, _ = run()
    sampler, loader = made(options)
    states = [(0, through_torch(loader.state_dict()))]
    for epoch in range(2):
        sampler.set_epoch(epoch)
        assert [(epoch, R.numbers(b)) for b in loader] == [s for s in whole if s[0] == epoch]
        states.append((epoch + 1, through_torch(loader.state_dict())))
        sampler.set_epoch(epoch + 1)
        states.append((epoch + 1, through_torch(loader.state_dict())))
    for epoch, state in states:
        rest, _ = run({"epoch": epoch, "loader": state}, **options)
        assert rest == [step for step in whole if step[0] >= epoch]


def test_a_state_of_other_batches_is_refused(options):
    _, loader = made(options, seed=1)
    loader.load_state_dict(run(**options)[1][0]["loader"])
    with pytest.raises(StateError, match="'seed' is 0"):
        next(iter(loader))
