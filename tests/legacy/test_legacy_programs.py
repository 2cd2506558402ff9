"""The same source runs under torchtext and under `python -m textfields.legacy`, with equal results."""

import json
import pickle
import sys

import pytest
import torch
from record_torchtext_018 import PROGRAMS as PROGRAMS_018
from record_torchtext_018 import RECORDING, USE_MIRROR
from small_corpora import FOLDERS_06, HERE, make_archives, place_archives, run_python, serve

from textfields import UsageError, legacy

RUN_ALL = HERE / "programs/run_all.py"
RUNNER = ["-m", "textfields.legacy", "--torchtext"]
PROGRAMS_06 = [
    *("imdb_sentiment", "multi30k_translation", "udpos_tagging", "wikitext2_language_model"),
    *("corpora_06", "saved_by_06"),
]


@pytest.mark.slow
def test_programs_for_06_agree_with_torchtext(tmp_path):
    make = pytest.importorskip("torchtext").data.Field
    fields = [make(), make(tokenize="basic_english", dtype=torch.int32), make(sequential=False)]
    for field in fields:
        field.build_vocab([field.preprocess("a film,"), field.preprocess("a")])
    (tmp_path / "fields.pkl").write_bytes(pickle.dumps(fields))
    place_archives(tmp_path / ".data", FOLDERS_06)
    ours = run_python(*RUNNER, "0.6", RUN_ALL, *PROGRAMS_06, folder=tmp_path)
    theirs = run_python(RUN_ALL, *PROGRAMS_06, folder=tmp_path)  # on the files that ours unpacked
    for name in PROGRAMS_06:
        for key, value in theirs[name].items():
            assert value and ours[name][key] == value, (name, key)


@pytest.mark.slow
def test_programs_for_018_agree_with_its_recording(tmp_path):
    """The corpora come from a mirror on loopback, named as programs do: by setting URL and MD5."""
    (tmp_path / "mirror.py").write_text(USE_MIRROR)
    with serve(make_archives()) as server:
        arguments = ["mirror.py", server.url, RUN_ALL, *PROGRAMS_018]
        ours = run_python(*RUNNER, "0.18", *arguments, folder=tmp_path)
    theirs = json.loads(RECORDING.read_text())
    for name in PROGRAMS_018:
        for key, value in theirs[name].items():
            assert value and ours[name][key] == value, (name, key)


SCRIPT = """
import json, sys
import torch
from torchtext.datasets import DATASETS
from torchtext.data.utils import get_tokenizer
import torchtext.transforms as T
from torchtext.vocab import vocab

def describe(row):
    import torchtext
    return [torchtext.__version__, get_tokenizer(None)(row)]

def get_error(call):
    try:
        call()
    except Exception as error:
        return str(error)

if __name__ == "__main__":
    from textfields.legacy import install
    install("0.18")
    lines = DATASETS["PennTreebank"](root="old", split="test")
    loader = torch.utils.data.DataLoader(
        lines, None, collate_fn=describe, num_workers=1, multiprocessing_context="spawn"
    )
    print(json.dumps({
        "argv": sys.argv,
        "worker": list(loader),
        "rows": {name: [list(rows) for rows in load("old")] for name, load in DATASETS.items()},
        "errors": [
            get_error(lambda: install("0.6")),
            get_error(lambda: T.ToTensor()),
            get_error(lambda: torch.jit.script(vocab({"a": 1}))),
            get_error(lambda: DATASETS["IMDB"]("old", "valid")),
            get_error(lambda: DATASETS["Multi30k"]("old", language_pair=("de", "fr"))),
        ],
    }))
"""


def test_the_runner_with_a_spawned_worker_and_the_files_that_018_left(tmp_path):
    recorded = json.loads(RECORDING.read_text())
    for name, text in recorded["layout"].items():
        (path := tmp_path / "old" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    (tmp_path / "script.py").write_text(SCRIPT)
    arguments = ["--torchtext", "x", "-h", "--", "y"]
    found = run_python(*RUNNER, "0.18", "script.py", *arguments, folder=tmp_path)
    rows = recorded["corpora_018"]
    assert found["argv"][1:] == arguments
    assert found["rows"] == {name: rows[name] for name in found["rows"]} and len(found["rows"]) == 7
    assert found["worker"] == [["0.18.0", line.split()] for line in rows["PennTreebank"][2]]
    advice = [
        "already imported",
        "leaves out ToTensor",
        "TorchScript",
        "split must",
        "('de', 'en')",
    ]
    for error, expected in zip(found["errors"], advice, strict=True):
        assert expected in error


def test_install_refuses_beside_another_torchtext():
    real, path = pytest.importorskip("torchtext"), list(sys.path)
    with pytest.raises(UsageError, match="Another torchtext is already imported"):
        legacy.install("0.6")
    with pytest.raises(UsageError, match="version must be one of"):
        legacy.install("0.9")
    assert sys.modules["torchtext"] is real and sys.path == path
