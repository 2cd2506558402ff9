"""torchtext 0.6.0 and the legacy layer get the same options and data, and must agree."""

import csv
import inspect
import random
import ssl
from collections import Counter
from pathlib import Path

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from textfields import legacy

torchtext = pytest.importorskip("torchtext")


@pytest.fixture(autouse=True)
def _restore_what_torchtext_changes():
    context, limit, state = (
        ssl._create_default_https_context,
        csv.field_size_limit(),
        random.getstate(),
    )
    yield
    ssl._create_default_https_context = context
    csv.field_size_limit(limit)
    random.setstate(state)


def plain(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, tuple(value.shape), value.tolist(), value.is_contiguous()
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    if hasattr(value, "itos"):
        return value.itos, dict(getattr(value, "freqs", {})), plain(value.vectors)
    if hasattr(value, "batch_size"):
        return len(value), [(n, plain(getattr(value, n, None))) for n in value.fields if n]
    return value


def agree(program):
    """What `program` gives, once it is seen to be the same under both libraries."""
    results = []
    for library in (torchtext, legacy):
        random.seed(1)
        torch.manual_seed(1)
        results.append(plain(program(library)))
    assert results[1] == results[0]
    return results[1]


def dataset_of(lib, rows, fields):
    return lib.data.Dataset([lib.data.Example.fromlist(row, fields) for row in rows], fields)


words = st.sampled_from(
    ["a", "A", "b", "the", "The", "it's", "É", "İΣ", "x,y", "<pad>", "<unk>", "<s>"]
)
texts = st.builds(
    lambda ws, sep, end: sep.join(ws) + end,
    st.lists(words, max_size=7),
    st.sampled_from([" ", "  ", "\t"]),
    st.sampled_from(["", "\n", " "]),
)
corpora = st.lists(texts, min_size=1, max_size=8)
framing = {
    "init_token": st.just("<s>"),
    "eos_token": st.sampled_from(["</s>", "<s>"]),
    "fix_length": st.integers(3, 6),
    "pad_first": st.booleans(),
    "truncate_first": st.booleans(),
    "pad_token": st.just("[PAD]"),
    "dtype": st.sampled_from([torch.int32, torch.float]),
    "preprocessing": st.just(lambda tokens: tokens[::-1]),
}
flags = {"include_lengths": st.booleans(), "lower": st.booleans(), "batch_first": st.booleans()}
field_options = st.fixed_dictionaries(
    flags,
    optional=framing
    | {
        "tokenize": st.sampled_from(["basic_english", list, lambda text: text.split(" ")]),
        "stop_words": st.lists(words, max_size=2),
        "postprocessing": st.just(lambda rows, vocab: [[len(vocab) - i for i in r] for r in rows]),
    },
)
vocab_options = st.fixed_dictionaries(
    {},
    optional={
        "min_freq": st.integers(0, 3),
        "max_size": st.integers(0, 5),
        "specials": st.lists(st.sampled_from(["<x>", "the", "<pad>"]), max_size=2),
        "specials_first": st.booleans(),
    },
)


@settings(max_examples=200)
@given(field_options, vocab_options, corpora, corpora)
def test_fields(options, building, train, other):
    def program(lib):
        field = lib.data.Field(**options)
        field.build_vocab(dataset_of(lib, zip(train), [("text", field)]), **building)
        rows = [field.preprocess(text) for text in other]
        return field.vocab, rows, field.pad(rows), field.process(rows)

    agree(program)


@settings(max_examples=120)
@given(
    st.fixed_dictionaries({"lower": st.booleans(), "sequential": st.booleans()}, optional=framing),
    st.fixed_dictionaries({"include_lengths": st.booleans()}, optional=framing),
    vocab_options,
    corpora,
)
def test_nested_fields(inner, outer, building, corpus):
    outer["include_lengths"] &= inner["sequential"]

    def program(lib):
        field = lib.data.NestedField(lib.data.Field(tokenize=list, **inner), **outer)
        rows = dataset_of(lib, zip([*corpus, "some Words"]), [("chars", field)])
        field.build_vocab(rows, **building)
        return field.vocab, field.pad(rows.chars), field.process(list(rows.chars))

    agree(program)


@given(st.lists(st.tuples(words, st.integers(-9, 9), st.lists(st.integers(0, 9))), min_size=1))
def test_labels_numbers_and_raw_values(rows):
    def program(lib):
        d = lib.data
        label, number, named = d.LabelField(), d.LabelField(), d.Field(False, lower=True)
        real = d.Field(sequential=False, use_vocab=False, dtype=torch.float, preprocessing=str)
        ids = d.Field(use_vocab=False, pad_token=0, eos_token=-1, include_lengths=True)
        raw = d.RawField(d.Pipeline(str.upper).add_before(lambda w: w + "s"), sorted)
        fields = [
            (("label", "named", "raw"), (label, named, raw)),
            (("number", "real"), (number, real)),
            ("ids", ids),
        ]
        dataset = dataset_of(lib, rows, fields)
        for field in (label, number, named):
            field.build_vocab(dataset)
        batch = d.Batch(dataset.examples, dataset)
        return label.vocab, number.vocab, named.vocab, batch, list(batch)

    agree(program)


maybe = st.sampled_from([None, True, False])


@settings(max_examples=200)
@given(
    st.sampled_from(["Iterator", "BucketIterator"]),
    st.lists(st.integers(1, 5), max_size=20) | st.just([3, 1, 4, 2, 5, 2, 1] * 35),
    st.integers(1, 4),
    st.fixed_dictionaries(
        {"train": st.booleans(), "shuffle": maybe, "sort": maybe, "sort_within_batch": maybe}
    ),
    st.booleans(),
)
def test_iterators(kind, lengths, size, options, by_tokens):
    def program(lib):
        raw = lib.data.RawField()
        rows = dataset_of(lib, enumerate(lengths), [("row", raw), ("length", raw)])
        counted = {"batch_size_fn": lambda new, _, size: size + new.length} if by_tokens else {}
        it = getattr(lib.data, kind)(
            rows, size + 5 * by_tokens, lambda x: x.length, **options | counted
        )
        assume(kind == "Iterator" or it.sort or it.sort_within_batch or not it.shuffle)
        return [[batch for batch in it] for _ in range(2)], it.iterations  # noqa: C416

    agree(program)


@given(st.integers(1, 40), st.integers(1, 6), st.integers(2, 6), st.booleans())
def test_bptt(length, batch_size, bptt_len, batch_first):
    def program(lib):
        field = lib.data.Field(batch_first=batch_first, eos_token="<eos>")
        rows = dataset_of(lib, [[list(map(str, range(length)))]], [("text", field)])
        field.build_vocab(rows)
        it = lib.data.BPTTIterator(rows, batch_size, bptt_len)
        return len(it), list(it)

    agree(program)


@given(
    st.integers(1, 60),
    st.floats(0.01, 0.99) | st.lists(st.integers(1, 9), min_size=2, max_size=3),
    st.booleans(),
)
def test_split(size, ratio, stratified):
    def program(lib):
        raw = lib.data.RawField()
        rows = dataset_of(lib, [(i, i % 3) for i in range(size)], [("row", raw), ("label", raw)])
        return [list(part.row) for part in rows.split(ratio, stratified)]

    agree(program)


@given(st.integers(0, 99_999), st.integers(0, 99_999))
def test_interleave_keys(a, b):
    agree(lambda lib: lib.data.interleave_keys(a, b))


cells = st.text('ab ,\t"\n;é', max_size=5).map("x{}".format)


@given(
    st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=5),
    st.sampled_from(
        [{}, {"delimiter": ";"}, {"delimiter": "\t", "quoting": 1}, {"quotechar": "b"}]
    ),
    st.booleans(),
)
def test_tables(tmp_path_factory, rows, params, by_name):
    path = tmp_path_factory.mktemp("table") / "rows.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **params).writerows([("p", "q", "r"), *rows])

    def program(lib):
        text, raw = lib.data.Field(), lib.data.RawField()
        fields = [("p", raw), (None, None)]
        if by_name:
            fields = {"r": [("text", text), ("raw", raw)], "p": ("p", raw)}
        table = lib.data.TabularDataset(str(path), "CSV", fields, not by_name, params)
        return list(table.fields), list(map(vars, table))

    agree(program)


