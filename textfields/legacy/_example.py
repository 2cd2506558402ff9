"""One preprocessed row."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from .._utils.errors import DataError, excerpt, listing, printable, suggestion
from .._utils.optional import require
from ._portable import exported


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
