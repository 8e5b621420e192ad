"""Reads a table of events: a time, an actor, an event, and any other columns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pg_spoor.base.errors import InputError
from pg_spoor.readers.arrays import TEXT, Flags, flags, null_if, per_distinct
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.encoded import json_object
from pg_spoor.readers.records import (
    DIALECTS,
    EVENT_TABLE,
    Batch,
    Caution,
    Format,
    Layout,
    Options,
    Reader,
    Records,
    Rejected,
)
from pg_spoor.readers.source import Source
from pg_spoor.readers.tables import columns, delimited, objects, snowplow
from pg_spoor.readers.tables.binary import Parquet, Workbook
from pg_spoor.readers.tables.columns import COLUMN_NAME, USUAL_NAMES, cleaned, parts_found
from pg_spoor.readers.tables.dates import MISSING, Dates
from pg_spoor.readers.tables.numbers import number_reader
from pg_spoor.readers.tables.rows import Cells, Table
from pg_spoor.readers.times import RepeatedHour

WITHOUT = {
    "ts": Caution("it has no column of times, so rows count in their order; name one with --ts"),
    "actor": Caution("it has no column of actors, so it is one stream; name one with --actor"),
}
REASONS = {
    "ts": "the time is in no known format; see --time-format",
    "event": "the event is empty",
}
NOT_NUMBERS = Caution("some of duration_ms are not plain numbers, and are left empty")
# A column that fails in more rows than this, and in this share of them, may be the wrong one.
FEW_ROWS, LARGE_SHARE = 25, 0.2
LONGEST_TIME_OF_DAY = 16


class EventReader:
    def __init__(self, source: Source, table: Table, options: Options) -> None:
        self._source, self._options = source, options
        self._table = objects.with_nested(table, source, columns.wanted_names(options))
        self._choice = columns.find(self._table.names, options, self._table.keys)
        columns.check(self._choice, options)
        self._extras = self._choice.extras
        used = {part: " ".join(self._choice.used(part)) for part in USUAL_NAMES}
        if not columns.earlier_columns(options):
            used[columns.BY_USUAL_NAMES] = " ".join(sorted(used.keys() - options.columns.keys()))
        # What earlier files have settled stands. The choices about times are added as they arise.
        self._dates = Dates(self._all_times, replace(options, settled={**used, **options.settled}))
        self._number = number_reader(self._first_durations())

    def reader(self) -> Reader:
        return Reader(
            self._layout(),
            self._read,
            resumable=False,
            settled=self._dates.settled,
            is_export=bool(self._choice.places["ts"]),
            columns_used={part: self._choice.used(part) for part in USUAL_NAMES},
        )

    def _layout(self) -> Layout:
        kept = {place: name for name, place in self._extras.items()}
        visitors = self._choice.visitors
        users = [place for place in self._choice.places["actor"] if place not in visitors]
        return replace(
            EVENT_TABLE,
            extra_columns={
                name: "double precision" if name == "duration_ms" else "text"
                for name in self._extras
            },
            template=self._options.template or "auto",
            users=[kept[place] for place in users if place in kept],
            visitors=[kept[place] for place in visitors if place in kept],
        )

    def _read(self, lines: Iterable[str], _: Connections) -> Records:
        repeated_hour = RepeatedHour(self._options.timezone)
        failures: Counter[str] = Counter()
        rows_read = events_read = 0
        for cells in self._table.read(lines):
            if not isinstance(cells, Cells):
                yield cells
                continue
            rows, failed = self._rows(cells, repeated_hour)
            failures.update({part: int(where.sum()) for part, where in failed.items()})
            is_event = ~(failed["ts"] | failed["event"])
            for row in np.flatnonzero(~is_event).tolist():
                yield Rejected(
                    int(cells.lines[row]), REASONS["ts" if failed["ts"][row] else "event"]
                )
            yield Batch(events_read + np.cumsum(is_event), cells.lines, rows).where(is_event)
            rows_read, events_read = rows_read + len(rows), events_read + int(is_event.sum())
        yield from self._cautions(failures, rows_read)

    def _rows(
        self, cells: Cells, repeated_hour: RepeatedHour
    ) -> tuple[pa.RecordBatch, dict[str, Flags]]:
        """The table's columns, and the rows in which each of some of them cannot be read."""
        clean = list(map(cleaned, cells.columns))
        time_texts = self._time_texts(clean)
        times = self._dates.read_column(time_texts, repeated_hour)
        given = cells.columns if self._options.template in DIALECTS else clean
        events = columns.first_event([given[place] for place in self._choice.places["event"]])
        actors = self._actors(clean)
        extras = {name: clean[place] for name, place in self._extras.items()}
        failed = {
            "ts": pc.and_(times.is_null(), time_texts.is_valid()),
            "event": pc.equal(events, "").fill_null(True),
            "actor": actors.is_null(),
        }
        if "duration_ms" in extras:
            texts = null_if(extras["duration_ms"], *MISSING)
            extras["duration_ms"] = per_distinct(texts, self._number, pa.float64())
            failed["duration_ms"] = pc.and_(extras["duration_ms"].is_null(), texts.is_valid())
        rows = pa.record_batch({"ts": times, "actor": actors, "raw": events, **extras})
        return rows, {part: flags(where) for part, where in failed.items()}

    def _actors(self, clean: list[pa.Array]) -> pa.Array:
        places, visitors = self._choice.places["actor"], self._choice.visitors
        if not places:
            return pa.repeat("all", len(clean[0]))
        users = [clean[place] for place in places if place not in visitors]
        anonymous = [clean[place] for place in visitors]
        has_users = users or columns.had_users(self._options)
        return columns.first_id(users, anonymous) if has_users else columns.first_id(anonymous, [])

    def _time_texts(self, clean: list[pa.Array]) -> pa.Array:
        texts = [null_if(clean[place], *MISSING) for place in self._choice.places["ts"]]
        if texts and self._choice.day is not None:
            dated = pc.binary_join_element_wise(clean[self._choice.day], texts[0], " ")
            is_whole = pc.greater(pc.binary_length(texts[0]), LONGEST_TIME_OF_DAY)
            texts[0] = pc.if_else(is_whole, texts[0], pc.coalesce(dated, texts[0]))
        return pc.coalesce(*texts) if texts else pa.nulls(len(clean[0]), TEXT)

    def _all_times(self) -> Iterator[pa.Array]:
        for cells in self._table.cells(self._source.lines()):
            yield self._time_texts(list(map(cleaned, cells.columns))).drop_null()

    def _first_durations(self) -> Iterator[str]:
        if (place := self._extras.get("duration_ms")) is not None:
            for cells in self._table.cells(self._source.head):
                yield from cleaned(cells.columns[place]).drop_null().to_pylist()

    def _cautions(self, failures: Counter[str], rows: int) -> Iterator[Caution]:
        earlier = columns.earlier_columns(self._options)
        usual = columns.find(self._table.names, Options(columns=self._options.columns))
        if isinstance(self._source, Workbook) and self._source.other_sheets:
            names = ", ".join(self._source.other_sheets)
            yield Caution(f"only one sheet is read, and these are left out: {names}")
        for part in USUAL_NAMES:
            used, failed = " or ".join(self._choice.used(part)), failures[part]
            lack = f"{failed:,} of its {rows:,} rows have no usable {part} in {used}"
            is_open = part not in self._options.columns and part not in earlier
            if is_open and failed > max(FEW_ROWS, LARGE_SHARE * rows):
                formats = ", or their format with --time-format" if part == "ts" else ""
                raise InputError(
                    f"{lack}; name a better column with --{part}{formats}; "
                    "or name that same column, to load the other rows"
                )
            unused = [name for name in usual.used(part) if name not in self._choice.used(part)]
            if unused and part in earlier and (failed or not used):
                yield Caution(
                    f"the table's earlier rows did not take their {part} from {unused[0]}; "
                    "to use that column, empty the table with TRUNCATE and load all files again"
                )
            elif not used:
                yield WITHOUT[part]
            if used and part == "actor" and failed:
                yield Caution(f"{lack}, and so belong to no session")
            if earlier.get(part) and used and not {*earlier[part]} & {*self._choice.used(part)}:
                missing = f"it has no column {earlier[part][0]}, which earlier files had"
                yield Caution(f"{missing}, so {used} is used")
        if failures["duration_ms"]:
            yield NOT_NUMBERS


