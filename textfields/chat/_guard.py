"""Telling the template's special tokens from those that a message or a tool spells.

Before rendering, a stand-in replaces each character that could start a special token. Whatever
special tokens the result has are then the template's own, even if it cuts and joins strings.
A wedge, which stands for nothing, goes where only a join could do harm. Both are lone surrogates,
which no valid text has.
"""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence

from .._subwords import Spelling, check_encodable
from .._subwords.engine import match_any
from .._utils.errors import DataError, UsageError
from ._messages import Conversation, list_strings, map_strings
from ._template import ChatTemplate
from ._tokenizer import ALIAS, Rendered

_WEDGE, _JOINT = "\ud800", "\ud801"
_STAND_INS = range(0xD802, 0xE000)


class Guard:
    """Guards conversations for a tokenizer whose special tokens have these `aliases`."""

    def __init__(
        self, template: ChatTemplate, aliases: Mapping[str, str], allow: Sequence[str] | str | None
    ) -> None:
        self._template, self._aliases = template, aliases
        self._spelling = Spelling(aliases, allow, aliases)
        allowed = set(self._spelling.allowed)
        self.special, self.allowed = match_any(aliases), match_any(allowed)
        self._forbidden = match_any(aliases.keys() - allowed)
        initials = sorted({token[0] for token in aliases})
        if len(initials) > len(_STAND_INS):
            raise UsageError(
                f"The special tokens start with over {len(_STAND_INS):,} different characters."
            )
        self._guards = [
            (initial, chr(code), _match_initial(initial, template.literals, aliases, allowed))
            for initial, code in zip(initials, _STAND_INS, strict=False)
        ]
        # A template may write a stand-in as JSON or Python escapes it.
        self._originals = {_WEDGE: ""} | {stand_in: c for c, stand_in, _ in self._guards}
        self._escapes = {ascii(stand_in)[1:-1]: stand_in for stand_in in self._originals}
        self._escape = match_any(self._escapes)
        self._rest = _match_rest(template.texts, aliases)

    def protect(self, conversation: Conversation, *, warns: bool = True) -> Conversation:
        """The conversation with stand-ins. It is the same object if it needs none."""
        messages, tools, _, is_plain = conversation
        strings = [m["content"] for m in messages] if is_plain else list_strings([messages, tools])
        check_encodable(strings)
        if list(map(self._protect, strings)) == strings:
            return conversation
        if warns:
            self._spelling.warn_if_spelled(strings)
        messages = [map_strings(self._protect, m) | {"role": m["role"]} for m in messages]
        return conversation._replace(messages=messages, tools=map_strings(self._protect, tools))

    def check(self, text: str, original: Conversation, *, as_prompt: bool = False) -> None:
        """Refuse a text that the stand-ins have changed, unless they hid a special token."""
        if self._forbidden.search(_JOINT.join(list_strings([original.messages, original.tools]))):
            return
        if self.restore(text) != self._template.render(original, as_prompt=as_prompt):
            raise DataError(
                "the chat template treats a message here in a way that depends on a character that "
                "could start a special token. Edit or drop the row."
            )

    def finish(self, text: str, turns: Sequence[tuple[int, int]], source: int) -> Rendered:
        """A rendered text for the tokenizer, and the places of its turns in that."""
        if ALIAS in text:
            raise DataError("the text has the noncharacter U+FDD0, which is reserved. Remove it.")
        edges = itertools.pairwise([0, *itertools.chain(*turns), len(text)])
        parts = self.special.split(_JOINT.join([text[start:end] for start, end in edges]))
        parts[1::2] = map(self._aliases.__getitem__, parts[1::2])
        pieces = self.restore("".join(parts)).split(_JOINT)
        ends = list(itertools.accumulate(map(len, pieces)))
        return Rendered("".join(pieces), list(zip(ends[::2], ends[1::2], strict=False)), source)

    def restore(self, text: str) -> str:
        """A text without stand-ins."""
        if "\\ud" in text:
            text = self._escape.sub(lambda found: self._escapes[found[0]], text)
        for stand_in, original in self._originals.items():
            text = text.replace(stand_in, original)
        return text

    def _protect(self, text: str) -> str:
        if "\\ud" in text:
            text = self._escape.sub(lambda found: found[0].replace("u", f"u{_WEDGE}"), text)
        if self._rest and (found := self._rest.match(text)):
            text = text[: found.end()] + _WEDGE + text[found.end() :]
        for initial, stand_in, pattern in self._guards:
            if initial in text:
                text = pattern.sub(stand_in, text)
        return text


def _match_initial(
    initial: str, literals: Collection[str], special: Collection[str], allowed: Collection[str]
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
    harmless |= {token[1:] for token in tokens if token in allowed}
    return re.compile(f"{re.escape(initial)}(?!{match_any(harmless).pattern})")


def _match_rest(texts: Collection[str], special: Collection[str]) -> re.Pattern[str] | None:
    """Match before what would complete a special token that the template starts, as `"<" + key` does."""
    ends = {text[-size:] for text in texts for size in range(1, 17)}
    rests = {t[size:] for t in special for size in range(1, len(t)) if t[:size] in ends}
    stems = {
        rest[:end]
        for rest in rests
        for end in range(1, len(rest))
        if not re.search(r"\w", rest[end:])
    }
    pattern = rf"\s*(?={match_any(rests).pattern}|{match_any(stems).pattern}\s*\Z)"
    return re.compile(pattern) if rests else None
