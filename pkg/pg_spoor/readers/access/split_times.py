"""Times that Apache writes by strftime's patterns, in one %{...}t or in several."""

import re
from datetime import datetime
from functools import lru_cache

FRACTIONS = {"msec_frac": r"\d{3}", "usec_frac": r"\d{6}"}
SHORTHANDS = {
    "%F": "%Y-%m-%d",
    "%T": "%H:%M:%S",
    "%R": "%H:%M",
    "%D": "%m/%d/%y",
    "%r": "%I:%M:%S %p",
    "%c": "%a %b %e %H:%M:%S %Y",
    "%h": "%b",
}
# Others are two digits.
SHAPES = {
    "%Y": r"\d{4}",
    "%j": r"\d{3}",
    "%s": r"\d{9,10}",
    "%z": r"[-+]\d\d:?\d\d|Z",
    "%Z": r"[A-Za-z]{1,5}|[-+]\d++",
    **dict.fromkeys(["%e", "%k", "%l"], r" ?\d\d?"),
    **dict.fromkeys(["%a", "%A", "%b", "%B", "%p"], "[A-Za-z]+"),
}
AS_STRPTIME = {"%e": "%d", "%k": "%H", "%l": "%I"}


def _pieces(pattern: str) -> list[str]:
    """Text and directives in turn."""
    return re.split("(%.)", re.sub("%.", lambda match: SHORTHANDS.get(match[0], match[0]), pattern))


def shape(pattern: str, group: str = "?:") -> str:
    return FRACTIONS.get(pattern) or "".join(
        "(" + group + SHAPES.get(piece, r"\d\d") + ")" if place % 2 else re.escape(piece)
        for place, piece in enumerate(_pieces(pattern))
    )


@lru_cache(maxsize=64)
def _reader(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    directives = [AS_STRPTIME.get(each, each) for each in _pieces(pattern)[1::2]]
    return re.compile(shape(pattern, group="")), directives


def joined(whole: str | None, parts: list[tuple[str, str]]) -> str:
    """One time from each part's pattern and text, and the time of a plain %t if there is one."""
    fraction = next((f".{text}" for pattern, text in parts if pattern in FRACTIONS), "")
    found: dict[str, str] = {}
    for pattern, text in parts:
        reader, directives = _reader(pattern)
        if match := reader.fullmatch(text):
            found = dict(zip(directives, match.groups(), strict=True)) | found
    if whole := whole or found.get("%s"):
        return re.sub(r"^\d{9,10}$|:\d\d(?= )", lambda match: match[0] + fraction, whole, count=1)
    zone = found.pop("%z", "") or found.get("%Z", "")
    found.pop("%Z", None)
    if not found.keys() & {"%Y", "%y"}:
        return ""
    try:
        moment = datetime.strptime("|".join(map(str.strip, found.values())), "|".join(found))
    except ValueError:
        return ""
    return f"{moment.isoformat(' ')}{fraction} {zone}".rstrip()
