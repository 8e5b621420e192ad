"""Loads a file of baskets into a table, and measures how alike two such tables are."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from psycopg import sql
from xopen import xopen

from pg_spoor.base.errors import InputError
from pg_spoor.base.queries import Connection, value

COLUMNS = ("basket", "item", "customer", "ts")
NEW_TABLE = "CREATE TABLE {} (basket text, item text, customer text, ts timestamptz)"
KS_DISTANCE = """
SELECT max(abs(gap))::float8 FROM (
    SELECT sum(a.frequency) OVER up_to / sum(a.frequency) OVER () AS first,
           sum(b.frequency) OVER up_to / sum(b.frequency) OVER () AS second
    FROM spoor.basket_histogram(%(real)s, %(measure)s, customer => 'customer') AS a
    FULL JOIN spoor.basket_histogram(%(made)s, %(measure)s, customer => 'customer') AS b
        USING (value)
    WINDOW up_to AS (ORDER BY value)
) AS shares, LATERAL (SELECT coalesce(first, 0) - coalesce(second, 0) AS gap) AS gaps
"""
ITEMSETS = """
SELECT count(a.items), count(b.items), count(*) FILTER (WHERE a.items = b.items)
FROM spoor.frequent_itemsets(%(real)s, %(support)s) AS a
FULL JOIN spoor.frequent_itemsets(%(made)s, %(support)s) AS b ON a.items = b.items
"""
LONG_BASKETS = """
SELECT array_agg(DISTINCT item ORDER BY item) AS items FROM {} GROUP BY basket
HAVING count(DISTINCT item) >= 8
"""
COPIES = """
SELECT coalesce(avg((real.items IS NOT NULL)::integer), 0)::float8
FROM ({made}) AS made LEFT JOIN (SELECT DISTINCT items FROM ({real}) AS long) AS real USING (items)
"""


def load_baskets(conn: Connection, path: Path, table: str) -> None:
    """A new table of basket, item, customer and ts, from CSV or from one basket a line."""
    name = sql.Identifier(*table.split("."))
    conn.execute(sql.SQL(NEW_TABLE).format(name))
    with conn.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(name)) as copy:
        try:
            for row in _rows(path):
                copy.write_row(row)
        except (csv.Error, EOFError, UnicodeDecodeError) as error:
            raise InputError(f"cannot read {path}: {error}") from error
    conn.execute(sql.SQL("ANALYZE {}").format(name))


def _rows(path: Path) -> Iterator[tuple[object, ...]]:
    with xopen(path, "rt", encoding="utf-8-sig", newline="") as file:
        if ".csv" not in path.suffixes:
            for basket, line in enumerate(file, start=1):
                yield from ((basket, item, None, None) for item in line.split())
            return
        reader = csv.DictReader(file)
        if not {"basket", "item"} <= set(reader.fieldnames or []):
            raise InputError(f"{path} needs columns named basket and item")
        yield from (tuple(row.get(column) or None for column in COLUMNS) for row in reader)


@dataclass(frozen=True)
class Likeness:
    """Of a made table to a real one. Both have the columns that `load_baskets` gives."""

    conn: Connection
    real: str
    made: str

    def ks_distance(self, measure: str) -> float:
        tables = {"real": self.real, "made": self.made}
        return float(value(self.conn, KS_DISTANCE, tables | {"measure": measure}))

    def itemsets(self, support: float) -> tuple[int, int, int]:
        """The numbers of frequent itemsets: real, made, and in both."""
        arguments = {"real": self.real, "made": self.made, "support": support}
        ((real, made, same),) = self.conn.execute(ITEMSETS, arguments)
        return real, made, same

    def copies(self) -> float:
        """The share of the made baskets of eight or more items that equal a real one."""
        real, made = (
            sql.SQL(LONG_BASKETS).format(sql.Identifier(x)) for x in (self.real, self.made)
        )
        return float(value(self.conn, sql.SQL(COPIES).format(real=real, made=made)))
