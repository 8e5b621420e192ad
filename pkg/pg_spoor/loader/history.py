"""Knows a file again by the checksums of its lines, whatever its name or compression."""

import io
import itertools
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from psycopg.types.range import Range

from pg_spoor.queries import Connection, Row, rows, value
from pg_spoor.readers.source import Source

MARK_BYTES = 4
PART_BYTES = MARK_BYTES << 16
# Files that part ways sooner than this are different logs that happen to begin alike.
LINES_THAT_PROVE = 100


def marks_of(lines: list[str]) -> bytes:
    return struct.pack(f"<{len(lines)}I", *map(zlib.crc32, map(str.encode, lines)))


class Marks:
    """The marks of a file's lines, kept on disk so that memory does not grow with the file."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self.lines = 0

    def add(self, lines: list[str]) -> None:
        self._spool.seek(0, io.SEEK_END)
        self._spool.write(marks_of(lines))
        self.lines += len(lines)

    def begin_with(self, lines: list[str]) -> bool:
        return next(self.parts(), b"").startswith(marks_of(lines))

    def parts(self) -> Iterator[bytes]:
        self._spool.seek(0)
        return iter(lambda: self._spool.read(PART_BYTES), b"")


@contextmanager
def new_marks() -> Iterator[Marks]:
    with tempfile.SpooledTemporaryFile(PART_BYTES * 16) as spool:
        yield Marks(spool)


@dataclass(frozen=True)
class Overlap:
    """The first `lines` of a file were in the earlier `load`.

    The file is "within" that one, has "grown" from it, or has "parted" from it.
    """

    load: Row
    lines: int
    relation: str


class History:
    """The caller's loads into one table."""

    def __init__(self, conn: Connection, table: str) -> None:
        self._conn = conn
        self._table = table
        self.loads = rows(conn, "SELECT * FROM spoor.earlier_loads(%s::regclass)", [table])

    def overlap(self, source: Source) -> Overlap | None:
        beginning = marks_of(list(itertools.islice(source.lines(), LINES_THAT_PROVE)))
        candidates = [load for load in self.loads if _begin_alike(load["beginning"], beginning)]
        if not candidates:
            return None
        with new_marks() as marks:
            for lines in source.blocks():
                marks.add(lines)
            found = [self._compare(source, marks, load) for load in candidates]
        return max(
            filter(None, found),
            key=lambda each: (each.lines, each.relation != "parted"),
            default=None,
        )

    def record(self, marks: Marks, ids: list[Range[int]], **facts: object) -> None:
        """`facts` are the other arguments of spoor.record_load."""
        beginning = next(marks.parts())[: MARK_BYTES * LINES_THAT_PROVE]
        facts |= {"target": self._table, "lines": marks.lines, "beginning": beginning}
        named = "".join(f", {name} => %({name})s" for name in facts)
        (load,) = rows(
            self._conn,
            f"SELECT * FROM spoor.record_load(ids => %(ids)s::text[]::int8range[]{named})",
            facts | {"ids": [f"[{each.lower},{each.upper})" for each in ids]},
        )
        for part, data in enumerate(marks.parts()):
            self._conn.execute(
                "SELECT spoor.record_load_marks(%s, %s, %b)", [load["id"], part, data]
            )
        self.loads = [each for each in self.loads if each["id"] != facts["replaces"]] + [load]

    def _compare(self, source: Source, marks: Marks, load: Row) -> Overlap | None:
        shared, last = self._shared_lines(marks, load["id"])
        if shared == marks.lines:
            return Overlap(load, shared, "within")
        if shared == load["lines"]:
            return Overlap(load, shared, "grown")
        if shared == load["lines"] - 1 and load["open_length"]:
            line = next(itertools.islice(source.lines(), shared, None), "")
            if marks_of([line[: load["open_length"]]]) == last:
                return Overlap(load, shared, "grown")
        return Overlap(load, shared, "parted") if shared >= LINES_THAT_PROVE else None

    def _shared_lines(self, marks: Marks, load_id: int) -> tuple[int, bytes]:
        """Also the earlier file's mark for the first line that differs."""
        for part, ours in enumerate(marks.parts()):
            theirs = value(self._conn, "SELECT spoor.load_marks(%s, %s)", [load_id, part]) or b""
            if not theirs.startswith(ours):
                same = next(
                    place
                    for place in range(0, len(ours), MARK_BYTES)
                    if ours[place : place + MARK_BYTES] != theirs[place : place + MARK_BYTES]
                )
                return (part * PART_BYTES + same) // MARK_BYTES, theirs[same : same + MARK_BYTES]
        return marks.lines, b""


def _begin_alike(first: bytes, second: bytes) -> bool:
    """All but the last line of the shorter one, which may be cut off."""
    length = min(len(first), len(second)) - MARK_BYTES
    return length >= 0 and first[:length] == second[:length]
