"""Subword tokenizers: one interface over two libraries, and what training one takes."""

from .engine import MAX_TOKENS, Engine, check_encodable, refuse_offsets
from .huggingface import PLAIN_TOKEN, HuggingFace, list_ids
from .prefixes import list_parts
from .pretrained import Pretrained, has_token_types
from .sample import Sample
from .sentencepiece import SentencePiece
from .special_tokens import SpecialTokens, Spelling, own_tokens, replace_spelled
from .tokenizer import SplitWords, SubwordTokenizer, describe_second_texts
from .training import train

ENGINES = {engine.name: engine for engine in (SentencePiece, HuggingFace)}

__all__ = [
    "ENGINES",
    "MAX_TOKENS",
    "PLAIN_TOKEN",
    "Engine",
    "HuggingFace",
    "Pretrained",
    "Sample",
    "SentencePiece",
    "SpecialTokens",
    "Spelling",
    "SplitWords",
    "SubwordTokenizer",
    "check_encodable",
    "describe_second_texts",
    "has_token_types",
    "list_ids",
    "list_parts",
    "own_tokens",
    "refuse_offsets",
    "replace_spelled",
    "train",
]
