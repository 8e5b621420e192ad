"""Reads the logs of AWS's application and classic load balancers."""

import re
from collections.abc import Iterable, Iterator

from pg_spoor.readers.access.requests import QUOTED, Fields, access_format
from pg_spoor.readers.records import Options, Rejected

LINE = re.compile(
    r"(\w++ )?(\d{4}-\S++) \S++ (\S+):\d++ \S++ ((?:[-\d.]++ ){3})(\S++) \S++ \S++ (\S++) "
    rf"{QUOTED}(?: {QUOTED}|$)"
)


def _parse(lines: Iterable[str], _: Options) -> Iterator[tuple[int, str, Fields] | Rejected]:
    for number, line in enumerate(lines, start=1):
        if not (match := LINE.match(line)):
            if line.strip() and not line.startswith("#"):
                yield Rejected(number, "not a whole line of a load balancer's log")
            continue
        names = ("type", "time", "peer", "phases", "status", "bytes", "request", "agent")
        fields = dict(zip(names, match.groups(""), strict=True))
        if fields["request"].startswith("- - -"):
            yield Rejected(number, "a TCP connection, not an HTTP request")
        else:
            yield number, line, fields | _timing(fields) | {"absolute": "yes"}


def _timing(fields: Fields) -> dict[str, str]:
    """A classic load balancer, whose lines have no type, logs the start. A failed phase is -1."""
    return {
        "seconds": "".join(f"{phase}s" for phase in fields["phases"].split()),
        "logs_start": "" if fields["type"] else "yes",
    }


LOAD_BALANCER = access_format("aws-elb", lambda head: sum(map(bool, map(LINE.match, head))), _parse)
