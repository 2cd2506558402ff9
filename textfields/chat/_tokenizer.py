"""A tokenizer that gives special ids to a template's special tokens, and never to a message's.

Special tokens are read as plain text. Each also has an alias, an ordinary added token, which the
renderer writes where the template meant the token. So a conversation is encoded whole: piece by
piece, a Metaspace tokenizer would give other ids.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.ragged import Array, Ragged
from .._subwords import HuggingFace
from .._utils.errors import DataError, UsageError, excerpt

ALIAS = "\ufdd0"  # a noncharacter, which Unicode reserves for a program's own use
MAX_SPECIAL_TOKENS = 2**16

_FIRST_CODE = 0xF0000  # an alias is ALIAS and one private-use character
_PLAIN = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}


class Rendered(NamedTuple):
    """A conversation's text, with aliases for the template's special tokens."""

    text: str
    turns: Sequence[tuple[int, int]] = ()
    """For each turn to learn from, where its header ends and where its last alias starts."""


class TokenizerFile:
    """The tokens that a `tokenizer.json` lists. `named` ones count as special if it has them."""

    def __init__(self, content: bytes, named: Iterable[object]) -> None:
        try:
            self.spec: dict[str, Any] = json.loads(content)
            vocab, added = self.spec["model"]["vocab"], self.spec.get("added_tokens") or []
            if not isinstance(vocab, dict):
                vocab = {token: index for index, (token, _) in enumerate(vocab)}
            self.added = {token["content"]: token for token in added}
            self.ids: dict[str, int] = vocab | {token["content"]: token["id"] for token in added}
            self.size = max(self.ids.values()) + 1
            self.special = {token["content"] for token in added if token["special"]}
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
            HuggingFace(content)  # which explains what is wrong with most files
            raise DataError("This tokenizer.json does not list its tokens.") from error
        self.special |= {token for token in named if isinstance(token, str) and token in self.ids}
        self.special -= {""}


class ChatTokenizer:
    """Encodes rendered conversations. Only aliases give the ids of the `special` tokens."""

    def __init__(self, file: TokenizerFile, special: Collection[str]) -> None:
        if len(special) > MAX_SPECIAL_TOKENS:
            raise UsageError(
                f"A chat tokenizer can have at most {MAX_SPECIAL_TOKENS:,} special tokens, and this "
                f"has {len(special):,}."
            )
        self.size = file.size
        self.aliases = {t: ALIAS + chr(_FIRST_CODE + i) for i, t in enumerate(sorted(special))}
        added = [token | {"special": name in special} for name, token in file.added.items()]
        added += [
            file.added.get(token, _PLAIN) | {"id": index, "content": alias, "special": False}
            for index, (token, alias) in enumerate(self.aliases.items(), self.size)
        ]
        self._engine = HuggingFace(json.dumps(file.spec | {"added_tokens": added}).encode())
        tokens = self._engine.tokens
        if tokens[self.size :] != list(self.aliases.values()) or any(
            tokens[file.ids[token]] != token for token in special
        ):
            raise DataError("The ids of this tokenizer's added tokens have gaps or repeats.")
        self._aliased_ids = np.array([file.ids[token] for token in self.aliases], np.int32)
        self._is_forged = np.zeros(len(tokens), bool)
        self._is_forged[[i for i in self._aliased_ids if i != self._engine.unk]] = True

    def encode(self, rows: Sequence[Rendered]) -> tuple[Ragged, Array]:
        """The ids of each row, and for each of those ids whether it lies in one of `turns`."""
        ragged = self._engine.encode([row.text for row in rows])
        ids = ragged.values
        places = np.flatnonzero(ids >= self.size)
        if len(places) != sum(row.text.count(ALIAS) for row in rows):
            raise DataError(
                "the tokenizer does not read a special token where the chat template puts it. Is "
                "the template this tokenizer's own?"
            )
        in_turn = self._mark_turns(rows, ragged, places.tolist())
        if (forged := self._is_forged[ids]).any():  # a unigram model has them in its own vocabulary
            if self._engine.unk is None:
                raise DataError(
                    f"a message spells the special token {excerpt(self._engine.tokens[ids[forged][0]])}"
                    ", which the tokenizer can neither read as text nor as unknown. Remove it."
                )
            ids[forged] = self._engine.unk
        ids[places] = self._aliased_ids[ids[places] - self.size]
        return ragged, in_turn

    def decode(self, ids: list[int]) -> str:
        """The text for ids that are known to be in range."""
        return self._engine.decode(ids)

    def _mark_turns(self, rows: Sequence[Rendered], ragged: Ragged, places: list[int]) -> Array:
        """Go from characters to tokens without offsets, which tokenizers 1.0 lacks.

        The nth alias in the texts is the token at `places[n]`. A turn ends at one, and starts where
        the tokens of its lead-in do, which is the text from the alias before it.
        """
        turns, seen = [], 0
        for (text, spans), row_start in zip(rows, ragged.offsets.tolist(), strict=False):
            done = 0
            for start, end in spans:
                seen += text.count(ALIAS, done, start)
                anchor = text.rfind(ALIAS, 0, start)
                first = places[seen - 1] if anchor >= 0 else row_start
                seen, done = seen + text.count(ALIAS, start, end), end
                turns.append((text[max(anchor, 0) : start], first, places[seen] + 1))
            seen += text.count(ALIAS, done)

        texts = list({lead_in for lead_in, _, _ in turns})
        encoded = self._engine.encode(texts)
        lead_ins = {text: encoded[index].tolist() for index, text in enumerate(texts)}
        in_turn = np.zeros(len(ragged.values), bool)
        for text, first, end in turns:
            in_turn[first + self._count_within(lead_ins[text], ragged.values[first:end]) : end] = (
                True
            )
        return in_turn

    def _count_within(self, lead_in: list[int], ids: Array) -> int:
        """How many of `ids` lie wholly in the lead-in. Its end may have merged with the content."""
        if ids[: len(lead_in)].tolist() == lead_in:
            return len(lead_in)
        tokens = self._engine.tokens
        spelling, done = "".join(tokens[index] for index in lead_in), 0
        for count, index in enumerate(ids.tolist()):
            if not spelling.startswith(tokens[index], done):
                if tokens[index].startswith(spelling[done:]):
                    return count
                break
            done += len(tokens[index])
        raise DataError(
            "the start of an assistant's message changes the tokens of its header, so the loss mask "
            'cannot be found exactly. Edit or drop the row, or use train_on="all".'
        )
