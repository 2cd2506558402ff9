"""Subword tokenizers: one interface over two libraries, and what training one takes."""

from .engine import MAX_TOKENS, Engine, check_encodable
from .huggingface import HuggingFace, find_tokenizer
from .markers import Markers, own_tokens
from .sample import Sample
from .spm import SentencePiece
from .template import Template, unpack_types
from .training import train

__all__ = [
    "MAX_TOKENS",
    "Engine",
    "HuggingFace",
    "Markers",
    "Sample",
    "SentencePiece",
    "Template",
    "check_encodable",
    "find_tokenizer",
    "own_tokens",
    "train",
    "unpack_types",
]
