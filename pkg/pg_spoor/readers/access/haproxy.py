"""Reads HAProxy's HTTP log, as `option httplog` or the server's own log-format writes it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from pg_spoor.base.errors import InputError
from pg_spoor.readers.access.clients import HEADER_NAME, addresses
from pg_spoor.readers.access.origins import ADDRESS_LIST, HOST_NAME, MANY_CLIENTS
from pg_spoor.readers.access.requests import Fields, access_format
from pg_spoor.readers.records import Format, Options, Rejected

TAG = r"(?:\S{1,40}: )?"
# Further fields may stand before the request. A long request is cut off before its closing quote.
LINE = re.compile(
    TAG + r"(?P<peer>\S+):\d++ \[(?P<time>[^]]{20,30}+)] (?P<frontend>\S++) \S++ "
    r"(?:[-+]?\d++/){4}\+?(?P<milliseconds>-?\d++) (?P<status>-?\d++) \+?(?P<bytes>\d++) "
    r'\S++ \S++ \S{4} \S++ \S++ (?:[^\s"{]++ )*+(?:\{(?P<headers>[^}]*+)} )?(?:\{[^}]*+} )?'
    r'[^"]{0,300}+"(?P<request>[^"]*+)'
)
OWN_MESSAGE = re.compile(r"Proxy |Server |Stopping |backend |\[[A-Z]+]|\S+ \[[^]]+] \S+/\S+: ")
SAMPLED_LINES = 100

VARIABLE = re.compile(r"%(?:\{([^}]*)})?(\[[^]]*]|[A-Za-z]+)")
MEANINGS = {
    **dict.fromkeys(["tr", "t", "T", "Tl", "trg", "trl", "Ts"], "time"),
    **dict.fromkeys(["HU", "HP", "HPO", "[capture.req.uri]", "[path]"], "path"),
    **dict.fromkeys(["HM", "[capture.req.method]"], "method"),
    **dict.fromkeys(["Ta", "Tt"], "milliseconds"),
    **dict.fromkeys(["ft", "f"], "frontend"),
    **{"ci": "peer", "ST": "status", "B": "bytes", "r": "request", "HQ": "query", "hr": "headers"},
}
HEADER_MEANINGS = {"host": "host", "user-agent": "agent", "referer": "referrer"}
SHAPES = {
    "ci": r"[\w.:]+",
    "r": r"\S++ \S++ HTTP/[\d.]++|\S++",
    **dict.fromkeys(["T", "Tl", "trg", "trl"], r"\S++ [-+]\d{4}"),
    **dict.fromkeys(["tr", "t"], r"\S{20}\.\d{3}"),
}


def _meaning_of_capture(text: str) -> str | None:
    if ADDRESS_LIST.fullmatch(text) and (found := addresses(text)):
        return "host" if found[0].is_server else "forwarded"
    if text.startswith(("http://", "https://")):
        return "referrer"
    if HOST_NAME.fullmatch(text):
        return "host"
    return "agent" if re.match(r"[\w -]+/v?\d", text) else None


def _places_of_headers(sample: Sequence[Fields]) -> dict[str, int]:
    """The log does not name the headers that it captures, and a client may put anything in one.

    So each place is known by what it holds in most lines. A site's own address seldom changes.
    """
    columns = list(zip(*(fields["headers"].split("|") for fields in sample), strict=True))
    peers = len({fields["peer"] for fields in sample})
    places: dict[str, int] = {}
    for place, texts in sorted(enumerate(columns), key=lambda each: -len(set(each[1]))):
        for meaning, _ in Counter(map(_meaning_of_capture, filter(None, texts))).most_common(1):
            is_own = "forwarded" in places or peers >= MANY_CLIENTS * len(set(texts))
            if meaning:
                places.setdefault("host" if meaning == "forwarded" and is_own else meaning, place)
    return places


def _format(name: str, match: Callable[[str], re.Match[str] | None], reason: str) -> Format:
    def shape(fields: Fields) -> tuple[str, int]:
        return fields.get("frontend", ""), fields["headers"].count("|")

    def parse(lines: Iterable[str], _: Options) -> Iterator[tuple[int, str, Fields] | Rejected]:
        first = list(islice(remaining := iter(lines), SAMPLED_LINES))
        sample = [each.groupdict("") for each in map(match, first) if each]
        places: dict[tuple[str, int], dict[str, int]] = {}
        for number, line in enumerate(chain(first, remaining), start=1):
            if not (found := match(line)):
                if line.strip() and not OWN_MESSAGE.match(line):
                    yield Rejected(number, reason)
                continue
            fields = found.groupdict("") | {"absolute": "yes", "logs_start": "yes"}
            if fields.get("headers"):
                if (key := shape(fields)) not in places:
                    alike = [each for each in sample if shape(each) == key]
                    places[key] = _places_of_headers(alike or [fields])
                texts = fields["headers"].split("|")
                fields = {meaning: texts[place] for meaning, place in places[key].items()} | fields
            yield number, line, fields

    return access_format(name, lambda head: sum(map(bool, map(match, head))), parse)


def is_log_format(given: str) -> bool:
    return any(name == "ci" for _, name in VARIABLE.findall(given))


def format_of(given: str) -> Format:
    """It may have been copied with its quotes, or with the whole line of the configuration."""
    text = re.sub(r"""^\s*(?:log-format\s+)?(["']?)(.*?)\1\s*$""", r"\2", given)
    pieces = VARIABLE.split(re.sub(r"\\(.)", r"\1", text))
    pattern, used, all_quoted = [TAG, _literal(pieces[0])], {""}, False
    for flags, name, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True):
        is_quoted = "+Q" in (flags or "") or (all_quoted and "-Q" not in (flags or ""))
        if name == "o":
            all_quoted = is_quoted
            continue
        meaning = _meaning_of_variable(name)
        group = "?:" if meaning in used else f"?P<{meaning}>"
        used.add(meaning)
        pattern += [_value(name, group, is_quoted, after), _literal(after)]
    if "time" not in used or not used & {"request", "path"}:
        raise InputError("--log-format must hold the time, the client, and the request or its path")
    return _format(
        "custom", re.compile("".join(pattern)).match, "the line does not fit --log-format"
    )


def _meaning_of_variable(name: str) -> str:
    if header := re.search(r"hdr\(([A-Za-z][-\w]*)\)", name):
        is_forwarded = HEADER_NAME.search(header[1])
        return "forwarded" if is_forwarded else HEADER_MEANINGS.get(header[1].lower(), "")
    return MEANINGS.get(name, "")


def _literal(text: str) -> str:
    """HAProxy writes one space for several, also around a variable that is empty."""
    return " *+".join(map(re.escape, re.split(" +", text)))


def _value(name: str, group: str, is_quoted: bool, after: str) -> str:
    if name in ("hr", "hs"):
        return rf'(?:"?\{{({group}[^}}]*+)}}"?)?'
    plain = SHAPES.get(name) or f"[^{re.escape(after[:1] or ' ')}]*+"
    # A number gets no quotes, even where they are asked for.
    return rf'"?({group}(?<=")[^"]*+|{plain})"?' if is_quoted else f"({group}{plain})"


HAPROXY = _format(
    "haproxy", LINE.match, "not a whole line of HAProxy's HTTP log; see option httplog"
)
