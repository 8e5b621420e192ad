"""Reads the common and combined formats, with a virtual host before or further fields after.

Most large logs are of this kind, so it reads many lines at once, and works on their columns.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from itertools import compress, count
from operator import not_
from typing import Any

from pg_spoor.readers.access.durations import milliseconds, start_of
from pg_spoor.readers.access.origins import Origins
from pg_spoor.readers.access.requests import ESCAPED_TEXT, request_time, split_request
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
from pg_spoor.readers.times import BAD_TIME, epoch_time

USUAL_TIME = r"([^\]]{11}):((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d [-+](?:0\d|1[0-4])[0-5]\d)"
USUAL_REQUEST = r'([A-Z]++) (/[^ "]*+) HTTP/[\d.]++'

# After the user agent: nginx's $request_time, bare or with its usual names, or Traefik's "12ms".
DURATION = re.compile(r' (?:rt=|request_time=)?"?(\d{1,6}\.\d{3}|\d++ms)"?(?!\S)')
# nginx's $msec, which is the time of the line with its milliseconds.
EXACT_TIME = re.compile(r' (?:\w++=)?"?(\d{10}\.\d{3})"?(?!\S)')


def _line(start: str, text: str) -> re.Pattern[str]:
    """`text` matches what stands between quotes. A field that is empty or "-" fills no group."""
    optional = rf'"(?:-?|({text}))"'
    return re.compile(
        rf"({start})\[(?:{USUAL_TIME}|([^\]]{{10,40}}+))\] "
        rf'"(?:{USUAL_REQUEST}|({text}))" (?:(\d{{3}})|-) (?:(\d{{1,18}}+)|-)'
        rf'(?: {optional} {optional}(.*)|"?$|( (?!").*| "[^"]*"$))',
        re.ASCII | re.DOTALL,
    )


LINE = _line(r"\S.{0,600}? ", ESCAPED_TEXT)
# Most lines have no escape, and no bracket before the time.
PLAIN_LINE = _line(r"\S[^\[]{1,600}+", '[^"]*+')


def _reader(source: Source, options: Options) -> Reader:
    rows = filter(None, _fields(source.head))
    origins = Origins([(start, tail or rest or "") for start, *_, tail, rest in rows], options)
    return Reader(ACCESS_LOG, lambda lines, _: _read(lines, origins, options))


def _fields(lines: list[str]) -> list[tuple[Any, ...]]:
    """The groups of each line, and none for a line that does not match."""
    plain = PLAIN_LINE.match
    return [
        match.groups() if "\\" not in line and (match := plain(line)) else _escaped_fields(line)
        for line in lines
    ]


def _escaped_fields(line: str) -> tuple[Any, ...]:
    if not (match := '] "' in line and LINE.match(line)):
        return ()
    *before, referrer, agent, tail, rest = match.groups()
    return *before, *(each and each.replace('\\"', '"') for each in (referrer, agent)), tail, rest


def _read(lines: Iterable[str], origins: Origins, options: Options) -> Records:
    origin = lru_cache(maxsize=1 << 14)(origins.find)
    lines_read = events_read = 0
    for chunk in in_chunks(lines):
        places: Sequence[int] = range(lines_read + 1, lines_read + len(chunk) + 1)
        lines_read += len(chunk)
        rejected = []
        if not all(rows := _fields(chunk)):
            rejected = [
                Rejected(place, "not a whole line of an access log")
                for place, line, fields in zip(places, chunk, rows, strict=True)
                if not fields and line.strip()
            ]
            places, chunk = list(compress(places, rows)), list(compress(chunk, rows))
            rows = list(filter(None, rows))
        batch = _batch(places, chunk, rows, origin, options) if rows else Batch()
        if not all(batch.times):
            rejected += (Rejected(n, BAD_TIME) for n in compress(places, map(not_, batch.times)))
            batch = batch.where(batch.times)
        yield from sorted(rejected)
        yield replace(batch, numbers=range(events_read + 1, events_read + len(batch) + 1))
        events_read += len(batch)
    if origins.was_misled:
        yield HEADER_FOR_PEER


def _batch(
    places: Sequence[int],
    lines: list[str],
    rows: list[tuple[Any, ...]],
    origin: Callable[[str, str | None], tuple[str | None, str, bool]],
    options: Options,
) -> Batch:
    """A time that cannot be read is empty."""
    starts, days, clocks, times, *columns = zip(*rows, strict=True)
    methods, paths, odd, statuses, sizes, referrers, agents, tails, rests = columns
    # The usual spelling, 03/Mar/2026:10:00:00 +0000, is parsed once for each day.
    dates = {day: day and _date(day) for day in set(days)}
    moments: Sequence[str] = [
        date + clock if (date := dates[day]) else _timestamp(time or f"{day}:{clock}", options)
        for day, clock, time in zip(days, clocks, times, strict=True)
    ]
    after = [tail or rest for tail, rest in zip(tails, rests, strict=True)]
    hosts, ips, forwarded = zip(*map(origin, starts, after), strict=True)
    actors = [f"{ip} {agent}" if agent else ip for ip, agent in zip(ips, agents, strict=True)]
    verbs, targets = list(methods), list(paths)
    for row in compress(count(), map(not_, methods)):
        verbs[row], targets[row] = split_request(odd[row])
    moments, *timing = zip(*map(_timing, moments, after), strict=True)
    extras = ips, verbs, targets, statuses, sizes, referrers, agents, hosts, forwarded, *timing
    return Batch(places, places, moments, actors, lines, extras, [""] * len(lines))


def _timing(moment: str, tail: str | None) -> tuple[str, float | None, datetime | None]:
    """The time, as exactly as the line has it, the duration and the start."""
    if not (moment and tail and (taken := DURATION.search(tail))):
        return moment, None, None
    ts, duration = datetime.fromisoformat(moment), milliseconds(taken[1], "s")
    if (exact := EXACT_TIME.search(tail)) and abs(float(exact[1]) - ts.timestamp()) < 2:
        ts = epoch_time(float(exact[1]))
    return ts.isoformat(), duration, start_of(ts, duration, taken[1].endswith("ms"))


def _timestamp(text: str, options: Options) -> str:
    try:
        return request_time(text, options.timezone).isoformat()
    except ValueError:
        return ""


@lru_cache(maxsize=1024)
def _date(day: str) -> str:
    return _timestamp(f"{day}:00:00:00 +0000", Options())[:11]


COMBINED = Format(
    "combined",
    lambda head: sum(map(bool, _fields(head))),
    _reader,
    "it holds no request",
)
