"""Making a `SubwordField` from a tokenizer that exists already."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Self

from .._steps import StepLike
from .._subwords import Engine, HuggingFace, SentencePiece, find_tokenizer, own_tokens
from .._utils.atomic import StrPath
from .._utils.checks import check_optional_str
from .._utils.errors import UsageError, excerpt
from .options import forwards_to

TRAINER_OPTIONS = ("vocab_size", "model_type", "character_coverage", "byte_fallback")
TRAINING = (*TRAINER_OPTIONS, "sample_size", "seed", "specials")

_OWN: Any = "(the tokenizer's own)"  # only shown in signatures; see `forwards_to`


def _from_sentencepiece(cls: Any, path: StrPath, **options: Any) -> Any:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"from_sentencepiece takes a .model file's path; got {excerpt(path)}.")
    return _from_engine(cls, SentencePiece.read(path), options)


def _from_pretrained(
    cls: Any, name_or_path: StrPath, *, revision: str | None = None, **options: Any
) -> Any:
    path = find_tokenizer(name_or_path, check_optional_str("revision", revision))
    return _from_engine(cls, HuggingFace.read(path), options)


def _from_engine(cls: Any, engine: Engine, options: dict[str, Any]) -> Any:
    refuse_training(options)
    own: dict[str, Any] = {f"{role}_token": token for role, token in own_tokens(engine).items()}
    field = cls(vocab_size=len(engine.tokens), **own | options)
    field._set_learned({engine.name: engine, "given": True})
    return field


class PretrainedConstructors:
    """The class methods of `SubwordField` that read a tokenizer."""

    @classmethod
    @forwards_to(_from_sentencepiece)
    def from_sentencepiece(  # type: ignore[empty-body]
        cls,
        path: StrPath,
        *,
        normalize: StepLike | Sequence[StepLike] = (),
        pretokenize: StepLike | None = None,
        unk_token: str | None = _OWN,
        pad_token: str | None = _OWN,
        bos_token: str | None = _OWN,
        eos_token: str | None = _OWN,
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
    ) -> Self:
        """Make a field for a sentencepiece model. It adds only the special tokens that you name.

        Args:
            path: The `.model` file.
            normalize: Steps from text to text, which run before tokenizing.
            pretokenize: A tokenizer step that splits a text into words first, such as "words". Values
                may then be lists of words too, and tags can follow them.
            unk_token: It can only be the tokenizer's own.
            pad_token: One of the tokenizer's tokens, to pad with.
            bos_token: One of its tokens, to start each row with if it adds none there itself.
            eos_token: One of its tokens, to end each text with if it adds none there itself.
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
            join: Make one text of a tuple or list of texts, with this between them.
        """

    @classmethod
    @forwards_to(_from_pretrained)
    def from_pretrained(  # type: ignore[empty-body]
        cls,
        name_or_path: StrPath,
        *,
        revision: str | None = None,
        normalize: StepLike | Sequence[StepLike] = (),
        pretokenize: StepLike | None = None,
        unk_token: str | None = _OWN,
        pad_token: str | None = _OWN,
        bos_token: str | None = _OWN,
        eos_token: str | None = _OWN,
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
    ) -> Self:
        """Make a field for a Hugging Face tokenizer. It adds the special tokens that the model has.

            SubwordField.from_pretrained("google-bert/bert-base-uncased", max_length=512)

        Args:
            name_or_path: A model on the Hub, a `tokenizer.json`, or a folder that has one.
            revision: A branch, tag or commit on the Hub.
            normalize: Steps from text to text, which run before tokenizing.
            pretokenize: A tokenizer step that splits a text into words first, such as "words". Values
                may then be lists of words too, and tags can follow them.
            unk_token: It can only be the tokenizer's own.
            pad_token: One of the tokenizer's tokens, to pad with.
            bos_token: One of its tokens, to start each row with if it adds none there itself.
            eos_token: One of its tokens, to end each text with if it adds none there itself.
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
            join: Make one text of a tuple or list of texts, with this between them.
        """


def refuse_training(options: Mapping[str, Any]) -> None:
    """Refuse options for training, for a field that has its tokenizer."""
    for name in options:
        if name in TRAINING:
            raise UsageError(
                f"{name} is for training, and this field has its tokenizer already. Leave it out, "
                "or train a new SubwordField(vocab_size=...)."
            )
