"""The programs in checkpoints_example/, run as their users run them."""

import os
import random
import re
import runpy
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import ROOT, command, environment, python

from textfields import Schema

EXAMPLES = ROOT / "checkpoints_example"
SETTINGS = {"OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "error"}

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def example(name, *arguments):
    """The lines that a program prints in a new process."""
    return python(EXAMPLES / name, *arguments, **SETTINGS).splitlines()


@pytest.fixture
def here(monkeypatch, capsys):
    """Like `example`, in this process, which is quicker where a new one would prove nothing."""
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.random.fork_rng():
        yield run
    torch.set_num_threads(threads)


def accuracy(lines):
    return float(re.fullmatch(r"test accuracy: (\d\.\d{4})", lines[-1])[1])


@pytest.mark.slow
def test_demo_needs_no_data():
    """It runs the lines of `make demo`, which README.md gives first."""
    assert "make demo" in (ROOT / "README.md").read_text("utf-8")
    recipe = re.search(r"^demo:.*\n((?:\t.*\n)+)", (ROOT / "Makefile").read_text(), re.M)[1]
    train, predict = (shlex.split(line)[1:] for line in recipe.replace("\\\n", "").splitlines())
    lines = example(ROOT / train[0], *train[1:])
    assert accuracy(lines) > 0.7
    assert 1000 < int(lines[0].split()[0]) < 3000
    assert example(ROOT / predict[0], *predict[1:]) == ["asyncio", "email"]


def test_classifier_on_a_file(here):
    Path("all.csv").write_text("Query,Topic\n" + "lost card,card\nbank transfer,transfer\n" * 50)
    columns = ["--text-column", "Query", "--label-column", "Topic"]
    assert accuracy(here("train.py", "--train", "all.csv", *columns, "--out", "a/b")) == 1
    # Only the example's own step finds known words in these.
    labels = here("predict.py", "--checkpoint", "a/b", "lostCard", "bank_transfer", "myCard")
    assert labels == ["card", "transfer", "card"]
    alone, attached = Schema.load("a/b/schema.safetensors"), Schema.load("a/b/model.safetensors")
    assert alone.fingerprint == attached.fingerprint


def test_classifier_on_banking77(data, here):
    files = ["--train", data / "banking77/train.csv", "--test", data / "banking77/test.csv"]
    assert accuracy(here("train.py", *files, "--label-column", "category")) >= 0.89


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("train.py --train absent.csv", "absent.csv"),
        ("train.py --train good.csv --test absent.csv", "absent.csv"),
        ("train.py --train good.csv --text-column body", "body"),
        ("train.py --train good.csv --label-column topic", "topic"),
        ("train.py --train good.csv --test renamed.csv", "renamed.csv"),
        ("train.py --train good.csv --test unseen.csv", "maybe"),
        ("train.py --train good.csv --test empty.csv", "empty.csv"),
        ("train.py --train good.csv --out good.csv", "good.csv"),
        ("predict.py --checkpoint absent Hello", "absent"),
        ("bag.py --train good.csv --test good.csv --label-column topic", "topic"),
        ("tagger.py train --train good.csv --test good.csv", "good.csv"),
        ("translator.py train --src good.csv --trg unseen.csv", "unseen.csv"),
        ("translator.py translate --checkpoint absent Hallo", "absent"),
    ],
)
def test_bad_input_ends_in_one_line_before_training(here, capsys, line, named):
    Path("good.csv").write_text("text,label\n" + "fine,yes\ndull,no\n" * 10)
    Path("renamed.csv").write_text("text,category\nfine,yes\n")
    Path("unseen.csv").write_text("text,label\nfine,maybe\n")
    Path("empty.csv").write_text("text,label\n")
    with pytest.raises(SystemExit) as stop:
        here(*line.split())
    assert re.fullmatch(f"error: .*{re.escape(named)}.*", stop.value.code)
    assert "epoch" not in capsys.readouterr().out


def test_bag_knows_unseen_words_by_their_pieces(here):
    Path("train.csv").write_text("text,label\n" + "payment,pay\ntransfer,send\n" * 20)
    Path("test.csv").write_text("text,label\npayments,pay\ntransferred,send\nrepayment,pay\n")
    assert accuracy(here("bag.py", "--train", "train.csv", "--test", "test.csv")) == 1


def write_conllu(path, count, chance):
    """Sentences of made-up words in any order, whose tags only their spelling tells."""
    with open(path, "w") as file:
        for _ in range(count):
            for number in range(1, chance.randint(3, 8)):
                stem = "".join(chance.choices("abkmorstuz", k=5))
                kinds = [(stem + "ing", "VERB"), (stem + "ly", "ADV"), (stem.title(), "PROPN")]
                form, upos = chance.choice([*kinds, (".", "PUNCT")])
                print(number, form, "_", upos, *"______", sep="\t", file=file)
            print(file=file)


def test_tagger(here):
    chance = random.Random(0)
    write_conllu("train.conllu", 200, chance)
    write_conllu("test.conllu", 40, chance)
    files = ["--train", "train.conllu", "--test", "test.conllu"]
    assert accuracy(here("tagger.py", "train", *files, "--epochs", 5)) > 0.95
    texts = ["Kuzor borating sumarly.", "." * 201]
    assert example("tagger.py", "tag", "--checkpoint", "checkpoint", *texts) == [
        "Kuzor/PROPN borating/VERB sumarly/ADV ./PUNCT",
        "./PUNCT " * 200 + "./_",
    ]


@pytest.mark.slow
def test_translator_killed_mid_epoch_ends_as_an_unbroken_run(here):
    chance = random.Random(0)
    english = {"hund": "dog", "katze": "cat", "rot": "red", "blau": "blue", "und": "and"}
    sentences = [chance.choices(list(english), k=chance.randint(1, 2)) for _ in range(2000)]
    Path("de").write_text("".join(" ".join(words) + "\n" for words in sentences))
    Path("en").write_text("".join(" ".join(map(english.get, words)) + "\n" for words in sentences))
    train = ["train", "--src", "de", "--trg", "en", "--vocab-size", "30", "--width", "32"]
    train += ["--layers", "1", "--max-tokens", "128", "--epochs", "4", "--save-every", "10"]

    unbroken = example("translator.py", *train, "--out", "unbroken")
    epoch_ends = [int(line.split()[-1]) for line in unbroken if line.startswith("epoch")]

    with subprocess.Popen(
        command(EXAMPLES / "translator.py", *train),
        env=environment(**SETTINGS),
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that its workers die with it
    ) as process:
        try:
            next(line for line in process.stdout if line.startswith("epoch 1 ended"))
            next(process.stdout)  # the first save of the second epoch
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL

    resumed = example("translator.py", *train)
    step = int(re.fullmatch(r"resuming after step (\d+)", resumed[0])[1])
    assert epoch_ends[0] < step < epoch_ends[-1] and step not in epoch_ends
    assert resumed[1:] == unbroken[-len(resumed[1:]) :]
    ours, theirs = (
        torch.load(f"{run}/translator.pt")["model"] for run in ("checkpoint", "unbroken")
    )
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)

    # Training ran in other processes, so this one has only the file to go by.
    lines = here("translator.py", "translate", "--checkpoint", "checkpoint", "rot hund", "katze")
    assert lines == ["red dog", "cat"]
