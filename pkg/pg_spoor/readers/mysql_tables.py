"""Reads the tables mysql.general_log and mysql.slow_log, saved as CSV or by `mysql --batch`."""

import itertools
import re
from collections.abc import Iterable, Iterator

from pg_spoor.base.errors import InputError
from pg_spoor.readers.batches import parsing_reader
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.mysql import LAYOUT, Command, command_events
from pg_spoor.readers.records import Event, Execution, Format, Options, Parsed, Reader, Rejected
from pg_spoor.readers.source import Source
from pg_spoor.readers.tables import delimited
from pg_spoor.readers.tables.dates import Dates
from pg_spoor.readers.times import BAD_TIME

GENERAL_COLUMNS = {"event_time", "argument"}
SLOW_COLUMNS = {"start_time", "query_time", "sql_text"}
DURATION = re.compile(r"(\d{1,3}):(\d\d):(\d\d(?:\.\d+)?)", re.ASCII)
HEXADECIMAL = re.compile(r"0x((?:[0-9A-Fa-f]{2})++)")
# The slow log lists the protocol's commands under their names, in place of a statement.
COMMANDS = {
    *("Prepare", "Execute", "Fetch", "Close stmt", "Reset stmt", "Long Data", "Init DB", "Ping"),
    *("Quit", "Connect", "Change user", "Reset Connection", "Reset connection", "Set option"),
    *("Field List", "Statistics", "Processlist", "Kill", "Refresh", "Debug", "Shutdown", "Sleep"),
    *("Binlog Dump", "Binlog Dump GTID", "Register Slave", "Register Replica", "Bulk_execute"),
}
ESCAPES = {"\\n": "\n", "\\t": "\t", "\\\\": "\\"}


def _is_header(names: list[str]) -> bool:
    return GENERAL_COLUMNS | {"thread_id"} <= {*names} or {*names} >= SLOW_COLUMNS


def _statement(cell: str, is_batch: bool) -> str:
    """The column is a blob, which clients may show in hexadecimal."""
    if blob := HEXADECIMAL.fullmatch(cell):
        return bytes.fromhex(blob[1]).decode(errors="backslashreplace").replace("\0", "\\x00")
    return re.sub(r"\\[nt\\]", lambda match: ESCAPES[match[0]], cell) if is_batch else cell


def _reader(source: Source, options: Options) -> Reader:
    table = delimited.table(source, _is_header)
    if not _is_header(table.names):
        raise InputError("it lacks the columns of mysql.general_log and of mysql.slow_log")
    is_general = "argument" in table.names
    time, text = ("event_time", "argument") if is_general else ("start_time", "sql_text")
    is_batch = any(f"\t{text}" in line or f"{text}\t" in line for line in source.head[:1])

    dates = Dates(lambda: table.column(time, source.lines()), options)

    def commands(lines: Iterable[str]) -> Iterator[tuple[Command, dict[str, str]] | Rejected]:
        for found in table.rows(lines):
            if isinstance(found, Rejected):
                yield found
                continue
            row = dict(zip(table.names, found[1], strict=True))
            try:
                ts = dates.read(row[time])
            except ValueError:
                yield Rejected(found[0], BAD_TIME)
                continue
            thread, kind = (
                row.get("thread_id", "").strip().removesuffix(".0") or "all",
                row.get("command_type"),
            )
            user = re.match(r"[^\[\s]*", row.get("user_host", ""))
            argument = _statement(row[text], is_batch)
            command = Command(found[0], ts, thread, kind or "Query", argument, user and user[0])
            yield command._replace(server=row.get("server_id", "")), row

    def general(lines: Iterable[str], connections: Connections) -> Parsed:
        found = (each if isinstance(each, Rejected) else each[0] for each in commands(lines))
        return command_events(found, connections)

    def slow(lines: Iterable[str], connections: Connections) -> Parsed:
        numbers = itertools.count(1)
        for found in commands(lines):
            if isinstance(found, Rejected):
                yield found
            elif not (clock := DURATION.fullmatch(found[1]["query_time"].strip())):
                yield Rejected(found[0].line, "query_time is not hours, minutes and seconds")
            elif not found[0].argument:
                yield Rejected(found[0].line, "the statement's text is missing")
            elif found[0].argument not in COMMANDS:
                command, row = found
                seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
                duration_ms = round(seconds * 1000, 6)
                execution = Execution(
                    duration_ms,
                    db_user=command.user or None,
                    database=row.get("db", "").strip() or None,
                )
                actor = connections.actor(command.thread, server=command.server)
                yield Event(
                    next(numbers), command.line, command.ts, actor, command.argument, execution
                )

    return parsing_reader(LAYOUT, general if is_general else slow, options)


TABLE = Format(
    "mysql-table",
    lambda head: any(_is_header(each.names) for each in delimited.headers(head)),
    _reader,
    "it holds no statement; set log_output = 'TABLE', and general_log = ON",
)
