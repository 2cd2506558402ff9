"""`State`, which describes an object, and its flat form: a JSON spec, arrays and checksums.

docs/format.md describes what this module writes.
"""

import dataclasses
import hashlib
import json
import unicodedata
import weakref
from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

import numpy as np

from .._arrays.ragged import Array
from .._arrays.strings import from_bytes, to_bytes
from .._utils.errors import StateError, excerpt, listing

FORMAT = 3  # what is written. Each format can hold all that the earlier ones could.
SPEC = "textfields.spec"
CHECKSUM = "textfields.checksum"
CACHE = "Cache"  # the only kind that is not a registered class
MAX_SPEC_BYTES = 256 * 2**20
MAX_DEPTH = 8
_TOKENIZERS = ("huggingface", "sentencepiece")  # arrays that are stored once for all their fields
_digests: dict[int, str] = {}  # of living arrays that cannot change, such as those, by their ids

_NODE = {
    "kind": str,
    "version": int,
    "module": str,
    "options": dict,
    "data": dict,
    "arrays": dict,
    "parts": dict,
    "incidental": list,
    "probes": list,
    "code": dict,
}


def to_json(value: object) -> bytes:
    """Canonical JSON, so that equal values give equal bytes."""
    return to_bytes(
        json.dumps(
            value, separators=(",", ":"), sort_keys=True, ensure_ascii=False, allow_nan=False
        )
    )


def digest(content: bytes | Array) -> str:
    """The SHA-256 of bytes, or of an array's."""
    return hashlib.sha256(
        content if isinstance(content, bytes) else view_bytes(content)
    ).hexdigest()


def view_bytes(array: Array) -> memoryview:
    """An array's bytes in row-major order, little-endian. They are copied only if need be."""
    return (
        np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data
    )


def summarize(array: Array) -> dict[str, Any]:
    """What identifies an array, in a spec and in a fingerprint."""
    if (sha256 := _digests.get(id(array))) is None:
        sha256 = digest(array)
        if isinstance(cast(object, array.base), bytes) and not array.flags.writeable:
            _digests[id(array)] = sha256
            weakref.finalize(array, _digests.pop, id(array))
    return {"dtype": array.dtype.name, "shape": list(array.shape), "sha256": sha256}


@dataclasses.dataclass
class State:
    """A complete description of an object, without code.

    `options` are its constructor's arguments. What it has learned is in `data` (JSON), `arrays`
    and `parts`. `incidental` names the entries of all four that the fingerprint leaves out.
    """

    kind: str
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    data: dict[str, Any] = dataclasses.field(default_factory=dict)
    arrays: dict[str, Array] = dataclasses.field(default_factory=dict)
    parts: dict[str, "State"] = dataclasses.field(default_factory=dict)
    incidental: Collection[str] = ()
    probes: list[Any] = dataclasses.field(default_factory=list)
    version: int = 1
    module: str = ""
    code: dict[str, Any] = dataclasses.field(default_factory=dict)  # of a user's kind, its digest

    def essential(self, entries: Mapping[str, Any]) -> dict[str, Any]:
        """Those of `entries` that the fingerprint covers."""
        return {name: value for name, value in entries.items() if name not in self.incidental}

    @property
    def fingerprint(self) -> str:
        """A digest of what gives ids their meaning."""
        parts = {id(part): part for part in self.essential(self.parts).values()}
        prints = {key: part.fingerprint for key, part in parts.items()}
        meaning = {
            "kind": self.kind,
            "version": self.version,
            "values": self.essential(self.options | self.data),
            "arrays": {name: summarize(a) for name, a in self.essential(self.arrays).items()},
            "parts": {name: prints[id(part)] for name, part in self.essential(self.parts).items()},
        }
        return digest(to_json(meaning))

    def expect(self, names: Collection[str], entries: Collection[str]) -> None:
        """Refuse any of `entries` that is not among `names`."""
        if unknown := [name for name in entries if name not in names]:
            raise _unknown_keys_error(unknown, f"the saved {excerpt(self.kind)}")


def flatten(state: State) -> dict[str, Array]:
    """The named arrays that hold `state`, its spec and checksum among them."""
    flat: dict[str, Array] = {}
    root = _to_node(state, flat, True)
    spec = to_json({"format": FORMAT, "unicode": unicodedata.unidata_version, "object": root})
    if len(spec) > MAX_SPEC_BYTES:
        raise StateError(f"Options and classes take over {MAX_SPEC_BYTES:,} bytes, the limit.")
    checksum = np.frombuffer(hashlib.sha256(spec).digest(), np.uint8)
    return {SPEC: np.frombuffer(spec, np.uint8), CHECKSUM: checksum, **flat}


