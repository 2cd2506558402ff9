"""The special tokens of one field: those of its tokenizer, and those that its options name."""

import functools
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from .._arrays.arrangement import Template
from .._arrays.ragged import Array
from .._utils.errors import DataError, UsageError, excerpt, listing, warn
from .engine import Engine, match_any


def own_tokens(engine: Engine) -> dict[str, str | None]:
    """The tokenizer's unk and pad, and the bos and eos that it adds by itself."""
    template = engine.template(pairs=False)
    bos = template.before[0] if template.before else None
    eos = template.after[-1] if template.after else None
    ids = {"unk": engine.unk, "pad": engine.pad, "bos": bos, "eos": eos}
    return {role: None if index is None else engine.tokens[index] for role, index in ids.items()}


_MANY_IDS = 4096  # from here, finding their range is quicker than looking each up


def replace_spelled(engine: Engine, ids: Array, spelled: Array) -> None:
    """Put unk in place of the `spelled` ids, which are special ones that came from text."""
    if np.count_nonzero(spelled):
        if engine.unk is None:
            raise DataError(
                f"the text spells the special token {excerpt(engine.tokens[ids[spelled][0]])}, and the "
                "tokenizer has no unknown token to put there. Remove it, as a SubwordField's "
                "normalize= can."
            )
        ids[spelled] = engine.unk


class Spelling:
    """Which of the special tokens `names` a text may spell. It warns of those that are `watched`."""

    def __init__(
        self,
        names: Collection[str],
        allow_special: Sequence[str] | str | None,
        watched: Collection[str],
        advice: str = "",
    ) -> None:
        self.allowed = list(names if allow_special == "all" else allow_special or ())
        if unknown := set(self.allowed).difference(names):
            raise UsageError(
                f"takes the tokenizer's special tokens, {listing(names)}; got {listing(unknown)}.",
                option="allow_special",
            )
        self._watched, self._advice = [t for t in watched if t and allow_special is None], advice
        # A character of each, to search for quickly. Many texts have HTML's "<", and few have "|".
        self._clues = {"|" if "|" in token else token[0] for token in self._watched}

    def warn_if_spelled(self, texts: Sequence[str]) -> None:
        """Warn of the first text that spells a special token, unless `allow_special` was given."""
        suspects = [text for clue in self._clues for text in texts if clue in text]
        if suspects and (found := self._watched_pattern.search("\n".join(suspects))):
            self._clues = set()
            warn(
                f"A text spells the special token {excerpt(found[0])}, which does not get its id.",
                hint=f"To give it that id, pass allow_special=[{excerpt(found[0])}]. If it is meant "
                f"as plain text, pass allow_special=[].{self._advice}",
            )

    @functools.cached_property
    def _watched_pattern(self) -> re.Pattern[str]:
        return match_any(self._watched)


class SpecialTokens(Spelling):
    """The ids that start, end and pad rows. `named` maps unk, pad, bos and eos to tokens.

    `published` does so for a pretrained model's config. Those tokens change no text's ids.
    """

    def __init__(
        self,
        engine: Engine,
        named: Mapping[str, str | None],
        pairs: bool,
        allow_special: Sequence[str] | str | None,
        published: Mapping[str, str],
    ) -> None:
        for role, own in own_tokens(engine).items():
            is_fixed = role == "unk" or (own is not None and role != "pad")
            if is_fixed and named[role] != own:
                raise UsageError(
                    f"The tokenizer's own {role}_token is {excerpt(own)}, and cannot become "
                    f"{excerpt(named[role])}. Leave the option out."
                )
        self._engine = engine
        self.pad, self.bos, eos = (self._id(role, named[role]) for role in ("pad", "bos", "eos"))
        self.template = engine.template(pairs).with_bos_eos(self.bos, eos)
        self.eos = engine.eos if eos is None else eos
        self.published = {role: self._id(role, token) for role, token in published.items()}
        fills = (
            self.published.get("pad"),
            self.pad,
            self.eos,
            min(engine.specials, default=None),
            engine.unk,
            0,
        )
        self.fill = next(index for index in fills if index is not None)

        chosen = {
            i for i in (*self.template.special_ids, self.pad, self.bos, self.eos) if i is not None
        }
        reserved = (chosen | engine.specials) - {engine.unk}
        self.skipped = chosen | ({self.fill} & reserved)  # what decoding leaves out
        self.ids = reserved | ({engine.unk} if engine.unk is not None else set())
        names = [engine.tokens[index] for index in sorted(self.ids)]
        super().__init__(
            names,
            allow_special,
            [engine.tokens[index] for index in reserved],
            " For conversations, give the messages to textfields.chat.ChatField, which renders the "
            "model's template itself.",
        )
        self._reserved = np.zeros(len(engine.tokens), bool)
        allowed = set(self.allowed)
        self._reserved[[index for index in reserved if engine.tokens[index] not in allowed]] = True
        self._reserved_range = min(reserved, default=0), max(reserved, default=0)

    def refuse_doubled(self, texts: Sequence[str | Sequence[str]], template: Template) -> None:
        """Refuse a text that spells the bos or eos that `template` adds to it, right where that goes."""
        edges = {str.startswith: template.before[-1:], str.endswith: template.after[:1]}
        for has, edge in edges.items():
            if edge and (token := self._engine.tokens[edge[0]]) in self.allowed:
                joined = (text if isinstance(text, str) else " ".join(text) for text in texts)
                if any(has(text.strip(), token) for text in joined):
                    raise DataError(
                        f"the text spells {excerpt(token)} where the field adds one too, so there "
                        "would be two.",
                        hint="Remove it. For conversations, use textfields.chat.ChatField.",
                    )

    def replace_spelled(self, ids: Array) -> None:
        """Put unk in place of special ids that came from text. T5 gives one for the text `</s>`."""
        low, high = self._reserved_range
        if len(ids) <= _MANY_IDS or (ids.max() >= low and ids.min() <= high):
            replace_spelled(self._engine, ids, self._reserved.take(ids))

    def _id(self, role: str, token: str | None) -> int | None:
        tokens = self._engine.tokens
        if token is not None and token not in tokens:
            raise UsageError(
                f"The tokenizer has no {excerpt(token)} to be the {role}_token. Use None, or one of "
                f"its special tokens: {listing([tokens[i] for i in sorted(self._engine.specials)])}."
            )
        return None if token is None else tokens.index(token)
