"""Opening saved files: as bare states, or as a field or a schema that can run."""

import argparse
import os
from typing import TypeVar

from .._fields.base import BaseField
from .._schema.schema import Schema
from .._serialization import checkpoints, tensorfile
from .._serialization.serializable import Serializable, with_file_context
from .._serialization.state import CACHE, SPEC, State, unflatten
from .._utils.errors import StateError, UsageError, excerpt, listing
from .sources import text

T = TypeVar("T")


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    """The flag that registers users' steps, since no file can."""
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="import a module that registers your steps; repeatable",
    )


def add_key_flag(parser: argparse.ArgumentParser) -> None:
    """The flag that chooses among the objects in one file."""
    parser.add_argument("--key", type=text, help="which object, if the file holds several")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """What `load` reads."""
    parser.add_argument("saved", metavar="SAVED", help="a field, a schema or a checkpoint")
    parser.add_argument("--field", type=text, metavar="NAME", help="use one field of a schema")
    add_key_flag(parser)
    add_import_flag(parser)
    parser.add_argument("--no-verify", action="store_true", help="accept steps that have changed")


def read_states(path: str) -> dict[str, State]:
    """Every state in a file, with its checksums verified. A large cache or table is not copied."""
    with with_file_context(path):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                is_tensorfile = tensorfile.is_tensorfile(file.read(9))
            if is_tensorfile and SPEC in (flat := tensorfile.mapped(path)):
                return {"": unflatten(flat)}
        return checkpoints.read_states(path)


def under_key(states: dict[str, T], key: str | None, path: str) -> dict[str, T]:
    """The state that --key names, or all."""
    if key is not None and key not in states:
        raise StateError(f"{path}: Nothing is saved under {excerpt(key)}; try {listing(states)}.")
    return states if key is None else {key: states[key]}


def load(args: argparse.Namespace) -> Schema | BaseField:
    """The field or the schema that the arguments name."""
    states = under_key(read_states(args.saved), args.key, args.saved)
    usable = {at: s for at, s in states.items() if s.kind not in ("Vocab", "Vectors", CACHE)}
    with with_file_context(args.saved):
        if not usable:
            kind = next(iter(states.values())).kind
            raise StateError(f"This holds a {kind}, and a field or a schema is needed.")
        loaded = Serializable._choose(usable, None, not args.no_verify)
        assert isinstance(loaded, Schema | BaseField)
        if args.field is None:
            return loaded
        if not isinstance(loaded, Schema):
            raise UsageError("This holds one field, and no schema. Leave out --field.")
        field: BaseField = loaded[args.field]
        if (leader := getattr(field, "follows", None)) is not None:
            raise UsageError(
                f"{excerpt(args.field)} follows {excerpt(leader)}, and needs whole rows. "
                "Leave out --field."
            )
        return field
