"""Reads the general and slow logs of MySQL and MariaDB."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from pg_spoor.readers.batches import parsing_reader
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.records import (
    QUERY_LOG,
    Event,
    Execution,
    Format,
    Options,
    Parsed,
    Reader,
    Rejected,
)
from pg_spoor.readers.source import Record, Source
from pg_spoor.readers.times import BAD_TIME, server_time
from pg_spoor.readers.wrappers.entries import Line

LAYOUT = replace(QUERY_LOG, template="mysql")
TIME = r"\d{4}-\d\d-\d\dT[\d:.]++(?:Z|[-+]\d\d:\d\d)?|\d{6} [ \d]?\d:\d\d:\d\d"
BANNER = re.compile(
    r"\S.*, Version: \d.* started with:\s*$|(?i:Tcp port: )\d|Time\s+Id\s+Command\s+Argument"
)
# Before MySQL 5.7, and in MariaDB, the time is written only when it changes.
COMMAND = re.compile(rf"(?:({TIME})\s*+|\t\t *+)(\d++) ([A-Z][A-Za-z ]{{2,20}}?)(?:\t|$)(.*)")
SLOW_START = re.compile(r"# (?:Time|User@Host): ")
CONNECT = re.compile(r"([^@\s]*+)@\S++ (?:as \S* ?)?on ?(\S*)")
USE = re.compile(r"(?im)^use `?([^`;\n]+)`?;? *$")
SLOW_HEADER = re.compile(
    r"(?:#[^\n]*+\n|use [^\n]*; *\n)*+(?:SET [^\n]*?timestamp=([\d.]+); *(?:\n|$))?"
)
# The Execute command that follows it has the statement itself.
EXECUTE = re.compile(r"(?i)\s*execute\s")
ERROR_NUMBER = re.compile(r"\b(?:Last_errno|Errno): ([1-9]\d*)")
MALFORMED_ERRORS = ("1064", "1054")  # A syntax error, and an unknown column.


class Command(NamedTuple):
    """An entry of the general log."""

    line: int
    ts: datetime | None
    thread: str
    kind: str
    argument: str
    user: str | None = None
    server: str = ""


def _entries(
    lines: Iterable[str], source: Source, begins: Callable[[str, str], object]
) -> Iterator[tuple[Record, str] | Rejected]:
    """Each with its server, since the lines of several containers may be mixed.

    `begins` sees a line and the one before it. The banner recurs at each FLUSH LOGS.
    """
    entries: dict[str, Record] = {}
    previous: dict[str, str] = {}
    for number, line in enumerate(lines, start=1):
        server = line.stream if isinstance(line, Line) else ""
        if (banner := BANNER.match(line, 0, 500)) or begins(line, previous.get(server, "")):
            if server in entries:
                yield entries.pop(server), server
            if not banner:
                entries[server] = Record(source, number, line)
        elif server in entries:
            entries[server].add("\n" + line)
        elif line.strip():
            yield Rejected(number, "a line of an entry whose beginning is missing")
        previous[server] = line
    yield from ((entry, server) for server, entry in entries.items())


def _time(text: str, options: Options) -> datetime | None:
    if text[6:7] == " ":
        text = f"20{text[:2]}-{text[2:4]}-{text[4:6]} {text[7:].strip():0>8}"
    try:
        return server_time(text, options.timezone)
    except ValueError:
        return None


def _commands(
    lines: Iterable[str], source: Source, options: Options
) -> Iterator[Command | Rejected]:
    # After FLUSH LOGS, entries have no time until the second changes. They get the next one.
    first = next((match[1] for match in map(COMMAND.match, source.head) if match and match[1]), "")
    times: dict[str, str] = {}
    for found in _entries(lines, source, lambda line, _: COMMAND.match(line)):
        if isinstance(found, Rejected):
            yield found
            continue
        entry, server = found
        if match := COMMAND.match(text := str(entry)):
            time = times[server] = match[1] or times.get(server, first)
            if (ts := _time(time, options)) or not time:
                argument = text[match.start(4) :].rstrip()
                yield Command(entry.line, ts, match[2], match[3], argument, None, server)
            else:
                yield Rejected(entry.line, BAD_TIME)


def command_events(commands: Iterable[Command | Rejected], connections: Connections) -> Parsed:
    numbers, unknown = itertools.count(1), Execution()
    clients: dict[tuple[str, str], Execution] = {}
    for command in commands:
        if isinstance(command, Rejected):
            yield command
            continue
        line, ts, thread, kind, argument, user, server = command
        client = clients.get(key := (server, thread), unknown)
        if kind in ("Connect", "Quit"):
            connections.close(thread, server=server)
            clients.pop(key, None)
            if login := CONNECT.match(argument):
                clients[key] = Execution(db_user=login[1] or None, database=login[2] or None)
        elif kind == "Init DB":
            clients[key] = client._replace(database=argument)
        elif kind == "Execute" or (kind == "Query" and not EXECUTE.match(argument)):
            execution = client._replace(db_user=user) if user else client
            actor = connections.actor(thread, server=server)
            yield Event(next(numbers), line, ts, actor, argument, execution)
            if use := USE.fullmatch(argument):
                clients[key] = client._replace(database=use[1])


def _general(
    lines: Iterable[str], connections: Connections, source: Source, options: Options
) -> Parsed:
    return command_events(_commands(lines, source, options), connections)


def _begins_slow_entry(line: str, previous: str) -> bool:
    return bool(SLOW_START.match(line)) and not previous.startswith("# Time: ")


def _slow(
    lines: Iterable[str], connections: Connections, source: Source, options: Options
) -> Parsed:
    numbers = itertools.count(1)
    databases: dict[str, str] = {}
    local_times: dict[str, str] = {}
    for found in _entries(lines, source, _begins_slow_entry):
        if isinstance(found, Rejected):
            yield found
            continue
        entry, server = found
        if header := SLOW_HEADER.match(text := str(entry)):
            statement = text[header.end() :].rstrip()
            seconds = re.search(r"Query_time: (\d{1,9}(?:\.\d+)?)", header[0])
            thread = re.search(r"\b(?:Id|Thread_id): +(\d+)", header[0])
            # The server writes `use` when the database differs from that of the entry before.
            if named := re.search(r"\bSchema: (\S*)", header[0]) or USE.search(header[0]):
                databases[server] = named[1]
            # The line with the time is exact to the microsecond, but has a zone only since 5.7.
            time = re.match(r"# Time: (\d{4}-\S+)", header[0]) or header
            # Old servers give only a local time, and only when it changes.
            if local := re.match(rf"# Time: ({TIME})", header[0]):
                local_times[server] = local[1]
            if "# administrator command: " in text[: header.end() + 30]:
                continue
            if not seconds or not statement:
                yield Rejected(entry.line, "not a whole entry of a slow log")
            elif ts := _time(time[1] or local_times.get(server, ""), options):
                duration_ms = round(float(seconds[1]) * 1000, 6)
                actor = connections.actor(thread[1] if thread else "all", server=server)
                user = re.search(r"User@Host: ([^\[\s]+)", header[0])
                error = ERROR_NUMBER.search(header[0])
                execution = Execution(
                    duration_ms,
                    failed=bool(error),
                    malformed=bool(error and error[1] in MALFORMED_ERRORS),
                    db_user=user[1] if user else None,
                    database=databases.get(server) or None,
                )
                yield Event(next(numbers), entry.line, ts, actor, statement, execution)
            else:
                yield Rejected(entry.line, BAD_TIME)


def _reader(
    read: Callable[[Iterable[str], Connections, Source, Options], Parsed],
) -> Callable[[Source, Options], Reader]:
    return lambda source, options: parsing_reader(
        LAYOUT, lambda lines, connections: read(lines, connections, source, options), options
    )


def _count(head: list[str], begins: Callable[[str], object], lines_each: int) -> int:
    """A statement may have any lines, so a file that begins as this log accounts for them all."""
    count = sum(map(bool, map(begins, head)))
    is_first = any(begins(line) or BANNER.match(line, 0, 500) for line in head[:2])
    return len(head) if count and is_first else count * lines_each


GENERAL = Format(
    "mysql-general",
    lambda head: (
        _count(head, COMMAND.match, 1) or sum(bool(BANNER.match(line, 0, 500)) for line in head[:3])
    ),
    _reader(_general),
    "it holds no statement; set general_log = ON, or long_query_time = 0 for a slow log",
)
SLOW = Format(
    "mysql-slow",
    lambda head: _count(head, SLOW_START.match, 4),
    _reader(_slow),
    "it holds no statement; set long_query_time = 0",
)
