"""Conversations as padded ids, with a mask of the tokens to learn from."""

import datetime
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self, cast

import numpy as np

from .._arrays.arrangement import Template
from .._arrays.outputs import Padded, PaddedChat, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Array, Ragged, gather
from .._data.adapters import iterate
from .._export import Export, Exportable, export_chat
from .._fields.decoding import decode_texts
from .._fields.loss_mask import LossMaskField, add_loss_mask, find_unlearned, truncate
from .._fields.options import forwards_to, option
from .._fields.splitter import Splitter
from .._fields.subword import check_allow_special
from .._fields.text_base import TokenInfo
from .._serialization.serializable import with_file_context
from .._serialization.state import State
from .._subwords import Pretrained
from .._utils.atomic import StrPath
from .._utils.checks import check_bool, check_choice, check_optional_int, check_optional_str
from .._utils.errors import DataError, UsageError, excerpt, listing
from .._utils.registry import register
from .._utils.row_errors import with_row_context
from .._vocab.vocab import string_list
from ._encoder import ChatEncoder
from ._pretrained import read_template
from ._template import ChatTemplate, check_date, check_source, check_variables, keep_order
from ._tokenizer import TokenizerFile

_OWN: Any = "(the model's own)"  # only shown in signatures; see `forwards_to`


def _from_pretrained(
    cls: Any,
    name_or_path: Any,
    *,
    specials: Sequence[str] = (),
    revision: str | None = None,
    subfolder: str | None = None,
    token: str | bool | None = None,
    local_files_only: bool = False,
    **options: Any,
) -> Any:
    specials = string_list("specials", specials)
    model = Pretrained(name_or_path, specials, revision, subfolder, token, local_files_only)
    if options.get("template") is None:
        options["template"] = read_template(model)
    if options.get("date") is None and "strftime_now" in check_source(options["template"]):
        options["date"] = datetime.date.today().isoformat()
    own = {name: model.tokens.pop(name, None) for name in ("pad_token", "eos_token")}
    options["variables"] = model.tokens | check_variables(options.get("variables"))
    known = own | options | options["variables"]
    for name in ("eos_token",) if model.config else ("eos_token", "bos_token"):
        if known.get(name) is None and name in check_source(options["template"]):
            raise DataError(
                f"The chat template writes {name}, and no tokenizer_config.json of "
                f"{excerpt(model.name)} names one, so it would be left out.",
                hint='Name it, as eos_token="</s>" or variables={"bos_token": "<s>"}.',
            )
    field = cls(**own | options)
    field.tokenizer_json = np.frombuffer(model.tokenizer, np.uint8)
    with with_file_context(model.name):
        field.process([], return_tensors="np")  # so that an unusable template is refused here
    stops = [[index] for index in model.list_stop_ids() if 0 <= index < field.num_ids]
    field.stop_tokens = [field.decode(ids, stop_at_eos=False) for ids in stops] or None
    return field


