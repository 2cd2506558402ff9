"""Text as a padded sequence of subword ids."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Self, cast

import numpy as np

from .. import _subwords as subwords
from .._arrays.arrangement import Template
from .._arrays.encoding import Encoding
from .._arrays.outputs import Padded, PaddedPair
from .._arrays.ragged import Ragged, one_per_row, select, to_lists
from .._arrays.sides import TYPE_IDS, get_token_side
from .._export import Export, export_subwords
from .._serialization.serializable import SaveOptions
from .._serialization.state import State, damaged
from .._steps import Pipeline, Step, StepLike
from .._steps.pipeline import token_list
from .._steps.text_input import MISSING_HINT, TextInput, not_one_text
from .._subwords import (
    ENGINES,
    Engine,
    Sample,
    SentencePiece,
    SpecialTokens,
    SplitWords,
    SubwordTokenizer,
    describe_second_texts,
)
from .._utils.checks import (
    check_bool,
    check_choice,
    check_int,
    sort_by_id,
)
from .._utils.errors import UsageError, excerpt
from .._utils.optional import require_torch, torch
from .._utils.registry import register
from .._utils.row_errors import is_missing, with_row_context, wrong_value
from .._vocab.vocab import Vocab, replace_contents, string_list
from .base import BaseField
from .decoding import strip_special_tokens
from .observation import Observation, TokenObservation
from .options import forwards_to, list_arguments, option
from .pretrained import (
    TRAINER_OPTIONS,
    TRAINING,
    PretrainedConstructors,
    refuse_training,
    show_pretrained_options,
)
from .record import Learned, RecordField
from .state import finish_checks
from .text_base import ARRANGING_OPTIONS, MASK_TOKENS, TextField, TokenInfo

_ROLES = ("unk", "pad", "bos", "eos")
_OF_MODEL = ("model_tokens", "model_has_types")


@dataclasses.dataclass(frozen=True, eq=False)
class LearnedTokenizer(Learned):
    """A tokenizer. It is saved as its bytes, under the name of its library."""

    engine: Engine | None = None
    # What a pretrained model's other files say. It changes no text's ids, so no fingerprint has it.
    model_tokens: dict[str, str] | None = None  # by role: "pad", "bos" and "eos"
    model_has_types: bool | None = None


def _check_coverage(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.98 <= value <= 1:
        raise UsageError(f"{name} must be from 0.98 to 1; got {excerpt(value)}.")
    return float(value)


def _check_specials(name: str, value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(string_list(name, sort_by_id(name, value))))


def check_allow_special(name: str, value: Any) -> tuple[str, ...] | str | None:
    """The `allow_special` option."""
    if value is None or value == "all":
        return cast(str | None, value)
    return tuple(sorted(set(string_list(f'{name}, unless it is "all",', value))))


@register("SubwordField")
class SubwordField(RecordField, TextField, PretrainedConstructors):
    """Turns raw text into padded subword ids, with a tokenizer that is saved inside the field.

    `build_vocab` trains a sentencepiece tokenizer. For one that exists already, make the field with
    `from_pretrained` or `from_sentencepiece`.

    With `max_length`, only the start of a long text is tokenized if the rest cannot change its ids,
    as for GPT-2 and BERT. Other tokenizers read it all, as do pairs, windows, `pretokenize`,
    truncation on the left and fields that have followers.

    Args:
        vocab_size: The number of ids to train, counting special tokens.
        model_type: The algorithm to train: "unigram" or "bpe".
        character_coverage: The share of the text's characters that get a token, from 0.98 to 1.
        byte_fallback: Encode other characters as their bytes, in place of `unk_token`.
        lossless: Have `decode` give back any text exactly, as code needs. White space and Unicode
            forms are kept, and it implies `byte_fallback`.
        sample_size: Train on at most this many distinct lines.
        seed: Chooses the lines of that sample.
        specials: More special tokens to reserve ids for in training, such as "[MASK]".
        normalize: Steps from text to text, which run before tokenizing.
        pretokenize: A tokenizer step that splits a text into words first, such as "words". Values
            may then be lists of words too, and tags can follow them.
        unk_token: The token that stands for unknown ones. An existing tokenizer keeps its own.
        pad_token: The token that pads rows to one width. This and the next two must be among an
            existing tokenizer's tokens.
        bos_token: A special token to start each row with, if the tokenizer adds none there itself.
        eos_token: A special token to end each text with, if the tokenizer adds none there itself.
        allow_special: The special tokens that get their ids when a text spells them, or "all". By
            default none do, and the first such text warns; `[]` does not warn.
        pairs: Each value is two texts, which are joined into one row with `type_ids`.
        max_length: Truncate rows to this many tokens, counting special tokens.
        truncation_side: The end that truncation removes: "right" or "left".
        overlap: Split a longer text into windows of `max_length` that share this many tokens,
            in place of truncating it.
        min_width: Pad every batch to at least this width.
        pad_to_multiple_of: Round the width of a batch up to a multiple of this.
        padding_side: Where padding goes: "right" or "left".
        batch_first: Give `[batch, time]`. With False, give `[time, batch]`.
        dtype: The integer dtype of the ids.
        missing: The text to use for None or NaN. By default they raise.
        join: Make one text of a tuple or list of texts, such as several columns, with this between them.

    >>> field = SubwordField(vocab_size=12, model_type="bpe", eos_token="</s>")
    >>> field.build_vocab(["low lower lowest"])
    >>> field.decode(field.process(["slow", "towel"]))
    ['slow', 'towel']
    """

    learned = (*ENGINES, "given", "probe_ids", *_OF_MODEL)
    # The training options are left out because the tokenizer's bytes hold all that they did.
    incidental = (*ARRANGING_OPTIONS, *TRAINING, "missing", "given", "probe_ids", *_OF_MODEL)

    vocab_size = option(check_int, 1, subwords.MAX_TOKENS)
    model_type = option(check_choice, ("unigram", "bpe"))
    character_coverage = option(_check_coverage)
    byte_fallback = option(check_bool)
    lossless = option(check_bool, absent=False)
    sample_size = option(check_int, 1)
    seed = option(check_int)
    specials = option(_check_specials)
    pretokenize: Step | None
    allow_special = option(check_allow_special)
    pairs = option(check_bool)

    _learned: LearnedTokenizer = LearnedTokenizer()
    _special_tokens: SpecialTokens
    _subword_tokenizer: SubwordTokenizer
    _vocab: Vocab | None = None

    def __init__(
        self,
        *,
        vocab_size: int,
        model_type: str = "unigram",
        character_coverage: float = 1.0,
        byte_fallback: bool = False,
        lossless: bool = False,
        sample_size: int = 1_000_000,
        seed: int = 0,
        specials: Sequence[str] = (),
        normalize: StepLike | Sequence[StepLike] = (),
        pretokenize: StepLike | None = None,
        unk_token: str | None = "<unk>",
        pad_token: str | None = "<pad>",
        bos_token: str | None = None,
        eos_token: str | None = None,
        allow_special: Sequence[str] | str | None = None,
        pairs: bool = False,
        max_length: int | None = None,
        truncation_side: str = "right",
        overlap: int | None = None,
        min_width: int = 1,
        pad_to_multiple_of: int = 1,
        padding_side: str = "right",
        batch_first: bool = True,
        dtype: Any = "int64",
        missing: str | None = None,
        join: str | None = None,
    ) -> None:
        self._text_pipeline = Pipeline(pretokenize, normalize=normalize)
        normalize, pretokenize = self._text_pipeline.normalize, self._text_pipeline.tokenize
        self._input = TextInput(missing, join)
        super().__init__(**list_arguments(locals()))
        if self.lossless and self._text_pipeline.steps():
            raise UsageError(
                "keeps the text as it is. Drop normalize and pretokenize.", option="lossless"
            )
        if self.vocab_size - 1 > np.iinfo(self.dtype).max:
            raise UsageError(f'{self.vocab_size:,} ids do not fit {self.dtype}. Use dtype="int32".')
        bos, eos = (None if token is None else 0 for token in (bos_token, eos_token))
        template = Template(types=(0, 1) if pairs else ()).with_bos_eos(bos, eos)
        self._arranger = self._make_arranger(template)

    @property
    def vocab(self) -> Vocab | Any:
        """The tokenizer's tokens in id order, once there is one."""
        if self._vocab is None and self._learned.engine is not None:
            vocab = Vocab(self._learned.engine.tokens, self.unk_token)
            self._vocab = replace_contents(vocab, pad_token=self.pad_token)
        return self._vocab

    @property
    def num_ids(self) -> int:
        return len(self._built().tokens)

    @forwards_to(BaseField.build_vocab)
    def build_vocab(  # type: ignore[override]
        self, *sources: Iterable[Any], executor: Executor | None = None
    ) -> None:
        """Train a sentencepiece tokenizer. The first ids go to unk, pad, bos and eos.

        The same texts, options and version of sentencepiece give the same bytes, in any order. A
        text over 256 characters is split into lines. Each distinct line has the same chance to be
        sampled, and then counts as often as it occurs. The trainer runs in a child process, which
        prints nothing and writes no file.

        Args:
            *sources: Iterables of raw texts. Each is read once.
            executor: Spreads the work over processes or a cluster. The result is the same.
        """

    def process(self, values: Iterable[Any], *, return_tensors: str = "pt") -> Padded | PaddedPair:
        """Turn a batch of raw texts into padded ids, their lengths and a mask.

        Args:
            values: The raw texts, or with `pairs=True` pairs of them, which also give `type_ids`.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        return cast("Padded | PaddedPair", super().process(values, return_tensors=return_tensors))

    def tokenize(self, text: Any) -> list[str] | tuple[list[str], ...]:
        """Give the subwords of one raw text, untruncated and without special tokens.

        Args:
            text: One raw text. With `pairs=True`, a pair, which gives two lists.
        """
        tokens = self._built().tokens
        ragged = with_row_context(self._encode_ids, [text], lambda _: f"tokenize({excerpt(text)})")
        rows = [[tokens[index] for index in row] for row in to_lists(ragged)]
        return tuple(rows) if self.pairs else rows[0]

    def pad(self, sequences: Iterable[Any], *, return_tensors: str = "pt") -> Padded:
        if self.pairs:
            raise UsageError(
                "Ids alone do not give a pair's type_ids. Use process on the raw pairs."
            )
        return super().pad(sequences, return_tensors=return_tensors)

    def embedding(
        self, embedding_dim: int, *, freeze: bool = False, **options: Any
    ) -> "torch.nn.Embedding":
        """Make an `nn.Embedding` with a row for every id, and a `padding_idx` if pad has its own.

        Args:
            embedding_dim: The width of a row.
            freeze: Keep the weights from being trained.
            **options: Passed on to `nn.Embedding`.
        """
        require_torch("embedding()")
        size, specials = len(self._built().tokens), self._special_tokens
        is_shared = specials.pad in specials.template.special_ids
        options = {"padding_idx": None if is_shared else specials.pad} | options
        layer = torch.nn.Embedding(size, check_int("embedding_dim", embedding_dim, 1), **options)
        return layer.requires_grad_(not freeze)

    def replace(self, **options: Any) -> Self:
        if self._learned.engine is not None:
            refuse_training(options)
        twin = super().replace(**options)
        if "pad_token" in options and "pad" in (tokens := self._learned.model_tokens or {}):
            rest = {role: token for role, token in tokens.items() if role != "pad"}
            twin._set_learned(self._get_learned(SaveOptions()) | {"model_tokens": rest})
        return twin

    def tally(self, values: Sequence[Any]) -> Sample:
        """Sample texts, for `learn`.

        Args:
            values: One chunk of the raw texts.
        """
        texts, sample = self._normalized_texts(values), Sample(self.sample_size, self.seed)
        subwords.check_encodable(texts)
        sample.add(texts, self.lossless)
        return sample

    def learn(self, tally: Sample) -> None:
        """Train the tokenizer.

        Args:
            tally: The merged samples of all texts.
        """
        self._check_learn_options({})
        options = {name: self._init_options[name] for name in TRAINER_OPTIONS}
        model = subwords.train(tally, self._named(), self.specials, **options)
        self._use(LearnedTokenizer(engine=SentencePiece.shared(model)))

    def from_ragged(self, ragged: Ragged) -> Padded | PaddedPair:
        self._refuse_if_unbuilt()
        layout = self._padding_layout
        padded = ragged.pad(self._special_tokens.fill, self.dtype, layout)
        if not self.pairs:
            return Padded(*padded)
        return PaddedPair(*padded, get_token_side(ragged, TYPE_IDS).pad(0, self.dtype, layout)[0])

    def _use(self, learned: LearnedTokenizer) -> None:
        engine = cast(Engine, learned.engine)
        named, published = self._named(), learned.model_tokens or {}
        specials = SpecialTokens(engine, named, self.pairs, self.allow_special, published)
        arranger = self._make_arranger(specials.template)
        if len(engine.tokens) != self.vocab_size:
            raise UsageError(
                f"The tokenizer has {len(engine.tokens):,} ids, not {self.vocab_size:,}."
            )
        for token in specials.allowed if self.pretokenize else ():
            if list(self._text_pipeline.words([token])[0]) != [token]:
                raise UsageError(
                    f"pretokenize splits or changes {excerpt(token)}, so no text could spell it. Use "
                    'a step that keeps it whole, such as "whitespace", or leave it out of allow_special.'
                )
        # The field keeps the plain tokenizer, whose probes do not depend on allow_special.
        reader = (
            engine.shared(engine.content.tobytes(), specials.allowed)
            if specials.allowed
            else engine
        )
        self._subword_tokenizer = SubwordTokenizer(reader, specials, self._text_pipeline)
        self._learned, self._special_tokens, self._vocab = learned, specials, None
        self._arranger = arranger
        vars(self)["pad_token"] = published.get("pad", named["pad"])

    def _named(self) -> dict[str, str | None]:
        return {role: self._init_options[f"{role}_token"] for role in _ROLES}

    def _built(self) -> Engine:
        if self._learned.engine is None:
            raise UsageError(
                "This SubwordField has no tokenizer yet. Call build_vocab first, or make the field "
                "with from_pretrained, from_sentencepiece or load."
            )
        return self._learned.engine

    def _refuse_if_unbuilt(self) -> None:
        finish_checks(self)
        self._built()

    def _get_special_id(self, role: str) -> int | None:
        unk, specials = self._built().unk, self._special_tokens
        own = {"unk": unk, "pad": specials.fill, "bos": specials.bos, "eos": specials.eos}[role]
        return specials.published.get(role) if own is None else own

    def _list_spelled(self, texts: list[str]) -> list[list[str]] | None:
        """The special tokens that each text gets ids for, or None if no text can get any."""
        if not self.allow_special or (engine := self._learned.engine) is None:
            return None
        ids, specials = self._subword_tokenizer.encode_ids(texts), self._special_tokens.ids
        spelled = select(ids, np.isin(ids.values, list(specials - {engine.unk})))
        return [[engine.tokens[index] for index in row] for row in to_lists(spelled)]

    def _to_export(self) -> Export:
        # The check spells special tokens, which would warn.
        engine, quiet = self._built(), self.replace(allow_special=self.allow_special or ())
        encode = quiet._subword_tokenizer.encode_ids  # noqa: SLF001
        return export_subwords(self, engine, self._special_tokens, self._arranger, encode)

    def _token_info(self) -> TokenInfo:
        if (engine := self._learned.engine) is None:
            return TokenInfo(self._arranger.template)
        special_ids = self._special_tokens.ids
        mask_id = next((i for i in sorted(special_ids) if engine.tokens[i] in MASK_TOKENS), None)
        template = self._arranger.template
        if self._learned.model_has_types is False:
            template = template._replace(types=(0,) * len(template.types))
        used = {*template.special_ids, self.pad_id, self.eos_id, engine.unk}
        allowed = set(self._special_tokens.allowed)
        unused = {i for i in special_ids - used if engine.tokens[i] not in allowed}
        return TokenInfo(template, len(engine.tokens), special_ids, mask_id, unused)

    def _check_learn_options(self, options: Mapping[str, Any]) -> None:
        if options:
            raise UsageError(
                f"build_vocab has no option {excerpt(next(iter(options)))} for a SubwordField. "
                "Training is set when the field is made, as in SubwordField(vocab_size=8000)."
            )
        if self._learned.given:
            raise UsageError(
                "This field was given its tokenizer, and training would change every id. Leave out "
                "build_vocab, or train a new SubwordField(vocab_size=...)."
            )
        unk, *others = self._named().values()
        odd = [
            t
            for t in (unk, *others, *self.specials)
            if t is not None and not (t and t.isprintable())
        ]
        if unk is None or unk in others or odd:
            raise UsageError(
                "To be trained, a field needs an unk_token of its own, and printable special tokens."
            )

    def _texts(self, values: Sequence[Any]) -> Sequence[Any]:
        """The texts or lists of words, of which a pair has two in a row."""
        takes_words = self.pretokenize is not None
        if self.pairs:
            values = [text for value in values for text in _check_pair(value)]
        values = self._input.read(values)
        if set(map(type, values)) <= {str}:
            return values
        return [_check_text(value, takes_words, self.pairs) for value in values]

    def _normalized_texts(self, values: Sequence[Any]) -> list[str]:
        """The texts as the tokenizer gets them."""
        if self.pretokenize is not None:
            return SplitWords(self._text_pipeline, self._texts(values)).join()
        return list(self._text_pipeline.normalize_texts(self._texts(values)))

    def _refuse_doubled(self, values: Sequence[Any], template: Template) -> None:
        if self.allow_special and self._learned.engine is not None:
            self._special_tokens.refuse_doubled(self._texts(values), template)

    def _encode_ids(self, values: Sequence[Any], may_stop_early: bool = False) -> Ragged:
        self._refuse_if_unbuilt()
        keeps_start = self.truncation_side == "right" and self.overlap is None and not self.pairs
        needed = self.max_length if may_stop_early and keeps_start else None
        return self._subword_tokenizer.encode_ids(self._texts(values), needed)

    def _encode(self, values: Sequence[Any], columns: Collection[str]) -> Encoding:
        texts = self._texts(values)
        if self._learned.engine is not None or "ids" in columns:
            self._refuse_if_unbuilt()
            encoding = self._subword_tokenizer.encode(texts, columns)
        else:
            # Followers are built in the same pass as the tokenizer, so let each word be one token.
            pipeline = Pipeline(self.pretokenize or "whitespace", normalize=self.normalize)
            words = SplitWords(pipeline, texts)
            encoding = words.describe(one_per_row(np.zeros(len(words.parts), np.int32)), columns)
        encoding.values = texts
        return describe_second_texts(encoding) if self.pairs else encoding

    def _decode_row(self, ids: list[int], stop_at_eos: bool) -> str:
        engine, specials = self._built(), self._special_tokens
        if self.pairs:
            runs = itertools.groupby(ids, specials.skipped.__contains__)
            return " ".join(engine.decode(list(run)) for is_skipped, run in runs if not is_skipped)
        pad = specials.fill if specials.fill in specials.skipped else None
        kept = strip_special_tokens(
            ids, pad, specials.bos, specials.eos, self.padding_side == "left", stop_at_eos
        )
        return engine.decode([index for index in kept if index not in specials.skipped])

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        ids, unk = self._encode_ids(values), self._built().unk
        unknown = select(ids, ids.values == unk).lengths
        # An unknown subword has no spelling, so the words that hold one are listed.
        texts = itertools.compress(self._normalized_texts(values), unknown.tolist())
        words = Counter(word for text in texts for word in text.split())
        pieces = self._subword_tokenizer.encode_normalized(list(words))
        holds_unknown = select(pieces, pieces.values == unk).lengths.tolist()
        lengths, unknown = (x.reshape(-1, 1 + self.pairs).sum(1) for x in (ids.lengths, unknown))
        found = TokenObservation(
            self.vocab,
            ids.values[ids.values != unk],
            int(unknown.sum()),
            dict(itertools.compress(words.items(), holds_unknown)),
            rows_with_unknown=int(np.count_nonzero(unknown)),
            empty_rows=int((lengths == 0).sum()),
        )
        lengths += len(self._arranger.template.special_ids)
        fills = self._input.missing is not None
        return Observation(lengths, self.max_length, ("rows", "tokens"), found, fills_missing=fills)

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        if (engine := self._learned.engine) is None:
            return {}
        probes = {"probe_ids": engine.probes()} if include.probes else {}
        return {engine.name: engine.content} | probes | super()._get_learned(include)

    def _set_learned(self, learned: Mapping[str, Any]) -> None:
        for name in ENGINES.keys() & learned.keys():
            content = learned[name]
            engine = (
                content if isinstance(content, Engine) else ENGINES[name].shared(content.tobytes())
            )
            self._use(LearnedTokenizer(learned.get("given"), engine, *map(learned.get, _OF_MODEL)))

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        if len(state.arrays) > 1:
            raise damaged("a SubwordField has more than one tokenizer")
        return super()._from_state(state, verify)

    def _check_probes(self, state: State) -> None:
        super()._check_probes(state)
        if self._learned.engine is not None:
            self._learned.engine.check(state.data["probe_ids"])


show_pretrained_options(SubwordField)


def _check_text(value: Any, takes_words: bool, in_pair: bool) -> str | Sequence[str]:
    if isinstance(value, str):
        return value
    if takes_words and not is_missing(value):
        return token_list(value)
    if in_pair:
        raise wrong_value(value, "a pair of two texts, since pairs=True", if_missing=MISSING_HINT)
    fix = ""
    if isinstance(value, tuple | list) and all(isinstance(text, str) for text in value):
        fix = "For pairs of texts, make the field with pairs=True. " if len(value) == 2 else ""
        fix += 'For lists of words, make it with pretokenize="whitespace".'
    raise not_one_text(value, fix)


def _check_pair(value: Any) -> Sequence[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise wrong_value(value, "a pair of two texts, since pairs=True")
    return value
