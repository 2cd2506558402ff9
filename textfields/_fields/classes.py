"""What fields with a closed set of classes share: ordering them, looking up, and naming ids."""

import dataclasses
import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, ClassVar, Self, cast

import numpy as np

from .._arrays.outputs import Tensor, as_tensors
from .._arrays.ragged import Array, int32s
from .._serialization.serializable import SaveOptions
from .._utils.checks import check_choice, check_optional_int, check_optional_str, sort_by_id
from .._utils.errors import DataError, UsageError, excerpt, listing, suggestion
from .._utils.row_errors import DECIMAL, is_missing, wrong_value
from .base import BaseField
from .decoding import check_json_ids
from .label_checks import (
    PRINTED_LIST,
    SAVED_AS_TEXT,
    check_added_classes,
    check_learned_classes,
    fold_label,
    refuse_printed_lists,
)
from .label_checks import Label as Label
from .learning import tally_all
from .observation import Observation
from .options import forwards_to, option
from .predictions import IGNORE
from .record import Learned, RecordField


@dataclasses.dataclass(frozen=True, eq=False)
class LearnedClasses(Learned):
    """The classes, and how often each was seen."""

    classes: tuple[Label, ...] | None = None
    counts: Array | None = None
    rows: int | None = None  # how many rows were counted, where a row has several labels

    def select(self, include: SaveOptions) -> Self:
        return self if include.counts else dataclasses.replace(self, counts=None, rows=None)

    @functools.cached_property
    def by_fold(self) -> dict[str | float, list[Label]]:
        """The classes by `fold_label`, which are needed only once a label is not among them."""
        found: dict[str | float, list[Label]] = {}
        for label in self.classes or ():
            found.setdefault(fold_label(label), []).append(label)
        return found


