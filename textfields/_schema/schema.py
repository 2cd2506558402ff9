"""Fields under the names of their outputs."""

import contextlib
import copy
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, Self, cast

from .._arrays.outputs import Batch, Padded
from .._data.adapters import is_indexable, iterate
from .._data.chunks import fold_chunks
from .._data.rows import Rows
from .._export import save_beside_model
from .._fields.bag import BagField
from .._fields.base import BaseField
from .._fields.changes import keep_attached_ids
from .._fields.chars import CharField
from .._fields.classes import ClassField
from .._fields.collator import Collator
from .._fields.follower import Follower
from .._fields.learning import benefits_from_threads, merge_tallies, no_rows_error
from .._fields.multilabel import MultiLabelField, name_classes
from .._fields.options import forwards_to
from .._fields.predictions import check_prediction
from .._fields.subword import SubwordField
from .._fields.text import Field
from .._fields.tokens import TokenField, add_vectors
from .._fields.wrapper import Wrapper, take_over, unwrap
from .._serialization.checkpoints import FILE_IN_FOLDER
from .._serialization.serializable import SaveOptions, Serializable, construct
from .._serialization.state import State, damaged
from .._utils.atomic import StrPath
from .._utils.errors import DataError, StateError, UsageError, excerpt, listing
from .._utils.registry import Entry, register
from .._vectors import VectorsLike
from .cached import CachedRow, CachedRows
from .caching import prepare_path, store
from .encoder import Encoder, names_among, no_such_output
from .exporting import export_schema
from .flat import Flatten
from .one_pass import OnePass
from .prompt import Prompt, Source, Sources, sources_from_json, sources_to_json
from .user_data import find_encoded, process

Declaration = BaseField | tuple[Sources, BaseField]


