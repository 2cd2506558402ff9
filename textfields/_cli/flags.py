"""A command's arguments as data, for its parser, for messages, and for passing them on."""

import argparse
from collections.abc import Iterable
from typing import Any

NO_CONFIG = "without a config"  # the group of the flags that a config stands in for


class Flag:
    """An argument, described as for argparse. `group` is its heading in --help."""

    def __init__(self, names: str, help: str, *, group: str = "", **settings: Any) -> None:
        self.names, self.group, self.settings = names.split(), group, settings | {"help": help}
        self.dest: str = settings.get("dest", self.names[-1].lstrip("-").replace("-", "_"))

    def __str__(self) -> str:
        return self.names[-1]


def text_flag(names: str, help: str, metavar: str, **settings: Any) -> Flag:
    """A flag whose value is text, such as a token or a column's name, and not a path."""
    return Flag(names, help, metavar=metavar, type=decode_argument, **settings)


def decode_argument(argument: str) -> str:
    """Decode an argument as UTF-8, which Python does not do in an ASCII locale."""
    return argument.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")


def get_given(args: argparse.Namespace, flags: Iterable[Flag]) -> dict[str, Any]:
    """The values of those flags that were given, by the name of their option."""
    return {f.dest: value for f in flags if (value := getattr(args, f.dest)) is not None}
