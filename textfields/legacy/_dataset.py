"""`Example`, one preprocessed row, and `Dataset`, a list of them."""

import json
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import torch.utils.data

from .._utils.errors import DataError, UsageError, excerpt, listing, printable, suggestion
from .._utils.optional import require
from ._files import ARCHIVE_SUFFIXES, download_from_url, extract_archive
from ._order import _Shuffler
from ._portable import Portable, pickle_under


@pickle_under("data")
class Example:
    """One preprocessed row, with an attribute for each field. A field of None skips its value."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The example has no {excerpt(name)}. It has: {listing(vars(self))}.")

    @classmethod
    def fromlist(cls, data: Iterable[Any], fields: Iterable[Any]) -> Self:
        """Make an example from values by position.

        Args:
            data: The raw values.
            fields: A `(name, field)` pair for each value. `(names, fields)`, with two tuples, gives
                one value to several fields.
        """
        example = cls()
        for (names, field), value in zip(fields, data, strict=False):
            if field is not None:
                pairs = zip(names, field, strict=True) if type(names) is tuple else [(names, field)]
                example._set_values(pairs, value.rstrip("\n") if isinstance(value, str) else value)
        return example

    @classmethod
    def fromdict(cls, data: Mapping[Any, Any], fields: Mapping[Any, Any]) -> Self:
        """Make an example from values by key.

        Args:
            data: The raw values.
            fields: For each key to use, a `(name, field)` pair or a list of them.
        """
        example = cls()
        for key, target in fields.items():
            example._set_values(list_pairs(target), _get_value(data, key))
        return example

    @classmethod
    def fromJSON(cls, data: str, fields: Mapping[str, Any]) -> Self:
        """Make an example from a JSON object.

        Args:
            data: The JSON text.
            fields: As for `fromdict`. A dotted key selects from nested objects, or lists of them.
        """
        try:
            row = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{excerpt(data)} is not JSON: {printable(error)}.") from None
        return cls.fromdict(*select_json_values(row, fields))

    @classmethod
    def fromCSV(
        cls, data: Sequence[str], fields: Any, field_to_index: Mapping[str, int] | None = None
    ) -> Self:
        """Make an example from the cells of a row.

        Args:
            data: The cells.
            fields: As for `fromlist`, or as for `fromdict` if `field_to_index` is given.
            field_to_index: The column number of each key.
        """
        if field_to_index is None:
            return cls.fromlist(data, fields)
        return cls.fromdict({key: data[at] for key, at in field_to_index.items()}, fields)

    @classmethod
    def fromtree(
        cls, data: str, fields: Sequence[Any], subtrees: bool = False
    ) -> Self | list[Self]:
        """Make an example from the words and the label of a parse tree. This needs NLTK.

        Args:
            data: The tree, in bracket notation.
            fields: Two `(name, field)` pairs: for the text, and for the label.
            subtrees: Return a list, with an example for every subtree.
        """
        examples = [cls.fromlist(row, fields) for row in read_tree(data, subtrees)]
        return examples if subtrees else examples[0]

    def _set_values(self, pairs: Iterable[Any], value: Any) -> None:
        for name, field in pairs:
            if field is not None:
                setattr(self, name, field.preprocess(value))


def read_tree(text: str, subtrees: bool) -> list[tuple[str, str]]:
    """The words and the label of a parse tree, and with `subtrees` those of each subtree."""
    tree = require("nltk.tree", "Reading parse trees").Tree.fromstring(text)
    return [(" ".join(n.leaves()), n.label()) for n in (tree.subtrees() if subtrees else [tree])]


def select_json_values(
    row: Any, fields: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments of `Example.fromdict` for a parsed JSON object, with dotted keys resolved."""
    used = {key: target for key, target in fields.items() if target is not None}
    return {key: _get_dotted(row, key) for key in used}, used


def list_pairs(target: Any) -> list[Any]:
    """The `(name, field)` pairs in one value of a dict of fields."""
    return [] if target is None else target if isinstance(target, list) else [target]


def _get_value(row: Any, key: Any) -> Any:
    if not hasattr(row, "keys"):
        raise DataError(f"{excerpt(row)} has no keys, so it has no {excerpt(key)}.")
    if key not in row:
        keys = list(row.keys())
        raise DataError(
            f"There is no key {excerpt(key)}.{suggestion(key, keys)} The keys are: {listing(keys)}."
        )
    return row[key]


def _get_dotted(row: Any, key: str) -> Any:
    path = key.split(".")
    if isinstance(row, dict) and path[0] not in row and key in row:
        return row[key]
    for part in path:
        row = (
            [_get_value(item, part) for item in row]
            if isinstance(row, list)
            else _get_value(row, part)
        )
    return row


