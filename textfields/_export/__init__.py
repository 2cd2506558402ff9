"""A field as the standard tokenizer files, which give its ids in other runtimes or do not load there."""

from .chat import export_chat
from .folder import Export, Exportable, export_field, refuse, save_beside_model, write_export
from .spec import export_prompts
from .subwords import export_subwords
from .words import export_words

__all__ = [
    "Export",
    "Exportable",
    "export_chat",
    "export_field",
    "export_prompts",
    "export_subwords",
    "export_words",
    "refuse",
    "save_beside_model",
    "write_export",
]
