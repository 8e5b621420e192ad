"""Reads an access log by the server's own LogFormat (Apache) or log_format (nginx)."""

import re
from collections.abc import Iterable, Iterator

from pg_spoor.base.errors import InputError
from pg_spoor.readers.access.json_lines import NGINX_KEYS
from pg_spoor.readers.access.requests import Fields, access_format
from pg_spoor.readers.records import Options, Rejected

DIRECTIVE = re.compile(r"(\$\{\w+}|\$\w+|%[<>!,\d]*(?:\{[^}]*})?[<>]?[A-Za-z%])")
MEANINGS = {
    **{f"${name}": field for field, names in NGINX_KEYS.items() for name in names.split()},
    **dict.fromkeys(["%h", "%a", "%{c}a"], "peer"),
    **dict.fromkeys(["%t", "%{sec}t", "%{msec}t", "%{usec}t"], "time"),
    **dict.fromkeys(["%v", "%V", "%{host}i"], "host"),
    **dict.fromkeys(["%b", "%B", "%O"], "bytes"),
    **dict.fromkeys(["%{x-forwarded-for}i", "%{x-real-ip}i", "%{cf-connecting-ip}i"], "forwarded"),
    **dict.fromkeys(["$http_x_real_ip", "$http_cf_connecting_ip"], "forwarded"),
    **{"%r": "request", "%m": "method", "%U": "path", "%q": "query", "%s": "status"},
    **{"%{referer}i": "referrer", "%{user-agent}i": "agent"},
}
# Values that may hold the character that follows them.
SHAPES = {
    "%t": r"\[[^]]*+]",
    "$time_local": r"\S++ [-+]\d{4}",
    "$time_iso8601": r"[-\d]{10}T[\d:]{8}(?:Z|[-+][\d:]{5})",
    "%U": r'[^\s?"]*+',
}


def _pattern(log_format: str) -> re.Pattern[str]:
    """Each value runs to the character that follows it, so a match never backtracks."""
    texts = DIRECTIVE.split(log_format.replace('\\"', '"').replace("\\t", "\t"))
    parts, named = [re.escape(texts[0])], set()
    for written, after in zip(texts[1::2], texts[2::2], strict=True):
        directive = _plain(written)
        shape = SHAPES.get(directive) or _up_to(after[:1])
        if directive.endswith("}t") and directive not in MEANINGS:
            directive, shape = "%t", " ".join([r"\S++"] * written.count(" ") + [shape])
        meaning = MEANINGS.get(directive)
        if meaning and meaning not in named:
            named.add(meaning)
            shape = f"(?P<{meaning}>{shape})"
        parts += [shape, re.escape(after)]
    if "time" not in named or not named & {"peer", "forwarded"} or not named & {"request", "path"}:
        raise InputError("--log-format must hold the time, the client, and the request or its path")
    return re.compile("".join(parts))


def _plain(directive: str) -> str:
    if directive.startswith("$"):
        return "$" + directive.strip("${}")
    header = re.search(r"\{.*}", directive)
    return f"%{header[0].lower() if header else ''}{directive[-1]}"


def _up_to(end: str) -> str:
    if end == '"':
        return r'(?:[^"\\]++|\\.)*+'
    if end == " ":  # A list of addresses has a space after each comma.
        return r"(?:[^ ,]++|, ?)*+"
    return f"[^{re.escape(end)}]*+" if end else ".*+"


def _parse(lines: Iterable[str], options: Options) -> Iterator[tuple[int, str, Fields] | Rejected]:
    pattern = _pattern(options.log_format or "")
    for number, line in enumerate(lines, start=1):
        if match := pattern.match(line):
            fields = match.groupdict("")
            yield number, line, {name: text.replace('\\"', '"') for name, text in fields.items()}
        elif line.strip():
            yield Rejected(number, "the line does not fit --log-format")


CUSTOM = access_format("custom", lambda _: False, _parse)
