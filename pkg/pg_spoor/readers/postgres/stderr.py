"""Reads PostgreSQL's plain log, with any log_line_prefix."""

import re
from collections.abc import Iterable

from pg_spoor.readers.postgres import prefix
from pg_spoor.readers.postgres.statements import Message, Messages, postgres_format
from pg_spoor.readers.records import Caution, Options, Rejected
from pg_spoor.readers.source import Record, Source

INDENTS = ("\t", " " * 8)  # A log that was copied from a terminal has spaces for its tabs.
CONTAINER = re.compile(r"[A-Za-z][\w.-]* +\| ")  # As `docker compose logs` begins each line.
NO_PID = Caution(
    "some statements have no process id, so their connections are not told apart; "
    "put %p in log_line_prefix, or give the setting with --log-line-prefix"
)


def _messages(lines: Iterable[str], source: Source, options: Options) -> Messages:
    """The server starts each further line of a message with a tab."""
    head = source.head
    if (name := head and CONTAINER.match(head[0])) and all(
        line.startswith(name[0]) for line in head[:-1]
    ):
        head = [line.removeprefix(name[0]) for line in head]
        lines = (line.removeprefix(name[0]) for line in lines)
    stamp_of = prefix.stamp_reader(options.log_line_prefix, head)
    opened: Message | None = None
    further: Record | None = None
    for number, line in enumerate(lines, start=1):
        parts = None if line.startswith(INDENTS) else prefix.split(line)
        if opened and not parts and line.startswith(("\t", " ")) and line.strip(" "):
            further = further or Record(source, opened.line, opened.text)
            further.add("\n" + line.removeprefix("\t" if line[0] == "\t" else INDENTS[1]))
            continue
        if not parts and not line.strip():
            continue
        if opened:
            yield opened._replace(text=str(further)) if further else opened
        opened = further = None
        if not parts or not (stamp := stamp_of(parts[0])):
            yield Rejected(number, "the line does not begin with log_line_prefix and a severity")
            continue
        time, pid, session, first, client = stamp
        if not pid and parts[2].startswith(("duration: ", "statement: ", "execute ")):
            yield NO_PID
        opened = Message(number, time, pid or "all", parts[1], parts[2], session, first, "", client)
    if opened:
        yield opened._replace(text=str(further)) if further else opened


STDERR = postgres_format("stderr", lambda head: any(map(prefix.split, head)), _messages)
