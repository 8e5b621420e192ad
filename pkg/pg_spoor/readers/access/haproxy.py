"""Reads HAProxy's HTTP log."""

import re
from collections.abc import Iterable, Iterator

from pg_spoor.readers.access.clients import addresses
from pg_spoor.readers.access.origins import ADDRESS_LIST, HOST_NAME
from pg_spoor.readers.access.requests import Fields, access_format
from pg_spoor.readers.records import Options, Rejected

# A long request is cut off before its closing quote.
LINE = re.compile(
    r"(?:\S{1,40}: )?(\S+):\d++ \[([^]]{20,30}+)] \S++ \S++ (?:[-+]?\d++/){4}\+?(-?\d++) (-?\d++) "
    r'\+?(\d++) \S++ \S++ \S{4} \S++ \S++ (?:\{([^}]*+)} )?(?:\{[^}]*+} )?"([^"]*+)'
)
OWN_MESSAGE = re.compile(r"Proxy |Server |Stopping |backend |\[[A-Z]+]|\S+ \[[^]]+] \S+/\S+: ")


def _captured(headers: str) -> Fields:
    """The log does not name the headers that were captured, so each is known by what it holds."""
    fields: dict[str, str] = {}
    for text in headers.split("|"):
        if ADDRESS_LIST.fullmatch(text) and (found := addresses(text)) and not found[0].is_server:
            fields.setdefault("forwarded", text)
        elif text.startswith(("http://", "https://")):
            fields.setdefault("referrer", text)
        elif HOST_NAME.fullmatch(text):
            fields.setdefault("host", text)
        elif re.match(r"[\w -]+/v?\d", text):
            fields.setdefault("agent", text)
    return fields


def _parse(lines: Iterable[str], _: Options) -> Iterator[tuple[int, str, Fields] | Rejected]:
    for number, line in enumerate(lines, start=1):
        if match := LINE.match(line):
            names = ("peer", "time", "milliseconds", "status", "bytes", "headers", "request")
            fields = dict(zip(names, match.groups(""), strict=True))
            fields |= {"absolute": "yes", "logs_start": "yes"}
            yield number, line, {**fields, **_captured(fields["headers"])}
        elif line.strip() and not OWN_MESSAGE.match(line):
            yield Rejected(number, "not a whole line of HAProxy's HTTP log; see option httplog")


HAPROXY = access_format("haproxy", lambda head: sum(map(bool, map(LINE.match, head))), _parse)
