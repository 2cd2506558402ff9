"""Making a `SubwordField` from a tokenizer that exists already."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack, cast

from .._serialization.serializable import with_file_context
from .._steps import StepLike
from .._subwords import Engine, HuggingFace, Pretrained, SentencePiece, own_tokens
from .._utils.atomic import StrPath
from .._utils.errors import UsageError, excerpt
from .._vocab.vocab import string_list
from .options import T, show_options

TRAINER_OPTIONS = ("vocab_size", "model_type", "character_coverage", "byte_fallback", "lossless")
TRAINING = (*TRAINER_OPTIONS, "sample_size", "seed", "specials")


class PretrainedOptions(TypedDict, total=False):
    """The options of `SubwordField` that are not for training, for editors and type checkers."""

    normalize: StepLike | Sequence[StepLike]
    pretokenize: StepLike | None
    unk_token: str | None
    pad_token: str | None
    bos_token: str | None
    eos_token: str | None
    allow_special: Sequence[str] | str | None
    pairs: bool
    max_length: int | None
    truncation_side: str
    overlap: int | None
    min_width: int
    pad_to_multiple_of: int
    padding_side: str
    batch_first: bool
    dtype: Any
    missing: str | None
    join: str | None


class PretrainedConstructors:
    """The class methods of `SubwordField` that read a tokenizer."""

    @classmethod
    def from_sentencepiece(cls, path: StrPath, **options: Unpack[PretrainedOptions]) -> Self:
        """Make a field for a sentencepiece model. It adds only the special tokens that you name.

        Args:
            path: The `.model` file.
            **options: The options of `SubwordField` that are not for training.
        """
        if not isinstance(path, str | os.PathLike):
            raise UsageError(f"from_sentencepiece takes a .model file's path; got {excerpt(path)}.")
        return _from_engine(cls, SentencePiece.read(path), options)

    @classmethod
    def from_pretrained(
        cls,
        name_or_path: StrPath | Any,
        *,
        specials: Sequence[str] = (),
        revision: str | None = None,
        subfolder: str | None = None,
        token: str | bool | None = None,
        local_files_only: bool = False,
        **options: Unpack[PretrainedOptions],
    ) -> Self:
        """Make a field for a Hugging Face tokenizer. It adds the special tokens that the model has.

        It pads with `pad_token`, or else the token that the model's files name, a special token
        like `[PAD]`, eos, or the first special token.

            SubwordField.from_pretrained("google-bert/bert-base-uncased", max_length=512)

        Args:
            name_or_path: A model on the Hub, or its folder. A config there that contradicts the
                `tokenizer.json` raises. To settle that, give that file's path, or a transformers or
                tokenizers object. An object also serves a model without the file, and sets NLLB's
                language: `AutoTokenizer.from_pretrained(name, src_lang="deu_Latn")`.
            specials: Special tokens to add. Resize the model's embedding to `num_ids` afterwards.
            revision: A branch, tag or commit on the Hub.
            subfolder: Where the files are, inside the model's folder.
            token: Your access token for the Hub. It is not saved.
            local_files_only: Use only what has been downloaded already.
            **options: The options of `SubwordField` that are not for training.
        """
        specials = string_list("specials", specials)
        model = Pretrained(name_or_path, specials, revision, subfolder, token, local_files_only)
        with with_file_context(model.path):
            engine = HuggingFace.shared(model.tokenizer)
        stops = [engine.tokens[i] for i in model.list_stop_ids() if i in engine.specials]
        named = {"eos_token": next(iter(stops), None)} | model.tokens
        tokens = {
            role: name
            for role in ("pad", "bos", "eos")
            if (name := named.get(f"{role}_token")) in engine.tokens
            and not (role == "pad" and "pad_token" in options)
        }
        if (has_types := model.has_types()) is None and not engine.template(False).special_ids:
            has_types = False  # as for GPT-2, whose pairs have only the library's default types
        return _from_engine(
            cls, engine, options, model_tokens=tokens or None, model_has_types=has_types
        )


def _from_engine(
    kind: Callable[..., T], engine: Engine, options: Mapping[str, Any], **learned: Any
) -> T:
    refuse_training(options)
    own = {f"{role}_token": token for role, token in own_tokens(engine).items()}
    field: Any = kind(vocab_size=len(engine.tokens), **{**own, **options})
    field._set_learned({engine.name: engine, "given": True, **learned})
    return cast(T, field)


def show_pretrained_options(kind: type[PretrainedConstructors]) -> None:
    """Have `help()` list and explain the `**options` of both class methods."""
    names = PretrainedOptions.__annotations__
    own = {name: "(the tokenizer's own)" for name in names if name.endswith("_token")}
    for method in (kind.from_sentencepiece, kind.from_pretrained):
        show_options(method, kind, names, **own)


def refuse_training(options: Mapping[str, Any]) -> None:
    """Refuse options for training, for a field that has its tokenizer."""
    for name in options:
        if name in TRAINING:
            raise UsageError(
                f"{name} is for training, and this field has its tokenizer already. Leave it out, "
                "or train a new SubwordField(vocab_size=...)."
            )