def _to_node(state: State, flat: dict[str, Array], is_root: bool) -> dict[str, Any]:
    """The spec of `state`, whose arrays are added to `flat`.

    As a closure it would be a reference cycle, which keeps mapped files open until it is collected.
    """
    arrays = {}
    for name, array in sorted(state.arrays.items()):
        key = f"textfields.{len(flat)}.{name}"
        if name in _TOKENIZERS:
            key = next((k for k, held in flat.items() if k.endswith(name) and held is array), key)
        flat[key] = array
        arrays[name] = {"key": key, **summarize(array)}
    parts: dict[str, Any] = {}
    first_names: dict[int, str] = {}
    for name, part in sorted(state.parts.items()):
        first = first_names.setdefault(id(part), name) if is_root else name
        parts[name] = _to_node(part, flat, False) if first == name else first
    present = {*state.options, *state.data, *arrays, *parts}
    node = {
        "kind": state.kind,
        "version": state.version if state.version != 1 else None,
        "module": state.module,
        "options": state.options,
        "data": state.data,
        "arrays": arrays,
        "parts": parts,
        "incidental": sorted(present.intersection(state.incidental)),
        "probes": state.probes,
        "code": state.code,
    }
    return {key: value for key, value in node.items() if value}


def unflatten(flat: Mapping[str, Array], *, check_arrays: bool = True) -> State:
    """Check and parse what `flatten` gave. Nothing is constructed yet."""
    unused = dict(flat)
    spec = _read_spec(unused)

    taken: dict[bytes, Array] = {}

    def take(name: str, entry: Any) -> Array:
        _check_keys(entry, {"key": str, "dtype": str, "shape": list, "sha256": str})
        if name in _TOKENIZERS and to_json(entry) in taken:
            return taken[to_json(entry)]
        if entry.get("key") not in unused:
            raise damaged(f"the array {excerpt(entry.get('key'))} is missing")
        array = taken[to_json(entry)] = unused.pop(entry["key"])
        fits = (array.dtype.name, list(array.shape)) == (entry.get("dtype"), entry.get("shape"))
        if not fits or (check_arrays and digest(array) != entry.get("sha256")):
            raise damaged(f"the array {excerpt(entry['key'])} does not match its checksum")
        return array

    state = _parse(spec.get("object"), take, 0)
    if unused:
        raise _unknown_keys_error(unused, "the saved state")
    return state


def _parse(node: Any, take: Callable[[str, Any], Array], depth: int) -> State:
    """Nested in `unflatten`, this would be a reference cycle, and keep the file mapped."""
    _check_keys(node, _NODE)
    if "kind" not in node or depth > MAX_DEPTH:
        raise damaged(f"an object has no kind, or lies more than {MAX_DEPTH} deep")
    if not all(isinstance(name, str) for name in node.get("incidental", ())):
        raise damaged("'incidental' holds something other than names")
    arrays = {name: take(name, entry) for name, entry in node.get("arrays", {}).items()}
    parts: dict[str, State] = {}
    for name, part in node.get("parts", {}).items():
        is_alias = depth == 0 and isinstance(part, str) and part in parts
        parts[name] = parts[part] if is_alias else _parse(part, take, depth + 1)
    return State(**node | {"arrays": arrays, "parts": parts})


def damaged(cause: str) -> StateError:
    """The error for state that is not as it was saved."""
    return StateError(f"The saved state is damaged: {cause}. Copy it again, or restore a backup.")


def _read_spec(flat: dict[str, Array]) -> dict[str, Any]:
    if SPEC not in flat or CHECKSUM not in flat or flat[SPEC].nbytes > MAX_SPEC_BYTES:
        raise damaged(f"its spec or checksum is missing, or over {MAX_SPEC_BYTES:,} bytes")
    content = flat.pop(SPEC).tobytes()
    if hashlib.sha256(content).digest() != flat.pop(CHECKSUM).tobytes():
        raise damaged("its spec does not match its checksum")
    try:
        spec: dict[str, Any] = json.loads(from_bytes(content))
        to_json(spec)  # refuses NaN, which Python's parser lets in
        version = spec["format"]
    except (ValueError, RecursionError, TypeError, KeyError) as error:
        raise damaged("its spec is not the JSON that it should be") from error
    if type(version) is not int or not 1 <= version <= FORMAT:
        raise StateError(
            f"This was saved in format {excerpt(version)}, and this textfields reads formats up "
            f"to {FORMAT}. Upgrade textfields."
        )
    _check_keys(spec, {"format": int, "unicode": str, "object": dict})
    return spec


def _check_keys(node: object, types: Mapping[str, type]) -> None:
    if not isinstance(node, dict):
        raise damaged(f"its spec has {excerpt(node)} in place of an object")
    if unknown := [key for key in node if key not in types]:
        raise _unknown_keys_error(unknown, "the saved spec")
    for key, value in node.items():
        if type(value) is not types[key]:
            raise damaged(f"its spec has {excerpt(value)} for {key!r}")


def _unknown_keys_error(keys: Collection[str], place: str) -> StateError:
    return StateError(
        f"There are unknown keys in {place}: {listing(keys)}. "
        "If a newer textfields wrote them, upgrade; otherwise the state was altered."
    )
