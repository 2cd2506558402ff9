import pytest
import torch
import torch.distributed.checkpoint as dcp
from recipes import Recipe, blocks, on_two_ranks
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    get_state_dict,
    set_model_state_dict,
    set_state_dict,
)
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

from textfields import Field, LabelField, Loader, Schema, StateError, attach

R = Recipe(*blocks("frameworks.md", "torch.distributed.checkpoint"))
WHOLE = StateDictOptions(full_state_dict=True)
WRAPS = {
    "ddp": DistributedDataParallel,
    "fully_shard": lambda model: fully_shard(model, mesh=init_device_mesh("cpu", (2,))),
}

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def model_for(schema):
    return attach(R.Classifier(schema), schema)


def other_schema(**options):
    schema = Schema(text=Field("words", **options), label=LabelField())
    schema.build_vocab(R.rows)
    return schema


def unwrapped(model):
    return model.module if isinstance(model, DistributedDataParallel) else model


def weights(model):
    state = get_model_state_dict(model, options=WHOLE)
    return {key: value.tolist() for key, value in state.items() if value.is_floating_point()}


def train_sharded_on_whole_batches():
    """The rows that a sharded model was trained on, with a `Batch` as its argument."""
    indices = []

    class OnBatches(R.Classifier):
        def forward(self, batch):
            return super().forward(batch["text"].ids, batch["text"].mask) * batch["weight"]

    model = fully_shard(OnBatches(R.schema), mesh=init_device_mesh("cpu", (2,)))
    for batch in Loader(R.rows, R.schema, batch_size=16):
        batch["weight"] = weight = torch.ones(1, requires_grad=True)
        model(batch).sum().backward()
        assert weight.grad is not None
        indices += batch.indices
    return indices


def round_trips_on_a_rank():
    found = {"indices": train_sharded_on_whole_batches()}
    for name, wrap in WRAPS.items():
        saved = wrap(model_for(R.schema))
        R.save(saved, name)
        schema = R.load_schema(name)
        loaded, given = wrap(model_for(schema)), wrap(model_for(schema))
        before = weights(loaded)
        R.load_weights(unwrapped(loaded), name)
        whole = get_model_state_dict(saved, options=WHOLE)
        own = {R.KEY: unwrapped(given).state_dict()[R.KEY]}
        broadcast = StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
        set_model_state_dict(
            unwrapped(given), own if torch.distributed.get_rank() else whole, options=broadcast
        )
        found[name] = [schema.fingerprint, before, weights(saved), weights(loaded), weights(given)]
    return found


def test_two_ranks_round_trip_the_schema_and_the_weights(tmp_path):
    ranks = on_two_ranks(round_trips_on_a_rank, tmp_path)
    assert sorted(ranks[0]["indices"] + ranks[1]["indices"]) == list(range(len(R.rows)))
    for rank in ranks:
        for name in WRAPS:
            fingerprint, before, saved, loaded, broadcast = rank[name]
            assert fingerprint == R.schema.fingerprint
            assert before != saved == loaded == broadcast


def test_a_model_whose_attached_state_has_another_size_is_loaded(tmp_path):
    saved, loaded = model_for(R.schema), model_for(other_schema(lower=True, max_length=123456789))
    R.save(saved, tmp_path)
    with pytest.raises(dcp.CheckpointException, match="Size mismatch"):
        dcp.load(loaded.state_dict(), checkpoint_id=tmp_path)
    R.load_weights(loaded, tmp_path)
    assert weights(loaded) == weights(saved)


def test_a_model_with_other_ids_is_refused(tmp_path):
    R.save(model_for(R.schema), tmp_path)
    with pytest.raises(StateError, match="other preprocessing"):
        R.load_weights(model_for(other_schema()), tmp_path)


def test_an_attached_model_inside_another_round_trips_with_its_optimizer(tmp_path):
    saved, loaded = (torch.nn.Sequential(model_for(R.schema)) for _ in range(2))
    optimizers = [torch.optim.Adam(model.parameters()) for model in (saved, loaded)]
    dcp.save(
        dict(zip("mo", get_state_dict(saved, optimizers[0]), strict=True)), checkpoint_id=tmp_path
    )
    state = dict(zip("mo", get_state_dict(loaded, optimizers[1]), strict=True))
    dcp.load(state, checkpoint_id=tmp_path)
    set_state_dict(loaded, optimizers[1], model_state_dict=state["m"], optim_state_dict=state["o"])
    assert weights(loaded) == weights(saved)
    assert Schema.from_state_dict(state).fingerprint == R.schema.fingerprint


def test_a_compiled_model_is_saved_and_is_loaded_before_it_is_wrapped(tmp_path):
    saved, loaded = torch.compile(model_for(R.schema), backend="eager"), model_for(R.schema)
    R.save(saved, tmp_path)
    with pytest.raises(RuntimeError, match="Missing key.*textfields_state"):
        R.load_weights(saved, tmp_path)
    R.load_weights(loaded, tmp_path)
    assert weights(loaded) == weights(saved)
