"""0.6's interface to the corpora: a dataset class for each, made from its row of the table."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from .._utils.errors import UsageError, excerpt
from ._corpora import CORPORA, find_file
from ._dataset import Dataset, Example
from ._fields import Field
from ._functions import ListDataset, ngrams_iterator
from ._iterators import BPTTIterator, BucketIterator
from ._portable import allow_in_pickles, pickle_under
from ._text import get_tokenizer
from ._text_datasets import LanguageModelingDataset, SequenceTaggingDataset, TranslationDataset
from .vocab import Vocab, build_vocab_from_iterator


class _Labeled(Dataset):
    """Texts with one label each."""

    @staticmethod
    @allow_in_pickles
    def sort_key(ex: Any) -> int:
        """Return the length of the text of an example.

        Args:
            ex: An example.
        """
        return len(ex.text)

    @classmethod
    def iters(
        cls, batch_size: int = 32, device: Any = 0, root: Any = ".data", vectors: Any = None,
        **kwargs: Any,
    ) -> tuple[BucketIterator, ...]:  # fmt: skip
        """Make a `BucketIterator` for each split, with default fields built on the first.

        Args:
            batch_size: The examples in a batch.
            device: Where the batches go, as for `Iterator`.
            root: The folder that holds the corpus's own folder.
            vectors: Word vectors for the text's vocabulary, as for `Vocab`.
            **kwargs: Other options of `splits`.
        """
        text, label = Field(), Field(sequential=False)
        corpus: Any = cls  # a subclass, whose splits takes fields
        parts = corpus.splits(text, label, root=root, **kwargs)
        text.build_vocab(parts[0], vectors=vectors)
        label.build_vocab(parts[0])
        return BucketIterator.splits(parts, batch_size=batch_size, device=device)


class _Running(LanguageModelingDataset):
    """One long text."""

    @classmethod
    def iters(
        cls, batch_size: int = 32, bptt_len: int = 35, device: Any = 0, root: Any = ".data",
        vectors: Any = None, **kwargs: Any,
    ) -> tuple[BPTTIterator, ...]:  # fmt: skip
        """Make a `BPTTIterator` for each split, with a default field built on the first.

        Args:
            batch_size: The sequences in a batch.
            bptt_len: The length of each.
            device: Where the batches go, as for `Iterator`.
            root: The folder that holds the corpus's own folder.
            vectors: Word vectors for the text's vocabulary, as for `Vocab`.
            **kwargs: Other options of `splits`.
        """
        parts = cls.splits(text := Field(), root=root, **kwargs)
        text.build_vocab(parts[0], vectors=vectors)
        return BPTTIterator.splits(parts, batch_size=batch_size, bptt_len=bptt_len, device=device)


# Each kind's base class, and the arguments that its `splits` takes before `root`.
_KINDS: dict[str, tuple[type[Dataset], list[str]]] = {
    "labeled": (_Labeled, ["text_field", "label_field"]),
    "running": (_Running, ["text_field"]),
    "parallel": (TranslationDataset, ["exts", "fields"]),
    "tagged": (SequenceTaggingDataset, ["fields"]),
}

# What each parameter that `_takes` may give a function is, for its docstring.
_MEANINGS = {
    "path": "The file or folder of the split.",
    "text_field": "The field for the texts.",
    "label_field": "The field for the labels.",
    "fields": "The fields, as the dataset's constructor takes them.",
    "exts": "The endings of the source's and the target's file names.",
    "root": "The folder that holds the corpus's own folder.",
    "train": "The name of the training file.",
    "validation": "The name of the validation file.",
    "test": "The name of the test file.",
    "subtrees": "Make an example of each labelled phrase too.",
    "train_subtrees": "Make an example of each labelled phrase of the training split too.",
    "fine_grained": "Use the corpus's finer classes.",
}


def make_dataset_class(name: str) -> Any:
    """Make the class that 0.6 has for a corpus."""
    corpus = CORPORA[name]
    base, required = _KINDS[corpus.kind]
    files = {split.replace("valid", "validation"): file for split, file in corpus.files.items()}
    parameters = inspect.signature(corpus.read).parameters.values()
    read_options = {one.name: one.default for one in parameters if one.default is not one.empty}
    train_options = {"train_subtrees": False} if "subtrees" in read_options else {}

    @_takes(["self", "path", *required], read_options)
    def read_labeled(
        self: Any, path: Any, text_field: Any, label_field: Any, **options: Any
    ) -> None:
        """Read one split."""
        if read_options:
            label_field.preprocessing = None  # torchtext replaces it, to name the classes
        fields = [("text", text_field), ("label", label_field)]
        rows = corpus.read(os.fspath(path), **{key: options.pop(key) for key in read_options})
        Dataset.__init__(self, [Example.fromlist(row, fields) for row in rows], fields, **options)

    @_takes(["cls", *required], {"root": ".data"} | files | train_options)
    def splits(cls: Any, root: Any, path: Any = None, **options: Any) -> tuple[Dataset, ...]:
        """Load each split whose file name is not None, from `path=` or else from under `root`."""
        names = {split: file for split in files if (file := options.pop(split)) is not None}
        for_train = {"subtrees": options.pop("train_subtrees")} if train_options else {}
        exts = options.get("exts", [""])
        return tuple(
            cls(
                _find(cls, root, file, exts) if path is None else os.path.join(path, file),
                **options,
                **(for_train if split == "train" else {}),
            )
            for split, file in names.items()
        )

    def download(cls: Any, root: Any, check: Any = None) -> Any:
        """Unpack or download what is absent under `root`, and return the folder of the files.

        Args:
            root: The folder that holds the corpus's own folder.
            check: Has no effect: each file is looked for.
        """
        for file in files.values():
            _find(cls, root, file, [".de", ".en"] if corpus.kind == "parallel" else [""])
        return os.path.join(root, cls.name, cls.dirname)

    members = {
        "__doc__": f"The {name} corpus. `splits` loads it from `root/{corpus.name}`.",
        "_corpus": corpus,
        "name": corpus.name,
        "dirname": corpus.dirname,
        "urls": list(corpus.downloads),
        "splits": classmethod(splits),
        "download": classmethod(download),
    }
    if base is _Labeled:
        members["__init__"] = read_labeled
    return pickle_under("datasets")(type(name, (base,), members))


def _takes(required: list[str], defaults: dict[str, Any]) -> Callable[[Any], Any]:
    """Give a function these parameters and `**kwargs`. It gets all of them, by keyword."""
    new, kind = inspect.Parameter, inspect.Parameter.POSITIONAL_OR_KEYWORD

    def decorate(function: Any) -> Any:
        signature = inspect.Signature(
            [new(name, kind) for name in required]
            + [new(name, kind, default=value) for name, value in defaults.items()]
            + [new("kwargs", new.VAR_KEYWORD)]
        )

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            given = defaults | signature.bind(*args, **kwargs).arguments
            others = given.pop("kwargs", {})
            return function(**given, **others)

        call.__signature__ = signature  # type: ignore[attr-defined]
        args = "".join(f"    {n}: {_MEANINGS[n]}\n" for n in [*required[1:], *defaults])
        call.__doc__ = f"{call.__doc__}\n\nArgs:\n{args}    **kwargs: Other options of the dataset."
        return call

    return decorate


def _find(cls: Any, root: Any, file: str, exts: Sequence[str]) -> str:
    """Find a file by the class's attributes, which programs change, say to name a mirror."""
    corpus = dataclasses.replace(cls._corpus, dirname=cls.dirname)
    own = dict(zip(corpus.files.values(), cls.urls, strict=False))
    urls = [own[file]] if file in own and cls.urls == [*corpus.downloads] else cls.urls
    downloads = {url: corpus.downloads.get(url) for url in urls}
    return find_file(corpus, Path(root, cls.name).expanduser(), file, downloads, exts)