@register("ChatField")
class ChatField(LossMaskField, Exportable, Splitter):
    """Turns conversations into the ids of a model's chat template, and a mask for the loss.

    Make one with `from_pretrained`. A value is a list of messages, as OpenAI, TRL or ShareGPT
    writes them; `{"messages": ..., "tools": ...}`; or a `(prompt, completion)` pair of texts or of
    lists of messages, of which only the second is learned.

    Each learned turn follows exactly the ids that `process_prompts` gives for the conversation
    before it. Where the template rewrites earlier turns, a conversation becomes several rows. Where
    it ends no turn with a token, as GLM's, a turn ends with the next role's token.

    A prompt has the ids of transformers' `apply_chat_template`, with three exceptions. A special
    token in a message stays text. Text parts are joined, and arguments are parsed or written as JSON,
    if the template needs that. And the tokenizer is `tokenizer.json` as written, of which
    `AutoTokenizer` replaces parts for some models: for its ids, give it to `from_pretrained`.

    Args:
        template: The chat template, in Jinja.
        train_on: The loss mask covers the turns of the "assistant", only the "last" of those, or
            "all" tokens. A turn is what its message adds to the prompt, up to its end-of-turn
            token. One with `"weight": 0`, or that opens the conversation, is left out.
        variables: What the template is given besides the messages, such as `bos_token`.
        date: The day that the template takes for today, as "2026-01-31".
        pad_token: The token that pads rows to one width. By default, eos does.
        eos_token: The token that ends a text.
        allow_special: The special tokens that get their ids when a message or a tool spells them,
            or "all". By default none do, and the first such text warns; `[]` does not warn.
        check: Refuse a conversation if the template drops a part of it, or its prompt does not
            lead to a learned turn. With False, it is one row, as the template renders it.
        max_length: Keep only this many tokens from the start of a row.
        min_width: Pad every batch to at least this width.
        pad_to_multiple_of: Round the width of a batch up to a multiple of this.
        padding_side: Where `process` puts padding: "right" or "left".
    """

    optional_columns = ("tools",)
    learned = ("tokenizer_json", "stop_tokens")
    incidental = ("train_on", "check", "max_length", "stop_tokens", *LAYOUT_OPTIONS)

    template: str
    train_on: str
    variables: dict[str, Any] | None
    date: str | None
    pad_token: str | None
    eos_token: str | None
    allow_special = option(check_allow_special)
    check = option(check_bool)
    min_width: int
    pad_to_multiple_of: int
    padding_side: str

    tokenizer_json: Array  # the bytes of that file
    stop_tokens: Sequence[str] | None = None  # those of the model's generation config

    def __init__(
        self,
        *,
        template: str,
        train_on: str = "assistant",
        variables: Mapping[str, Any] | None = None,
        date: str | None = None,
        pad_token: str | None = None,
        eos_token: str | None = None,
        allow_special: Sequence[str] | str | None = None,
        check: bool = True,
        max_length: int | None = None,
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
    ) -> None:
        layout = self.declare_padding(min_width, pad_to_multiple_of, padding_side)
        variables = check_variables(variables)
        super().__init__(
            template=check_source(template),
            train_on=check_choice("train_on", train_on, ("assistant", "last", "all")),
            variables=keep_order(variables),
            date=check_date(date),
            pad_token=check_optional_str("pad_token", pad_token),
            eos_token=check_optional_str("eos_token", eos_token),
            allow_special=allow_special,
            check=check,
            max_length=check_optional_int("max_length", max_length, 1),
            min_width=layout.min_width,
            pad_to_multiple_of=layout.pad_to_multiple_of,
            padding_side=layout.padding_side,
        )
        vars(self)["variables"] = variables or None

    @classmethod
    @forwards_to(_from_pretrained)
    def from_pretrained(  # type: ignore[empty-body]
        cls,
        name_or_path: StrPath | Any,
        *,
        specials: Sequence[str] = (),
        revision: str | None = None,
        subfolder: str | None = None,
        token: str | bool | None = None,
        local_files_only: bool = False,
        train_on: str = "assistant",
        template: str | None = None,
        variables: Mapping[str, Any] | None = None,
        date: str | None = None,
        pad_token: str | None = _OWN,
        eos_token: str | None = _OWN,
        allow_special: Sequence[str] | str | None = None,
        check: bool = True,
        max_length: int | None = None,
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
    ) -> Self:
        """Make a field with a model's tokenizer, chat template and special tokens.

            ChatField.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", max_length=2048)

        Args:
            name_or_path: A model on the Hub, its folder, or a transformers tokenizer, as for
                `SubwordField.from_pretrained`.
            specials: Special tokens to add, such as those of a `template` for a base model.
            revision: A branch, tag or commit on the Hub.
            subfolder: Where the files are, inside the model's folder.
            token: Your access token for the Hub. It is not saved.
            local_files_only: Use only what has been downloaded already.
            train_on: The loss mask covers the turns of the "assistant", only the "last" of those,
                or "all" tokens.
            template: A Jinja template to use in place of the model's own.
            variables: More variables for the template, such as `{"enable_thinking": False}`.
            date: The day for a template that writes the date, as "2026-01-31". By default, the
                day of this call. It is saved, so that the ids do not change overnight.
            pad_token: One of the tokenizer's tokens, to pad with.
            eos_token: One of its tokens, which the template is given and `decode` stops at.
            allow_special: The special tokens that get their ids when a message or a tool spells them,
                or "all". By default none do, and the first such text warns; `[]` does not warn.
            check: Refuse a conversation if the template drops a part of it, or its prompt does not
                lead to a learned turn. With False, it is one row, as the template renders it.
            max_length: Keep only this many tokens from the start of a row.
            min_width: Pad every batch to at least this width.
            pad_to_multiple_of: Round the width of a batch up to a multiple of this.
            padding_side: Where `process` puts padding: "right" or "left".
        """

    @property
    def pad_id(self) -> int:
        """The id that pads rows."""
        return self._parts.pad

    @property
    def unk_id(self) -> int | None:
        """The id of the tokenizer's unknown token, if it has one."""
        return self._find_id((self.variables or {}).get("unk_token"))

    @property
    def bos_id(self) -> int | None:
        """The id of the model's bos token, if it has one."""
        return self._find_id((self.variables or {}).get("bos_token"))

    @property
    def eos_id(self) -> int | None:
        """The id of `eos_token`, if there is one."""
        return self._find_id(self.eos_token)

    @property
    def num_ids(self) -> int:
        """How many different ids the field can give."""
        return self._parts.tokenizer.size

    @property
    def stop_ids(self) -> tuple[int, ...]:
        """The ids at which to stop generating: the template's ends of turns, then the model's eos ids."""
        ids = map(self._find_id, [*self._parts.stops, self.eos_token, *(self.stop_tokens or ())])
        return tuple(dict.fromkeys(index for index in ids if index is not None))

    @property
    def splits_rows(self) -> bool:
        """Whether a conversation may become several rows, as the template rewrites earlier turns."""
        has_turns = self.train_on == "assistant" and self.check
        return has_turns and hasattr(self, "tokenizer_json") and self._parts.rewrites

    def replace(self, **options: Any) -> Self:
        """Make a copy with other options, and the same tokenizer.

        Args:
            **options: Any of the options of `ChatField`. New `variables` are added to the model's
                tokens, such as `bos_token`, as they are in `from_pretrained`.
        """
        if "variables" in options:
            tokens = {n: t for n, t in (self.variables or {}).items() if n.endswith("_token")}
            options["variables"] = tokens | check_variables(options["variables"])
        return super().replace(**options)

    def process_prompts(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Prepare conversations for `generate`: ended by the generation prompt, padded on the left.

        If the last message is the assistant's, the model continues it. A conversation over
        `max_length` raises, since only you know which turns it can spare.

        Args:
            values: Lists of messages, or `{"messages": ..., "tools": ...}`, each up to where the
                model is to write.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        ragged = with_row_context(self._encode_prompts, list(iterate(values, "process_prompts")))
        layout = self._padding_layout._replace(padding_side="left")
        padded = Padded(*ragged.pad(self._parts.pad, "int64", layout))
        return cast(Padded, as_tensors(padded, return_tensors))

    def decode(self, ids: Any, *, stop_at_eos: bool = True) -> str | list[str]:
        """Turn generated ids back into text, up to the end of the turn. It skips -100.

        Args:
            ids: One row of ids, which gives one text, or a batch, which gives a list of texts.
            stop_at_eos: With False, give every token, special ones too. That shows what a model is
                given: pass the output of `process` or `process_prompts`, whose mask drops padding.
        """
        tokenizer, pad, stops = self._parts.tokenizer, self.pad_id, self.stop_ids
        check_bool("stop_at_eos", stop_at_eos)

        def decode_turn(row: list[int]) -> str:
            turn = itertools.takewhile(lambda index: index not in stops, row)
            return tokenizer.decode([index for index in turn if index != pad])

        return decode_texts(
            ids, True, tokenizer.size, decode_turn if stop_at_eos else tokenizer.decode
        )

    def add_columns(self, value: Any, cells: Mapping[str, Any]) -> Any:
        """Give a schema's value together with its row's tools.

        Args:
            value: A conversation.
            cells: The row's cells in `optional_columns`.
        """
        return {"messages": value, **cells}

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        return self.split_to_ragged(values)[0]

    def split_to_ragged(self, values: Sequence[Any]) -> tuple[Ragged, Array]:
        ragged, sources = self._parts.encode(values, self.train_on)
        ragged = truncate(ragged, self.max_length)
        if len(sources) == len(values):
            return ragged, sources
        # Truncation may leave a later row nothing to learn. A conversation keeps at least one.
        kept = ~find_unlearned(ragged)
        kept[np.searchsorted(sources, np.setdiff1d(sources, sources[kept]))] = True
        return gather(ragged, np.flatnonzero(kept)), sources[kept]

    def from_ragged(self, ragged: Ragged) -> PaddedChat:
        return add_loss_mask(ragged.pad(self.pad_id, "int64", self._padding_layout), ragged)

    def run_probes(self) -> list[Any]:
        return self._parts.run_probes()

    def _to_export(self) -> Export:
        return export_chat(self)

    def _check_probes(self, state: State) -> None:
        for probe in state.probes:  # format 2 has none with tools
            if isinstance(saved := probe.get("field"), list) and len(saved) == 2:
                saved += self.run_probes()[2:]
        super()._check_probes(state)

    def _to_whole_ragged(self, values: Sequence[Any]) -> Ragged:
        return self._parts.encode(values, self.train_on)[0]

    def _list_spelled(self, texts: Sequence[str]) -> list[list[str]] | None:
        return list(map(self._parts.guard.allowed.findall, texts)) if self.allow_special else None

    def _find_id(self, token: object) -> int | None:
        return self._parts.ids.get(token) if isinstance(token, str) else None

    def _encode_prompts(self, values: Sequence[Any]) -> Ragged:
        ragged = self._parts.encode_prompts(values)
        if (
            self.max_length is not None
            and (most := ragged.lengths.max(initial=0)) > self.max_length
        ):
            raise DataError(
                f"the prompt has {most:,} tokens, and max_length is {self.max_length:,}. Drop early "
                "turns, or use field.replace(max_length=...)."
            )
        return ragged

    def _token_info(self) -> TokenInfo:
        ids, allowed = self._parts.ids, self._parts.guard.allowed
        written = {ids[t] for t in ids if t in self.template or allowed.fullmatch(t)}
        unused = set(ids.values()) - written - {self.pad_id, self.bos_id, *self.stop_ids}
        return TokenInfo(Template(), self.num_ids, set(ids.values()), None, unused)

    @functools.cached_property
    def _parts(self) -> ChatEncoder:
        if not hasattr(self, "tokenizer_json"):
            raise UsageError(
                "This ChatField has no tokenizer. Make it with from_pretrained or load."
            )
        named = {"pad_token": self.pad_token, "eos_token": self.eos_token}
        variables = (self.variables or {}) | {name: t for name, t in named.items() if t is not None}
        file = TokenizerFile(
            self.tokenizer_json.tobytes(),
            [variables[name] for name in variables if name.endswith("_token")],
        )
        for name, token in named.items():
            if token is not None and token not in file.special:
                raise UsageError(
                    f"The tokenizer has no {excerpt(token)} to be the {name}. Use None, or one of its "
                    f"special tokens: {listing(sorted(file.special))}."
                )
        template = ChatTemplate(self.template, variables, self.date)
        parts = ChatEncoder(template, file, variables, self.allow_special, self.check)
        if self.train_on != "all" and not parts.stops:
            raise UsageError(
                "The chat template ends the assistant's turns with none of the tokenizer's added "
                'tokens, so a model would not learn to stop. Use train_on="all", or give another '
                "template as template=."
            )
        return parts
