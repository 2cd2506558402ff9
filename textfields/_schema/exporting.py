"""The one tokenizer that serves all of a schema's texts, if there is one."""

from collections.abc import Mapping
from typing import Any

from .._export import Export, Exportable, export_field, export_prompts, refuse
from .._fields.base import BaseField
from .._fields.completion import CompletionField
from .._fields.text_base import TextField
from .._fields.tokens import TokenField
from .._fields.wrapper import unwrap
from .._utils.errors import excerpt
from .encoder import Encoder


def export_schema(fields: Mapping[str, BaseField], keys: Mapping[str, Any]) -> Export:
    """The export of the first text, whose length and sides it has. It raises unless it serves all."""
    exports: dict[str, Export] = {}
    for name, output in Encoder(fields, keys).outputs.items():
        if isinstance(output.field, CompletionField):
            exports[name] = export_prompts(output.field.field)
        elif isinstance(field := unwrap(output.field), TextField) and output.prompts:
            raise refuse(f"a tokenizer.json cannot put the text of {excerpt(name)} into its Prompt")
        elif isinstance(field, Exportable | TokenField):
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
