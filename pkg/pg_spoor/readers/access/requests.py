"""What the readers of access logs share: from a request's fields to an event."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, tzinfo

from pg_spoor.readers.access.clients import ClientFinder, client_finder
from pg_spoor.readers.access.durations import milliseconds, start_of
from pg_spoor.readers.batches import parsing_reader
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import ACCESS_LOG, Event, Format, Options, Parsed, Reader, Rejected
from pg_spoor.readers.source import Source
from pg_spoor.readers.times import BAD_TIME, MONTHS, in_named_zone, in_zone, server_time

ESCAPED_TEXT = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
QUOTED = f'"({ESCAPED_TEXT})"'
COMMON_TIME = re.compile(
    r"\[?(\d\d?)/(\w{3})/(\d{4})[: ](\d\d):(\d\d):(\d\d)(\.\d+)?(?: ([-+]\d{4}))?]?"
)
URL = re.compile(r"\w++://(\[[^]]*+]|[^/:?]*+)(?::\d++)?(.*)")
DURATION_UNITS = {"seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}

# Some of: time, peer, client, forwarded, host, request or else method, path and query, status,
# bytes, referrer and agent. `client` is the server's own choice, which differs from the peer where
# it trusted a header. With `absolute`, the path may be a whole URL of this site.
# The time is the request's end, or with `logs_start` its start. How long it took is in one of
# DURATION_UNITS, or follows from `end_time`.
Fields = Mapping[str, str]
# Yields each request's line number, line and fields.
Parser = Callable[[Iterable[str], Options], Iterator[tuple[int, str, Fields] | Rejected]]


def access_format(
    name: str, recognises: Callable[[list[str]], int], parse: Parser, resumable: bool = True
) -> Format:
    def reader(source: Source, options: Options) -> Reader:
        sample = [each for each in parse(source.head, options) if not isinstance(each, Rejected)]
        client = client_finder([fields.get("forwarded") for *_, fields in sample], options)

        def read(lines: Iterable[str], _: Connections) -> Parsed:
            return _events(parse(lines, options), client, options.timezone)

        return parsing_reader(ACCESS_LOG, read, options, resumable)

    return Format(name, recognises, reader, "it holds no request")


def _events(
    requests: Iterable[tuple[int, str, Fields] | Rejected],
    client: ClientFinder,
    zone: tzinfo | None,
) -> Parsed:
    count = 0
    for request in requests:
        if isinstance(request, Rejected):
            yield request
            continue
        number, line, given = request
        fields = {name: text for name, text in given.items() if text and text != "-"}
        try:
            ts = request_time(fields.get("time", ""), zone)
            duration = _duration(fields, ts, zone)
        except ValueError:
            yield Rejected(number, BAD_TIME)
            continue
        ip, forwarded = client(
            fields.get("client") or fields.get("peer", ""), fields.get("forwarded", "")
        )
        if "client" in fields and "peer" in fields:
            forwarded = ip != client(fields["peer"], "")[0]
        if not ip:
            yield Rejected(number, "the client's address is missing")
            continue
        agent = fields.get("agent")
        method, path = _method_and_path(fields)
        host = fields.get("host")
        if "absolute" in fields and (url := URL.match(path)):
            host, path = url[1], url[2] or "/"
        count += 1
        extras = (
            ip,
            method,
            path,
            *(_whole(fields.get("status"), 3), _whole(fields.get("bytes"), 18)),
            *(fields.get("referrer"), agent, host, forwarded),
            *(duration, start_of(ts, duration, "logs_start" in fields)),
        )
        yield Event(count, number, ts, f"{ip} {agent}" if agent else ip, line, extras)


def _duration(fields: Fields, ts: datetime, zone: tzinfo | None) -> float | None:
    """From the finest unit that the log has."""
    for name, unit in reversed(DURATION_UNITS.items()):
        if name in fields:
            return milliseconds(fields[name], unit)
    if "end_time" in fields and "logs_start" in fields:
        return max((request_time(fields["end_time"], zone) - ts).total_seconds() * 1000, 0)
    return None


def _method_and_path(fields: Fields) -> tuple[str | None, str]:
    if "path" not in fields:
        return split_request(fields.get("request", ""))
    path, query = fields["path"], fields.get("query", "").removeprefix("?")
    return fields.get("method"), f"{path}?{query}" if query and "?" not in path else path


def _whole(text: str | None, most_digits: int) -> int | None:
    digits = (text or "").removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) <= most_digits else None


def split_request(request: str) -> tuple[str | None, str]:
    """The method and path of "GET /a HTTP/1.1". What is no request has the path "-"."""
    method, _, target = request.partition(" ")
    if "/" not in target or not method.replace("-", "").replace("_", "").isalpha():
        return None, "-"
    return method, target.rsplit(" HTTP/", 1)[0]


def request_time(text: str, zone: tzinfo | None) -> datetime:
    if not (match := COMMON_TIME.fullmatch(text)):
        return server_time(text[:10].replace("/", "-") + text[10:], zone)
    day, month, year, hour, minute, second, fraction, offset = match.groups("")
    clock = f"{year}-{MONTHS.get(month.title(), 0):02}-{day:0>2} {hour}:{minute}:{second}{fraction}"
    moment = datetime.fromisoformat(clock)
    return in_named_zone(moment, offset, zone) if offset else in_zone(moment, zone)
