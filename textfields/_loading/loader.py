"""`Loader`: bucketed, resumable batches, divided among workers and ranks."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

from .._data.row_keys import keyed_epoch
from .._fields.base import BaseField
from .._fields.changes import Watch
from .._fields.collator import Collator
from .._schema.encoder import Encoder, names_among
from .._schema.schema import Schema, make_encoder
from .._schema.user_data import are_datasets, list_shards
from .._serialization.checkpoints import leave_as_bytes
from .._utils.checks import check_bool, check_int, check_keys, check_optional_int
from .._utils.errors import StateError, UsageError, excerpt, listing, warn
from .._utils.optional import require_torch, torch
from .._utils.pickling import flatten_array, pickle_as_public, unflatten_array
from .cursor import Cursor, check_rank, describe_mismatches
from .iterable import IterableSource
from .job import Job
from .map_style import MapStyleSource
from .mixing import check_shares
from .plans import Batching, check_lengths
from .ranks import gather_from_ranks, get_group_rank
from .row_sampler import sample_classes, sample_once, sample_shares

_FOR_DATALOADER = (
    "num_workers",
    "pin_memory",
    "pin_memory_device",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
    "persistent_workers",
    "generator",
)
Method = TypeVar("Method", bound=Callable[..., None])


def _suggest_options(init: Method) -> Method:
    """Refuse a misspelt option with the nearest name, which Python's own error lacks."""

    @functools.wraps(init)
    def checked(*arguments: Any, **options: Any) -> None:
        check_keys("Loader", options.keys() - {"data", "field_or_schema"}, _DEFAULTS)
        init(*arguments, **options)

    return cast(Method, checked)


