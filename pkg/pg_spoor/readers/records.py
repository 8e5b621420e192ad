"""What readers take and yield."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from itertools import compress, repeat
from operator import attrgetter
from typing import Any, NamedTuple

from pg_spoor.readers.connections import Connections
from pg_spoor.readers.source import RECORD_LIMIT_MB, Source

DIALECTS = ("postgresql", "mysql", "sqlserver")
TEMPLATES = ("auto", *DIALECTS, "path", "none")


@dataclass(frozen=True)
class Layout:
    """The table for one kind of log. `event` is the `template` of the column `template_of`.

    With `by_value`, each event is judged on its own, and `template` says only what most are.
    """

    name: str
    extra_columns: Mapping[str, str]
    template: str
    template_of: str = "raw"
    by_value: bool = False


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
EVENT_TABLE = Layout("event table", {}, "none")


class Event(NamedTuple):
    """Events may come out of order, but an event keeps its `number` when its file grows."""

    number: int  # In its file, from 1.
    line: int  # Its first.
    ts: datetime | str | None  # Text is ISO 8601 with an offset.
    actor: str | None
    raw: str
    extras: tuple[Any, ...]  # The layout's extra columns, in order.
    stream: str = ""  # In an export, the container or server that wrote it.


@dataclass(frozen=True)
class Batch:
    """Events in order, as columns. That is how they are loaded, and a reader may yield them so."""

    numbers: Sequence[int] = ()
    lines: Sequence[int] = ()
    times: Sequence[datetime | str | None] = ()
    actors: Sequence[str | None] = ()
    raws: Sequence[str] = ()
    extras: Sequence[Sequence[Any]] = ()
    streams: Sequence[str] = ()

    @classmethod
    def of(cls, events: Iterable[Event]) -> "Batch":
        if not (ordered := sorted(events, key=attrgetter("number"))):
            return cls()
        numbers, lines, times, actors, raws, extras, streams = zip(*ordered, strict=True)
        return cls(numbers, lines, times, actors, raws, list(zip(*extras, strict=True)), streams)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "Batch":
        return self._with_each_column(lambda column: column[rows])

    def __iter__(self) -> Iterator[Event]:
        extras = zip(*self.extras, strict=True) if self.extras else repeat(())
        common = self.numbers, self.lines, self.times, self.actors, self.raws
        return map(Event, *common, extras, self.streams)

    def where(self, wanted: Sequence[object]) -> "Batch":
        return self._with_each_column(lambda column: list(compress(column, wanted)))

    def _with_each_column(self, change: Callable[[Sequence[Any]], Sequence[Any]]) -> "Batch":
        common = map(change, (self.numbers, self.lines, self.times, self.actors, self.raws))
        numbers, lines, times, actors, raws = common
        extras = list(map(change, self.extras))
        return Batch(numbers, lines, times, actors, raws, extras, change(self.streams))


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
Records = Iterator[Event | Batch | Rejected | Caution]


def one_by_one(records: Records) -> Iterator[Event | Rejected | Caution]:
    for record in records:
        if isinstance(record, Batch):
            yield from record
        else:
            yield record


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
