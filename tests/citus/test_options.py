"""Citus rewrites each query for its workers, so every type and option must survive that."""

import pytest
from citus_support import distribute
from spread_support import (
    SESSIONS,
    assert_same_output,
    create_events,
    create_points,
    on_both,
)

from pg_spoor.base.queries import call

FIXED = {"k": 2, "variance_floor": 0.01, "shrinkage": 0.1, "engine": "sql"}


def assert_same_classifier(db, **options):
    distribute(db, "points", "spread")
    on_both(db, "points", "train_bkm", model="{}", label="kind", **FIXED | options)
    on_both(db, "points", "predict", model="{}", output="{}_out")
    assert_same_output(db, "points", "id, label, probability")
    plain, spread = (call(db, "accuracy", model=name, source=name) for name in ("points", "spread"))
    assert spread[0] == plain[0]


@pytest.mark.parametrize(
    "label",
    [
        "boolean USING kind = 'a'",
        "numeric USING ascii(kind) / 2.0",
        "varchar(3)",
        "letter USING kind::letter",
        "timestamptz USING to_timestamp(ascii(kind))",
        "interval USING ascii(kind) * interval '-1 day 1 hour'",
    ],
)
def test_types_of_label(cluster, label):
    create_points(cluster)
    cluster.execute("CREATE TYPE letter AS ENUM ('b', 'a')")
    cluster.execute(f"ALTER TABLE points ALTER kind TYPE {label}")
    cluster.execute("SET timezone = 'Asia/Tokyo'; SET datestyle = 'ISO, DMY'")
    assert_same_classifier(cluster)


@pytest.mark.parametrize(
    "options",
    [
        {"features": "{{vector}}"},
        {"features": "{{x, is_far}}", "transform": "log"},
        {"features": "{{x, y, is_far}}", "covariance": "full"},
        {"features": "{{x, y}}", "weights": "weight", "groups": "actor", "balanced": True},
        {"features": "{{x, y}}", "scans": 1, "distance": "udf"},
    ],
    ids=str,
)
def test_options_of_bkm(cluster, options):
    create_points(cluster)
    cluster.execute("""
        ALTER TABLE points ADD vector real[], ADD is_far boolean, ADD weight integer;
        UPDATE points SET vector = ARRAY[x, y], is_far = y > 2, weight = id % 3
    """)
    assert_same_classifier(cluster, **options)


@pytest.mark.parametrize(
    ("change", "options"),
    [
        ("actor TYPE uuid USING md5(actor)::uuid", {"ts": None, "start_words": "{{p}}"}),
        ("actor TYPE varchar(9)", {"duration": "took", "end_words": "{{j}}"}),
        ("actor TYPE inet USING inet '10.0.0.0' + ascii(right(actor, 1))", {"key": "session"}),
        ("event TYPE varchar(9)", {"labels": "session", "ngram_order": 2}),
        ("id TYPE text", {"key": "statement", "key_literal": 1}),
        ("ts TYPE timestamptz USING to_timestamp(ts)", {"expected_sessions": 150}),
        ("ts TYPE numeric", {"development": "{}", "labels": "session", "ngram_order": 2}),
    ],
    ids=str,
)
def test_types_and_options_of_sessions(cluster, change, options):
    create_events(cluster)
    cluster.execute(f"""
        ALTER TABLE events ADD took real, ADD statement text;
        UPDATE events SET took = id % 7, statement = 'SELECT ' || session / 20;
        ALTER TABLE events ALTER {change}
    """)
    distribute(cluster, "events", "spread")
    on_both(cluster, "events", "sessionize", output="{}_out", method="entropy", **options)
    assert_same_output(cluster, "events", SESSIONS)


@pytest.mark.parametrize(
    "how", ["create_reference_table('spread')", "create_distributed_table('spread', 'actor')"]
)
def test_tables_whose_rows_have_several_copies(cluster, how):
    create_events(cluster)
    cluster.execute("SET citus.shard_replication_factor = 2")
    cluster.execute("CREATE TABLE spread (LIKE events)")
    cluster.execute(f"SELECT {how}")
    cluster.execute("INSERT INTO spread TABLE events")
    on_both(cluster, "events", "sessionize", output="{}_out", method="entropy", engine="python")
    assert_same_output(cluster, "events", SESSIONS)


def test_a_plain_table_on_the_coordinator_can_be_tracked(cluster):
    create_events(cluster)
    given = {"source": "events", "output": "found", "model": "m"}
    call(cluster, "train_sessions", model="m", source="events", method="timeout")
    call(cluster, "track_sessions", **given)
    call(cluster, "update_sessions", **given)
    cluster.execute("INSERT INTO events VALUES (9999, 'a0', 99, 'p')")
    assert call(cluster, "update_sessions", **given)[0]["changes"] == 1
    assert call(cluster, "untrack_sessions", output="found") == [{"untrack_sessions": True}]
