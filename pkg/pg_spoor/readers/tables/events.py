"""Reads a table of events: a time, an actor, an event, and any other columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from operator import itemgetter

from pg_spoor.base.errors import InputError
from pg_spoor.readers.encoded import json_object
from pg_spoor.readers.records import (
    DIALECTS,
    EVENT_TABLE,
    Caution,
    Event,
    Format,
    Options,
    Reader,
    Records,
    Rejected,
)
from pg_spoor.readers.source import Source
from pg_spoor.readers.tables import rows
from pg_spoor.readers.tables.dates import MISSING, Dates
from pg_spoor.readers.tables.numbers import number_reader
from pg_spoor.readers.tables.rows import Table, plain_name

USUAL_NAMES = {
    "ts": "ts timestamp time_timestamp datetime event_time event_timestamp occurred_at created_at "
    "time date",
    "actor": "actor user user_id username visitor visitor_id client client_id customer "
    "customer_id distinct_id user_pseudo_id",
    "event": "event event_name event_type action activity concept_name page path url query",
}
WITHOUT = {
    "ts": Caution("it has no column of times, so rows count in their order; name one with --ts"),
    "actor": Caution("it has no column of actors, so it is one stream; name one with --actor"),
}
OWN_COLUMNS = {"id", "ts", "actor", "event", "raw"}
SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
SAMPLED_ROWS = 1000
NO_ACTOR = ("NULL", "\\N")
URL = re.compile(r"(?:https?:/|[\w.-]+\.[a-z]{2,})?/")
VALUE_IN_URL = re.compile(r"[?#;][^=]{1,100}=|(?:@|%40)[a-z][\w-]*\.[a-z]|\d[0-9A-Za-z]{20}")
STATEMENT = re.compile(
    r"(?is)\s*(?:/\*.*?\*/\s*)?"
    r"(?:select\s(?:\s*['\d]|.*[=*(,'\"`])|insert\s+into\s.*\(|(?:update|delete)\s.*="
    r"|with\s.*?\sas\s*\(|call\s+[\w.]+\(|exec(?:ute)?\s+[\w.\[\]]+\s*(?:\(|N?'|@))"
)


def _places(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """Where the time, actor and event are. A date and a time of day may be two columns."""
    places: dict[str, int] = {}
    for part, usual in USUAL_NAMES.items():
        taken = {plain_name(name) for other, name in chosen.items() if other != part}
        wanted = [plain_name(chosen[part])] if part in chosen else usual.split()
        for name in wanted:
            # userId is user_id too, where no column has just that name.
            alike = [each for each in names if each.replace("_", "") == name.replace("_", "")]
            if free := [each for each in alike if each not in taken]:
                places[part] = names.index(name if name in free else free[0])
                break
    if "ts" not in chosen and "date" in names and names[places.get("ts", 0)] == "time":
        places["day"] = names.index("date")
    return places


def _reader(source: Source, table: Table, options: Options) -> Reader:
    places = _places(table.names, options.columns)
    for part in sorted({"event", *options.columns} - places.keys()):
        raise InputError(
            f"there is no column {options.columns.get(part, part)!r} among "
            f"{', '.join(filter(None, table.names))[:500]}; name the right one with --{part}"
        )

    def column(cell: Callable[[list[str]], str]) -> Iterator[str]:
        found = table.rows(source.lines())
        return (cell(row[1]) for row in found if not isinstance(row, Rejected))

    template = options.template or _template(column(itemgetter(places["event"])), options)
    extras = _extra_columns(table.names, places)
    types = {name: "double precision" if name == "duration_ms" else "text" for name in extras}
    dates = Dates(lambda: column(lambda row: _time(row, places)), options)
    durations = column(itemgetter(extras["duration_ms"])) if "duration_ms" in extras else ()
    number = number_reader(map(str.strip, islice(durations, SAMPLED_ROWS)))
    verbatim = template in DIALECTS
    return Reader(
        replace(EVENT_TABLE, extra_columns=types, template=template),
        lambda lines, _: _read(table.rows(lines), places, extras, dates, number, verbatim),
    )


def _template(events: Iterator[str], options: Options) -> str:
    """Statements and URLs get templates unasked, since their values must not reach a report."""
    first = list(islice(events, SAMPLED_ROWS))
    statements = [event for event in first if STATEMENT.match(event, 0, 2000)]
    if 10 * len(statements) > len(first):
        return "mysql" if any(re.search(r"`\w+`", each) for each in statements) else "postgresql"
    urls = filter(URL.match, chain(first, events)) if any(map(URL.match, first)) else ()
    return "path" if options.path_rules or any(map(VALUE_IN_URL.search, urls)) else "none"


def _extra_columns(names: list[str], places: Mapping[str, int]) -> dict[str, int]:
    extras: dict[str, int] = {}
    for place, name in enumerate(names):
        if name and place not in places.values():
            name = name.encode()[:52].decode(errors="ignore")  # A name has 63 bytes at most.
            name = f"source_{name}" if name in OWN_COLUMNS | SYSTEM_COLUMNS else name
            extras[f"{name}_{place + 1}" if name in extras else name] = place
    return extras


def _time(row: list[str], places: Mapping[str, int]) -> str:
    time = row[places["ts"]] if "ts" in places else ""
    return f"{row[places['day']]} {time}" if "day" in places and len(time) < 17 else time


def _read(
    table: Iterable[tuple[int, list[str]] | Rejected],
    places: Mapping[str, int],
    extras: Mapping[str, int],
    dates: Dates,
    number: Callable[[str], float | None],
    verbatim: bool,
) -> Records:
    count = 0
    for found in table:
        if isinstance(found, Rejected):
            yield found
            continue
        line, row = found
        event = row[places["event"]] if verbatim else _cell(row[places["event"]])
        try:
            ts = dates.read(_time(row, places))
        except ValueError:
            yield Rejected(line, "the time is in no known spelling; see --time-format")
            continue
        if not event:
            yield Rejected(line, "the event is empty")
            continue
        others: dict[str, object] = {name: _cell(row[place]) for name, place in extras.items()}
        if duration := others.get("duration_ms"):
            others["duration_ms"] = number(str(duration))
            if others["duration_ms"] is None and duration not in MISSING:
                yield Caution("some of duration_ms are not plain numbers, and are left empty")
        count += 1
        actor = _cell(row[places["actor"]]) if "actor" in places else "all"
        yield Event(
            count, line, ts, None if actor in NO_ACTOR else actor, event, (*others.values(),)
        )
    yield from (caution for part, caution in WITHOUT.items() if part not in places)


def _cell(text: str) -> str | None:
    return text.replace("\xa0", " ").strip() or None


def _delimited_reader(source: Source, options: Options) -> Reader:
    table = rows.delimited(source, lambda names: len(_places(names, options.columns)))
    return _reader(source, table, options)


def _has_header(head: list[str]) -> bool:
    found = (_places(each.names, {}) for each in rows.headers(head))
    return any(len(places) > 1 and "event" in places for places in found)


def looks_delimited(head: list[str]) -> bool:
    """Whether a file in no known format is most likely a table with other names."""
    return any(len(each.names) > 1 or _places(each.names, {}) for each in rows.headers(head[:1]))


def _is_json(head: list[str]) -> bool:
    return any(
        json_object(line)
        for line in [line for line in head if line.strip()][:3]
        if line.lstrip()[:1] == "{"
    )


NO_ROW = "it has no usable row below its header"
CSV = Format("csv", _has_header, _delimited_reader, NO_ROW, strict_encoding=True)
JSONL = Format(
    "jsonl",
    _is_json,
    lambda source, options: _reader(source, rows.json_lines(source), options),
    NO_ROW,
    strict_encoding=True,
)
