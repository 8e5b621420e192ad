"""Kinds of session, beside the usual timeout query. Its argument is the number of events."""

import sys
from functools import partial

from harness import compare, scratch_database, seconds

from pg_spoor.server.connections import open_connection

SIZE = int(sys.argv[1]) if sys.argv[1:] else 2_000_000
TIMEOUT_QUERY = """
DROP TABLE IF EXISTS by_timeout;
CREATE TABLE by_timeout AS
SELECT id, actor, sum(starts) OVER (PARTITION BY actor ORDER BY ts, id) AS session
FROM (
    SELECT id, actor, ts, (ts - lag(ts) OVER stream > '40 ms' IS NOT FALSE)::int AS starts
    FROM events WINDOW stream AS (PARTITION BY actor ORDER BY ts, id)
) AS gaps
"""
# Pages are drawn at random, the first more often, so most longer visits are unlike any other.
VISITS = """
SELECT n AS id, n / {length} % 2000 AS actor, to_timestamp(1e9 + n) AS ts, n / {length} AS session,
       'page ' || floor({pages} ^ random()) AS event
FROM generate_series(1, {size}) AS n
"""
TRACES = {
    "generated requests": f"SELECT * FROM spoor.generate_sessions({SIZE // 8}, 2000) LIMIT {SIZE}",
    "visits of 2 events": VISITS.format(size=SIZE, length=2, pages=1000),
    "visits of 10 events": VISITS.format(size=SIZE, length=10, pages=1000),
}
PREPARE = """
DROP TABLE IF EXISTS trace, events, found;
CREATE TEMP TABLE trace AS
SELECT row_number() OVER (ORDER BY ts, id) AS id, actor, ts, event, session
FROM ({}) AS rows;
CREATE TABLE events AS SELECT id, 'actor ' || actor AS actor, ts, event FROM trace;
CREATE TABLE found AS SELECT id, min(id) OVER (PARTITION BY session) AS session FROM trace
"""

with scratch_database() as db, open_connection(db) as conn:
    conn.execute("SELECT setseed(0)")
    for name, trace in TRACES.items():
        conn.execute(PREPARE.format(trace))
        conn.execute("VACUUM ANALYZE events, found")
        usual = seconds(lambda: conn.execute(TIMEOUT_QUERY))
        for function, target in [("session_kinds", "at most 1"), ("session_summary", "none")]:
            query = f"SELECT count(*) FROM spoor.{function}('events', 'found')"
            ours = seconds(partial(conn.execute, query), 2)
            compare(f"{function}, {name}", ours, "timeout query", usual, target)
