"""Setting a context variable for the length of a block."""

import contextvars
from typing import Any


class set_within:
    """Sets a variable inside `with`. It runs for every row, and a class is faster than a generator."""

    def __init__(self, variable: contextvars.ContextVar[Any], value: object) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)
