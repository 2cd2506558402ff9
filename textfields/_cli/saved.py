"""Opening saved files, either as states or as a field or a schema, and the flags for that."""

import argparse
from typing import TypeVar

from .._fields.base import BaseField
from .._schema.schema import Schema
from .._serialization import checkpoints
from .._serialization.serializable import construct, pick_state, with_file_context
from .._serialization.state import CACHE, State
from .._utils.errors import StateError, UsageError, excerpt
from .sources import decode_argument

T = TypeVar("T")


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    """Add --import. Saved files hold no code, so users' steps must be imported."""
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="import a module that registers your steps; repeatable",
    )


def add_key_flag(parser: argparse.ArgumentParser) -> None:
    """Add --key, which chooses among the objects in one file."""
    parser.add_argument(
        "--key", type=decode_argument, help="which object, if the file holds several"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that `load` reads."""
    parser.add_argument("saved", metavar="SAVED", help="a field, a schema or a checkpoint")
    parser.add_argument(
        "--field", type=decode_argument, metavar="NAME", help="use one field of a schema"
    )
    add_key_flag(parser)
    add_import_flag(parser)
    parser.add_argument("--no-verify", action="store_true", help="accept steps that have changed")


def read_states(path: str) -> dict[str, State]:
    """Every state in a file, with its checksums verified. A large cache or table is not copied."""
    with with_file_context(path):
        return checkpoints.read_states(path, copy=False)


def under_key(states: dict[str, T], key: str | None, path: str) -> dict[str, T]:
    """The state that --key names, or all."""
    with with_file_context(path):
        return checkpoints.select_key(states, key)


def load(args: argparse.Namespace) -> Schema | BaseField:
    """The field or the schema that the arguments name."""
    states = under_key(read_states(args.saved), args.key, args.saved)
    usable = {at: s for at, s in states.items() if s.kind not in ("Vocab", "Vectors", CACHE)}
    with with_file_context(args.saved):
        if not usable:
            kind = next(iter(states.values())).kind
            raise StateError(f"This holds a {kind}, and a field or a schema is needed.")
        loaded = construct(pick_state(usable), verify=not args.no_verify)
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
