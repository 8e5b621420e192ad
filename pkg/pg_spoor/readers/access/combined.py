"""Reads the common and combined formats, with a virtual host before or further fields after.

Most large logs are of this kind, so its loop does the least that it can for each line.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from pg_spoor.readers.access.requests import (
    QUOTED,
    client_finder,
    request_time,
    split_request,
)
from pg_spoor.readers.records import ACCESS_LOG, Event, Format, Options, Reader, Records, Rejected
from pg_spoor.readers.source import Source
from pg_spoor.readers.times import BAD_TIME

USUAL_TIME = r"([^\]]{11}):((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d [-+](?:0\d|1[0-4])[0-5]\d)"


def _line(start: str, quoted: str) -> re.Pattern[str]:
    return re.compile(
        rf"({start})\[(?:{USUAL_TIME}|([^\]]{{10,40}}+))\] {quoted} (\d{{3}}|-) (\d{{1,18}}+|-)"
        rf'(?: {quoted} {quoted}(.*)|$| (?!"))',
        re.ASCII | re.DOTALL,
    )


LINE = _line(r"\S.{0,600}? ", QUOTED)
# Most lines have no escape, and no bracket before the time.
PLAIN_LINE = _line(r"\S[^\[]{1,600}+", '"([^"]*+)"')
# Among the further fields, the first quoted list of addresses is X-Forwarded-For.
FORWARDED = re.compile(r'"((?:unknown, ?)?[0-9A-Fa-f]*+[.:][0-9A-Fa-f.:]++(?:,[^"]*+)?)"')
WITH_PORT = re.compile(r"[\d.]+:\d+")


def _reader(source: Source, options: Options) -> Reader:
    tails = [match.groups()[-1] or "" for match in map(LINE.match, source.head) if match]
    client = client_finder([_forwarded(tail) for tail in tails], options)
    return Reader(ACCESS_LOG, lambda lines, _: _read(lines, client, options))


def _read(lines: Iterable[str], client: Callable[[str, str], str], options: Options) -> Records:
    count = 0
    for number, line in enumerate(lines, start=1):
        escaped = "\\" in line
        if not (match := (not escaped and PLAIN_LINE.match(line)) or LINE.match(line)):
            if line.strip():
                yield Rejected(number, "not a whole line of an access log")
            continue
        start, day, clock, time, request, status, size, referrer, agent, tail = match.groups()
        # The usual spelling, 03/Mar/2026:10:00:00 +0000, is parsed once for each day.
        if day and (date := _date(day)):
            ts = date + clock
        elif not (ts := _timestamp(time or f"{day}:{clock}", options)):
            yield Rejected(number, BAD_TIME)
            continue
        host, ip, forwarded = _origin(start)
        if forwarded or (tail and (forwarded := _forwarded(tail))):
            ip = client(ip, forwarded)
        if escaped and agent is not None:
            referrer, agent = referrer.replace('\\"', '"'), agent.replace('\\"', '"')
        agent = None if agent == "-" else agent or None
        method, path = _split_short(request) if len(request) < 200 else split_request(request)
        count += 1
        extras = (
            ip,
            method,
            path,
            None if status == "-" else status,
            None if size == "-" else size,
            None if referrer == "-" else referrer or None,
            agent,
            host,
            None,
        )
        yield Event(count, number, ts, f"{ip} {agent}" if agent else ip, line, extras)


@lru_cache(maxsize=1 << 14)
def _origin(start: str) -> tuple[str | None, str, str]:
    """The host, peer and forwarded list in "[host] [forwarded, ...] peer ident user"."""
    words = start.lstrip("\ufeff").split() or ["-"]
    last = next((n for n in range(len(words) - 2) if words[n + 1] == "-"), 0)
    first = last
    while first and words[first - 1].endswith(","):
        first -= 1
    *forwarded, peer = "".join(words[first : last + 1]).split(",")
    host = re.sub(r":\d*$", "", words[first - 1]) if first else None
    return host, peer.partition(":")[0] if WITH_PORT.fullmatch(peer) else peer, ",".join(forwarded)


def _forwarded(tail: str) -> str:
    """An address with a port is the upstream server's."""
    match = FORWARDED.search(tail)
    return match[1] if match and not WITH_PORT.match(match[1]) else ""


def _timestamp(text: str, options: Options) -> str:
    try:
        return request_time(text, options.timezone).isoformat()
    except ValueError:
        return ""


@lru_cache(maxsize=1024)
def _date(day: str) -> str:
    return _timestamp(f"{day}:00:00:00 +0000", Options())[:11]


_split_short = lru_cache(maxsize=1 << 14)(split_request)


COMBINED = Format(
    "combined",
    lambda head: any(
        LINE.match(line) for line in head if "LOG:  " not in line and line[:1] != "\t"
    ),
    _reader,
    "it holds no request",
)
