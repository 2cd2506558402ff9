"""A sentencepiece model."""

import itertools
from collections.abc import Collection
from types import SimpleNamespace
from typing import Any

from .._utils.errors import DataError
from .._utils.optional import require
from .engine import Engine, check_size, match_any

_SPACE = "\u2581"  # starts a piece that follows a space
_PIECE, _TRAINER = 0x0A, 0x12  # the protobuf tags of a model's first two fields


class SentencePiece(Engine):
    """The tokenizer in a `.model` file."""

    name = "sentencepiece"

    def __init__(self, content: bytes, allowed: Collection[str] = ()) -> None:
        super().__init__(content)
        self._allowed = match_any(allowed) if allowed else None
        self._model = model = require("sentencepiece", "This SubwordField").SentencePieceProcessor()
        try:
            model.load_from_serialized_proto(content)
            ids = list(range(model.get_piece_size()))
            self.tokens = model.id_to_piece(ids)
        except (RuntimeError, OSError, ValueError, IndexError) as error:
            raise _no_model() from error
        if _ends_early(content):
            raise _no_model()
        check_size(len(ids))
        self.specials = frozenset(i for i in ids if model.is_control(i))
        own = (model.unk_id(), model.pad_id(), model.eos_id())
        self.unk, self.pad, self.eos = (None if index < 0 else index for index in own)

    def _decode(self, ids: list[int]) -> str:
        return str(self._model.decode(ids)) if ids else ""

    def _encode(self, texts: list[str]) -> list[list[int]]:
        if self._allowed is not None:
            return [row.ids for row in self._encode_with_offsets(texts)]
        return self._model.encode(texts) if texts else []

    def _encode_with_offsets(self, texts: list[str]) -> list[Any]:
        return list(map(self._encode_one, texts))

    def _encode_one(self, text: str) -> SimpleNamespace:
        """The library never finds a special token in text, so the text is split at allowed ones."""
        ids, offsets, start = list[int](), list[tuple[int, int]](), 0
        for index, piece in enumerate(self._allowed.split(text) if self._allowed else [text]):
            if index % 2:
                found = {"ids": [self._model.piece_to_id(piece)], "offsets": [(0, len(piece))]}
            else:
                found = self._model.encode_as_offset_mapping(piece)
            ids += found["ids"]
            own = found["offsets"]
            offsets += [(start + first, start + end) for first, end in own] if start else own
            start += len(piece)
        starts_word = (place > 0 and self.tokens[i][0] == _SPACE for place, i in enumerate(ids))
        return SimpleNamespace(
            ids=ids, offsets=offsets, word_ids=itertools.accumulate(map(int, starts_word))
        )


def _ends_early(content: bytes) -> bool:
    """Whether the file stops before its normalizer. The library would run it, and give other ids."""
    place = 0
    while place < len(content) and content[place] in (_PIECE, _TRAINER):
        size = 0
        for index, byte in enumerate(content[place + 1 : place + 6]):  # a length, seven bits a byte
            size |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                place += 1 + index
                break
        place += 1 + size
    return place >= len(content)


def _no_model() -> DataError:
    return DataError(
        "This is not a sentencepiece model, or not all of one. Give the .model file, not the "
        ".vocab file; for a tokenizer.json, use SubwordField.from_pretrained."
    )
