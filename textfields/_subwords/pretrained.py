"""A model's tokenizer and what its other files say of it: from a folder, the Hub or an object."""

import errno
import functools
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._serialization.serializable import with_file_context
from .._utils.checks import check_bool, check_optional_str
from .._utils.errors import DataError, UsageError, excerpt, listing, printable
from .._utils.optional import require
from .engine import MAX_BYTES, cause_of
from .huggingface import EXTRA, FILE, PLAIN_TOKEN, list_ids, reading
from .prefixes import list_parts

_CONFIG = "tokenizer_config.json"
_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_RUN_AS_WRITTEN = ("PreTrainedTokenizerFast", "TokenizersBackend")  # other classes heed these:
_SETTINGS = (
    *("do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    *("add_prefix_space", "legacy", "src_lang"),
)
_BY_OBJECT = "give from_pretrained the object AutoTokenizer.from_pretrained({!r})"
# The Hub's errors that a connection does not cure, by name: their module depends on its version.
_HUB_FIXES = {
    "GatedRepoError": "The model is gated. Accept its terms on its page, then log in or pass token=.",
    "RepositoryNotFoundError": "Check the name. For a private model, log in or pass token=.",
    "RevisionNotFoundError": "Check revision=.",
}


def has_token_types(config: Mapping[str, Any]) -> bool:
    """Whether a model with this config has `token_type_ids`. GPT-2 takes them, but as more tokens."""
    text = config.get("text_config") or config
    return (text.get("type_vocab_size") or 0) > 1 or text.get("model_type") in ("xlnet", "funnel")


class Pretrained:
    """The files of one model. The arguments are those of `SubwordField.from_pretrained`."""

    def __init__(
        self,
        source: Any,
        specials: Sequence[str],
        revision: str | None,
        subfolder: str | None,
        token: str | bool | None,
        local_files_only: bool,
    ) -> None:
        self._subfolder = check_optional_str("subfolder", subfolder) or ""
        self._hub_options = {
            "revision": check_optional_str("revision", revision),
            "token": token,
            "local_files_only": check_bool("local_files_only", local_files_only),
        }
        self._folder: Path | None = None  # None for a model on the Hub
        self.unseen: list[str] = []  # files that the Hub may have, and that could not be fetched
        self._is_object = not isinstance(source, str | os.PathLike)
        if self._is_object:
            self.name = getattr(source, "name_or_path", "") or type(source).__name__
            self.path, (self.tokenizer, self.config) = Path(self.name), _read_object(source)
        if revision is not None and (self._is_object or Path(source).expanduser().exists()):
            raise UsageError("revision is for the Hub, not for an object or a path on this disk.")
        listed = [] if self._is_object else self._open(source)
        if listed or specials:
            with with_file_context(self.path), reading():
                self._add_tokens(listed, specials)

    def _open(self, source: str | os.PathLike[str]) -> list[Any]:
        """Read the tokenizer and its config, and give the added tokens that the config lists."""
        self.name, path = os.fspath(source), Path(source).expanduser()
        if path.exists():
            self._folder = path / self._subfolder if path.is_dir() else path.parent
        elif (
            not isinstance(source, str) or path.suffix == ".json" or not _HUB_NAME.fullmatch(source)
        ):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))

        self.path = path if path.is_file() else self._find_tokenizer()
        self.tokenizer = _read(self.path)
        self.config = self.read_json(_CONFIG)
        if self.unseen:
            raise DataError(
                f"{excerpt(self.name)} has no {_CONFIG} in the cache, and the Hub was not reached. "
                "That file names the special tokens.",
                hint=f"Run this once online. To do without it, give the path {str(self.path)!r}.",
            )
        if "added_tokens_decoder" not in self.config:
            self.config |= self.read_json("special_tokens_map.json")
        with with_file_context(self.path), reading():
            found = None if path.is_file() else next(self._find_contradictions(), None)
            listed = {} if path.is_file() else self.config.get("added_tokens_decoder") or {}
            tokens = [listed[index] for index in sorted(listed, key=int)]
        if found:
            raise DataError(
                f"{excerpt(self.name)} has {found}, so transformers gives other ids than its {FILE}.",
                hint=f"For transformers' ids, {_BY_OBJECT.format(self.name)}. For the file's, give its "
                f"path, {str(self.path)!r}.",
            )
        return tokens

    @functools.cached_property
    def tokens(self) -> dict[str, str]:
        """The tokens that the config names, under keys such as "bos_token"."""
        extra = self.config.get("extra_special_tokens")
        entries = self.config | (extra if isinstance(extra, dict) else {})
        spelled = {
            key: _spelling(value) for key, value in entries.items() if key.endswith("_token")
        }
        return {key: token for key, token in spelled.items() if token}

    def list_stop_ids(self) -> list[int]:
        """The ids that end generation."""
        ids = self.read_json("generation_config.json").get("eos_token_id")
        return [index for index in (ids if isinstance(ids, list) else [ids]) if type(index) is int]

    def has_types(self) -> bool | None:
        """Whether the model takes `token_type_ids`, if its files say."""
        if isinstance(names := self.config.get("model_input_names"), list):
            return "token_type_ids" in names
        model = self.read_json("config.json")
        return has_token_types(model) if "model_type" in model else None

    def read(self, name: str) -> bytes | None:
        """One of the model's files, if it has it."""
        return None if (path := self._find(name)) is None else _read(path)

    def read_json(self, name: str) -> dict[str, Any]:
        """A JSON object, which is empty if there is no such file."""
        text, place = self.read(name), printable(os.path.join(self._folder or self.name, name))
        try:
            content = {} if text is None else json.loads(text)
        except (ValueError, RecursionError) as error:
            cause = f"it is not valid JSON ({cause_of(error)}). Get it again."
            raise DataError(cause, place=place) from error
        if not isinstance(content, dict):
            raise DataError("it holds no JSON object. Get it again.", place=place)
        return content

    @functools.cached_property
    def _spec(self) -> Any:
        return json.loads(self.tokenizer)

    def _find_tokenizer(self) -> Path:
        if (path := self._find(FILE)) is not None:
            return path
        if self.unseen or not (self._folder or self._find(_CONFIG) or self._find("config.json")):
            raise DataError(
                f"{excerpt(self.name)} is no file or folder here, has no {FILE} in the cache, and the "
                "Hugging Face Hub was not reached or does not give it.",
                hint="Check the name, the connection and local_files_only=, or give a path.",
            )
        raise DataError(
            f"{excerpt(self.name)} has no {FILE}.",
            hint=f"transformers can make one from its vocab.txt or .model file: "
            f"{_BY_OBJECT.format(self.name)}. SubwordField.from_sentencepiece reads a .model file "
            "directly, but some models, such as XLM-R, number the pieces differently.",
        )

    def _find(self, name: str) -> Path | None:
        if self._is_object:
            return None
        if self._folder is not None:
            return path if (path := self._folder / name).is_file() else None
        hub = require("huggingface_hub", "Downloading a tokenizer", package=EXTRA)
        file, options = Path(self._subfolder, name), self._hub_options
        cached = hub.try_to_load_from_cache(
            self.name, file.as_posix(), revision=options["revision"]
        )
        is_absent = cached is not None and not isinstance(cached, str)
        if is_absent and name != FILE:  # at a commit, that cannot change
            return None
        try:
            path = Path(hub.hf_hub_download(self.name, file.as_posix(), **options))
        except Exception as error:  # the kinds depend on its version, and on its HTTP client
            if (kind := type(error).__name__).endswith("EntryNotFoundError"):
                # A mirror's plain 404 comes as the error for being offline.
                response = getattr(error.__cause__, "response", None)
                is_absent |= getattr(response, "status_code", None) == 404
                self.unseen += [name] if kind.startswith("Local") and not is_absent else []
                return None
            raise DataError(
                f"{excerpt(self.name)} is no file or folder here, and the Hugging Face Hub gave no "
                f"{name} for it ({cause_of(error)}).",
                hint=_HUB_FIXES.get(kind, "Check the name and the connection, or give a path."),
            ) from error
        options["revision"] = path.parts[-1 - len(file.parts)]  # so that all are of one commit
        return path

    def _add_tokens(self, listed: Sequence[Mapping[str, Any]], specials: Sequence[str]) -> None:
        """Add the config's tokens, as transformers does, and the user's. A known one keeps its id."""
        own = {token["content"]: token for token in self._spec.get("added_tokens") or ()}
        new = {t["content"]: PLAIN_TOKEN | dict(t) for t in listed if t["content"] not in own}
        for content in specials:
            new[content] = (own | new).get(content, PLAIN_TOKEN) | {
                "content": content,
                "special": True,
            }
        if new:  # or else the bytes, and so the fingerprint, are the file's
            ids = list_ids(self._spec)
            unknown = [content for content in new if content not in ids]
            ids |= {content: i for i, content in enumerate(unknown, max(ids.values()) + 1)}
            added = [token | {"id": ids[content]} for content, token in (own | new).items()]
            spec = self._spec | {"added_tokens": added}
            self.tokenizer = json.dumps(spec, ensure_ascii=False).encode()

    def _find_contradictions(self) -> Iterator[str]:
        """The settings by which transformers overrules `tokenizer.json`."""
        config = self.config
        old = {} if "added_tokens_decoder" in config else self.read_json("added_tokens.json")
        if old and (missing := old.keys() - {t["content"] for t in self._spec["added_tokens"]}):
            yield f"{listing(sorted(missing))} only in its added_tokens.json"
        kind = str(config.get("tokenizer_class") or self.read_json("config.json").get("model_type"))
        if kind in _RUN_AS_WRITTEN or config.keys().isdisjoint(_SETTINGS):
            return
        for name, value in _list_settings(self._spec, kind.lower()).items():
            if config.get(name) not in (None, value):
                yield f"{name}={excerpt(config[name])} in its {_CONFIG}"
        languages = {config["src_lang"]} if config.get("src_lang") else {"eng_Latn", "en_XX"}
        added = (self._spec.get("post_processor") or {}).get("special_tokens", ())
        if "src_lang" in config and languages.isdisjoint(added):
            yield f"src_lang={excerpt(config['src_lang'])} in its {_CONFIG}"


