"""Finds out which addresses are really a crawler's: from files of ranges, or by DNS on request."""

import csv
import ipaddress
import json
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from pg_spoor.base.errors import InputError
from pg_spoor.base.progress import say
from pg_spoor.base.queries import Connection
from pg_spoor.base.wording import counted
from pg_spoor.report.access_log.labels import Address, address_of

if TYPE_CHECKING:
    from dns.resolver import Resolver

# How a crawler's name begins, and the domains in which its operator says its hosts are.
DOMAINS = {
    "googlebot": ("googlebot.com", "google.com"),
    "bingbot": ("search.msn.com",),
    "msnbot": ("search.msn.com",),
    "applebot": ("applebot.apple.com",),
    "yandex": ("yandex.ru", "yandex.net", "yandex.com"),
    "baiduspider": ("baidu.com", "baidu.jp"),
    "slurp": ("crawl.yahoo.net",),
    "petalbot": ("petalsearch.com", "aspiegel.com"),
}
# A cloud's list names a service for each range, and most are machines that anyone can rent.
SERVICE_KEYS = ("service", "systemService")
PROXY_SERVICES = ("CLOUDFRONT", "CLOUDFRONT_ORIGIN_FACING", "AzureFrontDoor")
LOOKUPS_AT_ONCE, SECONDS_A_LOOKUP, MOST_NAMES = 32, 3, 5
CLAIMS = """
SELECT DISTINCT name, ip::text
FROM (SELECT DISTINCT ip, user_agent FROM {events}) AS clients
JOIN unnest(%s::text[]) AS name ON strpos(lower(user_agent), name) > 0 ORDER BY 2, 1
"""


class Range(NamedTuple):
    """`genuine` is None where DNS gave no answer."""

    name: str
    network: str
    genuine: bool | None


def make_ranges(conn: Connection, events: str, table: str, choices: Mapping[str, Any]) -> list[str]:
    """Make the table that spoor.judge_visitors takes as `ranges`. Returns warnings."""
    ranges = [
        Range(name, network, True)
        for name, file in choices.get("ranges", ())
        for network in read_networks(file, is_proxy=name.lower() == "proxy")
    ]
    if choices.get("verify_dns"):
        claims = conn.execute(CLAIMS.format(events=events), [list(DOMAINS)]).fetchall()
        ranges += _look_up(claims, _resolver(choices.get("resolver")))
    elif choices.get("resolver"):
        raise InputError("--resolver is used only with --verify-dns")
    conn.execute(f"CREATE TABLE {table} (name text, network inet, genuine boolean)")
    with conn.cursor().copy(f"COPY {table} FROM STDIN") as copy:
        for each in ranges:
            copy.write_row(each)
    unanswered = sum(each.genuine is None for each in ranges)
    warning = f"DNS gave no answer about {counted(unanswered, 'claim')} to be a search engine."
    return [warning] if unanswered else []


def read_networks(file: Path, is_proxy: bool = False) -> list[str]:
    """Operators publish JSON in many shapes, so every string in it that is a network counts.

    Any other file has a range at the start of each line, as a geolocation feed in CSV does.
    """
    networks = []
    try:
        text = file.read_text(encoding="utf-8-sig")
        if text.lstrip().startswith(("{", "[")):
            for string in _strings(json.loads(text), is_proxy):
                with suppress(ValueError):
                    networks.append(ipaddress.ip_network(string, strict=False))
        else:
            rows = csv.reader(line.partition("#")[0].strip() for line in text.splitlines())
            networks = [ipaddress.ip_network(row[0].strip(), strict=False) for row in rows if row]
    except (ValueError, csv.Error) as error:
        raise InputError(f"{file} is no list of address ranges: {str(error)[:200]}") from error
    if not networks:
        raise InputError(f"{file} holds no address range" + (" of a proxy" if is_proxy else ""))
    return [str(network) for network in networks]


def _strings(node: object, is_proxy: bool) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for child in node:
            yield from _strings(child, is_proxy)
    elif isinstance(node, dict):
        services = [node[key] for key in SERVICE_KEYS if key in node]
        if not is_proxy or all(service in PROXY_SERVICES for service in services):
            yield from _strings([*node.values()], is_proxy)


def _resolver(server: str | None) -> "Resolver":
    from dns.resolver import NoResolverConfiguration, Resolver

    try:
        resolver = Resolver(configure=server is None)
        if server:
            where = urlsplit(
                f"//[{server}]" if ":" in server and address_of(server) else f"//{server}"
            )
            resolver.port = where.port or 53
            resolver.nameservers = [str(ipaddress.ip_address(where.hostname or ""))]
    except NoResolverConfiguration as error:
        raise InputError("this system names no DNS server; give one with --resolver") from error
    except ValueError as error:
        raise InputError(f"--resolver: {server!r} is not like 192.0.2.53 or [::1]:5353") from error
    resolver.lifetime = SECONDS_A_LOOKUP
    return resolver


def _look_up(claims: list[tuple[str, str]], resolver: "Resolver") -> list[Range]:
    def check(claim: tuple[str, Address]) -> Range:
        name, address = claim
        return Range(name, str(address), _is_confirmed(resolver, address, DOMAINS[name]))

    asked = [(name, address) for name, ip in claims if (address := address_of(ip))]
    say(f"Asking DNS about {counted(len(asked), 'claim')} to be a search engine")
    first, rest = asked[:LOOKUPS_AT_ONCE], asked[LOOKUPS_AT_ONCE:]
    with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
        found = list(pool.map(check, first))
        if all(each.genuine is None for each in found):  # Waiting for the rest would take minutes.
            return found + [Range(name, str(address), None) for name, address in rest]
        return found + list(pool.map(check, rest))


def _is_confirmed(resolver: "Resolver", address: Address, domains: tuple[str, ...]) -> bool | None:
    """Anyone can give their address any name, so that name must lead back to the address."""
    from dns.exception import DNSException
    from dns.name import from_text
    from dns.resolver import NXDOMAIN, NoAnswer

    kind = "A" if address.version == 4 else "AAAA"
    try:
        for record in islice(resolver.resolve_address(str(address)), MOST_NAMES):
            if any(record.target.is_subdomain(from_text(domain)) for domain in domains):
                with suppress(NXDOMAIN, NoAnswer):
                    answers = resolver.resolve(record.target, kind)
                    if any(address_of(answer.address) == address for answer in answers):
                        return True
    except (NXDOMAIN, NoAnswer):
        pass
    except DNSException:
        return None
    return False
