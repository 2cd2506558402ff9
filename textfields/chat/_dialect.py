"""Which forms of content and of calls a template can write, found by rendering samples."""

import functools
import json
import re
from typing import Any

from .._utils.errors import DataError
from ._messages import Conversation, Message, get_function, join_parts, with_function
from ._template import ChatTemplate


def say(role: str, content: Any, **more: Any) -> Message:
    """A message."""
    return {"role": role, "content": content, **more}


_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string", "description": "Any"}}}
_FUNCTION = {"name": "tool1", "description": "A tool", "parameters": _PARAMETERS}
_CALL = {"name": "tool1", "arguments": {"key": "Value1"}}
# Python's spelling of None or of a list of parts, which a template writes if it expects a text.
_PYTHON = re.compile(r"""None|['"]text['"]""")

TOOLS = [{"type": "function", "function": _FUNCTION}]
SYSTEM = say("system", "System1")
TEXTS = ("Question1", "Answer1", "Question2", "Answer2")
PLAIN = [say(role, text) for role, text in zip(("user", "assistant") * 2, TEXTS, strict=True)]
CALLING = [
    PLAIN[0],
    say("assistant", None, tool_calls=[{"id": "call00001", "type": "function", "function": _CALL}]),
    say("tool", "Result1", name="tool1", tool_call_id="call00001"),
]


class Dialect:
    """Gives a template messages as they are, or the same in a form that it can write."""

    def __init__(self, template: ChatTemplate) -> None:
        self._template = template
        self._needs_parts = not self._writes(PLAIN, TEXTS[1]) and self._writes(
            [_with_parts(message) for message in PLAIN], TEXTS[1]
        )

    def adapt(self, conversation: Conversation) -> Conversation:
        """The conversation to render."""
        if conversation.is_plain and not self._needs_parts:
            return conversation
        messages = [self._adapt(message) for message in conversation.messages]
        return conversation._replace(messages=messages, is_plain=False)

    def _adapt(self, message: Message) -> Message:
        if "tool_calls" in message:
            message = _with_calls(message, *self._call_form)
        if isinstance(message["content"], list) and message["role"] not in self._roles_with_parts:
            message = message | {"content": join_parts(message["content"])}
        return _with_parts(message) if self._needs_parts else message

    @functools.cached_property
    def _call_form(self) -> tuple[str | None, bool]:
        """The content of a call that has none, and whether its arguments are JSON text."""
        forms = [(nothing, as_text) for as_text in (False, True) for nothing in (None, "")]
        works = (
            f for f in forms if self._writes([PLAIN[0], _with_calls(CALLING[1], *f)], "Value1")
        )
        return next(works, forms[1])

    @functools.cached_property
    def _roles_with_parts(self) -> set[str]:
        calling = [PLAIN[0], _with_calls(CALLING[1], *self._call_form), CALLING[2]]
        samples = [[SYSTEM, PLAIN[0]], PLAIN[:1], PLAIN[:2], calling]
        return {
            role
            for role, sample in zip(("system", "user", "assistant", "tool"), samples, strict=True)
            if self._writes(
                [_with_parts(m, "Part2") if m["role"] == role else m for m in sample], "Part2"
            )
        }

    def _writes(self, messages: list[Message], text: str) -> bool:
        """Whether the template writes `text` for these messages, and no Python values."""
        try:
            found = self._template.render(Conversation(messages))
            usual = self._template.render(Conversation(PLAIN[:1])) if _PYTHON.search(found) else ""
        except DataError:
            return False
        return text in found and _PYTHON.findall(found) == _PYTHON.findall(usual)


def _with_parts(message: Message, *more: str) -> Message:
    if not isinstance(content := message["content"], str):
        return message
    return message | {"content": [{"type": "text", "text": text} for text in (content, *more)]}


def _with_calls(message: Message, nothing: str | None, as_text: bool) -> Message:
    calls = [
        with_function(c, arguments=json.dumps(get_function(c)["arguments"], ensure_ascii=False))
        if as_text
        else c
        for c in message["tool_calls"]
    ]
    content = nothing if message["content"] is None else message["content"]
    return message | {"content": content, "tool_calls": calls}
