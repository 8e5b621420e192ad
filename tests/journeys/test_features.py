from datetime import UTC, datetime

import psycopg
import pytest
from support import create_table

from pg_spoor.base.queries import call

EVENTS = [
    ("ann", "2025-01-01 00:00Z", "view"),
    ("ann", "2025-01-01 00:10Z", "buy"),
    ("ann", "2025-01-01 06:00Z", "view"),
    ("ann", "2025-01-13 12:00Z", "view"),
    ("bob", "2025-01-14 00:00Z", "help"),
    (None, "2025-01-14 00:00Z", "view"),
]


def test_features_equal_a_hand_calculation(db):
    db.execute("SET timezone = 'UTC'")
    create_table(db, "events", "actor text, ts timestamptz, event text", EVENTS)
    found = call(db, "actor_features", source="events", before="2025-01-15Z", top=2)
    assert [tuple(row.values()) for row in found] == [
        ("ann", 1.5, 14, 4, 2, 3, 1.5, {"view": 3, "buy": 1}),
        ("bob", 1, 1, 1, 1, 1, 1, {"view": 0, "buy": 0}),
    ]
    call(db, "sessionize", source="events", output="days", timeout="1 day")
    ann, _ = call(db, "actor_features", source="events", sessions="days", counted=["buy", "new"])
    assert (ann["recency_days"], ann["visits"], ann["counts"]) == (0.5, 2, {"buy": 1, "new": 0})
    with pytest.raises(psycopg.DataError, match="needs an actor, a ts"):
        call(db, "actor_features", source="events", ts=None)


@pytest.mark.parametrize("sessions", [None, "visits"])
def test_features_cannot_see_the_future(db, log, sessions):
    options = {"source": "events", "sessions": sessions, "before": datetime.fromtimestamp(15, UTC)}
    with_future = call(db, "actor_features", **options, top=2)
    db.execute("DELETE FROM events WHERE ts >= 15")
    assert call(db, "actor_features", **options, top=2) == with_future != []


@pytest.mark.parametrize("kind", ["timestamp", "date"])
@pytest.mark.parametrize("zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_times_without_a_zone_are_on_the_same_clock_as_before(db, kind, zone):
    db.execute(f"SET timezone = '{zone}'")
    rows = [(" ann", "2025-01-01 23:00", "view"), ("ann", "2025-01-02 01:00", "buy")]
    create_table(db, "events", f"actor text, ts {kind}, event text", rows)
    (ann,) = call(db, "actor_features", source="events", before="2025-01-02")
    assert (ann["actor"], ann["counts"]) == ("ann", {"view": 1})
    assert ann["recency_days"] == pytest.approx(1 if kind == "date" else 1 / 24)
