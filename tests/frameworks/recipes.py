"""Running the recipes of docs/, in this process or on two ranks."""

import importlib
import ipaddress
import json
import re
import subprocess
import sys
import warnings
from pathlib import Path

import psutil
import torch.distributed as dist
from helpers import ROOT, command, environment


def blocks(page, heading):
    """The code under a heading of a page."""
    sections = re.split(r"^#+ ", (ROOT / "docs" / page).read_text(), flags=re.M)
    (section,) = [section for section in sections if section.startswith(heading + "\n")]
    return re.findall(r"^```py\n(.*?)^```", section, flags=re.M | re.S)


class Recipe:
    """The names that the shared block of docs/frameworks.md defines, and then those of `code`."""

    def __init__(self, *code):
        self.run(*blocks("frameworks.md", "Frameworks"), *code)

    def run(self, *code):
        """Run blocks with warnings as errors, but for those of the frameworks about themselves."""
        with warnings.catch_warnings(action="error"):
            warnings.filterwarnings("ignore", module="lightning")
            warnings.filterwarnings(
                "ignore", ".*(LeafSpec|set_vital|torch.distributed is disabled)"
            )
            for block in code:
                exec(block, vars(self))

    def numbers(self, batch):
        """A batch's rows, each known by its first word."""
        itos = self.schema["text"].vocab.itos
        return [int(itos[first].removeprefix("film")) for first in batch["text"].ids[:, 0].tolist()]


def check_epochs(first, second, rows):
    """Two ranks' batches, by epoch: each row once but for the last round's filling, in new orders."""
    assert len(first) == len(second) > 1
    for own, other in zip(first, second, strict=True):
        assert len(own) == len(other)
        dealt = [batch for pair in zip(own, other, strict=True) for batch in pair]
        if dealt[-1] == dealt[0]:
            dealt.pop()
        assert sorted(row for batch in dealt for row in batch) == list(range(rows))
    assert len({str(epoch) for epoch in first}) == len(first)


def on_two_ranks(function, folder):
    """What `function()` returns on each of two gloo ranks, which work in `folder`."""
    logs = [folder / f"rank{rank}.log" for rank in (0, 1)]
    ranks = []
    try:
        for rank, log in enumerate(logs):
            launched = dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank))
            launched |= dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], "2")
            with log.open("w") as file:
                ranks.append(
                    subprocess.Popen(
                        command(__file__, function.__module__, function.__name__, rank),
                        cwd=folder,
                        env=environment(
                            PYTHONPATH=f"{ROOT}:{ROOT / 'tests'}",
                            MASTER_ADDR="127.0.0.1",
                            MASTER_PORT="29500",  # never opened: the ranks meet in a file
                            OMP_NUM_THREADS="1",
                            **launched,
                        ),
                        stdout=file,
                        stderr=file,
                    )
                )
        codes = [rank.wait(timeout=300) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert codes == [0, 0], "\n".join(log.read_text()[-4000:] for log in logs)
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)]


def _check_loopback():
    listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert all(ipaddress.ip_address(address).is_loopback for address in listening), listening


def _be_a_rank(module, function, rank):
    meeting = Path("meeting").resolve().as_uri()
    dist.init_process_group("gloo", init_method=meeting, rank=int(rank), world_size=2)
    _check_loopback()
    result = getattr(importlib.import_module(module), function)()
    _check_loopback()
    Path(f"rank{rank}.json").write_text(json.dumps(result))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    _be_a_rank(*sys.argv[1:])