class ClassField(RecordField):
    """Has `classes`, given or learned, with no special tokens among them."""

    learned: ClassVar[tuple[str, ...]] = ("classes", "counts")

    on_unknown = option(check_choice, ("error", "ignore"))

    _learned: LearnedClasses = LearnedClasses()

    def __init__(self, classes: Iterable[Label] | None, **options: Any) -> None:
        self._set_learned({"classes": classes})
        super().__init__(classes=self.classes, **options)

    @property
    def classes(self) -> tuple[Label, ...] | Any:  # Any, so that built fields pass a checker
        """The classes, by id; None until they are given or built."""
        return self._learned.classes

    @forwards_to(BaseField.build_vocab)
    def build_vocab(  # type: ignore[override]
        self, *sources: Iterable[Any], executor: Executor | None = None
    ) -> None:
        """Find the classes in `sources`, and count them.

        Args:
            *sources: Iterables of raw labels. Each is read once.
            executor: Spreads the work over processes or a cluster. The result is the same.
        """

    def extend_vocab(self, *sources: Iterable[Any], executor: Executor | None = None) -> None:
        """Append the new classes in `sources`, sorted, and add to the counts. No id moves.

        Args:
            *sources: Iterables of raw labels. Each is read once.
            executor: Spreads the work over processes or a cluster. The result is the same.
        """
        (snapshot := self._make_snapshot())._prepare_extension()
        self._extend_from(tally_all(snapshot, sources, executor, "extend_vocab"), {})

    def _prepare_extension(self) -> None:
        """On a snapshot: have `tally` take labels that are not among the given classes."""
        self._refuse_if_unbuilt()
        if self._init_options["classes"] is not None:
            self.__dict__ = vars(self.replace(on_unknown="ignore"))

    def _extend_from(self, tally: Counter[Any], options: Mapping[str, Any]) -> None:
        seen: Counter[Label] = Counter()
        labels = [key for key in tally if isinstance(key, Label) and str(key).strip()]
        for label, meant in zip(labels, self._respell(labels), strict=True):
            seen[meant] += tally[label]
        new = Counter(seen.keys() - self._ids.keys())
        added = [x for x in self._find_classes(new) if x not in self._ids] if new else []
        are_given = self._init_options["classes"] is not None
        if added and are_given and self.on_unknown == "ignore":
            raise DataError(
                f"{listing(added)} may be new, or left out of the given classes to be ignored.",
                hint="To append any, use field.replace(classes=[*field.classes, ...]).",
            )
        check_added_classes(added, self._learned.by_fold)
        classes = (*self.classes, *added)
        counts = np.array([seen[label] for label in classes], np.int64)
        if self._learned.counts is not None:
            counts[: len(self.classes)] += self._learned.counts
        self._set_learned({"classes": classes, "counts": counts})
        if are_given:
            self._init_options = self._init_options | {"classes": classes}

    def tally(self, values: Sequence[Any]) -> Counter[Any]:
        """Count labels, for `learn`.

        Args:
            values: One chunk of the raw values.
        """
        labels, are_given = self._list_labels(values), self._init_options["classes"] is not None
        tally: Counter[Any] = Counter(self._respell(labels) if are_given else labels)
        del tally[None]
        if are_given:
            self._look_up(list(tally))
        elif blanks := [label for label in tally if isinstance(label, str) and not label.strip()]:
            if self.on_unknown == "error":
                raise DataError(
                    f"the label is blank. Fill it in or drop the row. {self._way_to_ignore()}"
                )
            for blank in blanks:
                del tally[blank]
        return tally

    def learn(self, tally: Counter[Label]) -> None:
        """Sort the labels into classes, numbers by value. Given classes stay, and are only counted.

        Args:
            tally: The count of each label.
        """
        classes = self._init_options["classes"] or self._find_classes(tally)
        counts = np.array([tally[label] for label in classes], np.int64)
        self._use(LearnedClasses(classes=tuple(classes), counts=counts))

    def class_weights(self, *, return_tensors: str = "pt") -> Tensor:
        """Give weights that balance the classes in a loss: total / (classes * count), or 0 if unseen.

        Args:
            return_tensors: "pt" for a torch tensor, or "np" for a NumPy array.
        """
        counts = self._counted()
        weights = (
            counts.sum() / (np.count_nonzero(counts) or 1) / np.maximum(counts, 1) * (counts > 0)
        )
        return cast(Tensor, as_tensors(weights.astype(np.float32), return_tensors))

    def _find_classes(self, tally: Counter[Label]) -> Sequence[Label]:
        """The classes to learn from the labels in `tally`, in id order."""
        if not tally:
            raise DataError("The rows hold no labels to learn classes from.")
        check_learned_classes(classes := sorted(tally, key=_order))
        return classes

    def _counted(self) -> Array:
        if self._learned.counts is None:
            raise UsageError(
                "Class weights come from counts. Call build_vocab on the training labels."
            )
        return self._learned.counts

    def _list_labels(self, values: Sequence[Any]) -> list[Label]:
        """All the labels in a batch of raw values. One that is missing and ignored is None."""
        return as_labels(values, self.on_unknown == "ignore")

    def _observe_values(self, values: Sequence[Any]) -> Observation:
        return Observation(
            labels=self._respell([x for x in self._list_labels(values) if x is not None]),
            classes=self._built(),
            class_counts=self._learned.counts,
            blank_is_missing=self._is_scalar,
        )

    def row_from_json(self, value: Any) -> Any:
        return self._names(check_json_ids(value))

    def _look_up(self, values: Iterable[Any]) -> Array:
        labels = as_labels(values, self.on_unknown == "ignore")
        try:
            return int32s(map(self._ids.__getitem__, labels), len(labels))
        except KeyError:
            labels = self._respell(labels)
        unknown = [x for x in dict.fromkeys(labels) if x is not None and x not in self._ids]
        refuse_printed_lists(unknown)
        for label in unknown:
            if self.on_unknown == "error":
                raise DataError(
                    f"{excerpt(label)} is not a known class.{suggestion(label, self.classes)} "
                    f"The classes are: {listing(self.classes)}. {self._way_to_ignore()} "
                    "To learn a new class, call extend_vocab."
                )
            if twins := self._learned.by_fold.get(fold_label(label)):
                raise DataError(
                    f"{excerpt(label)} would be ignored as unknown, though {excerpt(twins[0])} is a "
                    "class. Spell it as the class is or, to skip it, make it None."
                )
        return int32s(map(self._ids.get, labels, itertools.repeat(IGNORE)), len(labels))

    def _respell(self, labels: list[Label]) -> list[Label]:
        """`labels`, with the class in place of a text that spells its number, or the reverse."""
        meant = {}
        for label in itertools.filterfalse(self._ids.__contains__, set(labels)):
            twins = [] if label is None else self._learned.by_fold.get(fold_label(label), [])
            if len(twins) == 1 and isinstance(twins[0], str) != isinstance(label, str):
                meant[label] = twins[0]
        return list(map(meant.get, labels, labels)) if meant else labels

    def _way_to_ignore(self) -> str:
        return f'To skip such labels in the loss, use {type(self).__name__}(on_unknown="ignore").'

    def _names(self, ids: Any) -> Any:
        """Nested lists of ids as nested lists of classes, with None for an ignored one."""
        if isinstance(ids, list):
            return [self._names(item) for item in ids]
        classes = self._built()
        if type(ids) is not int:
            raise UsageError(
                f"decode takes class ids; got {excerpt(ids)}.",
                hint="For scores, take argmax first.",
            )
        if ids != IGNORE and not 0 <= ids < len(classes):
            raise DataError(
                f"The id {ids} is not from 0 to {len(classes) - 1}. Is it another field's?"
            )
        return None if ids == IGNORE else classes[ids]

    def _built(self) -> tuple[Label, ...]:
        self._refuse_if_unbuilt()
        return self.classes

    def _use(self, learned: LearnedClasses) -> None:
        ids = {} if learned.classes is None else _number_classes(learned.classes)
        counts = learned.counts
        if counts is not None and (counts.shape != (len(ids),) or counts.dtype != np.int64):
            raise UsageError("The counts do not fit the classes.")
        check_optional_int("rows", learned.rows)
        self._learned, self._ids = dataclasses.replace(learned, classes=tuple(ids) or None), ids

    def _get_learned(self, include: SaveOptions) -> dict[str, Any]:
        learned = super()._get_learned(include)
        if self._init_options["classes"] is not None:  # they are saved as that option
            del learned["classes"]
        return learned


