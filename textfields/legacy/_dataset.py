"""A list of examples, with the fields that made them."""

import numbers
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import torch.utils.data

from .._utils.errors import UsageError, excerpt, listing, suggestion
from ._order import _Shuffler
from ._portable import Portable, exported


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
