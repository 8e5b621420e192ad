"""spoor.train_embeddings beside gensim: speed, quality and, with --large, memory.

Our time includes reading the table and storing the vectors, in a new connection.
gensim is given its sessions in memory.
"""

import sys
import time
from itertools import pairwise

import numpy as np
from gensim.models import Word2Vec
from harness import SHARED_DATA, backend_peak_mb, compare, scratch_database

from pg_spoor.base.queries import call
from pg_spoor.loader import load
from pg_spoor.readers.records import Options
from pg_spoor.server.connections import open_connection

TOPIC_SIZE, PATHS, SESSION_LENGTH = 100, 20_000, 20
ARTICLE = {"dimensions": 300, "window_size": 10, "min_count": 10, "epochs": 5}
# Four requests in ten stray from the session's topic, so that purity stays short of 1.
PLANTED = f"""
SELECT setseed(0);
CREATE TABLE planted AS
SELECT id, id / {SESSION_LENGTH} AS session, '/p/' || CASE WHEN random() < 0.4
    THEN floor(random() * {PATHS})
    ELSE id / {SESSION_LENGTH} * 7 % {PATHS // TOPIC_SIZE} * {TOPIC_SIZE}
         + floor(random() ^ 1.5 * {TOPIC_SIZE}) END AS event
FROM generate_series(0, {{events}} - 1) AS id;
ANALYZE planted
"""
SESSIONS = "SELECT array_agg(event ORDER BY id) FROM {} GROUP BY session ORDER BY session"


def ours(db, table, **settings):
    with open_connection(db) as conn:
        started = time.perf_counter()
        call(conn, "train_embeddings", model="m", source=table, **settings)
        taken = time.perf_counter() - started
        query = "SELECT event, vector FROM spoor.embeddings('m')"
        return taken, dict(conn.execute(query, binary=True).fetchall())


def theirs(sessions, dimensions, window_size, threads=1, **settings):
    started = time.perf_counter()
    found = Word2Vec(
        sessions, sg=1, vector_size=dimensions, window=window_size, workers=threads, **settings
    ).wv
    return time.perf_counter() - started, {event: found[event] for event in found.index_to_key}


def neighbours(vectors, events, asked):
    """The ten nearest of `events` to each of `asked`."""
    unit = np.array([vectors[event] for event in events], np.float32)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    places = {event: n for n, event in enumerate(events)}
    rows = [places[event] for event in asked]
    similarity = unit[rows] @ unit.T
    similarity[range(len(rows)), rows] = -np.inf
    nearest = np.argpartition(-similarity, 10, axis=1)[:, :10]
    return {event: {events[n] for n in row} for event, row in zip(asked, nearest, strict=True)}


def purity(vectors):
    def topic(event):
        return int(event[3:]) // TOPIC_SIZE

    found = neighbours(vectors, sorted(vectors), sorted(vectors)[::10])
    return np.mean([topic(other) == topic(event) for event in found for other in found[event]])


def report_quality(what, our_score, their_score):
    print(
        f"{what}: {our_score:.3f}; gensim: {their_score:.3f};"
        f" difference {our_score - their_score:+.3f} (target at least -0.02)"
    )


def planted_topics(db, conn):
    conn.execute(PLANTED.format(events=400_000))
    sessions = [events for (events,) in conn.execute(SESSIONS.format("planted"))]
    for threads, target in ((1, "at most 0.33"), (2, "under 1")):
        our_time, our_vectors = ours(db, "planted", threads=threads, **ARTICLE)
        their_time, their_vectors = theirs(sessions, threads=threads, **ARTICLE)
        what = f"{len(our_vectors):,} paths, {threads} thread(s)"
        compare(what, our_time, "gensim", their_time, target)
        report_quality("  neighbour purity", purity(our_vectors), purity(their_vectors))


def next_page(db, conn):
    """How often a held-out request is among the ten nearest to the one before it."""
    load(conn, [SHARED_DATA / "weblogs/wordpress_blog_2016.log.gz"], "log", Options())
    call(conn, "sessionize", source="log", output="visits")
    for name, test in (("seen", "<>"), ("held_out", "=")):
        conn.execute(
            f"CREATE TABLE {name} AS SELECT id, session, event FROM log JOIN visits USING (id)"
            f" WHERE hashint8(session) % 5 {test} 0"
        )
    seen, held_out = (
        [events for (events,) in conn.execute(SESSIONS.format(name))]
        for name in ("seen", "held_out")
    )
    models = ours(db, "seen", **ARTICLE)[1], theirs(seen, **ARTICLE)[1]
    known = models[0].keys() & models[1].keys()
    steps = [
        (one, other)
        for events in held_out
        for one, other in pairwise(events)
        if one != other and {one, other} <= known
    ]
    found = [neighbours(vectors, sorted(known), sorted(known)) for vectors in models]
    hits = [np.mean([other in near[one] for one, other in steps]) for near in found]
    report_quality("next page among the ten nearest, WordPress log", *hits)


def memory(db, conn):
    peaks = {}
    for events in (2_000_000, 20_000_000):
        conn.execute("DROP TABLE IF EXISTS planted;" + PLANTED.format(events=events))
        with open_connection(db) as fresh:
            call(fresh, "train_embeddings", model="m", source="planted", **ARTICLE | {"epochs": 1})
            peaks[events] = backend_peak_mb(fresh)
        print(f"{events:,} events: peak {peaks[events]:.0f} MB, of which 46 MB are the vectors")
    growth = (peaks[20_000_000] - peaks[2_000_000]) * 2**20 / 18_000_000
    print(f"each further event takes {growth:.1f} bytes (target: a few)")


with scratch_database() as conninfo, open_connection(conninfo) as connection:
    for part in [memory] if "--large" in sys.argv else [planted_topics, next_page]:
        part(conninfo, connection)
