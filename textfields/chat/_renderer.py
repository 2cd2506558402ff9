"""Rendering messages so that the template's special tokens and the assistant's turns are known.

A conversation is rendered twice: as it is, and with marks in its messages. Without the marks the two
must agree, or the row is refused. Marks are lone surrogates, which no valid text has:

- A stand-in replaces each character that could start a special token. Whatever special tokens the
  result has are then the template's own, even if it cuts and joins messages.
- One mark follows each message to learn from, and another the message before it. The turn's header
  lies between them, and its end-of-turn token comes next.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from .._subwords.engine import match_any
from .._utils.errors import DataError, UsageError
from ._messages import Message
from ._template import ChatTemplate
from ._tokenizer import ALIAS, Rendered
from ._turns import TurnFormat

_AFTER_OTHER, _AFTER_TURN = "\ud800", "\ud801"
_STAND_INS = range(0xD802, 0xE000)
_MARK = re.compile(f"[{_AFTER_OTHER}{_AFTER_TURN}]")


class Renderer:
    """Renders conversations for a tokenizer whose special tokens have these `aliases`."""

    def __init__(
        self, template: ChatTemplate, turns: TurnFormat, aliases: Mapping[str, str]
    ) -> None:
        self._template, self._aliases = template, aliases
        self._special = match_any(aliases)
        self._headers = [self._alias(header) for header in turns.headers]
        self._end = match_any(aliases[token] for token in turns.end_tokens)
        initials = sorted({token[0] for token in aliases})
        if len(initials) > len(_STAND_INS):
            raise UsageError(
                f"The special tokens start with over {len(_STAND_INS):,} different characters."
            )
        self._guards = [
            (initial, chr(code), _match_initial(initial, template.literals, aliases))
            for initial, code in zip(initials, _STAND_INS, strict=False)
        ]

    def render(
        self, messages: list[Message], learned: Sequence[int] = (), *, as_prompt: bool = False
    ) -> Rendered:
        """Render a conversation, and find the turns of the messages whose indices are `learned`."""
        guarded = [Message(role, self._guard(content)) for role, content in messages]
        marks = {index - 1: _AFTER_OTHER for index in learned if index}
        marks |= dict.fromkeys(learned, _AFTER_TURN)
        marked = guarded.copy()
        for index, mark in marks.items():
            role, content = guarded[index]
            end = len(content.rstrip())  # before the whitespace, so that a template can trim it
            marked[index] = Message(role, content[:end] + mark + content[end:])

        text = self._template.render(marked, as_prompt=as_prompt)
        if ALIAS in text:
            raise DataError("the text has the noncharacter U+FDD0, which is reserved. Remove it.")
        if marked != messages:
            # A template must not act on a special token that a message spells.
            spells = guarded != messages and any(self._special.search(c) for _, c in messages)
            plain = self._template.render(guarded if spells else messages, as_prompt=as_prompt)
            if self._unguard(_unmark(text)) != self._unguard(plain):
                raise _inexact("treats a message here in a way that depends on its exact text")
        text = self._unguard(self._alias(text))
        return Rendered(_unmark(text), list(self._find_turns(text, marks)))

    def _find_turns(self, text: str, marks: Mapping[int, str]) -> Iterator[tuple[int, int]]:
        """Each turn's place in `text`, counted as if that had no marks."""
        found = list(_MARK.finditer(text)) if marks else []
        if [mark[0] for mark in found] != [marks[index] for index in sorted(marks)]:
            raise _inexact("drops, repeats or reorders messages here")
        done = 0
        for count, mark in enumerate(found):
            if mark[0] == _AFTER_OTHER:
                done = max(done, mark.end())
                continue
            header = text.find(self._headers[-1], done, mark.start())
            limit = found[count + 1].start() if count + 1 < len(found) else len(text)
            end = self._end.search(text, mark.end(), limit)
            if header < 0 or end is None:
                raise _inexact("does not start and end an assistant's turn here as it usually does")
            length = next(len(h) for h in self._headers if text.startswith(h, header))
            yield header + length - count, end.start() - count - 1
            done = end.end()

    def _guard(self, content: str) -> str:
        for initial, stand_in, pattern in self._guards:
            if initial in content:
                content = pattern.sub(stand_in, content)
        return content

    def _unguard(self, text: str) -> str:
        for initial, stand_in, _ in self._guards:
            text = text.replace(stand_in, initial)
        return text

    def _alias(self, text: str) -> str:
        parts = self._special.split(text)
        parts[1::2] = map(self._aliases.__getitem__, parts[1::2])
        return "".join(parts)


def _match_initial(
    initial: str, literals: Collection[str], special: Collection[str]
) -> re.Pattern[str]:
    """Match `initial`, except in what the template may look for in a message, such as `</think>`."""
    tokens = [token for token in special if token[0] == initial]
    starts = {token[:end] for token in tokens for end in range(1, len(token) + 1)}
    whole = match_any(tokens)
    tails = {
        literal[found.start() : found.start() + 64]
        for literal in literals
        for found in re.finditer(re.escape(initial), literal)
    }
    harmless = {tail[1:] for tail in tails if tail not in starts and not whole.match(tail)}
    return re.compile(f"{re.escape(initial)}(?!{match_any(harmless).pattern})")


def _unmark(text: str) -> str:
    return text.replace(_AFTER_OTHER, "").replace(_AFTER_TURN, "")


def _inexact(cause: str) -> DataError:
    return DataError(
        f"the chat template {cause}, so its turns cannot be found exactly. Look for an empty message "
        "or an unusual order of roles, and edit or drop the row."
    )
