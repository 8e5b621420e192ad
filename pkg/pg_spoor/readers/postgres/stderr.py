"""Reads PostgreSQL's plain log, with any log_line_prefix."""

from collections.abc import Iterable

from pg_spoor.readers.postgres import prefix
from pg_spoor.readers.postgres.reading import postgres_format
from pg_spoor.readers.postgres.statements import Message, Messages
from pg_spoor.readers.records import Caution, Options, Rejected
from pg_spoor.readers.source import Record, Source
from pg_spoor.readers.wrappers.entries import Line

SPACES = " " * 8  # A log that was copied from a terminal has spaces for its tabs.
NO_PID = Caution(
    "some statements have no process id, so their connections are not told apart; "
    "put %p in log_line_prefix, or give the setting with --log-line-prefix"
)
STATEMENT_STARTS = ("duration: ", "statement: ", "execute ", "AUDIT: ")


def _messages(lines: Iterable[str], source: Source, options: Options) -> Messages:
    """The server starts each further line of a message with a tab."""
    stamp_of = prefix.stamp_reader(options.log_line_prefix, source.head)
    opened: Message | None = None
    further: Record | None = None
    for number, line in enumerate(lines, start=1):
        parts = None if line[:1] == "\t" else prefix.split(line)
        stamp = parts and stamp_of(parts[0])
        # A prefix may begin with spaces too, as %20a does.
        if stamp and not (stamp.time or stamp.pid) and line.startswith(SPACES):
            stamp = None
        if not stamp and opened and _goes_on(line):
            further = further or Record(source, opened.line, opened.text)
            further.add("\n" + line.removeprefix("\t" if line[:1] == "\t" else SPACES))
            continue
        if not stamp and not line.strip():
            continue
        if opened:
            yield opened._replace(text=str(further)) if further else opened
        opened = further = None
        if not parts or not stamp:
            yield Rejected(number, "the line does not begin with log_line_prefix and a severity")
            continue
        time, pid, session, first, client = stamp
        if not pid and parts[2].startswith(STATEMENT_STARTS):
            yield NO_PID
        server = ""
        if type(line) is Line:
            server, time = line.stream, time or line.time
        opened = Message(
            number, time, pid or "all", parts[1], parts[2], session, first, server, client
        )
    if opened:
        yield opened._replace(text=str(further)) if further else opened


def _goes_on(line: str) -> bool:
    """Some hosts drop the tab, and keep a message's lines in one entry."""
    is_indented = line.startswith(("\t", " ")) and bool(line.strip(" "))
    return is_indented or (isinstance(line, Line) and line.continues)


def _count(head: list[str]) -> int:
    count, is_open = 0, False
    for line in head:
        # In JSON or a request, a severity is only quoted.
        parts = line[:1] not in ("\t", "{") and prefix.split(line)
        is_open = bool(parts and '] "' not in parts[0] and '": "' not in parts[0]) or (
            is_open and _goes_on(line)
        )
        count += is_open
    return count


STDERR = postgres_format("stderr", _count, _messages)
