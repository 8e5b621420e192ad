"""How next_events, update_ngrams and a replaced output grow with the size of the data.

Usage: ngrams_speed.py [DISTINCT_EVENTS [SMOOTHING]]
"""

import statistics
import sys
from functools import partial

from harness import scratch_database, seconds, timings

from pg_spoor.base.queries import call, value
from pg_spoor.server.connections import open_connection

UPDATES = 200
ROWS = """
    SELECT n AS id, n / 20 AS actor, n AS ts, 'e' || abs(hashint4(n)) % {distinct} AS event
    FROM generate_series({first}, {last}) AS n
"""


def measure(distinct: int, smoothing: str) -> None:
    size = distinct * 3
    with scratch_database() as conninfo, open_connection(conninfo) as db:
        rows = ROWS.format(distinct=distinct, first=1, last=size)
        db.execute(f"CREATE TABLE events AS {rows}; ANALYZE events".encode())
        db.execute("CREATE TABLE recent (LIKE events)")
        call(db, "train_ngrams", model="m", source="events", smoothing=smoothing)
        context = [value(db, "SELECT event FROM events WHERE id = 1")]
        ask = partial(call, db, "next_events", model="m", context=context)
        asking = [seconds(ask)]

        def next_batch() -> None:
            """100 new rows, some with events that the model has never seen."""
            first = size + 1 + 100 * len(asking)
            rows = ROWS.format(distinct=distinct * 11 // 10, first=first, last=first + 99)
            db.execute(f"DELETE FROM recent; INSERT INTO recent {rows}".encode())
            asking.append(seconds(ask, 1))

        update = partial(call, db, "update_ngrams", model="m", source="recent")
        adding = timings(update, next_batch, repeats=UPDATES)
        sizes = []
        for _ in range(6):
            call(db, "sessionize", source="events", output="found", timeout="1 h", replace=True)
            sizes.append(value(db, "SELECT pg_total_relation_size('found')"))
    print(
        f"{distinct} distinct events, {smoothing}:",
        f"next_events: {asking[0] * 1000:.1f} ms; right after an update: {spread(asking[2:])}",
        f"{UPDATES} of update_ngrams with 100 rows: {spread(adding)}",
        f"six replaced outputs reach {max(sizes) / sizes[0]:.2f} times the first",
        sep="\n  ",
        flush=True,
    )


def spread(times: list[float]) -> str:
    figures = {
        "first": times[0],
        "median": statistics.median(times),
        "mean": statistics.mean(times),
        "median of the last 20": statistics.median(times[-20:]),
    }
    return ", ".join(f"{name} {figure * 1000:.1f} ms" for name, figure in figures.items())


if __name__ == "__main__":
    largest = int(sys.argv[1]) if len(sys.argv) > 1 else 126_000
    for size in (largest // 10, largest):
        measure(size, sys.argv[2] if len(sys.argv) > 2 else "witten_bell")
