"""Holds a file's events in a temporary file, and a digest of each in memory."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from pg_spoor.loader.digests import digests_of, identifying_texts, scrambled
from pg_spoor.loader.history import Events, Load, joined
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.scanning import Scan
from pg_spoor.readers.arrays import Flags, Integers, microseconds
from pg_spoor.readers.records import QUERY_LOG, Batch

MOST_OPEN_EVENTS = 500


@dataclass(frozen=True)
class Staged:
    """One event, with its place among the staged ones, its identifying texts and all its values."""

    place: int
    texts: list[str]
    row: dict[str, Any]


class Part(NamedTuple):
    """Some of the staged events, with the place of each."""

    places: Integers
    events: Events

    def where(self, wanted: Flags) -> "Part":
        return self if wanted.all() else Part(self.places[wanted], self.events[wanted])


class Stage:
    """The events in the file's order, but for those of a `base`, a load that the file begins with.

    An event's place is its index in `events` and `lines`.
    """

    def __init__(
        self, file: Input, base: Load | None, compared: Sequence[str], spool: IO[bytes]
    ) -> None:
        self.file, self.base, self._spool = file, base, spool
        self.scan = Scan(file, base)
        # The number of each connection's last statement.
        self._last_numbers: dict[str, int] = {}
        self._read_all(compared)

    def _read_all(self, compared: Sequence[str]) -> None:
        """A reader numbers its events in the file's order, but may yield them in another."""
        parts, offsets, numbers, lines = [], [], [], []
        for batch in self.scan.batches():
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
            self.events, self.lines = self.events[order], self.lines[order]
            in_order = in_order[order]
        del parts, lines
        # Where each batch is in the temporary file, and the places of its rows.
        self._batches = list(zip(offsets, map(in_order.searchsorted, numbers), strict=True))
        self._last_places = in_order.searchsorted(list(self._last_numbers.values()))

    def parts(self) -> Iterator[Part]:
        """One for each of the files that were joined to make this one.

        Rows without times recur, so they are known by their place below their header. Where there
        are times, it does not matter where one file ends.
        """
        if self.events.times.any():
            yield Part(np.arange(len(self.events)), self.events)
            return
        below_headers = self.lines.searchsorted(self.scan.header_lines)
        starts = np.unique([0, *below_headers, len(self.events)])
        for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
            row_numbers = np.arange(1, stop - start + 1)
            digests = scrambled(self.events.digests[start:stop] ^ row_numbers.view(np.uint64))
            yield Part(np.arange(start, stop), Events(digests, row_numbers))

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

    def flagged(self, places: Integers) -> Flags:
        """For each event, whether it is at one of these places."""
        flags = np.zeros(len(self.events), bool)
        flags[places] = True
        return flags

    def each(self, places: Integers) -> list[Staged]:
        found: list[Staged] = []
        for some, rows in self.batches(self.flagged(places)):
            columns = identifying_texts(rows, self.file.reader.layout)
            texts = zip(*(column.fill_null("").to_pylist() for column in columns), strict=True)
            found += map(Staged, some.tolist(), map(list, texts), rows.to_pylist())
        return sorted(found, key=lambda event: event.place)

    def _keep(self, batch: Batch) -> None:
        pickle.dump(batch.rows, self._spool, pickle.HIGHEST_PROTOCOL)
        if self.file.reader.layout.name == QUERY_LOG.name:
            actors = batch.rows["actor"].to_pylist()
            self._last_numbers.update(zip(actors, batch.numbers.tolist(), strict=True))


def _together(parts: list[Integers]) -> Integers:
    return np.concatenate([np.zeros(0, np.int64), *parts])
