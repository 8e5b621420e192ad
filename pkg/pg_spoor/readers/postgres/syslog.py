"""Reads PostgreSQL's messages from syslog and from Heroku, where they are split into pieces."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from pg_spoor.readers.postgres import prefix
from pg_spoor.readers.postgres.reading import postgres_format
from pg_spoor.readers.postgres.statements import Message, Messages
from pg_spoor.readers.postgres.stderr import NO_PID, STATEMENT_STARTS
from pg_spoor.readers.records import Caution, Options, Rejected
from pg_spoor.readers.source import Record, Source
from pg_spoor.readers.times import MONTH_NAMES, MONTHS
from pg_spoor.readers.wrappers.prefixes import ISO, syslog_header, syslog_text

# Heroku names the database. The server numbers its messages, and the pieces of each.
PIECE = re.compile(r"(?: ?\[([A-Z]\w*+)] )?(?:\[(\d++)(?:-(\d++))?](?: |$))?")
OTHER_PROGRAM = re.compile(rf"(?:\d+ )?(?:<\d+>(?:1 )?)?(?:{ISO}|(?:{MONTH_NAMES}) [ \d]?\d) ")
# The server cuts a line at the last space within 900 bytes.
NEARLY_FULL_PIECE = 890
# The pieces of a message are sent at once, so few other lines come between them.
LINES_BETWEEN_PIECES = 1000


class Piece(NamedTuple):
    """A line of syslog. `serial` numbers the message, and `place` the piece within it."""

    time: str
    server: str
    program: str
    pid: str
    serial: str | None
    place: str | None
    text: str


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
        self._saved = source.changed_at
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


def _piece(line: str) -> Piece | None:
    if not (header := syslog_header(line)) or not (marks := PIECE.match(line, header.end())):
        return None
    database, count, place = marks.groups()
    time, server, program, pid = header.group("time", "server", "program", "pid")
    pid = pid if pid and pid.isdecimal() else ""
    text = syslog_text(line[marks.end() :])
    return Piece(time, database or server or "", program, pid, count, place, text)


class Assembler:
    """Joins each process's pieces, and yields the messages in the order of their first lines."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        texts = [piece.text for piece in map(_piece, source.head) if piece]
        self._stamp_of = prefix.stamp_reader(options.log_line_prefix, texts)
        self._years = Years(source, options.year)
        self._year_is_given = options.year is not None
        self._waiting: deque[Pieces] = deque()
        self._open: dict[tuple[str, str], Pieces] = {}
        self._programs = {"postgres"}

    def read(self, lines: Iterable[str]) -> Messages:
        for number, line in enumerate(lines, start=1):
            if piece := _piece(line):
                yield from self._take(number, piece)
            elif line.strip() and not OTHER_PROGRAM.match(line):
                yield Rejected(number, "not a line of syslog")
            yield from self._release(number - LINES_BETWEEN_PIECES)
        yield from self._release(float("inf"))

    def _take(self, number: int, piece: Piece) -> Messages:
        key = piece.server, piece.pid or piece.program
        text, opened = piece.text, self._open.get(key)
        parts = None if text.startswith("\t") else prefix.split(text)
        if parts and (not opened or piece.place == "1" or opened.is_followed_by(parts[0])):
            self._programs.add(piece.program)
            message = self._message(number, piece, *parts)
            if message.pid == "all" and message.text.startswith(STATEMENT_STARTS):
                yield NO_PID
            if message.time and message.time[0].isalpha():
                message = message._replace(time=self._years.complete(message.time))
                if not self._year_is_given:
                    yield Caution("its times have no year, so the file's date is used; see --year")
            if opened:
                opened.ended = True
            record = Record(self._source, number, message.text)
            self._open[key] = Pieces(key, message, record, parts[0], number, text)
            self._waiting.append(self._open[key])
        elif opened and piece.place != "1":
            opened.add(number, text)
        elif piece.program in self._programs:
            yield Rejected(number, "a piece of a message whose beginning is missing")

    def _message(self, number: int, piece: Piece, start: str, severity: str, text: str) -> Message:
        time, pid, session, _, client = self._stamp_of(start) or prefix.Stamp(None, "", None, False)
        # A journal that collects the standard error names the postmaster, not the backend.
        if piece.pid and (piece.serial or f"[{pid}]" not in start):
            pid = piece.pid
        text = text.replace("\n\t", "\n")
        time, pid = time or piece.time, pid or "all"
        return Message(number, time, pid, severity, text, session, False, piece.server, client)

    def _release(self, before: float) -> Messages:
        while self._waiting and (self._waiting[0].ended or self._waiting[0].last_line < before):
            pieces = self._waiting.popleft()
            if not pieces.ended:
                del self._open[pieces.key]
            yield pieces.message._replace(text=str(pieces.text))


def _messages(lines: Iterable[str], source: Source, options: Options) -> Messages:
    return Assembler(source, options).read(lines)


def _count(head: list[str]) -> int:
    """The lines of each program that writes PostgreSQL's messages."""
    pieces = [piece for piece in map(_piece, head) if piece]
    programs = {each.program for each in pieces if each.text[:1] != "{" and prefix.split(each.text)}
    count = sum(piece.program in programs for piece in pieces)
    # Those of other programs are expected, but they must not outweigh a log among them.
    return count and max(count, len(pieces) // 10)


SYSLOG = postgres_format("syslog", _count, _messages)
HEROKU = postgres_format(
    "heroku",
    lambda head: _count(head) if any("app[postgres." in line for line in head) else 0,
    _messages,
)
