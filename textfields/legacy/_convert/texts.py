"""Reading vocabularies in text files, with the ids that each tool assigns."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from ..._data.read import read_lines
from ..._io.source import Source
from ..._io.stream import COMPRESSIONS, SIGNATURE_SIZE, identify
from ..._utils.errors import DataError, excerpt, printable
from ..._vocab.vocab import Vocab, replace_contents
from . import limits
from .ids import make_nodes
from .places import Notes
from .vocabs import fill_duplicates, make_plain_vocab

_NAMESPACES = "non_padded_namespaces.txt"
_ALLENNLP_PAD, _ALLENNLP_UNK = "@@PADDING@@", "@@UNKNOWN@@"
_OVERWRITE = " #fairseq:overwrite"
_COUNT = re.compile(r"[0-9]{1,18}")
_ENDS_IN_NUMBER = re.compile(r"\S[\s,;]+[-+]?[0-9][0-9.e+-]*\Z")
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")
_BLANKS = " \t"
_GAP = r"(?:\s|(?://|#)[^\n]*+|/\*(?s:.*?)\*/)*+"  # white space and comments
_JSON_OBJECT = re.compile(rf'{_GAP}\{{{_GAP}"(?:[^"\\\n]|\\.)*+"[ \t]*+:')


def parse_json(lines: list[str], label: str) -> Any:
    """The object that the lines spell in JSON, as nodes, or None if they are not meant as one."""
    text = "\n".join(lines).strip()
    is_object = _JSON_OBJECT.match(text) is not None
    if not is_object and not text.startswith(("{", "[", '"{')):
        return None
    if text.count("{") + text.count("[") > limits.MAX_NODES:
        raise DataError(f"{label} is past the limit of {limits.MAX_NODES:,} JSON containers.")
    try:
        value = json.loads(text)
        # Keras's to_json gives a string, which many programs pass through json.dump.
        return make_nodes(json.loads(value) if isinstance(value, str) else value)
    except (ValueError, RecursionError) as error:
        if is_object or label.lower().endswith(".json") or text.startswith(('{"', '["', '"{\\')):
            fix = "Download or copy it again."
            if text.startswith(("//", "/*", "#"), getattr(error, "pos", len(text))):
                fix = "That is a comment, which JSON does not allow. Remove it."
            raise DataError(f"{label} is not valid JSON: {printable(error)[:200]}. {fix}") from None
    return None


def parse_file(
    file: Path, lines: list[str], format: str | None, encoding: str, note: Notes
) -> Vocab:
    """The vocabulary in one file, which has these lines."""
    label = printable(file.name)
    if not lines:
        raise DataError(f"{label} is empty. Download or copy it again.")
    beside = file.with_name(_NAMESPACES)
    has_unk = _ALLENNLP_UNK in (line.strip(_BLANKS) for line in lines)
    if format is None and (has_unk or os.path.isfile(beside)):
        format = "allennlp"
    if format == "allennlp":
        padded = (
            _is_padded(file, read_text(beside, encoding)) if os.path.isfile(beside) else has_unk
        )
        return _parse_allennlp(lines, padded, label, note)
    if format is None:
        _check_is_plain(lines, label)
    read = {"fairseq": _parse_fairseq, "opennmt": _parse_opennmt}.get(format or "", _parse_plain)
    return read(lines, label, note)


def read_folder(folder: Path, encoding: str, note: Notes) -> dict[str, Vocab]:
    """The namespaces of an AllenNLP vocabulary folder, or of the model's folder around it."""
    if os.path.isfile(folder / "vocabulary" / _NAMESPACES):
        folder /= "vocabulary"
    if not os.path.isfile(folder / _NAMESPACES):
        raise DataError(
            f"{printable(folder)} has no {_NAMESPACES}, so it is not an AllenNLP vocabulary. For "
            "any other, give the path of the file itself."
        )
    patterns = read_text(folder / _NAMESPACES, encoding)
    files = sorted(f for f in folder.glob("[!.]*.txt") if f.name != _NAMESPACES)
    if not 0 < len(files) <= limits.MAX_FOUND:
        raise DataError(
            f"{printable(folder)} has {len(files):,} files such as tokens.txt, and must have from "
            f"1 to {limits.MAX_FOUND:,}. Is it the right folder?"
        )
    vocabs = {}
    for file in files:
        note.prefix = f"in {(label := printable(file.name))}, "
        vocabs[file.stem] = _parse_allennlp(
            read_text(file, encoding), _is_padded(file, patterns), label, note
        )
    return vocabs


def read_text(file: Path, encoding: str) -> list[str]:
    """Read the lines, without trailing empty ones."""
    source = Source(str(file), printable(file.name))
    size = source.look()[0]
    with source.opened() as raw:
        if identify(raw.read(SIGNATURE_SIZE)) in COMPRESSIONS:
            raise DataError(f"{source.label} is compressed. Unpack it first.")
    rows = read_lines(file, encoding=encoding) if size <= limits.MAX_TEXT_BYTES else None
    if rows is None or len(rows) > limits.MAX_TOKENS:
        raise DataError(
            f"{source.label} is past the limit of {limits.MAX_TEXT_BYTES >> 20} MiB or "
            f"{limits.MAX_TOKENS:,} lines for a vocabulary. Is it a corpus, or word vectors?"
        )
    lines: list[str] = list(rows)
    while lines and not lines[-1]:
        lines.pop()
    return lines


