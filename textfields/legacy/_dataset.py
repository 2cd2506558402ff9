"""`Example`, one preprocessed row, and `Dataset`, a list of them."""

import json
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import torch.utils.data

from .._utils.errors import DataError, UsageError, excerpt, listing, printable, suggestion
from .._utils.optional import require
from ._order import _Shuffler
from ._portable import Portable, exported


@exported("data")
class Example:
    """A row, with an attribute for each field.

    `fields` is a list of `(name, field)` by position, or a dict from keys to one such pair or a
    list of them. A field of None leaves its value out.
    """

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"The example has no {excerpt(name)}. It has: {listing(vars(self))}.")

    @classmethod
    def fromlist(cls, data: Iterable[Any], fields: Iterable[Any]) -> Self:
        """From values by position. A pair of tuples gives one value to several fields."""
        example = cls()
        for (names, field), value in zip(fields, data, strict=False):
            if field is not None:
                pairs = zip(names, field, strict=True) if type(names) is tuple else [(names, field)]
                example._fill(pairs, value.rstrip("\n") if isinstance(value, str) else value)
        return example

    @classmethod
    def fromdict(cls, data: Mapping[Any, Any], fields: Mapping[Any, Any]) -> Self:
        """From values by key."""
        example = cls()
        for key, target in fields.items():
            example._fill(pairs_of(target), _at(data, key))
        return example

    @classmethod
    def fromJSON(cls, data: str, fields: Mapping[str, Any]) -> Self:
        """From a JSON object. A dotted key reaches into objects, and into lists of them."""
        try:
            row = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise DataError(f"{excerpt(data)} is not JSON: {printable(error)}.") from None
        return cls._from_object(row, fields)

    @classmethod
    def fromCSV(
        cls, data: Sequence[str], fields: Any, field_to_index: Mapping[str, int] | None = None
    ) -> Self:
        """From cells: by position, or by the keys to which `field_to_index` gives positions."""
        if field_to_index is None:
            return cls.fromlist(data, fields)
        return cls.fromdict({key: data[at] for key, at in field_to_index.items()}, fields)

    @classmethod
    def fromtree(cls, data: str, fields: Sequence[Any], subtrees: bool = False) -> Any:
        """From the words and the label of a bracketed tree, or a list from all its subtrees."""
        tree = require("nltk.tree", "Example.fromtree").Tree.fromstring(data)
        examples = [
            cls.fromlist([" ".join(node.leaves()), node.label()], fields)
            for node in (tree.subtrees() if subtrees else [tree])
        ]
        return examples if subtrees else examples[0]

    @classmethod
    def _from_object(cls, row: Any, fields: Mapping[str, Any]) -> Self:
        used = {key: target for key, target in fields.items() if target is not None}
        return cls.fromdict({key: _reach(row, key) for key in used}, used)

    def _fill(self, pairs: Iterable[Any], value: Any) -> None:
        for name, field in pairs:
            if field is not None:
                setattr(self, name, field.preprocess(value))


def pairs_of(target: Any) -> list[Any]:
    """The `(name, field)` pairs in one value of a dict of fields."""
    return [] if target is None else target if isinstance(target, list) else [target]


def _at(row: Any, key: Any) -> Any:
    if not hasattr(row, "keys"):
        raise DataError(f"{excerpt(row)} has no keys, so it has no {excerpt(key)}.")
    if key not in row:
        keys = list(row.keys())
        raise DataError(
            f"There is no key {excerpt(key)}.{suggestion(key, keys)} The keys are: {listing(keys)}."
        )
    return row[key]


def _reach(row: Any, key: str) -> Any:
    path = key.split(".")
    if isinstance(row, dict) and path[0] not in row and key in row:
        return row[key]
    for part in path:
        row = [_at(item, part) for item in row] if isinstance(row, list) else _at(row, part)
    return row


@exported("data")
class Dataset(Portable, torch.utils.data.Dataset[Any]):
    """Examples, less those that fail `filter_pred`. `dataset.text` yields each one's `text`."""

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
        """A dataset for each of the files in the folder `path` that is named."""
        folder = cls.download(root) if path is None else path
        names = [name for name in (train, validation, test) if name is not None]
        make: Callable[..., Self] = cls  # a subclass, which takes a path
        return tuple(make(os.path.join(folder, name), **kwargs) for name in names)

    @classmethod
    def download(cls, root: Any, check: Any = None) -> str:
        """The folder `root/name/dirname` of a subclass that has those. Nothing is downloaded."""
        name = getattr(cls, "name", None)
        if name is None or not os.path.isdir(check or os.path.join(root, name)):
            raise UsageError(
                f"{cls.__name__} downloads nothing. Give splits the files' folder, as in path='.'."
            )
        return os.path.join(root, name, getattr(cls, "dirname", ""))

    def split(
        self,
        split_ratio: Any = 0.7,
        stratified: bool = False,
        strata_field: str = "label",
        random_state: Any = None,
    ) -> tuple["Dataset", ...]:
        """Random parts, without any that is empty.

        Three ratios are given as [train, test, valid], and come back as (train, valid, test).
        """
        train_share, test_share, valid_share = _shares(split_ratio)
        shuffled = _Shuffler(random_state)
        train: list[Any] = []
        valid: list[Any] = []
        test: list[Any] = []
        for group in self._strata(strata_field) if stratified else [list(self)]:
            examples = shuffled(group)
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
        """Take the tokens that are not in its vocabulary out of each of these fields."""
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

    def _strata(self, name: str) -> Iterable[list[Any]]:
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


def _shares(ratio: Any) -> tuple[float, float, float]:
    """The shares of train, test and valid."""
    if isinstance(ratio, float) and 0 < ratio < 1:
        return ratio, 1 - ratio, 0
    if isinstance(ratio, list | tuple) and len(ratio) in (2, 3):
        sizes: list[Any] = [*ratio, 0]
        if all(isinstance(size, numbers.Real) and not size < 0 for size in sizes):
            total = sum(sizes)
            if 0 < total < float("inf"):
                return sizes[0] / total, sizes[1] / total, sizes[2] / total
    raise UsageError(
        "split_ratio must be the share to train on, between 0 and 1, or a list of two or three "
        f"sizes, [train, test, valid]; got {excerpt(ratio)}."
    )
