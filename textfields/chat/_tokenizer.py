"""A tokenizer that gives special ids to a template's special tokens, and never to a message's.

Special tokens are read as plain text. Each also has an alias, an ordinary added token, which the
renderer writes where the template meant the token. So a conversation is encoded whole: piece by
piece, a Metaspace tokenizer would give other ids.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._arrays.ragged import Array, Ragged, to_lists
from .._arrays.sides import LOSS_MASK, with_token_side
from .._fields.loss_mask import select_tokens
from .._subwords import PLAIN_TOKEN, HuggingFace, list_ids, replace_spelled
from .._utils.errors import DataError, UsageError

ALIAS = "\ufdd0"  # a noncharacter, which Unicode reserves for a program's own use
MAX_SPECIAL_TOKENS = 2**16

_FIRST_CODE = 0xF0000  # an alias is ALIAS and one private-use character
_CUT = ALIAS + chr(_FIRST_CODE + MAX_SPECIAL_TOKENS)  # parts two tokens, and has no id of its own


class Rendered(NamedTuple):
    """A conversation's text, with aliases for the template's special tokens."""

    text: str
    turns: Sequence[tuple[int, int]] = ()
    """For each turn to learn from, where its prompt ends and where its last alias does."""

    source: int = 0
    """The index of the conversation in its batch."""


class TokenizerFile:
    """The tokens that a `tokenizer.json` lists. `named` ones count as special if it has them."""

    def __init__(self, content: bytes, named: Iterable[object]) -> None:
        try:
            self.spec: dict[str, Any] = json.loads(content)
            self.ids = list_ids(self.spec)
            self.added = {token["content"]: token for token in self.spec.get("added_tokens") or ()}
            self.size = max(self.ids.values()) + 1
            self.special = {name for name, token in self.added.items() if token["special"]}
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
            file.added.get(token, PLAIN_TOKEN) | {"id": index, "content": alias, "special": False}
            for index, (token, alias) in enumerate(self.aliases.items(), self.size)
        ]
        self._cut = self.size + len(special)
        added.append(PLAIN_TOKEN | {"id": self._cut, "content": _CUT})
        self._engine = HuggingFace(json.dumps(file.spec | {"added_tokens": added}).encode())
        tokens = self._engine.tokens
        if tokens[self.size :] != [*self.aliases.values(), _CUT] or any(
            tokens[file.ids[token]] != token for token in special
        ):
            raise DataError("The ids of this tokenizer's added tokens have gaps or repeats.")
        self._aliased_ids = np.array([*map(file.ids.get, self.aliases), self._cut], np.int32)
        self._is_forged = np.zeros(len(tokens), bool)
        self._is_forged[[i for i in self._aliased_ids[:-1] if i != self._engine.unk]] = True

    def encode(self, rows: Sequence[Rendered], *, exact: bool = True) -> tuple[Ragged, Array]:
        """The ids of each row, with a loss mask over its turns, and the source of each row.

        A turn's first token may have swallowed the end of its prompt. With `exact`, the two are
        then parted, and the row ends with that turn, since later prompts have the joined token.
        """
        ragged = self._engine.encode([row.text for row in rows])
        ids = ragged.values
        places = np.flatnonzero(ids >= self.size)
        if len(places) != sum(row.text.count(ALIAS) for row in rows):
            raise DataError(
                "the tokenizer does not read a special token where the chat template puts it. Is "
                "the template this tokenizer's own?"
            )
        in_turn, joined = self._mark_turns(rows, ragged, places.tolist())
        if joined and exact:
            return self._encode_apart(rows, joined)
        replace_spelled(self._engine, ids, self._is_forged[ids])  # a unigram model has such pieces
        ids[places] = self._aliased_ids[ids[places] - self.size]
        sources = np.array([row.source for row in rows], np.int64)
        return with_token_side(ragged, LOSS_MASK, in_turn), sources

    def decode(self, ids: list[int]) -> str:
        """The text for ids that are known to be in range."""
        return self._engine.decode(ids)

    def _mark_turns(
        self, rows: Sequence[Rendered], ragged: Ragged, places: list[int]
    ) -> tuple[Array, set[tuple[int, int]]]:
        """The loss mask, and the (row, start) of each turn that does not follow its prompt's ids.

        tokenizers 1.0 has no offsets. But the nth alias in the texts is the token at `places[n]`. A
        turn ends at one, and follows its lead-in, which is its prompt from the last alias on.
        """
        turns, seen = [], 0
        for row, (text, spans, _) in enumerate(rows):
            done = 0
            for start, end in spans:
                seen += text.count(ALIAS, done, start)
                anchor = text.rfind(ALIAS, 0, start)
                first = places[seen - 1] if anchor >= 0 else ragged.offsets[row]
                seen, done = seen + text.count(ALIAS, start, end), end
                turns.append(
                    (text[max(anchor, 0) : start], first, places[seen - 1] + 1, row, start)
                )
            seen += text.count(ALIAS, done)

        texts = list({turn[0] for turn in turns})
        lead_ins = (
            dict(zip(texts, to_lists(self._engine.encode(texts)), strict=True)) if texts else {}
        )
        in_turn, joined = np.zeros(len(ragged.values), np.uint8), set()
        for text, first, end, row, start in turns:
            lead_in = lead_ins[text]
            if (found := ragged.values[first : first + len(lead_in)].tolist()) != lead_in:
                joined.add((row, start))
                lead_in = lead_in[: count_shared(found, lead_in)]
            in_turn[first + len(lead_in) : end] = 1
        return in_turn, joined

    def _encode_apart(
        self, rows: Sequence[Rendered], joined: Collection[tuple[int, int]]
    ) -> tuple[Ragged, Array]:
        """`encode`, with a cut before each of the `joined` turns."""
        whole, parted = to_lists(self._engine.encode(["ab", f"a{_CUT}b"]))
        if self.decode(whole) != self.decode([index for index in parted if index != self._cut]):
            raise DataError(
                "the start of an assistant's message changes the last token of its prompt, and this "
                "tokenizer cannot part the two. Strip the message, or use check=False."
            )
        cut = []
        for row, (text, spans, source) in enumerate(rows):
            turns: list[tuple[int, int]] = []
            for start, end in spans:
                if (row, start) in joined:
                    rest = text[start:] if end == spans[-1][1] else text[start:end]
                    turns.append((start + len(_CUT), end + len(_CUT)))
                    cut.append(Rendered(text[:start] + _CUT + rest, turns, source))
                turns = [] if (row, start) in joined else [*turns, (start, end)]
            cut += [Rendered(text, turns, source)] if turns or not spans else []
        ragged, sources = self.encode(cut, exact=False)
        return select_tokens(ragged, ragged.values != self._cut), sources


def count_shared(a: Sequence[Any], b: Sequence[Any]) -> int:
    """How many items two sequences start with alike."""
    pairs = enumerate(zip(a, b, strict=False))
    return next((index for index, (x, y) in pairs if x != y), min(len(a), len(b)))
