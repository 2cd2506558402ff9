"""Pickled torchtext fields as ours, option by option."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from ..._fields.base import BaseField
from ..._fields.chars import CharField
from ..._fields.label import LabelField
from ..._fields.numbers import ArrayField, NumberField
from ..._fields.raw import RawField
from ..._fields.text import Field
from ..._fields.tokens import ID_DTYPES
from ..._steps import Step
from ..._utils.errors import (
    MissingPackageError,
    StateError,
    StepError,
    UsageError,
    excerpt,
    listing,
)
from ..._vocab.vocab import Vocab
from . import code, places
from .archive import Archive
from .limits import damaged
from .nodes import Node, attributes, class_of, name_of, shown
from .vocabs import OldVocab, checked_tokens, is_vocab, read_vocab

Options = Mapping[str, Any]
T = TypeVar("T", Field, CharField)

_OWN_CLASS = re.compile(r"torchtext\.(legacy\.)?data\.field\.(|Raw|Label|Nested|Reversible)Field")
_MARKERS = {"pad_token": "pad_token", "bos_token": "init_token", "eos_token": "eos_token"}
_OLD_DTYPES = {
    "Long": "int64",
    "Int": "int32",
    "Short": "int16",
    "Char": "int8",
    "Byte": "uint8",
    "Float": "float32",
    "Double": "float64",
    "Half": "float16",
}


class Converter:
    """Converts what one file holds, adding to `notes` whatever does not carry over."""

    def __init__(self, archive: Archive, step: Step | None, notes: list[str]) -> None:
        self.step_is_used = False
        self._archive, self._step, self._notes = archive, step, notes
        self._vocabs: dict[Node, OldVocab] = {}
        self._where = ""

    def everything(self) -> dict[str, Any]:
        """Each field and vocabulary by its place. What was one object stays one."""
        found = places.find(self._archive.root, lambda node: _is_field(node) or is_vocab(node))
        if not found:
            raise StateError(
                "it holds no Field or Vocab of torchtext's. If it has only weights, look for a "
                "file that was saved beside it; for one saved by textfields, use Field.load."
            )
        made: dict[Node, Any] = {}
        converted: dict[str, Any] = {}
        for place, node in found:
            self._where = f"at {excerpt(place)}, " if place else ""
            try:
                if node not in made:
                    made[node] = self._field(node) if _is_field(node) else self._vocab(node).native
            except (StateError, UsageError) as error:
                raise StateError(f"{self._where}{error}") from None
            converted[places.unused(place, converted)] = made[node]
            if node in self._vocabs and (vectors := self._vocabs[node].vectors) is not None:
                converted[places.unused(places.joined(place, "vectors"), converted)] = vectors
        return converted

    def _note(self, text: str) -> None:
        self._notes.append(self._where + text)

    def _vocab(self, node: Any) -> OldVocab:
        if not is_vocab(node):
            raise StateError(
                f"the field's vocabulary is {shown(node)}, not a Vocab of torchtext's. Write its "
                "tokens to a text file with the program that made them, and convert that."
            )
        if node not in self._vocabs:
            self._vocabs[node] = read_vocab(node, self._archive, self._note)
        vocab = self._vocabs[node]
        self._archive.budget.spend(len(vocab.tokens))  # each field makes a table of its own
        return vocab

    def _field(self, node: Node) -> BaseField | Vocab:
        saved = attributes(node)
        if "sequential" not in saved:
            self._note_lost(_own_code(node))
            return RawField()
        if not _flag(saved, "use_vocab"):
            return self._numbers(node)
        old = None if saved.get("vocab") is None else self._vocab(saved["vocab"])
        if "nesting_field" in saved:
            return self._nested(node, old)
        return self._text(node, old) if _flag(saved, "sequential") else self._labels(node, old)

    def _text(self, node: Node, old: OldVocab | None) -> Field:
        saved = attributes(node)
        tokenizer, transform = self._tokenizer(node), []
        if saved.get("stop_words") is not None:
            words = checked_tokens(saved["stop_words"], self._archive.budget)
            transform = [Step("stop_words", words=sorted({w for w in words if type(w) is str}))]
        normalize = []
        if tokenizer.name not in ("whitespace", "basic_english", "moses"):
            # torchtext cuts line ends off before it tokenizes.
            normalize = [Step("replace", pattern=r"(?<!\n)\n+\Z", replacement="")]
        field = Field(
            tokenizer,
            lower=_flag(saved, "lower"),
            normalize=normalize,
            transform=transform,
            dtype=self._id_dtype(saved),
            **self._markers(saved, old),
            **_shape(saved),
        )
        return _with_vocab(field, old)

    def _tokenizer(self, node: Node) -> Step:
        saved, lost, step, advice = attributes(node), _own_code(node), None, ""
        if (known := code.known_tokenizer(saved)) is None:
            lost.insert(0, f"its tokenizer ({code.described_tokenizer(saved)})")
        else:
            try:
                step = Step(known[0], **known[1])
            except (MissingPackageError, StepError, UsageError):
                lost.insert(0, f"its tokenizer ({known[0]}, which is not available here)")
        if step is not None and not lost:
            return step
        if step is not None:
            advice = f" Its tokenizer alone is {step!r}."
        if _own_code(node):
            advice += " Work on tokens goes in transform=."
        what = " and ".join(lost)
        if self._step is not None:
            self.step_is_used = True
            if _own_code(node):
                self._note(f"tokenize= must now do all the work of {what}.{advice}")
            return self._step
        self._note(
            f"{what} cannot be brought along. The vocabulary is recovered, but the field refuses "
            "raw text until you register that code as a step and use field.replace(tokenize=step), "
            f"or convert(path, tokenize=step).{advice}"
        )
        return Step("missing", what=what)

    def _markers(self, saved: Options, old: OldVocab | None) -> dict[str, Any]:
        """The special tokens, as the ones whose ids torchtext really gave."""
        names = {"unk_token": "unk_token"} | _MARKERS
        markers = {ours: _value(saved, theirs) for ours, theirs in names.items()}
        markers = {name: None if token is None else str(token) for name, token in markers.items()}
        if old is None:
            return markers
        vocab = old.native
        if old.unknown is not None and (markers["unk_token"] or not old.unknown_by_default):
            markers["unk_token"] = vocab.unk_token
        elif markers["unk_token"] not in vocab:
            markers["unk_token"] = None
        for name, theirs in _MARKERS.items():
            if markers[name] is not None and markers[name] not in vocab:
                self._note(
                    f"the {theirs} {excerpt(markers[name])} is not in the vocabulary, so it was "
                    f"an unknown word. The field has {name}={excerpt(vocab.unk_token)}."
                )
                markers[name] = vocab.unk_token
        return markers

    def _labels(self, node: Node, old: OldVocab | None) -> LabelField:
        saved = attributes(node)
        self._note_lost(_own_code(node) + (["lower=True"] if _flag(saved, "lower") else []))
        if (dtype := _dtype(saved)) != "int64":
            self._note(
                f"labels were {dtype}, and a LabelField gives int64. Use .to(torch.{dtype})."
            )
        if old is None or not old.tokens:
            return LabelField()
        if old.matrix is not None:
            self._note("the labels' vectors are left out, since a LabelField has none.")
        field = LabelField(old.tokens)
        field._set_learned({"counts": old.counts})
        return field

    def _numbers(self, node: Node) -> NumberField | ArrayField:
        saved = attributes(node)
        lost = _own_code(node)
        if not _flag(saved, "sequential"):
            self._note_lost(lost)
            return NumberField(dtype=_dtype(saved))
        if code.known_tokenizer(saved) != ("whitespace", {}):
            lost.insert(0, f"its tokenizer ({code.described_tokenizer(saved)})")
        for name in ("init_token", "eos_token", "nesting_field"):
            lost += [] if saved.get(name) is None else [f"its {name} ({shown(saved[name])})"]
        self._note_lost(lost)
        pad = _value(saved, "pad_token")
        return ArrayField(
            dtype=_dtype(saved), pad_value=pad if type(pad) in (int, float) else 0, **_shape(saved)
        )

    def _nested(self, node: Node, old: OldVocab | None) -> CharField | Vocab:
        outer = attributes(node)
        if not _is_field(outer["nesting_field"]):
            raise damaged(f"nesting_field is {shown(outer['nesting_field'])}")
        inner = attributes(outer["nesting_field"])
        markers = self._markers(inner, old)
        if (
            code.known_tokenizer(inner) != ("chars", {})
            or _own_code(node)
            or _own_code(outer["nesting_field"])
            or markers["pad_token"] is None
            or any(inner.get(name) for name in ("pad_first", "truncate_first", "stop_words"))
        ):
            self._note(
                "this NestedField does more than spell words out, or runs your own code, so no "
                "field of ours matches it. Only its vocabulary is recovered."
            )
            return old.native if old else Vocab([])
        options = ("init_token", "eos_token", "fix_length", "pad_first", "stop_words")
        chosen = [name for name in options if outer.get(name) not in (None, False)]
        self._note(
            "a NestedField becomes a CharField, which takes lists of words, or the words of the "
            "field that you name with field.replace(follows=...)."
            + (f" Its options for whole rows are left out: {listing(chosen)}." if chosen else "")
        )
        shape = _shape(inner)
        field = CharField(
            lower=_flag(outer, "lower") or _flag(inner, "lower"),
            max_length=shape["max_length"],
            min_width=shape["min_width"],
            dtype=self._id_dtype(outer),
            **markers,
        )
        return _with_vocab(field, old)

    def _id_dtype(self, saved: Options) -> str:
        if (dtype := _dtype(saved)) in ID_DTYPES:
            return dtype
        self._note(f"ids were {dtype}, and are now int64. Use .to(torch.{dtype}).")
        return "int64"

    def _note_lost(self, lost: list[str]) -> None:
        if lost:
            self._note(
                f"{' and '.join(lost)} cannot be brought along. This kind of field has no steps, "
                "so do that work on the values yourself."
            )


def _is_field(node: Any) -> bool:
    """Whether this is torchtext's field, or a subclass, which only its attributes give away."""
    saved = attributes(node)
    if all(name in saved for name in ("sequential", "use_vocab", "init_token", "fix_length")):
        return True
    return bool(_OWN_CLASS.fullmatch(class_of(node))) and class_of(node).endswith(".RawField")


