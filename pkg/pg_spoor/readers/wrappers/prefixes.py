"""Wrappers that put something before each line."""

import re
from collections.abc import Callable, Iterable, Iterator

from pg_spoor.readers.source import Source
from pg_spoor.readers.times import MONTH_NAMES
from pg_spoor.readers.wrappers.entries import Entry, Wrapper, most_fit

ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d++)?(?:Z|[-+]\d\d:?\d\d)"
COLOUR = r"(?:\x1b\[[\d;]*+m)?"
# These put nothing before a message's further lines.
WITH_BARE_LINES = ("cloudwatch", "timestamps")
# The last of these is Heroku's, whose lines have no host.
SYSLOG_HEADERS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:\d+ )?<\d+>1 (?P<time>{ISO}) (?P<server>\S++) (?P<program>\S++) (?:postgres\.)?"
        r"(?P<pid>\S++) \S++ (?:-(?: |$)|(?:\[[^]=]*+=[^]]*+])++ )?",
        rf"(?:<\d+>)?(?P<time>{ISO}|(?:{MONTH_NAMES}) [ \d]?\d [\d:.]{{8,15}}) "
        r"(?:(?P<server>(?!\d{4}-)\w\S*+) )?"
        r"(?![A-Z]+: )(?P<program>[A-Za-z_/][^\s\[:]*+|[0-9a-f]{12})"
        r"(?:\[(?P<pid>\d++)])?:(?: |$|(?<=]:))",
        rf"(?P<time>{ISO}) (?:(?P<server>(?!\d{{4}}-)\S++) )?(?:app|heroku)\[(?P<program>[\w-]++)"
        r"(?:\.(?P<pid>\d++))?]:?(?: |$)",
    )
]


def syslog_header(line: str) -> re.Match[str] | None:
    first, second, third = SYSLOG_HEADERS
    return second.match(line) or third.match(line) or first.match(line)


def syslog_text(text: str) -> str:
    """rsyslog writes control characters in octal."""
    return text.replace("#011", "\t").replace("#012", "\n").replace("#015", "\r")


def _prefixed(
    name: str, header: Callable[[str], re.Match[str] | None], decode: Callable[[str], str] = str
) -> Wrapper:
    def entries(lines: Iterable[str], _: Source) -> Iterator[Entry]:
        stream, time = "", None
        for number, line in enumerate(lines, start=1):
            if match := header(line):
                get = match.groupdict("").get
                stream, time = f"{get('server', '')} {get('program', '')}", get("time")
                yield Entry(number, decode(line[match.end() :]), stream, time, get("part") == "P")
            elif name in WITH_BARE_LINES:
                yield Entry(number, line, stream, time, continues=True)
            elif line.strip():
                yield Entry(number, line)

    return Wrapper(name, lambda head: most_fit(head, header), entries)


def _pattern(name: str, pattern: str) -> Wrapper:
    return _prefixed(name, re.compile(pattern).match)


SYSLOG = _prefixed("syslog", syslog_header, syslog_text)
# The first that fits is taken.
PREFIXES = (
    _pattern("cri", rf"(?P<time>{ISO}) (?P<program>stdout|stderr) (?P<part>[FP])(?: |$)"),
    SYSLOG,
    _pattern("cloudwatch", r"(?P<time>[-\d]{10}T[\d:]{8}\.\d{6}\+00:00) (?P<program>\S++)(?: |$)"),
    _pattern("timestamps", rf"(?P<time>{ISO})(?: |$)"),
    _pattern("compose", rf"{COLOUR}(?P<server>[A-Za-z][\w.@-]*+) ++\|{COLOUR}(?: {COLOUR}|$)"),
    _pattern("kubectl", r"\[(?P<server>pod/[^]\s]++)](?: |$)"),
)
