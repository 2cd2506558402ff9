"""Reading a model's tokenizer, chat template and named tokens from its folder or from the Hub."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from .._serialization.serializable import with_file_context
from .._subwords import find_tokenizer
from .._subwords.engine import MAX_BYTES, cause_of
from .._utils.atomic import StrPath
from .._utils.errors import DataError, excerpt, listing, printable
from .._utils.optional import require
from ._tokenizer import TokenizerFile

_CONFIG, _TOKENS = "tokenizer_config.json", "special_tokens_map.json"
_TEMPLATE, _PROCESSOR_TEMPLATE = "chat_template.jinja", "chat_template.json"


class Pretrained(NamedTuple):
    """What a model's files say about chat."""

    tokenizer: bytes
    template: str | None
    tokens: dict[str, str]  # by the names that templates use, such as "bos_token"


def read_pretrained(name_or_path: StrPath, revision: str | None) -> Pretrained:
    """Read the files beside a `tokenizer.json`, with the precedence that transformers gives them."""
    path = find_tokenizer(name_or_path, revision)
    folder = path.parent
    if not Path(name_or_path).expanduser().exists():
        _download_beside(os.fspath(name_or_path), commit=folder.name)
    config = _read_json(folder / _CONFIG)
    if "added_tokens_decoder" not in config:
        config |= _read_json(folder / _TOKENS)

    template = config.get("chat_template")
    if (folder / _TEMPLATE).exists():
        template = _read(folder / _TEMPLATE).decode(errors="surrogateescape")
    elif template is None:
        template = _read_json(folder / _PROCESSOR_TEMPLATE).get("chat_template")
    if isinstance(template, list):
        named = (item for item in template if isinstance(item, dict))
        template = next(
            (item.get("template") for item in named if item.get("name") == "default"), None
        )

    extra, added = config.get("extra_special_tokens"), config.get("added_tokens_decoder")
    entries = config | (extra if isinstance(extra, dict) else {})
    tokens = {name: _spelling(value) for name, value in entries.items() if name.endswith("_token")}
    content = _read(path)
    with with_file_context(path):
        listed = TokenizerFile(content, ()).added
        wanted = map(_spelling, added.values()) if isinstance(added, dict) else ()
        if missing := [token for token in wanted if token not in listed]:
            raise DataError(
                f"it lacks {listing(missing)}, which {_CONFIG} adds. Load the tokenizer with "
                "transformers, call its save_pretrained, and use that folder."
            )
    return Pretrained(content, template, {name: token for name, token in tokens.items() if token})


def _download_beside(name: str, commit: str) -> None:
    """Fetch whichever of the files the model has, at the commit that its tokenizer came from."""
    hub = require("huggingface_hub", "Downloading a chat template")
    try:
        files = [_CONFIG, _TOKENS, _TEMPLATE, _PROCESSOR_TEMPLATE]
        hub.snapshot_download(name, revision=commit, allow_patterns=files)
    except Exception as error:  # the kinds depend on its version, and on its HTTP client
        raise DataError(
            f"The Hugging Face Hub gave no chat template for {excerpt(name)} ({cause_of(error)}). "
            "Check the connection, or give a folder."
        ) from error


def _spelling(token: object) -> str | None:
    token = token.get("content") if isinstance(token, dict) else token
    return token if isinstance(token, str) else None


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"is over {MAX_BYTES:,} bytes, the limit.", place=printable(path))
    return path.read_bytes()


def _read_json(path: Path) -> dict[str, Any]:
    """A JSON object, which is empty if there is no such file."""
    text = _read(path) if path.exists() else b"{}"
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"it is not valid JSON ({cause_of(error)}). Get it again."
        raise DataError(cause, place=printable(path)) from error
    if not isinstance(content, dict):
        raise DataError("it holds no JSON object. Get it again.", place=printable(path))
    return content