def _own_code(node: Node) -> list[str]:
    """Descriptions of the code, other than a tokenizer, that a field would have run."""
    saved = attributes(node)
    lost = [
        f"its {hook} ({shown(saved[hook])})"
        for hook in ("preprocessing", "postprocessing")
        if not code.does_nothing(saved.get(hook))
    ]
    if not _OWN_CLASS.fullmatch(name := class_of(node)):
        lost.append(f"the methods of its class ({excerpt(name) if name else 'a pickled one'})")
    return lost


def _with_vocab(field: T, old: OldVocab | None) -> T:
    if old is not None:
        field._set_learned({"vocab": old.native, "vectors": old.vectors, "given": True})
    return field


def _value(saved: Options, name: str) -> Any:
    if type(value := saved.get(name)) in (Node, bytes):
        raise damaged(f"the option {name} is {shown(value)}")
    if type(value) is str and len(value) > 1000:
        raise damaged(f"the option {name} has {len(value):,} characters")
    return value


def _flag(saved: Options, name: str) -> bool:
    return bool(_value(saved, name))


def _shape(saved: Options) -> dict[str, Any]:
    length = _value(saved, "fix_length")
    return {
        "max_length": length,
        "min_width": 1 if length is None else length,
        "padding_side": "left" if _flag(saved, "pad_first") else "right",
        "truncation_side": "left" if _flag(saved, "truncate_first") else "right",
        "batch_first": _flag(saved, "batch_first"),
    }


def _dtype(saved: Options) -> str:
    """The dtype, which was saved as a class of tensors, then as itself, then by name."""
    given = saved.get("dtype", saved.get("tensor_type", "int64"))
    name = (given[:100] if type(given) is str else name_of(given)).rpartition(".")[2]
    if not re.fullmatch(r"[A-Za-z0-9]+", name):
        raise damaged(f"the option dtype is {shown(given)}")
    return _OLD_DTYPES.get(name.removesuffix("Tensor"), name)
