"""Pickles, copies, workers, and the way over to native fields."""

import copy
import functools
import inspect
import io
import pickle
import pickletools
import subprocess
import sys
from collections import Counter

import cloudpickle
import dill
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from small_corpora import FOLDERS_06, place_archives
from torch.utils.data import DataLoader

import textfields
from textfields import StepError, UsageError
from textfields.legacy import data, datasets, v018, vocab

CLASSES = [
    value
    for module in (data, datasets, vocab, v018)
    for value in map(vars(module).get, module.__all__)
    if inspect.isclass(value)
]


@textfields.register("tests.legacy.dashes")
def dashes(text):
    return text.split("-")


@textfields.register("tests.legacy.backwards")
def backwards(tokens):
    return tokens[::-1]


def plain(value):
    if isinstance(value, data.Batch):
        value = [getattr(value, name) for name in value.fields]
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, torch.Tensor) else value


def built(field, values, **options):
    field.build_vocab(map(field.preprocess, values), **options)
    return field


def outputs(field, values=("A-b c", "new")):
    return field.process([field.preprocess(value) for value in values])


def small_dataset(text):
    fields = [("text", text), ("label", data.LabelField())]
    rows = [("w " * (i % 5 + 1) + str(i), "xyx"[i % 3]) for i in range(11)]
    dataset = data.Dataset([data.Example.fromlist(row, fields) for row in rows], fields)
    for _, field in fields:
        field.build_vocab(dataset)
    return dataset


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    """For each public class, an instance and what to ask of it."""
    folder = tmp_path_factory.mktemp("samples")
    for name in ("glove.6B.3d.txt", "wiki.xx.vec"):
        (folder / name).write_text("a 1 2 3\nc 4 5 6\n")
    for name in ("t.de", "t.en"):
        (folder / name).write_text("a\tb c\nc\td\n")
    table = vocab.Vectors(folder / "wiki.xx.vec")
    text = data.Field(lower=True, tokenize=dashes, stop_words=["x"], include_lengths=True)
    word = built(data.Field(), ["a b c"])
    rows = small_dataset(data.Field(include_lengths=True))
    pair = [("a", word), ("b", word)]
    running = datasets.LanguageModelingDataset(folder / "t.de", word)
    parallel = datasets.TranslationDataset(folder / "t", (".de", ".en"), (word, word))
    begun = data.Iterator(parallel, 1)
    next(iter(begun))
    modern = v018.build_vocab_from_iterator(["abb"], specials=["<unk>"])
    modern.set_default_index(0)

    def whole(dataset):
        return data.Batch(dataset.examples, dataset)

    def looked_up(vectors):
        return vectors.itos, vectors.get_vecs_by_tokens(["c", "new"])

    listed = [
        (data.RawField(str.upper), outputs),
        (built(text, ["a-b"], vectors=table), lambda f: (outputs(f), f.vocab.vectors)),
        (built(data.LabelField(dtype=torch.float), ["new", "A-b c", "new"]), outputs),
        (built(data.NestedField(data.Field(tokenize=list), eos_token="$"), ["Ab"]), outputs),
        (data.Pipeline().add_after(str.upper).add_before(str.strip), lambda p: p([" a"])),
        (rows[0], vars),
        (rows, whole),
        (data.TabularDataset(folder / "t.de", "tsv", pair), whole),
        (whole(rows), lambda batch: (batch, list(batch), len(batch))),
        (begun, list),
        (data.BucketIterator(rows, 3), list),
        (data.BPTTIterator(running, 2, 2), list),
        (parallel, whole),
        (datasets.SequenceTaggingDataset(folder / "t.de", pair), whole),
        (running, whole),
        (vocab.Vocab(Counter("abb")), lambda v: (v.itos, v.stoi["new"], v["a"], v.freqs)),
        (table, looked_up),
        (vocab.GloVe("6B", 3, cache=folder), looked_up),
        (vocab.FastText("xx", cache=folder), looked_up),
        (modern, lambda v: v(["a", "b", "new"])),
    ]
    place_archives(folder, FOLDERS_06)
    label = built(
        data.LabelField(), ["pos", "neg", "positive", "negative", "neutral", "NUM", "LOC"]
    )
    for name, arguments in {
        "IMDB SST TREC": (word, label),
        "WikiText2 WikiText103 PennTreebank": (word,),
        "Multi30k": ((".de", ".en"), (word, word)),
        "UDPOS": (pair,),
    }.items():
        listed += [
            (getattr(datasets, n).splits(*arguments, folder)[0], whole) for n in name.split()
        ]
    listed.append((datasets.AG_NEWS(folder)[1], lambda d: (list(d), d.get_vocab().itos)))
    return {type(sample): (sample, ask) for sample, ask in listed}


