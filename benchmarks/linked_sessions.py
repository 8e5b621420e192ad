"""Requests in the recorded query logs: session F, with expected_f in brackets.

Arguments name logs. --busy adds overlays, whole seconds and labels, and --sql uses that engine.
With --speed, generated logs at 50 requests at once instead, beside the usual timeout query.
"""

import sys
import tempfile
from pathlib import Path

from generated import QueryLog
from harness import backend_peak_mb, compare, scratch_database, seconds
from pooled_support import load_workload, overlay
from support import SHARED_DATA

from pg_spoor.base.queries import call
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

LOGS = [
    *("davical", "directus", "directus_busy", "mediawiki", "oscar", "oscar_busy"),
    *("oscar_busy_addhost", "pgbench_mix", "redmine", "redmine_pgbouncer"),
    *("redmine_pgbouncer_tagged", "vendure", "wagtail_requests"),
]
# One stretch after another, each with statements and values of its own.
REPEATED = """
CREATE TABLE many AS
SELECT n * last + id AS id, actor, ts + n * span AS ts, event || ' ' || n % 20 AS event,
       replace(raw, '= ', '= ' || n) AS raw, duration_ms, db_user, database, application
FROM (SELECT max(id) AS last, max(ts) - min(ts) AS span FROM log) AS whole,
     generate_series(0, {copies} - 1) AS n, log;
ALTER TABLE many ADD PRIMARY KEY (id)
"""
TIMEOUT_QUERY = """
CREATE TABLE by_timeout AS
SELECT id, sum(starts) OVER (PARTITION BY actor ORDER BY ts, id) AS session
FROM (SELECT id, actor, ts,
             ((ts - lag(ts) OVER (PARTITION BY actor ORDER BY ts, id) < '50 ms')
             IS NOT TRUE)::int AS starts FROM many) AS gaps;
DROP TABLE by_timeout
"""


def scored(db, source, truth=None, **options):
    engine = "sql" if "--sql" in sys.argv else "auto"
    how = {"source": source, "output": "found", "replace": True, "engine": engine}
    (said,) = call(db, "sessionize", **how, **options)
    (scores,) = call(db, "evaluate_sessions", source=truth or source, sessions="found")
    expected = "none" if said["expected_f"] is None else f"{said['expected_f']:.2f}"
    return f"{scores['session_f']:.2f} ({expected})"


def accuracy(db, name):
    load_workload(db, name)
    figures = {"default": scored(db, "log", "events")}
    if (path := SHARED_DATA / f"workloads/{name}.requests.jsonl.gz").exists():
        load(db, [path], "hits", Options())
        if "--sql" not in sys.argv:
            figures["with requests"] = scored(db, "log", "events", requests="hits")
    if "--busy" in sys.argv:
        figures["half labelled"] = scored(db, "events", "second_halves", labels="known")
        for at_once in (3, 10, 50):
            if overlay(db, at_once):
                figures[f"{at_once} at once"] = scored(db, "copies")
        db.execute("UPDATE events SET ts = date_trunc('second', ts)")
        figures["whole seconds"] = scored(db, "events")
    print(f"{name}:", "; ".join(f"{what} {each}" for what, each in figures.items()), flush=True)


def speed(conninfo, db):
    log = QueryLog(requests=16_500, routes=60, at_once=50, held_for="transaction")
    with tempfile.TemporaryDirectory() as folder:
        load(db, [log.write(Path(folder, "queries.log"))], "log", Options())
    for copies, level in [(2, 2), (2, 1), (20, 1)]:
        db.execute(REPEATED.format(copies=copies))
        db.execute("VACUUM ANALYZE many")
        with open_connection(conninfo) as fresh:
            how = {"source": "many", "output": "found", "replace": True, "level": level}
            ours = seconds(lambda how=how: call(fresh, "sessionize", **how), 1)
            peak = backend_peak_mb(fresh)
        theirs = seconds(lambda: db.execute(TIMEOUT_QUERY), 1)
        what = f"level {level} of {copies * len(log.logged):,} statements ({peak:.0f} MB)"
        compare(what, ours, "the timeout query", theirs, "linear, and under 1 GB")
        db.execute("DROP TABLE many")


with scratch_database() as conninfo, open_connection(conninfo) as db:
    if "--speed" in sys.argv:
        speed(conninfo, db)
    else:
        for name in [each for each in sys.argv[1:] if not each.startswith("--")] or LOGS:
            with db.transaction(force_rollback=True):
                accuracy(db, name)
