"""Reads a table of events: a time, an actor, an event, and any other columns."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from pg_spoor.errors import InputError
from pg_spoor.readers.encoded import json_object
from pg_spoor.readers.records import (
    DIALECTS,
    EVENT_TABLE,
    Caution,
    Format,
    Options,
    Reader,
    Records,
    Rejected,
)
from pg_spoor.readers.source import Source
from pg_spoor.readers.tables import rows
from pg_spoor.readers.tables.dates import MISSING, Dates
from pg_spoor.readers.tables.rows import Table, plain_name

USUAL_NAMES = {
    "ts": "ts timestamp time_timestamp datetime date_time event_time created_at time date",
    "actor": "actor user user_id userid username visitor visitor_id client client_id customer",
    "event": "event event_name event_type action activity concept_name page path url query",
}
WITHOUT = {
    "ts": Caution("it has no column of times, so rows count in their order; name one with --ts"),
    "actor": Caution("it has no column of actors, so it is one stream; name one with --actor"),
}
OWN_COLUMNS = {"id", "ts", "actor", "event", "raw"}
SYSTEM_COLUMNS = {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}
DURATION = re.compile(r"(?:\d{1,15}\.?|\.\d)\d{0,20}(?:[eE][-+]?\d\d?)?")
URL_WITH_VALUES = re.compile(r"(?:https?:/)?/[^\s?]*+\?\w++=")
STATEMENT = re.compile(
    r"(?is)\s*(?:/\*.*?\*/\s*)?"
    r"(?:select\s(?:\s*['\d]|.*[=*(,'\"`])|insert\s+into\s.*\(|(?:update|delete)\s.*=)"
)


def _places(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """Where the time, actor and event are. A date and a time of day may be two columns."""
    places: dict[str, int] = {}
    for part, usual in USUAL_NAMES.items():
        taken = {plain_name(name) for other, name in chosen.items() if other != part}
        wanted = [plain_name(chosen[part])] if part in chosen else usual.split()
        if name := next((each for each in wanted if each in names and each not in taken), None):
            places[part] = names.index(name)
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

    def sample(lines: Iterable[str]) -> Iterator[list[str]]:
        return (row[1] for row in table.rows(lines) if not isinstance(row, Rejected))

    first_events = [row[places["event"]] for row in itertools.islice(sample(source.lines()), 1000)]
    template = options.template or _template(first_events, options)
    extras = _extra_columns(table.names, places)
    types = {name: "double precision" if name == "duration_ms" else "text" for name in extras}
    dates = Dates(lambda: (_time(row, places) for row in sample(source.lines())), options)
    return Reader(
        replace(EVENT_TABLE, extra_columns=types, template=template),
        lambda lines, _: _read(table.rows(lines), places, extras, dates, template in DIALECTS),
    )


def _template(events: list[str], options: Options) -> str:
    """Statements and URLs get templates unasked, since their values must not reach a report."""
    statements = [event for event in events if STATEMENT.match(event, 0, 2000)]
    if 10 * len(statements) > len(events):
        return "mysql" if any(re.search(r"`\w+`", each) for each in statements) else "postgresql"
    return "path" if options.path_rules or any(map(URL_WITH_VALUES.match, events)) else "none"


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
            others["duration_ms"] = number = _duration(str(duration))
            if number is None and duration not in MISSING:
                yield Caution("some of duration_ms are not plain numbers, and are left empty")
        count += 1
        actor = _cell(row[places["actor"]]) if "actor" in places else "all"
        yield count, line, ts, actor, event, *others.values()
    yield from (caution for part, caution in WITHOUT.items() if part not in places)


def _cell(text: str) -> str | None:
    return text.replace("\xa0", " ").strip() or None


def _duration(text: str) -> float | None:
    """1,5 and 1,200.5 have one meaning each, but 1,200 has two."""
    if "." in text and "," not in text.partition(".")[2]:
        text = text.replace(",", "")
    elif not re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        text = text.replace(".", "").replace(",", ".")
    return float(text) if DURATION.fullmatch(text) else None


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
