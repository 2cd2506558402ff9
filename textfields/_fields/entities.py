"""Named entities, given as tags in any common scheme or as spans."""

import bisect
import functools
import itertools
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.encoding import Encoding, find_run_starts
from .._arrays.outputs import Span
from .._arrays.ragged import Array, Ragged, offsets_from
from .._utils.checks import check_choice
from .._utils.errors import DataError, UsageError, excerpt
from .._utils.registry import register
from .._utils.row_errors import wrong_value
from .classes import Label
from .label_checks import check_spellings
from .options import list_arguments, option
from .predictions import IGNORE, Prediction, make_span
from .span_checks import check_span_text, is_offset
from .tags import WordClassField

Entity = tuple[int, int, str]  # start, end and type

_SPAN_KEYS = ("start", "end", "label")
_TAG = re.compile(r"([BIESLU])(?:-(.+))?|O", re.DOTALL)


@register("EntityField")
class EntityField(WordClassField):
    """Turns named entities into IOB2 tag ids, laid out as the text that it follows.

    A value is a tag for each word, in IOB1, IOB2, BIOES or BILOU, or as indices into `classes`. Or
    it is a list of `(start, end, label)` triples, or of dicts with those keys, which count the
    characters of a text or the words of a list. A dict's `text`, if it has one, must be what it
    covers. `Schema.decode` turns predictions into `Span`s.

    Spans may also be one dict with a list under each of those keys, and `[]` means no entities.
    Among tags, a stray `I-` opens an entity.

    Args:
        follows: The schema's output that holds the text.
        classes: The tags in id order. By default they are "O", then "B-" and "I-" of each type.
        subwords: Which subwords of a word get a tag: "first", or "all". The others get -100.
        on_misaligned: What a span that starts or ends inside a word does: "error", or "expand".
        on_unknown: What an unseen type does: "error", or "ignore" to give -100, which losses skip.
        batch_first: Give `[batch, time]`. With False, give `[time, batch]`.

    >>> from textfields import Field, Schema
    >>> schema = Schema(text=Field("words"), entities=EntityField(follows="text"))
    >>> rows = [{"text": "In São Paulo.", "entities": [(3, 12, "LOC")]}]
    >>> schema.build_vocab(rows)
    >>> schema.decode(rows, "entities", [[0, 1, 2, 0]])
    [[Span(start=3, end=12, label='LOC', text='São Paulo', score=None)]]
    """

    incidental = (*WordClassField.incidental, "on_misaligned")

    on_misaligned = option(check_choice, ("error", "expand"))

    def __init__(
        self,
        follows: str,
        classes: Iterable[str] | None = None,
        *,
        subwords: str = "first",
        on_misaligned: str = "error",
        on_unknown: str = "error",
        batch_first: bool = True,
    ) -> None:
        if not isinstance(follows, str):
            raise UsageError(f"must name a text field; got {excerpt(follows)}.", option="follows")
        super().__init__(**list_arguments(locals()))
        for name in self.classes or ():
            if not isinstance(name, str) or not _TAG.fullmatch(name):
                raise UsageError(
                    f'must be tags such as "O", "B-PER" and "I-PER"; got {excerpt(name)}.',
                    option="classes",
                )

    def build_vocab(self, *sources: Iterable[Any], executor: Executor | None = None) -> None:  # type: ignore[override]
        """Raise, since entities need their text. `Schema.build_vocab` builds this field.

        Args:
            *sources: Iterables of raw values.
            executor: Not used.
        """
        raise self._needs_schema()

    def extend_vocab(self, *sources: Iterable[Any], executor: Executor | None = None) -> None:
        """Raise, since entities need their text. `Schema.extend_vocab` extends this field.

        Args:
            *sources: Iterables of raw values.
            executor: Not used.
        """
        raise self._needs_schema()

    def _find_classes(self, tally: Counter[Label]) -> Sequence[Label]:
        types = sorted({_split_tag(str(tag))[1] for tag in tally.keys() - {"O"}})
        check_spellings(types)
        return ["O", *(_join_tag(prefix, kind) for kind in types for prefix in "BI")]

    def to_ragged(self, values: Sequence[Any], leader: LeaderResult | None = None) -> Ragged:
        self._refuse_if_unbuilt()
        if leader is None:
            raise self._needs_schema()
        tags, picks = self._tag_tokens(values, leader.encoding)
        return leader.arrangement.take(
            np.append(self._look_up(tags), np.int32(IGNORE))[picks], IGNORE
        )

    def _leader_columns(self, values: Sequence[Any] | None) -> set[str]:
        needs_offsets = values is None or any(map(_holds_spans, values))
        return {"word_ids", "word_offsets"} if needs_offsets else {"word_ids"}

    def _resolve(self, values: Sequence[Any], leader: LeaderResult) -> list[Label]:
        """The IOB2 tag of each token that gets one."""
        tags, picks = self._tag_tokens(values, leader.encoding)
        return [tags[pick] for pick in picks[picks >= 0].tolist()]

    def _decode_prediction(self, prediction: Prediction) -> list[Any]:
        assert prediction.leader is not None
        encoding, arrangement, _ = prediction.leader
        words, slots, tags, scores = self._predict_words(prediction)
        results: list[Any] = self._split_by_row(encoding, words, tags)
        edges = words.searchsorted(offsets_from(encoding.word_counts)).tolist()
        for row, text in enumerate(encoding.values):
            if not isinstance(text, str):
                continue
            own, results[row] = slice(edges[row], edges[row + 1]), []
            offsets = encoding.word_offsets[arrangement.slots.values[slots[own]]].tolist()
            for first, stop, kind in read_tags([tag or "O" for tag in tags[own]]):
                start, end = offsets[first][0], offsets[stop - 1][1]
                score = None if scores is None else float(scores[own][first:stop].mean())
                if span := make_span(text, start, end, kind, score):
                    results[row].append(span)
        return results

    def _tag_tokens(self, values: Sequence[Any], encoding: Encoding) -> tuple[list[str], Array]:
        """The distinct IOB2 tags, and each token's index among them or -1."""
        entity_ids, types = self._locate_entities(values, encoding)
        distinct = {kind: index for index, kind in enumerate(dict.fromkeys(types))}
        begin_codes = np.array([*(1 + 2 * distinct[kind] for kind in types), 0])
        codes = begin_codes[entity_ids] + ((entity_ids >= 0) & ~find_run_starts(entity_ids))
        names = ["O", *(_join_tag(prefix, kind) for kind in distinct for prefix in "BI")]
        is_tagged = self._find_tagged(encoding)
        used, inverse = np.unique(codes[is_tagged], return_inverse=True)
        picks = np.full(len(codes), -1)
        picks[is_tagged] = inverse
        return [names[code] for code in used.tolist()], picks

    def _locate_entities(
        self, values: Sequence[Any], encoding: Encoding
    ) -> tuple[Array, list[str]]:
        """Each token's entity, numbered through the batch or -1, and each entity's type."""
        word_edges = offsets_from(encoding.word_counts).tolist()
        token_edges = offsets_from(encoding.row_lengths).tolist()
        by_word, types = np.full(word_edges[-1] + 1, -1), list[str]()
        for row, (value, text) in enumerate(zip(values, encoding.values, strict=True)):
            value = _to_list(value)
            words = by_word[word_edges[row] : word_edges[row + 1]]
            if not _holds_spans(value):
                self._check_tag_count(len(value) or len(words), len(words))
                entities = read_tags(self._name_tags(value))
            elif isinstance(text, str):
                tokens = slice(token_edges[row], token_edges[row + 1])
                word_ids = encoding.word_ids[tokens] - word_edges[row]
                columns = np.column_stack([word_ids, encoding.word_offsets[tokens]])
                places = columns[word_ids >= 0].T.tolist()
                entities = [self._to_words(_read_span(span, text), text, *places) for span in value]
            else:
                entities = [_read_span(span, text) for span in value]
            entities = list(dict.fromkeys(entities))
            for before, after in itertools.pairwise(sorted(entities)):
                if after[0] < before[1]:
                    raise DataError(
                        f"the entities of type {excerpt(before[2])} and {excerpt(after[2])} overlap, "
                        f"at word {after[0]}. A word has one tag, so keep one of them."
                    )
            for start, end, kind in entities:
                words[start:end] = len(types)
                types.append(kind)
        return by_word[encoding.word_ids], types

    def _name_tags(self, tags: Sequence[Any]) -> Sequence[str]:
        """Tags as strings, if they are indices into the given classes."""
        if all(isinstance(tag, str) for tag in tags):
            return tags
        classes = self._init_options["classes"] or ()
        for tag in tags:
            if not isinstance(tag, numbers.Integral) or not 0 <= int(tag) < len(classes):
                raise DataError(
                    f"{excerpt(tag)} is no tag, and no index into the {len(classes)} given classes.",
                    hint="For tags that are numbers, list their names with classes=.",
                )
        return [classes[tag] for tag in tags]

    def _to_words(
        self, span: Entity, text: str, word_ids: list[int], starts: list[int], ends: list[int]
    ) -> Entity:
        """A span of characters as a span of words, given each token's word and that word's offsets."""
        start, end, kind = span
        first, last = bisect.bisect_right(ends, start), bisect.bisect_left(starts, end) - 1
        if first > last:
            raise DataError(f"the span {excerpt(span)} holds no word. Correct it or drop it.")
        low, high = starts[first], ends[last]
        if (low < start or high > end) and self.on_misaligned == "error":
            cuts = text[max(start - 1, 0) : start + 1], text[end - 1 : end + 1]
            fix = "Correct it, split words more finely"
            if not any(len(cut) == 2 and cut.isalnum() for cut in cuts):
                fix = (
                    f"{excerpt(self.follows)} does not split words at punctuation. Give a SubwordField "
                    'pretokenize="words" or a Field tokenize="words"'
                )
            raise DataError(
                f"the span {excerpt(text[start:end])} starts or ends inside a word, in "
                f"{excerpt(text[min(low, start) : max(high, end)])}.",
                hint=f'{fix}, or pass on_misaligned="expand" to tag all of it.',
            )
        return word_ids[first], word_ids[last] + 1, kind


