"""Conversations as padded ids, with a mask of the tokens to learn from."""

import datetime
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, cast

import numpy as np

from .._arrays.outputs import Padded, PaddedChat, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Array, Ragged, select
from .._arrays.sides import LOSS_MASK, get_token_side, with_token_side
from .._data.adapters import iterate
from .._export import Export, Exportable, export_chat
from .._fields.base import BaseField
from .._fields.decoding import check_json_ids, decode_texts
from .._fields.options import forwards_to
from .._serialization.serializable import with_file_context
from .._steps.probes import TEXTS
from .._subwords.engine import match_any
from .._utils.atomic import StrPath
from .._utils.checks import check_bool, check_choice, check_optional_int, check_optional_str
from .._utils.errors import DataError, UsageError, excerpt, listing, warn
from .._utils.registry import register
from .._utils.row_errors import with_row_context
from ._messages import Message, to_messages
from ._pretrained import read_pretrained
from ._renderer import Renderer
from ._template import ChatTemplate, check_date, check_source, check_variables
from ._tokenizer import ChatTokenizer, TokenizerFile
from ._turns import find_turn_format

_OWN: Any = "(the model's own)"  # only shown in signatures; see `forwards_to`


class _Parts(NamedTuple):
    """What a field derives from its options and its tokenizer's bytes."""

    renderer: Renderer
    tokenizer: ChatTokenizer
    pad: int
    stops: frozenset[int]


def _from_pretrained(
    cls: Any, name_or_path: StrPath, *, revision: str | None = None, **options: Any
) -> Any:
    model = read_pretrained(name_or_path, check_optional_str("revision", revision))
    if options.get("template") is None:
        options["template"] = model.template
    if options["template"] is None:
        raise DataError(
            f"{excerpt(str(name_or_path))} has no chat template. Use the model's instruction-tuned "
            "version, or give a Jinja template as template=."
        )
    if options.get("date") is None and "strftime_now" in check_source(options["template"]):
        options["date"] = datetime.date.today().isoformat()
    own = {name: model.tokens.pop(name, None) for name in ("pad_token", "eos_token")}
    options["variables"] = model.tokens | check_variables(options.get("variables"))
    field = cls(**own | options)
    field.tokenizer_json = np.frombuffer(model.tokenizer, np.uint8)
    with with_file_context(name_or_path):
        field.process([], return_tensors="np")  # so that an unusable template is refused here
    return field


