"""A step in a worker or on an executor gives its parent's ids, or an error."""

import json
import pickle
import random
import sys
import types
from multiprocessing.reduction import ForkingPickler

import pytest
from helpers import built, script

import textfields as tf
from textfields._serialization.serializable import SaveOptions
from textfields._serialization.state import flatten

MODULE = """
import textfields as tf

SLANG = {}

@tf.register("slang.expand")
def expand(text):
    return [SLANG.get(word, word) for word in text.split()]

def fill(_=None):
    SLANG.update(gr8="great")
"""

PROGRAM = """
    import json, multiprocessing, pathlib
    from concurrent.futures import ProcessPoolExecutor
    from torch.utils.data import DataLoader
    import slang, textfields as tf

    def attempt(name, work):
        try:
            found[name] = work()
        except tf.StepError as error:
            found[name] = str(error)

    if __name__ == "__main__":
        slang.fill()
        found, rows = {}, [{"text": "gr8"}]
        schema = tf.Schema(text=tf.Field("slang.expand"))
        schema.build_vocab(rows)
        # A fork server starts workers as bare as spawned ones, and imports torch only once.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch", "textfields"])
        ids = lambda batches: [batch["text"].ids.tolist() for batch in batches]
        for name, fill in [("", None), (", filled", slang.fill)]:
            options = dict(num_workers=1, multiprocessing_context=context, worker_init_fn=fill)
            attempt("Loader" + name, lambda: ids(tf.Loader(rows, schema, batch_size=1, **options)))
            stock = DataLoader(rows, collate_fn=schema.collator(), **options)
            attempt("DataLoader" + name, lambda: ids(stock))
            with ProcessPoolExecutor(1, context, fill) as pool:
                attempt("cache" + name, lambda: ids([schema.process(schema.cache(rows, executor=pool))]))
                build = lambda: schema.build_vocab(rows, executor=pool)
                attempt("build_vocab" + name, lambda: build() or ids([schema.process(rows)]))
                tokens = pool.submit(tf.Step("slang.expand"), "gr8")
                attempt("Step" + name, lambda: [[schema["text"].vocab.encode(tokens.result())]])
        print(json.dumps(found))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no fork server")
def test_a_global_that_only_the_main_program_fills(tmp_path):
    (tmp_path / "slang.py").write_text(MODULE)
    found = json.loads(script(tmp_path, PROGRAM))
    for route in ("Loader", "DataLoader", "cache", "build_vocab", "Step"):
        assert "'slang.expand' gives other results in a worker" in found[route], route
        assert "['great'] there, and gives ['gr8'] here" in found[route]
        assert found[f"{route}, filled"] == [[[2]]]


@pytest.fixture
def run_module(monkeypatch):
    """Run the source of a module again, as a new worker would after an edit."""

    def run(source):
        monkeypatch.setitem(sys.modules, "slang", module := types.ModuleType("slang"))
        exec(source, vars(module))
        return module

    return run


@pytest.mark.filterwarnings("error")
def test_a_step_may_be_set_up_in_the_workers_alone(run_module):
    module = run_module(MODULE.replace("SLANG = {}", "SLANG = None"))
    sent = ForkingPickler.dumps(tf.Field("slang.expand", vocab=["<unk>", "<pad>"]))
    module.SLANG = {"u": "you"}
    assert pickle.loads(sent).tokenize("u") == ["you"]


@tf.register("tests.dropout")
def dropout(text):
    return [word for word in text.split() if tf.row_rng().random() > 0.3]


@tf.register("tests.synonyms")
def synonyms(text):
    return [random.choice(SYNONYMS.get(word, [word])) for word in text.split()]


@tf.register("tests.seldom")
def seldom(text):
    return [word for word in text.split() if CHANCE.random() > 0.002]


SYNONYMS, CHANCE = {"sofa": ["couch", "settee"]}, random.Random(0)


@pytest.mark.parametrize("step", [dropout, synonyms, seldom])
def test_a_random_step_is_refused(step, tmp_path):
    field = tf.Field(step, vocab=["<unk>", "<pad>"])
    for use in (
        lambda: tf.Field(step).build_vocab(["a"]),
        lambda: field.save(tmp_path / "field.pt"),
        lambda: ForkingPickler.dumps(field),
        lambda: tf.Schema(text=field).cache([{"text": "a"}]),
        *[lambda: list(tf.Loader(["a"], field, batch_size=1))] * (step is dropout),
    ):
        with pytest.raises(tf.StepError, match=f"'tests.{step.__name__}' is random.*__getitem__"):
            use()


@pytest.mark.filterwarnings("error")
def test_a_step_that_seeds_its_draws_by_the_text_is_not_random():
    @tf.register("tests.scrambled")
    def scrambled(text):
        return random.Random(text).sample(text.split(), len(text.split()))

    field = built(tf.Field(scrambled), "a b c")
    assert tf.Field.from_state_dict(field.state_dict()).tokenize("a b c") == scrambled("a b c")


def test_a_file_from_before_random_steps_were_refused_opens():
    state = tf.Field(seldom, vocab=["<unk>", "<pad>"])._to_state(SaveOptions(probes=False))
    state.probes = [{"step": "tests.seldom", "results": [], "module": __name__}]
    assert tf.Field.from_state_dict(flatten(state)).fingerprint == state.fingerprint