def read_tags(tags: Sequence[Any]) -> list[Entity]:
    """The entities in a row of tags of any scheme. A tag that continues nothing opens an entity."""
    entities: list[Entity] = []
    open_type = None
    for index, tag in enumerate(tags):
        prefix, kind = _split_tag(tag)
        if prefix in "IEL" and kind == open_type:
            entities[-1] = (entities[-1][0], index + 1, kind)
        elif prefix != "O":
            entities.append((index, index + 1, kind))
        open_type = kind if prefix in "BI" else None
    return entities


@functools.lru_cache(4096)
def _split_tag(tag: str) -> tuple[str, str]:
    if tag != tag.strip():
        raise DataError(f"{excerpt(tag)} has white space at its start or end. Strip it.")
    if not (match := _TAG.fullmatch(tag)):
        raise DataError(
            f'{excerpt(tag)} is no entity tag, such as "O", "B-PER" or "I-PER".',
            hint="For other tags, such as parts of speech, use TagField.",
        )
    return match[1] or "O", match[2] or ""


def _join_tag(prefix: str, kind: str) -> str:
    return f"{prefix}-{kind}" if kind else prefix


def _to_list(value: Any) -> Sequence[Any]:
    if isinstance(value, Mapping) and all(np.ndim(value.get(key, 0)) == 1 for key in _SPAN_KEYS):
        # Hugging Face datasets stores a list of dicts as a dict of lists.
        keys = [*_SPAN_KEYS, *(["text"] if np.ndim(value.get("text", 0)) == 1 else [])]
        spans = zip(*(value[key] for key in keys), strict=True)
        return [dict(zip(keys, span, strict=True)) for span in spans]
    listed = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(listed, list | tuple):
        raise wrong_value(value, "a list of tags or of spans", "For no entities, give [].")
    return listed


