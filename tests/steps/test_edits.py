"""An edited step or kind of field is refused by files, checkpoints, workers and caches alike."""

import importlib
import json
import linecache
import pickle
import re
import sys
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from helpers import script
from torch.utils.data import ConcatDataset

import textfields as tf
from textfields._steps import edits
from textfields._utils import registry, source
from textfields._utils.code import CodeSummary

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

MODULE = '''
import html, re
import numpy as np
from textfields import BaseField, Ragged, register
from tidying import tidy

MONEY = re.compile("[$£€]")
SLANG = {"gr8": "great", "thx": "thanks"}
LONGEST = 40
MEMO = {}

def neighbour():
    return 1

@register("shop.tokenize")
def tokenize(text):
    """Words, without the signs of money."""
    if text not in MEMO:  # tokenizing is slow
        words = MONEY.sub(" money ", html.unescape(tidy(text))).split()
        MEMO[text] = [SLANG.get(word, word)[:LONGEST] for word in words][:64]
    return MEMO[text]

@register("shop.Size", version=2)
class Size(BaseField):
    def __init__(self):
        super().__init__()

    def to_ragged(self, values):
        return Ragged.from_rows([[min(len(value), 500)] for value in values], np.int64)

    def from_ragged(self, ragged):
        return ragged.values
'''
HELPER = 'def tidy(text):\n    return text.replace("\\u200b", "")\n'
EDITS = {
    "pattern": ("[$£€]", "[$]"),
    "call": ("html.unescape(", "("),
    "table": ('"thanks"', '"thank"'),
    "constant": ("= 40", "= 41"),
    "literal": (":64", ":65"),
    "helper": ("200b", "200c"),
    "kind": ("500", "501"),
}
NON_EDITS = {
    "comment": ("is slow", "takes time\n\n"),
    "docstring": ("Words, without", "Tokens, but not"),
    "quotes": ('" money "', "' money '"),
    "formatting": ("SLANG.get(word, word)", "SLANG.get(\n word,\n word,\n)"),
    "neighbour": ("return 1", "return 2"),
    "moved": ("tidying", "cleaning"),
}
ROUTES = ["file", "checkpoint", "worker", "cache", "view", "process"]


def write(folder, old="", new="", lines=()):
    """Write the modules with an edit, and with each error's line pasted. Give the first's name."""
    text, is_moved = MODULE.replace(old, new), new == "cleaning"
    for line in lines:
        text = re.sub(re.escape(line.split(",")[0]) + ".*", line, text)
    folder.mkdir(exist_ok=True)
    (folder / ("cleaning.py" if is_moved else "tidying.py")).write_text(HELPER.replace(old, new))
    (folder / ("store.py" if is_moved else "shop.py")).write_text(text, encoding="utf-8")
    return "store" if is_moved else "shop"


