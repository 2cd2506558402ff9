"""Real gloo ranks and a real Dask cluster, on loopback."""

import json
import subprocess
import textwrap

import pytest
from helpers import command, environment, script

RANK = """
    import functools, json, random, sys, warnings, torch, torch.distributed as dist
    import textfields as tf

    rank = int(sys.argv[1])
    rows = [{"text": f"w{n % 5} " * (1 + n % 9), "label": n % 2} for n in range(61)]
    schema = tf.Schema(text=tf.Field(), label=tf.LabelField())
    schema.build_vocab(rows)
    loader = tf.Loader(rows, schema, max_tokens=30, shuffle=True)
    dist.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(tf.attach(torch.nn.EmbeddingBag(7, 2), schema))
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    batches = []
    dist.all_gather_object = None  # under NCCL it would need torch.cuda.set_device
    for batch in loader:
        torch.nn.functional.cross_entropy(model(batch["text"].ids), batch["label"]).backward()
        optimizer.step()
        batches.append(batch.indices)
    schema["text"].extend_vocab(["new"] if rank else ["other"])
    try:
        complaint = len(list(tf.Loader(rows, schema, batch_size=4)))
    except tf.StateError as error:
        complaint = str(error)

    def outcome(data, **options):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            loader = tf.Loader(data, tf.RawField(), batch_size=4, **options)
            try:
                result = [value for _ in range(2) for batch in loader for value in batch]
            except tf.TextFieldsError as error:
                result = str(error)
        return result, [str(w.message) for w in caught if "steps_per_epoch" not in str(w.message)]

    random.seed(rank)
    shards = [functools.partial(range, n, n + 5) for n in range(0, 20, 5)]
    streams = {
        "sound": outcome(lambda: range(20)),
        "sound shards": outcome(shards, shuffle=True),
        "set": outcome({str(n) for n in range(20)}),
        "shuffled": outcome(lambda: random.sample(range(20), 20), shuffle=True),
        "given rank": outcome(lambda: random.sample(range(20), 20), rank=rank, world_size=2),
        "shards": outcome(shards[:: 1 - 2 * rank], shuffle=True),
        "own shards": outcome(shards[rank::2], shuffle=True),
        "more shards": outcome(shards[rank:], shuffle=True, rank=rank, world_size=2),
        "own shards, whole": outcome(shards[rank::2], shuffle=True, world_size=1),
        "own stream, whole": outcome(lambda: range(rank, 20, 2), world_size=1),
        "other paths": outcome([lambda s=s, path=rank: s() for s in shards]),
        "sharded twice": outcome(lambda: range(rank, 40, 2)),
    }
    print(json.dumps([streams, batches, model.module.weight.tolist(), loader.state_dict(), complaint]))
    dist.destroy_process_group()
"""


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("ranks")
    (tmp_path / "rank.py").write_text(textwrap.dedent(RANK))
    ranks = [
        subprocess.Popen(
            command(tmp_path / "rank.py", rank, tmp_path / "meeting"),
            env=environment(PYTHONHASHSEED="random"),
            stdout=subprocess.PIPE,
        )
        for rank in (0, 1)
    ]
    try:
        return [json.loads(rank.communicate(timeout=120)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


@pytest.mark.parametrize(
    "name",
    ["sound", "sound shards", "set", "own shards, whole", "own stream, whole", "other paths"],
)
def test_ranks_get_each_row_of_an_iterable_dataset_once_an_epoch(name, two_ranks):
    (first, warned), (second, also_warned) = (rank[0][name] for rank in two_ranks)
    assert sorted(map(int, first + second)) == sorted([*range(20)] * 2)
    assert warned == also_warned == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shuffled", "read the iterable dataset in different orders"),
        ("given rank", "differ among workers or ranks"),
        ("shards", "the same shards in different orders"),
    ],
)
def test_ranks_that_read_in_different_orders_raise(name, message, two_ranks):
    assert any(message in rank[0][name][0] for rank in two_ranks)


@pytest.mark.parametrize("name", ["own shards", "more shards", "sharded twice"])
def test_data_that_is_already_sharded_by_rank_is_refused(name, two_ranks):
    assert any("pass world_size=1" in rank[0][name][0] for rank in two_ranks)


def test_ddp_finishes_an_epoch_and_ranks_that_differ_are_told(two_ranks):
    first, second = (rank[1:] for rank in two_ranks)
    assert len(first[0]) == len(second[0]) and first[0] != second[0]
    assert {row for batch in first[0] + second[0] for row in batch} == set(range(61))
    assert first[1:] == second[1:]
    assert "The ranks differ: 'fingerprint'" in first[3]


DASK = """
    import importlib, os, pathlib
    from dask.distributed import Client, LocalCluster
    import textfields as tf

    if __name__ == "__main__":
        here, main = pathlib.Path.cwd(), os.getpid()

        @tf.register("script.mortal")
        def mortal(text):
            if text == "fatal" and os.getpid() != main and (here / "armed").exists():
                (here / "armed").unlink()
                os._exit(1)
            return text.split()

        lines = [f"{n % 977} {'word ' * 40}{n % 31},{n % 3}" for n in range(20_000)]
        lines[11_000] = "fatal,1"
        (here / "rows.csv").write_text("\\n".join(["text,label", *lines]))
        rows = tf.read_csv("rows.csv")

        def run(name, executor=None):
            schema = tf.Schema(text=tf.Field(mortal), label=tf.LabelField())
            for work in (schema.build_vocab, lambda rows, **o: schema.cache(rows, name + ".cache", **o)):
                (here / "armed").touch()
                work(rows, executor=executor)
                print(name, "lost a worker:", not (here / "armed").exists())
            schema.save(name + ".safetensors")

        run("serial")
        with LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False}, local_directory=str(here),
        ) as cluster, Client(cluster) as client:
            run("dask", client.get_executor())

            # Equal tasks, which Dask would give one shared result.
            (here / "a").write_text("x x y")
            (here / "b").write_text("y y z")
            repeated, counted = tf.read_lines(["a", "b", "a", "a"]), tf.Field()
            counted.build_vocab(repeated, executor=client.get_executor())
            print("counts", [counted.vocab.counts[token] for token in "xyz"])

            # The workers keep the module that they imported first. No probe shows the edit.
            for body in ("text", "text.replace('&amp;', '&')"):
                (here / "edited.py").write_text(
                    f"import textfields\\n@textfields.register('edited')\\n"
                    f"def step(text): return {body}.split()"
                )
                importlib.invalidate_caches()
                field = tf.Field(importlib.reload(importlib.import_module("edited")).step)
                try:
                    field.build_vocab(["a &amp; b"], executor=client.get_executor())
                    client.run(lambda: importlib.import_module("edited").__name__)
                except tf.StepError as error:
                    print(body, error)
"""


@pytest.mark.slow
def test_dask_gives_the_serial_result_or_an_error(tmp_path):
    printed = script(tmp_path, DASK)
    assert printed.count("dask lost a worker: True") == 2
    assert "counts [6, 5, 1]" in printed
    assert "'&') A worker has other code for 'edited' than" in printed
    assert printed.count("other code") == 1
    for suffix in (".cache", ".safetensors"):
        assert (tmp_path / f"dask{suffix}").read_bytes() == (
            tmp_path / f"serial{suffix}"
        ).read_bytes()
