"""The record of what has been loaded into a table, and how."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from psycopg.types.range import Int8Range

from pg_spoor.base.queries import Connection, call
from pg_spoor.loader.marks import MARK_BYTES, Marks
from pg_spoor.loader.outline import Outline

PART_BYTES = MARK_BYTES << 16
BEGINNING_LINES = 100


@dataclass(eq=False)
class Load:
    """One file. It has no `id` until it is saved, and its `marks` are fetched when needed."""

    file: str
    format: str
    lines: int
    outline: Outline
    ids: list[Int8Range]
    beginning: Marks
    marks: Marks | None = None
    id: int | None = None
    replaces: list[int] = field(default_factory=list)


class History:
    """The caller's loads into one table. `loads` are those of one source."""

    def __init__(self, conn: Connection, table: str, source: str | None) -> None:
        self._conn, self._table, self.source = conn, table, source
        rows = call(conn, "earlier_loads", target=table)
        own = [row for row in rows if row["source"] == source]
        self.kind: str | None = rows[0]["kind"] if rows else None
        self.all_ids = [Int8Range(ids.lower, ids.upper) for row in rows for ids in row["ids"]]
        # Release 0.1.0 kept neither of these.
        self.templates: dict[str, Any] = (rows and rows[-1]["templates"]) or {}
        self.reading: dict[str, Any] = (own and own[-1]["reading"]) or {}
        self.loads = [
            Load(
                *(row["file"], row["format"], row["lines"], Outline(**row["outline"])),
                ids=[Int8Range(ids.lower, ids.upper) for ids in row["ids"]],
                beginning=Marks(row["beginning"]),
                id=row["id"],
            )
            for row in own
        ]

    def marks(self, load: Load) -> Marks:
        if load.marks is None:
            query = "SELECT spoor.load_marks(%s, %s)"
            parts = (next(self._binary(query, load.id, part)) for part in itertools.count())
            load.marks = Marks(b"".join(itertools.takewhile(bool, parts)))
        return load.marks

    def digests(self) -> bytes:
        ids = [load.id for load in self.loads]
        return b"".join(self._binary("SELECT spoor.load_digests(%s::bigint[])", ids))

    def add(self, load: Load, replaces: set[Load]) -> None:
        for old in replaces:
            load.ids += old.ids
            load.replaces += [old.id] if old.id else old.replaces
        self.loads = [each for each in self.loads if each not in replaces] + [load]

    def save(
        self, kind: str, digests: bytes, reading: Mapping[str, object], templates: object
    ) -> None:
        for load in self.loads:
            if not load.id:
                self._save(load, kind)
        if digests:
            query = "SELECT spoor.record_load_digests(%s, %b)"
            self._conn.execute(query, [self.loads[-1].id, digests])
        settings = {"source": self.source, "reading": reading, "templates": templates}
        call(self._conn, "record_reading", target=self._table, **settings)

    def _save(self, load: Load, kind: str) -> None:
        (row,) = call(
            self._conn,
            "record_load",
            target=self._table,
            source=self.source,
            file=load.file.encode(errors="backslashreplace").decode(),
            format=load.format,
            kind=kind,
            lines=load.lines,
            events=load.outline.events,
            outline=vars(load.outline),
            ids=load.ids,
            beginning=bytes(load.beginning),
            replaces=load.replaces,
        )
        load.id, marks = row["record_load"], load.marks or b""
        for part, start in enumerate(range(0, len(marks), PART_BYTES)):
            arguments = [load.id, part, marks[start : start + PART_BYTES]]
            self._conn.execute("SELECT spoor.record_load_marks(%s, %s, %b)", arguments)

    def _binary(self, query: str, *arguments: object) -> Iterator[bytes]:
        return (found for (found,) in self._conn.execute(query, arguments, binary=True))
