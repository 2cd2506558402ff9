"""A Hugging Face `tokenizer.json`, run by either the 0.2x or the 1.x API of `tokenizers`."""

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from .._arrays.arrangement import Template
from .._utils.errors import DataError, MissingPackageError, TextFieldsError
from .._utils.optional import require
from .engine import Engine, cause_of, check_size, is_failure
from .prefixes import can_cut, encode_prefixes

FILE = "tokenizer.json"
EXTRA = '"textfields[huggingface]"'
PLAIN_TOKEN = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
_MAX_GAPS = 2**16
_LONG_ROW = 16  # from this many tokens, an array is quicker to get than a list
_PAD_NAME = re.compile(r"[<\[|]+pad(ding)?[>\]|]+", re.IGNORECASE)


class HuggingFace(Engine):
    """The tokenizer in a `tokenizer.json`, less any padding, truncation and dropout stored there."""

    name = "huggingface"

    def __init__(self, content: bytes, allowed: Collection[str] = ()) -> None:
        super().__init__(content)
        library = require("tokenizers", "A Hugging Face tokenizer", package=EXTRA)
        with reading():
            spec = json.loads(content)
            model, padding = spec["model"], spec.get("padding") or {}
            if model.get("dropout"):
                model["dropout"] = None
            _check_ids(spec)
            # The library matches an added token in text, as long as it is not marked as special.
            tokens = [
                token | {"special": False} if token["content"] in allowed else token
                for token in spec.get("added_tokens", ())
            ]
            changes = {"added_tokens": tokens} if allowed else {}
            # We strip spaces from offsets ourselves. The library also strips those that it added.
            processor = json.dumps(spec.get("post_processor"))
            untrimmed = processor.replace('"trim_offsets": true', '"trim_offsets": false')
            spec["post_processor"] = json.loads(untrimmed)
            self._start(library, spec | {"padding": None, "truncation": None} | changes)
            ids: dict[str, int] = self._tokenizer.get_vocab()
            self.tokens = _by_id(ids)
            self.unk = model.get("unk_id", ids.get(model.get("unk_token")))
            if self.unk is not None and self.unk not in range(len(self.tokens)):
                raise ValueError("its unk_id is no token's")
            added = [token["content"] for token in spec.get("added_tokens", ()) if token["special"]]
            self.specials = frozenset(ids[token] for token in added if token in ids) - {self.unk}
            named = [padding.get("pad_token"), *filter(_PAD_NAME.fullmatch, added)]
            self.pad = next((ids[name] for name in named if name in added and name in ids), None)
            self._can_cut = can_cut(spec)
            self._single = self._find_template(pairs=False)

    def _decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=False))

    def template(self, pairs: bool) -> Template:
        if not pairs:
            return self._single
        with reading():
            return self._find_template(pairs=True)

    def _start(self, library: Any, spec: dict[str, Any]) -> None:
        compiles = hasattr(library.Tokenizer, "compile")
        if not compiles and spec.get("version") == "2.0":
            raise MissingPackageError(
                f"This {FILE} is in the format of tokenizers 1.0, and {library.__version__} is "
                "installed. Upgrade it with: pip install -U tokenizers. But transformers needs the "
                f"older version, so beside it use the model's original {FILE}, which both can read."
            )
        self._tokenizer = library.Tokenizer.from_str(json.dumps(spec, ensure_ascii=False))
        self.has_offsets, self._has_dlpack = not compiles, compiles
        if compiles:
            self._tokenizer = self._tokenizer.compile()
            self._batch = functools.partial(
                self._tokenizer.encode_batch, add_special_tokens=False, encode_special_tokens=True
            )
        else:
            self._tokenizer.encode_special_tokens = True
            self._batch = functools.partial(
                self._tokenizer.encode_batch_fast, add_special_tokens=False
            )

    def _encode(self, texts: list[str]) -> list[Any]:
        return self._get_ids(self._batch(texts))

    def _encode_prefixes(self, texts: list[str], needed: int) -> list[Any]:
        if not self._can_cut:
            return self._encode(texts)
        return self._get_ids(encode_prefixes(self._batch, texts, needed))

    def _get_ids(self, encodings: list[Any]) -> list[Any]:
        if self._has_dlpack and sum(map(len, encodings)) >= _LONG_ROW * len(encodings):
            return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]
        return [encoding.ids for encoding in encodings]

    def _encode_with_offsets(self, texts: list[str]) -> list[Any]:
        return list(self._tokenizer.encode_batch(texts, add_special_tokens=False))

    def _find_template(self, pairs: bool) -> Template:
        """Find the special tokens by watching the library add them. That works for any post-processor."""
        text = self._some_text()
        texts = [text, f"{text} {text}"] if pairs else [text]
        whole = self._tokenizer.encode_batch([tuple(texts) if pairs else text])[0]  # with type ids
        ids, type_ids = whole.ids, whole.type_ids if pairs else [0] * len(whole.ids)
        if max(ids) >= len(self.tokens) or max(type_ids) > 255:
            raise ValueError("a special token is no token, or has a type id over 255")
        gaps, types, end = [], [], 0  # the special tokens lie in the gaps around the texts
        parts = [encoding.ids for encoding in self._batch(texts)]
        for part in parts:
            if (start := _find(part, ids, end)) is None:
                raise _odd_template()
            gaps.append(range(end, start))
            types.append(type_ids[start])
            end = start + len(part)
        if _find(parts[0], ids, end) is not None:
            raise _odd_template()
        gaps.append(range(end, len(ids)))
        runs = [tuple(ids[place] for place in gap) for gap in gaps]
        if not pairs:
            return Template(before=runs[0], after=runs[1])
        special_types = tuple(type_ids[place] for gap in gaps for place in gap)
        return Template(runs[0], runs[1], runs[2], tuple(types), special_types)

    def _some_text(self) -> str:
        """A text that has ids, none of them a special token's."""
        for text in itertools.chain("a", self.tokens[:1000]):
            with contextlib.suppress(DataError):
                ids = self.encode([text]).values.tolist()
                if ids and self.specials.isdisjoint(ids):
                    return text
        raise ValueError("it gives no ids for its own tokens")


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Blame the file for any failure in this block."""
    try:
        yield
    except TextFieldsError:
        raise
    except BaseException as error:
        if not is_failure(error):
            raise
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise DataError(
            f"This is not a {FILE} that can be used ({cause_of(cause)}). If it was cut short, get "
            "it again; for a sentencepiece model, use SubwordField.from_sentencepiece."
        ) from error


def list_ids(spec: dict[str, Any]) -> dict[str, int]:
    """The id of each token that a `tokenizer.json` lists, added ones too."""
    vocab = spec["model"]["vocab"]
    ids = vocab if isinstance(vocab, dict) else {token: i for i, (token, _) in enumerate(vocab)}
    return ids | {token["content"]: token["id"] for token in spec.get("added_tokens") or ()}


def _check_ids(spec: dict[str, Any]) -> None:
    """Refuse a huge id before the library makes a table that long, and aborts for lack of memory."""
    vocab = spec["model"].get("vocab")
    ids = [token.get("id") for token in spec.get("added_tokens", ())]
    ids += vocab.values() if isinstance(vocab, dict) else ()
    check_size(max([0, *(index for index in ids if isinstance(index, int))]) + 1)


def _by_id(ids: dict[str, int]) -> list[str]:
    """The tokens in id order, with a made-up name for each id that has none."""
    size = max(ids.values(), default=-1) + 1
    check_size(size)
    if size - len(ids) > _MAX_GAPS:
        raise ValueError(f"more than {_MAX_GAPS:,} of its ids have no token")
    tokens = {index: token for token, index in sorted(ids.items(), reverse=True)}
    return [tokens.get(i, f"<no token {i}>") for i in range(size)]


def _find(part: list[int], ids: list[int], start: int) -> int | None:
    return next((i for i in range(start, len(ids)) if ids[i : i + len(part)] == part), None)


def _odd_template() -> DataError:
    return DataError(
        "The tokenizer's post-processor repeats, drops or swaps texts. Only special tokens around each "
        f"text are supported: change the template in its {FILE}."
    )
