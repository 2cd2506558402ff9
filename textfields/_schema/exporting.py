"""The one tokenizer that serves all of a schema's texts, if there is one."""

from collections.abc import Mapping

from .._data.columns import Key
from .._export import Export, Exportable, export_field, refuse
from .._fields.base import BaseField
from .._fields.completion import CompletionField
from .._fields.text_base import TextField
from .._fields.tokens import TokenField
from .._fields.wrapper import unwrap
from .._utils.errors import excerpt


def export_schema(fields: Mapping[str, BaseField], keys: Mapping[str, object]) -> Export:
    """The export of the first text, whose length and sides it has. It raises unless it serves all."""
    texts = {
        n: unwrap(f) for n, f in fields.items() if isinstance(unwrap(f), Exportable | TokenField)
    }
    if not texts:
        raise refuse("the schema has no Field, SubwordField or ChatField")
    for name, field in texts.items():
        columns = key if isinstance(key := keys[name], tuple) else (key,)
        if isinstance(field, TextField) and not all(isinstance(column, Key) for column in columns):
            raise refuse(f"a tokenizer.json cannot put the text of {excerpt(name)} into its Prompt")
        if (
            isinstance(own := fields[name], CompletionField)
            and own.field._token_info().template.after
        ):
            raise refuse(f"a tokenizer.json would end the prompts of {excerpt(name)} with eos")
    distinct = {id(field): name for name, field in reversed(texts.items())}
    exports = {name: export_field(texts[name]) for name in texts if name in distinct.values()}
    (first, export), *others = exports.items()
    for name, other in others:
        tokenizers = [each.tokenizer | {"truncation": None} for each in (export, other)]
        if tokenizers[0] != tokenizers[1] or export.other_files != other.other_files:
            raise refuse(f"{excerpt(first)} and {excerpt(name)} are tokenized differently")
    return export
