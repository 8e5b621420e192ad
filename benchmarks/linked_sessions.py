"""Linked sessions on the pooled logs: accuracy as recorded, on busier servers and on whole seconds.

With --speed, 2 million statements instead, beside the usual timeout query.
"""

import sys
import time
from pathlib import Path

from harness import backend_peak_mb, compare, scratch_database, seconds

from pg_spoor.base.queries import call, value
from pg_spoor.server.connections import open_connection

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from pooled_support import load_workload

LOGS = ("redmine_pgbouncer", "vendure", "mediawiki", "redmine", "redmine_pgbouncer_tagged")
# Copies of the log, each on its own connections and moved on by a share of the log's length. With
# `wraps`, requests that pass the end come round to the start, so that all copies overlap.
COPIES = """
CREATE TABLE copies AS
WITH span AS (SELECT max(ts) AS last, max(ts) - min(ts) AS length FROM events),
moved AS (
    SELECT e.*, n, CASE WHEN NOT {wraps} THEN n * (length + '5 s') ELSE
        date_trunc('milliseconds', length * n / {copies}) - length
        * (min(ts) OVER (PARTITION BY session, n) + length * n / {copies} > last)::int END AS shift
    FROM events e, span, generate_series(0, {copies} - 1) AS n
)
SELECT row_number() OVER (ORDER BY ts + shift, n, id) AS id, actor || '/' || n AS actor,
       ts + shift AS ts, event, raw, duration_ms, parameters, session || '/' || n AS session
FROM moved ORDER BY 1 LIMIT {most};
ALTER TABLE copies ADD PRIMARY KEY (id);
ANALYZE copies
"""
CONCURRENCY = """
SELECT date_part('epoch', sum(ended - began)) / date_part('epoch', max(ended) - min(began))
FROM (SELECT min(ts) AS began, max(ts) AS ended FROM events GROUP BY session) AS sessions
"""
TIMEOUT_QUERY = """
CREATE TABLE by_timeout AS
SELECT id, sum(starts) OVER (PARTITION BY actor ORDER BY ts, id) AS session
FROM (SELECT id, actor, ts,
             ((ts - lag(ts) OVER (PARTITION BY actor ORDER BY ts, id) < '50 ms')
             IS NOT TRUE)::int AS starts FROM copies) AS gaps;
DROP TABLE by_timeout
"""


def report(db, what, source, scored=None, **options):
    started = time.perf_counter()
    (said,) = call(db, "sessionize", source=source, output="found", replace=True, **options)
    took = time.perf_counter() - started
    (scores,) = call(db, "evaluate_sessions", source=scored or source, sessions="found")
    print(
        f"  {what}: F {scores['session_f']:.2f}, match {scores['match_score']:.2f},"
        f" expected F {said['expected_f']:.2f}; {said['method']},"
        f" {said['events']:,} statements in {took:.1f} s",
        flush=True,
    )


def accuracy(db, name):
    load_workload(db, name)
    concurrency = value(db, CONCURRENCY)
    print(f"{name}, with {concurrency:.1f} requests at once")
    report(db, "no labels", "log", "events")
    report(db, "first half labelled", "events", "second_halves", labels="known")
    if name not in LOGS[:3]:
        return
    for wanted in (3, 10, 50):
        if (copies := round(wanted / concurrency)) > 1:
            db.execute(COPIES.format(copies=copies, wraps=True, most=60_000))
            report(db, f"about {wanted} at once", "copies")
            db.execute("DROP TABLE copies")
    db.execute("UPDATE events SET ts = date_trunc('second', ts)")
    report(db, "whole seconds", "events")


def speed(conninfo, db):
    load_workload(db, LOGS[0])
    for size in (200_000, 2_000_000):
        db.execute(COPIES.format(copies=size // 16_000 + 1, wraps=False, most=size))
        db.execute("VACUUM copies")
        with open_connection(conninfo) as fresh:
            how = {"source": "copies", "output": "found", "replace": True}
            ours = seconds(lambda how=how: call(fresh, "sessionize", **how), 1)
            peak = backend_peak_mb(fresh)
        theirs = seconds(lambda: db.execute(TIMEOUT_QUERY), 2)
        what = f"training and linking {size:,} statements ({peak:.0f} MB)"
        compare(what, ours, "the timeout query", theirs, "at most 5, at 2 million")
        db.execute("DROP TABLE copies")


with scratch_database() as conninfo, open_connection(conninfo) as db:
    if "--speed" in sys.argv:
        speed(conninfo, db)
    else:
        for name in sys.argv[1:] or LOGS:
            with db.transaction(force_rollback=True):
                accuracy(db, name)
