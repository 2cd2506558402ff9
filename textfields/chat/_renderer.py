"""Rendering a conversation as a prompt, or as rows in which each learned turn follows its prompt.

A turn is what its message adds to the prompt for the conversation before it. It joins the row of
the turn before if that prompt starts with the row, and otherwise starts a new one.
"""

from typing import NamedTuple

from .._subwords.engine import match_any
from .._utils.errors import DataError, excerpt
from ._dialect import Dialect
from ._guard import Guard
from ._messages import Conversation, join_parts
from ._omissions import OmissionCheck
from ._template import ChatTemplate
from ._tokenizer import Rendered, count_shared
from ._turns import TurnFormat, common_start

MAX_TURNS = 1000  # each one's prompt is rendered, so time grows with their square

_STOP_HERE = "\ufdd1"  # a noncharacter


class _Row(NamedTuple):
    """The text of the first `size` messages, and the places of the turns to learn in it."""

    size: int
    text: str
    turns: list[tuple[int, int]]
    closer: str = ""  # follows the text, if the template leaves its last turn open


class Renderer:
    """Renders conversations. Without `check`, it takes the text as the template gives it."""

    def __init__(
        self, template: ChatTemplate, dialect: Dialect, turns: TurnFormat, guard: Guard, check: bool
    ) -> None:
        self._render, self._dialect, self._format = template.render, dialect, turns
        self.guard, self._check, self._omissions = guard, check, OmissionCheck(template, guard)
        self._end = match_any(turns.list_ends())

    def render_unchecked(self, conversation: Conversation, as_prompt: bool) -> Rendered:
        """The text of a sample, whatever the template leaves out."""
        original = self._dialect.adapt(conversation)
        guarded = self.guard.protect(original, warns=False)
        text = self._render(guarded, as_prompt=as_prompt)
        self.guard.check(text, original, as_prompt=as_prompt)
        return self.guard.finish(text, (), 0)

    def render_prompt(self, conversation: Conversation) -> Rendered:
        """The text up to where the model writes: in a new turn, or in the assistant's last."""
        *before, last = conversation.messages
        if continues := last["role"] == "assistant":
            # The space shows whether the template trims the message.
            content = f"{join_parts(last['content'])}{_STOP_HERE} "
            conversation = conversation._replace(messages=[*before, last | {"content": content}])
        original = self._dialect.adapt(conversation)
        guarded = self.guard.protect(original)
        text = self._render(guarded, as_prompt=not continues)
        self._verify(text, original, guarded is not original, as_prompt=not continues)
        if continues:
            text, found, rest = text.rpartition(_STOP_HERE)
            if not found or "tool_calls" in last:
                raise DataError(
                    "the last message is the assistant's, and cannot be continued: it has calls, or "
                    "the chat template drops its end. Add the calls' results, or leave it out."
                )
            text = text if rest.startswith(" ") else text.rstrip()
        return self.guard.finish(text, (), 0)

    def render_rows(
        self, conversation: Conversation, source: int = 0, *, may_rewrite: bool = True
    ) -> list[Rendered]:
        """The rows that hold the learned turns. It is quicker if the template rewrites no turn."""
        if len(conversation.learned) > MAX_TURNS:
            raise DataError(
                f"the conversation has {len(conversation.learned):,} turns to learn, and the limit is "
                f'{MAX_TURNS:,}. Divide it, or use train_on="last".'
            )
        original = self._dialect.adapt(conversation)
        guarded = self.guard.protect(original)
        whole = _Row(len(guarded.messages), self._render(guarded), [])
        rows: list[_Row] = []
        try:
            for index in guarded.learned:
                if self._check and guarded.messages[index - 1]["role"] == "assistant":
                    raise DataError(
                        f"messages {index - 1} and {index} are both the assistant's. Serving would "
                        "continue the first, so no prompt leads to the second.",
                        hint='Join them, give the second "weight": 0, or pass check=False.',
                    )
                prompt = self._render(guarded.up_to(index), as_prompt=True)
                row = (
                    None if may_rewrite else self._find_plain_turn(guarded, index, prompt, whole)
                ) or self._find_turn(guarded, index, prompt, whole)
                if rows and (not self._check or prompt.startswith(_get_learned_text(rows[-1]))):
                    row.turns[:0] = rows.pop().turns
                rows.append(row)
        except DataError:
            self._verify(whole.text, original, False)  # a dropped message would be the cause
            raise
        if not rows or whole.text.startswith(_get_learned_text(rows[-1])):
            rows[-1:] = [whole._replace(turns=rows[-1].turns) if rows else whole]
        for row in rows:
            self._verify(row.text, original.up_to(row.size), guarded is not original)
        return [self.guard.finish(row.text + row.closer, row.turns, source) for row in rows]

    def _find_plain_turn(
        self, conversation: Conversation, index: int, prompt: str, whole: _Row
    ) -> _Row | None:
        """The turn in the whole text, if that is its prompt, its content and an end-of-turn token."""
        message, text = conversation.messages[index], whole.text
        if len(message) == 2 and text.startswith(prompt):
            end = self._end.search(text, len(prompt))
            if end and text[len(prompt) : end.start()].strip() == str(message["content"]).strip():
                return _Row(whole.size, text, [(len(prompt), end.end())])
        return None

    def _find_turn(self, conversation: Conversation, index: int, prompt: str, whole: _Row) -> _Row:
        """The turn as the template writes it when it is the last."""
        message, count, start = conversation.messages[index], index + 1, len(prompt)
        if not self._check:
            start = self._find_start(conversation.up_to(index), prompt, whole.text)
            if count < whole.size and (found := self._end.search(whole.text, start)):
                return _Row(whole.size, whole.text, [(start, found.end())])
        is_whole = count == whole.size or not self._check
        text = whole.text if is_whole else self._render(conversation.up_to(count))
        if self._check and not text.startswith(prompt):
            shared = len(common_start(prompt, text))
            served, trained = (self.guard.restore(t[shared : shared + 200]) for t in (prompt, text))
            raise DataError(
                f"the chat template's prompt does not lead to message {index}. After "
                f"{excerpt(self.guard.restore(prompt[max(shared - 30, 0) : shared]))}, serving gives "
                f"{excerpt(served)} and training {excerpt(trained)}.",
                hint='Make them agree with variables=, such as {"enable_thinking": False}, or '
                "template=. To train on the text as rendered, pass check=False.",
            )
        closers = self._format.next_tokens["tool_calls" in message :]
        closer = closers[0] if closers else ""
        turn = text[start:] + closer if closer else text[start:].removesuffix(self._format.trailer)
        if self._check:
            self._omissions.check_turn(index, message, turn)
        *before, after = self.guard.special.split(turn)
        if not before or after.strip() or not self._end.fullmatch(before[-1]):
            raise DataError(
                f"the chat template ends message {index} with no end-of-turn token, so a model would "
                f"not learn to stop: {excerpt(self.guard.restore(turn[-40:]))}.",
                hint='Give another template=, or use train_on="all".',
            )
        return _Row(count, text, [(start, start + len(turn) - len(after))], closer)

    def _find_start(self, before: Conversation, prompt: str, text: str) -> int:
        """Where a turn starts in `text`, which may have only a part of the generation prompt."""
        plain = self._render(before)
        start = len(plain) if prompt.startswith(plain) else count_shared(prompt, plain)
        if not text.startswith(prompt[:start]):
            raise DataError(
                f"the chat template rewrites what comes before message {len(before.messages)}, so "
                'that cannot be found in one row. Use check=True, or train_on="last".'
            )
        return start + len(common_start(prompt[start:], text[start:]))

    def _verify(
        self, text: str, original: Conversation, is_guarded: bool, as_prompt: bool = False
    ) -> None:
        if is_guarded:
            self.guard.check(text, original, as_prompt=as_prompt)
        if self._check:
            self._omissions.check_messages(original, as_prompt)


def _get_learned_text(row: _Row) -> str:
    """A row's text up to the end of its last turn."""
    return (row.text + row.closer)[: row.turns[-1][1]]
