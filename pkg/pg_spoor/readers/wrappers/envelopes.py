"""Wrappers that hold each line in a JSON object or in a row of CSV."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile, takewhile
from typing import Any

from pg_spoor.readers.encoded import JsonObject, csv_rows, json_object, json_text
from pg_spoor.readers.postgres.prefix import split
from pg_spoor.readers.source import Record, Source
from pg_spoor.readers.tables.delimited import Header, headers
from pg_spoor.readers.wrappers.entries import Entry, Wrapper, most_fit

# Keys are in lower case, and dots lead into nested objects. The best comes first.
TEXT_KEYS = (
    *("log", "textpayload", "jsonpayload", "properties.message", "properties.log", "@message"),
    *("message", "resultdescription", "log_s"),
)
TIME_KEYS = (
    *("timestamp", "@timestamp", "time", "timegenerated", "timegenerated_utc"),
    "__realtime_timestamp",
)
STREAM_KEYS = (
    *("resource.labels.database_id", "resource.labels.pod_name", "kubernetes.pod_name"),
    *("resourceid", "logicalservername", "logname", "category", "stream", "syslog_identifier"),
    *("logstreamname", "@logstream", "logstream"),
)
# With these an object is PostgreSQL's own message, or a user's event.
OWN_KEYS = ("error_severity", "event", "event_name", "event_type", "action", "activity")
LIST_KEYS = '"(?:events|logEvents|[Rr]ecords|entries)"'
ENVELOPE = re.compile(rf"\s*\{{(?![^{{]*\"event\")[^{{]{{0,2000}}?{LIST_KEYS}\s*:\s*\[\s*\{{")
# The start of an array of objects, or of an object that is spread over lines.
DOCUMENT = re.compile(r'\s*(?:\[\s*\{|\{[ \t]*\n\s*")')
LOG_LINE = re.compile(r"\d:\d\d:\d\d.*(?::  |\t|\] |,LOG,)|^\s*\{")
DAMAGED = "(damaged)"  # It takes the place of a record that cannot be read, and no format takes it.
JSON_MARK = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|([{}])')


def _flat(record: JsonObject, prefix: str = "") -> JsonObject:
    flat = {prefix + key.lower(): value for key, value in record.items()}
    for key in ("properties", "resource", "resource.labels", "kubernetes"):
        if isinstance(inner := flat.get(key), dict):
            flat |= _flat(inner, f"{key}.")
    return flat


def _first(record: JsonObject, *keys: str) -> Any:
    return next((record[key] for key in keys if record.get(key) is not None), None)


def _entry(number: int, given: JsonObject) -> Entry | None:
    record = _flat(given)
    held, time = _first(record, *TEXT_KEYS), json_text(_first(record, *TIME_KEYS)) or None
    if held is None or any(key in record for key in OWN_KEYS):
        return None
    if isinstance(held, dict):
        held = held["message"] if held.keys() == {"message"} else json.dumps(held)
    text = json_text(held)
    partial = given.keys() - {"attrs"} == {"log", "stream", "time"} and not text.endswith("\n")
    stream = " ".join(json_text(record[key]) for key in STREAM_KEYS if key in record)
    text = text if partial else text.removesuffix("\n").removesuffix("\r")
    return Entry(number, _with_prefix(text, record, time), stream, time, partial)


def _with_prefix(text: str, record: JsonObject, time: str | None) -> str:
    """Azure keeps a PostgreSQL message's detail in a field, and may do so with its prefix too."""

    def field(name: str) -> str:
        return json_text(_first(record, f"properties.{name}", name, f"{name}_s", f"{name}_d"))

    if not (severity := field("errorlevel").upper()):
        return text
    if parts := split(text.partition("\n")[0]):
        prefix, first = parts[0], text
    else:
        stamp = json_text(record.get("properties.timestamp", time))
        prefix = f"{stamp} [{field('processid').split('.')[0]}] "
        first = f"{prefix}{severity}:  " + text.replace("\n", "\n\t")
    further = (
        f"{prefix}{name.upper()}:  " + field(name).replace("\n", "\n\t")
        for name in ("detail", "statement")
        if field(name) and f"{name.upper()}:  " not in text
    )
    return "\n".join([first, *further])


def _objects(lines: Iterable[str], _: Source) -> Iterator[Entry]:
    """A line that is no such object stays as it is, for the format to read or reject."""
    stream = ""
    for number, line in enumerate(lines, start=1):
        if entry := _entry(number, record := json_object(line) or {}):
            stream = entry.stream
        is_damaged = not record and line.startswith("{")
        yield entry or Entry(number, DAMAGED if is_damaged else line, "" if record else stream)


def _is_object(line: str) -> bool:
    return line[:1] == "{" and bool(_entry(0, json_object(line) or {}))


def _header(head: list[str]) -> Header | None:
    """A title may stand above it, but no line of a log."""
    for header in headers(list(takewhile(lambda line: not LOG_LINE.search(line), head[:10]))):
        names = {*header.names}
        if names & {*TEXT_KEYS} and names & {*TIME_KEYS}:
            return header
    return None


def _rows(lines: Iterable[str], source: Source) -> Iterator[Entry]:
    header_line, delimiter, names = _header(source.head) or Header(0, ",", [])
    stream = ""
    for numbers, row in csv_rows(source, lines, delimiter, trim=False):
        if numbers.start <= header_line or (row is not None and not "".join(row).strip()):
            continue
        fields = zip(names, row, strict=True) if row and len(row) == len(names) else ()
        if entry := _entry(numbers.start, {name: cell for name, cell in fields if cell}):
            stream = entry.stream
            yield entry
        elif not fields:
            yield Entry(numbers.start, DAMAGED, stream)


def _start(head: list[str]) -> str:
    lines = dropwhile(lambda line: line.startswith(("```", "//", "# ")), head[:20])
    return "\n".join(line[:3000] for line in lines)


def _elements(lines: Iterable[str], source: Source) -> Iterator[Entry]:
    """Each object of a JSON document as one line. No string of JSON spans lines."""
    top = 1 if ENVELOPE.match(_start(source.head)) else 0
    depth, record = 0, None
    for number, line in enumerate(lines, start=1):
        start = 0
        for mark in JSON_MARK.finditer(line):
            if mark[1] == "{":
                if depth == top:
                    record, start = Record(source, number, ""), mark.start()
                depth += 1
            elif mark[1] and (depth := max(depth - 1, 0)) == top and record:
                record.add(line[start : mark.end()])
                yield Entry(record.line, str(record))
                record = None
        if record:
            record.add(line[start:].strip() + " ")
    if record:
        yield Entry(record.line, str(record))


ENVELOPES = (
    Wrapper(
        "json-document",
        lambda head: bool(DOCUMENT.match(_start(head)) or ENVELOPE.match(_start(head))),
        _elements,
        resumable=False,
    ),
    Wrapper("json-export", lambda head: most_fit(head, _is_object), _objects),
    Wrapper("csv-export", lambda head: bool(_header(head)), _rows),
)
