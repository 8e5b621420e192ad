"""The record of what has been loaded into a table. sql/migrations/0015_loads.sql describes it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from psycopg.types.range import Int8Range

from pg_spoor.base.queries import Connection, Row, call, result
from pg_spoor.loader.digests import Digests
from pg_spoor.readers.arrays import Flags, Integers

STORED_EVENT = np.dtype([("digest", "<u8"), ("time", "<i8")])
STORED_AT_ONCE = 1 << 18
# The fields of a Load that are stored together, as JSON.
OUTLINE = ("earliest", "latest", "open_events", "beginning", "server", "is_forwarded")


@dataclass(frozen=True)
class Events:
    """Each one's digest, and its time in microseconds or, in a file without times, its place."""

    digests: Digests
    times: Integers

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, which: Flags | Integers | slice) -> "Events":
        if not isinstance(which, slice) and which.dtype == bool and which.all():
            return self
        return Events(self.digests[which], self.times[which])


def joined(parts: Iterable[Events]) -> Events:
    every = [Events(np.zeros(0, np.uint64), np.zeros(0, np.int64)), *parts]
    return Events(
        np.concatenate([each.digests for each in every]),
        np.concatenate([each.times for each in every]),
    )


class OpenEvent(NamedTuple):
    """One that later lines may complete: a half-written line, or a connection's last statement.

    It is known again by its time and by how its identifying texts begin.
    """

    id: int
    line: int
    time: int
    digest: int
    text_lengths: list[int]
    texts_checksum: int
    row_checksum: int


class Beginning(NamedTuple):
    """The whole file of a load, which need not be read again where a later file begins with it."""

    length: int
    checksum: str
    last_line: int  # Where its last event starts.
    rejected: list[int]
    options: str  # A checksum of those under which these lines were rejected.


@dataclass(eq=False)
class Load:
    """A file, with the earlier files that it repeated. It has no `id` until it is saved."""

    file: str
    format: str
    lines: int
    events: int
    ids: list[Int8Range]
    earliest: int
    latest: int
    open_events: list[OpenEvent] = field(default_factory=list)
    beginning: Beginning | None = None
    # Of a query log: what keeps its connections apart from other servers'.
    server: str = ""
    # Of an access log: a line showed that all its addresses come from a header.
    is_forwarded: bool = False
    id: int | None = None
    # Its events that are not open: the loads under which they are stored, and those not yet stored.
    stored_in: list[int] = field(default_factory=list)
    unsaved: list[Events] = field(default_factory=list)

    def overlaps(self, earliest: int, latest: int) -> bool:
        return self.earliest <= latest and earliest <= self.latest


class History:
    """The loads into one table. `loads` are those of one source, and `released` its older ones."""

    def __init__(self, conn: Connection, table: str, source: str | None) -> None:
        self._conn, self._table, self.source = conn, table, source
        rows = call(conn, "_loads_into", target=table)
        own = [row for row in rows if row["source"] == source]
        self.kind: str | None = rows[0]["kind"] if rows else None
        self.all_ids = [each for row in rows for each in _ids(row)]
        # How the table's events were made (`retemplating`), and this source read (`remembered`).
        self.templates: dict[str, Any] = rows[-1]["templates"] if rows else {}
        self.reading: dict[str, Any] = own[-1]["reading"] if own else {}
        self.loads = [_load(row) for row in own if not row["released"]]
        self.released = [row for row in own if row["released"]]
        self._closed: dict[Load, Events] = {}
        self._earlier_ids = [each for row in own for each in _ids(row)]

    def own_ids(self) -> list[Int8Range]:
        """Those of this source's rows."""
        return self._earlier_ids + [ids for load in self.loads if not load.id for ids in load.ids]

    def closed_events(self, load: Load) -> Events:
        if load not in self._closed:
            parts = (np.frombuffer(part, STORED_EVENT) for part in self.stored(load.stored_in))
            stored = (Events(part["digest"], part["time"]) for part in parts)
            self._closed[load] = joined([*stored, *load.unsaved])
        return self._closed[load]

    def stored(self, load_ids: list[int]) -> Iterator[bytes]:
        query = "SELECT digests FROM spoor._load_digests WHERE load_id = ANY(%s::bigint[])"
        parts = self._conn.execute(query, [load_ids], binary=True) if load_ids else ()
        return (part for (part,) in parts)

    def add(self, load: Load, replaces: list[Load]) -> None:
        for old in replaces:
            self._closed.pop(old, None)
            load.ids += old.ids
            load.stored_in += old.stored_in
            load.unsaved += old.unsaved
            load.earliest = min(load.earliest, old.earliest)
            load.latest = max(load.latest, old.latest)
            load.is_forwarded |= old.is_forwarded
        self.loads = [each for each in self.loads if each not in replaces] + [load]

    def save(
        self, kind: str, reading: Mapping[str, object], templates: Mapping[str, object]
    ) -> None:
        for load in self.loads:
            if not load.id:
                self._save(load, kind)
        settings = {"source": self.source, "reading": reading, "templates": templates}
        call(self._conn, "_record_reading", target=self._table, **settings)

    def _save(self, load: Load, kind: str) -> None:
        load.id = result(
            self._conn,
            "_record_load",
            target=self._table,
            source=self.source,
            file=load.file.encode(errors="backslashreplace").decode(),
            format=load.format,
            kind=kind,
            lines=load.lines,
            events=load.events,
            outline={name: getattr(load, name) for name in OUTLINE},
            ids=load.ids,
            replaces=load.stored_in,
        )
        for events in load.unsaved:
            for start in range(0, len(events), STORED_AT_ONCE):
                some = events[start : start + STORED_AT_ONCE]
                part = np.rec.fromarrays([some.digests, some.times], STORED_EVENT).tobytes()
                self._conn.execute(
                    "INSERT INTO spoor._load_digests VALUES (%s, %b)", [load.id, part]
                )


def _load(row: Row) -> Load:
    outline = row["outline"] | {
        "open_events": [OpenEvent(*each) for each in row["outline"]["open_events"]],
        "beginning": row["outline"]["beginning"] and Beginning(*row["outline"]["beginning"]),
    }
    described = row["file"], row["format"], row["lines"], row["events"], _ids(row)
    return Load(*described, **outline, id=row["id"], stored_in=[row["id"]])


def _ids(row: Row) -> list[Int8Range]:
    return [Int8Range(ids.lower, ids.upper) for ids in row["ids"]]