def _delimited_reader(source: Source, options: Options) -> Reader:
    if snowplow.fits(source.head):
        return EventReader(source, snowplow.TABLE, options).reader()
    table = delimited.table(source, lambda names: len(parts_found(names, options)))
    return EventReader(source, table, options).reader()


def _json_reader(source: Source, options: Options) -> Reader:
    return EventReader(source, objects.table(source), options).reader()


def _parquet_reader(source: Source, options: Options) -> Reader:
    if not isinstance(source, Parquet):
        raise InputError("it is not Parquet")
    return EventReader(source, source.table(), options).reader()


def _is_event_table(head: list[str]) -> bool:
    found = (parts_found(each.names) for each in delimited.headers(head) if len(each.names) > 1)
    return snowplow.fits(head) or any(len(parts) > 1 and "event" in parts for parts in found)


def holds_properties(head: list[str]) -> bool:
    """Beside its events, Umami exports tables that repeat them once for each property."""
    return any({"website_id", "data_key"} <= {*each.names} for each in delimited.headers(head[:1]))


def looks_delimited(head: list[str]) -> bool:
    """Whether a file in no known format is most likely a table with other names."""
    for header in delimited.headers(head[:1]):
        names = list(filter(None, header.names))
        if all(map(COLUMN_NAME.fullmatch, names)) and (len(names) > 1 or parts_found(names)):
            widths = delimited.widths(head[1:], header.delimiter)
            if 2 * widths.count(len(header.names)) >= len(widths):
                return True
    return False


def _is_json(head: list[str]) -> bool:
    return any(
        json_object(line)
        for line in [line for line in head if line.strip()][:3]
        if line.lstrip()[:1] == "{"
    )


NO_ROW = "it has no usable row below its header"
CSV = Format("csv", _is_event_table, _delimited_reader, NO_ROW, strict_encoding=True)
JSONL = Format("jsonl", _is_json, _json_reader, NO_ROW, strict_encoding=True)
PARQUET = Format("parquet", lambda _: 0, _parquet_reader, "it has no usable row")