@register("Schema")
class Schema(Serializable, Mapping[str, Any]):
    """Fields for whole rows, under the names of their outputs. Make it as you would a dict.

    An output reads the column of its own name. To read another, give `(column, field)`, or
    `((first, second), field)` for pairs. A `Prompt` can stand for any column. One field object under
    two names shares its vocabulary, also after loading.

    Args:
        fields: A mapping, or pairs, of names and fields.
        **named: More fields, by name.

    >>> from textfields import LabelField
    >>> schema = Schema(text=Field(), label=("stars", LabelField()))
    >>> schema.build_vocab([{"text": "so good", "stars": 5}, {"text": "bad", "stars": 1}])
    >>> schema.process([("good", 5)])["label"].tolist()
    [1]
    """

    _kept: tuple[object, Encoder] | None = None  # what `process` last used, and the fields' stamps

    def __init__(
        self,
        fields: Mapping[str, Declaration] | Iterable[tuple[str, Declaration]] = (),
        /,
        **named: Declaration,
    ) -> None:
        if isinstance(fields, Schema):
            keys = fields._encoder().keys
            fields = {name: (keys[name], field) for name, field in fields.items()}
        try:
            declared = dict(fields, **named)
        except (TypeError, ValueError):
            declared = {}
        if not declared:
            raise UsageError(
                "A Schema takes named fields, as in Schema(text=Field(), label=LabelField())."
            )
        pairs = {name: _column_and_field(name, value) for name, value in declared.items()}
        self._fields = {name: field for name, (_, field) in pairs.items()}
        self._keys: dict[str, Sources] = {
            name: name if key is None else key for name, (key, _) in pairs.items()
        }
        for name, (key, field) in pairs.items():
            if isinstance(field, MultiLabelField) and isinstance(key, tuple) and field.indicators:
                name_classes(field, sources_to_json(key))
            if isinstance(field, Follower) and field.follows is not None:
                if field.follows not in self._fields:
                    raise UsageError(
                        f"{excerpt(name)} follows nothing. {no_such_output(field.follows, self)}"
                    )
                if isinstance(field, CharField):
                    self._keys[name] = self._keys[field.follows]
                    if key not in (None, self._keys[name]):
                        raise UsageError(
                            f"{excerpt(name)} reads the words that it follows. Give it no column."
                        )
        self._encoder()  # which refuses a leader that cannot be followed, and two outputs with windows

    def _build_vocab(
        self,
        *sources: Iterable[Any],
        per_field: Mapping[str, Mapping[str, Any]] | None = None,
        only: Iterable[str] | None = None,
        executor: Executor | None = None,
        **options: Any,
    ) -> None:
        tally = functools.partial(
            self._tally, sources=sources, executor=executor, caller="build_vocab"
        )
        self._build(tally, per_field, only, options)

    def _build(
        self,
        tally: Callable[[Mapping[str, object]], Mapping[object, Any]],
        per_field: Mapping[str, Mapping[str, Any]] | None,
        only: Iterable[str] | None,
        options: Mapping[str, Any],
    ) -> None:
        """Build from what `tally` gives, which is called as `_tally` is, if there is anything to learn."""
        Field()._check_learn_options(options)
        only = names_among(self, only)
        names = [n for n in only if self[n]._needs_data()]
        plans = self._gather_learn_options(names, options, per_field or {})
        for field in {id(f): f for f in (unwrap(self[name]) for name in only)}.values():
            has_vectors = options.get("vectors") is not None
            if has_vectors and isinstance(field, Field | BagField) and not field._needs_data():
                add_vectors(field, options["vectors"], options.get("unk_init", "zeros"))
        if not names:
            return
        totals = tally({name: id(unwrap(self[name])) for name in names})
        with keep_attached_ids(*self.values()):
            for key, (field, own) in plans.items():
                field._learn_from(totals[key], own)

    @forwards_to(_build_vocab)
    def build_vocab(
        self,
        *sources: Iterable[Any],
        min_freq: int = 1,
        max_size: int | None = None,
        specials: Sequence[str] = (),
        vectors: VectorsLike | None = None,
        unk_init: str = "zeros",
        per_field: Mapping[str, Mapping[str, Any]] | None = None,
        only: Iterable[str] | None = None,
        executor: Executor | None = None,
    ) -> None:
        """Build every field in one pass. One that was given its vocabulary or tokenizer keeps it.

        The options from `min_freq` to `unk_init` reach each `Field` and `BagField`, and no other.

        Args:
            *sources: Iterables of rows. Each is read once.
            min_freq: Leave out tokens that occur fewer times than this.
            max_size: Keep at most this many tokens, not counting special tokens.
            specials: More special tokens, which get ids after unk, pad, bos and eos.
            vectors: Pretrained vectors: a file, a published name, a `Vectors`, or a list of those.
            unk_init: The vector for a token that `vectors` lacks: "zeros", "normal" or "mean".
            per_field: Options for single fields of any kind, as `{name: options}`.
            only: The names of the outputs to build; by default, all.
            executor: Spreads the work over processes or a cluster. The result is the same.
        """

    def extend_vocab(
        self,
        *sources: Iterable[Any],
        min_freq: int = 1,
        max_size: int | None = None,
        specials: Sequence[str] = (),
        vectors: VectorsLike | None = None,
        unk_init: str = "zeros",
        per_field: Mapping[str, Mapping[str, Any]] | None = None,
        only: Iterable[str] | None = None,
        executor: Executor | None = None,
    ) -> None:
        """Append new words, characters, classes and tags in one pass, and add to the counts.

        No id moves. Tokenizers, and kinds of field of your own, are left alone. If any field must
        refuse, none is changed. The options from `min_freq` to `unk_init` reach each `Field` and
        `BagField`, and no other.

        Args:
            *sources: Iterables of rows. Each is read once.
            min_freq: Leave out tokens that occur fewer times than this in `sources`.
            max_size: Add at most this many tokens, not counting special tokens.
            specials: Special tokens to append before the others.
            vectors: Pretrained vectors for the new tokens, as in `build_vocab`.
            unk_init: The vector for a token that `vectors` lacks: "zeros", "normal" or "mean".
            per_field: Options for single fields of any kind, as `{name: options}`.
            only: The names of the outputs to extend; by default, all.
            executor: Spreads the work over processes or a cluster. The result is the same.
        """
        options: dict[str, Any] = {"min_freq": min_freq, "max_size": max_size, "specials": specials}
        Field()._check_learn_options(
            options := options | {"vectors": vectors, "unk_init": unk_init}
        )
        chosen = {name: unwrap(self[name]) for name in names_among(self, only)}
        fields = {n: f for n, f in chosen.items() if isinstance(f, TokenField | ClassField)}
        plans = self._gather_learn_options(list(fields), options, per_field or {})
        snapshot = self._make_snapshot()
        for name in fields:
            with _naming_output(name):
                cast(TokenField | ClassField, unwrap(snapshot[name]))._prepare_extension()
        # Fields that were given one vocabulary may share an embedding, so they grow alike.
        given = {
            f.vocab for f in fields.values() if isinstance(f, TokenField) and not f._needs_data()
        }
        groups = {
            name: field.vocab
            if isinstance(field, TokenField) and field.vocab in given
            else id(field)
            for name, field in fields.items()
        }
        totals = (
            Schema._tally(snapshot, groups, sources, executor, "extend_vocab") if fields else {}
        )
        twins = {id(field): (name, copy.copy(field)) for name, field in fields.items()}
        for key, (name, twin) in twins.items():
            tally = totals[groups[name]]
            with _naming_output(name):
                twin._extend_from(copy.deepcopy(tally) if given else tally, plans[key][1])
        for name, twin in twins.values():
            take_over(fields[name], twin)

    def process(
        self, rows: Iterable[Any], only: Iterable[str] | None = None, *, return_tensors: str = "pt"
    ) -> Batch:
        """Turn a batch of rows into a `Batch`, which has each output under its name.

        Args:
            rows: Mappings, or tuples in the order of the schema's columns.
            only: The names of the outputs to give; by default, all.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        batch: Batch = process(self._choose_encoder(rows, only), rows, return_tensors)
        return batch

    def process_prompts(
        self, rows: Iterable[Any], name: str, *, return_tensors: str = "pt"
    ) -> Padded:
        """Turn rows into prompts for `generate`, as that output's field does, padded on the left.

        Args:
            rows: Raw rows. They need no column that holds the completion.
            name: The output that the model was trained on: a chat, a completion or a text.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        if not hasattr(field := self[name], "process_prompts"):
            raise UsageError(f"{excerpt(name)} is a {type(field).__name__}, which has no prompts.")
        values = self._encoder([name]).read_prompts(_list_raw(rows, "process_prompts"), name)
        prompts: Padded = field.process_prompts(values, return_tensors=return_tensors)
        return prompts

    def collator(
        self,
        only: Iterable[str] | None = None,
        *,
        inputs: str | None = None,
        labels: str | None = None,
        mask_probability: float | None = None,
        model: Any = None,
        packed: bool = False,
        check: bool = True,
        return_tensors: str = "pt",
    ) -> Collator:
        """Make a `collate_fn` that runs `process` on a snapshot of this schema.

        With `inputs`, it gives flat batches for a transformers model, as in `model(**batch)`.

        Args:
            only: The names of the outputs to give; by default, all.
            inputs: The output that gives `input_ids`, `attention_mask` and any `token_type_ids`.
            labels: The output that gives `labels`, or for a span `start_positions` and
                `end_positions`. For a language model, name the input itself.
            mask_probability: Mask this share of the input's tokens as BERT does, and label those.
                Of them, 80% become the special token `[MASK]` or `<mask>`, 10% a random token, and
                10% stay. A `Loader` keys the draws by its seed, the epoch and the row.
            model: The transformers model, which is read once and not kept. Its config gets the
                labels' names and the pad, bos and eos ids. Other labels, or too few rows in its
                embedding, raise. An encoder-decoder's batches get `decoder_input_ids`, and a model
                without types gets no `token_type_ids`.
            packed: Take rows from `pack`. Two short forward passes first show that `model` keeps
                documents apart.
            check: With False, take packed rows untried, a model that contradicts the schema, and
                raw rows that become several, of which a Trainer would drop some.
            return_tensors: "pt" for torch tensors, or "np" for NumPy arrays.
        """
        flat = {"inputs": inputs, "labels": labels, "mask_probability": mask_probability}
        flat |= {
            "model": model,
            "packed": packed or None,
            "check": None if check is True else check,
        }
        options: dict[str, Any] = {name: value for name, value in flat.items() if value is not None}
        if only is not None or not options:
            options["only"] = names_among(self, only)
        return Collator(self, return_tensors=return_tensors, **options)

    def decode(self, rows: Iterable[Any], name: str, prediction: Any) -> list[Any]:
        """Turn a model's predictions into one result for each row. This is the inverse of `process`.

        A result is a label; a tag for each word, with None for a word that was truncated away; a
        list of `Span`s for the entities of a text; or one `Span`, or None, for an answer.

        Args:
            rows: The raw rows that the model was given. They need only the inputs' columns.
            name: The output that the model predicts.
            prediction: A tensor, an array or a list, with every window of the rows in order.
                Integers are ids and floats are logits. For a span, `(start_logits, end_logits)`.
        """
        listed = _list_raw(rows, "decode")
        return self._encoder([name]).decode(listed, name, check_prediction(prediction))

    @property
    def model_input_names(self) -> list[str]:
        """The outputs that are sequences. A Trainer that groups rows by length measures the first."""
        return self._encoder().sequences

    def save_pretrained(self, save_directory: StrPath) -> None:
        """Save the schema in a model's folder, where `Schema.load(folder)` finds it.

        A transformers Trainer calls this for each checkpoint, given `processing_class=schema`.

        If one tokenizer serves all the texts, it is exported too, as by `field.export`, with the first
        text's `max_length`. Otherwise other programs get a `tokenizer.json` that fails to load and says
        why. Files that textfields did not write are never replaced.

        Args:
            save_directory: The folder. It is made if it does not exist.
        """
        self.save(os.path.join(save_directory, FILE_IN_FOLDER))
        save_beside_model(save_directory, lambda: export_schema(self._fields, self._keys))

    def cache(
        self,
        rows: Iterable[Any],
        path: StrPath | None = None,
        *,
        only: Iterable[str] | None = None,
        executor: Executor | None = None,
    ) -> CachedRows:
        """Encode rows once, into a memory-mapped dataset.

        A cache at `path` is reused if the rows come from a file reader, and the files, the options
        and the steps' code and results on their probes are all unchanged. Padding options may differ.
        Otherwise it is written again, atomically. A file that is not a cache is never overwritten.
        Pickling a cache that has no path copies its data.

        Args:
            rows: An iterable of rows. It is read once.
            path: The cache's file; by default, a temporary one.
            only: The names of the outputs to cache; by default, all.
            executor: Spreads the work over processes or a cluster. The result is the same.
        """
        return CachedRows(store(self._make_snapshot()._encoder(only), rows, path, executor))

    def build_and_cache(
        self,
        rows: Iterable[Any],
        path: StrPath | None = None,
        *,
        per_field: Mapping[str, Mapping[str, Any]] | None = None,
        only: Iterable[str] | None = None,
        executor: Executor | None = None,
        **options: Any,
    ) -> CachedRows:
        """Do `build_vocab` and then `cache`, but read and tokenize each row only once.

        Tokens wait in a temporary file, beside `path` if there is one, until they have been ranked.
        So do the raw values of a field of your own that learns. To train a `SubwordField`, files and
        tables are read twice. After an error, the schema and `path` are as they were.

        Args:
            rows: An iterable of rows, which may be a generator.
            path: The cache's file; by default, a temporary one.
            per_field: Options for single fields of any kind, as `{name: options}`.
            only: The names of the outputs to build and cache; by default, all.
            executor: Spreads the work over processes or a cluster. The result is the same.
            **options: Those of `build_vocab`, from `min_freq` to `unk_init`.
        """
        only, folder = names_among(self, only), None if path is None else prepare_path(path).parent
        learning = [unwrap(self[name]) for name in only if self[name]._needs_data()]
        trains = any(isinstance(field, SubwordField) for field in learning)
        with keep_attached_ids(*self.values()), OnePass(rows, folder, executor) as drafts:
            if not learning or (trains and is_indexable(rows)):
                self._build_vocab(
                    rows, per_field=per_field, only=only, executor=executor, **options
                )
                return self.cache(rows, path, only=only, executor=executor)
            read = functools.partial(drafts.read, self._make_snapshot()._encoder(only))
            self._build(read, per_field, only, options)
            encoder = self._make_snapshot()._encoder(only)
            return CachedRows(store(encoder, rows, path, chunks=drafts.finish(encoder)))

    def load_state_dict(self, state_dict: Mapping[str, Any], *, verify: bool = True) -> None:
        """Take the options and vocabularies of a saved schema. The fields stay the same objects.

        Args:
            state_dict: A schema's `state_dict()`, or that of a model it was attached to.
            verify: Refuse steps that have changed since the state was saved.
        """
        saved = Schema.from_state_dict(state_dict, verify=verify)
        if _outline(saved) != _outline(self):
            raise StateError(
                f"The saved schema has other outputs, kinds of field or shared fields: {saved!r}, "
                f"against {self!r}. Make a new one from it with Schema.from_state_dict."
            )
        if (theirs := _list_prompts(saved._encoder().keys)) != _list_prompts(self._keys):
            raise StateError(
                f"The saved schema has other prompts than this one: {listing(theirs.values())}. "
                "Make a new one from it with Schema.from_state_dict."
            )
        with keep_attached_ids(*self.values(), loading=state_dict):
            for name, field in self._fields.items():
                take_over(field, saved[name])
        self._fields = {name: self._fields[name] for name in saved}
        self._keys = saved._encoder().keys

    def __getitem__(self, name: str) -> Any:
        if name not in self._fields:
            raise no_such_output(name, self._fields)
        return self._fields[name]

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        shown = (
            f"{excerpt(name)}: {field!r}"
            if key == name
            else f"{excerpt(name)}: ({excerpt(key)}, {field!r})"
            for (name, field), key in zip(self._fields.items(), self._keys.values(), strict=True)
        )
        return f"Schema({{{', '.join(shown)}}})"

    def _encoder(self, only: Iterable[str] | None = None, **flat: Any) -> Encoder:
        if not flat:
            return Encoder(self._fields, self._keys, only)
        flatten = Flatten(self._fields, **flat)
        return Encoder(self._fields, self._keys, flatten.names, flatten)

    def _choose_encoder(self, rows: Iterable[Any], only: Iterable[str] | None) -> Encoder:
        """One is kept for plain batches, which notice its making. Caches are checked by a new one."""
        if only is not None or type(rows) is not list or (rows and type(rows[0]) is CachedRow):
            return self._encoder(only)
        stamps = [field._learned_stamp for field in self._fields.values()]
        if self._kept is None or self._kept[0] != stamps:
            self._kept = stamps, self._encoder()
        return self._kept[1]

    def _settle_collator(self, only: Iterable[str] | None = None, **flat: Any) -> dict[str, Any]:
        """A collator's options, as it keeps them."""
        if flat and (only is not None or "inputs" not in flat):
            raise UsageError(
                "A flat batch needs inputs=, and takes no only=: it has what it names."
            )
        return Flatten.settle(self._fields, **flat) if flat else {"only": only}

    def _make_collate_fn(
        self, return_tensors: str, **options: Any
    ) -> Callable[[Iterable[Any]], Any]:
        one_each = bool(options.get("check")) and "labels" in options
        return functools.partial(
            process, self._encoder(**options), return_tensors=return_tensors, one_each=one_each
        )

    def _tally(
        self,
        groups: Mapping[str, object],
        sources: Sequence[Iterable[Any]],
        executor: Executor | None,
        caller: str,
    ) -> dict[object, Any]:
        """One tally for each group of outputs. `groups` has each output's key for its group."""
        schema = self if executor is None else self._make_snapshot()
        job = functools.partial(_tally_chunk, schema, list(groups))
        threads = benefits_from_threads(self[name] for name in groups)
        totals: dict[object, Any] = {}
        for tallies in fold_chunks(job, sources, caller, executor, threads):
            for name, tally in tallies.items():
                totals[groups[name]] = merge_tallies(totals.get(groups[name]), tally)
        if not totals:
            raise no_rows_error(caller)
        return totals

    def _distinct(self) -> dict[int, BaseField]:
        return {id(field): field for field in self._fields.values()}

    def _gather_learn_options(
        self,
        names: list[str],
        shared: Mapping[str, Any],
        per_field: Mapping[str, Mapping[str, Any]],
    ) -> dict[int, tuple[BaseField, dict[str, Any]]]:
        chosen: dict[int, Mapping[str, Any]] = {}
        for name in names_among(self, per_field):
            if name not in names or not isinstance(per_field[name], Mapping):
                raise UsageError(
                    f"per_field takes a dict of options for any of {listing(names)}, "
                    f"the fields to be built; got {excerpt(name)}."
                )
            if chosen.setdefault(id(unwrap(self[name])), per_field[name]) != per_field[name]:
                raise UsageError(
                    f"{excerpt(name)} shares its field, so it cannot have options of its own."
                )
        plans = {}
        for field in (unwrap(self[name]) for name in names):
            options = {
                **(shared if isinstance(field, Field | BagField) else {}),
                **chosen.get(id(field), {}),
            }
            field._check_learn_options(options)
            plans[id(field)] = (field, options)
        return plans

    def _make_snapshot(self) -> "Schema":
        copies = {key: field._make_snapshot() for key, field in self._distinct().items()}
        return Schema({name: (self._keys[name], copies[id(f)]) for name, f in self._fields.items()})

    def _check_probes(self, state: State) -> None:
        for name, field in self._fields.items():
            field._check_probes(state.parts[f"field.{name}"])

    def _registry_entries(self) -> list[Entry]:
        return [entry for field in self._distinct().values() for entry in field._registry_entries()]

    def _to_state(self, include: SaveOptions) -> State:
        states = {key: field._to_state(include) for key, field in self._distinct().items()}
        parts = {f"field.{name}": states[id(field)] for name, field in self._fields.items()}
        columns = [[name, sources_to_json(key)] for name, key in self._keys.items()]
        options = {"columns": columns, **_list_prompts(self._keys)}
        options |= {"shared": shared} if (shared := _find_shared_inner_fields(self)) else {}
        return State("Schema", options, parts=parts, incidental=("columns", "shared"))

    @classmethod
    def _from_state(cls, state: State, verify: bool) -> Self:
        columns = {name: sources_from_json(key) for name, key in state.options["columns"]}
        prompts = _list_prompts(columns)
        state.expect(("columns", "shared", *prompts), [*state.options, *state.data, *state.arrays])
        if not prompts.items() <= state.options.items():
            raise damaged("its prompts are not those of its columns")
        state.expect({f"field.{name}" for name in columns}, state.parts)
        parts = {id(part): part for part in state.parts.values()}
        fields = {key: construct(part, verify) for key, part in parts.items()}
        self = cls({n: (key, fields[id(state.parts[f"field.{n}"])]) for n, key in columns.items()})
        for name, owner in state.options.get("shared", {}).items():
            if self[name].field.fingerprint != unwrap(self[owner]).fingerprint:
                raise damaged(f"{excerpt(name)} and {excerpt(owner)} do not share a field")
            self[name]._set_learned({"field": unwrap(self[owner])})
        return self


