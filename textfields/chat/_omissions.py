"""Noticing what a template leaves out of a conversation."""

import functools
import json
import re
from typing import Any

from .._subwords.engine import match_any
from .._utils.errors import DataError, excerpt
from ._guard import Guard
from ._messages import Conversation, Message, get_function, join_parts, list_strings, with_function
from ._template import ChatTemplate

_FIX = "Edit the row or give another template=. To use the text as rendered, pass check=False."
_WORD = re.compile(r"\w+|\S")


class OmissionCheck:
    """Refuses conversations of which a template does not write all."""

    def __init__(self, template: ChatTemplate, guard: Guard) -> None:
        self._template, self._guard = template, guard
        # Such as `<think>` and `/no_think`, which a template may take out of a message by design.
        self._flags = match_any(t for t in template.literals if re.fullmatch(r"\W\S*\w\S*", t))
        self._check_roles = functools.lru_cache(256)(self._check_plain)

    def check_messages(self, conversation: Conversation, as_prompt: bool = False) -> None:
        """See that each message, call and tool is written, by giving each a text of its own."""
        if conversation.is_plain:
            self._check_roles(tuple([m["role"] for m in conversation.messages]), as_prompt)
            return
        names: dict[str, str] = {}

        def label(what: str) -> str:
            names[text := f"Label{len(names)}Z"] = what
            return text

        def rename(items: Any, what: str) -> list[Any]:
            return [
                with_function(item, name=label(f"{what} {excerpt(get_function(item)['name'])}"))
                if "name" in get_function(item)
                else item
                for item in items or ()
            ]

        messages = []
        for index, message in enumerate(conversation.messages):
            changes: Message = {}
            if calls := message.get("tool_calls"):  # some templates keep only those in a history
                changes["tool_calls"] = rename(calls, f"from message {index} the call of")
            elif content := message["content"]:
                text = label(f"message {index}, whose role is {excerpt(message['role'])}")
                changes["content"] = (
                    text if isinstance(content, str) else [content[0] | {"text": text}]
                )
            messages.append(message | changes)
        labelled = Conversation(messages, rename(conversation.tools, "the tool"))
        written = set(
            re.findall(r"Label\d+Z", self._template.render(labelled, as_prompt=as_prompt))
        )
        for text, what in names.items():
            if text not in written:
                raise DataError(f"the chat template drops {what}.", hint=_FIX)

    def check_turn(self, index: int, message: Message, turn: str) -> None:
        """See that a turn has the words of its message in order, however they are spaced or quoted."""
        arguments = [get_function(call)["arguments"] for call in message.get("tool_calls", ())]
        parts = {
            "content": join_parts(message["content"]),
            "tool_calls": arguments,
            **{key: message.get(key) for key in ("reasoning_content", "function_call", "refusal")},
        }
        turn = self._guard.restore(turn)
        for key, value in parts.items():
            for text in map(self._guard.restore, list_strings(value) if value else ()):
                if text not in turn and (word := self._find_lost(text, turn)):
                    raise DataError(
                        f"the chat template drops {excerpt(word)} from the {key} of message {index}, "
                        f"and writes only {excerpt(turn)}.",
                        hint=_FIX,
                    )

    def _check_plain(self, roles: tuple[str, ...], as_prompt: bool) -> None:
        self.check_messages(Conversation([{"role": r, "content": "?"} for r in roles]), as_prompt)

    def _find_lost(self, text: str, turn: str) -> str | None:
        done, has_escapes = 0, "\\u" in turn
        for word in _WORD.findall(self._flags.sub(" ", text)):
            spelling = json.dumps(word)[1:-1] if has_escapes and word not in turn else word
            if (found := turn.find(spelling, done)) < 0:
                return str(word)
            done = found + len(spelling)
        return None
