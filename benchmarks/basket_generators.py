"""Each generator fills a table, beside generate_series filling one with the same columns.

It makes 2 million rows each, or with --large 10 million.
"""

import sys
import time

from harness import backend_peak_mb, compare, scratch_database

from pg_spoor.base.queries import value
from pg_spoor.server.connections import open_connection

ROWS = 10_000_000 if "--large" in sys.argv else 2_000_000
TIME = "to_timestamp(n) AS ts"
# For each generator: its first arguments, and columns of its types made from a number n.
GENERATORS = {
    "generate_quest": ("", "n::bigint AS basket, n % 1000 AS item"),
    "generate_nbd": ("", f"n::bigint AS basket, n::bigint AS customer, {TIME}, n % 1000 AS item"),
    "generate_baskets": (
        "'twin', ",
        f"n::bigint AS basket, (n % 1000)::text AS item, n::bigint AS customer, {TIME}",
    ),
    "generate_sessions": (
        "",
        f"n::bigint AS id, (n % 8)::text AS actor, {TIME}, 'step_1' AS event, n::bigint AS session",
    ),
}


def fill(db, query):
    """In a new connection, so that starting Python counts. Returns seconds and megabytes."""
    with open_connection(db) as conn:
        conn.execute("CHECKPOINT")
        started = time.perf_counter()
        assert conn.execute(f"CREATE TABLE filled AS {query}").rowcount == ROWS
        seconds = time.perf_counter() - started
        conn.execute("DROP TABLE filled")
        return seconds, backend_peak_mb(conn)


with scratch_database() as db:
    with open_connection(db) as conn:
        conn.execute("CREATE TABLE sales AS SELECT * FROM spoor.generate_nbd(1000)")
        value(
            conn, "SELECT spoor.train_baskets('twin', 'sales', customer => 'customer', ts => 'ts')"
        )
    bare, _ = fill(db, f"SELECT * FROM generate_series(1, {ROWS})")
    for name, (first, columns) in GENERATORS.items():
        ours, peak = fill(db, f"SELECT * FROM spoor.{name}({first}{ROWS}) LIMIT {ROWS}")
        theirs, _ = fill(db, f"SELECT {columns} FROM generate_series(1, {ROWS}) AS n")
        compare(f"{name}, {ROWS:,} rows", ours, "generate_series", theirs, "at most 4")
        print(f"  {ours / bare:.2f} times one bare column; {peak:.0f} MB (target under 500)")
