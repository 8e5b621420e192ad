"""Reads the W3C extended format, as IIS and CloudFront write it."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from pg_spoor.readers.access.requests import Fields, access_format
from pg_spoor.readers.records import Options, Rejected

# Of two fields with one meaning, the later one here wins.
MEANINGS = {
    "c-ip": "peer",
    "x-forwarded-for": "forwarded",
    "cs(x-forwarded-for)": "forwarded",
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


def _fields(row: dict[str, str]) -> Fields:
    fields = {meaning: row[name] for name, meaning in MEANINGS.items() if name in row}
    agent, forwarded = fields.get("agent", ""), fields.get("forwarded", "")
    if "x-edge-location" in row:  # CloudFront has encoded spaces both once and twice.
        agent, forwarded = unquote(unquote(agent)).replace("\0", "%00"), unquote(forwarded)
    elif " " not in agent:  # IIS writes a plus for a space, so ++http was " +http".
        agent = re.sub(r"\+(\+(?=http))?", lambda match: " " + (match[1] or ""), agent)
    time = f"{row['date']} {row.get('time', '')} UTC"
    return fields | {"time": time, "agent": agent, "forwarded": forwarded.replace("+", " ")}


W3C = access_format("w3c", lambda head: any(line.startswith("#Fields:") for line in head), _parse)
