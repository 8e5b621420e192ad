"""The record of what has been loaded into a table."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from psycopg.types.json import Jsonb
from psycopg.types.range import Int8Range

from pg_spoor.base.queries import Connection, Row, call, value
from pg_spoor.loader.inputs import Input
from pg_spoor.loader.marks import LINES_THAT_PROVE, MARK_BYTES, Marks
from pg_spoor.loader.outline import Outline


@dataclass(frozen=True, eq=False)
class Load:
    id: int
    kind: str
    lines: int
    ids: list[Int8Range]
    beginning: bytes
    outline: Outline


def _load(row: Row) -> Load:
    outline = Outline(**row["outline"])
    ids = [Int8Range(each.lower, each.upper) for each in row["ids"]]
    return Load(row["id"], row["kind"], row["lines"], ids, row["beginning"], outline)


class History:
    """The caller's loads into one table."""

    def __init__(self, conn: Connection, table: str) -> None:
        self._conn = conn
        self._table = table
        self.loads = [_load(row) for row in call(conn, "earlier_loads", target=table)]

    def marks(self, load: Load) -> Iterator[bytes]:
        query = "SELECT spoor.load_marks(%s, %s)"
        parts = (value(self._conn, query, [load.id, part]) for part in itertools.count())
        return itertools.takewhile(bool, parts)

    def record(
        self, file: Input, marks: Marks, outline: Outline, ids: Int8Range, replaces: set[Load]
    ) -> None:
        """`ids` are those of the new rows."""
        (row,) = call(
            self._conn,
            "record_load",
            target=self._table,
            file=str(file.path).encode(errors="backslashreplace").decode(),
            format=file.format.name,
            kind=file.reader.layout.name,
            lines=marks.lines,
            events=outline.events,
            outline=Jsonb(vars(outline)),
            ids=[ids, *(each for load in replaces for each in load.ids)],
            beginning=next(marks.parts())[: MARK_BYTES * LINES_THAT_PROVE],
            replaces=[load.id for load in replaces],
        )
        for part, data in enumerate(marks.parts()):
            self._conn.execute(
                "SELECT spoor.record_load_marks(%s, %s, %b)", [row["id"], part, data]
            )
        self.loads = [each for each in self.loads if each not in replaces] + [_load(row)]
