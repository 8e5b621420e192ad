"""Kinds against true routes, and the loops in found sessions against those in the true ones."""

import csv
import sys

from harness import SHARED_DATA, scratch_database
from sklearn.metrics import adjusted_rand_score
from xopen import xopen

from pg_spoor.base.queries import Connection, call, rows
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

WORKLOADS = (
    *("wagtail_requests", "redmine", "redmine_pgbouncer", "mediawiki", "vendure", "davical"),
    *("oscar", "oscar_busy", "oscar_busy_addhost", "directus", "directus_busy"),
)
TRUTH = """
CREATE TEMP TABLE truth AS
SELECT * FROM unnest(%s::bigint[], %s::text[]) WITH ORDINALITY AS rows (session, route, id)
"""
KINDS = """
SELECT DISTINCT session, kind, route
FROM spoor.session_summary('log', 'truth') JOIN truth USING (session)
"""
# Written apart from spoor.findings. The only polling in these logs is a lone locking read,
# and the only function that does work without a table is DAViCal's new_sync_token.
TRUE_LOOPS = r"""
SELECT event AS template, sum(ms) AS total_ms
FROM (SELECT event, sum(duration_ms) AS ms FROM log JOIN truth USING (id)
      GROUP BY session, event HAVING count(*) >= 5) AS looping
WHERE event ~ '^(insert|update|delete|with|\(?select .* from|select new_sync_token) '
GROUP BY event ORDER BY 2 DESC
"""


def score(conn: Connection, name: str) -> str:
    with xopen(SHARED_DATA / f"workloads/{name}.csv.gz", "rt", newline="") as file:
        truth = list(csv.DictReader(file))
    load(conn, [SHARED_DATA / f"workloads/{name}.log.gz"], "pg_temp.log", Options())
    routes = [row.get("route", row["task"]) for row in truth]
    conn.execute(TRUTH, [[row["session"] for row in truth], routes])
    kinds = rows(conn, KINDS)
    agreement = adjusted_rand_score([k["route"] for k in kinds], [k["kind"] for k in kinds])

    call(conn, "sessionize", source="log", output="pg_temp.found", duration="duration_ms")
    findings = call(conn, "findings", source="log", sessions="found")
    found = {row["template"]: row["total_ms"] for row in findings if row["finding"] == "loop"}
    true = {row["template"]: row["total_ms"] for row in rows(conn, TRUE_LOOPS)}
    ratios = " ".join(f"{found.get(each, 0) / true[each]:.2f}" for each in list(true)[:5])
    return (
        f"{name}: kinds' adjusted Rand index {agreement:.2f}; the five costliest loops at {ratios}"
        f" of their cost; {len(found.keys() & true.keys())} of {len(found)} rows are true loops,"
        f" of {len(true)} there are"
    )


csv.field_size_limit(1 << 30)
with scratch_database() as db, open_connection(db) as conn:
    for name in sys.argv[1:] or WORKLOADS:
        with conn.transaction(force_rollback=True):
            print(score(conn, name), flush=True)
