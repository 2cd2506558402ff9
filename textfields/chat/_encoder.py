"""Conversations to ids: a template, a tokenizer, and what samples show of them together."""

import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from .._arrays.ragged import Array, Ragged, unchecked_ragged
from .._arrays.sides import LOSS_MASK
from .._steps.probes import TEXTS
from .._subwords.engine import match_any
from .._utils.errors import DataError
from ._dialect import CALLING, PLAIN, SYSTEM, TOOLS, Dialect, say
from ._guard import Guard
from ._messages import Conversation, to_conversation
from ._renderer import Renderer
from ._template import ChatTemplate
from ._tokenizer import ChatTokenizer, TokenizerFile
from ._turns import find_turn_format


class ChatEncoder:
    """What a ChatField derives from its options and its tokenizer's bytes."""

    def __init__(
        self,
        template: ChatTemplate,
        file: TokenizerFile,
        variables: Mapping[str, Any],
        allow_special: Sequence[str] | str | None,
        check: bool,
    ) -> None:
        added = match_any(token for token in {*file.added, *file.special} if token.strip())
        dialect, eos = Dialect(template), variables.get("eos_token")
        turns = find_turn_format(template, dialect, added, eos)
        self.tokenizer = ChatTokenizer(file, file.special | turns.role_tokens)
        self.guard = Guard(template, self.tokenizer.aliases, allow_special)
        self.stops = [token for token in turns.list_ends() if token in self.tokenizer.aliases]
        self.ids = {token: file.ids[token] for token in self.tokenizer.aliases}
        pads = [variables.get("pad_token"), eos, *turns.end_tokens]
        self.pad = next((file.ids[token] for token in pads if token), 0)
        self._renderer = Renderer(template, dialect, turns, self.guard, check)
        self._check = check

    @functools.cached_property
    def rewrites(self) -> bool:
        """Whether some conversations need several rows."""
        thoughts = [
            {},
            {"reasoning_content": "Hmm."},
            {"content": "<think>\nHmm.\n</think>\n\nYes."},
            {"content": "Hmm.\n</think>\n\nYes."},
        ]
        samples = [(PLAIN, None), ([SYSTEM, *PLAIN], None), ([*CALLING, *PLAIN[1:]], TOOLS)]
        for (messages, tools), thought in itertools.product(samples, thoughts):
            messages = [m | thought if m["role"] == "assistant" else m for m in messages]
            conversation = to_conversation({"messages": messages, "tools": tools})
            with contextlib.suppress(DataError):
                rows = self._renderer.render_rows(conversation)
                if len(rows) > 1 or len(self.tokenizer.encode(rows)[0]) > 1:
                    return True
        return False

    def encode(self, values: Sequence[Any], train_on: str) -> tuple[Ragged, Array]:
        """Rows of ids with their loss mask, and the index of the value that each is from."""
        may_rewrite = train_on != "assistant" or not self._check or self.rewrites
        rows = []
        for source, conversation in enumerate(map(to_conversation, values)):
            if train_on != "assistant":
                last = conversation.learned[-1:] if train_on == "last" else ()
                conversation = conversation._replace(learned=last)
            rows += self._renderer.render_rows(conversation, source, may_rewrite=may_rewrite)
        ragged, sources = self.tokenizer.encode(rows, exact=self._check)
        if len(sources) > len(values) and not may_rewrite:
            cause = (
                "the chat template rewrites an earlier turn here, as it does not in most conversations"
                if len(rows) > len(values)
                else "an assistant's message starts with what joins the last token of its prompt, "
                "such as a line end"
            )
            raise DataError(
                f"{cause}, so later turns would not follow the ids that serving gives.",
                hint='Edit or drop the row, or use train_on="last" or check=False.',
            )
        if train_on == "all":
            ragged.sides[LOSS_MASK].values[:] = 1
        return ragged, sources

    def encode_prompts(self, values: Sequence[Any]) -> Ragged:
        """The ids that a model is to continue."""
        rows = [self._renderer.render_prompt(to_conversation(v, as_prompt=True)) for v in values]
        ragged, _ = self.tokenizer.encode(rows)
        return unchecked_ragged(ragged.values, ragged.offsets)

    def run_probes(self) -> list[Any]:
        """The ids of some fixed conversations. Saved fields hold them, so they never change."""
        question, answer = say("user", TEXTS[1]), say("assistant", " ".join(TEXTS[2:]))
        samples = [
            Conversation([question, answer], is_plain=True),
            Conversation(
                [say("system", TEXTS[2]), question, answer, say("user", TEXTS[4])], is_plain=True
            ),
            Conversation([question], TOOLS),
        ]
        results: list[Any] = []
        for sample in samples:
            try:
                row = self._renderer.render_unchecked(sample, sample.messages[-1] is not answer)
                results.append(self.tokenizer.encode([row])[0].values.tolist())
            except DataError:  # it has no system role, or no token for unknown text
                results.append(None)
        return results
