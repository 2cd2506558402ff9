"""Writing an export, or the refusal that stands for one, into a folder that others write to as well."""

import contextlib
import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from .._subwords import has_token_types
from .._utils.atomic import StrPath, atomic_write
from .._utils.errors import UsageError, excerpt, listing, printable, warn
from .._utils.registry import entry_of

_TOKENIZER, _CONFIG = "tokenizer.json", "tokenizer_config.json"
_FILES = (_TOKENIZER, _CONFIG, "chat_template.jinja", "tokenizer.model")
_RECORD = (
    "textfields_export.json"  # the digests of what we wrote, which tell our files from others'
)

_DEFAULTS = {
    "tokenizer_class": "PreTrainedTokenizerFast",  # which runs tokenizer.json as it is written
    "model_input_names": ["input_ids", "attention_mask"],
    "clean_up_tokenization_spaces": False,
    "added_tokens_decoder": {},  # or transformers would read a special_tokens_map.json of someone else's
}

# For these model types, transformers puts a pipeline of its own in place of the file's. Qwen's are
# NFC and then a split by a pattern, of which this is the part that tells them apart.
_QWEN_2, _QWEN_3_5 = (
    r"]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+",
    r"]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+",
)
_REBUILT = {
    "qwen2": _QWEN_2,
    **dict.fromkeys(("qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text", "qwen4_exp"), _QWEN_3_5),
    **dict.fromkeys(("hyperclovax_vision_v2", "siglip2")),
}


class Export(NamedTuple):
    """A field as other runtimes read it."""

    tokenizer: dict[str, Any]
    config: dict[str, Any]
    other_files: Mapping[str, bytes] = {}
    is_extended: bool = False
    """Whether it has parts that the tokenizer classes of single models would drop."""


class Exportable:
    """A field that can be written as the standard tokenizer files."""

    def export(self, folder: StrPath, *, force: bool = False) -> None:
        """Write tokenizer files that give this field's ids in transformers, Rust and JavaScript.

        They are `tokenizer.json` and `tokenizer_config.json`, and for a chat `chat_template.jinja`. A
        sentencepiece model is written as `tokenizer.model`, for that library alone. A step or an option
        that the files cannot hold raises.

        They can hold the built-in normalizers, `stop_words`, and the tokenizers "whitespace",
        "words", "basic_english", "chars", "split" and "regex". They cannot hold a step of your own,
        `join`, `hash_buckets`, or `on_unknown` and `on_empty` other than their defaults.
        `textfields_export.json` records which files in the folder textfields wrote.

        Args:
            folder: Where to write them. It is made if it does not exist.
            force: Replace tokenizer files there that textfields did not write.
        """
        write_export(export_field(self), folder, force)

    def _to_export(self) -> Export:
        raise NotImplementedError


def export_field(field: object) -> Export:
    """The export of a built-in field. A user's subclass may have changed any stage."""
    if not isinstance(field, Exportable) or not entry_of(type(field)).built_in:
        raise refuse(f"only Python can run a {type(field).__name__}")
    if (join := getattr(field, "join", None)) is not None:
        raise refuse(
            f"a tokenizer file has nothing like join={excerpt(join)}",
            "Join the texts in the server, and call field.replace(join=None).export(folder).",
        )
    return field._to_export()


def refuse(cause: str, hint: str = "Serve it from Python, with textfields.") -> UsageError:
    """The error for what no tokenizer file can hold."""
    return UsageError(f"This cannot be exported: {cause}.", hint=hint)


def make_refusal(reason: str) -> dict[str, Any]:
    """A `tokenizer.json` that every loader refuses. Rust quotes its version, and JavaScript a type."""
    reason = f"textfields: {reason}"
    return {
        "version": reason,
        "added_tokens": [],
        "normalizer": {"type": reason},
        **dict.fromkeys(("pre_tokenizer", "post_processor", "decoder")),
        "model": {"type": "WordLevel", "vocab": {}, "unk_token": "x"},
    }


