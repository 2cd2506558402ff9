"""Building a schema and caching its rows, from one reading of them.

Each chunk is tallied and goes to a temporary file, with each output as far along as it can be:

- encoded, if its field has nothing to learn;
- drafted, with provisional ids, if its field `Drafts`;
- raw otherwise, as for a user's field that learns, and for whatever follows such a field.

Once the fields have learned, the chunks are read back and finished.
"""

import contextlib
import copyreg
import dataclasses
import functools
import pickle
import tempfile
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, cast

import numpy as np

from .._arrays.arrangement import LeaderResult
from .._arrays.ragged import Array, Ragged, gather, unchecked_ragged
from .._arrays.tables import TokenCounts
from .._data.adapters import as_rows, is_indexable
from .._data.chunks import over_chunks
from .._data.columns import fetch_columns
from .._data.rows import Rows
from .._fields.draft import Draft, Drafts, Part, renumber
from .._fields.learning import add_to_tally, benefits_from_threads, merge_tallies, no_rows_error
from .._fields.wrapper import unwrap
from .._utils.errors import UsageError, describe, listing
from .._utils.registry import entry_of
from .._utils.row_errors import Where, with_row_context
from .caching import Chunk, to_chunk
from .encoder import Encoder
from .output import Columns, Output

_IN_MEMORY = 2**24  # bytes of drafts; more move to disk
_OWN_IDS = np.array([-2, -1], np.int32)  # what a draft may hold besides a tally's ids


@dataclasses.dataclass
class _DraftChunk:
    size: int
    encoded: dict[str, Part]
    raw: Columns
    drafts: dict[str, tuple[Draft, Array | None]]  # a follower's, with its leader's source rows


class _Stages:
    """Which outputs are encoded at once, which are drafted, and which wait as raw values."""

    def __init__(self, encoder: Encoder, learning: Sequence[str]) -> None:
        waiting = {name for name in learning if not _can_draft(encoder.outputs[name])}
        waiting |= {n for n, o in encoder.outputs.items() if o.leader and o.leader.name in waiting}
        self.encoder, self.learning = encoder, learning
        self.drafted = [name for name in learning if name not in waiting]
        self.ready = [n for n in encoder.outputs if n not in waiting and n not in learning]
        self.early = Encoder(encoder.fields, encoder.keys, [*learning, *self.ready])
        self.late = Encoder(
            encoder.fields, encoder.keys, [n for n in encoder.outputs if n in waiting]
        )

    def draft(self, totals: dict[str, Any], rows: Rows) -> tuple[dict[str, Any], _DraftChunk]:
        """Add `rows` to the tallies in `totals`, and draft them."""
        whole, early, where = self.encoder, self.early, rows._where
        columns = fetch_columns(rows, range(len(rows)), whole.wanted, whole.order, whole.optional)
        results, drafts = early.lead(columns, where, self.ready), {}
        for name in self.learning:
            output, result = early.outputs[name], results.get(name)
            work = functools.partial(_draft, output) if name in self.drafted else output.tally
            found = output.run(functools.partial(work, totals.get(name)), columns, where, result)
            if name in self.drafted:
                found, draft = found
                drafts[name] = (
                    draft,
                    result.arrangement.rows if result and output.splits_rows else None,
                )
            totals[name] = found
        encoded = early.encode_each(self.ready, columns, where, results)
        raw = {key: list(columns[key]) for key in self.late.wanted}
        return totals, _DraftChunk(len(rows), encoded, raw, drafts)


