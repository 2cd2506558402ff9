"""Finding how a template starts and ends the assistant's turns, by rendering a sample."""

import itertools
import re
from typing import NamedTuple

from .._utils.errors import DataError, UsageError
from ._template import ChatTemplate

_TEXTS = ("Question1", "Answer1", "Question2", "Answer2")
_SAMPLE = list(zip(itertools.cycle(("user", "assistant")), _TEXTS))
# Some templates start a turn differently if it has reasoning.
_WITH_REASONING = [*_SAMPLE[:3], ("assistant", f"<think>\nHmm.\n</think>\n\n{_TEXTS[3]}")]
# Texts are compared in these units, so that `<think>` and `</think>` have nothing in common.
_UNIT = re.compile(r"<[^<>]*>|\[[^\[\]]*\]|\w+|.", re.DOTALL)


class TurnFormat(NamedTuple):
    """What a template writes around the assistant's turns."""

    headers: list[str]
    """What a turn may share with the generation prompt, longest first. Empty if that is nothing."""

    end_tokens: list[str]
    """The end-of-turn tokens. The last turn may have its own. Empty if the template has none."""

    role_tokens: set[str]
    """The tokens that start or end a turn, which some tokenizers do not call special."""

    def check_maskable(self) -> None:
        """Refuse a format in which the assistant's turns cannot be found."""
        if not self.end_tokens:
            cause = "ends the assistant's turns with none of the tokenizer's added tokens"
        elif not self.headers:
            cause = "does not start the assistant's turns as its generation prompt does"
        else:
            return
        raise UsageError(
            f"The chat template {cause}, so the loss mask cannot be found exactly. Use "
            'train_on="all", or give another template as template=.'
        )


def find_turn_format(
    template: ChatTemplate, tokens: re.Pattern[str], eos: str | None
) -> TurnFormat:
    """Read the format off a sample conversation. `tokens` matches the tokenizer's added tokens."""
    try:
        _, before_first, after_first, before_last, after_last = _split_sample(template, _SAMPLE)
        before_reasoning = _split_sample(template, _WITH_REASONING)[-2]
        after_question = _split_sample(template, _SAMPLE[:3])[-1]
        prompt = _split_sample(template, _SAMPLE[:3], as_prompt=True)[-1]
    except DataError as error:
        raise UsageError(f"On a plain conversation, {error}") from error.__cause__

    # Some templates have no generation prompt: what closes the user's turn opens the assistant's.
    closing = _common_start(prompt, after_question)
    skipped = len(closing) if prompt[len(closing) :].strip() else 0
    openings = (before_first, before_last, before_reasoning)
    shared = [_common_start(prompt, opening)[skipped:] for opening in openings]
    headers = sorted({prompt[skipped:], *shared}, key=len, reverse=True) if all(shared) else []

    endings = [_leading_tokens(after, tokens) for after in (after_first, after_last)]
    if not all(endings):
        end_tokens = []
    elif eos is not None and all(eos in ending for ending in endings):
        end_tokens = [eos]
    else:
        end_tokens = sorted({ending[0] for ending in endings})
    first = tokens.findall(prompt[skipped:])[:1]
    return TurnFormat(headers, end_tokens, {*first, *tokens.findall(after_first), *end_tokens})


def _split_sample(
    template: ChatTemplate, sample: list[tuple[str, str]], *, as_prompt: bool = False
) -> list[str]:
    """The template's own text around the messages of a sample."""
    parts = re.split(f"({'|'.join(_TEXTS)})", template.render(sample, as_prompt=as_prompt))
    if parts[1::2] != list(_TEXTS[: len(sample)]):
        raise DataError(
            "the chat template does not write each message's text once. Templates that need a list "
            "of parts as content, as some for images do, cannot be used."
        )
    return parts[::2]


def _common_start(a: str, b: str) -> str:
    pairs = zip(_UNIT.findall(a), _UNIT.findall(b), strict=False)
    return "".join(unit for unit, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _leading_tokens(text: str, tokens: re.Pattern[str]) -> list[str]:
    """The tokens that `text` starts with, with only whitespace between them."""
    found = []
    while match := tokens.match(text := text.lstrip()):
        found.append(match[0])
        text = text[match.end() :]
    return found
