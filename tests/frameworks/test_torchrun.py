"""torchrun keeps its store when it restarts the ranks."""

import json
import textwrap

from helpers import script

# torchrun's store would listen on every interface. It shares one that is on its port already.
TORCHRUN = """
    import socket
    import psutil
    from torch.distributed import TCPStore, run

    socket.getfqdn = lambda *_: "localhost"
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore(
        "127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
    )
    run.main(
        "--nproc-per-node=2 --max-restarts=2 --master-addr=127.0.0.1 --local-addr=127.0.0.1 "
        f"--master-port={port} --log-dir=logs rank.py".split()
    )
    listening = {c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN"}
    assert listening == {"127.0.0.1"}, listening
"""
RANK = """
    import datetime, json, os, pathlib, sys, time, warnings
    import torch.distributed as dist
    import torch.testing._internal.distributed.fake_pg
    import textfields as tf

    warnings.simplefilter("error", UserWarning)
    rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    store, _, _ = next(dist.rendezvous("env://", timeout=datetime.timedelta(seconds=60)))
    # This backend connects to nothing. gloo would read its own stale addresses from the store.
    dist.init_process_group("fake", store=store, rank=rank, world_size=2)

    def read(data, **options):
        loader = tf.Loader(data, tf.RawField(), batch_size=4, **options)
        return [n for batch in loader for n in batch]

    if attempt < 2:  # each rank in turn begins a pass, and the other fails before it does
        begun = pathlib.Path(f"begun{attempt}")
        if rank == attempt:
            read(lambda: range(100 + rank, 140), rank=rank, world_size=2)
            begun.touch()
            read(range(7))
        while not begun.exists():
            time.sleep(0.05)
        time.sleep(0.5)
        sys.exit(1)
    seen = [read(lambda: range(40), rank=rank, world_size=2)]
    os.environ["TORCHELASTIC_RESTART_COUNT"] = str(rank)  # it can differ among nodes
    seen += [read(range(40), shuffle=True), read(lambda: range(40))]
    try:
        seen.append(len(read(lambda: range(rank, 80, 2))))
    except tf.DataError:
        seen.append("refused")
    pathlib.Path(f"rank{rank}.json").write_text(json.dumps(seen))
"""


def test_the_attempt_after_a_restart_works(tmp_path):
    (tmp_path / "rank.py").write_text(textwrap.dedent(RANK))
    script(tmp_path, TORCHRUN)
    first, second = (json.loads((tmp_path / f"rank{n}.json").read_text()) for n in (0, 1))
    for own, other in zip(first[:3], second[:3], strict=True):
        assert sorted(own + other) == list(range(40))
    assert "refused" in (first[3], second[3])  # their streams are still compared