def find_line(error):
    return re.search(r"@register\(.*same_as=.*", str(error))[0]


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import the modules afresh, as another process would, and give their schema."""
    monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    monkeypatch.setattr(source, "received", set())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        for name in ("shop", "store", "tidying", "cleaning"):
            sys.modules.pop(name, None)
        for name in ("shop.tokenize", "shop.Size"):
            registry._entries.pop(name, None)

    def start(*edit, **options):
        forget()
        name = write(tmp_path, *edit, **options)
        importlib.invalidate_caches()
        module = importlib.import_module(name)
        words = tf.Field(module.tokenize, vocab=["<unk>", "<pad>", "money"])
        return tf.Schema(text=words, size=("text", module.Size()))

    yield start
    forget()


def prepare(route, schema, folder):
    """Save `schema` by a route. Give a function that uses that with a later schema, for its ids."""
    rows = [{"text": "£"}]

    def attach(schema):
        return tf.attach(torch.nn.Linear(1, 1), schema)

    schema.save(folder / "schema.safetensors")
    weights, sent, cache = (
        attach(schema).state_dict(),
        ForkingPickler.dumps(schema),
        schema.cache(rows),
    )
    return {
        "file": lambda _: tf.Schema.load(folder / "schema.safetensors").process(rows),
        "checkpoint": lambda now: attach(now).load_state_dict(weights) and now.process(rows),
        "worker": lambda _: pickle.loads(sent).process(rows),
        "cache": lambda now: next(iter(tf.Loader(cache, now, batch_size=1))),
        "view": lambda now: next(iter(tf.Loader(ConcatDataset([cache, cache]), now, batch_size=1))),
        "process": lambda now: now.process([cache[0]]),
    }[route]


@pytest.mark.parametrize("route", ROUTES)
def test_each_edit_is_refused_until_the_line_of_its_error_is_pasted(start, tmp_path, route):
    use = prepare(route, start(), tmp_path)
    for name, edit in EDITS.items():
        with pytest.raises((tf.StepError, tf.StateError)) as caught:
            use(start(*edit))
        if (route, name) != ("worker", "table"):  # there a probe shows that results differ
            assert use(start(*edit, lines=[find_line(caught.value)]))["size"].tolist() == [1]


@pytest.mark.parametrize("route", ROUTES)
def test_what_is_no_edit_passes(start, tmp_path, route):
    use = prepare(route, start(), tmp_path)
    for name, edit in NON_EDITS.items():
        if (route, name) != ("worker", "moved"):  # a worker imports the module by its name
            assert use(start(*edit))["text"].ids.tolist() == [[2]]


def test_a_line_vouches_for_one_edit_and_changes_no_fingerprint(start):
    saved, fingerprint = (schema := start()).state_dict(), schema.fingerprint
    assert start(*EDITS["pattern"]).fingerprint == fingerprint
    assert tf.Schema.from_state_dict(saved, verify=False).fingerprint == fingerprint
    with pytest.raises(tf.StepError, match="verify=False") as caught:
        tf.Schema.from_state_dict(saved)
    start(*EDITS["literal"], lines=[line := find_line(caught.value)])
    with pytest.raises(tf.StepError, match=re.escape(line[:-2] + ", ")):
        tf.Schema.from_state_dict(saved)
    start(*EDITS["literal"], lines=[line[:-19] + '"])'])
    assert tf.Schema.from_state_dict(saved).fingerprint == fingerprint
    assert not any(b"MONEY" in bytes(tensor.numpy()) for tensor in saved.values())


def test_a_cache_file_is_built_again_only_after_an_edit(start, tmp_path):
    (tmp_path / "rows.csv").write_text("text\n£\n", encoding="utf-8")

    def cache(schema):
        rows = schema.cache(tf.read_csv(tmp_path / "rows.csv"), tmp_path / "rows.cache")
        return (tmp_path / "rows.cache").read_bytes(), schema.process(rows)["text"].ids.tolist()

    first = cache(start())
    assert all(cache(start(*edit)) == first for edit in NON_EDITS.values())
    assert cache(start(*EDITS["pattern"]))[1] == [[0]]
    assert cache(start()) == first != cache(start(*EDITS["kind"]))


def test_no_digest_is_computed_for_each_batch(start, monkeypatch):
    schema, calls, summarize = start(), [], edits.Code.summarize
    cache = schema.cache(rows := [{"text": "a"}] * 5)
    monkeypatch.setattr(edits.Code, "summarize", lambda *a: calls.append(a) or summarize(*a))
    loaders = [tf.Loader(data, schema, batch_size=1) for data in (rows, cache)]
    collate, counts = schema.collator(), []
    for _ in range(3):
        for data in (rows, cache):
            schema.process([data[0]]), collate([data[0]])
        assert [len(list(loader)) for loader in loaders] == [5, 5]
        counts.append(len(calls))
    assert 0 < counts[0] == counts[2]


def test_no_digest_is_computed_for_each_state_dict_of_a_training_loop(start, monkeypatch):
    schema, calls, summarize, now = start(), [], edits.Code.summarize, [0]
    model = tf.attach(torch.nn.Linear(1, 1), schema)

    def summarize_in_a_second(*arguments):
        calls.append(arguments)
        now[0] += 1
        return summarize(*arguments)

    monkeypatch.setattr(edits.Code, "summarize", summarize_in_a_second)
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    states = [model.state_dict()["textfields_state"] for _ in range(5)]
    assert len(calls) == 2 and states[0].equal(states[4])  # the step's, and the kind's
    schema["text"].extend_vocab(["new"])
    assert "new" in tf.Schema.from_state_dict(model.state_dict())["text"].vocab
    sys.modules["shop"].SLANG["u"] = "you"
    now[0] += 1000
    assert tf.Schema.from_state_dict(model.state_dict())["text"].tokenize("u") == ["you"]


@pytest.mark.parametrize(
    ("before", "after", "counts"),
    [
        (r"/user/\d+", r"/users/\d+", True),
        ("/wiki/[a-z]+", "/wiki/[a-c]+", True),
        ("/wiki/.*", "/news/.*", True),
        ("/home/ann/words.txt", "/srv/app/c++/words.txt", False),
        (r"C:\Program Files (x86)\words.txt", "/srv/words.txt", False),
    ],
)
def test_a_pattern_counts_even_if_it_starts_as_a_path_does(before, after, counts):
    def digest(setting):
        return CodeSummary(lambda text: text + setting).digest

    assert (digest(before) != digest(after)) == counts


def test_of_a_config_only_the_entries_that_are_read_count():
    def digest(**config):
        return CodeSummary(lambda text: text[config["skip"] : config.get("most", 9)]).digest

    assert digest(skip=0, most=5, rate=1) == digest(skip=0, most=5, rate=2)
    assert len({digest(skip=0, most=5), digest(skip=0, most=6), digest(skip=0)}) == 3


def test_without_source_probes_decide_alone(start):
    saved = start().state_dict()
    namespace = {"__name__": "shop"}
    exec(MODULE.replace(":64", ":66"), namespace)
    assert tf.Schema.from_state_dict(saved)["text"].tokenize("£") == ["money"]
    exec(MODULE.replace(":64", ":2"), namespace)
    with pytest.raises(tf.StepError, match="it gave"):
        tf.Schema.from_state_dict(saved)


def test_a_helper_that_is_installed_only_in_production_still_counts(start, monkeypatch):
    saved = start().state_dict()
    monkeypatch.setattr("textfields._utils.code.is_library", lambda package: True)
    tf.Schema.from_state_dict(saved)
    start(*EDITS["helper"])
    with pytest.raises(tf.StepError, match="same_as"):
        tf.Schema.from_state_dict(saved)


def test_a_worker_gets_the_source_of_a_notebook_and_checks_its_helpers(start, monkeypatch):
    start()
    cell, text = "<ipython-input-2-abc>", MODULE.replace('"shop.', '"notebook.')
    linecache.cache[cell] = (len(text), None, text.splitlines(True), cell)
    exec(compile(text, cell, "exec"), namespace := {"__name__": "__main__"})
    sent = ForkingPickler.dumps(tf.Field(namespace["tokenize"]))
    del linecache.cache[cell]
    monkeypatch.setattr(source, "_texts", {})
    assert pickle.loads(sent).tokenize("£") == ["money"]
    start(*EDITS["helper"])
    with pytest.raises(tf.StepError, match="A worker has other code"):
        pickle.loads(sent).tokenize("£")


def test_a_class_counts_with_the_tables_that_it_reads_but_not_with_its_state(tmp_path):
    @tf.register("tests.Listed")
    class Listed:
        def __init__(self, *, path):
            with open(path) as file:
                self.words, self.calls, self.made = set(file.read().split()), 0, id(self)

        def __call__(self, tokens):
            self.calls += 1
            return [token for token in tokens if token not in self.words]

    (path := tmp_path / "words.txt").write_text("um")
    saved = tf.Field(transform=tf.Step(Listed, path=str(path))).state_dict()
    assert tf.Field.from_state_dict(saved).tokenize("um er") == ["er"]
    path.write_text("um er")
    with pytest.raises(tf.StepError, match="same_as"):
        tf.Field.from_state_dict(saved)


def test_a_subclass_of_a_field_that_wraps_another_counts():
    def define(most):
        @tf.register("tests.FirstItems")
        class FirstItems(tf.ListField):
            def to_ragged(self, values):
                return super().to_ragged([value[:most] for value in values])

        return FirstItems(tf.Field(vocab=["<unk>", "<pad>"]))

    saved = define(3).state_dict()
    assert tf.Field.from_state_dict(saved).process([["a"] * 5]).ids.shape[1] == 3
    define(4)
    with pytest.raises(tf.StepError, match="'tests.FirstItems'"):
        tf.Field.from_state_dict(saved)


# Each case is a folder with other modules, and gets a new interpreter that is a spawned worker.
PROGRAM = """
    import json, multiprocessing, pickle, sys
    from multiprocessing.reduction import ForkingPickler
    import textfields as tf

    ROWS = [{"text": "£"}]

    def attempt(load, rows):
        try:
            return load().process(rows, return_tensors="np")["size"].tolist()
        except (tf.StepError, tf.StateError) as error:
            return str(error)

    def serve(folder, name, sent, cache):
        sys.path.insert(0, folder)
        __import__(name)
        return {
            "file": attempt(lambda: tf.Schema.load("schema.safetensors"), ROWS),
            "cache": attempt(lambda: tf.Schema.load("schema.safetensors", verify=False), cache),
            "worker": name == "store" or attempt(lambda: pickle.loads(sent), ROWS),
        }

    if __name__ == "__main__":
        sys.path.insert(0, "first")
        import shop
        schema = tf.Schema(text=tf.Field(shop.tokenize), size=("text", shop.Size()))
        schema.build_vocab(ROWS)
        schema.save("schema.safetensors")
        shared = bytes(ForkingPickler.dumps(schema)), schema.cache(ROWS)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            cases = json.loads(sys.argv[1]).items()
            print(json.dumps({case: pool.apply(serve, (case, name, *shared)) for case, name in cases}))
"""


@pytest.mark.slow
def test_every_case_in_a_spawned_process(tmp_path):
    write(tmp_path / "first")
    cases = {name: write(tmp_path / name, *edit) for name, edit in (EDITS | NON_EDITS).items()}
    found = json.loads(script(tmp_path, PROGRAM, json.dumps(cases)))
    for name in NON_EDITS:
        assert found[name] == {"file": [1], "cache": [1], "worker": name == "moved" or [1]}
    for name, edit in EDITS.items():
        line = find_line(found[name]["file"])
        assert find_line(found[name]["cache"]) == line
        assert "worker" in found[name]["worker"]
        write(tmp_path / f"{name} pasted", *edit, lines=[line])
    cases = {f"{name} pasted": "shop" for name in EDITS}
    for name, routes in json.loads(script(tmp_path, PROGRAM, json.dumps(cases))).items():
        assert routes["file"] == routes["cache"] == [1]
        assert (routes["worker"] == [1]) != name.startswith("table")
