"""From rows to batches: bucketed, shared among workers and ranks, and resumable."""

import inspect
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .._fields.base import BaseField
from .._schema.encoder import Encoder, ValueEncoder, names_among
from .._schema.schema import Schema
from .._serialization.checkpoints import leave_packed
from .._utils.checks import check_bool, check_int, check_keys, check_optional_int
from .._utils.errors import StateError, UsageError, excerpt, listing, warn
from .._utils.optional import require_torch, torch
from .._utils.pickling import flatten_array, pickle_as_public, unflatten_array
from .cursor import Cursor, check_rank, mismatches
from .iterable import IterableBatches, shards_of
from .map_style import MapStyleBatches
from .plans import Batching, check_lengths
from .workers import dataloader_options


@pickle_as_public
class Loader:
    """Batches of `data`, made by a field or schema in the workers of a stock DataLoader.

    It buckets when it shuffles, takes its rank from `torch.distributed`, and goes on to the next
    epoch after a full pass. Options that it does not know go to the DataLoader.

        for batch in Loader(rows, schema, max_tokens=4096, shuffle=True, num_workers=2): ...
    """

    def __init__(
        self,
        data: Any,
        field_or_schema: BaseField | Schema,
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
        pool_size: int = 10_000,
        steps_per_epoch: int | None = None,
        repeat: bool = False,
        num_workers: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        require_torch("Loader")
        check_keys("Loader", options, [*_own_options(), *dataloader_options()])
        if not isinstance(field_or_schema, BaseField | Schema):
            raise UsageError(
                f"Loader takes data, then a field or schema; got {excerpt(field_or_schema)}."
            )
        self._data, self._source = data, field_or_schema._snapshot()
        encoder = _encoder(self._source, only)
        sort_by = _sort_columns(encoder, sort_by)
        lengths = None if lengths is None else check_lengths(lengths)
        has_lengths = bool(encoder.sequences) or lengths is not None
        if not has_lengths and (bucket or max_tokens is not None):
            raise UsageError("No output is a sequence, so bucket and max_tokens need lengths=.")
        bucket = (shuffle and has_lengths) if bucket is None else bucket
        batching = Batching.checked(batch_size, max_tokens, shuffle, bucket, seed, noise, drop_last)
        steps = check_optional_int("steps_per_epoch", steps_per_epoch, 1)
        pool_size, repeat = check_int("pool_size", pool_size, 1), check_bool("repeat", repeat)

        self._work: MapStyleBatches | IterableBatches
        if (shards := shards_of(data)) is None:
            if steps is not None or repeat:
                raise UsageError(
                    "steps_per_epoch and repeat are for streams; these rows have a length."
                )
            self._work = MapStyleBatches(
                data, encoder, batching, lengths, sort_by, num_workers, options
            )
        elif lengths is not None:
            raise UsageError("A stream's rows have no numbers, so it takes no lengths=.")
        else:
            self._work = IterableBatches(
                shards, encoder, batching, sort_by, pool_size, steps, repeat, num_workers, options
            )

        self._given_rank = (
            None if rank is None and world_size is None else check_rank(rank, world_size)
        )
        self._options: dict[str, Any] = (
            batching.to_saved()
            | options
            | {
                "lengths": lengths,
                "sort_by": sort_by,
                "only": None if only is None else list(encoder.outputs),
                "pool_size": pool_size,
                "steps_per_epoch": steps,
                "repeat": repeat,
                "num_workers": num_workers,
                "rank": rank,
                "world_size": world_size,
            }
        )
        self._fingerprint = self._source.fingerprint
        self._cursor = Cursor()
        self._ranks_agree = False
        self._first_length: int | None = None

    @classmethod
    def from_config(
        cls,
        data: Any,
        field_or_schema: BaseField | Schema,
        config: Mapping[str, Any],
        **overrides: Any,
    ) -> "Loader":
        """A Loader from a block of options, such as JSON gives. Unknown keys raise.

        One block serves for any data: options for streams are left out if the data is not one,
        and overriding `shuffle` to False also leaves out those that would drop or repeat rows.

            valid_loader = Loader.from_config(valid, schema, config["loader"], shuffle=False)
        """
        require_torch("Loader")
        if not isinstance(config, Mapping):
            raise UsageError(f"from_config takes a mapping of options; got {excerpt(config)}.")
        check_keys("Loader", config, [*_own_options(), *dataloader_options()])
        unused = {"steps_per_epoch", "repeat"} if shards_of(data) is None else set()
        if config.get("shuffle") and overrides.get("shuffle") is False:
            unused = {"steps_per_epoch", "repeat", "drop_last"}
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

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch. A place that was restored within that epoch is kept."""
        if check_int("epoch", epoch) != self.epoch:
            self._warn_if_cut_short()
        self._cursor.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The epoch and the batches handed over, whatever has been prefetched. All ranks agree."""
        return self._cursor.state_dict(self._setting())

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Have the next pass give the rest of the saved epoch, which may be nothing."""
        self._cursor.load_state_dict(state_dict, self._setting())

    def __len__(self) -> int:
        if (count := self._work.count(self.epoch, *self._rank())) is None:
            raise UsageError("A stream has no length. Give it one with steps_per_epoch.")
        if self._first_length is None:
            self._first_length = count
        return count

    def __iter__(self) -> Iterator[Any]:
        cursor, rank = self._cursor, self._rank()
        self._compare_ranks()
        if cursor.position > cursor.start and self._work.is_over(
            cursor.epoch, cursor.position, *rank
        ):
            cursor.set_epoch(cursor.epoch + 1)  # the last pass took every batch, and stopped there
        epoch, cursor.position = cursor.epoch, cursor.start
        this_pass = self._latest_pass = object()
        for position, batch in self._work.batches(epoch, cursor.start, *rank):
            cursor.position = position
            yield batch
            if self._latest_pass is not this_pass:
                raise UsageError(
                    "Another pass over this Loader began during this one, and it has one place and "
                    "one set of workers. Make a second Loader for that."
                )
        if cursor.epoch == epoch:
            cursor.set_epoch(epoch + 1)

    def __getstate__(self) -> dict[str, Any]:
        lengths = self._options["lengths"]
        options = self._options | {"lengths": None if lengths is None else flatten_array(lengths)}
        return {
            "data": self._data,
            "source": self._source,
            "options": options,
            "cursor": self._cursor.to_saved(),
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if leave_packed.get():  # a checkpoint is being searched for something else
            return
        lengths = state["options"]["lengths"]
        options = state["options"] | {"lengths": lengths and unflatten_array(lengths)}
        Loader.__init__(self, state["data"], state["source"], **options)
        self._cursor = Cursor.from_saved(state["cursor"])

    def _rank(self) -> tuple[int, int]:
        """Asked late, since a Loader is often made before the process group."""
        if self._given_rank is not None:
            return self._given_rank
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return 0, 1

    def _setting(self) -> dict[str, Any]:
        return self._work.setting(self._rank()[1]) | {"fingerprint": self._fingerprint}

    def _warn_if_cut_short(self) -> None:
        """Lightning takes the first epoch's length for that of all, and drops what comes after."""
        taken = math.ceil(self._cursor.position / self._rank()[1])
        if taken and taken == self._first_length and taken < len(self):
            self._first_length = 0  # once is enough
            warn(
                f"Epoch {self.epoch} was left after {taken:,} of its {len(self):,} batches, which is an "
                "earlier epoch's length: with max_tokens, len(loader) varies. With Lightning, pass "
                "Trainer(reload_dataloaders_every_n_epochs=1), and call "
                "loader.set_epoch(self.current_epoch) in train_dataloader."
            )

    def _compare_ranks(self) -> None:
        """Ranks that share out one list of batches must all have the same list, and the same ids."""
        world_size = self._rank()[1]
        if self._ranks_agree or self._given_rank is not None or world_size == 1:
            return
        settings: list[Any] = [None] * world_size
        torch.distributed.all_gather_object(settings, self._setting())
        for rank, setting in enumerate(settings):
            if found := mismatches(settings[0], setting, "rank 0", f"rank {rank}"):
                raise StateError(
                    f"The ranks differ: {found}. Give all the same data, options and vocabulary; if "
                    "each is meant to have data of its own, pass world_size=1."
                )
        self._ranks_agree = True
        endless = self._options["repeat"] or self._options["steps_per_epoch"]
        if isinstance(self._work, IterableBatches) and self._options["shuffle"] and not endless:
            warn(
                "Ranks may get unequal numbers of batches from a stream, "
                "which hangs DDP. Set steps_per_epoch, with repeat=True."
            )


def _own_options() -> list[str]:
    parameters = inspect.signature(Loader).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]


def _encoder(source: BaseField | Schema, only: Iterable[str] | None) -> Encoder:
    if isinstance(source, BaseField) and only is not None:
        raise UsageError("only= chooses among a schema's outputs, and this is one field.")
    encoder = source._encoder(only) if isinstance(source, Schema) else ValueEncoder(source)
    encoder.encode([], str)  # an unbuilt field is better refused here than in a worker
    return encoder


def _sort_columns(encoder: Encoder, sort_by: str | Iterable[str] | None) -> list[str] | None:
    if sort_by is None:
        return None
    names = names_among(encoder.fields, [sort_by] if isinstance(sort_by, str) else sort_by)
    if not names or not set(names) <= set(encoder.sequences):
        raise UsageError(
            f"sort_by takes some of the sequences {listing(encoder.sequences)}; got {listing(names)}."
        )
    return names
