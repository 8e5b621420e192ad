"""Event tables for the tests of sessions and n-grams."""

import random
from collections import Counter
from datetime import datetime

from support import column, create_table, read_csv, shared

from pg_spoor.base.queries import call

EVENT_COLUMNS = "id bigint, actor text, ts float8, event text, session bigint"
TASKS = ["pab", "pcdde", "pfg", "hij", "pabk"]
# With the session F to reach without labels, and with the first half of each actor labelled.
RECORDED_LOGS = [
    ("workloads/wagtail_requests.csv.gz", 0.93, 0.97),
    ("workloads/trac_requests.csv.gz", 0.93, 0.97),
    ("workloads/pgbench_mix.csv.gz", 0.98, 0.99),
    ("workloads/django_tasks.csv.gz", 0.55, 0.71),
    ("workloads/redmine.csv.gz", 0.98, 0.97),
    ("sessions/home_mit.csv", 0.33, 0.46),
    ("sessions/ui_reimbursement.csv", None, 0.98),
    ("sessions/hdfs_blocks.csv.gz", None, 0.98),
    ("sessions/process_sepsis.csv", None, 0.93),
]


def load_recorded(db, name):
    """Makes `events`, where `known` labels each actor's first half, and `second_halves`."""
    records = read_csv(shared(name))
    sizes, seen, table = Counter(row["actor"] for row in records), Counter(), []
    for number, row in enumerate(records):
        ts = (
            datetime.fromisoformat(row["ts"]).timestamp() if "T" in row["ts"] else row["ts"] or None
        )
        seen[row["actor"]] += 1
        known = row["session"] if seen[row["actor"]] <= sizes[row["actor"]] // 2 else None
        table.append((number, row["actor"], ts, row["event"], row["session"], known))
    create_table(
        db, "given", "id int, actor text, ts float8, raw text, session text, known text", table
    )
    event = "spoor.sql_template(raw)" if name.startswith("workloads") else "raw"
    db.execute(f"""
        CREATE TABLE events AS
        WITH templates AS MATERIALIZED (SELECT raw, {event} AS event FROM given GROUP BY raw)
        SELECT id, actor, ts, event, session, known FROM given JOIN templates USING (raw);
        CREATE VIEW second_halves AS SELECT * FROM events WHERE known IS NULL
    """)
    return "ts" if table[0][2] else None


def spell(db, *streams, name="events"):
    """One actor for each string, with an event a second for each letter; a blank ends a session."""
    rows = []
    for actor, stream in enumerate(streams):
        for word in stream.split():
            first = len(rows) + 1
            rows += [(n, actor, n, letter, first) for n, letter in enumerate(word, start=first)]
    create_table(db, name, EVENT_COLUMNS, rows)


def trace(seed, sessions=150, actors=3):
    """Rows of a small labelled trace with ties in time. It needs no PL/Python."""
    rng = random.Random(seed)
    rows, clocks = [], [0.0] * actors
    for session in range(sessions):
        actor = session % actors
        for step, event in enumerate(rng.choice(TASKS)):
            clocks[actor] += round(rng.lognormvariate(-4 if step else -2, 0.8), 2)
            event = rng.choice("xyz") if rng.random() < 0.02 else event
            rows.append((len(rows) + 1, f"a{actor}", round(clocks[actor], 2), event, session))
    return rows


def sessionize(db, source="events", **options):
    """The session of each event, in order of id."""
    call(db, "sessionize", source=source, output="found", replace=True, **options)
    return column(db, "SELECT session FROM found ORDER BY id")


def session_f(db, source="events", **options):
    return call(db, "evaluate_sessions", source=source, sessions="found", **options)[0]["session_f"]
