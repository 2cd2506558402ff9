"""What a release saved opens today, and gives the same fingerprints, ids, rows and batch orders."""

import contextlib
import json
import os
import pickle
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import ConcatDataset

import textfields.chat  # noqa: F401  (registers ChatField)
from textfields._arrays.ragged import to_lists
from textfields._schema.user_data import as_encoded

from . import cases
from .cases import BY_FORMAT
from .write import ask, load, make, save

RELEASES = {"3b0d274": 1, "6c15cd0": 2}  # each one's format
LATEST = max(RELEASES, key=RELEASES.get)
SAVED = [(release, name) for release, format in RELEASES.items() for name in BY_FORMAT[format]]
# What these learn depends on the version of sentencepiece.
TRAINED = {"SubwordField", "SubwordField-options", "PaddedPair"}
# Their epochs are now equally long, or their lists keep to the budget. What was saved still finishes
# its epoch in the old order.
REORDERED = {
    name + end for name in ("BucketSampler-options", "Loader-lists") for end in ("", "-state")
}


@pytest.fixture(scope="session")
def extracted(tmp_path_factory):
    """For each release, the folder of its files and their records."""
    found = {}
    for release in RELEASES:
        folder = tmp_path_factory.mktemp(release)
        with tarfile.open(Path(__file__).parent / f"{release}.tar.xz") as tar:
            tar.extractall(folder, filter="data")
        found[release] = folder, json.loads((folder / "records.json").read_text("utf-8"))
    return found


@pytest.fixture
def record(extracted, release, name, tmp_path, monkeypatch):
    """A case's record. Its files, and those that all cases share, are in the working directory."""
    if os.name == "nt" and name.lower() == "own-field":
        pytest.skip("the files of own-field and own-Field have the same names on Windows")
    folder, records = extracted[release]
    others = {
        f"{other}.{route}"
        for other in records.keys() - {name}
        for route in records[other]["routes"]
    }
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "files", ignore=lambda *_: others))
    return records[name]


@contextlib.contextmanager
def skip_without_tokenizers():
    """The tests on Windows lack that library."""
    try:
        yield
    except ImportError:
        pytest.importorskip("tokenizers")
        raise


def check_opens(name, record):
    for route in record["routes"]:
        thing = load(name, route, record["class"])
        assert record["class"] in (None, *(cls.__name__ for cls in type(thing).__mro__)), route
        gives, gave = ask(name, thing), record["gives"]
        assert gives == gave or (name in REORDERED and gives[:2] == gave[:2]), route


@pytest.mark.parametrize(("release", "name"), SAVED)
@skip_without_tokenizers()
def test_it_opens_and_is_made_alike_today(release, name, record):
    check_opens(name, record)
    if name in TRAINED:
        return
    if name in REORDERED:
        check_opens(name, save(name, make(name)))
    elif release == LATEST:  # so that the next release can write its files too
        today = save(name, make(name))
        check_opens(name, today)
        assert today["gives"] == record["gives"]
    else:
        assert ask(name, make(name)) == record["gives"]


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", ["CachedRows", "CachedRows-large"])
def test_a_pickled_cache_opens_after_the_script_has_cached_its_rows_again(name, record):
    make(name)
    check_opens(name, record)


@pytest.mark.parametrize("kind", ["pairs", "chats", "answers", "lists"])
@skip_without_tokenizers()
def test_an_old_cache_gets_its_sides_beside_a_new_one_and_in_a_worker(
    kind, extracted, monkeypatch, tmp_path
):
    monkeypatch.chdir(shutil.copytree(extracted["6c15cd0"][0], tmp_path / "files"))
    schema, name = getattr(cases, kind)(), f"CachedRows-{kind}-temporary"
    old, new, encoder = load(name, "pickle", None), make(name), schema._encoder()
    rows = as_encoded(ConcatDataset([old, new]), encoder)
    rows.check(encoder)
    both = pickle.loads(pickle.dumps(rows)).take(range(len(rows)), encoder.outputs)
    assert any(ragged.sides for ragged in both.outputs.values())
    first, second = (both.take(half).outputs for half in np.split(np.arange(len(rows)), 2))
    assert {n: listed(r) for n, r in first.items()} == {n: listed(r) for n, r in second.items()}


def listed(ragged):
    return [to_lists(column) for column in (ragged, *map(ragged.sides.get, sorted(ragged.sides)))]