def test_quotes_in_a_tsv_and_nested_json(tmp_path):
    (tmp_path / "a.tsv").write_text('"So" good\tpos\n5" nails\tneg\n"two\nlines"\tpos\n')
    (tmp_path / "a.json").write_text('{"u": {"n": "A b"}, "l": [{"k": "c d"}, {"k": "e"}]}\n' * 2)

    def program(lib):
        text, read = lib.data.Field(lower=True), lib.data.TabularDataset
        keys = {"u.n": ("name", text), "l.k": [("keys", text)]}
        return [
            *map(vars, read(f"{tmp_path}/a.tsv", "tsv", [("text", text), ("label", text)])),
            *map(vars, read(f"{tmp_path}/a.json", "json", keys, skip_header=True)),
        ]

    assert len(agree(program)) == 4


def test_vectors(tmp_path):
    (tmp_path / "v.txt").write_text("a 1 2 3\n<pad> 4 5 6\nb 7 8 9.5\n")

    def program(lib):
        where = {"name": str(tmp_path / "v.txt"), "cache": str(tmp_path / "cache")}
        whole = lib.vocab.Vectors(**where, unk_init=torch.Tensor.normal_)
        head = lib.vocab.Vectors(**where, max_vectors=2)
        vocab = lib.vocab.Vocab(Counter(["a", " b", "q", "z"]), vectors=[whole, head])
        other = lib.vocab.Vocab(Counter("zyxb"))
        other.extend(vocab, sort=True)
        other.set_vectors(whole.stoi, whole.vectors, 3, torch.Tensor.uniform_)
        found = head.get_vecs_by_tokens(["A", "b"], True), head.get_vecs_by_tokens("a")
        return whole, head, len(head), head.dim, head.stoi, vocab, other, found

    agree(program)


