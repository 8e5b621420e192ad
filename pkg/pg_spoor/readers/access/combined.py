"""Reads the common and combined formats, with a virtual host before or further fields after.

Most large logs are of this kind, so it is parsed in whole columns, on several cores.
"""

import re
from collections.abc import Iterable
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pg_spoor.readers.access.origins import Origins
from pg_spoor.readers.access.requests import request_time, split_request
from pg_spoor.readers.arrays import (
    TEXT,
    TIME,
    flags,
    in_threads,
    null_if,
    null_where,
    per_distinct,
    replaced,
)
from pg_spoor.readers.records import (
    ACCESS_LOG,
    HEADER_FOR_PEER,
    Batch,
    Format,
    Options,
    Reader,
    Records,
    Rejected,
)
from pg_spoor.readers.source import Source, in_chunks
from pg_spoor.readers.time_columns import Hours, read_times, whole_hours
from pg_spoor.readers.times import BAD_TIME, RepeatedHour

ESCAPED = r'[^"\\]*(?:\\.[^"\\]*)*'
COMMON = (
    rf'(?s)^(?P<start>\S.*? )\[(?P<time>[^\]]{{10}}[^\]]*)\] "(?P<request>{ESCAPED})" '
    r"(?P<status>\d{3}|-) (?P<bytes>\d+|-)"
)
# After the common format come the referrer and the agent, or other fields, or nothing.
LINE = (
    rf'{COMMON}(?: "(?P<referrer>{ESCAPED})" "(?P<agent>{ESCAPED})"(?P<tail>.*)'
    r'|"?|(?P<other> (?:[^"].*|"[^"]*"|)))$'
)
# With no escapes and no stray brackets, the fields are what lies between the quotation marks.
UNESCAPED = r'^[^\s"\[][^"\[]* \[[^"\[\]]{10,}\] "[^"\\]*" (\d{3}|-) (\d+|-) "[^"\\]*" "[^"\\]*"'
BEGINNING = re.compile(COMMON, re.ASCII)
LONGEST_BEGINNING = 10_000
# After the user agent: nginx's $request_time, bare or with its usual names, or Traefik's "12ms".
DURATION = r' (?:rt=|request_time=)?"?(?:(?P<s>\d{1,6}\.\d{3})|(?P<ms>\d{1,9})ms)"?(?: |$)'
# nginx's $msec, which is the time of the line with its milliseconds.
EXACT_TIME = r' (?:\w+=)?"?(?P<seconds>\d{10}\.\d{3})"?(?: |$)'
USUAL_REQUEST = r"^(?P<method>[A-Z]+) (?P<path>/[^ ]*) HTTP/[\d.]+$"
MAY_HOLD_ADDRESS = r"\d\.\d+\.\d|:[^ ]*:"
REQUEST = pa.struct({"method": TEXT, "path": TEXT})
ORIGIN = pa.struct({"host": TEXT, "ip": TEXT, "forwarded": pa.bool_()})

Columns = dict[str, pa.Array]


def _reader(source: Source, options: Options) -> Reader:
    sample = _fields(source.head)
    starts, tails = (sample[name].drop_null().to_pylist() for name in ("start", "tail"))
    origins = Origins(list(zip(starts, tails, strict=True)), options)
    return Reader(ACCESS_LOG, lambda lines, _: _read(lines, origins, options))


def _fields(lines: list[str]) -> Columns:
    """The parts of each line, which are null where it does not match."""
    raws = pa.array(lines, TEXT)
    is_plain = pc.match_substring_regex(raws, UNESCAPED)
    fields = _split(null_where(pc.invert(is_plain), raws))
    if is_plain.false_count:
        others = _extracted(null_where(is_plain, raws))
        fields = {name: pc.coalesce(fields[name], others[name]) for name in fields}
    return fields | {"raw": raws}


def _extracted(raws: pa.Array) -> Columns:
    parts = pc.extract_regex(raws, LINE)
    fields = dict(zip(parts.type.names, parts.flatten(), strict=True))
    other = fields.pop("other")
    return fields | {"tail": pc.binary_join_element_wise(fields["tail"], other, "")}


def _split(raws: pa.Array) -> Columns:
    """As `_extracted` for UNESCAPED lines, and several times as fast."""
    before, request, numbers, referrer, _, agent, tail = _pieces(raws, '"', 7)
    start, time = _pieces(before, "[", 2)
    _, status, size, _ = _pieces(numbers, " ", 4)
    return {
        "start": start,
        "time": pc.utf8_slice_codeunits(time, 0, -len("] ")),
        "request": request,
        "status": status,
        "bytes": size,
        "referrer": referrer,
        "agent": agent,
        "tail": tail,
    }


