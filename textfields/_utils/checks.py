"""Checks of options, so that a wrong one is refused where it is given."""

import codecs
import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from .errors import UsageError, excerpt, listing, suggestion

MAX_NESTING = 32


def check_int(name: str, value: object, least: int = 0, most: int = 2**63 - 1) -> int:
    """An integer from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(
            f"must be a whole number, at least {least}; got {excerpt(value)}.", option=name
        )
    if int(value) > most:
        raise UsageError(f"can be at most {most:,}; got {excerpt(value)}.", option=name)
    return int(value)


def check_optional_int(
    name: str, value: object, least: int = 0, most: int = 2**63 - 1
) -> int | None:
    """An integer from `least` to `most`, or None."""
    return None if value is None else check_int(name, value, least, most)


def check_bool(name: str, value: object) -> bool:
    """True or False, and nothing that is merely truthy, such as the string 'false'."""
    if not isinstance(value, bool | np.bool_):
        raise UsageError(f"must be True or False; got {excerpt(value)}.", option=name)
    return bool(value)


def check_choice(name: str, value: object, allowed: Collection[str]) -> str:
    """One of a few strings."""
    if not isinstance(value, str) or value not in allowed:
        raise UsageError(f"must be one of {listing(allowed)}; got {excerpt(value)}.", option=name)
    return value


def check_optional_str(name: str, value: object) -> str | None:
    """A string, or None."""
    if value is not None and not isinstance(value, str):
        raise UsageError(f"must be a string or None; got {excerpt(value)}.", option=name)
    return value


def check_dtype(name: str, value: object, allowed: Collection[str]) -> str:
    """The name of a dtype that is given by name, or as NumPy's or torch's."""
    spelled = getattr(value, "__name__", str(value)).removeprefix("torch.")
    return check_choice(name, spelled, allowed)


def check_encoding(encoding: str) -> str:
    """The usual name of a text encoding. Readers handle byte-order marks themselves."""
    try:
        "a".encode(encoding)  # unlike a look-up, this refuses codecs that are not for text
        return codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, TypeError, ValueError):
        raise UsageError(
            f"must name a text encoding, such as 'cp1252'; got {excerpt(encoding)}.",
            option="encoding",
        ) from None


def sort_by_id(name: str, things: Any) -> Any:
    """`things` in id order: a list as it is, or a dict of ids sorted by them. A set is refused."""
    if isinstance(things, Mapping):
        ids = list(things.values())
        are_ints = all(isinstance(i, numbers.Integral) for i in ids)
        if are_ints and sorted(ids) == list(range(len(ids))):
            return sorted(things, key=things.__getitem__)
    if isinstance(things, Mapping | set | frozenset):
        raise UsageError(
            f"{name} must be a list, whose order sets the ids, or a dict of ids that count up from 0; "
            f"got {excerpt(things)}."
        )
    return things


def check_keys(owner: str, given: Collection[str], allowed: Collection[str]) -> None:
    """Refuse any key that `owner` does not take."""
    for key in given:
        if key not in allowed:
            raise UsageError(
                f"{owner} has no option {excerpt(key)}.{suggestion(key, allowed)} "
                f"It takes: {listing(allowed, 40)}."
            )


def to_plain_json(name: str, value: object, depth: int = 0) -> Any:
    """A copy of `value` as JSON would give it back: tuples become lists, and keys are sorted."""
    if depth > MAX_NESTING:
        raise UsageError(f"{name} is nested more than {MAX_NESTING} deep. Flatten it.")
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list | tuple):
        return [to_plain_json(name, item, depth + 1) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_plain_json(name, value[key], depth + 1) for key in sorted(value)}
    raise UsageError(
        f"{name} is saved as JSON, which cannot hold {excerpt(value)}. "
        "Use strings, finite numbers, booleans, None, lists, and dicts with string keys."
    )
