"""Today's code opens what a release saved, and makes and saves the same."""

import os
from pathlib import Path

import pytest

from . import cases, saving

# What a state may leave out. The defaults of `bucket` and `shuffle` vary, and are in the test.
STATE_DEFAULTS = {
    "batch_size": None,
    "max_tokens": None,
    "shuffle": False,
    "seed": 0,
    "noise": 0.05,
    "drop_last": False,
    "sort_by": None,
    "pool_size": 10_000,
    "steps_per_epoch": None,
    "repeat": False,
    "num_workers": 0,
    "world_size": 1,
}


@pytest.fixture(scope="session")
def saved(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    release.run("compat.saving", folder)
    return folder


@pytest.fixture(scope="session")
def records(saved):
    return saving.read_records(saved)


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cases.write_inputs()


@pytest.mark.parametrize("name", cases.CASES)
def test_it_opens(name, saved, records, monkeypatch):
    monkeypatch.chdir(saved)
    saving.check(name, records[name])


@pytest.mark.parametrize("name", cases.CASES)
def test_it_is_made_and_saved_alike(name, saved, records, inputs):
    old, new = records[name], saving.save(name)
    assert new == old | {"class": old["class"] or new["class"]}  # a class may become public
    for path in Path().iterdir():
        if path.suffix[1:] in (*saving.FILE_ROUTES, "cache"):
            assert path.read_bytes() == (saved / path).read_bytes(), path


@pytest.mark.parametrize("name", cases.STATES)
def test_a_state_has_the_same_entries_but_for_defaults(name, saved, monkeypatch):
    monkeypatch.chdir(saved)
    old, new = saving.load(name, "pickle", None), saving.make(name)
    assert new.items() <= old.items()
    defaults = [*STATE_DEFAULTS.items(), ("bucket", False), ("bucket", old["shuffle"])]
    if name.startswith("BucketSampler"):
        defaults += [("shuffle", True), ("bucket", True)]
    assert [key for key in old if key not in new and (key, old[key]) not in defaults] == []


def test_a_cache_is_reused(saved, monkeypatch):
    monkeypatch.chdir(saved)
    before = os.stat("csv.cache")
    saving.make("CachedRows")
    after = os.stat("csv.cache")
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
