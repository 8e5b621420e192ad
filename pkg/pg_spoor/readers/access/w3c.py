"""Reads the W3C extended format, as IIS and CloudFront write it."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

from pg_spoor.readers.access.clients import HEADER_NAME
from pg_spoor.readers.access.requests import Fields, access_format
from pg_spoor.readers.records import Options, Rejected

# Of two fields with one meaning, the later one here wins.
MEANINGS = {
    "c-ip": "peer",
    "cs-host": "host",
    "cs(host)": "host",
    "x-host-header": "host",
    "cs-method": "method",
    "cs-uri": "path",
    "cs-uri-stem": "path",
    "cs-uri-query": "query",
    "sc-status": "status",
    "sc-bytes": "bytes",
    "cs(referer)": "referrer",
    "cs(user-agent)": "agent",
}
VALUE = re.compile(r'"((?:[^"]|"")*+)"(?!\S)|(\S+)')


def _parse(lines: Iterable[str], _: Options) -> Iterator[tuple[int, str, Fields] | Rejected]:
    names: list[str] = []
    day = ""
    for number, line in enumerate(lines, start=1):
        if line.startswith("#Fields:"):
            names = line.lower().split()[1:]
        elif line.startswith("#Date:"):
            day = line[6:].strip().partition(" ")[0]
        elif line.strip() and not line.startswith("#"):
            values = line.split("\t") if "\t" in line else [a or b for a, b in VALUE.findall(line)]
            if len(values) == len(names):
                yield number, line, _fields({"date": day} | dict(zip(names, values, strict=True)))
            else:
                yield Rejected(number, f"{len(values)} fields, where #Fields names {len(names)}")


@lru_cache(maxsize=256)
def _is_header(name: str) -> bool:
    return bool(HEADER_NAME.search(name))


def _fields(row: dict[str, str]) -> Fields:
    fields = {meaning: row[name] for name, meaning in MEANINGS.items() if name in row}
    headers = (text for name, text in row.items() if text != "-" and _is_header(name))
    agent, forwarded = fields.get("agent", ""), next(headers, "")
    if "x-edge-location" in row:  # CloudFront has encoded spaces both once and twice.
        agent, forwarded = unquote(unquote(agent)).replace("\0", "%00"), unquote(forwarded)
    elif " " not in agent:  # IIS writes a plus for a space, so ++http was " +http".
        agent = re.sub(r"\+(\+(?=http))?", lambda match: " " + (match[1] or ""), agent)
    time = f"{row['date']} {row.get('time', '')} UTC"
    if "time" not in row and "time-local" in row:
        time = f"{row.get('date-local', row['date'])} {row['time-local']}"
    # IIS counts whole milliseconds. The standard, and CloudFront, have seconds with a fraction.
    taken = row.get("time-taken", "")
    fields["seconds" if "." in taken else "milliseconds"] = taken
    return fields | {"time": time, "agent": agent, "forwarded": forwarded.replace("+", " ")}


def _count(head: list[str]) -> int:
    starts = [place for place, line in enumerate(head) if line.startswith("#Fields:")]
    if not starts:
        return 0
    # Only directives may come first, since a statement in another log may hold any line.
    return (
        len(head)
        if all(line[:1] in "#" for line in head[: starts[0]])
        else (len(head) - starts[0]) // 2
    )


# The fields may change anywhere in a file.
W3C = access_format("w3c", _count, _parse, resumable=False)