def _list_settings(spec: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """What a `tokenizer.json` does, as the settings that transformers heeds for this kind of model."""
    parts = {
        p["type"]: p for key in ("normalizer", "pre_tokenizer") for p in list_parts(spec.get(key))
    }
    if bert := parts.get("BertNormalizer"):
        strips = bert["lowercase"] if bert["strip_accents"] is None else bert["strip_accents"]
        return {
            "do_lower_case": bert["lowercase"],
            "strip_accents": strips,
            "tokenize_chinese_chars": bert["handle_chinese_chars"],
        }
    if "ByteLevel" in parts:
        return {"add_prefix_space": parts["ByteLevel"].get("add_prefix_space", False)}
    if kind.startswith(("llama", "mistral")):
        default = "always" if parts.keys() & {"Prepend", "Metaspace"} else "never"
        scheme = parts.get("Metaspace", {}).get("prepend_scheme", default)
        legacy = {} if scheme == "never" else {"legacy": scheme == "always"}
        return {"add_prefix_space": scheme != "never"} | legacy
    lowers = kind.startswith(("albert", "debertav2", "deberta-v2", "rembert", "xlnet"))
    return {"do_lower_case": "Lowercase" in parts} if lowers else {}


def _read_object(tokenizer: Any) -> tuple[bytes, dict[str, Any]]:
    """The `tokenizer.json` and the config of a transformers or tokenizers object."""
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise UsageError(
            f"from_pretrained takes a model's name, a folder, a {FILE}, or a tokenizer object that the "
            f"tokenizers library runs; got {excerpt(tokenizer)}."
        )
    # An object keeps the padding and truncation of its last call, which would change the fingerprint.
    spec = json.loads(backend.to_str()) | {"padding": None, "truncation": None}
    config = {
        name: getattr(tokenizer, name, None) for name in ("chat_template", "model_input_names")
    }
    content = json.dumps(spec, ensure_ascii=False).encode()
    return content, getattr(tokenizer, "special_tokens_map", {}) | config


def _spelling(token: object) -> str | None:
    token = token.get("content") if isinstance(token, dict) else token
    return token if isinstance(token, str) else None


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"is over {MAX_BYTES:,} bytes, the limit.", place=printable(path))
    return path.read_bytes()