def _pieces(texts: pa.Array, separator: str, count: int) -> list[pa.Array]:
    lists = pc.split_pattern(texts, separator, max_splits=count - 1)
    firsts = null_where(texts.is_null(), lists.offsets[:-1])
    return [lists.values.take(pc.add(firsts, place)) for place in range(count)]


def _read(lines: Iterable[str], origins: Origins, options: Options) -> Records:
    origin = lru_cache(maxsize=1 << 16)(lambda text: origins.find(*text.split("\0")))
    parse_time = partial(request_time, zone=options.timezone)
    repeated_hour = RepeatedHour(options.timezone)
    lines_read = events_read = 0

    def parse(chunk: list[str]) -> tuple[Columns, Columns, Hours]:
        fields = _fields(chunk)
        # Only a tail with an address in it bears on the client, and others seldom repeat.
        has_address = pc.match_substring_regex(fields["tail"], MAY_HOLD_ADDRESS)
        tails = pc.if_else(has_address, fields["tail"], "")
        around = pc.binary_join_element_wise(fields["start"], tails, "\0")
        columns = _columns(fields, per_distinct(around, origin, ORIGIN))
        return fields, columns, whole_hours(fields["time"])

    for fields, columns, hours in in_threads(parse, in_chunks(lines)):
        times = read_times(hours, parse_time, repeated_hour)
        places = lines_read + 1 + np.arange(len(times))
        is_event = flags(times.is_valid())
        for row in np.flatnonzero(~is_event).tolist():
            if fields["time"][row].is_valid:
                yield Rejected(int(places[row]), BAD_TIME)
            elif fields["raw"][row].as_py().strip():
                yield Rejected(int(places[row]), "not a whole line of an access log")
        columns |= _timing(times, fields["tail"])
        rows = pa.record_batch({name: columns[name] for name in ACCESS_LOG.columns})
        yield Batch(events_read + np.cumsum(is_event), places, rows).where(is_event)
        lines_read, events_read = lines_read + len(places), events_read + int(is_event.sum())
    if origins.was_misled:
        yield HEADER_FOR_PEER


def _columns(fields: Columns, origins: pa.StructArray) -> Columns:
    host, ip, forwarded = origins.flatten()
    method, path = _methods_and_paths(fields["request"])
    referrer, agent = (
        replaced(null_if(fields[name], "", "-"), {'\\"': '"'}) for name in ("referrer", "agent")
    )
    sizes = null_where(pc.greater(pc.binary_length(fields["bytes"]), 18), fields["bytes"])
    return {
        "actor": pc.coalesce(pc.binary_join_element_wise(ip, agent, " "), ip),
        "raw": fields["raw"],
        "ip": ip,
        "method": method,
        "path": path,
        "status": null_if(fields["status"], "-").cast(pa.int32()),
        "bytes": null_if(sizes, "-").cast(pa.int64()),
        "referrer": referrer,
        "user_agent": agent,
        "host": host,
        "forwarded": forwarded,
    }


def _methods_and_paths(requests: pa.Array) -> list[pa.Array]:
    encoded = requests.dictionary_encode()
    usual = pc.extract_regex(encoded.dictionary, USUAL_REQUEST)
    others = per_distinct(null_where(usual.is_valid(), encoded.dictionary), split_request, REQUEST)
    pairs = zip(usual.flatten(), others.flatten(), strict=True)
    return [pc.coalesce(*pair).take(encoded.indices) for pair in pairs]


def _timing(times: pa.Array, tails: pa.Array) -> Columns:
    """nginx logs a request's end and its seconds. Traefik logs its start and its milliseconds."""
    seconds, milliseconds = _numbers(tails, DURATION)
    (exact,) = _numbers(tails, EXACT_TIME)
    exact = pc.multiply(pc.round(pc.multiply(exact, 1000)).cast(pa.int64()), 1000).cast(TIME)
    is_this_line = pc.less(pc.abs(pc.seconds_between(times, exact)), 2).fill_null(False)
    times = pc.if_else(is_this_line, exact, times)
    before_end = pc.round(pc.multiply(seconds, 1000))
    since_start = pc.coalesce(before_end, pc.multiply(milliseconds, 0))
    return {
        "ts": times,
        "duration_ms": pc.coalesce(before_end, milliseconds),
        "started_at": pc.subtract(times, since_start.cast(pa.int64()).cast(pa.duration("ms"))),
    }


def _numbers(texts: pa.Array, pattern: str) -> list[pa.Array]:
    groups = pc.extract_regex(texts, pattern).flatten()
    return [null_if(group, "").cast(pa.float64()) for group in groups]


def _count(head: list[str]) -> int:
    return sum('] "' in line and bool(BEGINNING.match(line, 0, LONGEST_BEGINNING)) for line in head)


COMBINED = Format("combined", _count, _reader, "it holds no request")
