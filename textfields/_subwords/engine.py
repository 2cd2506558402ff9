"""What a field needs of a subword tokenizer, whichever library runs it."""

import functools
import itertools
import operator
import re
import weakref
from collections.abc import Callable, Collection, Iterable
from typing import Any, ClassVar, Self

import numpy as np

from .._arrays.arrangement import Arranger, Template
from .._arrays.offsets import strip_spaces, to_offsets
from .._arrays.ragged import Array, Ragged, int32s, offsets_from, to_lists, unchecked_ragged
from .._serialization.serializable import with_file_context
from .._steps.probes import TEXTS
from .._utils.atomic import StrPath
from .._utils.errors import DataError, MissingPackageError, StateError, excerpt, printable

MAX_BYTES = 256 * 2**20
MAX_TOKENS = 2**22

_SURROGATE = re.compile("[\ud800-\udfff]")
# Characters that a tokenizer's normalizer may drop, or take for a space.
_MAYBE_BLANK = re.compile(
    "[\0-\x08\x0e-\x1b\x7f-\x9f\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u206f\u2581\ufeff\ufffd]"
)
_IN_USE: weakref.WeakValueDictionary[object, Any] = weakref.WeakValueDictionary()


class Engine:
    """A tokenizer, made from the bytes of its file. It never changes, so threads can share it."""

    name: ClassVar[str]
    """What its bytes are saved as."""

    tokens: list[str]
    specials: frozenset[int]
    """The ids that stand for no text, such as that of `[SEP]`."""

    unk: int | None = None
    pad: int | None = None
    eos: int | None = None
    has_offsets = True

    def __init__(self, content: bytes, allowed: Collection[str] = ()) -> None:
        """`allowed` lists the special tokens that get their ids when a text spells them."""
        if len(content) > MAX_BYTES:
            raise DataError(f"A tokenizer can take at most {MAX_BYTES:,} bytes. Is this one?")
        self.content = np.frombuffer(content, np.uint8)

    @classmethod
    def shared(cls, content: bytes, allowed: Collection[str] = ()) -> Self:
        """The tokenizer for these arguments. If any field has it already, it is not made again."""
        key = cls, content, frozenset(allowed)
        engine: Self = _IN_USE.get(key) or _IN_USE.setdefault(key, cls(content, allowed))
        return engine

    @classmethod
    def read(cls, path: StrPath) -> Self:
        """The tokenizer in a file."""
        with open(path, "rb") as file, with_file_context(path):
            return cls.shared(file.read(MAX_BYTES + 1))

    def encode(self, texts: list[str], needed: int | None = None) -> Ragged:
        """The ids of each text: no special tokens, no truncation and no padding.

        If only the first `needed` ids of each text matter, later ones may be left out.
        """
        if needed is None:
            return _flatten(_explain_failure(self._encode, texts))
        return _flatten(_explain_failure(lambda batch: self._encode_prefixes(batch, needed), texts))

    def encode_with_offsets(self, texts: list[str]) -> tuple[Ragged, Array]:
        """The ids, and as `[tokens, 3]` each token's start, end, and word's number in its text."""
        found = _explain_failure(self._encode_with_offsets, texts)
        ids = _flatten([row.ids for row in found])
        if blanks := self._find_blanks(texts):
            texts = [text.translate(dict.fromkeys(map(ord, blanks), " ")) for text in texts]
        offsets = strip_spaces(texts, to_offsets(row.offsets for row in found), ids.lengths)
        words = np.fromiter(itertools.chain.from_iterable(row.word_ids for row in found), np.int64)
        return ids, np.column_stack([offsets, words])

    def decode(self, ids: list[int]) -> str:
        """The text for ids that are known to be in range."""
        try:
            return self._decode(ids)
        except BaseException as error:
            if not is_failure(error):
                raise
            raise DataError(f"The tokenizer failed to decode: {cause_of(error)}.") from error

    def template(self, pairs: bool) -> Template:
        """The special tokens that the tokenizer itself puts around one text, or around two."""
        return Template(types=(0, 1) if pairs else ())

    def probes(self) -> list[Any]:
        """Fixed texts and their ids, to be saved."""
        return [[text, self._probe(text)] for text in TEXTS]

    def check(self, probes: list[Any]) -> None:
        """Refuse a library that no longer gives what `probes` saw."""
        for text, saved in probes:
            if (now := self._probe(text)) != saved:
                raise StateError(
                    f"The {self.name} tokenizer has changed since this was saved. For {excerpt(text)} "
                    f"it gave {excerpt(saved)}, and now gives {excerpt(now)}. The model would get "
                    "other ids than it was trained on.",
                    hint="Restore the library's version, or load with verify=False.",
                )

    def _find_blanks(self, texts: list[str]) -> list[str]:
        """The characters in `texts` that get no token, though a neighbour's offsets may cover them."""
        if not (found := list(set(_MAYBE_BLANK.findall("".join(texts))))):
            return []
        space, *rows = to_lists(self.encode([" ", *found]))
        return [character for character, ids in zip(found, rows, strict=True) if ids in ([], space)]

    def _probe(self, text: str) -> list[int] | None:
        template = self.template(pairs=False)
        try:
            return list(Arranger(template).apply(self.encode([text])).values.tolist())
        except DataError:  # it has no token for unknown text
            return None

    def _decode(self, ids: list[int]) -> str:
        raise NotImplementedError

    def _encode(self, texts: list[str]) -> list[Any]:
        """The ids of each text, either all as lists or all as arrays."""
        raise NotImplementedError

    def _encode_prefixes(self, texts: list[str], needed: int) -> list[Any]:
        """The same, but it may stop early in a text once it has `needed` ids."""
        return self._encode(texts)

    def _encode_with_offsets(self, texts: list[str]) -> list[Any]:
        """For each text, an object with the lists `ids`, `offsets` and `word_ids`."""
        raise NotImplementedError


