import itertools
import random
from collections import defaultdict

import psycopg
import pytest
from support import create_table

from pg_spoor.base.queries import call

pytestmark = pytest.mark.python


def sequences(db, **options):
    found = call(db, "frequent_sequences", source="events", **options)
    return {"".join(row["events"]): row for row in found}


def by_brute_force(sessions, least, max_size=None, max_gap=None, max_pause=None, closed=False):
    holders = defaultdict(set)
    for number, events in enumerate(sessions):
        for size in range(1, (max_size or len(events)) + 1):
            for places in itertools.combinations(range(len(events)), size):
                if all(
                    (max_gap is None or b - a - 1 <= max_gap)
                    and (max_pause is None or events[b].ts - events[a].ts <= max_pause)
                    for a, b in itertools.pairwise(places)
                ):
                    holders["".join(events[n].event for n in places)].add(number)
    absorbed = {
        shorter
        for longer, those in holders.items()
        for n in range(len(longer))
        if closed and holders.get(shorter := longer[:n] + longer[n + 1 :]) == those
    }
    return {p: len(h) for p, h in holders.items() if len(h) >= least and p not in absorbed}


def test_sequences_equal_a_search_of_every_subsequence(db, log):
    short = [events for events in log.sessions if len(events) <= 9]
    db.execute("DELETE FROM visits WHERE session <> ALL(%s)", [[e[0].session for e in short]])
    limits = [{}, {"max_size": 3}, {"max_gap": 0}, {"max_gap": 1}, {"max_pause": 0}]
    limits += [{"max_gap": 2, "max_pause": 3, "max_size": 4}]
    for limit, closed in itertools.product(limits, (False, True)):
        given = limit | ({"max_pause": f"{limit['max_pause']} s"} if "max_pause" in limit else {})
        found = sequences(db, sessions="visits", min_support=2 / len(short), closed=closed, **given)
        counts = {pattern: row["count"] for pattern, row in found.items()}
        assert counts == by_brute_force(short, 2, closed=closed, **limit), (limit, closed)
        assert list(counts.values()) == sorted(counts.values(), reverse=True)
    assert all(row["support"] == row["count"] / len(short) for row in found.values())


def test_an_outcome_ranks_what_comes_before_it(db):
    trails = ["vrb"] * 30 + ["vr"] * 10 + ["vs"] * 40 + ["vbs"] * 10 + ["b"] * 10
    rows = [(f"{n:03}-{k}", n, e) for n, trail in enumerate(trails) for k, e in enumerate(trail)]
    create_table(db, "events", "id text, actor int, event text", rows[::-1])
    found = sequences(db, min_support=0.1, outcome="b")
    effects = {
        p: (r["count"], r["outcome_rate"], r["other_rate"], r["lift"]) for p, r in found.items()
    }
    assert effects["r"] == (40, 0.75, 20 / 60, 1.5)
    assert effects["s"] == (40, 10 / 50, 40 / 50, 0.4)  # Ten buyers do it too, afterwards.
    assert list(found) == ["s", "vs", "v", "r", "vr"]
    assert list(sequences(db, min_support=0.1, outcome="b", min_size=2)) == ["vs", "vr"]
    assert sequences(db, min_support=0.1, outcome="*") == {}

    for options, message in [
        ({"min_support": 5}, "share of the sessions"),
        ({"min_support": 0.1, "outcome": "buy"}, "no event 'buy'"),
        ({"min_support": 0.1, "max_gap": -1}, "max_gap must be between"),
        ({"min_support": 0.1, "max_pause": "1 s"}, "needs a ts column"),
        ({"min_support": 0.1, "max_patterns": 5}, "more than 5 frequent sequences"),
    ]:
        with pytest.raises(psycopg.DatabaseError, match=message):
            sequences(db, **options)
    db.execute("TRUNCATE events")
    assert sequences(db, min_support=0.1, outcome="b") == {}


def test_what_ends_every_second_session_does_not_lower_the_outcome(db):
    trails = ["vx", "v", "vbx", "vb"] * 25
    rows = [(9 * n + k, n, e) for n, trail in enumerate(trails) for k, e in enumerate(trail)]
    create_table(db, "events", "id int, actor int, event text", rows)
    found = sequences(db, min_support=0.1, outcome="b")
    assert [(found[p]["count"], found[p]["lift"]) for p in ("x", "vx")] == [(25, 1), (25, 1)]


def test_long_twin_sessions_have_one_closed_sequence_and_too_many_others(db):
    trail = random.Random(0).choices("abcdefgh", k=200)
    rows = [(200 * n + k, n, event) for n in range(3) for k, event in enumerate(trail)]
    create_table(db, "events", "id int, actor int, event text", rows)
    assert list(sequences(db, min_support=1, closed=True)) == ["".join(trail)]
    # No search could reach this limit, so it is the estimate that ends it.
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="closed"):
        sequences(db, min_support=1, max_patterns=10**10)


def test_a_search_large_enough_for_threads_counts_every_pattern(db):
    """Session n has the events whose bits are set in n, so k of them are in 1 / 2^k of all."""
    db.execute("""
        CREATE TABLE bits AS
        SELECT n * 6 + bit AS id, n AS actor, bit::text AS event
        FROM generate_series(0, 64 * 1000 - 1) AS n, generate_series(0, 5) AS bit WHERE n >> bit & 1 = 1
    """)
    found = db.execute(
        "SELECT events, count FROM spoor.frequent_sequences('bits', 0.001)"
    ).fetchall()
    assert len(found) == 63
    assert all(count == 64_000 >> len(events) for events, count in found)
