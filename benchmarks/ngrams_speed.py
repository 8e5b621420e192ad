"""How next_events, update_ngrams and a replaced output grow with the size of the data."""

import sys
from functools import partial

from harness import scratch_database, seconds

from pg_spoor.base.queries import call, value
from pg_spoor.server.connections import open_connection

EVENTS = """
    CREATE TABLE events AS
    SELECT n AS id, n / 20 AS actor, n AS ts, 'e' || abs(hashint4(n)) % {distinct} AS event
    FROM generate_series(1, {distinct} * 3) AS n;
    CREATE VIEW recent AS SELECT * FROM events WHERE id <= 100;
    ANALYZE events
"""


def measure(distinct: int) -> None:
    with scratch_database() as conninfo, open_connection(conninfo) as db:
        db.execute(EVENTS.format(distinct=distinct).encode())
        call(db, "train_ngrams", model="m", source="events")
        context = [value(db, "SELECT event FROM events WHERE id = 1")]
        asking = seconds(partial(call, db, "next_events", model="m", context=context))
        adding = seconds(partial(call, db, "update_ngrams", model="m", source="recent"), 1)
        sizes = []
        for _ in range(6):
            call(db, "sessionize", source="events", output="found", timeout="1 h", replace=True)
            sizes.append(value(db, "SELECT pg_total_relation_size('found')"))
    print(
        f"{distinct} distinct events: next_events {asking * 1000:.1f} ms; "
        f"update_ngrams of 100 rows {adding:.2f} s; "
        f"six replaced outputs reach {max(sizes) / sizes[0]:.2f} times the first",
        flush=True,
    )


if __name__ == "__main__":
    largest = int(sys.argv[1]) if len(sys.argv) > 1 else 126_000
    for size in (largest // 10, largest):
        measure(size)
