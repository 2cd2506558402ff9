"""`torchtext.datasets`, as of 0.6: named corpora, and datasets from files in their formats."""

from ._absent import make_module_getattr
from ._corpora06 import AG_NEWS, TextClassificationDataset, make_dataset_class
from ._text_datasets import LanguageModelingDataset, SequenceTaggingDataset, TranslationDataset

IMDB = make_dataset_class("IMDB")
SST = make_dataset_class("SST")
TREC = make_dataset_class("TREC")
Multi30k = make_dataset_class("Multi30k")
WikiText2 = make_dataset_class("WikiText2")
WikiText103 = make_dataset_class("WikiText103")
PennTreebank = make_dataset_class("PennTreebank")
UDPOS = make_dataset_class("UDPOS")

__all__ = [
    "AG_NEWS",
    "IMDB",
    "SST",
    "TREC",
    "UDPOS",
    "LanguageModelingDataset",
    "Multi30k",
    "PennTreebank",
    "SequenceTaggingDataset",
    "TextClassificationDataset",
    "TranslationDataset",
    "WikiText2",
    "WikiText103",
]

_FETCH = "Fetch the files, for example from the Hugging Face Hub, and use "

__getattr__ = make_module_getattr(
    __name__,
    {
        "IWSLT WMT14": _FETCH + "datasets.TranslationDataset.splits(exts, fields, path=folder).",
        "EnWik9": _FETCH + "datasets.LanguageModelingDataset(path, text_field).",
        "CoNLL2000Chunking": _FETCH + "datasets.SequenceTaggingDataset(path, fields).",
        "SNLI MultiNLI XNLI BABI20 SogouNews DBpedia YelpReviewPolarity YelpReviewFull "
        "YahooAnswers AmazonReviewPolarity AmazonReviewFull": (
            _FETCH + "data.TabularDataset(path, format, fields)."
        ),
    },
)