def through_torch(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()))


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("trip", [through_pickle, copy.deepcopy, through_torch])
@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: f"{kind.__module__}.{kind.__name__}")
def test_every_public_class_survives(samples, kind, trip):
    sample, ask = samples[kind]
    twin = trip(sample)
    assert type(twin) is kind and twin is not sample
    assert plain(ask(twin)) == plain(ask(sample))


def test_pickles_name_only_public_modules(samples):
    content = pickle.dumps([sample for sample, _ in samples.values()], protocol=2)
    named = {arg.split()[0] for op, arg, _ in pickletools.genops(content) if op.name == "GLOBAL"}
    ours = {f"textfields.legacy.{name}" for name in ("data", "datasets", "v018", "vocab")}
    assert {name for name in named if name.startswith("textfields")} == {"textfields", *ours}


def test_another_process_loads_a_field_and_the_core_does_not_import_legacy(tmp_path):
    torch.save(built(data.Field(tokenize="basic_english"), ["b a b"]), tmp_path / "field.pt")
    code = """if True:
        import sys, torch, textfields
        assert "textfields.legacy" not in sys.modules
        import textfields.legacy
        field = torch.load(sys.argv[1])
        assert field.process([field.preprocess("A b!")]).tolist() == [[3], [2], [0]]
    """
    subprocess.run([sys.executable, "-c", code, tmp_path / "field.pt"], check=True)


def test_what_was_shared_stays_shared(samples):
    field, dataset = through_torch(
        (samples[data.NestedField][0], samples[datasets.TranslationDataset][0])
    )
    assert field.vocab is field.nesting_field.vocab
    assert dataset.fields["src"] is dataset.fields["trg"]


@pytest.mark.parametrize(
    "options",
    [
        {"tokenize": lambda text: text.split()},
        {"preprocessing": data.Pipeline(lambda token: token)},
        {"postprocessing": functools.partial(lambda rows, vocab: rows)},
    ],
)
@pytest.mark.parametrize("trip", [through_pickle, through_torch])
def test_a_lambda_is_copied_but_saving_says_how_to_register_it(options, trip):
    field = built(data.Field(**options), ["a c"])
    assert (
        plain(outputs(copy.deepcopy(field))) == plain(outputs(copy.copy(field))) == [[0, 0], [3, 1]]
    )
    with pytest.raises(StepError, match=r"(?s)^(Field|Pipeline)\.\w+: .*@textfields.register"):
        trip(field)


