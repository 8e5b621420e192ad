"""Reads the common and combined formats, with a virtual host before or further fields after.

Most large logs are of this kind, so its loop does the least that it can for each line.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from pg_spoor.readers.access.origins import Origins
from pg_spoor.readers.access.requests import ESCAPED_TEXT, request_time, split_request
from pg_spoor.readers.records import (
    ACCESS_LOG,
    HEADER_FOR_PEER,
    Event,
    Format,
    Options,
    Reader,
    Records,
    Rejected,
)
from pg_spoor.readers.source import Source
from pg_spoor.readers.times import BAD_TIME

USUAL_TIME = r"([^\]]{11}):((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d [-+](?:0\d|1[0-4])[0-5]\d)"
USUAL_REQUEST = r'([A-Z]++) (/[^ "]*+) HTTP/[\d.]++'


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
    matches = filter(None, map(_match, source.head))
    origins = Origins([(match[1], match[12] or match[13] or "") for match in matches], options)
    return Reader(ACCESS_LOG, lambda lines, _: _read(lines, origins, options))


def _match(line: str) -> re.Match[str] | None:
    return (
        ("\\" not in line and PLAIN_LINE.match(line))
        or ('] "' in line and LINE.match(line))
        or None
    )


def _read(lines: Iterable[str], origins: Origins, options: Options) -> Records:
    origin, new_event = lru_cache(maxsize=1 << 14)(origins.find), tuple.__new__
    count, last_day, date = 0, None, ""
    for number, line in enumerate(lines, start=1):
        escaped = "\\" in line
        if not (match := (not escaped and PLAIN_LINE.match(line)) or LINE.match(line)):
            if line.strip():
                yield Rejected(number, "not a whole line of an access log")
            continue
        start, day, clock, time, method, path, odd, status, size, referrer, agent, tail, rest = (
            match.groups()
        )
        # The usual spelling, 03/Mar/2026:10:00:00 +0000, is parsed once for each day.
        if day != last_day:
            last_day, date = day, day and _date(day)
        if date:
            ts = date + clock
        elif not (ts := _timestamp(time or f"{day}:{clock}", options)):
            yield Rejected(number, BAD_TIME)
            continue
        host, ip, forwarded = origin(start, tail or rest)
        if escaped:
            referrer, agent = (each and each.replace('\\"', '"') for each in (referrer, agent))
        if not method:
            method, path = split_request(odd)
        count += 1
        extras = ip, method, path, status, size, referrer, agent, host, forwarded
        actor = f"{ip} {agent}" if agent else ip
        yield new_event(Event, (count, number, ts, actor, line, extras, ""))
    if origins.was_misled:
        yield HEADER_FOR_PEER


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
    lambda head: sum(map(bool, map(_match, head))),
    _reader,
    "it holds no request",
)
