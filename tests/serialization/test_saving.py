import argparse
import hashlib
import json
import os
import random
import resource
import signal
import stat
import time
import unicodedata
from pathlib import Path

import numpy as np
import own
import pytest
import safetensors.torch
import torch
from helpers import built, plain, script

import textfields as tf
from textfields import Field, LabelField, Schema, StateError, TextFieldsError, Vectors

SUFFIXES = [".pt", ".safetensors"]


def sample():
    return built(Field(min_width=3), "a b b é", vectors=Vectors(["a"], [[1, 2]]))


def outputs(field):
    return plain(
        [field.process(["a é z"]), field.vectors.matrix, dict(field.vocab.counts), repr(field)]
    )


def edited(state, change):
    """A state dict with another spec and a right checksum."""
    spec = json.loads(bytes(state["textfields.spec"]))
    change(spec)
    content = json.dumps(spec).encode()
    parts = {"textfields.spec": content, "textfields.checksum": hashlib.sha256(content).digest()}
    return state | {
        key: torch.tensor(list(value), dtype=torch.uint8) for key, value in parts.items()
    }


def test_files_hold_exactly_the_state_dict(tmp_path):
    field = sample()
    field.save(tmp_path / "f.pt")
    field.save(tmp_path / "f.safetensors")
    for found in (
        torch.load(tmp_path / "f.pt"),
        safetensors.torch.load_file(tmp_path / "f.safetensors"),
    ):
        assert plain(found) == plain(field.state_dict())
    safetensors.torch.save_file(field.state_dict(), tmp_path / "theirs")
    assert outputs(Field.load(tmp_path / "theirs")) == outputs(field)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_same_object_gives_the_same_bytes_and_loading_goes_by_content(tmp_path, suffix):
    a, b = tmp_path / f"a{suffix}", tmp_path / "new folder" / f"b{suffix}"
    sample().save(a)
    Field.load(a).save(b)
    assert a.read_bytes() == b.read_bytes()
    for other in SUFFIXES:
        b = b.rename(b.with_suffix(other))
        assert outputs(Field.load(b)) == outputs(sample())


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.slow
def test_damage_raises_or_changes_nothing(tmp_path, suffix):
    path = tmp_path / f"f{suffix}"
    sample().save(path)
    whole, expected, chance, refused = path.read_bytes(), outputs(sample()), random.Random(0), 0
    versions = [whole[:size] for size in range(0, len(whole), 7)]
    for place, byte in enumerate(whole):
        versions.append(
            whole[:place] + bytes([byte ^ chance.randrange(1, 256)]) + whole[place + 1 :]
        )
    for content in versions:
        path.write_bytes(content)
        try:
            assert outputs(Field.load(path)) == expected
        except TextFieldsError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > len(versions) / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda spec: spec.update(format=99), "format 99.*Upgrade"),
        (lambda spec: spec.update(extra=1), "unknown keys.*'extra'"),
        (lambda spec: spec["object"]["options"].update(extra=1), "unknown keys.*'extra'"),
        (lambda spec: spec["object"]["parts"]["vocab"]["data"].update(extra=1), "unknown keys"),
        (lambda spec: spec["object"]["options"].update(min_width="wide"), "damaged"),
        (lambda spec: spec["object"].update(kind="words"), "damaged"),
        (lambda spec: spec["object"].pop("probes"), "damaged"),
    ],
)
def test_a_spec_that_is_not_understood(change, message):
    with pytest.raises(StateError, match=message):
        Field.from_state_dict(edited(sample().state_dict(), change))


def test_an_unknown_tensor():
    with pytest.raises(StateError, match="unknown keys.*'extra'"):
        Field.from_state_dict(sample().state_dict() | {"extra": torch.zeros(1)})