def _number_classes(classes: Iterable[Label]) -> dict[Label, int]:
    if isinstance(classes, str) or not isinstance(classes, Iterable):
        raise UsageError(
            f"classes must be a list, whose order sets the ids; got {excerpt(classes)}."
        )
    labels = as_labels(sort_by_id("classes", classes))
    ids = dict(zip(labels, itertools.count()))
    if not labels or len(ids) < len(labels):
        raise UsageError(
            f"classes must name at least one class, and each once; got {listing(labels)}."
        )
    return ids


def check_sep(name: str, sep: str | None) -> str | None:
    """The separator of labels within one string."""
    if isinstance(sep, Iterable) and not isinstance(sep, str | bytes):
        raise UsageError(f"sep is a separator; got {excerpt(sep)}. Give classes with classes=.")
    if check_optional_str(name, sep) == "":
        raise UsageError("sep cannot be empty. For labels that are in lists already, leave it out.")
    return sep


def label_list(value: Any, sep: str | None, allow_missing: bool = False) -> list[Label]:
    """The labels of a value that has several: a list, or a string with `sep` between them."""
    if isinstance(value, str) and sep is not None:
        return [label for piece in value.split(sep) if (label := piece.strip())]
    labels = value.tolist() if getattr(value, "ndim", None) == 1 else value
    if not isinstance(labels, list | tuple):
        fix = ' To split a string, pass sep=, such as sep=",".' if isinstance(value, str) else ""
        if isinstance(value, str) and PRINTED_LIST.match(value):
            fix = f" It is {SAVED_AS_TEXT}"
        raise wrong_value(value, "a list of labels", fix)
    return as_labels(labels, allow_missing)


def as_labels(values: Iterable[Any], allow_missing: bool = False) -> list[Any]:
    """`values` as plain strings and numbers. With `allow_missing`, None and NaN give None."""
    labels = list(values)
    if set(map(type, labels)) <= {str, int}:
        return labels
    return [_label(label, allow_missing) for label in labels]


def _label(value: Any, allow_missing: bool) -> Label | None:
    label = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(label, str):
        return str.__str__(label)  # the value of a string enum, not its name
    if isinstance(label, int):
        return label if isinstance(label, bool) else int(label)
    if isinstance(label, float) and math.isfinite(label):
        return label
    if allow_missing and is_missing(label):
        return None
    fix = " For several labels a row, use MultiLabelField." if isinstance(label, list) else ""
    raise wrong_value(label, "a label", fix, if_missing='on_unknown="ignore"')


def _order(label: Label) -> tuple[int, float, str]:
    if not isinstance(label, str):
        return 0, label, ""
    return (0, float(label), label) if DECIMAL.fullmatch(label) else (1, 0, label)