def test_a_function_of_a_module_pickles_as_in_torchtext():
    assert through_pickle(data.RawField(inspect.cleandoc)).preprocess(" a") == "a"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_dataloader_workers_even_with_a_lambda(start):
    rows = small_dataset(data.Field(include_lengths=True, postprocessing=lambda ids, _: ids[::-1]))
    collate = functools.partial(data.Batch, dataset=rows)
    loader = DataLoader(rows, 4, collate_fn=collate, num_workers=1, multiprocessing_context=start)
    assert plain(list(loader)) == plain(list(data.Iterator(rows, 4, shuffle=False)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_bucket_iterator_gives_the_same_with_workers_and_resumes():
    rows = small_dataset(data.Field(include_lengths=True))
    alone, helped, resumed = (data.BucketIterator(rows, 2, num_workers=n) for n in (0, 2, 1))
    state = torch.get_rng_state()
    assert plain(list(helped)) == plain(list(alone))
    assert torch.equal(torch.get_rng_state(), state)
    batches = iter(helped)
    first = next(batches)
    assert first.dataset is rows
    resumed.load_state_dict(through_torch(helped.state_dict()))
    assert plain([first, *resumed]) == plain(list(alone))
    moved = next(iter(data.BucketIterator(rows, 2, device="meta", num_workers=1)))
    assert {tensor.device.type for tensor in (*moved.text, moved.label)} == {"meta"}


texts = st.lists(st.text("abAB İΣ-'\n", max_size=9), max_size=5).map(lambda some: [*some, "b-Q z"])


@given(
    st.fixed_dictionaries(
        dict.fromkeys(("lower", "batch_first", "pad_first", "truncate_first"), st.booleans()),
        optional={
            "tokenize": st.sampled_from(["basic_english", list, str.split, dashes]),
            "init_token": st.just("<s>"),
            "eos_token": st.just("</s>"),
            "unk_token": st.just("[UNK]"),
            "fix_length": st.integers(2, 6),
            "stop_words": st.just(["a", "B"]),
            "preprocessing": st.just(backwards),
            "dtype": st.just(torch.int32),
        },
    ),
    st.booleans(),
    texts,
    texts,
)
def test_to_native_gives_the_same_ids(options, specials_first, train, other):
    field = built(data.Field(include_lengths=True, **options), train, specials_first=specials_first)
    ids, lengths = outputs(field, other)
    native = through_pickle(field.to_native()).process(other)
    assert (native.ids.dtype, plain(native[:2])) == (ids.dtype, plain([ids, lengths]))


def test_to_native_keeps_vectors_and_counts(samples):
    field = samples[data.Field][0]
    native = through_torch(field.to_native())
    assert torch.equal(native.embedding().weight, field.vocab.vectors)
    assert native.vectors["a"].tolist() == [1, 2, 3] and native.vocab.counts["a"] == 1


@pytest.mark.parametrize(
    ("field", "values"),
    [
        (data.LabelField(), ["b", "c", "c", "a"]),
        (data.LabelField(), [3, 10, 10]),
        (data.Field(sequential=False), ["b", "c", "c"]),
        (data.LabelField(use_vocab=False, dtype=torch.float), ["0.5", "2"]),
        (
            data.Field(use_vocab=False, pad_token=9, fix_length=3, pad_first=True),
            [[1], [1, 2, 3, 4]],
        ),
        (data.NestedField(data.Field(tokenize=list, eos_token="$")), [["Ab", "c" * 40], ["a"]]),
        (data.NestedField(data.Field(tokenize=list, lower=True, fix_length=3)), [["Abcd"], []]),
    ],
)
def test_to_native_for_other_kinds(field, values):
    native = built(field, values).to_native().process(values)
    assert plain(native[0] if isinstance(native, tuple) else native) == plain(
        outputs(field, values)
    )


class Shouting(data.Field):
    def preprocess(self, x):
        return x.upper().split()


@pytest.mark.parametrize(
    ("field", "message"),
    [
        (data.Field(tokenize=lambda text: [text]), "textfields.register"),
        (data.Field(postprocessing=max), "postprocessing"),
        (data.Field(preprocessing=data.Pipeline()), "a Pipeline"),
        (data.LabelField(lower=True), "lower=True"),
        (data.Field(use_vocab=False, eos_token=0), "eos_token=0"),
        (data.NestedField(data.Field()), "tokenize=list"),
        (data.NestedField(data.Field(tokenize=list), fix_length=4), "fix_length=4"),
        (Shouting(), "its own preprocess"),
    ],
)
def test_to_native_refuses_what_it_cannot_equal(field, message):
    with pytest.raises((UsageError, StepError), match=message):
        built(field, ["a b"]).to_native()


def test_to_native_needs_a_vocabulary_that_agrees_with_itself():
    assert data.RawField().to_native().process([None]) == [None]
    with pytest.raises(UsageError, match="build_vocab"):
        data.Field().to_native()
    field = built(data.Field(), ["a b"])
    field.vocab.stoi["alias"] = 2
    with pytest.raises(UsageError, match="disagree on 'alias'"):
        field.to_native()


def through_torch_with_dill(value):
    torch.save(value, file := io.BytesIO(), pickle_module=dill)
    return torch.load(io.BytesIO(file.getvalue()), pickle_module=dill, weights_only=False)


@pytest.mark.parametrize(
    "trip", [dill.copy, through_torch_with_dill, lambda v: pickle.loads(cloudpickle.dumps(v))]
)
def test_picklers_that_save_code_save_a_lambda(trip):
    field = data.Field(
        tokenize=lambda s: s.split("-"), preprocessing=data.Pipeline(lambda t: t * 2)
    )
    assert trip(field).preprocess("a-b") == ["aa", "bb"]