class OnePass(contextlib.ExitStack):
    """The tallies of some rows, and their drafts, which last until the block ends."""

    def __init__(self, rows: Any, folder: Path | None, executor: Executor | None) -> None:
        super().__init__()
        self._rows, self._executor, self._count = rows, executor, 0
        self._totals: dict[str, Any] = {}
        parent = None if folder is None else str(folder)
        spooled = tempfile.SpooledTemporaryFile(_IN_MEMORY, dir=parent)  # noqa: SIM115
        self._file = self.enter_context(spooled)

    def read(self, encoder: Encoder, groups: Mapping[str, object]) -> dict[object, Any]:
        """Read the rows, and give one tally for each group. `groups` has the outputs that learn."""
        stages, totals = _Stages(encoder, list(groups)), self._totals
        executor, caller = self._executor, threading.get_ident()

        def draft_here(rows: Rows) -> tuple[dict[str, Any], _DraftChunk]:
            return stages.draft(totals if threading.get_ident() == caller else {}, rows)

        job = draft_here if executor is None else lambda rows: stages.draft({}, rows)
        threads = benefits_from_threads(output.field for output in encoder.outputs.values())
        for tallies, chunk in over_chunks(job, [self._rows], "build_and_cache", executor, threads):
            for name, tally in tallies.items() if tallies is not totals else ():
                total = totals[name] = merge_tallies(totals.get(name), tally)
                if name in chunk.drafts and isinstance(tally, TokenCounts):
                    ids = chunk.drafts[name][0].ids
                    ids.values = renumber(ids, np.append(total.translate(tally), _OWN_IDS)).values
            self._write(chunk, stages.late.outputs)
        if not self._count:
            raise no_rows_error("build_and_cache")
        merged: dict[object, Any] = {}
        for name, group in groups.items():  # merging moves no provisional id
            merged[group] = merge_tallies(merged.get(group), totals[name])
        return merged

    def finish(self, encoder: Encoder) -> Iterator[Chunk]:
        """The encoded chunks. The fields of `encoder` have learned from the tallies."""
        stages, first = _Stages(encoder, list(self._totals)), 0
        finishers = {
            name: cast(Drafts, encoder.fields[name])._make_finisher(self._totals[name])
            for name in stages.drafted
        }
        self._file.seek(0)
        for _ in range(self._count):
            chunk: _DraftChunk = pickle.load(
                self._file
            )  # this process wrote it, and it has no name
            where, late = functools.partial(self._where, first), stages.late
            results = late.lead(chunk.raw, where, late.outputs)
            parts = chunk.encoded | late.encode_each(late.outputs, chunk.raw, where, results)
            for name, (draft, rows) in chunk.drafts.items():
                ragged, own = _finish(finishers[name], draft, where, encoder.outputs[name].column)
                parts[name] = ragged, own if rows is None else rows
            yield to_chunk(encoder, encoder.join(parts, chunk.size), where, chunk.size)
            first += chunk.size

    def _write(self, chunk: _DraftChunk, waiting: Collection[str]) -> None:
        pickler = pickle.Pickler(self._file, pickle.HIGHEST_PROTOCOL)
        pickler.dispatch_table = {**copyreg.dispatch_table, Ragged: _reduce_without_copying}
        try:
            pickler.dump(chunk)
        except (pickle.PickleError, TypeError, AttributeError) as error:
            raise UsageError(
                f"build_and_cache must set values aside, and pickle raised {describe(error)}.",
                hint=f"Give {listing(waiting or chunk.encoded)} plain values, or call build_vocab "
                "and then cache.",
            ) from error
        self._count += 1

    def _where(self, first: int, index: int) -> str:
        if is_indexable(self._rows):
            return as_rows(self._rows, "build_and_cache")._where(first + index)
        return f"row {first + index}"


def _can_draft(output: Output) -> bool:
    """A user's subclass may override any stage, and a `Prompt` checks cells against the vocabulary."""
    field = output.field
    is_ours = all(entry_of(type(part)).built_in for part in (field, unwrap(field)))
    return is_ours and not output.prompts and isinstance(field, Drafts) and field._can_draft


def _draft(
    output: Output, total: Any, values: Sequence[Any], result: LeaderResult | None
) -> tuple[Any, Draft]:
    if total is None and isinstance(total := add_to_tally(output.field, None, []), TokenCounts):
        total.numbered = []
    total = output.tally(total, values, result)
    leader = result if output.leader else None
    return total, cast(Drafts, output.field)._make_draft(values, total, leader)


def _finish(finish: Callable[[Draft], Part], draft: Draft, where: Where, column: object) -> Part:
    """`finish(draft)`, but an error names the row at fault."""
    everything = range(len(draft.ids))

    def attempt(rows: Sequence[int]) -> Part:
        ids = draft.ids if rows is everything else gather(draft.ids, np.array(rows))
        return finish(draft._replace(ids=ids))

    return with_row_context(attempt, everything, where, column)


def _reduce_without_copying(ragged: Ragged) -> tuple[Any, ...]:
    return unchecked_ragged, (ragged.values, ragged.offsets, ragged.sides)
