"""Subword tokenizers: one interface over two libraries, and what training one takes."""

from .engine import MAX_TOKENS, Engine, check_encodable, refuse_offsets
from .huggingface import HuggingFace, find_tokenizer
from .sample import Sample
from .sentencepiece import SentencePiece
from .special_tokens import SpecialTokens, own_tokens
from .tokenizer import SplitWords, SubwordTokenizer, describe_second_texts
from .training import train

ENGINES = {engine.name: engine for engine in (SentencePiece, HuggingFace)}

__all__ = [
    "ENGINES",
    "MAX_TOKENS",
    "Engine",
    "HuggingFace",
    "Sample",
    "SentencePiece",
    "SpecialTokens",
    "SplitWords",
    "SubwordTokenizer",
    "check_encodable",
    "describe_second_texts",
    "find_tokenizer",
    "own_tokens",
    "refuse_offsets",
    "train",
]
