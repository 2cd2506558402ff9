"""ONNX from an environment that has no torch, and threads."""

import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
import torch
from helpers import ROOT, plain
from recipes import Recipe, blocks

import textfields as tf

EXPORT, SERVE = blocks("saving.md", "ONNX")
ASK = """
import importlib.util, json, sys, textfields
assert importlib.util.find_spec("torch") is None and textfields.__file__.startswith(sys.prefix)
print(json.dumps([predict(texts) for texts in json.load(sys.stdin)]))
"""


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def python_without_torch(tmp_path):
    source, python = tmp_path / "source", tmp_path / "venv/bin/python"
    shutil.copytree(
        ROOT / "textfields", source / "textfields", ignore=shutil.ignore_patterns("*.so")
    )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    wanted = [f"{name}=={version(name)}" for name in ("numpy", "safetensors", "onnxruntime")]
    install = ["install", "-q", "--no-deps", "--no-compile", source, *wanted]
    run(sys.executable, "-I", "-m", "pip", "--python", python, *install)
    return python


def test_onnx_predicts_the_same_labels_without_torch(python_without_torch):
    recipe = Recipe()
    torch.manual_seed(0)
    schema = recipe.schema
    model = recipe.model = tf.attach(recipe.Classifier(schema), schema)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    for _ in range(40):
        optimizer.zero_grad()
        recipe.loss_of(model, schema.process(recipe.rows)).backward()
        optimizer.step()
    recipe.run(EXPORT)

    requests = [[row["text"] for row in recipe.rows], ["FINE!"], ["Ünseen, dull", "", "fine " * 99]]
    expected = [
        schema["label"].decode(model(text.ids, text.mask).argmax(-1))
        for text in map(schema["text"].process, requests)
    ]
    assert expected[0] == [row["label"] for row in recipe.rows]
    quiet = "import onnxruntime; onnxruntime.disable_telemetry_events()\n"
    served = run(python_without_torch, "-I", "-c", quiet + SERVE + ASK, input=json.dumps(requests))
    assert json.loads(served) == expected


FIELDS = {
    "words": lambda: tf.Field("words", lower=True, eos_token="</s>", max_length=20),
    "basic_english": lambda: tf.Field("basic_english"),
    "regex": lambda: tf.Field(tf.Step("regex", pattern=r"\w+")),
    "subwords": lambda: tf.SubwordField(vocab_size=320),
    "bag": lambda: tf.BagField("words"),
}


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.parametrize("kind", FIELDS)
def test_threads_share_a_field_from_its_first_use(kind, tmp_path, eager_switching):
    texts = [f"Word{n % 37} {chr(0x100 + 83 * n)}, É{n} " * (1 + n % 9) for n in range(320)]
    field, path = FIELDS[kind](), tmp_path / "field.safetensors"
    field.build_vocab(texts[::2])
    field.save(path)
    shares, start = [texts[n::8] for n in range(8)], threading.Barrier(8)

    def serve(field, texts):
        batch = field.process(texts, return_tensors="np")
        if kind == "bag":
            return plain(batch)
        singly = [(field.tokenize(text), field.numericalize(text)) for text in texts]
        return plain([batch, singly, field.decode(batch.ids)])

    def together(field, texts):
        start.wait()
        return serve(field, texts)

    with ThreadPoolExecutor(8) as pool:
        rounds = [list(pool.map(together, [tf.Field.load(path)] * 8, shares)) for _ in range(10)]
    assert rounds == [[serve(field, share) for share in shares]] * 10
