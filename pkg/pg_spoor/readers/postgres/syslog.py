"""Reads PostgreSQL's messages from syslog and from Heroku, where they are split into pieces."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from pg_spoor.readers.postgres import prefix
from pg_spoor.readers.postgres.statements import Message, Messages, postgres_format
from pg_spoor.readers.records import Caution, Options, Rejected
from pg_spoor.readers.source import Record, Source
from pg_spoor.readers.times import MONTH_NAMES, MONTHS

ISO = r"\d{4}-\d\d-\d\dT\S++"
PIECE = r"(?:\[(?P<count>\d++)(?:-(?P<piece>\d++))?](?: |$))?(?P<text>.*)"
CLASSIC = re.compile(
    rf"(?:<\d+>)?(?P<time>{ISO}|(?:{MONTH_NAMES}) [ \d]?\d [\d:.]{{8,15}}) (?P<server>\S++) "
    rf"(?P<program>[^\s\[]++)\[(?P<pid>\d++)]: ?{PIECE}"
)
RFC_5424 = re.compile(
    rf"(?:\d+ )?<\d+>1 (?P<time>{ISO}) (?P<server>\S++) (?P<program>\S++) (?:postgres\.)?"
    rf"(?P<pid>\d++) \S++ (?:- |(?:\[[^]=]*+=[^]]*+])++ )? ?(?:\[[A-Z]\w*+] )?{PIECE}"
)
LOGPLEX = re.compile(
    rf"(?P<time>{ISO}) (?:\S++ )?app\[(?P<program>postgres)\.(?P<pid>\d++)]:? "
    rf"(?:\[(?P<server>[A-Za-z][^]]*+)] )?{PIECE}"
)
OTHER_PROGRAM = re.compile(rf"(?:\d+ )?(?:<\d+>(?:1 )?)?(?:{ISO}|(?:{MONTH_NAMES}) [ \d]?\d) ")
# The server cuts a line at the last space within 900 bytes.
NEARLY_FULL_PIECE = 890
# The pieces of a message are sent at once, so few other lines come between them.
LINES_BETWEEN_PIECES = 1000


@dataclass
class Pieces:
    """A message that may yet go on."""

    key: tuple[str, str]
    message: Message
    text: Record
    prefix: str
    last_line: int
    last_piece: str
    ended: bool = False

    def add(self, number: int, piece: str) -> None:
        """The server's tab marks a new line, but some collectors turn it into spaces."""
        first_word = piece[:1] + piece[1:].partition(" ")[0]
        if piece.startswith("\t"):
            self.text.add("\n" + piece[1:])
        elif len((self.last_piece + first_word).encode()) >= NEARLY_FULL_PIECE:
            self.text.add(piece)
        else:
            self.text.add("\n" + piece)
        self.last_line, self.last_piece = number, piece

    def is_followed_by(self, other_prefix: str) -> bool:
        """Tells a DETAIL or the like from a piece of a statement that only mentions one."""
        same_start = other_prefix[:1].isspace() == self.prefix[:1].isspace()
        return same_start and (
            not other_prefix[:1].isspace() or abs(len(other_prefix) - len(self.prefix)) < 20
        )


class Years:
    """Supplies the year that classic syslog leaves out."""

    def __init__(self, source: Source, year: int | None) -> None:
        self._saved = datetime.fromtimestamp(source.path.stat().st_mtime)
        self._year = year
        self._month = 0

    def complete(self, text: str) -> str:
        name, day, clock = text.split()
        month = MONTHS[name]
        if self._year is None:
            saved = (self._saved.month, self._saved.day + 1)
            self._year = self._saved.year - ((month, int(day)) > saved)
            while (month, day) == (2, "29") and self._year % 4:
                self._year -= 1
        elif self._month and abs(month - self._month) > 6:
            self._year += 1 if month < self._month else -1
        self._month = month
        return f"{self._year:04}-{month:02}-{day:0>2} {clock}"


def _match(line: str) -> re.Match[str] | None:
    return LOGPLEX.match(line) or CLASSIC.match(line) or RFC_5424.match(line)


def _text(match: re.Match[str]) -> str:
    """rsyslog writes control characters in octal."""
    return match["text"].replace("#011", "\t").replace("#012", "\n").replace("#015", "\r")


class Assembler:
    """Joins each process's pieces, and yields the messages in the order of their first lines."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        texts = [_text(match) for match in map(_match, source.head) if match]
        self._stamp_of = prefix.stamp_reader(options.log_line_prefix, texts)
        self._years = Years(source, options.year)
        self._year_is_given = options.year is not None
        self._waiting: deque[Pieces] = deque()
        self._open: dict[tuple[str, str], Pieces] = {}
        self._programs = {"postgres"}

    def read(self, lines: Iterable[str]) -> Messages:
        for number, line in enumerate(lines, start=1):
            if match := _match(line):
                yield from self._take(number, match)
            elif line.strip() and not OTHER_PROGRAM.match(line):
                yield Rejected(number, "not a line of syslog")
            yield from self._release(number - LINES_BETWEEN_PIECES)
        yield from self._release(float("inf"))

    def _take(self, number: int, match: re.Match[str]) -> Messages:
        key = match["server"] or "", match["pid"]
        text, opened = _text(match), self._open.get(key)
        parts = None if text.startswith("\t") else prefix.split(text)
        if parts and (not opened or match["piece"] == "1" or opened.is_followed_by(parts[0])):
            self._programs.add(match["program"])
            message = self._message(number, match, *parts)
            if message.time and message.time[0].isalpha():
                message = message._replace(time=self._years.complete(message.time))
                if not self._year_is_given:
                    yield Caution("its times have no year, so the file's date is used; see --year")
            if opened:
                opened.ended = True
            record = Record(self._source, number, message.text)
            self._open[key] = Pieces(key, message, record, parts[0], number, text)
            self._waiting.append(self._open[key])
        elif opened and match["piece"] != "1":
            opened.add(number, text)
        elif match["program"] in self._programs:
            yield Rejected(number, "a piece of a message whose beginning is missing")

    def _message(
        self, number: int, match: re.Match[str], start: str, severity: str, text: str
    ) -> Message:
        time, pid, session, _, client = self._stamp_of(start) or prefix.Stamp(None, "", None, False)
        # A journal that collects the standard error names the postmaster, not the backend.
        if match["count"] or f"[{pid}]" not in start:
            pid = match["pid"]
        text = text.replace("\n\t", "\n")
        server = match["server"] or ""
        time = time or match["time"]
        return Message(number, time, pid, severity, text, session, False, server, client)

    def _release(self, before: float) -> Messages:
        while self._waiting and (self._waiting[0].ended or self._waiting[0].last_line < before):
            pieces = self._waiting.popleft()
            if not pieces.ended:
                del self._open[pieces.key]
            yield pieces.message._replace(text=str(pieces.text))


def _messages(lines: Iterable[str], source: Source, options: Options) -> Messages:
    return Assembler(source, options).read(lines)


def _recognises(head: list[str]) -> bool:
    return any(
        match["program"] == "postgres" or prefix.split(match["text"])
        for match in filter(None, map(_match, head))
    )


SYSLOG = postgres_format("syslog", _recognises, _messages)
HEROKU = postgres_format("heroku", lambda head: any(map(LOGPLEX.match, head)), _messages)
