"""The modules of each torchtext release, made from this package's objects."""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from . import data, datasets, v018, vocab
from ._absent import make_module_getattr
from ._corpora import CORPORA
from ._corpora018 import fill_corpus_module
from ._files import download_from_url, extract_archive
from ._functions import ngrams_iterator, to_map_style_dataset
from ._order import _Shuffler

_NATIVE = "Use a textfields.Field or SubwordField, which tokenizes, truncates and pads."
_MODELS = "Use the models of transformers, with textfields.SubwordField.from_pretrained."
_READERS = "Fetch the files, and read them with textfields.read_csv or another reader."
_FUNCTIONAL = (
    "generate_sp_model load_sp_model sentencepiece_numericalizer sentencepiece_tokenizer "
    "custom_replace simple_space_split numericalize_tokens_from_iterator"
)
_OTHER_CORPORA_018 = (
    "AmazonReviewFull AmazonReviewPolarity CC100 CNNDM CoLA CoNLL2000Chunking DBpedia EnWik9 "
    "IWSLT2016 IWSLT2017 MNLI MRPC QNLI QQP RTE SQuAD1 SQuAD2 SST2 STSB SogouNews WNLI "
    "YahooAnswers YelpReviewFull YelpReviewPolarity"
)
_SUBMODULES_06 = {
    "data.batch": "Batch",
    "data.dataset": "Dataset TabularDataset",
    "data.example": "Example",
    "data.field": "RawField Field LabelField NestedField ReversibleField SubwordField",
    "data.iterator": "Iterator BucketIterator BPTTIterator batch pool",
    "data.pipeline": "Pipeline",
    "datasets.imdb": "IMDB",
    "datasets.language_modeling": "LanguageModelingDataset WikiText2 WikiText103 PennTreebank",
    "datasets.nli": "SNLI MultiNLI XNLI",
    "datasets.sequence_tagging": "SequenceTaggingDataset UDPOS CoNLL2000Chunking",
    "datasets.sst": "SST",
    "datasets.text_classification": "TextClassificationDataset AG_NEWS",
    "datasets.translation": "TranslationDataset Multi30k IWSLT WMT14",
    "datasets.trec": "TREC",
}


def disable_torchtext_deprecation_warning() -> None:
    """Do nothing, since there is no such warning here."""


def build_tree(version: str) -> None:
    """Fill the module `torchtext`, which is being imported, and add its submodules."""
    vars(sys.modules["torchtext"]).update(
        __path__=[],
        __version__=f"{version}.0",
        disable_torchtext_deprecation_warning=disable_torchtext_deprecation_warning,
    )
    _add(
        "utils",
        {"download_from_url": download_from_url, "extract_archive": extract_archive},
        {"unicode_csv_reader": "Use csv.reader.", "get_asset_local_path": "Use download_from_url."},
    )
    if version == "0.6":
        _build_06("")
        _add("legacy", {})
        _build_06("legacy.")
    else:
        _build_018()


def _build_06(prefix: str) -> None:
    packages = {"data": data, "datasets": datasets, "vocab": vocab}
    for name, source in packages.items():
        module = _add(prefix + name, _pick(source, " ".join(source.__all__)))
        vars(module)["__getattr__"] = source.__getattr__
    for path, names in _SUBMODULES_06.items():
        module = _add(prefix + path, _pick(packages[path.partition(".")[0]], names))
        if path == "data.dataset":
            vars(module)["RandomShuffler"] = _Shuffler
        elif path == "datasets.text_classification":
            vars(module)["DATASETS"] = {"AG_NEWS": datasets.AG_NEWS}
    _add_data_helpers(prefix)
    if not prefix:
        for name in ("", ".datasets", ".functional", ".transforms", ".vectors", ".vocab"):
            _add(f"experimental{name}", {}, {"*": "Try the same name under install('0.18')."})


def _build_018() -> None:
    names = _pick(data, "get_tokenizer interleave_keys bleu_score")
    _add("data", names | {"to_map_style_dataset": to_map_style_dataset}, {_FUNCTIONAL: _NATIVE})
    _add_data_helpers("")
    vectors = _pick(vocab, "Vectors GloVe FastText CharNGram pretrained_aliases")
    _add("vocab", vectors | _pick(v018, "Vocab vocab build_vocab_from_iterator"))
    _add("vocab.vectors", vectors)
    _add("vocab.vocab", _pick(v018, "Vocab"))
    _add("vocab.vocab_factory", _pick(v018, "vocab build_vocab_from_iterator"))
    package = _add("datasets", {}, {_OTHER_CORPORA_018: _READERS})
    loaders = {
        name: fill_corpus_module(_add(f"datasets.{name.lower()}", {}), name)
        for name, corpus in CORPORA.items()
        if corpus.downloads
    }
    vars(package).update(loaders, DATASETS=loaders)
    for name in ("transforms", "functional"):
        _add(name, {}, {"*": _NATIVE})
    for name in ("models", "nn", "prototype"):
        _add(name, {}, {"*": _MODELS})


def _add_data_helpers(prefix: str) -> None:
    helpers = {"ngrams_iterator": ngrams_iterator, "RandomShuffler": _Shuffler}
    helpers |= {  # torchtext's pickles name these
        "_split_tokenizer": data.get_tokenizer(None),
        "_basic_english_normalize": data.get_tokenizer("basic_english"),
    }
    _add(f"{prefix}data.utils", helpers | _pick(data, "get_tokenizer interleave_keys"))
    _add(f"{prefix}data.metrics", _pick(data, "bleu_score"))
    functional = {"to_map_style_dataset": to_map_style_dataset}
    _add(f"{prefix}data.functional", functional, {_FUNCTIONAL: _NATIVE})


def _pick(source: ModuleType, names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names.split()}


def _add(path: str, names: dict[str, Any], left_out: dict[str, str] | None = None) -> ModuleType:
    """Add the module `torchtext.{path}`. `left_out` is as for `make_module_getattr`."""
    name = f"torchtext.{path}"
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(
        names, __getattr__=make_module_getattr(f"textfields's {name}", left_out or {})
    )
    parent, _, last = name.rpartition(".")
    vars(sys.modules[parent]).setdefault(last, module)  # `data.batch` stays the function
    return module