@register("ChatField")
class ChatField(BaseField, Exportable):
    """Turns conversations into the ids of a model's chat template, and a mask for the loss.

    Make one with `from_pretrained`. A value is a list of `{"role", "content"}` messages, or a
    `(prompt, completion)` pair of texts. A special token that a message spells stays text.

    Args:
        template: The chat template, in Jinja.
        train_on: The loss mask covers the turns of the "assistant", only the "last" of those, or
            "all" tokens. A turn is its content and its end-of-turn token, without its header.
        variables: What the template is given besides the messages, such as `bos_token`.
        date: The day that the template takes for today, as "2026-01-31".
        pad_token: The token that pads rows to one width. By default, eos does.
        eos_token: The token that ends a text.
        max_length: Keep only this many tokens from the start of a conversation.
        min_width: Pad every batch to at least this width.
        pad_to_multiple_of: Round the width of a batch up to a multiple of this.
        padding_side: Where `process` puts padding: "right" or "left".
    """

    is_sequence = True
    learned = ("tokenizer_json",)  # the bytes of that file
    incidental = ("train_on", "max_length", *LAYOUT_OPTIONS)

    template: str
    train_on: str
    variables: dict[str, Any] | None
    date: str | None
    pad_token: str | None
    eos_token: str | None
    max_length: int | None
    min_width: int
    pad_to_multiple_of: int
    padding_side: str

    tokenizer_json: Array

    def __init__(
        self,
        *,
        template: str,
        train_on: str = "assistant",
        variables: Mapping[str, Any] | None = None,
        date: str | None = None,
        pad_token: str | None = None,
        eos_token: str | None = None,
        max_length: int | None = None,
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
    ) -> None:
        self._layout = self.declare_padding(min_width, pad_to_multiple_of, padding_side)
        super().__init__(
            template=check_source(template),
            train_on=check_choice("train_on", train_on, ("assistant", "last", "all")),
            variables=check_variables(variables) or None,
            date=check_date(date),
            pad_token=check_optional_str("pad_token", pad_token),
            eos_token=check_optional_str("eos_token", eos_token),
            max_length=check_optional_int("max_length", max_length, 1),
            min_width=self._layout.min_width,
            pad_to_multiple_of=self._layout.pad_to_multiple_of,
            padding_side=self._layout.padding_side,
        )

    @classmethod
    @forwards_to(_from_pretrained)
    def from_pretrained(  # type: ignore[empty-body]
        cls,
        name_or_path: StrPath,
        *,
        revision: str | None = None,
        train_on: str = "assistant",
        template: str | None = None,
        variables: Mapping[str, Any] | None = None,
        date: str | None = None,
        pad_token: str | None = _OWN,
        eos_token: str | None = _OWN,
        max_length: int | None = None,
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
    ) -> Self:
        """Make a field with a model's tokenizer, chat template and special tokens.

            ChatField.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", max_length=2048)

        Args:
            name_or_path: A model on the Hub, or a folder that has a `tokenizer.json`.
            revision: A branch, tag or commit on the Hub.
            train_on: The loss mask covers the turns of the "assistant", only the "last" of those,
                or "all" tokens.
            template: A Jinja template to use in place of the model's own.
            variables: More variables for the template, such as `{"enable_thinking": False}`.
            date: The day for a template that writes the date, as "2026-01-31". By default, the
                day of this call. It is saved, so that the ids do not change overnight.
            pad_token: One of the tokenizer's tokens, to pad with.
            eos_token: One of its tokens, which the template is given and `decode` stops at.
            max_length: Keep only this many tokens from the start of a conversation.
            min_width: Pad every batch to at least this width.
            pad_to_multiple_of: Round the width of a batch up to a multiple of this.
            padding_side: Where `process` puts padding: "right" or "left".
        """

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> PaddedChat:
        """Turn whole conversations into padded ids, their lengths, a mask and the loss mask.

        Args:
            values: Lists of messages, or (prompt, completion) pairs.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast(PaddedChat, super().process(values, return_tensors=return_tensors))

    def process_prompts(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Prepare conversations for `generate`: ended by the generation prompt, padded on the left.

        A conversation over `max_length` raises, since only you know which turns it can spare.

        Args:
            values: Lists of messages, each up to where the assistant is to answer.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        ragged = with_row_context(self._encode_prompts, list(iterate(values, "process_prompts")))
        layout = self._layout._replace(padding_side="left")
        padded = Padded(*ragged.pad(self._parts.pad, "int64", layout))
        return cast(Padded, as_tensors(padded, return_tensors))

    def decode(self, ids: Any, *, stop_at_eos: bool = True) -> str | list[str]:
        """Turn generated ids back into text, up to the end of the turn. It skips -100.

        Args:
            ids: One row of ids, which gives one text, or a batch, which gives a list of texts.
            stop_at_eos: With False, give every token, special ones too. That shows what a model is
                given: pass the output of `process` or `process_prompts`, whose mask drops padding.
        """
        _, tokenizer, pad, stops = self._parts
        check_bool("stop_at_eos", stop_at_eos)

        def decode_turn(row: list[int]) -> str:
            turn = itertools.takewhile(lambda index: index not in stops, row)
            return tokenizer.decode([index for index in turn if index != pad])

        return decode_texts(
            ids, True, tokenizer.size, decode_turn if stop_at_eos else tokenizer.decode
        )

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        ragged, is_learned = self._encode(values)
        if self.max_length is not None and ragged.lengths.max(initial=0) > self.max_length:
            places = np.arange(len(ragged.values)) - ragged.offsets[:-1].repeat(ragged.lengths)
            ragged, is_learned = select(ragged, kept := places < self.max_length), is_learned[kept]
        if not select(ragged, is_learned).lengths.all():
            cut = f", or none within max_length={self.max_length}" if self.max_length else ""
            warn(
                f"Some conversations have nothing to learn from: they have no assistant's turn{cut}. "
                "A batch of only those has a loss of NaN.",
                hint="Drop them, or raise max_length. To generate, use process_prompts.",
            )
        return with_token_side(ragged, LOSS_MASK, is_learned.view(np.uint8))

    def from_ragged(self, ragged: Ragged) -> PaddedChat:
        ids, lengths, mask = ragged.pad(self._parts.pad, "int64", self._layout)
        loss_mask = mask.copy()
        loss_mask[mask] = get_token_side(ragged, LOSS_MASK).values
        return PaddedChat(ids, lengths, mask, loss_mask)

    def run_probes(self) -> list[Any]:
        question, answer = Message("user", TEXTS[1]), Message("assistant", " ".join(TEXTS[2:]))
        samples = [
            [question, answer],
            [Message("system", TEXTS[2]), question, answer, Message("user", TEXTS[4])],
        ]
        renderer, tokenizer, *_ = self._parts
        results: list[Any] = []
        for messages in samples:
            try:
                rendered = renderer.render(messages, as_prompt=messages[-1].role == "user")
                results.append(tokenizer.encode([rendered])[0].values.tolist())
            except DataError:  # it has no system role, or no token for unknown text
                results.append(None)
        return results

    def measure_lengths(self, values: Sequence[Any]) -> tuple[Array, int | None]:
        return self._encode(values)[0].lengths, self.max_length

    def row_from_json(self, value: Any) -> Any:
        ids = check_json_ids(value.get("ids", value) if isinstance(value, dict) else value)
        return self.decode(np.array(ids, object), stop_at_eos=False)

    def _to_export(self) -> Export:
        return export_chat(self, self._parts.pad)

    def _encode(self, values: Sequence[Any]) -> tuple[Ragged, Array]:
        """Whole conversations, and whether each of their tokens is learned."""
        renderer, tokenizer, *_ = self._parts
        rows = [renderer.render(m, self._find_learned(m)) for m in map(to_messages, values)]
        ragged, in_turn = tokenizer.encode(rows)
        return ragged, in_turn | (self.train_on == "all")

    def _find_learned(self, messages: list[Message]) -> list[int]:
        turns = [index for index, message in enumerate(messages) if message.role == "assistant"]
        return {"assistant": turns, "last": turns[-1:], "all": []}[self.train_on]

    def _encode_prompts(self, values: Sequence[Any]) -> Ragged:
        renderer, tokenizer, *_ = self._parts
        rows = [renderer.render(to_messages(value), as_prompt=True) for value in values]
        ragged, _ = tokenizer.encode(rows)
        if (
            self.max_length is not None
            and (most := ragged.lengths.max(initial=0)) > self.max_length
        ):
            raise DataError(
                f"the prompt has {most:,} tokens, and max_length is {self.max_length:,}. Drop early "
                "turns, or use field.replace(max_length=...)."
            )
        return ragged

    @functools.cached_property
    def _parts(self) -> _Parts:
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
        added = [token for token in {*file.added, *file.special} if token.strip()]
        turns = find_turn_format(template, match_any(added), self.eos_token)
        if self.train_on != "all":
            turns.check_maskable()
        tokenizer = ChatTokenizer(file, file.special | turns.role_tokens)
        stops = [file.ids[token] for token in (self.eos_token, *turns.end_tokens) if token]
        pad = file.ids[self.pad_token] if self.pad_token else next(iter(stops), 0)
        return _Parts(
            Renderer(template, turns, tokenizer.aliases), tokenizer, pad, frozenset(stops)
        )
