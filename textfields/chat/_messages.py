"""Checking a raw value, and turning it into a conversation."""

import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._utils.checks import MAX_NESTING
from .._utils.errors import DataError, excerpt, listing, suggestion
from .._utils.row_errors import is_missing, wrong_value

Message = dict[str, Any]

# Templates paste the role between special tokens, so a free choice of role could spell one.
ROLES = ("system", "developer", "user", "assistant", "tool")
REASONING = ("reasoning_content", "thinking", "reasoning")

_SHAREGPT_KEYS = {"from": "role", "value": "content"}
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant"}
_EXPECTED = 'a list of {"role", "content"} messages, or a (prompt, completion) pair'


class Conversation(NamedTuple):
    """Messages and tools, as JSON would hold them."""

    messages: list[Message]
    tools: list[Any] | None = None
    learned: Sequence[int] = ()
    """The indices of the assistant's messages that may be learned."""

    is_plain: bool = False
    """Whether it has only roles and texts."""

    def up_to(self, count: int) -> "Conversation":
        """The conversation before the message at this index."""
        return Conversation(self.messages[:count], self.tools, (), self.is_plain)


def to_conversation(value: Any, *, as_prompt: bool = False) -> Conversation:
    """Read any form that a ChatField takes. With `as_prompt`, `(prompt,)` stands for a pair."""
    tools = None
    while isinstance(value, dict | Mapping) and "messages" in value:  # a schema may wrap one again
        value, tools = value["messages"], value.get("tools") if tools is None else tools
    raw, first = _list_messages(value, as_prompt)
    if is_plain := all(map(_is_plain, raw)):
        messages, is_table = list(raw), False
    else:
        messages = [_to_message(index, message) for index, message in enumerate(raw)]
        # A table gives each object all the keys that any has, with None where it had none.
        is_table = len(set(map(len, raw))) == 1 and any(
            is_missing(item) for message in raw for item in message.values()
        )
        for index, message in enumerate(messages):
            _read_calls(index, message, is_table)
    # No prompt leads to a message that opens the conversation.
    learned = [
        index
        for index, message in enumerate(messages)
        if (is_plain or message.pop("weight", 1))
        and message["role"] == "assistant"
        and index >= first
    ]
    tools = None if is_missing(tools) else _read_tools(tools, is_table)
    return Conversation(messages, tools, learned, is_plain and not tools)


def get_function(item: Any) -> Any:
    """The object that has the name of a tool or a call. OpenAI's form nests it."""
    return item.get("function", item)