def _check_is_plain(lines: list[str], label: str) -> None:
    """Reject a file that probably has more than one token per line."""
    sample = [line.strip().removesuffix(_OVERWRITE) for line in lines[:1000] if line.strip()]
    if (
        2 * sum(_ENDS_IN_NUMBER.search(line[-60:]) is not None for line in sample)
        >= len(sample)
        > 0
    ):
        raise DataError(
            f"{label} has a number after each token, as in {excerpt(sample[-1])}. fairseq and "
            "OpenNMT both write that, and give the tokens different ids.",
            hint='Pass format="fairseq" or format="opennmt". If each whole line is a token, '
            'pass format="lines".',
        )
    is_json = label.lower().endswith(".json") or (sample and sample[0].startswith(('{"', '["')))
    is_binary = sum(len(line) > 1 and _CONTROL.search(line) is not None for line in sample) > 2
    is_prose = 2 * sum(len(line[:1000].split()) > 1 for line in sample) > len(sample)
    if is_json or is_binary or is_prose:
        raise DataError(
            f"{label} is neither a pickle nor, apparently, a list of tokens: it starts with "
            f"{excerpt(lines[0])}.",
            hint='If each whole line is a token, pass format="lines".',
        )


def _parse_plain(lines: list[str], label: str, note: Notes) -> Vocab:
    tokens = _as_tokens(lines, note)
    return make_plain_vocab(fill_duplicates(tokens, note), tokens)


def _as_tokens(lines: list[str], note: Notes) -> list[str]:
    """Treat each line as a token, and warn about empty lines and stray whitespace."""
    if all(line.endswith(tuple(_BLANKS)) for line in lines if line):
        lines = [line.rstrip(_BLANKS) for line in lines]
    for number, line in enumerate(lines, 1):
        if not line or line != line.strip(_BLANKS + "\r\ufeff"):
            note(
                f"line {number:,} is {excerpt(line)}. It is kept as it is, as a token with an id "
                "of its own. If empty lines or stray spaces are a mistake, remove them."
            )
            break
    return lines


def _is_padded(file: Path, patterns: list[str]) -> bool:
    return not any(
        file.stem.endswith(pattern[1:]) if pattern.startswith("*") else file.stem == pattern
        for pattern in map(str.strip, patterns)
    )


def _parse_allennlp(lines: list[str], padded: bool, label: str, note: Notes) -> Vocab:
    tokens = [line.replace("@@NEWLINE@@", "\n") for line in _as_tokens(lines, note)]
    if not padded:
        return Vocab(fill_duplicates(tokens, note))
    if _ALLENNLP_UNK not in tokens:
        raise DataError(
            f"{label} has no line {_ALLENNLP_UNK}, which a padded namespace needs. If it holds "
            f"labels or tags, list it in {_NAMESPACES}."
        )
    vocab = Vocab(fill_duplicates([_ALLENNLP_PAD, *tokens], note), _ALLENNLP_UNK)
    return replace_contents(vocab, pad_token=_ALLENNLP_PAD)


def _parse_fairseq(lines: list[str], label: str, note: Notes) -> Vocab:
    tokens, counts = ["<s>", "<pad>", "</s>", "<unk>"], [0, 0, 0, 0]
    seen = set(tokens)
    for number, line in enumerate(map(str.rstrip, lines), 1):
        if not line:
            continue
        token, space, count = line.removesuffix(_OVERWRITE).rpartition(" ")
        if not space or not _COUNT.fullmatch(count) or token != (token.strip(_BLANKS) or token):
            raise DataError(
                f"{label}, line {number:,}: fairseq writes a token, one space and a count, and this "
                f"is {excerpt(line)}.",
                hint='Fix the line; if the file has tabs, try format="opennmt".',
            )
        if token in seen and not line.endswith(_OVERWRITE):
            raise DataError(
                f"{label}, line {number:,}: {excerpt(token)} already has an id, so fairseq would "
                f"refuse this file. Remove the line, or end it with {_OVERWRITE.strip()}."
            )
        seen.add(token)
        tokens.append(token)
        counts.append(int(count))
    tokens = fill_duplicates(tokens, note)
    return replace_contents(
        Vocab(tokens, tokens[3]), pad_token=tokens[1], counts=np.array(counts, np.int64)
    )


def _parse_opennmt(lines: list[str], label: str, note: Notes) -> Vocab:
    counts: dict[str, int] = {}
    rows = [(n, line, cells) for n, line in enumerate(lines, 1) if (cells := line.split(None, 2))]
    width = 2 if any(len(cells) > 1 for _, _, cells in rows) else 1
    for number, line, cells in rows:
        if len(cells) != width or (width == 2 and not _COUNT.fullmatch(cells[1])):
            raise DataError(
                f"{label}, line {number:,}: OpenNMT writes a token and a count on every line, or "
                f"a token alone on every line, and this is {excerpt(line)}. Fix the line."
            )
        counts[cells[0]] = int(cells[1]) if width == 2 else 0
    # A special token that the file lists keeps its position, as does the first of two equal tokens.
    counts = {t: 0 for t in ("<unk>", "<blank>", "<s>", "</s>") if t not in counts} | counts
    array = np.array([*counts.values()], np.int64) if width == 2 else None
    return replace_contents(Vocab(list(counts), "<unk>"), pad_token="<blank>", counts=array)