@pickle_as_public
class Loader:
    """Batches of `data`, made by a field or schema in the workers of a stock DataLoader.

    It buckets by length when it shuffles, takes its rank from `torch.distributed`, and advances to
    the next epoch after a pass, unless that was only a look at one batch. One pass is active at a
    time. An epoch's batches depend only on the rows' lengths, the options, the seed and the epoch.

    Without workers, it may cache the rows of a reader or a table when it measures them, if all
    fields and steps are built in. A changed file or table is noticed at the next pass.

    Workers and ranks that read one stream compare checksums of its rows' texts, numbers and arrays,
    up to 16 items and four levels deep. A shard that one worker reads alone is not compared.

        for batch in Loader(rows, schema, max_tokens=4096, shuffle=True, num_workers=2): ...

    Args:
        data: A map-style dataset, such as a reader, a list or a cache. Or an iterable dataset, a
            function that returns an iterator, or a list of those as shards. With `shares`, a list
            of map-style datasets.
        field_or_schema: What turns rows into a batch: a field, a schema, or the collator of one.
            Later changes to it do not affect the Loader, which raises if they move or add ids.
        batch_size: The most rows in a batch. Give this, `max_tokens` or both.
        max_tokens: The most that a batch's rows times its padded width may be, for each sequence.
            Every epoch of a map-style dataset has as many batches as the first. A longer row gets
            a batch of its own, with a warning.
        shuffle: Whether to shuffle in each epoch.
        bucket: Whether to batch rows of similar length together. By default, only when shuffling.
        lengths: Each row's length with special tokens, as `[rows]` or `[rows, columns]`. By default
            the rows are measured once, if lengths are needed. For map-style datasets only.
        sort_by: The outputs to bucket on. The default is every sequence, in the schema's order.
        noise: Relative random noise added to lengths when shuffling, from 0 to 1. None means 0.05.
        seed: Decides the order of batches, together with the epoch, and seeds `row_rng`.
        drop_last: Drop the incomplete batch, and final batches that do not divide among the ranks.
        only: The outputs of a schema to produce. The default is all.
        shares: The fraction of rows to draw from each dataset. They add up to 1, and each is met to
            within one row an epoch. An epoch draws as many rows as the data has, or as fill
            `steps_per_epoch`. `Batch.indices` counts rows as if the datasets were joined. A row
            that is drawn twice in an epoch gets the same masking and `row_rng` both times.
        balance: The name of a schema's `LabelField`, whose classes are then drawn equally often.
            A row whose label is ignored is never drawn. This and `shares` need `shuffle`.
        pool_size: How many rows of an iterable dataset a worker shuffles and buckets at a time.
        steps_per_epoch: The number of batches in an epoch, for each rank. It is for an iterable
            dataset, `shares` or `balance`.
        repeat: Whether an iterable dataset starts again when it ends. With `steps_per_epoch`, each
            epoch then continues where the last one stopped, and this is the default. With False,
            each epoch reads from the start.
        num_workers: The number of worker processes. With 0, batches are made in this process.
        rank: This process's rank. The default is from `torch.distributed`. If it is given, ranks
            do not compare their schemas, data and options.
        world_size: The number of ranks. Give it with `rank`, or pass 1 to get every batch.
        pin_memory: Whether to copy batches into pinned memory.
        timeout: The most seconds to wait for a worker's batch. 0 means no limit.
        worker_init_fn: Called with the worker's id when each worker starts.
        multiprocessing_context: How workers are started, such as "spawn".
        prefetch_factor: How many batches each worker makes in advance.
        persistent_workers: Whether to keep the workers between epochs.
        pin_memory_device: The device to pin memory for, in versions of torch that take one.
        generator: The `torch.Generator` that seeds the workers. By default, `seed` does.
    """

    @_suggest_options
    def __init__(
        self,
        data: Any,
        field_or_schema: BaseField | Schema | Collator,
        *,
        batch_size: int | None = None,
        max_tokens: int | None = None,
        shuffle: bool = False,
        bucket: bool | None = None,
        lengths: Any = None,
        sort_by: str | Iterable[str] | None = None,
        noise: float | None = None,
        seed: int = 0,
        drop_last: bool = False,
        only: Iterable[str] | None = None,
        shares: Iterable[float] | None = None,
        balance: str | None = None,
        pool_size: int = 10_000,
        steps_per_epoch: int | None = None,
        repeat: bool | None = None,
        num_workers: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        pin_memory: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        generator: "torch.Generator | None" = None,
    ) -> None:
        options = {name: value for name, value in locals().items() if name in _DEFAULTS}
        require_torch("Loader")
        if not isinstance(field_or_schema, BaseField | Schema | Collator):
            raise UsageError(
                "Loader takes data, then a field or schema, or its collator; "
                f"got {excerpt(field_or_schema)}."
            )
        self._collator = field_or_schema if isinstance(field_or_schema, Collator) else None
        source, self._collator_options = _unwrap_collator(field_or_schema, only)
        self._data, self._snapshot = data, source._make_snapshot()
        encoder = make_encoder(self._snapshot, **{"only": only} | self._collator_options)
        encoder.encode([], str)  # an unbuilt field is better refused here than in a worker
        self._watch = (
            self._collator._settings[2]
            if self._collator is not None
            else Watch(source, self._snapshot, encoder.outputs)
        )
        sort_by = _check_sort_by(encoder, sort_by)
        lengths = None if lengths is None else check_lengths(lengths)
        has_lengths = bool(encoder.sequences) or lengths is not None
        if not has_lengths and (bucket or max_tokens is not None):
            raise UsageError("No output is a sequence, so bucket and max_tokens need lengths=.")
        bucket = (shuffle and has_lengths) if bucket is None else bucket
        batching = Batching.checked(batch_size, max_tokens, shuffle, bucket, seed, noise, drop_last)
        steps = check_optional_int("steps_per_epoch", steps_per_epoch, 1)
        # What a pickle holds, so each must be plain data.
        self._options: dict[str, Any] = (
            options
            | batching.to_saved()
            | {
                "lengths": lengths,
                "sort_by": sort_by,
                "only": None if only is None else list(encoder.outputs),
                "shares": None if shares is None else check_shares(shares),
                "pool_size": check_int("pool_size", pool_size, 1),
                "steps_per_epoch": steps,
                "repeat": None if repeat is None else check_bool("repeat", repeat),
            }
        )
        with keyed_epoch((batching.seed, 0)):
            self._source = self._open(Job(data, encoder, batching, sort_by, steps))
        self._given_rank = (
            None if rank is None and world_size is None else check_rank(rank, world_size)
        )
        self._fingerprint, self._cursor = self._snapshot.fingerprint, Cursor()
        self._ranks_agree = False

    def _open(self, job: Job) -> MapStyleSource | IterableSource:
        """The source of batches for this kind of data."""
        given = self._options
        shares, balance, repeat, lengths = map(
            given.get, ("shares", "balance", "repeat", "lengths")
        )
        options = {name: given[name] for name in _FOR_DATALOADER if given[name] != _DEFAULTS[name]}
        if shares is not None and (balance is not None or repeat):
            raise UsageError("shares cannot be combined with balance or repeat.")
        shards = None if shares else list_shards(job.data)
        if balance is not None and (repeat or shards is not None):
            raise UsageError("balance is for map-style datasets, without repeat. Cache the rows.")
        if shards is not None:
            if lengths is not None:
                raise UsageError("lengths= is for map-style datasets, and this one is iterable.")
            repeat = job.steps is not None if repeat is None else repeat
            return IterableSource(job, shards, given["pool_size"], repeat, options)
        if job.encoder.has_windows and lengths is not None:
            raise UsageError(
                "With windows, a Loader counts those and not rows. Leave out lengths=."
            )
        if shares is not None:
            sampler = sample_shares(job.data, job.encoder, shares)
        elif balance is not None:
            sampler = sample_classes(job.data, job.encoder, self._snapshot, balance)
        elif job.steps is not None or repeat:
            raise UsageError(
                "steps_per_epoch and repeat are for streams (iterable datasets); this one is "
                "map-style. With shares or balance, it can have steps_per_epoch."
            )
        else:
            sampler = sample_once(job.data, job.encoder)
        if sampler.mixture is not None and not job.batching.shuffle:
            raise UsageError(
                "shares and balance draw rows at random, so they need shuffle=True. For "
                "validation, leave them out."
            )
        return MapStyleSource(job, sampler, lengths, options)

    @classmethod
    def from_config(
        cls,
        data: Any,
        field_or_schema: BaseField | Schema | Collator,
        config: Mapping[str, Any],
        **overrides: Any,
    ) -> "Loader":
        """Make a Loader from a dict of options, such as one read from JSON.

        One config serves for any data. Map-style datasets ignore `repeat` and, without `shares` or
        `balance`, `steps_per_epoch`. Overriding `shuffle` to False ignores those four and
        `drop_last`, and joins a list of datasets.

            valid_loader = Loader.from_config(valid, schema, config["loader"], shuffle=False)

        Args:
            data: The dataset, as for `Loader`.
            field_or_schema: What turns rows into a batch.
            config: Any of `Loader`'s keyword options. Unknown keys raise.
            **overrides: Any of `Loader`'s keyword options, to use instead of those in `config`.
        """
        require_torch("Loader")
        if not isinstance(config, Mapping):
            raise UsageError(f"from_config takes a mapping of options; got {excerpt(config)}.")
        check_keys("Loader", config, _DEFAULTS)
        chosen = {**config, **overrides}
        unused = set() if list_shards(data) is not None else {"repeat"}
        if unused and chosen.get("shares") is None and chosen.get("balance") is None:
            unused.add("steps_per_epoch")
        if config.get("shuffle") and overrides.get("shuffle") is False:
            unused = {"steps_per_epoch", "repeat", "drop_last", "shares", "balance"}
            if config.get("shares") and are_datasets(data) and len(data) == len(config["shares"]):
                data = torch.utils.data.ConcatDataset(data)
        return cls(
            data,
            field_or_schema,
            **{k: v for k, v in config.items() if k not in unused} | overrides,
        )

    @property
    def epoch(self) -> int:
        """The epoch that the next pass gives, or that is under way."""
        return self._cursor.epoch

    @property
    def sampler(self) -> "Loader":
        """Itself: Lightning calls `loader.sampler.set_epoch`."""
        return self

    @property
    def batch_sampler(self) -> None:
        """None. Lightning reads it from every loader that has a `sampler`."""
        return None

    def set_epoch(self, epoch: int) -> None:
        """Select the epoch. A position that was restored within that epoch is kept.

        Args:
            epoch: The epoch whose batches the next pass yields, counted from 0.
        """
        self._cursor.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return the epoch and the batches yielded, not counting prefetched ones. All ranks agree."""
        return self._cursor.state_dict(self._settings()) | self._save_progress()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume: the next pass yields the rest of the saved epoch, which may be nothing.

        Other data is refused. Files are compared by their bytes, rows in memory by their lengths and
        a sample of 64, other map-style datasets by their size and lengths, and streams not at all.

        Args:
            state_dict: What `state_dict()` returned, for the same data and options.
        """
        settings = self._settings()
        # In 0.1.0 a stream did not continue by default. It does from the saved epoch on.
        began_anew = (
            self._options["repeat"] is None
            and settings.get("repeat")
            and isinstance(state_dict, Mapping)
            and state_dict.get("repeat") is False
            and "progress" not in state_dict
        )
        self._cursor.load_state_dict(
            state_dict, settings | {"repeat": False} if began_anew else settings
        )
        progress = {"first_epoch": self.epoch} if began_anew else state_dict.get("progress")
        self._source.restore(progress, self.epoch, self._cursor.position)

    def __len__(self) -> int:
        if (count := self._source.count(self.epoch, *self._get_rank())) is None:
            raise UsageError("An iterable dataset has no length. Give it one with steps_per_epoch.")
        return count

    def __iter__(self) -> Iterator[Any]:
        cursor, rank = self._cursor, self._get_rank()
        self._compare_ranks()
        self._watch.check("Loader" if self._collator is None else "collator")
        if cursor.taken > 1 or (
            cursor.position > cursor.start
            and self._source.is_over(cursor.epoch, cursor.position, *rank)
        ):
            cursor.set_epoch(cursor.epoch + 1)  # the last pass was left, and was more than a look
        epoch, cursor.position, cursor.taken = cursor.epoch, cursor.start, 0
        this_pass = self._latest_pass = object()
        for position, batch in self._source.batches(epoch, cursor.start, *rank):
            cursor.position, cursor.taken = position, cursor.taken + 1
            yield batch
            if self._latest_pass is not this_pass:
                raise UsageError(
                    "Another pass over this Loader began during this one, and it has one position and "
                    "one set of workers. Make a second Loader for that."
                )
        if cursor.epoch == epoch:
            if cursor.position == 0 and rank[0] == 0:  # a later rank may rightly get none
                warn(
                    "The Loader gave no batches. Is the dataset empty, or smaller than a batch with "
                    "drop_last? A generator, or an open file, serves for one pass only."
                )
            cursor.set_epoch(epoch + 1)

    def __getitems__(self, indices: Any) -> Any:
        raise UsageError(
            "A Loader gives batches, and is not a dataset for a Trainer or a DataLoader.",
            hint="Give those schema.cache(rows) with schema.collator(...).",
        )

    def __getstate__(self) -> dict[str, Any]:
        lengths = self._options["lengths"]
        options = self._options | {"lengths": None if lengths is None else flatten_array(lengths)}
        return {
            "data": self._data,
            "source": self._collator or self._snapshot,
            "options": options,
            "cursor": self._cursor.to_saved(),
            **self._save_progress(),
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if leave_as_bytes.get():  # a checkpoint is being searched for something else
            return
        lengths = state["options"]["lengths"]
        options = state["options"] | {"lengths": lengths and unflatten_array(lengths)}
        Loader.__init__(self, state["data"], state["source"], **options)
        self._cursor = Cursor(**state["cursor"])
        self._source.restore(state.get("progress"), self.epoch, self._cursor.position)

    def _save_progress(self) -> dict[str, Any]:
        return {"progress": self._source.progress(self.epoch, self._get_rank()[1])}

    def _get_rank(self) -> tuple[int, int]:
        """Look up the rank when it is needed, since a Loader is often made before the process group."""
        return self._given_rank or get_group_rank()

    def _settings(self) -> dict[str, Any]:
        settings = self._source.settings(self._get_rank()[1])
        # The rest of a collator's options say what is checked, and how a model takes a batch.
        settings |= {
            k: v for k, v in self._collator_options.items() if k not in ("check", "packed", "needs")
        }
        return settings | {"fingerprint": self._fingerprint}

    def _compare_ranks(self) -> None:
        """Check that all ranks have the same data, options and vocabulary."""
        world_size = self._get_rank()[1]
        if self._ranks_agree or self._given_rank is not None or world_size == 1:
            return
        gathered = gather_from_ranks(self._settings())
        for rank, settings in enumerate(gathered):
            if found := describe_mismatches(gathered[0], settings, "rank 0", f"rank {rank}"):
                raise StateError(
                    f"The ranks differ: {found}. Give all the same data, options and vocabulary; if "
                    "each is meant to have data of its own, pass world_size=1."
                )
        self._ranks_agree = True
        is_uneven = self._options["shuffle"] and not self._options["repeat"]
        if is_uneven and self._source.count(self.epoch, *self._get_rank()) is None:
            warn(
                "Ranks may get unequal numbers of batches from an iterable dataset, "
                "which hangs DDP. Set steps_per_epoch."
            )


_DEFAULTS = {
    name: parameter.default
    for name, parameter in inspect.signature(Loader).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
}


def _unwrap_collator(
    given: BaseField | Schema | Collator, only: object
) -> tuple[BaseField | Schema, dict[str, Any]]:
    """The field or schema, and the options of the collator if it came in one."""
    if not isinstance(given, Collator):
        return given, {}
    source, options, _ = given._settings
    if only is not None or options["return_tensors"] != "pt":
        raise UsageError("With a collator, a Loader takes no only= of its own, and gives tensors.")
    return source, {name: value for name, value in options.items() if name != "return_tensors"}


def _check_sort_by(encoder: Encoder, sort_by: str | Iterable[str] | None) -> list[str] | None:
    if sort_by is None:
        return None
    names = names_among(encoder.fields, [sort_by] if isinstance(sort_by, str) else sort_by)
    if not names or not set(names) <= set(encoder.sequences):
        raise UsageError(
            f"sort_by takes some of the sequences {listing(encoder.sequences)}; got {listing(names)}."
        )
    return names
