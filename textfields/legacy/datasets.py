"""`torchtext.datasets`, as of 0.6: the classes that read your own files."""

from ._absent import explain
from ._corpora import LanguageModelingDataset, SequenceTaggingDataset, TranslationDataset

__all__ = ["LanguageModelingDataset", "SequenceTaggingDataset", "TranslationDataset"]

_FETCH = "Nothing here downloads corpora. Fetch the files, from the Hugging Face Hub say, and use "

__getattr__ = explain(
    __name__,
    {
        "Multi30k IWSLT WMT14": (
            _FETCH + "datasets.TranslationDataset.splits(exts, fields, path=folder)."
        ),
        "WikiText2 WikiText103 PennTreebank EnWik9": (
            _FETCH + "datasets.LanguageModelingDataset(path, text_field)."
        ),
        "UDPOS CoNLL2000Chunking": _FETCH + "datasets.SequenceTaggingDataset(path, fields).",
        "IMDB SST TREC SNLI MultiNLI XNLI BABI20 TextClassificationDataset AG_NEWS SogouNews "
        "DBpedia YelpReviewPolarity YelpReviewFull YahooAnswers AmazonReviewPolarity "
        "AmazonReviewFull": _FETCH + "data.TabularDataset(path, format, fields).",
    },
)
