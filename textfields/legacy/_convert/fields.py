"""Converting pickled torchtext fields to native fields, option by option."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

from ..._fields.base import BaseField
from ..._fields.chars import CharField
from ..._fields.label import LabelField
from ..._fields.numbers import ArrayField, NumberField
from ..._fields.options import ID_DTYPES
from ..._fields.raw import RawField
from ..._fields.text import Field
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
from .ids import ID_DICT_RULE, convert_plain
from .limits import damaged_error
from .nodes import Node, describe_value, get_attributes, get_class, get_name
from .places import Notes
from .vocabs import OldVocab, check_tokens, is_vocab, read_vocab

Options = Mapping[str, Any]
T = TypeVar("T", Field, CharField)

_TORCHTEXT_CLASS = re.compile(
    r"torchtext\.(legacy\.)?data\.field\.(|Raw|Label|Nested|Reversible)Field"
)
_SPECIAL_TOKENS = {"pad_token": "pad_token", "bos_token": "init_token", "eos_token": "eos_token"}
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
    """Converts the objects in one file, and adds a warning through `note` for anything that is lost."""

    def __init__(self, archive: Archive, step: Step | None, note: Notes) -> None:
        self.step_is_used = False
        self._archive, self._step, self._note = archive, step, note
        self._vocabs: dict[Node, OldVocab] = {}

    def convert_all(self) -> dict[str, Any]:
        """Return each field and vocabulary by its place. Shared objects stay shared."""
        found = places.find(self._archive.root, lambda node: _is_field(node) or is_vocab(node))
        if found:
            return places.convert_each(found, self._convert, self._note)
        archive = self._archive
        if plain := convert_plain(archive.root, archive.budget, self._note, self._replace_code):
            return plain
        raise StateError(
            "it holds no Field or Vocab of torchtext's, no Keras Tokenizer and no word-to-id "
            "dict. If it has only weights, look for a file that was saved beside it; for one "
            f"saved by textfields, use Field.load. {ID_DICT_RULE}"
        )

    def _convert(self, node: Node) -> dict[str, Any]:
        if _is_field(node):
            return {"": self._convert_field(node)}
        old = self._read_vocab(node)
        return {"": old.native} | ({} if old.matrix is None else {"vectors": old.vectors})

    def _read_vocab(self, node: Any) -> OldVocab:
        if not is_vocab(node):
            raise StateError(
                f"the field's vocabulary is {describe_value(node)}, not a Vocab of torchtext's. Write its "
                "tokens to a text file with the program that made them, and convert that."
            )
        if node not in self._vocabs:
            self._vocabs[node] = read_vocab(node, self._archive, self._note)
        vocab = self._vocabs[node]
        self._archive.budget.spend(len(vocab.tokens))  # each field makes a table of its own
        return vocab

    def _convert_field(self, node: Node) -> BaseField | Vocab:
        saved = get_attributes(node)
        if "sequential" not in saved:
            self._note_lost(_list_user_code(node))
            return RawField()
        if not _get_flag(saved, "use_vocab"):
            return self._convert_numbers(node)
        old = None if saved.get("vocab") is None else self._read_vocab(saved["vocab"])
        if "nesting_field" in saved:
            return self._convert_nested(node, old)
        return (
            self._convert_text(node, old)
            if _get_flag(saved, "sequential")
            else self._convert_labels(node, old)
        )

    def _convert_text(self, node: Node, old: OldVocab | None) -> Field:
        saved = get_attributes(node)
        tokenizer, transform = self._convert_tokenizer(node), []
        if saved.get("stop_words") is not None:
            words = check_tokens(saved["stop_words"], self._archive.budget)
            transform = [Step("stop_words", words=sorted({w for w in words if type(w) is str}))]
        normalize = []
        if tokenizer.name not in ("whitespace", "basic_english", "moses"):
            # torchtext strips trailing newlines before it tokenizes.
            normalize = [Step("replace", pattern=r"(?<!\n)\n+\Z", replacement="")]
        field = Field(
            tokenizer,
            lower=_get_flag(saved, "lower"),
            normalize=normalize,
            transform=transform,
            dtype=self._choose_id_dtype(saved),
            **self._get_special_tokens(saved, old),
            **_get_length_options(saved),
        )
        return _copy_vocab(field, old)

    def _convert_tokenizer(self, node: Node) -> Step:
        saved, lost, step, advice = get_attributes(node), _list_user_code(node), None, ""
        if (known := code.identify_tokenizer(saved)) is None:
            lost.insert(0, f"its tokenizer ({code.describe_tokenizer(saved)})")
        else:
            try:
                step = Step(known[0], **known[1])
            except (MissingPackageError, StepError, UsageError):
                lost.insert(0, f"its tokenizer ({known[0]}, which is not available here)")
        if step is not None and not lost:
            return step
        if step is not None:
            advice = f" Its tokenizer alone is {step!r}."
        if _list_user_code(node):
            advice += " Work on tokens goes in transform=."
        what = " and ".join(lost)
        if self._step is not None and _list_user_code(node):
            self._note(f"tokenize= must now do all the work of {what}.{advice}")
        return self._replace_code(what, advice)

    def _replace_code(self, what: str, advice: str = "") -> Step:
        """Return the step that was given in place of the user's code, or one that refuses text."""
        if self._step is not None:
            self.step_is_used = True
            return self._step
        self._note(
            f"{what} cannot be converted. The vocabulary is recovered, but the field refuses "
            "raw text until you register that code as a step and use field.replace(tokenize=step), "
            f"or convert(path, tokenize=step).{advice}"
        )
        return Step("missing", what=what)

    def _get_special_tokens(self, saved: Options, old: OldVocab | None) -> dict[str, Any]:
        """Return the special tokens whose ids torchtext actually used."""
        names = {"unk_token": "unk_token"} | _SPECIAL_TOKENS
        specials = {ours: _get_option(saved, theirs) for ours, theirs in names.items()}
        specials = {name: None if token is None else str(token) for name, token in specials.items()}
        if old is None:
            return specials
        vocab = old.native
        if old.unknown is not None and (specials["unk_token"] or not old.unknown_by_default):
            specials["unk_token"] = vocab.unk_token
        elif specials["unk_token"] not in vocab:
            specials["unk_token"] = None
        for name, theirs in _SPECIAL_TOKENS.items():
            if specials[name] is not None and specials[name] not in vocab:
                self._note(
                    f"the {theirs} {excerpt(specials[name])} is not in the vocabulary, so it was "
                    f"an unknown word. The field has {name}={excerpt(vocab.unk_token)}."
                )
                specials[name] = vocab.unk_token
        return specials

    def _convert_labels(self, node: Node, old: OldVocab | None) -> LabelField:
        saved = get_attributes(node)
        self._note_lost(
            _list_user_code(node) + (["lower=True"] if _get_flag(saved, "lower") else [])
        )
        if (dtype := _get_dtype(saved)) != "int64":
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

    def _convert_numbers(self, node: Node) -> NumberField | ArrayField:
        saved = get_attributes(node)
        lost = _list_user_code(node)
        if not _get_flag(saved, "sequential"):
            self._note_lost(lost)
            return NumberField(dtype=_get_dtype(saved))
        if code.identify_tokenizer(saved) != ("whitespace", {}):
            lost.insert(0, f"its tokenizer ({code.describe_tokenizer(saved)})")
        for name in ("init_token", "eos_token", "nesting_field"):
            lost += (
                [] if saved.get(name) is None else [f"its {name} ({describe_value(saved[name])})"]
            )
        self._note_lost(lost)
        pad = _get_option(saved, "pad_token")
        return ArrayField(
            dtype=_get_dtype(saved),
            pad_value=pad if type(pad) in (int, float) else 0,
            **_get_length_options(saved),
        )

    def _convert_nested(self, node: Node, old: OldVocab | None) -> CharField | Vocab:
        outer = get_attributes(node)
        if not _is_field(outer["nesting_field"]):
            raise damaged_error(f"nesting_field is {describe_value(outer['nesting_field'])}")
        inner = get_attributes(outer["nesting_field"])
        specials = self._get_special_tokens(inner, old)
        if (
            code.identify_tokenizer(inner) != ("chars", {})
            or _list_user_code(node)
            or _list_user_code(outer["nesting_field"])
            or specials["pad_token"] is None
            or any(inner.get(name) for name in ("pad_first", "truncate_first", "stop_words"))
        ):
            self._note(
                "this NestedField does more than split words into characters, or runs your own code, so no "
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
        shape = _get_length_options(inner)
        field = CharField(
            lower=_get_flag(outer, "lower") or _get_flag(inner, "lower"),
            max_length=shape["max_length"],
            min_width=shape["min_width"],
            dtype=self._choose_id_dtype(outer),
            **specials,
        )
        return _copy_vocab(field, old)

    def _choose_id_dtype(self, saved: Options) -> str:
        if (dtype := _get_dtype(saved)) in ID_DTYPES:
            return dtype
        self._note(f"ids were {dtype}, and are now int64. Use .to(torch.{dtype}).")
        return "int64"

    def _note_lost(self, lost: list[str]) -> None:
        if lost:
            self._note(
                f"{' and '.join(lost)} cannot be converted. This kind of field has no steps, "
                "so do that work on the values yourself."
            )


def _is_field(node: Any) -> bool:
    """Whether this is a torchtext field, or a subclass, recognized by its attributes."""
    saved = get_attributes(node)
    if all(name in saved for name in ("sequential", "use_vocab", "init_token", "fix_length")):
        return True
    return bool(_TORCHTEXT_CLASS.fullmatch(get_class(node))) and get_class(node).endswith(
        ".RawField"
    )


def _list_user_code(node: Node) -> list[str]:
    """Descriptions of the code, other than a tokenizer, that a field would have run."""
    saved = get_attributes(node)
    lost = [
        f"its {hook} ({describe_value(saved[hook])})"
        for hook in ("preprocessing", "postprocessing")
        if not code.is_noop(saved.get(hook))
    ]
    if not _TORCHTEXT_CLASS.fullmatch(name := get_class(node)):
        lost.append(f"the methods of its class ({excerpt(name) if name else 'a pickled one'})")
    return lost


def _copy_vocab(field: T, old: OldVocab | None) -> T:
    if old is not None:
        field._set_learned({"vocab": old.native, "vectors": old.vectors, "given": True})
    return field


def _get_option(saved: Options, name: str) -> Any:
    if type(value := saved.get(name)) in (Node, bytes):
        raise damaged_error(f"the option {name} is {describe_value(value)}")
    if type(value) is str and len(value) > 1000:
        raise damaged_error(f"the option {name} has {len(value):,} characters")
    return value


def _get_flag(saved: Options, name: str) -> bool:
    return bool(_get_option(saved, name))


def _get_length_options(saved: Options) -> dict[str, Any]:
    length = _get_option(saved, "fix_length")
    return {
        "max_length": length,
        "min_width": 1 if length is None else length,
        "padding_side": "left" if _get_flag(saved, "pad_first") else "right",
        "truncation_side": "left" if _get_flag(saved, "truncate_first") else "right",
        "batch_first": _get_flag(saved, "batch_first"),
    }


def _get_dtype(saved: Options) -> str:
    """The dtype, which was saved as a class of tensors, then as itself, then by name."""
    given = saved.get("dtype", saved.get("tensor_type", "int64"))
    name = (given[:100] if type(given) is str else get_name(given)).rpartition(".")[2]
    if not re.fullmatch(r"[A-Za-z0-9]+", name):
        raise damaged_error(f"the option dtype is {describe_value(given)}")
    return _OLD_DTYPES.get(name.removesuffix("Tensor"), name)
