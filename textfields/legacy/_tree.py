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

Contents = dict[str, Any]  # a module's attributes

_LEFT_OUT = "__left_out__"  # advice on the names that a module lacks, as for `make_module_getattr`
_NATIVE = "Use a textfields.Field or SubwordField, which tokenizes, truncates and pads."
_MODELS = "Use the models of transformers, with textfields.SubwordField.from_pretrained."
_READERS = "Fetch the files, and read them with textfields.read_csv or another reader."
_UTILS: Contents = {
    "download_from_url": download_from_url,
    "extract_archive": extract_archive,
    _LEFT_OUT: {
        "unicode_csv_reader": "Use csv.reader.",
        "get_asset_local_path": "Use download_from_url.",
    },
}
_FUNCTIONAL: Contents = {
    "to_map_style_dataset": to_map_style_dataset,
    _LEFT_OUT: {
        "generate_sp_model load_sp_model sentencepiece_numericalizer sentencepiece_tokenizer "
        "custom_replace simple_space_split numericalize_tokens_from_iterator": _NATIVE
    },
}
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
    modules = {"utils": _UTILS} | (_list_06() if version == "0.6" else _list_018())
    for path, contents in modules.items():
        _add(path, contents)
    if version == "0.18":
        loaders = {
            name: fill_corpus_module(_add(f"datasets.{name.lower()}", {}), name)
            for name, corpus in CORPORA.items()
            if corpus.downloads
        }
        vars(sys.modules["torchtext.datasets"]).update(loaders, DATASETS=loaders)


def _list_06() -> dict[str, Contents]:
    packages = {"data": data, "datasets": datasets, "vocab": vocab}
    modules = {
        **{
            name: _pick(one, " ".join([*one.__all__, "__getattr__"]))
            for name, one in packages.items()
        },
        **{
            path: _pick(packages[path.split(".")[0]], names)
            for path, names in _SUBMODULES_06.items()
        },
        **_list_data_helpers(),
    }
    modules["data.dataset"]["RandomShuffler"] = _Shuffler
    modules["datasets.text_classification"]["DATASETS"] = {"AG_NEWS": datasets.AG_NEWS}
    return {
        **modules,
        "legacy": {},
        **{f"legacy.{path}": contents for path, contents in modules.items()},
        **{
            f"experimental{name}": {_LEFT_OUT: {"*": "Try the same name under install('0.18')."}}
            for name in ("", ".datasets", ".functional", ".transforms", ".vectors", ".vocab")
        },
    }


def _list_018() -> dict[str, Contents]:
    vectors = _pick(vocab, "Vectors GloVe FastText CharNGram pretrained_aliases")
    return {
        "data": _pick(data, "get_tokenizer interleave_keys bleu_score") | _FUNCTIONAL,
        **_list_data_helpers(),
        "vocab": vectors | _pick(v018, "Vocab vocab build_vocab_from_iterator"),
        "vocab.vectors": vectors,
        "vocab.vocab": _pick(v018, "Vocab"),
        "vocab.vocab_factory": _pick(v018, "vocab build_vocab_from_iterator"),
        "datasets": {_LEFT_OUT: {_OTHER_CORPORA_018: _READERS}},
        **{name: {_LEFT_OUT: {"*": _NATIVE}} for name in ("transforms", "functional")},
        **{name: {_LEFT_OUT: {"*": _MODELS}} for name in ("models", "nn", "prototype")},
    }


def _list_data_helpers() -> dict[str, Contents]:
    return {
        "data.utils": {
            **_pick(data, "get_tokenizer interleave_keys"),
            "ngrams_iterator": ngrams_iterator,
            "RandomShuffler": _Shuffler,
            # torchtext's pickles name these two
            "_split_tokenizer": data.get_tokenizer(None),
            "_basic_english_normalize": data.get_tokenizer("basic_english"),
        },
        "data.metrics": _pick(data, "bleu_score"),
        "data.functional": _FUNCTIONAL,
    }


def _pick(source: ModuleType, names: str) -> Contents:
    return {name: getattr(source, name) for name in names.split()}


def _add(path: str, contents: Contents) -> ModuleType:
    name = f"torchtext.{path}"
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, is_package=True))
    absent = make_module_getattr(f"textfields's {name}", contents.get(_LEFT_OUT, {}))
    vars(module).update({"__getattr__": absent} | contents)
    parent, _, last = name.rpartition(".")
    vars(sys.modules[parent]).setdefault(last, module)  # `data.batch` stays the function
    return module
