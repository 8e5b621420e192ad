"""Tells a request's client from the proxies in front of the server."""

import bisect
import ipaddress
import json
import re
import socket
from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

from pg_spoor.readers.records import Options

PROXIES = [
    ipaddress.ip_network(network)
    for proxy in json.loads((files("pg_spoor") / "sql/loads/proxies.json").read_text())
    for network in proxy["networks"]
]
# For each length of address in bytes: the first of each range and the first after it, in order.
PROXY_EDGES = {
    size: sorted(
        edge.packed
        for each in PROXIES
        for edge in (each[0], each[-1] + 1)
        if len(edge.packed) == size
    )
    for size in (4, 16)
}
# The names of headers and variables in which a proxy passes on the client's address.
HEADER_NAME = re.compile(
    r"(?i)forwarded(?:.?for)?\W*$|(?:real|client|connecting|originating|original|viewer|external)"
    r".?(?:ip|addr)|xff"
)
LONGEST_ADDRESS_LIST = 500
PROXIED_SHARE = 0.9
# Clients connect from high ports, so an address with a lower one is a server's.
LOWEST_CLIENT_PORT = 10_000


class Address(NamedTuple):
    ip: str
    is_proxy: bool  # It is private, or belongs to a well-known proxy.
    is_server: bool


# From the peer and the header: the client, and whether only the header says so.
ClientFinder = Callable[[str, str], tuple[str, bool]]


def client_finder(headers: Iterable[str | None], options: Options) -> ClientFinder:
    """Chooses between the peer and X-Forwarded-For, given that header in the first requests.

    Any client can send the header, so it counts only from a proxy, or where nearly every request
    has it, as behind a content delivery network.
    """
    filled = [bool(addresses(each or "")) for each in headers]
    proxied = options.client == "forwarded" or sum(filled) >= PROXIED_SHARE * max(len(filled), 1)

    def client(peer: str, header: str) -> tuple[str, bool]:
        direct = addresses(peer)[-1:]
        chain = addresses(header) if header and (options.client != "peer" or not direct) else ()
        if not chain or not (proxied or not direct or direct[0].is_proxy):
            return direct[0].ip if direct else peer, False
        ip = next((each.ip for each in chain + direct if not each.is_proxy), chain[0].ip)
        return ip, not direct or ip != direct[0].ip

    return client


def addresses(text: str) -> tuple[Address, ...]:
    """The addresses in a list, which may have ports and brackets, or be a Forwarded header."""
    return _addresses(text[:LONGEST_ADDRESS_LIST])


@lru_cache(maxsize=1 << 14)
def _addresses(text: str) -> tuple[Address, ...]:
    found = []
    for written in re.split(r"[,;\s]+", text):
        item, port = written.removeprefix("for=").strip('"()\\'), ""
        if item.startswith("["):
            item, _, port = item[1:].partition("]")
        item = item.removesuffix("]")
        if item.count(":") == 1 or re.search(r"\.\d+:\d+$", item):
            item, _, port = item.rpartition(":")
        if not (address := _packed(item.removeprefix("::ffff:"))):
            continue
        port = port.lstrip(":")
        is_server = port.isdecimal() and 0 < int(port) < LOWEST_CLIENT_PORT
        is_proxy = bisect.bisect(PROXY_EDGES[len(address)], address) % 2 == 1
        found.append(Address(item, is_proxy, is_server))
    return tuple(found)


def _packed(text: str) -> bytes | None:
    try:
        if ":" in text:
            return socket.inet_pton(socket.AF_INET6, text.partition("%")[0])
        return socket.inet_pton(socket.AF_INET, text)
    except (OSError, ValueError):
        return None
