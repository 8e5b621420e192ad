"""Finds the host and the client among the fields that are added to the combined format.

They stand before the time or after the user agent, in any order. What a field is shows in what it
holds in the file's first lines.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pg_spoor.readers.access.clients import addresses, client_finder
from pg_spoor.readers.records import Options

# A field is quoted or has no space, but a list of addresses has a space after each comma.
FIELD = re.compile(r'(?:[\w-]++=)?(?:"([^"]*+)"|((?:[^\s,]++|,\s?)++))')
ADDRESS_LIST = re.compile(
    r"[\[(]?(?:(?:unknown|-), ?)*+(?:for=\S*+|\[?[0-9A-Fa-f]*+[.:][0-9A-Fa-f.:\]]++)[\])]?(?:,.*)?"
)
HOST_NAME = re.compile(r"(?!\d+\.\d+$)[\w-]++(?:\.[\w-]++)++(?::\d++)?|[\w-]++:\d++")
ADDRESS_ALONE = re.compile(r"([\d.]++) - - ")
# With so many different clients, a field that keeps to one or two addresses is the server's own.
MANY_CLIENTS = 5


class Places(NamedTuple):
    """Among the fields before the time."""

    peer: int
    host: int | None
    headers: list[int]
    peer_is_header: bool


def _fields(text: str) -> list[str]:
    return [quoted or bare for quoted, bare in FIELD.findall(text)]


def _start_fields(start: str) -> list[str]:
    """LiteSpeed may put the whole line in quotes."""
    start = start.lstrip("\ufeff")
    return _fields(start[1:] if start.count('"') == 1 and start[0] == '"' else start) or ["-"]


def _is_list(field: str) -> bool:
    return bool(ADDRESS_LIST.fullmatch(field) and addresses(field))


def _places(rows: Sequence[list[str]]) -> Places:
    """From lines that have the same number of fields before the time."""
    columns = list(zip(*rows, strict=True))
    count = len(columns)
    lists = [[addresses(field) for field in column if _is_list(field)] for column in columns]
    names = [
        sum(field != "-" and not _is_list(field) for field in column) > len(rows) / 2
        or (bool(found) and all(each[0].is_server for each in found))
        for column, found in zip(columns, lists, strict=True)
    ]
    # The last field is the user's name, which a client may choose.
    if count > 2 and len(lists[-1]) <= len(rows) / 2:
        lists[-1] = []
    filled = [place for place in range(count) if lists[place] and not names[place]]
    # A header may be missing or hold a list. A peer is always there, and is one address.
    peers = [
        place
        for place in filled
        if "-" not in columns[place] and all(len(each) == 1 for each in lists[place])
    ]
    if peers:
        # Of two, the proxy is the one that has a proxy's address, or else varies less.
        peer = min(
            reversed(peers),
            key=lambda place: (
                not all(each[0].is_proxy for each in lists[place]),
                len({each[0].ip for each in lists[place]}),
            ),
        )
    elif filled:
        peer = filled[0]
    else:  # The server looks up its clients' names.
        named = [place for place in range(max(count - 2, 1)) if names[place]] or [0]
        peer = max(reversed(named), key=lambda place: len(set(columns[place])))
    # A name without a dot or port is a host only before the peer. After it comes the ident.
    others = [
        place for place in range(max(count - 1, min(count, 2))) if names[place] and place != peer
    ]
    hosts = [place for place in others if HOST_NAME.fullmatch(columns[place][0])] or [
        place for place in others if place < peer and re.match(r"_|[^\W\d]", columns[place][0])
    ]
    headers = [
        place
        for place in range(count)
        if place != peer and not names[place] and (lists[place] or place < count - 1)
    ]
    return Places(
        peer,
        hosts[0] if hosts else None,
        headers,
        not peers and (bool(filled) or "-" in columns[peer]),
    )


class Origins:
    """`sample` has each first line's text before the time, and that after the user agent."""

    def __init__(self, sample: Sequence[tuple[str, str]], options: Options) -> None:
        rows: dict[int, list[list[str]]] = {}
        for start, _ in sample:
            rows.setdefault(len(fields := _start_fields(start)), []).append(fields)
        self._places = {count: _places(some) for count, some in rows.items()}
        usual = self._places.get(len(_start_fields("address - - ")))
        self._begins_with_peer = bool(usual and usual.peer == 0 and not usual.peer_is_header)
        # Whether a later line has shown that what passed for the peer is a header.
        self.was_misled = False
        self._start = lru_cache(maxsize=1 << 14)(self._read_start)
        self._servers_own = self._own_places(sample)
        headers = (self._start(start)[2] or self._header(tail) for start, tail in sample)
        self._client = client_finder(headers, options)

    def find(self, start: str, tail: str | None) -> tuple[str | None, str, bool]:
        """The host, the client, and whether the client's address came from a header."""
        if not tail and self._begins_with_peer and (alone := ADDRESS_ALONE.fullmatch(start)):
            return None, alone[1], False
        host, peer, header, peer_is_header = self._start(start)
        ip, forwarded = self._client(peer, header or (self._header(tail) if tail else ""))
        return host, ip, forwarded or peer_is_header

    def _read_start(self, start: str) -> tuple[str | None, str, str, bool]:
        fields = _start_fields(start)
        places = self._places.get(len(fields)) or _places([fields])
        host = None if places.host is None else re.sub(r":\d*$", "", fields[places.host])
        peer = fields[places.peer]
        header = next((fields[each] for each in places.headers if _is_list(fields[each])), "")
        is_header = places.peer_is_header or "," in peer
        if len(fields) in self._places and not places.peer_is_header:
            self.was_misled |= peer == "-" or ("," in peer and _is_list(peer))
        if is_header and _is_list(peer):
            peer, header = "", peer
        return None if host == "-" else host, peer, header, is_header

    def _own_places(self, sample: Sequence[tuple[str, str]]) -> set[int]:
        """The fields after the user agent that hold the server's address, or its upstream's."""
        held: dict[int, tuple[set[str], set[str]]] = {}
        for start, tail in sample:
            peer = addresses(self._start(start)[1])
            for place, field in enumerate(_fields(tail)):
                if _is_list(field) and peer and not peer[0].is_proxy:
                    values, peers = held.setdefault(place, (set(), set()))
                    values.add(field)
                    peers.add(peer[0].ip)
        return {
            place
            for place, (values, peers) in held.items()
            if len(values) <= 2 and len(peers) >= MANY_CLIENTS * len(values)
        }

    def _header(self, tail: str) -> str:
        """Of several lists of addresses, the first with one that is no proxy's."""
        found = ""
        for place, field in enumerate(_fields(tail)):
            if place not in self._servers_own and _is_list(field):
                chain = addresses(field)
                if chain[0].is_server or (chain[0].is_proxy and re.match(r"[\d.]+:", field)):
                    continue
                if not all(each.is_proxy for each in chain):
                    return field
                found = found or field
        return found