def test_moses():
    pytest.importorskip("sacremoses")
    agree(lambda lib: lib.data.get_tokenizer("moses", "fr")("Mr. O'Neil & l'été: \"hi\" <b>."))


def test_spacy(tmp_path, monkeypatch):
    spacy = pytest.importorskip("spacy")
    monkeypatch.chdir(tmp_path)
    spacy.blank("de").to_disk("de_core_news_sm")
    agree(lambda lib: lib.data.get_tokenizer("spacy", "de_core_news_sm")("Das ist z.B.  gut's!"))


@pytest.mark.parametrize("module", ["data", "datasets", "vocab"])
def test_arguments_defaults_and_methods(module):
    def arguments(function):
        return [
            (p.name, "a function" if callable(p.default) else p.default)
            for p in inspect.signature(function).parameters.values()
            if p.kind != p.KEYWORD_ONLY
        ]

    for name in getattr(legacy, module).__all__:
        theirs, ours = (getattr(getattr(lib, module), name) for lib in (torchtext, legacy))
        if name in ("AG_NEWS", "pretrained_aliases"):  # its signature is (*args, **kwargs); a dict
            continue
        assert arguments(ours) == arguments(theirs), name
        for method, function in inspect.getmembers(theirs, inspect.isroutine):
            if not method.startswith("_"):
                assert arguments(getattr(ours, method)) == arguments(function), (name, method)


def test_attributes():
    def program(lib):
        fields = [lib.data.Field(), lib.data.LabelField(), lib.data.NestedField(lib.data.Field())]
        rows = lib.data.Dataset([], [])
        objects = [*fields, rows, lib.data.Iterator(rows, 2), lib.vocab.Vocab(Counter())]
        return [
            {
                k: None if callable(v) else v
                for k, v in vars(o).items()
                if k not in ("dataset", "nesting_field")
            }
            for o in objects
        ]

    agree(program)


@pytest.mark.parametrize("name", ["sentiment", "translation", "language_model"])
def test_programs_need_only_their_imports_changed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = (Path(__file__).parent / "programs" / f"{name}.py").read_text("utf-8")

    def program(lib):
        scope = {"__name__": name}
        exec(source.replace("from torchtext import", f"from {lib.__name__} import"), scope)
        assert scope["data"] is lib.data
        assert scope["losses"][-1] < 0.8 * scope["losses"][0]
        return scope["vocabularies"], scope["evaluation"]

    assert len(agree(program)[1]) > 3


def test_multi30k(data):
    def program(lib):
        src = lib.data.Field(lower=True, include_lengths=True)
        trg = lib.data.Field(tokenize="basic_english", init_token="<s>", eos_token="</s>")
        train, valid = lib.datasets.TranslationDataset.splits(
            (".de", ".en"), (src, trg), path=str(data / "multi30k"), test=None
        )
        src.build_vocab(train, min_freq=2)
        trg.build_vocab(train, max_size=5000)
        return (
            len(train),
            src.vocab,
            trg.vocab,
            list(lib.data.BucketIterator(valid, 64, train=False)),
        )

    assert agree(program)[0] == 29_000


def test_banking77(data):
    def program(lib):
        text = lib.data.Field(tokenize="basic_english", fix_length=20, batch_first=True)
        label = lib.data.LabelField()
        fields = {"text": ("text", text), "category": ("label", label)}
        train, test = lib.data.TabularDataset.splits(
            str(data / "banking77"), train="train.csv", test="test.csv", format="csv", fields=fields
        )
        text.build_vocab(train)
        label.build_vocab(train)
        batches = lib.data.Iterator(test, 64, lambda x: len(x.text), train=False)
        return len(train), text.vocab, label.vocab, list(batches)

    assert agree(program)[0] == 10_003


def test_wnut(data):
    def program(lib):
        word, tag = lib.data.Field(lower=True), lib.data.Field(unk_token=None)
        char = lib.data.NestedField(
            lib.data.Field(tokenize=list, fix_length=12), include_lengths=True
        )
        train, valid = lib.datasets.SequenceTaggingDataset.splits(
            str(data / "wnut17"),
            train="wnut17train.conll",
            validation="emerging.dev.conll",
            fields=[(("word", "char"), (word, char)), ("tag", tag)],
        )
        for field in (word, tag, char):
            field.build_vocab(train)
        batches = list(lib.data.BucketIterator(valid, 64, train=False))
        return len(train), word.vocab, tag.vocab, char.vocab, batches

    assert agree(program)[0] == 3394
