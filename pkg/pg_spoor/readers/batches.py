"""Gathers the events of a format that is parsed line by line into batches of columns."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from pg_spoor.readers.arrays import TYPES
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import Batch, Event, Layout, Options, Parsed, Reader, Records
from pg_spoor.readers.source import BATCH_CHARACTERS
from pg_spoor.readers.times import RepeatedHour

EVENT_CHARACTERS = 500  # What an event takes in Python's memory besides its text.


def parsing_reader(
    layout: Layout,
    parse: Callable[[Iterable[str], Connections], Parsed],
    options: Options,
    resumable: bool = True,
) -> Reader:
    def read(lines: Iterable[str], connections: Connections) -> Records:
        repeated_hour = RepeatedHour(options.timezone) if options.timezone else None
        events: list[Event] = []
        size = 0
        for record in parse(lines, connections):
            if not isinstance(record, Event):
                yield record
                continue
            events.append(record)
            size += len(record.raw) + EVENT_CHARACTERS
            if size > BATCH_CHARACTERS:
                yield _batch(events, layout, repeated_hour)
                events, size = [], 0
        if events:
            yield _batch(events, layout, repeated_hour)

    return Reader(layout, read, resumable)


def _batch(events: list[Event], layout: Layout, repeated_hour: RepeatedHour | None) -> Batch:
    numbers, lines, times, actors, raws, extras = zip(*sorted(events), strict=True)
    if repeated_hour:
        times = tuple(time and repeated_hour.place(time) for time in times)
    values = times, actors, raws, *zip(*extras, strict=True)
    columns = {
        name: pa.array(column, TYPES[kind])
        for (name, kind), column in zip(layout.columns.items(), values, strict=True)
    }
    return Batch(np.array(numbers), np.array(lines), pa.record_batch(columns))