def with_function(item: Any, **changes: Any) -> Any:
    """A tool or a call, with changes to what `get_function` gives."""
    return item | ({"function": item["function"] | changes} if "function" in item else changes)


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """A copy of JSON data in which each string, keys too, is changed."""
    if isinstance(value, dict):
        return {change(key): map_strings(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def list_strings(value: Any) -> list[str]:
    """Each string in JSON data, keys too."""
    found: list[str] = []
    map_strings(lambda text: found.append(text) or text, value)  # type: ignore[func-returns-value]
    return found


def join_parts(content: str | list[Any] | None) -> str:
    """A message's content as one text."""
    return "".join(part["text"] for part in content) if isinstance(content, list) else content or ""


def _list_messages(value: Any, as_prompt: bool) -> tuple[Sequence[Any], int]:
    """The raw messages, and the index of the first that may be learned."""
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
    if isinstance(value[0], dict | Mapping) or len(value) not in (2, 2 - as_prompt):
        return value, 1
    prompt, *completion = (
        list(half)
        if isinstance(half, list | tuple | np.ndarray)
        else [{"role": r, "content": half}]
        for r, half in zip(("user", "assistant"), value, strict=False)
    )
    if not prompt:
        raise DataError("the prompt has no messages. Drop the row.")
    return list(itertools.chain(prompt, *completion)), len(prompt)


def _is_plain(message: Any) -> bool:
    return (
        type(message) is dict
        and len(message) == 2
        and type(message.get("content")) is type(message.get("role")) is str
        and message["role"] in ROLES
    )


def _to_message(index: int, raw: object) -> Message:
    if not isinstance(raw, Mapping):
        raise DataError(f"expected {_EXPECTED}; message {index} is {excerpt(raw)}.")
    message = {k: v for k, v in to_json_data(raw).items() if not is_missing(v) and v != []}
    if "role" not in message:
        message = {_SHAREGPT_KEYS.get(key, key): value for key, value in message.items()}
        message["role"] = _SHAREGPT_ROLES.get(str(message.get("role")), message.get("role"))
    if (role := message["role"]) not in ROLES:
        raise DataError(
            f"message {index} has the role {excerpt(role)}.{suggestion(role, ROLES)} The roles are "
            f'{listing(ROLES)}. A call of a tool goes in the assistant\'s "tool_calls".'
        )
    content = message.setdefault("content", None)
    if isinstance(content, list) and all(map(_is_text_part, content)):
        message["content"] = _without_none(content)
    elif not isinstance(content, str) and not (content is None and "tool_calls" in message):
        parts = 'Give one text, or a list of {"type": "text", "text": ...} parts.'
        fix = "Fill it in or drop the row." if content is None else parts
        raise DataError(f"message {index} has the content {excerpt(content)}. {fix}")
    if message.get("weight", 1) not in (0, 1):
        raise DataError(f"message {index} has the weight {excerpt(message['weight'])}. Use 0 or 1.")
    if given := [message[key] for key in REASONING if key in message]:
        # Templates read it under either name, so transformers gives them both.
        message |= {"thinking": message.get("thinking", given[0]), "reasoning_content": given[0]}
    return message


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "text" and type(part.get("text")) is str


def _read_calls(index: int, message: Message, is_table: bool) -> None:
    """Parse a message's calls in place. An argument of None stays, unless a table filled it in."""
    if "tool_calls" not in message:
        return
    calls = []
    for call in _list_objects(f"the tool_calls of message {index}", message["tool_calls"]):
        name, arguments = get_function(call).get("name"), get_function(call).get("arguments")
        arguments = _parse(
            f"the arguments in message {index}",
            (_without_none(arguments) if is_table else arguments) or {},
        )
        if not isinstance(name, str) or not isinstance(arguments, dict):
            raise DataError(
                f"message {index} has the call {excerpt(call)}. A call needs a name, and an object "
                'of arguments: {"type": "function", "function": {"name": ..., "arguments": {...}}}.'
            )
        calls.append(with_function(_without_none(call), arguments=arguments))
    message["tool_calls"] = calls


def _read_tools(tools: Any, is_table: bool) -> list[Any] | None:
    tools = _without_none(to_json_data(tools), None if is_table else "default")
    return _list_objects("the tools", _parse("the tools", tools or []) or []) or None


def _list_objects(what: str, value: Any) -> list[Any]:
    """Tools or calls. The list, or each of its items, may be JSON text."""
    items = _parse(what, value)
    if isinstance(items, list):
        items = [_parse(what, item) for item in items]
        if all(isinstance(item, dict) and isinstance(get_function(item), dict) for item in items):
            return items
    raise DataError(f"{what} must be a list of objects; got {excerpt(value)}.")


def _parse(what: str, value: Any) -> Any:
    try:
        return to_json_data(json.loads(value)) if isinstance(value, str) else value
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"{what} are not valid JSON ({error}): {excerpt(value)}.") from None


def to_json_data(value: Any, depth: int = 0) -> Any:
    """A copy made of JSON's own types, with keys in order. Any other object could hide a text."""
    if depth > MAX_NESTING:
        raise DataError(f"a message or a tool is nested more than {MAX_NESTING} deep, the limit.")
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return [to_json_data(item, depth + 1) for item in value]
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {key: to_json_data(item, depth + 1) for key, item in value.items()}
    if value is None or isinstance(value, str | int | float):
        return value
    raise DataError(f"messages and tools hold only what JSON can, and not {excerpt(value)}.")


def _without_none(value: Any, but: str | None = None) -> Any:
    if isinstance(value, dict):
        return {k: _without_none(v, but) for k, v in value.items() if v is not None or k == but}
    return [_without_none(item, but) for item in value] if isinstance(value, list) else value
