"""Rows that hold other mappings, and answer to dotted keys."""

from typing import Any

_ABSENT = object()


class Nested(dict[str, Any]):
    """A dict in which `row["user.name"]` is `row["user"]["name"]`, unless it is a key itself.

    It is None if `row["user"]` is.
    """

    def __missing__(self, key: object) -> Any:
        value = _reach(self, key) if isinstance(key, str) else _ABSENT
        if value is _ABSENT:
            raise KeyError(key)
        return value

    def __contains__(self, key: object) -> bool:
        return self.get(key, _ABSENT) is not _ABSENT

    def get(self, key: Any, default: Any = None) -> Any:
        try:
            return self[key]
        except KeyError:
            return default


def _reach(value: Any, key: str) -> Any:
    if not isinstance(value, dict):
        return None if value is None else _ABSENT
    if dict.__contains__(value, key):
        return value[key]
    dot = -1
    while (dot := key.find(".", dot + 1)) >= 0:  # the keys on the way may have dots of their own
        found = _reach(dict.get(value, key[:dot], _ABSENT), key[dot + 1 :])
        if found is not _ABSENT:
            return found
    return _ABSENT
