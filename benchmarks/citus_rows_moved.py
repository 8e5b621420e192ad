"""Counts the rows that Citus workers send to the coordinator, at two sizes of table.

SPOOR_TEST_CITUS names the coordinator. Every node must preload pg_stat_statements.
"""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from citus_support import COORDINATOR, rows_to_coordinator, scratch_schema

from pg_spoor.base.queries import Connection, value
from pg_spoor.installation import installer

SHARDS = 8
EVENTS = """
CREATE TABLE events (id bigint, actor text, ts timestamptz, event text);
SELECT create_distributed_table('events', 'actor', shard_count => {shards});
INSERT INTO events
SELECT id, actor, ts, event FROM spoor.generate_sessions({size} / 15, actors => 200);
CREATE TABLE points (id bigint, actor text, x float8, y float8, kind boolean);
SELECT create_distributed_table('points', 'actor', colocate_with => 'events');
INSERT INTO points
SELECT id, actor, id % 2 * 4 + hashint8(id) / 1e9, id / 2 % 2 * 4 + hashint8(-id) / 1e9,
       id % 4 IN (0, 3)
FROM events;
ANALYZE events, points;
"""
SIZE = "rows in the table"
CALLS = {
    "CREATE TABLE AS (control)": "CREATE UNLOGGED TABLE copied AS TABLE events",
    "train_ngrams": "SELECT spoor.train_ngrams('ngrams', 'events')",
    "cross_entropy": "SELECT spoor.cross_entropy('ngrams', 'events')",
    "train_sessions": "SELECT spoor.train_sessions('sessions', 'events')",
    "sessionize": "SELECT spoor.sessionize('events', 'found', 'sessions')",
    "train_bkm": "SELECT spoor.train_bkm('bkm', 'points', 'kind', k => 2)",
    "bkm_e_step": "SELECT spoor.bkm_e_step('bkm', 'points')",
    "predict": "SELECT spoor.predict('bkm', 'points', 'predicted')",
}


def measure(conn: Connection, size: int) -> dict[str, int]:
    conn.execute(EVENTS.format(shards=SHARDS, size=size))
    moved = {name: rows_to_coordinator(conn, call) for name, call in CALLS.items()}
    return {SIZE: value(conn, "SELECT count(*) FROM events")} | moved


def main() -> None:
    if COORDINATOR is None:
        sys.exit("Set SPOOR_TEST_CITUS to the connection string of a Citus coordinator.")
    runs = []
    for size in (250_000, 5_000_000 if "--large" in sys.argv else 1_000_000):
        with scratch_schema() as conn:
            installer.install(conn)
            runs.append(measure(conn, size))
    small, large = runs
    print(f"{'':28}{'small':>12}{'large':>12}  share of the large table")
    for name in small:
        print(f"{name:28}{small[name]:12,}{large[name]:12,}  {large[name] / large[SIZE]:.4f}")
    print(
        "Target: only counts, statistics or a bounded sample, so no call grows as the table does."
    )


if __name__ == "__main__":
    main()
