"""Reads an access log by the server's own LogFormat (Apache) or log_format (nginx)."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pg_spoor.base.errors import InputError
from pg_spoor.readers.access import split_times
from pg_spoor.readers.access.clients import HEADER_NAME
from pg_spoor.readers.access.json_lines import NGINX_KEYS
from pg_spoor.readers.access.requests import Fields, access_format
from pg_spoor.readers.records import Format, Options, Rejected

DIRECTIVE = re.compile(r"(\$\{\w+}|\$\w+|%[<>!,\d]*(?:\{[^}]*})?[<>]?(?:\^[a-zA-Z]{2}|[A-Za-z%]))")
MEANINGS = {
    **{f"${name}": field for field, names in NGINX_KEYS.items() for name in names.split()},
    **dict.fromkeys(["%h", "%a"], "client"),
    **dict.fromkeys(["%{c}a", "%{c}h"], "peer"),
    **dict.fromkeys(["%t", "%{sec}t", "%{msec}t", "%{usec}t", "%{%s}t"], "time"),
    **{"%T": "seconds", "%{s}T": "seconds", "%{ms}T": "milliseconds"},
    **dict.fromkeys(["%D", "%{us}T"], "microseconds"),
    **dict.fromkeys(["%v", "%V", "%{host}i"], "host"),
    **dict.fromkeys(["%b", "%B", "%O"], "bytes"),
    **dict.fromkeys(["$proxy_protocol_addr", "$proxy_add_x_forwarded_for"], "forwarded"),
    **{"%r": "request", "%m": "method", "%U": "path", "%q": "query", "%s": "status"},
    **{"%{referer}i": "referrer", "%{user-agent}i": "agent", "$document_uri": "path"},
}
# $uri is rewritten, and $request_uri is not. $msec is the most exact time.
PREFERRED = ("$request_uri", "$msec")
# Values that may hold the character that follows them, or that another follows at once.
SHAPES = {
    "%%": "%",
    "%t": r"\[[^]]*+]",
    "%q": r'(?:\?[^\s"]*?)?',
    "$time_local": r"\S++ [-+]\d{4}",
    "$time_iso8601": r"[-\d]{10}T[\d:]{8}(?:Z|[-+][\d:]{5})",
    "$msec": r"\d++\.\d{3}",
    "$is_args": r"\??",
    "$scheme": "https?",
    **dict.fromkeys(["%{sec}t", "%{%s}t"], r"\d{9,10}"),
    **dict.fromkeys(["%s", "$status"], r"\d{3}|-"),
    **dict.fromkeys(["%h", "%a", "%{c}a", "$remote_addr", "$realip_remote_addr"], r"[-\w.:%]+"),
}
# Before a value that follows at once.
ADJACENT_SHAPES = {"host": r'[^\s/"]*', "path": r'[^\s?"]*+', "method": "[A-Z]*+"}
BARE_REQUEST = r"\S++ \S++ HTTP/[\d.]++|\S++ /\S*+|\S*+"
# Values with spaces and no quotes are found by trial, which takes long if there are many.
MOST_FREE_VALUES = 3
MOST_SPACES = 120
FREE_MEANINGS = ("agent", "path")
FREE_DIRECTIVES = re.compile(
    r"%u|%\{.*}[ioCen]|\$(?:remote_user|http_|cookie_|sent_http_|ssl_client)"
)


class Value(NamedTuple):
    directive: str
    meaning: str | None
    after: str  # The text up to the next value.


def _format_string(given: str) -> str:
    """It may have been copied with its quotes, or with the whole line of the configuration."""
    if nginx := re.fullmatch(
        r"(?s)\s*(?:log_format\s+\S+\s+(?:escape=\w+\s+)?)?('.*')\s*;?\s*", given
    ):
        given = "".join(re.findall(r"'([^']*)'", nginx[1]))
    elif apache := re.fullmatch(r'\s*LogFormat\s+"(.*)"(?:\s+\S+)?\s*', given):
        given = apache[1]
    return given.replace('\\"', '"').replace("\\t", "\t").removesuffix("\\n")


def _value(written: str, after: str) -> Value:
    if written.startswith("$"):
        directive = "$" + written.strip("${}")
    elif header := re.search(r"\{(?:begin:|end:)?(.*)}", written):
        directive = f"%{{{header[1] if written[-1] == 't' else header[1].lower()}}}{written[-1]}"
    else:
        directive = "%" + written.lstrip("%<>!,0123456789") if written != "%%" else written
    is_header = directive.startswith("$http_") or directive.endswith("}i")
    if is_header and HEADER_NAME.search(directive.removesuffix("i")):
        return Value(directive, "forwarded", after)
    if directive.endswith("}t") and directive not in MEANINGS:
        return Value(directive, "time_part", after)
    return Value(directive, MEANINGS.get(directive), after)


def _shape(value: Value, is_last: bool) -> str:
    """Most values run to the character that follows them, so a match seldom backtracks."""
    end = value.after[:1]
    if value.meaning == "time_part":
        return split_times.shape(value.directive[2:-2])
    if value.directive in SHAPES and (value.directive != "%q" or not is_last):
        return SHAPES[value.directive]
    if not end and not is_last:
        return ADJACENT_SHAPES.get(value.meaning or "", r'[^\s"]*?')
    if end == '"':
        return r'(?:[^"\\]++|\\.)*+'
    if value.meaning == "request" and end in ("", " "):
        return BARE_REQUEST
    if value.meaning == "path" and end == "?":
        return ADJACENT_SHAPES["path"]
    if end in ("", " "):  # A list has a space after each comma, and nginx's around a colon.
        return r"(?:[^ ,]++|, ?| : )*+"
    return f"[^{re.escape(end)}]*+"


class Layout:
    def __init__(self, log_format: str) -> None:
        texts = DIRECTIVE.split(_format_string(log_format))
        self._start = re.escape(texts[0])
        self._values = list(map(_value, texts[1::2], texts[2::2]))
        # Apache logs a request's start, unless it is told otherwise. nginx logs the end.
        is_apache = any(each.endswith("t") and each[0] == "%" for each in texts[1::2])
        self._constant = {"logs_start": "yes"} if is_apache and "{end:" not in log_format else {}
        meanings = {value.meaning for value in self._values}
        needs = ({"time", "time_part"}, {"peer", "client", "forwarded"}, {"request", "path"})
        if not all(meanings & need for need in needs):
            raise InputError(
                "--log-format must hold the time, the client, and the request or its path"
            )
        free = [
            place
            for place, value in enumerate(self._values)
            if value.meaning in FREE_MEANINGS
            or (not value.meaning and FREE_DIRECTIVES.match(value.directive))
        ]
        free.sort(key=lambda place: self._values[place].meaning != "agent")
        free = [place for place in free if self._values[place].after[:1] != '"'][:MOST_FREE_VALUES]
        self._exact = self._pattern([])
        # Spaces are given to as few values as will do, and to the user agent first.
        self._loose = [self._pattern(free[: count + 1]) for count in range(len(free))]

    def _pattern(self, free: list[int]) -> re.Pattern[str]:
        parts = [self._start]
        for place, value in enumerate(self._values):
            shape = ".*?" if place in free else _shape(value, place == len(self._values) - 1)
            parts += [f"({shape})", re.escape(value.after)]
        return re.compile("".join(parts))

    def fields(self, line: str) -> Fields | None:
        match = self._exact.fullmatch(line)
        if not match and line.count(" ") < MOST_SPACES and len(line) < 10_000:
            match = next(filter(None, (each.fullmatch(line) for each in self._loose)), None)
        if not (match := match or self._exact.match(line)):  # Further fields may follow.
            return None
        fields = dict(self._constant)
        time_parts = []
        for value, text in zip(self._values, match.groups(), strict=True):
            if value.meaning == "time_part":
                time_parts.append((value.directive[2:-2], text))
            elif text in ("", "-") or not value.meaning:
                continue
            elif value.meaning not in fields or value.directive in PREFERRED:
                fields[value.meaning] = text.replace('\\"', '"')
        if time_parts:
            fields["time"] = split_times.joined(fields.get("time"), time_parts)
        if " " in fields.get("request", ""):
            fields.pop("path", None)
        return fields


def format_of(log_format: str) -> Format:
    layout = Layout(log_format)

    def parse(lines: Iterable[str], _: Options) -> Iterator[tuple[int, str, Fields] | Rejected]:
        for number, line in enumerate(lines, start=1):
            if fields := layout.fields(line):
                yield number, line, fields
            elif line.strip():
                yield Rejected(number, "the line does not fit --log-format")

    return access_format("custom", lambda head: sum(map(bool, map(layout.fields, head))), parse)
