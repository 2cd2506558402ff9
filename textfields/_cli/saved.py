"""Opening saved files, either as states or as a field or a schema, and the flags for that."""

import argparse
from typing import TypeVar

from .._fields.base import BaseField
from .._schema.schema import Schema
from .._serialization import checkpoints
from .._serialization.serializable import construct, pick_state, with_file_context
from .._serialization.state import CACHE, State
from .._utils.errors import StateError, UsageError, excerpt
from .flags import Flag, text_flag

T = TypeVar("T")

KEY = text_flag("--key", "which object, if the file holds several", "KEY")
IMPORT = Flag(  # saved files hold no code, so users' steps must be imported
    "--import",
    "import a module that registers your steps; repeatable",
    dest="imports",
    action="append",
    metavar="MODULE",
)
FLAGS = (  # those that `load` reads
    Flag("saved", "a field, a schema or a checkpoint", metavar="SAVED"),
    text_flag("--field", "use one field of a schema", "NAME"),
    KEY,
    IMPORT,
    Flag("--no-verify", "accept steps that have changed", action="store_true"),
)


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