def test_defaults_are_left_out_of_the_spec():
    spec = json.loads(bytes(sample().state_dict()["textfields.spec"]))
    assert (spec["format"], spec["object"]["options"]) == (3, {"min_width": 3})


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_files_that_are_not_ours(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("text").write_text("version https://git-lfs")
    torch.save(torch.nn.Linear(1, 1).state_dict(), "weights")
    torch.save(
        {"args": argparse.Namespace(), "x": Payload(), "field": sample().state_dict()}, "unsafe"
    )
    Schema(text=sample()).save("schema")
    sample().vocab.save("vocab")
    for name, message in [
        ("text", "neither a safetensors file nor a torch file"),
        ("weights", r"'weight'.*attach\(model, schema\)"),
        ("unsafe", "only unsafe unpickling.*from_state_dict"),
        ("schema", r"Use Schema\.load"),
        ("vocab", r"Use Vocab\.load"),
        (".", "folder"),
    ]:
        with pytest.raises(StateError, match=message):
            Field.load(name)
    assert not Path("ran").exists()


def test_field_load_gives_whichever_kind_is_there(tmp_path):
    LabelField(["a"]).save(tmp_path / "f.pt")
    assert Field.load(tmp_path / "f.pt").classes == ("a",)


def test_several_in_one_checkpoint(tmp_path):
    torch.save({"src": sample().state_dict(), "trg": [built(Field(), "x")]}, tmp_path / "c.pt")
    with pytest.raises(StateError, match="key=.*'src', 'trg.0'"):
        Field.load(tmp_path / "c.pt")
    assert "x" in Field.load(tmp_path / "c.pt", key="trg.0").vocab


def test_load_state_dict_and_leaving_vectors_out():
    field = Field("chars")
    field.load_state_dict(sample().state_dict())
    assert outputs(field) == outputs(sample())
    assert Field.from_state_dict(field.state_dict(vectors=False)).vectors is None
    with pytest.raises(StateError, match="not a LabelField"):
        LabelField().load_state_dict(field.state_dict())


def in_child(work):
    if (pid := os.fork()) == 0:
        try:
            work()
        finally:
            os._exit(0)
    return pid


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_save_that_fails_leaves_the_old_file(tmp_path, suffix):
    path = tmp_path / f"f{suffix}"
    sample().save(path)
    old = path.read_bytes()

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        built(Field(), "other").save(path)

    os.waitpid(in_child(fill_the_disk), 0)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (old, [path.name])


@pytest.mark.parametrize("job", ["pt", "safetensors", "cache"])
@pytest.mark.slow
def test_a_killed_writer_leaves_the_old_file_or_the_new(tmp_path, job):
    path, chance = tmp_path / f"f.{job}", random.Random(0)
    rows = [{"text": f"{n} {n + 1} {n + 2}"} for n in range(2000)]
    schemas = [built(Schema(text=Field(eos_token=eos)), *rows) for eos in "ab"]

    def write(schema):
        schema.cache(rows, path) if job == "cache" else schema.save(path)

    def write_for_ever():
        for turn in range(10_000):
            write(schemas[turn % 2])

    whole = [write(schema) or path.read_bytes() for schema in schemas]
    seen = set()
    for _ in range(int(os.environ.get("TEXTFIELDS_TEST_KILLS", 20))):
        pid = in_child(write_for_ever)
        time.sleep(chance.uniform(0.005, 0.08))
        os.kill(pid, signal.SIGKILL)
        assert os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        seen.add(path.read_bytes())
    assert seen <= set(whole)


def test_the_umask_holds_and_a_private_file_stays_private(tmp_path):
    path = tmp_path / "f.safetensors"
    (tmp_path / "plain").touch()
    sample().save(path)
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o600)
    sample().save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_fingerprint_is_over_meaning_alone():
    field = sample()
    same = [
        field.replace(max_length=9, dtype="int32", padding_side="left", on_unknown="drop"),
        built(Field(), "b b b a a é"),
        Field(vocab=list(field.vocab)),
    ]
    other = [
        field.replace(lower=True),
        field.replace(tokenize="words"),
        field.replace(eos_token="a"),
    ]
    other += [built(Field(), "a a b é"), field.replace(hash_buckets=2)]
    assert {twin.fingerprint for twin in same} == {field.fingerprint}
    assert len({twin.fingerprint for twin in [field, *other]}) == 6


def test_a_fresh_process_gets_the_vocabulary_and_vectors(tmp_path):
    (tmp_path / "glove.txt").write_text("a 1 2\nc 3 4\n")
    field = built(
        Field(), "a a a b b c", vectors=tmp_path / "glove.txt", max_size=2, unk_init="normal"
    )
    field.save(tmp_path / "f.pt")
    built(Field(own.hashtags), "#a").save(tmp_path / "own.pt")
    (tmp_path / "glove.txt").unlink()
    code = """
        import json, textfields
        field = textfields.Field.load("f.pt")
        print(json.dumps([field.vocab.itos, field.embedding().weight.tolist()]))
        try:
            textfields.Field.load("own.pt")
        except textfields.StepError as error:
            print(error)
    """
    loaded, missing = script(tmp_path, code).splitlines()
    itos, weights = json.loads(loaded)
    assert (itos, weights) == (["<unk>", "<pad>", "a", "b"], field.vectors.matrix.tolist())
    assert weights[1:3] == [[0, 0], [1, 2]] and np.all(weights[3])
    assert "'tests.hashtags'" in missing and "module 'own'. Import" in missing


def test_a_view_saves_only_itself(tmp_path):
    matrix = np.arange(40_000, dtype=np.float32).reshape(200, 200)
    Vectors(["a", "b"], matrix[:2, ::100]).save(tmp_path / "v.pt")
    assert Vectors.load(tmp_path / "v.pt").matrix.tolist() == [[0, 100], [200, 300]]
    assert (tmp_path / "v.pt").stat().st_size < 10_000


def test_a_file_records_the_version_of_unicode():
    spec = json.loads(bytes(tf.Field().state_dict()["textfields.spec"]))
    assert spec["unicode"] == unicodedata.unidata_version


def test_a_wide_schema_is_restored_with_its_shared_fields():
    def make(owner):
        fields = [tf.NumberField() for _ in range(1000)]
        return tf.Schema({f"c{n}": fields[owner(n)] for n in range(1000)})

    saved = make(lambda n: n // 2).state_dict()
    make(lambda n: n // 2).load_state_dict(saved)
    with pytest.raises(tf.StateError, match="shared fields"):
        make(lambda n: n % 500).load_state_dict(saved)
