import pytest
from support import create_table
from trace_support import spell

from pg_spoor.base.queries import call


def test_scores_match_a_hand_calculation(db):
    # True: 12 345 67 | 89.  Found: 12 3 4567 | 89.
    spell(db, "ab cde fg", "hi")
    create_table(
        db, "found", "id bigint, session bigint", enumerate([1, 1, 3, 4, 4, 4, 4, 8, 8], 1)
    )
    (scores,) = call(db, "evaluate_sessions", source="events", sessions="found")
    assert scores == pytest.approx(
        dict.fromkeys(["session_precision", "session_recall", "session_f"], 2 / 4)
        | dict.fromkeys(["boundary_precision", "boundary_recall", "boundary_f"], 1 / 2)
        | {"match_score": 2 / (9 / 8 + 9 / 7), "events": 9, "true_sessions": 4, "found_sessions": 4}
    )


def test_kinds_fold_loops_and_name_them(db):
    spell(db, "abbbbbc abc abbc xy")
    db.execute("ALTER TABLE events ADD duration_ms float8 DEFAULT 2")
    first, second = call(db, "session_kinds", source="events", sessions="events")
    assert (first["count"], first["total_ms"], first["p95_ms"]) == (3, 28, 14)
    assert (first["templates"], first["repeats"]) == (["a", "b", "c"], [1, 2, 1])
    assert first["loops"] == [
        {"template": "b", "mean_repeats": 2.7, "most_repeats": 5, "total_ms": 16}
    ]
    assert (second["templates"], second["loops"]) == (["x", "y"], [])


def test_one_odd_session_does_not_make_its_kind_a_loop(db):
    spell(db, "abc " * 30 + "abbbbbc")
    (kind,) = call(db, "session_kinds", source="events", sessions="events")
    assert kind["loops"] == []


def test_a_session_is_a_set_of_rows_on_whichever_actors(db):
    """Of three true sessions one is found whole, and two swap a row: F = 1/3, match = 6/8."""
    db.execute("""
        CREATE TABLE events AS
        SELECT n AS id, n % 2 AS actor, n AS ts, ('{a,a,b,b,b,c,c,c}'::text[])[n] AS session FROM generate_series(1, 8) AS n;
        CREATE TABLE found AS SELECT id, ('{1,1,3,3,5,5,3,5}'::int[])[id] AS session FROM events
    """)
    (scores,) = call(db, "evaluate_sessions", source="events", sessions="found")
    assert (scores["session_f"], scores["match_score"]) == pytest.approx((1 / 3, 6 / 8))


def test_labels_may_count_from_one_for_each_actor(db):
    db.execute("""
        CREATE TABLE events AS SELECT n AS id, n / 30 AS actor, n AS ts, n % 30 / 3 + 1 AS session FROM generate_series(0, 89) AS n;
        CREATE TABLE found AS SELECT id, id / 3 * 3 AS session FROM events
    """)
    assert call(db, "evaluate_sessions", source="events", sessions="found")[0]["session_f"] == 1
