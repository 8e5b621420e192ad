"""Recorded workloads with their request logs, and how much time ends up on the wrong endpoint."""

import random

from support import SHARED_DATA, create_table, read_csv, shared

from pg_spoor.base.queries import call
from pg_spoor.loader import load
from pg_spoor.readers.records import Options

BACKGROUND = "(background)"
# Where no request log was recorded, a request starts 1 to 8 ms before its first statement and
# ends a log-normal time, with a median of 10 ms, after its last.
MADE_REQUESTS = """
SELECT setseed(0);
CREATE TEMP TABLE hits AS
WITH requests AS MATERIALIZED (
    SELECT route, min(ts - duration_ms * interval '1 ms') - (1 + 7 * random()) * interval '1 ms' AS started_at,
           max(ts) + 10 * exp(sqrt(-2 * ln(1 - random())) * cos(2 * pi() * random())) * interval '1 ms' AS ended_at
    FROM (SELECT * FROM queries ORDER BY id) AS queries WHERE route LIKE '/%' GROUP BY session, route ORDER BY session
)
SELECT route AS event, 'GET' AS method, 200 AS status, started_at,
       1000 * date_part('epoch', ended_at - started_at) AS duration_ms
FROM requests
"""


def load_recording(db, name):
    """Makes the tables `queries`, which has each statement's true route, and `hits`."""
    db.execute(
        "DROP TABLE IF EXISTS pg_temp.log, pg_temp.access, pg_temp.truth, pg_temp.queries, pg_temp.hits"
    )
    load(db, [shared(f"workloads/{name}.log.gz")], "pg_temp.log", Options())
    truth = read_csv(shared(f"workloads/{name}.csv.gz"))
    rows = [(n, row["session"], _path(row["route"])) for n, row in enumerate(truth, start=1)]
    create_table(db, "pg_temp.truth", "id bigint, session text, route text", rows)
    db.execute("""
        CREATE TEMP TABLE queries AS
        SELECT id, actor, ts, event, duration_ms, session, route FROM log JOIN truth USING (id)
    """)
    if (requests := SHARED_DATA / f"workloads/{name}.requests.jsonl.gz").exists():
        load(db, [requests], "pg_temp.access", Options())
        columns = "event, method, status, started_at, duration_ms"
        db.execute(f"CREATE TEMP TABLE hits AS SELECT {columns} FROM access")
    else:
        db.execute(MADE_REQUESTS)


def overlay(db, at_once, seed=0):
    """Lays copies over the recording, each rotated in time, and returns how many requests are open."""
    first, seconds, last_id = db.execute(
        "SELECT min(ts), date_part('epoch', max(ts) - min(ts)) + 1, max(id) FROM queries"
    ).fetchone()
    (each,) = db.execute("SELECT sum(duration_ms) / 1000 / %s FROM hits", [seconds]).fetchone()
    rng = random.Random(seed)
    shifts = [round(rng.uniform(0, seconds), 3) for _ in range(1, round(at_once / each))]
    given = {"first": first, "seconds": seconds, "last_id": last_id, "shifts": shifts}
    copies = "unnest(%(shifts)s::float8[]) WITH ORDINALITY AS copies (shift, copy)"
    db.execute(
        f"""INSERT INTO queries
        SELECT id + copy * %(last_id)s, actor || '/' || copy,
               ts + (shift - CASE WHEN ts + shift * interval '1 s' > %(first)s + %(seconds)s * interval '1 s'
                                  THEN %(seconds)s ELSE 0 END) * interval '1 s',
               event, duration_ms, session || '/' || copy, route
        FROM queries, {copies}""",
        given,
    )
    # A request comes twice, and one of the two lies outside the query log unless it spans the seam.
    db.execute(
        f"""INSERT INTO hits (event, method, status, started_at, duration_ms)
        SELECT event, method, status, started_at + (shift - turns * %(seconds)s) * interval '1 s', duration_ms
        FROM hits, {copies}, generate_series(0, 1) AS turns""",
        given,
    )
    db.execute("ANALYZE queries, hits")
    return each * (len(shifts) + 1)


def misplaced(db):
    """Half the sum, over endpoints, of the difference between the true and the reported share."""
    query = "SELECT route, sum(duration_ms) / sum(sum(duration_ms)) OVER () FROM queries GROUP BY 1"
    differences = dict(db.execute(query).fetchall())
    for row in call(db, "endpoints", source="queries", requests="hits"):
        name = BACKGROUND if row["background"] else row["endpoint"]
        differences[name] = differences.get(name, 0) - row["share"]
    return sum(map(abs, differences.values())) / 2


def _path(route):
    if route.startswith(("job", "background")):
        return BACKGROUND
    return "/" + "".join(letter if letter.isalnum() else "_" for letter in route)