def _explain_failure(encode: Callable[[list[str]], list[Any]], texts: list[str]) -> list[Any]:
    try:
        return encode(texts)
    except BaseException as error:
        if not is_failure(error):
            raise
        check_encodable(texts)
        raise DataError(f"the tokenizer failed: {cause_of(error)}.") from error


def refuse_offsets() -> MissingPackageError:
    """The error for asking a library that has no offsets for those of subwords."""
    return MissingPackageError(
        "This needs the offsets of subwords, which tokenizers 1.0 does not give.",
        hint='Install the version that does, with: pip install "tokenizers<1". Tags, entities and '
        "answers of whole words need only pretokenize=.",
    )


def _flatten(rows: list[Any]) -> Ragged:
    offsets = offsets_from(list(map(len, rows)))
    if rows and isinstance(rows[0], np.ndarray):
        return unchecked_ragged(np.concatenate(rows, dtype=np.int32), offsets)
    return unchecked_ragged(int32s(functools.reduce(operator.iadd, rows, []), offsets[-1]), offsets)


def match_any(tokens: Iterable[str]) -> re.Pattern[str]:
    """A pattern with one group, which finds any of `tokens`, and the longest where several fit."""
    ordered = sorted(set(tokens))
    return re.compile(f"({_spell_as_trie(ordered, 0) if ordered else '(?!)'})")


def _spell_as_trie(tokens: list[str], depth: int) -> str:
    """Alternatives that branch at each character, since `re` would try thousands one by one."""
    if len(tokens) < 8 or depth == 16:
        return "|".join(re.escape(token[depth:]) for token in reversed(tokens))
    groups = itertools.groupby(tokens, lambda token: token[depth : depth + 1])
    branches = [
        f"{re.escape(first)}(?:{_spell_as_trie(list(group), depth + 1)})" if first else ""
        for first, group in groups
    ]
    return "|".join(reversed(branches))


def check_encodable(texts: Iterable[str]) -> None:
    """Refuse lone surrogates, which UTF-8 cannot hold and so neither library can read."""
    for text in texts:
        if not text.isascii() and (found := _SURROGATE.search(text)):
            raise DataError(
                f"character {found.start()} is a lone surrogate, U+{ord(found[0]):04X}, which a "
                "subword tokenizer cannot read. Decode the text with its right encoding, or remove "
                'it with text.encode(errors="replace").decode().'
            ) from None


def check_size(size: int) -> None:
    """Refuse a vocabulary that is empty, or too large to be real."""
    if not 0 < size <= MAX_TOKENS:
        raise DataError(f"A tokenizer must have 1 to {MAX_TOKENS:,} ids, and this has {size:,}.")


def is_failure(error: BaseException) -> bool:
    """Whether a library failed. A panic in its Rust is no Exception, and cannot be imported."""
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def cause_of(error: object) -> str:
    """A library's message, fit to go inside ours."""
    return printable(str(error).strip()[:300]).rstrip(". ")