def _holds_spans(value: Any) -> bool:
    if isinstance(value, list | tuple | np.ndarray):
        return len(value) > 0 and isinstance(value[0], Mapping | list | tuple | np.ndarray)
    return isinstance(value, Mapping)


def _read_span(span: Any, text: str | Sequence[str]) -> Entity:
    """A span of a text's characters, or of a list's words."""
    parts: Sequence[Any] = ()
    if isinstance(span, Mapping):
        parts = [span.get(key) for key in (*_SPAN_KEYS, "text")]
    elif isinstance(span, list | tuple | np.ndarray):
        parts = span[:4] if isinstance(span, Span) else [*span, None]
    if len(parts) != 4 or not all(map(is_offset, parts[:2])) or not isinstance(parts[2], str):
        raise DataError(
            f"expected a span as (start, end, label), or a dict with those keys; got {excerpt(span)}."
        )
    start, end, kind = int(parts[0]), int(parts[1]), str(parts[2])
    if kind != kind.rstrip():
        raise DataError(f"the type {excerpt(kind)} has white space at its end. Strip it.")
    if parts[3] is not None:
        check_span_text(parts[3], text[start:end], start)
    if not 0 <= start < end <= len(text):
        unit = "characters" if isinstance(text, str) else "words"
        raise DataError(
            f"the span {excerpt(span)} is empty, or outside the row's {len(text):,} {unit}.",
            hint="A span counts the characters of a text or the words of a list, and excludes its end.",
        )
    return start, end, kind
