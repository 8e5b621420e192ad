"""The default beside the fitted timeout on generated shapes, and its time in the SQL engine.

Usage: sessions_default.py [SEEDS]. The seeds start at 1000, and were not used in tuning.
"""

import sys
from functools import partial
from pathlib import Path

from harness import compare, scratch_database, seconds

from pg_spoor.base.queries import call, value
from pg_spoor.server.connections import open_connection

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from shapes import SHAPES, shaped_rows
from support import create_table
from trace_support import EVENT_COLUMNS, session_f, sessionize

SEEDS = range(1000, 1000 + int(sys.argv[1] if sys.argv[1:] else 20))
LOOSE_ORDER = {
    # Visitors come back after hours, start at the home page half the time, and follow links.
    "31,000 clicks": """
        SELECT n AS id, n / 62 AS actor,
               CASE WHEN starts AND random() < 0.5 THEN 0
                    ELSE n % 7 * 10 + floor(random() ^ 2 * 30) END::text AS event,
               sum(CASE WHEN starts THEN 20000 ELSE 25 END
                   * exp(2 * (random() + random() + random()) - 3)) OVER (ORDER BY n) AS ts
        FROM (SELECT n, random() < 0.15 AS starts FROM generate_series(1, 31000) AS n) AS clicks
    """,
    "20,000 rows of short actors": """
        SELECT n AS id, n / 4 AS actor, floor(random() * 50)::text AS event,
               sum(5 - 30 * ln(1 - random())) OVER (ORDER BY n) AS ts
        FROM generate_series(1, 20000) AS n
    """,
}

with scratch_database() as conninfo, open_connection(conninfo) as db:
    for name, query in LOOSE_ORDER.items():
        with db.transaction(force_rollback=True):
            db.execute(f"SELECT setseed(0); CREATE TABLE events AS {query}; ANALYZE events")
            times = [seconds(partial(sessionize, db, engine=each)) for each in ("sql", "python")]
            compare(f"{name} in SQL", times[0], "in Python", times[1], "3")

    for name in SHAPES:
        gains, errors = [], []
        for seed in SEEDS:
            with db.transaction(force_rollback=True):
                create_table(db, "events", EVENT_COLUMNS, shaped_rows(name, seed))
                sessionize(db, method="timeout")
                fitted = session_f(db)
                call(db, "train_sessions", model="m", source="events", engine="python")
                sessionize(db, model="m")
                found = session_f(db)
                expected = value(db, "SELECT summary -> 'expected_f' FROM spoor.models")
            gains.append(found - fitted)
            errors += [] if expected is None else [abs(expected - found)]
        print(
            f"{name}: F over the fitted timeout's: mean {sum(gains) / len(gains):+.2f},"
            f" least {min(gains):+.2f} (target -0.05); expected_f within 0.15 in"
            f" {sum(error <= 0.15 for error in errors)} of {len(errors)}",
            flush=True,
        )