def make_encoder(
    source: BaseField | Schema, only: Iterable[str] | None = None, **flat: Any
) -> Encoder:
    """The encoder for a schema with its collator's options, or for a lone field."""
    if isinstance(source, Schema):
        return source._encoder(only, **flat)
    if only is not None:
        raise UsageError("only= chooses among a schema's outputs, and this is one field.")
    return Encoder({"": source}, {"": ()})


@contextlib.contextmanager
def _naming_output(name: str) -> Iterator[None]:
    try:
        yield
    except (DataError, UsageError) as error:
        hint = f"Nothing was changed. To leave {excerpt(name)} as it is, name the others in only=."
        raise type(error)(str(error), place=f"output {excerpt(name)}", hint=hint) from None


def _list_raw(rows: Iterable[Any], caller: str) -> list[Any]:
    if find_encoded(listed := list(iterate(rows, caller))) is not None:
        raise UsageError(f"{caller} takes the raw rows, not the cache that was made of them.")
    return listed


def _list_prompts(keys: Mapping[str, Any]) -> dict[str, Any]:
    """What the fingerprint covers of the outputs' sources: each `Prompt`, by its output and place."""
    return {
        f"prompt.{name}.{place}": source.text
        for name, key in keys.items()
        for place, source in enumerate(key if isinstance(key, list | tuple) else [key])
        if isinstance(source, Prompt)
    }