@pickle_under("data")
class Dataset(Portable, torch.utils.data.Dataset[Any]):
    """A list of examples and their fields. `dataset.text` yields each example's `text`.

    Args:
        examples: The `Example` objects.
        fields: `(name, field)` pairs, or a dict of them.
        filter_pred: Keep only the examples for which this function returns True.
    """

    sort_key: Any = None

    def __init__(
        self, examples: Iterable[Any], fields: Any, filter_pred: Callable[[Any], Any] | None = None
    ) -> None:
        if filter_pred is not None:
            examples = filter(filter_pred, examples)
        self.examples: Any = examples if hasattr(examples, "__getitem__") else list(examples)
        self.fields: dict[Any, Any] = dict(fields)
        for names in [name for name in self.fields if isinstance(name, tuple)]:
            self.fields.update(zip(names, self.fields.pop(names), strict=True))

    @classmethod
    def splits(
        cls,
        path: Any = None,
        root: Any = ".data",
        train: Any = None,
        validation: Any = None,
        test: Any = None,
        **kwargs: Any,
    ) -> tuple[Self, ...]:
        """Load one dataset for each file name that is given.

        Args:
            path: The folder that holds the files.
            root: Without `path`, the folder in which `download` looks for the data.
            train: The name of the training file.
            validation: The name of the validation file.
            test: The name of the test file.
            **kwargs: Passed to the subclass's constructor, such as `format` and `fields`.
        """
        folder = cls.download(root) if path is None else path
        names = [name for name in (train, validation, test) if name is not None]
        make: Callable[..., Self] = cls  # a subclass, which takes a path
        return tuple(make(os.path.join(folder, name), **kwargs) for name in names)

    @classmethod
    def download(cls, root: Any, check: Any = None) -> str:
        """Return the folder `root/name/dirname`, from class attributes.

        If `root/name` holds nothing but archives, the class's `urls` are first downloaded to it,
        unless their files are there, and unpacked.

        Args:
            root: The folder that holds datasets.
            check: A folder whose existence shows that there is nothing to download or unpack.
        """
        name, urls = getattr(cls, "name", None), getattr(cls, "urls", ())
        if name is None or not (urls or os.path.isdir(check or os.path.join(root, name))):
            raise UsageError(
                f"{cls.__name__} has nothing to download. Give splits the files' folder, as in path='.'."
            )
        folder = Path(root, name)
        held = (path for path in folder.glob("[!.]*") if not path.name.endswith(ARCHIVE_SUFFIXES))
        if not (os.path.isdir(check) if check else any(held)):
            pairs = [
                url if isinstance(url, tuple) else (url, os.path.basename(url)) for url in urls
            ]
            for file in [download_from_url(url, folder / file) for url, file in pairs]:
                if file.endswith(ARCHIVE_SUFFIXES):
                    extract_archive(file, folder)
        return os.path.join(root, name, getattr(cls, "dirname", ""))

    def split(
        self,
        split_ratio: Any = 0.7,
        stratified: bool = False,
        strata_field: str = "label",
        random_state: Any = None,
    ) -> tuple["Dataset", ...]:
        """Split at random into (train, valid, test), leaving out any part that is empty.

        Args:
            split_ratio: The fraction to train on, or relative sizes as `[train, test]` or `[train,
                test, valid]`. Note that the result has another order.
            stratified: Keep the proportions of `strata_field` in each part.
            strata_field: The name of the field to stratify by.
            random_state: A result of `random.getstate()`. The default is the current state.
        """
        train_share, test_share, valid_share = _parse_split_ratio(split_ratio)
        shuffle = _Shuffler(random_state)
        train: list[Any] = []
        valid: list[Any] = []
        test: list[Any] = []
        for group in self._group_by(strata_field) if stratified else [list(self)]:
            examples = shuffle(group)
            first = round(train_share * len(group))
            second = first + round(test_share * len(group)) if valid_share else len(group)
            train += examples[:first]
            test += examples[first:second]
            valid += examples[second:]
        parts = tuple(Dataset(part, self.fields) for part in (train, valid, test) if part)
        for part in parts:
            part.sort_key = self.sort_key
        return parts

    def filter_examples(self, field_names: Iterable[str]) -> None:
        """Remove out-of-vocabulary tokens from the examples, in place.

        Args:
            field_names: The fields to filter.
        """
        for name in field_names:
            known = self.fields[name].vocab.stoi
            for example in self:
                setattr(example, name, [t for t in getattr(example, name) if t in known])

    def __getitem__(self, i: Any) -> Any:
        return self.examples[i]

    def __len__(self) -> int:
        return len(self.examples)

    def __iter__(self) -> Iterator[Any]:
        yield from self.examples

    def __getattr__(self, attr: str) -> Any:
        fields = vars(self).get("fields", ())
        if attr not in fields:
            raise AttributeError(
                f"The dataset has no {excerpt(attr)}. Its fields are: {listing(fields)}."
            )
        return (getattr(example, attr) for example in self.examples)

    def _group_by(self, name: str) -> Iterable[list[Any]]:
        if self.fields.get(name) is None:
            raise UsageError(
                f"strata_field={excerpt(name)} is not a field.{suggestion(name, self.fields)} "
                f"The fields are: {listing(self.fields)}."
            )
        groups: dict[Any, list[Any]] = {}
        for example in self:
            value = getattr(example, name)
            groups.setdefault(tuple(value) if type(value) is list else value, []).append(example)
        return groups.values()


def _parse_split_ratio(ratio: Any) -> tuple[float, float, float]:
    """Return the fractions of train, test and valid."""
    if isinstance(ratio, float) and 0 < ratio < 1:
        return ratio, 1 - ratio, 0
    if isinstance(ratio, list | tuple) and len(ratio) in (2, 3):
        sizes: list[Any] = [*ratio, 0]
        if all(isinstance(size, numbers.Real) and not size < 0 for size in sizes):
            total = sum(sizes)
            if 0 < total < float("inf"):
                return sizes[0] / total, sizes[1] / total, sizes[2] / total
    raise UsageError(
        "split_ratio must be the fraction to train on, between 0 and 1, or a list of two or three "
        f"sizes, [train, test, valid]; got {excerpt(ratio)}."
    )
