"""Finding how a template ends the assistant's turns, by rendering samples."""

import contextlib
import itertools
import re
from typing import Any, NamedTuple

from .._utils.errors import DataError, UsageError
from ._dialect import CALLING, PLAIN, TEXTS, TOOLS, Dialect
from ._messages import Conversation, Message
from ._template import ChatTemplate
from ._tokenizer import count_shared

# Texts are compared in these units, so that `<think>` and `</think>` have nothing in common.
UNIT = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\w+|.", re.DOTALL)


class TurnFormat(NamedTuple):
    """What a template writes after the assistant's turns."""

    end_tokens: list[str]
    """The end-of-turn tokens. The last turn may have its own. Empty if the template has none."""

    trailer: str
    """What follows the end-of-turn token at the end of a conversation, and is no part of a turn."""

    next_tokens: list[str]
    """Without end-of-turn tokens, what starts the message after an answer, and after a call."""

    call_tokens: list[str]
    """The token that ends a turn with a call, if the template writes calls."""

    role_tokens: set[str]
    """The tokens that start or end a turn, which some tokenizers do not call special."""

    def list_ends(self) -> list[str]:
        """Each token with which a model may end its turn."""
        return [*self.end_tokens, *self.next_tokens, *self.call_tokens]


def find_turn_format(
    template: ChatTemplate, dialect: Dialect, tokens: re.Pattern[str], eos: str | None
) -> TurnFormat:
    """Read the format off sample conversations. `tokens` matches the tokenizer's added tokens."""

    def render(messages: list[Message], as_prompt: bool = False, tools: Any = None) -> str:
        return template.render(dialect.adapt(Conversation(messages, tools)), as_prompt=as_prompt)

    try:
        *_, after_first, _, after_last = _split_sample(render(PLAIN), 4)
        after_question, prompt = (_split_sample(render(PLAIN[:3], p), 3)[-1] for p in (False, True))
    except DataError as error:
        raise UsageError(f"On a plain conversation, {error}") from error.__cause__

    # Some templates have no generation prompt: what closes the user's turn opens the assistant's.
    closing = common_start(prompt, after_question)
    first = tokens.findall(prompt[len(closing) :].strip() or prompt)[:1]
    endings = [_leading_tokens(after, tokens) for after in (after_first, after_last)]
    end_tokens, next_tokens, call_tokens, trailer = [], endings[0][:1], [], ""
    if all(endings):
        # Of several tokens, a model stops at the last. But a template that always writes its
        # generation prompt has more tokens after that one, which also ends the user's turns.
        shared = endings[0][: count_shared(*endings)][::-1] if prompt != after_question else first
        found = [t for t in (eos, *shared) if t and all(t in ending for ending in endings)]
        ends = [(found or ending)[0] for ending in endings]
        end_tokens, next_tokens, trailer = sorted(set(ends)), [], after_last.partition(ends[1])[2]
    with contextlib.suppress(DataError):
        call = render(CALLING[:2], tools=TOOLS).removesuffix(trailer)
        if end_tokens:
            call_tokens = tokens.findall(call.partition("Value1")[2])[-1:]
        elif next_tokens:
            result = render(CALLING, tools=TOOLS)
            next_tokens += _leading_tokens(result.removeprefix(call.rstrip()), tokens)[:1]

    role_tokens = {*first, *tokens.findall(after_first), *end_tokens}
    return TurnFormat(end_tokens, trailer, next_tokens, call_tokens, role_tokens)


def common_start(a: str, b: str) -> str:
    """The whole words and tags that two texts start with."""
    pairs = zip(UNIT.finditer(a), UNIT.finditer(b), strict=False)
    return "".join(x[0] for x, _ in itertools.takewhile(lambda p: p[0][0] == p[1][0], pairs))


def _split_sample(text: str, count: int) -> list[str]:
    """The template's own text around the first `count` messages of the plain sample."""
    parts = re.split(f"({'|'.join(TEXTS)})", text)
    if parts[1::2] != list(TEXTS[:count]):
        raise DataError("the chat template does not write each message's text once.")
    return parts[::2]


def _leading_tokens(text: str, tokens: re.Pattern[str]) -> list[str]:
    """The tokens that `text` starts with, with only whitespace between them."""
    found = []
    while match := tokens.match(text := text.lstrip()):
        found.append(match[0])
        text = text[match.end() :]
    return found
