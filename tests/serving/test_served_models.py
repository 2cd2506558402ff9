"""The programs of docs/serving.md as printed, and the example's classifier in node."""

import csv
import json
import re
import shutil
import subprocess
import sys
import warnings
from importlib.metadata import version

import pytest
import torch
from helpers import ROOT, python

EXAMPLES = ROOT / "checkpoints_example"
PAGE = (ROOT / "docs/serving.md").read_text("utf-8")
GUIDE = re.findall(
    r"^```python\n(.*?)^```", (ROOT / "docs/guide.md").read_text("utf-8"), re.M | re.S
)
EXPORT, WITHOUT_TORCH, JAVASCRIPT, *_ = re.findall(r"^```(?:py|js)\n(.*?)^```", PAGE, re.M | re.S)
TEXTS = ["A fine film.", "Dull!", "", "FINE", "Ünseen, dull", "fine " * 99, "dull <pad> film!"]
ASK = """
import importlib.util, json, sys, textfields
assert importlib.util.find_spec("torch") is None and textfields.__file__.startswith(sys.prefix)
print(json.dumps(predict(json.load(sys.stdin))))
"""


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder that the guide and the export ran in, and the labels that torch gives."""
    folder, names = tmp_path_factory.mktemp("served"), {}
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="error"):
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # torch's own
        patch.chdir(folder)
        torch.manual_seed(0)
        exec("".join([*GUIDE, EXPORT]), names)
    return folder, names["predict"](TEXTS)


def test_with_torch(trained):
    assert trained[1][:2] == ["good", "bad"]


def test_without_torch(trained, tmp_path):
    source, bare = tmp_path / "source", tmp_path / "venv/bin/python"
    shutil.copytree(
        ROOT / "textfields", source / "textfields", ignore=shutil.ignore_patterns("*.so")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    wanted = [f"{name}=={version(name)}" for name in ("numpy", "safetensors", "onnxruntime")]
    install = ["install", "-q", "--no-deps", "--no-compile", source, *wanted]
    run(sys.executable, "-I", "-m", "pip", "--python", bare, *install)

    folder, expected = trained
    code = "import onnxruntime; onnxruntime.disable_telemetry_events()\n" + WITHOUT_TORCH + ASK
    code += f"schema['text'].export({str(tmp_path / 'web')!r})"  # with no tokenizers to check it
    assert json.loads(run(bare, "-I", "-c", code, input=json.dumps(TEXTS), cwd=folder)) == expected
    exported = [(at / "tokenizer.json").read_bytes() for at in (tmp_path / "web", folder / "out")]
    assert exported[0] == exported[1]


def test_in_javascript(trained):
    folder, expected = trained
    (folder / "node_modules").symlink_to(EXAMPLES / "node_modules")
    ask = f"for (const text of {json.dumps(TEXTS)}) console.log(await predict(text));"
    (folder / "serve.mjs").write_text(JAVASCRIPT + ask)
    assert run("node", "serve.mjs", cwd=folder).split() == expected


def test_the_example_predicts_the_same_in_node(data, tmp_path):
    files = ["--train", data / "banking77/test.csv", "--label-column", "category"]
    python(EXAMPLES / "train.py", *files, "--out", tmp_path)
    python(EXAMPLES / "to_onnx.py", "--checkpoint", tmp_path)
    with open(data / "banking77/train.csv", newline="", encoding="utf-8") as file:
        texts = [row["text"] for row in csv.DictReader(file)][::5]
    texts += ["", "lostCard", "top_up", "card " * 256 + "exchange rate " * 500]
    arguments = ["--checkpoint", tmp_path, "--", *texts]
    expected = python(EXAMPLES / "predict.py", *arguments).splitlines()
    assert len(set(expected)) > 70
    assert run("node", EXAMPLES / "predict.mjs", *arguments).splitlines() == expected