@pickle_under("datasets")
class TextClassificationDataset(ListDataset):
    """Rows of a class, counted from 0, and a tensor of ids.

    Args:
        vocab: The vocabulary of the ids.
        data: The rows.
        labels: The set of classes.
    """

    def __init__(self, vocab: Vocab, data: Iterable[Any], labels: set[int]) -> None:
        super().__init__(data)
        self._vocab, self._labels = vocab, labels

    def get_vocab(self) -> Vocab:
        """The vocabulary of the ids."""
        return self._vocab

    def get_labels(self) -> set[int]:
        """The set of classes."""
        return self._labels


def AG_NEWS(
    root: Any = ".data", ngrams: int = 1, vocab: Vocab | None = None, include_unk: bool = False
) -> tuple[TextClassificationDataset, ...]:
    """Load AG News's training and test rows, tokenized by `basic_english` and numericalized.

    Args:
        root: The folder that holds `ag_news_csv`.
        ngrams: Add the n-grams of up to this size to each row's tokens.
        vocab: The vocabulary. The default is built from the training rows.
        include_unk: Has no effect, as in torchtext: unknown tokens always get the id of `<unk>`.
    """
    if vocab is not None and not isinstance(vocab, Vocab):
        raise UsageError(f"vocab must be a torchtext 0.6 Vocab; got {excerpt(vocab)}.")
    corpus, tokenize = CORPORA["AG_NEWS"], get_tokenizer("basic_english")

    corpus = dataclasses.replace(corpus, also_named={})  # root/train.csv is some other file
    parts = [
        list(corpus.read(find_file(corpus, Path(root).expanduser(), file, corpus.downloads)))
        for file in corpus.files.values()
    ]

    def iter_tokens(text: str) -> Iterable[str]:
        return ngrams_iterator(tokenize(text), ngrams)

    words = (
        build_vocab_from_iterator(iter_tokens(t) for _, t in parts[0]) if vocab is None else vocab
    )
    return tuple(
        TextClassificationDataset(
            words,
            [
                (label - 1, torch.tensor([words[t] for t in iter_tokens(text)]))
                for label, text in rows
            ],
            {label - 1 for label, _ in rows},
        )
        for rows in parts
    )
