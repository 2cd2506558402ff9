"""Text as a padded sequence of subword ids."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from .. import _subwords as subwords
from .._arrays.outputs import Padded, PaddedPair, as_tensors
from .._arrays.ragged import LAYOUT_OPTIONS, Ragged
from .._serialization.serializable import SaveOptions
from .._serialization.state import State, damaged
from .._steps import Pipeline, Step, StepLike
from .._subwords import Engine, HuggingFace, Sample, SentencePiece, SpecialTokens, Template
from .._utils.atomic import StrPath
from .._utils.checks import (
    check_bool,
    check_choice,
    check_dtype,
    check_int,
    check_optional_int,
    check_optional_str,
)
from .._utils.errors import UsageError, excerpt
from .._utils.optional import require_torch, torch
from .._utils.registry import register
from .._utils.row_errors import with_row_context, wrong_value
from .._vocab.vocab import Vocab, check_ids, replace_contents
from .base import SIDES, BaseField, check_layout
from .padded import between_markers, id_rows, id_sequences
from .tokens import ID_DTYPES

_ENGINES = {engine.name: engine for engine in (SentencePiece, HuggingFace)}
_ROLES = ("unk", "pad", "bos", "eos")
_TRAINER_OPTIONS = ("vocab_size", "model_type", "character_coverage", "byte_fallback")
_TRAINING = (*_TRAINER_OPTIONS, "sample_size", "seed")


@register("SubwordField")
class SubwordField(BaseField):
    """Raw text to subword ids, by a tokenizer that it trains or is given, and saves inside itself.

    >>> field = SubwordField(vocab_size=12, model_type="bpe", eos_token="</s>")
    >>> field.build_vocab(["low lower lowest"])
    >>> field.decode(field.process(["slow", "towel"]))
    ['slow', 'towel']
    """

    learned = (*_ENGINES, "given", "probe_ids")
    incidental = (
        *("max_length", "truncation_side", "dtype", "given", "probe_ids"),
        *LAYOUT_OPTIONS,
        *_TRAINING,  # all that they did is in the tokenizer's bytes
    )
    is_sequence = True

    vocab_size: int
    model_type: str
    character_coverage: float
    byte_fallback: bool
    sample_size: int
    seed: int
    normalize: tuple[Step, ...]
    unk_token: str | None
    pad_token: str | None
    bos_token: str | None
    eos_token: str | None
    pairs: bool
    max_length: int | None
    truncation_side: str
    min_width: int
    pad_to_multiple_of: int
    padding_side: str
    batch_first: bool
    dtype: str

    _text_pipeline: Pipeline
    _engine: Engine | None = None
    _markers: SpecialTokens
    _vocab: Vocab | None = None

    def __init__(
        self,
        *,
        vocab_size: int,
        model_type: str = "unigram",
        character_coverage: float = 1.0,
        byte_fallback: bool = False,
        sample_size: int = 1_000_000,
        seed: int = 0,
        normalize: StepLike | Sequence[StepLike] = (),
        unk_token: str | None = "<unk>",
        pad_token: str | None = "<pad>",
        bos_token: str | None = None,
        eos_token: str | None = None,
        pairs: bool = False,
        max_length: int | None = None,
        truncation_side: str = "right",
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
        batch_first: bool = True,
        dtype: Any = "int64",
    ) -> None:
        self._padding_layout = check_layout(
            min_width, pad_to_multiple_of, padding_side, batch_first
        )
        self._text_pipeline = Pipeline(None, normalize=normalize)
        super().__init__(
            vocab_size=check_int("vocab_size", vocab_size, 1, subwords.MAX_TOKENS),
            model_type=check_choice("model_type", model_type, ("unigram", "bpe")),
            character_coverage=_coverage(character_coverage),
            byte_fallback=check_bool("byte_fallback", byte_fallback),
            sample_size=check_int("sample_size", sample_size, 1),
            seed=check_int("seed", seed),
            normalize=self._text_pipeline.normalize,
            unk_token=check_optional_str("unk_token", unk_token),
            pad_token=check_optional_str("pad_token", pad_token),
            bos_token=check_optional_str("bos_token", bos_token),
            eos_token=check_optional_str("eos_token", eos_token),
            pairs=check_bool("pairs", pairs),
            max_length=check_optional_int("max_length", max_length, 1),
            truncation_side=check_choice("truncation_side", truncation_side, SIDES),
            **self._padding_layout.to_saved(),
            dtype=check_dtype(dtype, ID_DTYPES),
        )
        if self.vocab_size - 1 > np.iinfo(self.dtype).max:
            raise UsageError(f'{self.vocab_size:,} ids do not fit {self.dtype}. Use dtype="int32".')
        bos, eos = (None if token is None else 0 for token in (bos_token, eos_token))
        self._check_room(Template(types=(0, 1) if pairs else ()).marked(bos, eos))

    @classmethod
    def from_sentencepiece(cls, path: StrPath, **options: Any) -> Self:
        """A field for a sentencepiece `.model` file. Name any markers, as in `eos_token="</s>"`."""
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"from_sentencepiece takes a .model file's path; got {excerpt(path)}.")
        return cls._around(SentencePiece.read(path), options)

    @classmethod
    def from_pretrained(
        cls, name_or_path: StrPath, *, revision: str | None = None, **options: Any
    ) -> Self:
        """A field for a `tokenizer.json`, a folder that has one, or a model on the Hugging Face Hub.

        SubwordField.from_pretrained("google-bert/bert-base-uncased", max_length=512)
        """
        path = subwords.find_tokenizer(name_or_path, check_optional_str("revision", revision))
        return cls._around(HuggingFace.read(path), options)

    @property
    def vocab(self) -> Vocab | Any:
        """The tokenizer's tokens in id order, once there is one."""
        if self._vocab is None and self._engine is not None:
            vocab = Vocab(self._engine.tokens, self.unk_token)
            self._vocab = replace_contents(vocab, pad_token=self.pad_token)
        return self._vocab

    def tokenize(self, text: Any) -> Any:
        """The subwords of one raw text, uncut and without markers; for a pair, two such lists."""
        tokens = self._built().tokens
        ragged = with_row_context(self._look_up, [text], lambda _: f"tokenize({excerpt(text)})")
        rows = [[tokens[index] for index in ragged[row].tolist()] for row in range(len(ragged))]
        return tuple(rows) if self.pairs else rows[0]

    def numericalize(self, text: Any, *, return_tensors: str = "pt") -> Any:
        """The ids of one raw text or pair, markers included, in one dimension."""
        ids = with_row_context(
            self._checked_ragged, [text], lambda _: "numericalize (for a batch, use process)"
        ).values
        ids = subwords.unpack_types(ids)[0] if self.pairs else ids
        return as_tensors(ids.astype(self.dtype), return_tensors)

    def pad(self, sequences: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        """Pad sequences of ids, such as `numericalize` gives."""
        if self.pairs:
            raise UsageError(
                "Ids alone do not give a pair's type_ids. Use process on the raw pairs."
            )
        ragged = id_sequences(sequences, len(self._built().tokens))
        padded: Padded = as_tensors(self.from_ragged(ragged), return_tensors)
        return padded

    def decode(self, ids: Any) -> Any:
        """A text for one row of ids, or a list of texts for a batch. It stops at eos.

        A pair comes back as one text, with a space where markers parted the two.
        """
        size = len(self._built().tokens)
        rows, is_batch = id_rows(ids, None, self.batch_first)
        texts = [self._text(check_ids(row, size)) for row in rows]
        return texts if is_batch else texts[0]

    def embedding(
        self, embedding_dim: int, *, freeze: bool = False, **options: Any
    ) -> "torch.nn.Embedding":
        """An `nn.Embedding` with a row for every id, and a `padding_idx` if padding has its own."""
        require_torch("embedding()")
        size, markers = len(self._built().tokens), self._markers
        is_shared = markers.pad in markers.template.markers
        options = {"padding_idx": None if is_shared else markers.pad} | options
        layer = torch.nn.Embedding(size, check_int("embedding_dim", embedding_dim, 1), **options)
        return layer.requires_grad_(not freeze)

    def replace(self, **options: Any) -> Self:
        """A copy with other options, and the same tokenizer."""
        if self._engine is not None:
            _refuse_training(options)
        return super().replace(**options)

    def tally(self, values: Sequence[Any]) -> Sample:
        """A sample of the values' lines."""
        texts, sample = self._texts(values), Sample(self.sample_size, self.seed)
        subwords.check_encodable(texts)
        sample.add(texts)
        return sample

    def learn(self, tally: Sample) -> None:
        """Train sentencepiece. The ids start with unk, pad, bos and eos, those that are present."""
        self._check_learning({})
        options = {name: self._init_options[name] for name in _TRAINER_OPTIONS}
        self._use(SentencePiece(subwords.train(tally, self._named(), **options)))

    def to_ragged(self, values: Sequence[Any]) -> Ragged:
        """The ids of each value, cut and between markers. A pair's have type ids in the top bits."""
        ragged = self._look_up(values)
        return self._markers.template.apply(ragged, self.max_length, self.truncation_side)

    def from_ragged(self, ragged: Ragged) -> Padded | PaddedPair:
        """Rows of ids, padded."""
        self._check_built()
        if not self.pairs:
            return Padded(*ragged.pad(self._markers.fill, self.dtype, self._padding_layout))
        values, lengths, mask = ragged.pad(self._markers.fill, np.uint32, self._padding_layout)
        ids, type_ids = subwords.unpack_types(values)
        return PaddedPair(ids.astype(self.dtype), lengths, mask, type_ids.astype(self.dtype))

    @classmethod
    def _around(cls, engine: Engine, options: dict[str, Any]) -> Self:
        _refuse_training(options)
        own = {f"{role}_token": token for role, token in subwords.own_tokens(engine).items()}
        options = own | options
        self = cls(vocab_size=len(engine.tokens), **options)
        self._use(engine)
        self._vocab_was_given = True
        return self

    def _use(self, engine: Engine) -> None:
        """Take a tokenizer, or raise and keep the old one."""
        markers = SpecialTokens(engine, self._named(), self.pairs)
        self._check_room(markers.template)
        if len(engine.tokens) != self.vocab_size:
            raise UsageError(
                f"The tokenizer has {len(engine.tokens):,} ids, not {self.vocab_size:,}."
            )
        self._engine, self._markers, self._vocab = engine, markers, None

    def _named(self) -> dict[str, str | None]:
        return {role: self._init_options[f"{role}_token"] for role in _ROLES}

    def _built(self) -> Engine:
        if self._engine is None:
            raise UsageError(
                "This SubwordField has no tokenizer yet. Call build_vocab first, or make the field "
                "with from_pretrained, from_sentencepiece or load."
            )
        return self._engine

    def _check_built(self) -> None:
        self._built()

    def _check_room(self, template: Template) -> None:
        if self.max_length is not None and self.max_length < (least := len(template.markers)):
            raise UsageError(f"max_length counts the markers, so it must be at least {least}.")

    def _check_learning(self, options: Mapping[str, Any]) -> None:
        if options:
            raise UsageError(
                f"build_vocab has no option {excerpt(next(iter(options)))} for a SubwordField. "
                "Training is set when the field is made, as in SubwordField(vocab_size=8000)."
            )
        if self._vocab_was_given:
            raise UsageError(
                "This field was given its tokenizer, and training would change every id. Leave out "
                "build_vocab, or train a new SubwordField(vocab_size=...)."
            )
        unk, *others = self._named().values()
        odd = [t for t in (unk, *others) if t is not None and not (t and t.isprintable())]
        if unk is None or unk in others or odd:
            raise UsageError(
                "To be trained, a field needs an unk_token of its own, and printable special tokens."
            )

    def _texts(self, values: Sequence[Any]) -> list[str]:
        """The normalized texts, of which a pair has two in a row."""
        if self.pairs:
            values = list(itertools.chain.from_iterable(map(_pair, values)))
        elif set(map(type, values)) != {str}:
            values = list(map(_one_text, values))
        return list(self._text_pipeline._normalized(values))

    def _look_up(self, values: Sequence[Any]) -> Ragged:
        ragged = self._built().encode(self._texts(values))
        self._markers.keep_out_of(ragged.values)
        return ragged

    def _text(self, ids: list[int]) -> str:
        engine, markers = self._built(), self._markers
        if self.pairs:
            runs = itertools.groupby(ids, markers.silent.__contains__)
            return " ".join(engine.decode(list(run)) for is_silent, run in runs if not is_silent)
        pad = markers.fill if markers.fill in markers.silent else None
        kept = between_markers(ids, pad, markers.bos, markers.eos, self.padding_side == "left")
        return engine.decode([index for index in kept if index not in markers.silent])

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        if (engine := self._engine) is None:
            return {}
        probes = {"probe_ids": engine.probes()} if include.probes else {}
        return (
            {engine.name: engine.content}
            | probes
            | ({"given": True} if self._vocab_was_given else {})
        )

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        for name, kind in _ENGINES.items():
            content = learned.get(name)
            # A snapshot already has the very same tokenizer.
            if content is not None and (
                self._engine is None or content is not self._engine.content
            ):
                self._use(kind(content.tobytes()))
        self._vocab_was_given = bool(learned.get("given"))

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        if len(state.arrays) > 1:
            raise damaged("a SubwordField has more than one tokenizer")
        self = super()._from_state(state, verify)
        if verify and self._engine is not None:
            self._engine.check(state.data["probe_ids"])
        return self


def _coverage(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.98 <= value <= 1:
        raise UsageError(f"character_coverage must be from 0.98 to 1; got {excerpt(value)}.")
    return float(value)


def _refuse_training(options: Mapping[str, Any]) -> None:
    for name in options:
        if name in _TRAINING:
            raise UsageError(
                f"{name} is for training, and this field has its tokenizer already. Leave it out, "
                "or train a new SubwordField(vocab_size=...)."
            )


def _is_pair(value: object) -> bool:
    is_two = isinstance(value, tuple | list) and len(value) == 2
    return is_two and all(isinstance(text, str) for text in value)  # type: ignore[attr-defined]


def _one_text(value: object) -> str:
    if not isinstance(value, str):
        fix = " For pairs of texts, make the field with pairs=True." if _is_pair(value) else ""
        raise wrong_value(value, "one text", fix)
    return value


def _pair(value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not _is_pair(value):
        raise wrong_value(value, "a pair of two texts, since pairs=True")
    return value
