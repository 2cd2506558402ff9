"""Datasets from parallel text, tagged words and running text."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from .._data.read import read_lines, read_parallel
from .._utils.atomic import StrPath
from .._utils.errors import DataError, excerpt, warn
from ._dataset import Dataset, Example
from ._order import interleave_keys
from ._portable import allow_in_pickles, pickle_under


@pickle_under("datasets")
class TranslationDataset(Dataset):
    """Sentence pairs from two parallel files. A pair with an empty side is dropped.

    Args:
        path: The files' path without the extension.
        exts: The extensions of the source and the target file, such as `(".de", ".en")`.
        fields: Two fields, which are named `src` and `trg`, or two `(name, field)` pairs.
        filter_pred: Keep only the examples for which this function returns True.
        **kwargs: Passed to the base class, as in torchtext. It has no further options.
    """

    def __init__(
        self,
        path: StrPath,
        exts: Sequence[str],
        fields: Sequence[Any],
        *,
        filter_pred: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(fields[0], tuple | list):
            fields = [("src", fields[0]), ("trg", fields[1])]
        src, trg = (os.fspath(path) + ext for ext in exts)
        pairs = [(r["src"].strip(), r["trg"].strip()) for r in read_parallel(src=src, trg=trg)]
        if incomplete := [
            line for line, pair in enumerate(pairs, 1) if any(pair) and not all(pair)
        ]:
            warn(
                f"{excerpt(src)}: {len(incomplete):,} pair(s) with one empty side are left out, as in "
                f"torchtext. The first is on line {incomplete[0]}."
            )
        examples = [Example.fromlist(pair, fields) for pair in pairs if all(pair)]
        super().__init__(examples, fields, filter_pred=filter_pred, **kwargs)

    @staticmethod
    @allow_in_pickles
    def sort_key(ex: Any) -> int:
        """Return a key that sorts by source and target length together.

        Args:
            ex: An example.
        """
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
        """Load one dataset for each file stem that is not None.

        Args:
            exts: The extensions of the source and the target files.
            fields: As for the constructor.
            path: The folder that holds the files.
            root: Without `path`, the folder in which `download` looks for the data.
            train: The stem of the training files.
            validation: The stem of the validation files.
            test: The stem of the test files.
            **kwargs: Passed to the constructor, such as `filter_pred`.
        """
        return super().splits(
            path, root, train, validation, test, exts=exts, fields=fields, **kwargs
        )


@pickle_under("datasets")
class SequenceTaggingDataset(Dataset):
    """Tagged sentences from a file with one word per line and a blank line between sentences.

    Args:
        path: The file.
        fields: A `(name, field)` pair for each column.
        encoding: The file's text encoding.
        separator: The string between columns.
        filter_pred: Keep only the examples for which this function returns True.
        **kwargs: Passed to the base class, as in torchtext. It has no further options.
    """

    def __init__(
        self,
        path: StrPath,
        fields: Sequence[Any],
        encoding: str = "utf-8",
        separator: str = "\t",
        *,
        filter_pred: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        fields = list(fields)
        min_columns = max(
            (at + 1 for at, pair in enumerate(fields) if pair[1] is not None), default=0
        )
        sentences = read_sentences(path, encoding, separator, min_columns)
        super().__init__(
            [Example.fromlist(one, fields) for one in sentences],
            fields,
            filter_pred=filter_pred,
            **kwargs,
        )

    @staticmethod
    @allow_in_pickles
    def sort_key(example: Any) -> int:
        """Return the length of the column whose name sorts first.

        Args:
            example: An example.
        """
        columns = vars(example)
        return len(columns[min(columns)]) if columns else 0


@pickle_under("datasets")
class LanguageModelingDataset(Dataset):
    """A whole file as a single example, with the field `text`.

    Args:
        path: The file.
        text_field: The field that tokenizes each line.
        newline_eos: Add `"<eos>"` after each line.
        encoding: The file's text encoding.
        filter_pred: Keep only the examples for which this function returns True.
        **kwargs: Passed to the base class, as in torchtext. It has no further options.
    """

    def __init__(
        self,
        path: StrPath,
        text_field: Any,
        newline_eos: bool = True,
        encoding: str = "utf-8",
        *,
        filter_pred: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        tokens: list[Any] = []
        for line in read_lines(path, encoding=encoding):
            tokens += text_field.preprocess(line + "\n")
            if newline_eos:
                tokens.append("<eos>")
        fields = [("text", text_field)]
        super().__init__(
            [Example.fromlist([tokens], fields)], fields, filter_pred=filter_pred, **kwargs
        )


def read_sentences(
    path: StrPath, encoding: str, separator: str, min_columns: int
) -> Iterator[list[Any]]:
    """Yield each sentence's columns. Unlike `read_conll`, this treats every line as a word."""
    lines = read_lines(path, encoding=encoding)
    stripped = enumerate(line.strip() for line in lines)
    for is_sentence, group in itertools.groupby(stripped, lambda pair: bool(pair[1])):
        if is_sentence:
            words = {index: line.split(separator) for index, line in group}
            width = max(min_columns, len(next(iter(words.values()))))
            for index, cells in words.items():
                if len(cells) != width:
                    raise DataError(
                        f"{lines._where(index)}: {excerpt(lines[index])} has {len(cells)} cell(s), "
                        f"where {width} are expected, so words and tags would not match. Check "
                        "separator=; for a file with comments, use textfields.read_conll."
                    )
            yield [list(column) for column in zip(*words.values(), strict=True)]
