"""Applies the owner's labels: --label KIND=CLIENT."""

import ipaddress
import re
from collections.abc import Callable, Sequence

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
LIKE_A_RANGE = re.compile(r"(\d+(\.\d+){3}|[\da-f]*:[\da-f]*:[\da-f:.]*) *[-/] *[\da-f:.]*", re.I)


def address_of(ip: str | None) -> Address | None:
    try:
        address = ipaddress.ip_address(ip or "")
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def label_log(
    conn: Connection, events: str, view: str, labels: Sequence[tuple[str, str]]
) -> list[str]:
    """Make `view`: the log with the kind of the first label that fits. Returns warnings."""
    if not labels:
        conn.execute(f"CREATE VIEW {view} AS SELECT *, NULL::text AS label FROM {events}")
        return []
    tests = [_client_test(client) for _, client in labels]
    kinds, used = {}, set()
    for actor, ip, agent in conn.execute(
        f"SELECT actor, min(ip::text), min(user_agent) FROM {events} GROUP BY actor"
    ):
        address = address_of(ip)
        if fitting := [n for n, fits in enumerate(tests) if fits(address, ip, agent or "")]:
            kinds[actor] = labels[fitting[0]][0]
            used.update(fitting)
    conn.execute(
        "CREATE TEMP TABLE report_labels AS"
        " SELECT unnest(%s::text[]) AS actor, unnest(%s::text[]) AS label",
        [list(kinds), list(kinds.values())],
    )
    conn.execute(
        f"CREATE VIEW {view} AS SELECT * FROM {events} LEFT JOIN report_labels USING (actor)"
    )
    return [
        f"--label {kind}={client} matches no address or user agent in this log."
        for n, (kind, client) in enumerate(labels)
        if n not in used
    ]


def _client_test(client: str) -> Callable[[Address | None, str | None, str], bool]:
    if not (span := _span(client)):
        return lambda _, ip, agent: ip == client or client in agent
    first, last = span
    return lambda address, *_: (
        address is not None
        and address.version == first.version
        and int(first) <= int(address) <= int(last)
    )


def _span(client: str) -> tuple[Address, Address] | None:
    """The ends of 192.0.2.7, 192.0.2.0/24 or 192.0.2.1-192.0.2.9; None for any other text."""
    if address := address_of(client):
        return address, address
    if not LIKE_A_RANGE.fullmatch(client):
        return None
    try:
        if "/" in client:
            network = ipaddress.ip_network(client.replace(" ", ""), strict=False)
            return network[0], network[-1]
        first, last = (ipaddress.ip_address(end.strip()) for end in client.split("-"))
        if first.version == last.version and int(first) <= int(last):
            return first, last
    except ValueError:
        pass
    raise InputError(f"--label: {client!r} is no range like 192.0.2.0/24 or 192.0.2.1-192.0.2.9")