def _find_shared_inner_fields(schema: Schema) -> dict[str, str]:
    """For each `Wrapper` whose inner field another output has too, the name of that output."""
    owners: dict[int, str] = {}
    for name in sorted(schema, key=lambda name: isinstance(schema[name], Wrapper)):
        owners.setdefault(id(unwrap(schema[name])), name)
    shared = {name: owners[id(unwrap(field))] for name, field in schema.items()}
    return {name: owner for name, owner in shared.items() if schema[name] is not schema[owner]}


def _outline(schema: Schema) -> dict[str, Any]:
    """Each output's kind of field, and the first by name of the outputs that share that field."""
    first: dict[int, str] = {}
    return {
        name: (type(schema[name]), first.setdefault(id(unwrap(schema[name])), name))
        for name in sorted(schema)
    }


def _column_and_field(name: object, value: object) -> tuple[Sources | None, BaseField]:
    key, field = value if isinstance(value, tuple) and len(value) == 2 else (None, value)
    key = sources_from_json(key)
    if isinstance(key, list | tuple) and len(key) > 1 and all(isinstance(k, Source) for k in key):
        key = tuple(key)
    elif not isinstance(key, Source | None):
        field = None
    if not isinstance(name, str) or not isinstance(field, BaseField):
        raise UsageError(
            f"A schema maps a name to a field, or to (column, field); got {excerpt(value)} "
            f"for {excerpt(name)}."
        )
    return key, field


def _tally_chunk(
    schema: Schema, names: list[str], totals: dict[str, Any] | None, chunk: Rows
) -> dict[str, Any]:
    return schema._encoder(names).tally(totals or {}, chunk)
