"""Finding sessions, beside the usual timeout query; trigrams, beside NLTK.

With --large: time and memory at 2 and 20 million events, with 2,000 actors and with one.
"""

import sys

from harness import backend_peak_mb, compare, scratch_database, seconds
from nltk.lm import WittenBellInterpolated
from nltk.lm.preprocessing import padded_everygram_pipeline

from pg_spoor.base.queries import Connection, call
from pg_spoor.server.connections import open_connection

TIMEOUT_QUERY = """
DROP TABLE IF EXISTS by_timeout;
CREATE TABLE by_timeout AS
SELECT id, actor, sum(starts) OVER (PARTITION BY actor ORDER BY ts, id) AS session
FROM (
    SELECT id, actor, ts,
           (ts - lag(ts) OVER stream > '40 ms' IS NOT FALSE)::int AS starts
    FROM events
    WINDOW stream AS (PARTITION BY actor ORDER BY ts, id)
) AS gaps
"""


def make_events(conn: Connection, size: int, actors: int) -> None:
    """In time order, as a log is."""
    conn.execute("DROP TABLE IF EXISTS events")
    conn.execute(
        f"""
        CREATE TABLE events AS
        SELECT row_number() OVER (ORDER BY ts, id) AS id, 'actor ' || actor AS actor, ts, event
        FROM (SELECT * FROM spoor.generate_sessions({size // 8}, {actors}) LIMIT {size}) AS trace
        """
    )
    conn.execute("VACUUM ANALYZE events")


def sessionize(conn: Connection, repeats: int = 3, **options: object) -> float:
    def run() -> None:
        conn.execute("DROP TABLE IF EXISTS found")
        call(conn, "sessionize", source="events", output="found", **options)

    return seconds(run, repeats)


def beside_peers(conn: Connection) -> None:
    make_events(conn, 2_000_000, 2000)
    call(conn, "train_sessions", model="hidden", source="events", method="hidden")
    call(conn, "train_sessions", model="entropy", source="events", method="entropy")
    usual = seconds(lambda: conn.execute(TIMEOUT_QUERY))
    for what, options, target in [
        ("Python, applying hidden", {"model": "hidden", "engine": "python"}, 1),
        ("Python, applying entropy", {"model": "entropy", "engine": "python"}, 1),
        ("Python, training and applying", {"engine": "python"}, 3),
        ("SQL, applying entropy", {"model": "entropy", "engine": "sql", "repeats": 1}, 5),
        ("SQL, applying hidden", {"model": "hidden", "engine": "sql", "repeats": 1}, 10),
    ]:
        compare(what, sessionize(conn, **options), "timeout query", usual, f"at most {target}")

    by_actor = "SELECT array_agg(event ORDER BY ts, id) FROM events GROUP BY actor"
    streams = [events for (events,) in conn.execute(by_actor)]
    compare(
        "NLTK, with the events in memory",
        seconds(lambda: WittenBellInterpolated(3).fit(*padded_everygram_pipeline(3, streams)), 1),
        "spoor.train_ngrams",
        seconds(lambda: call(conn, "train_ngrams", model="trigrams", source="events")),
        "at least 15",
    )


def growth(conninfo: str) -> None:
    for actors in (2000, 1):
        times = []
        for size in (2_000_000, 20_000_000):
            with open_connection(conninfo) as conn:
                make_events(conn, size, actors)
            with open_connection(conninfo) as conn:
                times.append(sessionize(conn, repeats=1))
                print(f"{size:,} events, {actors} actors: {backend_peak_mb(conn):.0f} MB at peak")
        compare("20 million events", times[1], "2 million", times[0], "about 10")


with scratch_database() as conninfo:
    if "--large" in sys.argv:
        growth(conninfo)
    else:
        with open_connection(conninfo) as conn:
            beside_peers(conn)
