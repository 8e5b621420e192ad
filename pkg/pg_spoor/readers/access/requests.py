"""What the readers of access logs share: from a request's fields to an event."""

import ipaddress
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime, tzinfo
from functools import lru_cache

from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import ACCESS_LOG, Event, Format, Options, Reader, Records, Rejected
from pg_spoor.readers.source import Source
from pg_spoor.readers.times import BAD_TIME, MONTHS, in_named_zone, server_time

QUOTED = r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
COMMON_TIME = re.compile(
    r"\[?(\d\d?)/(\w{3})/(\d{4})[: ](\d\d):(\d\d):(\d\d)(\.\d+)? ([-+]\d{4})]?"
)
INTERNAL = [
    ipaddress.ip_network(network)
    for network in (
        *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "127.0.0.0/8"),
        *("169.254.0.0/16", "::1/128", "fc00::/7", "fe80::/10"),
    )
]
LONGEST_ADDRESS_LIST = 500
PROXIED_SHARE = 0.9

# Some of: time, peer, forwarded, host, request or else method, path and query, status, bytes,
# referrer and agent.
Fields = Mapping[str, str]
# Yields each request's line number, line and fields.
Parser = Callable[[Iterable[str], Options], Iterator[tuple[int, str, Fields] | Rejected]]


def access_format(name: str, recognises: Callable[[list[str]], bool], parse: Parser) -> Format:
    def reader(source: Source, options: Options) -> Reader:
        sample = [each for each in parse(source.head, options) if not isinstance(each, Rejected)]
        client = client_finder([fields.get("forwarded") for *_, fields in sample], options)

        def read(lines: Iterable[str], _: Connections) -> Records:
            return _events(parse(lines, options), client, options.timezone)

        return Reader(ACCESS_LOG, read)

    return Format(name, recognises, reader, "it holds no request")


def _events(
    requests: Iterable[tuple[int, str, Fields] | Rejected],
    client: Callable[[str, str], str],
    zone: tzinfo | None,
) -> Records:
    count = 0
    for request in requests:
        if isinstance(request, Rejected):
            yield request
            continue
        number, line, given = request
        fields = {name: text for name, text in given.items() if text and text != "-"}
        try:
            ts = request_time(fields.get("time", ""), zone)
        except ValueError:
            yield Rejected(number, BAD_TIME)
            continue
        if not (ip := client(fields.get("peer", ""), fields.get("forwarded", ""))):
            yield Rejected(number, "the client's address is missing")
            continue
        agent = fields.get("agent")
        count += 1
        extras = (
            ip,
            *_method_and_path(fields),
            *(_whole(fields.get("status"), 3), _whole(fields.get("bytes"), 18)),
            *(fields.get("referrer"), agent, fields.get("host"), None),
        )
        yield Event(count, number, ts, f"{ip} {agent}" if agent else ip, line, extras)


def _method_and_path(fields: Fields) -> tuple[str | None, str]:
    if "path" not in fields:
        return split_request(fields.get("request", ""))
    path, query = fields["path"], fields.get("query", "").removeprefix("?")
    return fields.get("method"), f"{path}?{query}" if query and "?" not in path else path


def _whole(text: str | None, most_digits: int) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) <= most_digits else None


def split_request(request: str) -> tuple[str | None, str]:
    """The method and path of "GET /a HTTP/1.1". What is no request has the path "-"."""
    method, _, target = request.partition(" ")
    if "/" not in target or not method.replace("-", "").replace("_", "").isalpha():
        return None, "-"
    return method, target.rsplit(" HTTP/", 1)[0]


def request_time(text: str, zone: tzinfo | None) -> datetime:
    if not (match := COMMON_TIME.fullmatch(text)):
        return server_time(text, zone)
    day, month, year, hour, minute, second, fraction, offset = match.groups("")
    clock = f"{year}-{MONTHS.get(month, 0):02}-{day:0>2} {hour}:{minute}:{second}{fraction}"
    return in_named_zone(datetime.fromisoformat(clock), offset, zone)


def client_finder(forwarded: list[str | None], options: Options) -> Callable[[str, str], str]:
    """Chooses between the peer and X-Forwarded-For, given that header in the first requests.

    Any client can send the header, so it counts only from an internal peer, or where nearly every
    request has it, as behind a content delivery network.
    """
    share = sum(bool(addresses(each or "")) for each in forwarded) / max(len(forwarded), 1)
    proxied = options.client == "forwarded" or share >= PROXIED_SHARE

    def client(peer: str, header: str) -> str:
        direct = addresses(peer)
        chain = addresses(header) if header and options.client != "peer" else ()
        if not chain or not (proxied or not direct or direct[0][1]):
            return direct[0][0] if direct else peer
        return next((address for address, internal in chain + direct if not internal), chain[0][0])

    return client


def addresses(text: str) -> tuple[tuple[str, bool], ...]:
    """The addresses in a list, without ports, and whether each is internal."""
    return _addresses(text[:LONGEST_ADDRESS_LIST])


@lru_cache(maxsize=1 << 14)
def _addresses(text: str) -> tuple[tuple[str, bool], ...]:
    found = []
    for item in text.replace(",", " ").split():
        if item.startswith("[") or item.count(":") == 1:
            item = item.lstrip("[").partition("]" if "]" in item else ":")[0]
        try:
            address = ipaddress.ip_address(item.removeprefix("::ffff:"))
        except ValueError:
            continue
        found.append((item, any(address in network for network in INTERNAL)))
    return tuple(found)
