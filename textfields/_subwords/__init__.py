"""Subword tokenizers: one interface over two libraries, and what training one takes."""

from .engine import MAX_TOKENS, Engine, check_encodable
from .huggingface import HuggingFace, find_tokenizer
from .sample import Sample
from .sentencepiece import SentencePiece
from .special_tokens import SpecialTokens, own_tokens
from .template import Template, unpack_types
from .training import train

__all__ = [
    "MAX_TOKENS",
    "Engine",
    "HuggingFace",
    "Sample",
    "SentencePiece",
    "SpecialTokens",
    "Template",
    "check_encodable",
    "find_tokenizer",
    "own_tokens",
    "train",
    "unpack_types",
]
