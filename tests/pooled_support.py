"""Query logs whose requests borrow a connection for each statement or transaction."""

import json
import random

from support import create_table, read_csv, shared

from pg_spoor.base.queries import value
from pg_spoor.loader import load
from pg_spoor.readers.records import Options

COLUMNS = """id bigint, actor text, ts float8, event text, raw text, duration_ms float8, tags jsonb,
             session bigint"""


def pooled_rows(seed, requests=300, per_second=40, tagged=lambda template: False):
    """Requests of six routes that arrive at random, each about one of many users."""
    rng = random.Random(seed)
    statements, clock = [], 1000.0
    for request in range(requests):
        clock += rng.expovariate(per_second)
        route, user, at = rng.randrange(6), rng.randrange(1000, 9000), clock
        units = [["select * from users where id = ?"]]
        units += [[f"select * from t{route}_{n} where user_id = ?"] for n in range(3 + route)]
        if route % 2:
            units.insert(2, ["begin", f"update t{route} set n = ?", "commit"])
        for unit in units:
            connection = f"{request}/{at}"
            for template in unit:
                at += rng.lognormvariate(-5, 0.5)
                statements.append((at, connection, template, user, request))
    lent, free, rows = {}, [f"c{n}" for n in range(20)], []
    for number, (at, unit, template, user, request) in enumerate(sorted(statements), start=1):
        connection = lent[unit] = lent.get(unit) or free.pop(rng.randrange(-3, 0))
        if template != "begin" and not template.startswith("update"):
            free.append(connection)
        tags = json.dumps({"request_id": f"r{request}"}) if tagged(template) else None
        raw = template.replace("?", str(user))
        rows.append((number, connection, round(at, 3), template, raw, 0.1, tags, request))
    return rows


def create_pooled(db, name="events", seed=0, **shape):
    create_table(db, name, COLUMNS, pooled_rows(seed, **shape))


def load_workload(db, name):
    """Makes the loaded log `log`, and the view `events`, where `known` labels the first half."""
    load(db, [shared(f"workloads/{name}.log.gz")], "log", Options())
    truth = read_csv(shared(f"workloads/{name.removesuffix('_tagged')}.csv.gz"))
    sessions = [(n, row["session"]) for n, row in enumerate(truth, start=1)]
    create_table(db, "truth", "id bigint, session text", sessions)
    db.execute(f"""
        CREATE TABLE events AS
        SELECT *, CASE WHEN min(id) OVER (PARTITION BY session) <= {len(truth) // 2} THEN session END AS known
        FROM log JOIN truth USING (id);
        CREATE VIEW second_halves AS SELECT * FROM events WHERE known IS NULL
    """)


CONCURRENCY = """
SELECT date_part('epoch', sum(ended - began)) / date_part('epoch', max(ended) - min(began))
FROM (SELECT min(ts) AS began, max(ts) AS ended FROM events GROUP BY session) AS sessions
"""
# Each copy has its own connections and is moved on by a share of the log's length. Requests that
# pass the end come round to the start.
COPIES = """
DROP TABLE IF EXISTS copies;
CREATE TABLE copies AS
WITH span AS (SELECT max(ts) AS last, max(ts) - min(ts) AS length FROM events),
moved AS (
    SELECT e.*, n, date_trunc('milliseconds', length * n / {copies}) - length
        * (min(ts) OVER (PARTITION BY session, n) + length * n / {copies} > last)::int AS shift
    FROM events e, span, generate_series(0, {copies} - 1) AS n
)
SELECT row_number() OVER (ORDER BY ts + shift, n, id) AS id, actor || '/' || n AS actor,
       ts + shift AS ts, event, raw, duration_ms, parameters, session || '/' || n AS session,
       regexp_replace(application, '(:[0-9]+)$', '\\1' || n) AS application
FROM moved ORDER BY 1 LIMIT {most};
ANALYZE copies
"""


def overlay(db, at_once, most=60_000):
    """Makes `copies`, a busier log, from `events`. False if that is nearly as busy already."""
    copies = round(at_once / value(db, CONCURRENCY))
    if copies > 1:
        db.execute(COPIES.format(copies=copies, most=most))
    return copies > 1
