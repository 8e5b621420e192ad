"""Reads a file's events into a temporary file, and keeps a digest of each."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import IO, Any

import numpy as np
import pyarrow as pa

from pg_spoor.base.errors import InputError
from pg_spoor.loader.digests import digests_of, identifying_texts, scrambled
from pg_spoor.loader.history import Events, Load, joined
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.results import LoadedFile
from pg_spoor.readers.arrays import Flags, Integers, microseconds
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import (
    ACCESS_LOG,
    HEADER_FOR_PEER,
    QUERY_LOG,
    Batch,
    Caution,
    Rejected,
)

MOST_REJECTED_LINES = 100_000
# Of a log that has grown: the first lines may hold a header, and the last a record's start.
LINES_READ_AGAIN = 100
MOST_OPEN_EVENTS = 500


@dataclass(frozen=True)
class Staged:
    """One event, with its place among the staged ones, its identifying texts and all its values."""

    place: int
    texts: list[str]
    row: dict[str, Any]


class Stage:
    """The events in the file's order, but for those of a `base`, a load that the file begins with.

    An event's place is its index in `events` and `lines`.
    """

    def __init__(
        self, file: Input, base: Load | None, compared: Sequence[str], spool: IO[bytes]
    ) -> None:
        self.file, self.base, self._spool = file, base, spool
        self.result = LoadedFile(file.path, file.format.name)
        self.connections = Connections()
        self.rejected: list[int] = []
        self.is_forwarded = False
        self.line_count = 0
        self._header_lines: list[int] = []
        self._count = 0
        # The number of each connection's last statement.
        self._last_numbers: dict[str, int] = {}
        self._read_all(compared)

    def _read_all(self, compared: Sequence[str]) -> None:
        """A reader numbers its events in the file's order, but may yield them in another."""
        parts, offsets, numbers, lines = [], [], [], []
        for batch in self._read():
            digests = digests_of(batch.rows, self.file.reader.layout, compared)
            parts.append(Events(digests, microseconds(batch.rows["ts"])))
            offsets.append(self._spool.tell())
            numbers.append(batch.numbers)
            lines.append(batch.lines)
            self._keep(batch)
        pa.default_memory_pool().release_unused()
        self.events, self.lines, in_order = joined(parts), _together(lines), _together(numbers)
        if self.file.reader.layout.name == QUERY_LOG.name:  # A statement waits for its duration.
            order = np.argsort(in_order)
            self.events, self.lines, in_order = (
                self.events[order],
                self.lines[order],
                in_order[order],
            )
        del parts, lines
        # Where each batch is in the temporary file, and the places of its rows.
        self._batches = list(zip(offsets, map(in_order.searchsorted, numbers), strict=True))
        self._last_places = in_order.searchsorted(list(self._last_numbers.values()))

    def parts(self) -> Iterator[tuple[Integers, Events]]:
        """The places and the events of each of the files that were joined to make this one.

        Rows without times recur, so they are known by their place below their header. Where there
        are times, it does not matter where one file ends.
        """
        if self.events.times.any():
            yield np.arange(len(self.events)), self.events
            return
        starts = np.unique([0, *self.lines.searchsorted(self._header_lines), len(self.events)])
        for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
            row_numbers = np.arange(1, stop - start + 1)
            digests = scrambled(self.events.digests[start:stop] ^ row_numbers.view(np.uint64))
            yield np.arange(start, stop), Events(digests, row_numbers)

    def unfinished(self) -> Integers:
        """The places of the events that later lines may add to."""
        places = np.sort(self._last_places)[-MOST_OPEN_EVENTS:]
        if self.file.source.ends_within_line and len(self.lines):
            places = np.append(places, self.lines.argmax())
        return np.unique(places)

    def batches(self, wanted: Flags) -> Iterator[tuple[Integers, pa.RecordBatch]]:
        """The places and rows of the wanted events."""
        for offset, places in self._batches:
            if (is_wanted := wanted[places]).any():
                self._spool.seek(offset)
                rows = pickle.load(self._spool)
                yield places[is_wanted], rows if is_wanted.all() else rows.filter(is_wanted)

    def each(self, places: Integers) -> list[Staged]:
        wanted = np.zeros(len(self.events), bool)
        wanted[places] = True
        found: list[Staged] = []
        for some, rows in self.batches(wanted):
            columns = identifying_texts(rows, self.file.reader.layout)
            texts = zip(*(column.fill_null("").to_pylist() for column in columns), strict=True)
            found += map(Staged, some.tolist(), map(list, texts), rows.to_pylist())
        return sorted(found, key=lambda event: event.place)

    def _keep(self, batch: Batch) -> None:
        pickle.dump(batch.rows, self._spool, pickle.HIGHEST_PROTOCOL)
        self._count += len(batch.numbers)
        if self.file.reader.layout.name == QUERY_LOG.name:
            actors = batch.rows["actor"].to_pylist()
            self._last_numbers.update(zip(actors, batch.numbers.tolist(), strict=True))

    def _read(self) -> Iterator[Batch]:
        known_until, unsettled = self._known_lines()
        skipped = self._lines_to_skip(min([known_until, *unsettled]))
        given = self.file.source.lines()
        unskipped = chain(islice(given, LINES_READ_AGAIN), islice(given, skipped, None))
        for record in self.file.reader.read(unskipped, self.connections):
            if isinstance(record, Batch):
                lines = _in_whole_file(record.lines, skipped)
                self.line_count = max(self.line_count, int(lines.max(initial=0)))
                is_unknown = (lines > known_until) | np.isin(lines, unsettled)
                yield replace(record, lines=lines).where(is_unknown)
            elif isinstance(record, Caution):
                self.result.warn(record.text)
                self.is_forwarded |= record is HEADER_FOR_PEER
            elif isinstance(record, Rejected):
                line = int(_in_whole_file(np.array(record.line), skipped))
                self._reject(record._replace(line=line), known_until)
            else:
                self._header_lines.append(record.line)
        if self.base and not self.file.begins_with(self.base.beginning):
            raise InputError("it was rotated or cut while it was being read; load it again")

    def _lines_to_skip(self, first_needed: int) -> int:
        """What a line of a query log means rests on the earlier lines, so none is skipped there."""
        if self.file.reader.layout.name != ACCESS_LOG.name:
            return 0
        return max(first_needed - 2 * LINES_READ_AGAIN, 0)

    def _known_lines(self) -> tuple[int, list[int]]:
        """The last line of the base's events, and the lines before it that must be read again."""
        if not (self.base and self.base.beginning):
            return 0, []
        beginning = self.base.beginning
        self.line_count = beginning.last_line
        unsettled = [event.line for event in self.base.open_events]
        rejected = [line for line in beginning.rejected if line <= beginning.last_line]
        if beginning.options == self.file.options_checksum:
            self.rejected += rejected
        else:
            unsettled += rejected
        return beginning.last_line, unsettled

    def _reject(self, rejected: Rejected, known_until: int) -> None:
        if rejected.line > known_until:
            self.result.reject(rejected)
        if len(self.rejected) < MOST_REJECTED_LINES:
            self.rejected.append(rejected.line)
        if self.result.rejected > max(MOST_REJECTED_LINES, 100 * self._count):
            raise InputError(
                f"nearly all of its first {rejected.line:,} lines were rejected: {rejected.reason}"
            )


def _in_whole_file(lines: Integers, skipped: int) -> Integers:
    """The reader counted the lines without those that were skipped after the first few."""
    return lines + skipped * (lines > LINES_READ_AGAIN)


def _together(parts: list[Integers]) -> Integers:
    return np.concatenate([np.zeros(0, np.int64), *parts])