def write_export(export: Export, folder: StrPath, force: bool) -> list[str]:
    """Write an export, and give the paths of its files."""
    files = _list_files(export, _read_json((path := Path(folder)) / "config.json"))
    if not force and (foreign := _find_foreign(path, files)):
        raise UsageError(
            f"it has {listing(foreign)}, which textfields did not write.",
            place=printable(path),
            hint="Choose another folder, or replace them with force=True.",
        )
    _write(path, files)
    return [str(path / name) for name in files]


def save_beside_model(folder: StrPath, make_export: Callable[[], Export]) -> None:
    """Write an export or its refusal. Without either, transformers makes up an empty tokenizer."""
    path = Path(folder)
    try:
        files = _list_files(make_export(), _read_json(path / "config.json"))
    except Exception as error:  # whatever it is, a Trainer must be able to save
        reason = f"{getattr(error, 'reason', None) or error} Open this folder with textfields.Schema.load."
        files = _list_files(Export(make_refusal(reason), {}), {})
    if foreign := _find_foreign(path, files):
        warn(
            f"{printable(path)} has {listing(foreign)}, which textfields did not write and leaves alone. "
            "Other programs may get other ids from this folder than the schema gives.",
            hint="Delete them and save again, or save to another folder.",
        )
        reason = f"it did not write {listing(foreign)} here. Open this folder with textfields.Schema.load."
        files = {} if _TOKENIZER in foreign else {_TOKENIZER: _dump(make_refusal(reason))}
    _write(path, files)


def _list_files(export: Export, model: Mapping[str, Any]) -> dict[str, bytes]:
    """The content of each file, for a model with this config. It is empty if there is none."""
    config = _DEFAULTS | export.config
    if (kind := str(model.get("model_type"))) in _REBUILT:
        pattern, spec = _REBUILT[kind], export.tokenizer
        is_own = pattern and json.dumps(pattern)[1:-1] in json.dumps(spec["pre_tokenizer"])
        if export.is_extended or not is_own or spec["normalizer"] != {"type": "NFC"}:
            raise refuse(
                f"for the model type {excerpt(kind)}, transformers ignores the normalizers and the "
                "pre-tokenizer in a tokenizer.json, and these are not the ones that it uses"
            )
    if "model_type" in model and not has_token_types(model):
        config["model_input_names"] = _DEFAULTS["model_input_names"]
    if export.is_extended:
        # A model's own class takes this for its vocabulary, and so fails where it would drop parts.
        config["init_inputs"] = ["Load this with AutoTokenizer or PreTrainedTokenizerFast."]
    return {
        **export.other_files,
        _CONFIG: _dump(config, indent=2),
        _TOKENIZER: _dump(export.tokenizer),
    }


def _find_foreign(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """Those of `files` that would replace what someone else wrote or edited."""
    ours = _find_ours(folder)
    present = [name for name in files if name not in ours and (folder / name).exists()]
    return [name for name in present if (folder / name).read_bytes() != files[name]]


def _find_ours(folder: Path) -> dict[str, str]:
    """The files that are as we wrote them, and their digests."""
    record = _read_json(folder / _RECORD)
    present = {
        name: _digest((folder / name).read_bytes()) for name in _FILES if (folder / name).is_file()
    }
    return {name: digest for name, digest in present.items() if digest in str(record.get(name))}


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write `files`, and delete any other of ours. The record comes first, in case this is cut short."""
    old, new = _find_ours(folder), {name: _digest(content) for name, content in files.items()}
    record = {name: sorted({of[name] for of in (old, new) if name in of}) for name in old | new}
    for name, content in {_RECORD: _dump(record, indent=2), **files}.items():
        with atomic_write(folder / name) as file:
            file.write(content)
    for name in old.keys() - new.keys():
        (folder / name).unlink(missing_ok=True)


def _read_json(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _dump(content: object, indent: int | None = None) -> bytes:
    return json.dumps(content, ensure_ascii=False, indent=indent).encode(errors="backslashreplace")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
