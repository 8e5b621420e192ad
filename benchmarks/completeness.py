"""Which recordings spoor.completeness calls incomplete, whole and as a server would filter them.

A filtered log is recorded for longer, so each recording is repeated to about 200,000 statements.
"""

import sys

from harness import SHARED_DATA, scratch_database

from pg_spoor.base.queries import Connection, call
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

WORKLOADS = (
    *("wagtail_requests", "redmine", "redmine_pgbouncer", "mediawiki", "vendure", "davical"),
    *("oscar", "oscar_busy", "oscar_busy_addhost", "directus", "directus_busy", "pgbench_mix"),
)
# `unit` is the id of a transaction's BEGIN, or of a statement outside transactions.
UNITS = """
CREATE TEMP TABLE units AS
WITH marks AS (SELECT *, spoor._begins_transaction(event) AS begins FROM log)
SELECT *, CASE WHEN max(id) FILTER (WHERE begins) OVER earlier
                    > coalesce(max(id) FILTER (WHERE NOT begins) OVER earlier, 0)
               THEN max(id) FILTER (WHERE begins) OVER earlier ELSE id END AS unit
FROM marks WINDOW earlier AS (
    PARTITION BY actor ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
"""
REPEATED = """
CREATE TEMP TABLE repeated AS
SELECT id + turn * size AS id, unit + turn * size AS unit, actor || '/' || turn AS actor, event,
       ts + turn * span AS ts, duration_ms, plan_ms, parameters, failed
FROM units, (SELECT count(*) AS size, max(ts) - min(ts) AS span FROM units) AS log,
     generate_series(0, 200000 / size) AS turn
"""
FILTERS = {
    "whole": "TRUE",
    "over 1 ms": "duration_ms >= 1",
    "over 10 ms": "duration_ms >= 10",
    "10% of statements": "abs(hashint8(id)) % 10 < 1",
    "50% of statements": "abs(hashint8(id)) % 10 < 5",
    "10% of transactions": "abs(hashint8(unit)) % 10 < 1",
    "50% of transactions": "abs(hashint8(unit)) % 10 < 5",
}


def cause(conn: Connection, kept: str) -> str:
    with conn.transaction(force_rollback=True):
        conn.execute(f"CREATE TEMP VIEW kept AS SELECT * FROM repeated WHERE {kept}")
        (found,) = call(conn, "completeness", source="kept")
    return str(found["cause"] or "complete")


with scratch_database() as db, open_connection(db) as conn:
    print(" | ".join(["", *FILTERS]))
    for name in sys.argv[1:] or WORKLOADS:
        with conn.transaction(force_rollback=True):
            load(conn, [SHARED_DATA / f"workloads/{name}.log.gz"], "pg_temp.log", Options())
            conn.execute(f"{UNITS}; {REPEATED}")
            causes = [cause(conn, kept) for kept in FILTERS.values()]
        print(" | ".join([name, *causes]), flush=True)
