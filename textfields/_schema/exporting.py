"""The one tokenizer that serves all of a schema's texts, if there is one."""

from collections.abc import Mapping
from typing import Any

from .._export import Export, Exportable, export_field, export_prompts, refuse
from .._fields.base import BaseField
from .._fields.completion import CompletionField
from .._fields.lists import ListField
from .._fields.text_base import TextField
from .._fields.tokens import TokenField
from .._fields.wrapper import Wrapper, unwrap
from .._utils.errors import excerpt
from .encoder import Encoder


def export_schema(fields: Mapping[str, BaseField], keys: Mapping[str, Any]) -> Export:
    """The export of the first text, whose length and sides it has. It raises unless it serves all."""
    exports: dict[str, Export] = {}
    for name, output in Encoder(fields, keys).outputs.items():
        # A user's subclass of a wrapper may change the texts, so it is not looked into.
        field = unwrap(output.field) if type(output.field) is ListField else output.field
        if type(field) is CompletionField:
            exports[name] = export_prompts(field.field)
        elif isinstance(field, TextField) and output.prompts:
            raise refuse(f"a tokenizer.json cannot put the text of {excerpt(name)} into its Prompt")
        elif isinstance(field, Exportable | TokenField | Wrapper):
            exports[name] = export_field(field)
    if not exports:
        raise refuse("the schema has no Field, SubwordField or ChatField")
    (first, export), *others = exports.items()
    for name, other in others:
        tokenizers = [each.tokenizer | {"truncation": None} for each in (export, other)]
        if tokenizers[0] != tokenizers[1] or export.other_files != other.other_files:
            raise refuse(
                f"{excerpt(first)} and {excerpt(name)} are tokenized differently",
                "Export each to a folder of its own, with field=.",
            )
    return export
