"""What readers take and yield."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import pyarrow as pa

from pg_spoor.readers.arrays import Flags, Integers
from pg_spoor.readers.connections import Connections
from pg_spoor.readers.source import RECORD_LIMIT_MB, Source

DIALECTS = ("postgresql", "mysql", "sqlserver")
TEMPLATES = ("auto", *DIALECTS, "path", "none")


@dataclass(frozen=True)
class Layout:
    """The table for one kind of log. `event` is the `template` of the column `template_of`.

    Where an event table has several columns of ids, `users` and `visitors` name them.
    """

    name: str
    extra_columns: Mapping[str, str]
    template: str
    template_of: str = "raw"
    users: Sequence[str] = ()
    visitors: Sequence[str] = ()

    @property
    def columns(self) -> dict[str, str]:
        """Those that a reader fills, with their types."""
        return {"ts": "timestamptz", "actor": "text", "raw": "text", **self.extra_columns}


class Execution(NamedTuple):
    """The extra columns of a query log. `plan_ms` is the part of the duration in parse and bind."""

    duration_ms: float | None = None
    plan_ms: float | None = None
    parameters: list[str | None] | None = None
    failed: bool = False
    db_user: str | None = None
    database: str | None = None
    application: str | None = None
    # The server could not make sense of it, so what look like names in it may be values.
    malformed: bool = False
    # It ran a named statement that was parsed for an earlier call.
    prepared: bool = False
    # The first line of the server's message, if it failed.
    error: str | None = None


QUERY_LOG = Layout(
    "query log",
    {
        "duration_ms": "double precision",
        "plan_ms": "double precision",
        "parameters": "text[]",
        "failed": "boolean",
        "db_user": "text",
        "database": "text",
        "application": "text",
        "malformed": "boolean",
        "prepared": "boolean",
        "error": "text",
    },
    "postgresql",
)
ACCESS_LOG = Layout(
    "access log",
    {
        "ip": "text",
        "method": "text",
        "path": "text",
        "status": "integer",
        "bytes": "bigint",
        "referrer": "text",
        "user_agent": "text",
        "host": "text",
        "forwarded": "boolean",
        "duration_ms": "double precision",
        "started_at": "timestamptz",
    },
    "path",
    "path",
)
EVENT_TABLE = Layout("event table", {}, "auto")


class Event(NamedTuple):
    """What a parser of lines finds. A query log's events may come out of order."""

    number: int  # In its file, from 1.
    line: int  # Its first.
    ts: datetime | None
    actor: str | None
    raw: str
    extras: tuple[Any, ...]  # The layout's extra columns, in order.


@dataclass(frozen=True)
class Batch:
    """Some events: the number and first line of each, and the layout's `columns`."""

    numbers: Integers
    lines: Integers
    rows: pa.RecordBatch

    def where(self, wanted: Flags) -> "Batch":
        if wanted.all():
            return self
        return Batch(self.numbers[wanted], self.lines[wanted], self.rows.filter(wanted))


class RepeatedHeader(NamedTuple):
    """Here another of several joined tables begins."""

    line: int


class Rejected(NamedTuple):
    """The reason goes into reports, so it never quotes the log."""

    line: int
    reason: str


class Caution(NamedTuple):
    """A warning about a whole file. It never quotes the log either."""

    text: str


HEADER_FOR_PEER = Caution(
    "its clients' addresses are those of a header such as X-Forwarded-For, which a client can forge"
)
Parsed = Iterator[Event | Rejected | Caution]
Records = Iterator[Batch | Rejected | Caution | RepeatedHeader]


@dataclass(frozen=True)
class Options:
    """The command line's options for reading; docs/loading.md describes them."""

    format: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    log_line_prefix: str | None = None
    log_format: str | None = None
    client: str = "auto"
    path_rules: Sequence[str] = ()
    template: str | None = None
    timezone: tzinfo | None = None
    time_format: str | None = None
    year: int | None = None
    encoding: str = "utf-8"
    record_limit: int = RECORD_LIMIT_MB
    source: str | None = None
    again: bool = False
    # Keys inside an event table's JSON that are to be columns too.
    nested: Sequence[str] = ()
    # Not an option: what the readers of the table's earlier files have `settled`.
    settled: Mapping[str, str] = field(default_factory=dict)


class Reader(NamedTuple):
    """Reads the lines of one file, as often as it is asked to.

    If `resumable`, it can read the file's first lines and then its last, without those between.
    `settled` holds its choices, such as the order of day and month, which later loads must follow.
    With `is_export`, the same events may stand in other lines or another order the next time.
    """

    layout: Layout
    read: Callable[[Iterable[str], Connections], Records]
    resumable: bool = True
    settled: Mapping[str, str] = {}
    is_export: bool = False
    # Of an event table: the columns that give the time, the actor and the event.
    columns_used: Mapping[str, Sequence[str]] = {}


@dataclass(frozen=True)
class Format:
    """`recognises` says how many of a file's first lines it accounts for.

    `if_empty` says why a file may hold no event.
    """

    name: str
    recognises: Callable[[list[str]], int]
    reader: Callable[[Source, Options], Reader]
    if_empty: str
    strict_encoding: bool = False
