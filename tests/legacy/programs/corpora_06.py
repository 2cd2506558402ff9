"""The rows of every corpus, with its options, and the names in each module. For torchtext 0.6."""

import importlib
import random
from collections import Counter

import torchtext
from torchtext import data, datasets
from torchtext.data.field import ReversibleField
from torchtext.data.utils import RandomShuffler, ngrams_iterator
from torchtext.datasets import text_classification
from torchtext.utils import extract_archive

# 0.6 asks Google Drive for the file's name, even if the file is there.
text_classification.download_from_url = lambda url, root: f"{root}/ag_news_csv.tar.gz"


def list_rows(parts):
    return [[vars(example) for example in part] for part in parts]


def load_labeled(corpus, **options):
    return list_rows(corpus.splits(data.Field(), data.LabelField(lower=True), **options))


def load_news(*args, **options):
    parts = text_classification.DATASETS["AG_NEWS"](*args, **options)
    return [(list(part), sorted(part.get_labels()), part.get_vocab().itos) for part in parts]


shuffler = RandomShuffler(random.Random(1).getstate())
with shuffler.use_internal_state():
    drawn = random.random()
pair, raw = (data.Field(), data.Field()), [(name, data.RawField()) for name in "abc"]
modules = [
    "batch",
    "dataset",
    "example",
    "field",
    "functional",
    "iterator",
    "metrics",
    "pipeline",
    "utils",
]
result = {
    "IMDB": load_labeled(datasets.IMDB, path=".data/imdb/aclImdb", train=None),
    "SST": [
        load_labeled(datasets.SST),
        load_labeled(datasets.SST, fine_grained=True, train_subtrees=True),
        load_labeled(datasets.SST, test=None, filter_pred=lambda ex: ex.label != "neutral"),
    ],
    "TREC": [load_labeled(datasets.TREC), load_labeled(datasets.TREC, fine_grained=True)],
    "AG_NEWS": [
        load_news(),
        load_news(".data", 2),
        load_news(vocab=torchtext.vocab.Vocab(Counter(["cup"]))),
    ],
    "Multi30k": list_rows(datasets.Multi30k.splits((".en", ".de"), pair, ".data", "val", None)),
    "WikiText103": list_rows(datasets.WikiText103.splits(pair[0], newline_eos=False)),
    "PennTreebank": list_rows(datasets.PennTreebank.splits(pair[0], root=".data")),
    "UDPOS": list_rows(datasets.UDPOS.splits(raw)),
    "iters": [
        [(b.text, b.label) for b in datasets.SST.iters(4, "cpu")[1]],
        [(b.text, b.target) for b in datasets.PennTreebank.iters(2, 5, "cpu")[2]],
    ],
    "download": [datasets.IMDB.download(".data"), datasets.Multi30k.download(".data")],
    "unpacked": extract_archive(".data/wikitext-2/wikitext-2-v1.zip"),
    "shuffled": [drawn, shuffler(range(9))],
    "ngrams": list(ngrams_iterator(list("abcd"), 3)),
    "version": torchtext.__version__,
    "modules": [importlib.import_module(f"torchtext.data.{name}").__name__ for name in modules],
    "has": [hasattr(data, name) for name in ("SubwordField", "custom_replace", "Nothing")]
    + [hasattr(datasets, name) for name in ("SNLI", "EnWik9", "Nothing")]
    + [callable(data.batch), isinstance(pair[0], ReversibleField)],
    "aliases": sorted(set(torchtext.vocab.pretrained_aliases) - {"charngram.100d"}),
}
