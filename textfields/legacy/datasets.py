"""`torchtext.datasets`, as of 0.6: datasets from parallel text, tagged words and running text."""

import itertools
import os
from collections.abc import Iterator, Sequence
from typing import Any, Self

from .._data.read import read_lines, read_parallel
from .._utils.atomic import StrPath
from .._utils.errors import DataError, excerpt, warn
from ._absent import explain
from ._dataset import Dataset, Example
from ._order import interleave_keys
from ._portable import exported, harmless

__all__ = ["LanguageModelingDataset", "SequenceTaggingDataset", "TranslationDataset"]


@exported("datasets")
class TranslationDataset(Dataset):
    """The pairs of lines in `path + exts[0]` and `path + exts[1]`, as `src` and `trg`."""

    def __init__(
        self, path: StrPath, exts: Sequence[str], fields: Sequence[Any], **kwargs: Any
    ) -> None:
        if not isinstance(fields[0], tuple | list):
            fields = [("src", fields[0]), ("trg", fields[1])]
        src, trg = (os.fspath(path) + ext for ext in exts)
        pairs = [(r["src"].strip(), r["trg"].strip()) for r in read_parallel(src=src, trg=trg)]
        if halves := [line for line, pair in enumerate(pairs, 1) if any(pair) and not all(pair)]:
            warn(
                f"{excerpt(src)}: {len(halves):,} pair(s) with one empty side are left out, as in "
                f"torchtext. The first is on line {halves[0]}."
            )
        examples = [Example.fromlist(pair, fields) for pair in pairs if all(pair)]
        super().__init__(examples, fields, **kwargs)

    @staticmethod
    @harmless
    def sort_key(ex: Any) -> int:
        """Both sides' lengths at once."""
        return interleave_keys(len(ex.src), len(ex.trg))

    @classmethod
    def splits(  # type: ignore[override]
        cls,
        exts: Sequence[str],
        fields: Sequence[Any],
        path: Any = None,
        root: Any = ".data",
        train: Any = "train",
        validation: Any = "val",
        test: Any = "test",
        **kwargs: Any,
    ) -> tuple[Self, ...]:
        """A dataset for each pair of files in the folder `path` whose stem is not None."""
        return super().splits(
            path, root, train, validation, test, exts=exts, fields=fields, **kwargs
        )


@exported("datasets")
class SequenceTaggingDataset(Dataset):
    """Sentences with one word to a line and a column for each field, between blank lines."""

    def __init__(
        self,
        path: StrPath,
        fields: Sequence[Any],
        encoding: str = "utf-8",
        separator: str = "\t",
        **kwargs: Any,
    ) -> None:
        fields = list(fields)
        least = max((at + 1 for at, pair in enumerate(fields) if pair[1] is not None), default=0)
        sentences = _sentences(path, encoding, separator, least)
        super().__init__([Example.fromlist(one, fields) for one in sentences], fields, **kwargs)

    @staticmethod
    @harmless
    def sort_key(example: Any) -> int:
        """The length of the column whose name sorts first."""
        columns = vars(example)
        return len(columns[min(columns)]) if columns else 0


@exported("datasets")
class LanguageModelingDataset(Dataset):
    """A whole file as one example, `text`, with "<eos>" after each line if `newline_eos`."""

    def __init__(
        self,
        path: StrPath,
        text_field: Any,
        newline_eos: bool = True,
        encoding: str = "utf-8",
        **kwargs: Any,
    ) -> None:
        tokens: list[Any] = []
        for line in read_lines(path, encoding=encoding):
            tokens += text_field.preprocess(line + "\n")
            if newline_eos:
                tokens.append("<eos>")
        fields = [("text", text_field)]
        super().__init__([Example.fromlist([tokens], fields)], fields, **kwargs)


def _sentences(path: StrPath, encoding: str, separator: str, least: int) -> Iterator[list[Any]]:
    """Each sentence's columns. Unlike `read_conll`, this takes every line for a word."""
    lines = read_lines(path, encoding=encoding)
    stripped = enumerate(line.strip() for line in lines)
    for is_sentence, group in itertools.groupby(stripped, lambda pair: bool(pair[1])):
        if is_sentence:
            words = {index: line.split(separator) for index, line in group}
            width = max(least, len(next(iter(words.values()))))
            for index, cells in words.items():
                if len(cells) != width:
                    raise DataError(
                        f"{lines._where(index)}: {excerpt(lines[index])} has {len(cells)} cell(s), "
                        f"where {width} are due, so words and tags would not match. Check "
                        "separator=; for a file with comments, use textfields.read_conll."
                    )
            yield [list(column) for column in zip(*words.values(), strict=True)]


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
