"""Checking a raw value, and turning it into messages."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._subwords import check_encodable
from .._utils.errors import DataError, excerpt, listing, suggestion
from .._utils.row_errors import is_missing, wrong_value

# Templates paste the role between special tokens, so a free choice of role could spell one.
ROLES = ("system", "developer", "user", "assistant", "tool")

_EXPECTED = 'a list of {"role", "content"} messages, or a (prompt, completion) pair of texts'


class Message(NamedTuple):
    """One turn of a conversation."""

    role: str
    content: str


def to_messages(value: Any) -> list[Message]:
    """The messages of a conversation or of a (prompt, completion) pair."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, list | tuple):
        fix = 'For one text, use [{"role": "user", "content": text}].'
        if isinstance(value, Mapping) and "role" in value:
            raise DataError(
                f"expected {_EXPECTED}; got one message.",
                hint="A batch is a list of conversations, as in [[message]].",
            )
        raise wrong_value(value, _EXPECTED, fix if isinstance(value, str) else "")
    if not value:
        raise DataError("the conversation has no messages. Drop the row.")
    if len(value) == 2 and isinstance(value[0], str) and not isinstance(value[1], Mapping):
        value = [{"role": "user", "content": value[0]}, {"role": "assistant", "content": value[1]}]
    messages = [_to_message(index, message) for index, message in enumerate(value)]
    check_encodable(content for _, content in messages)
    return messages


def _to_message(index: int, message: object) -> Message:
    if not isinstance(message, dict | Mapping):
        raise DataError(f"expected {_EXPECTED}; message {index} is {excerpt(message)}.")
    role, content = message.get("role"), message.get("content")
    if len(message) != 2 or role is None or content is None:
        # A table gives every message all the keys that any has, with None where it had none.
        others = [k for k in message if k not in Message._fields and message[k] is not None]
        if others:
            raise DataError(
                f"message {index} has {listing(others)}, and only 'role' and 'content' can be "
                "used. Rename or remove the other keys."
            )
    if not isinstance(role, str) or role not in ROLES:
        raise DataError(
            f"message {index} has the role {excerpt(role)}.{suggestion(role, ROLES)} The roles are "
            f"{listing(ROLES)}."
        )
    if not isinstance(content, str):
        fix = "Fill it in or drop the row." if is_missing(content) else "Give it as one text."
        raise DataError(f"message {index} has the content {excerpt(content)}. {fix}")
    return Message(str(role), str(content))
