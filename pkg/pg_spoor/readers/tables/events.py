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
# This only chooses the kind of report. spoor.event_template judges each value.
STATEMENT = re.compile(
    r"(?is)\s*(?:/\*.*?\*/\s*)?"
    r"(?:select\s(?:\s*['\d]|.*[=*(,'\"`])|insert\s+into\s.*\(|(?:update|delete)\s.*="
    r"|with\s.*?\sas\s*\(|call\s+[\w.]+\(|exec(?:ute)?\s+[\w.\[\]]+\s*(?:\(|N?'|@))"
)
# A name in a header, unlike a time, an address or a sentence.
COLUMN_NAME = re.compile(r"[^\W\d]\w{0,62}")


def _places(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    """Where the time, actor and event are. A date and a time of day may be two columns."""
    places: dict[str, int] = {}
    for part, usual in USUAL_NAMES.items():
        taken = {plain_name(name) for other, name in chosen.items() if other != part}
        wanted = [plain_name(chosen[part])] if part in chosen else usual.split()
        for name in filter(None, wanted):
            # userId is user_id too, where no column has just that name.
            alike = [each for each in names if each.replace("_", "") == name.replace("_", "")]
            if free := [each for each in alike if each not in taken]:
                places[part] = names.index(name if name in free else free[0])
                break
    if "date" in names and "ts" in places and names[places["ts"]] == "time":
        places["day"] = names.index("date")
    return places


def _chosen(names: list[str], options: Options) -> dict[str, str]:
    """The columns that were named, or else that the table's earlier files had. "" is for none."""
    earlier = _earlier_columns(options).items()
    return {part: name for part, name in earlier if name in ("", *names)} | {**options.columns}


def _earlier_columns(options: Options) -> dict[str, str]:
    return {part: options.settled[part] for part in USUAL_NAMES if part in options.settled}


def _checked_places(names: list[str], options: Options) -> dict[str, int]:
    places = _places(names, _chosen(names, options))
    for part in sorted({"event", *options.columns} - places.keys()):
        # A first line that is no header holds values, which must not be repeated.
        is_header = _places(names, {}) and all(map(COLUMN_NAME.fullmatch, filter(None, names)))
        among = f"among {', '.join(filter(None, names))[:500]}" if is_header else "in its header"
        raise InputError(
            f"there is no column {options.columns.get(part, part)!r} {among}; "
            f"name the right one with --{part}"
        )
    for part in options.columns.keys() & options.settled.keys():
        earlier = options.settled[part]
        if earlier != names[places[part]] and (not earlier or earlier in names):
            raise InputError(
                f"the table's earlier rows took their {part} from {earlier or 'no column'}; "
                f"to change --{part}, empty the table with TRUNCATE or name another"
            )
    return places


def _reader(source: Source, table: Table, options: Options) -> Reader:
    places = _checked_places(table.names, options)

    def column(cell: Callable[[list[str]], str]) -> Iterator[str]:
        found = table.rows(source.lines())
        return (cell(row[1]) for row in found if not isinstance(row, Rejected))

    by_value = options.template in (None, "auto")
    template = most_events(column(itemgetter(places["event"]))) if by_value else options.template
    extras = _extra_columns(table.names, places)
    types = {name: "double precision" if name == "duration_ms" else "text" for name in extras}
    dates = Dates(lambda: column(lambda row: _time(row, places)), options)
    used = {part: table.names[places[part]] if part in places else "" for part in USUAL_NAMES}
    dates.settled |= used | _earlier_columns(options)
    cautions = [caution for part, caution in WITHOUT.items() if part not in places] + [
        Caution(f"it has no column {name}, which earlier files had, so {used[part]} is used")
        for part, name in _earlier_columns(options).items()
        if used[part] not in (name, "")
    ]
    durations = column(itemgetter(extras["duration_ms"])) if "duration_ms" in extras else ()
    number = number_reader(map(str.strip, islice(durations, SAMPLED_ROWS)))
    verbatim = template in DIALECTS
    return Reader(
        replace(EVENT_TABLE, extra_columns=types, template=str(template), by_value=by_value),
        lambda lines, _: chain(
            _read(table.rows(lines), places, extras, dates, number, verbatim), cautions
        ),
        resumable=False,
        settled=dates.settled,
    )


def most_events(events: Iterator[str]) -> str:
    """The dialect of the first events if enough of them are statements, or else "none"."""
    first = list(islice(events, SAMPLED_ROWS))
    statements = [event for event in first if STATEMENT.match(event, 0, 2000)]
    if 10 * len(statements) <= len(first):
        return "none"
    return "mysql" if any(re.search(r"`\w+`", each) for each in statements) else "postgresql"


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


def _cell(text: str) -> str | None:
    return text.replace("\xa0", " ").removesuffix("\\x00").strip() or None


def _delimited_reader(source: Source, options: Options) -> Reader:
    table = rows.delimited(source, lambda names: len(_places(names, _chosen(names, options))))
    return _reader(source, table, options)


def _has_header(head: list[str]) -> bool:
    found = (_places(each.names, {}) for each in rows.headers(head))
    return any(len(places) > 1 and "event" in places for places in found)


def looks_delimited(head: list[str]) -> bool:
    """Whether a file in no known format is most likely a table with other names."""
    for header in rows.headers(head[:1]):
        names = list(filter(None, header.names))
        if all(map(COLUMN_NAME.fullmatch, names)) and (len(names) > 1 or _places(names, {})):
            widths = rows.widths(head[1:], header.delimiter)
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
CSV = Format("csv", _has_header, _delimited_reader, NO_ROW, strict_encoding=True)
JSONL = Format(
    "jsonl",
    _is_json,
    lambda source, options: _reader(
        source,
        rows.json_lines(source, [*options.columns.values(), *_earlier_columns(options).values()]),
        options,
    ),
    NO_ROW,
    strict_encoding=True,
)
