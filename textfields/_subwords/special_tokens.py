"""The special tokens of one field: those of its tokenizer, and those that its options name."""

from collections.abc import Mapping

import numpy as np

from .._arrays.ragged import Array
from .._utils.errors import DataError, UsageError, excerpt, listing
from .engine import Engine


def own_tokens(engine: Engine) -> dict[str, str | None]:
    """The tokenizer's unk and pad, and the bos and eos that it adds by itself."""
    template = engine.template(pairs=False)
    bos = template.before[0] if template.before else None
    eos = template.after[-1] if template.after else None
    ids = {"unk": engine.unk, "pad": engine.pad, "bos": bos, "eos": eos}
    return {role: None if index is None else engine.tokens[index] for role, index in ids.items()}


class SpecialTokens:
    """The ids that start, end and pad rows. `named` maps unk, pad, bos and eos to tokens."""

    def __init__(self, engine: Engine, named: Mapping[str, str | None], pairs: bool) -> None:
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
        fills = (self.pad, self.eos, min(engine.specials, default=None), engine.unk, 0)
        self.fill = next(index for index in fills if index is not None)

        chosen = {
            i for i in (*self.template.special_ids, self.pad, self.bos, self.eos) if i is not None
        }
        reserved = (chosen | engine.specials) - {engine.unk}
        self.skipped = chosen | ({self.fill} & reserved)  # what decoding leaves out
        self._reserved = np.zeros(len(engine.tokens), bool)
        self._reserved[list(reserved)] = True

    def replace_spelled(self, ids: Array) -> None:
        """Put unk in place of special ids that came from text. T5 gives one for the text `</s>`."""
        spelled = self._reserved.take(ids)
        if np.count_nonzero(spelled):
            if self._engine.unk is None:
                raise DataError(
                    f"the text spells the special token {excerpt(self._engine.tokens[ids[spelled][0]])}, "
                    "and the tokenizer has no unknown token to put there. Remove it with normalize=."
                )
            ids[spelled] = self._engine.unk

    def _id(self, role: str, token: str | None) -> int | None:
        tokens = self._engine.tokens
        if token is not None and token not in tokens:
            raise UsageError(
                f"The tokenizer has no {excerpt(token)} to be the {role}_token. Use None, or one of "
                f"its special tokens: {listing([tokens[i] for i in sorted(self._engine.specials)])}."
            )
        return None if token is None else tokens.index(token)
