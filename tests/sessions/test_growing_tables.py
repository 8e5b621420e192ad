import random

import psycopg
import pytest
from support import column, create_table, user_tables
from trace_support import EVENT_COLUMNS, sessionize, trace

from pg_spoor.base.queries import call, value

METHODS = {
    "timeout": {"timeout": "60 ms"},
    "long sessions": {"timeout": "900 ms"},
    "entropy": {"rule": "forward_n", "threshold": 0.1},
    "hidden": {"method": "hidden", "labels": "session"},
    "two levels": {"level": 2},
    "one stream": {"actor": None, "ts": None, "labels": "session"},
    "key": {"timeout": "200 ms", "key": "account"},
}


def update(db):
    return call(db, "update_sessions", source="events", output="kept", model="m")[0]


def start(db, rows, **options):
    create_table(db, "events", EVENT_COLUMNS, rows)
    db.execute(
        "ALTER TABLE events ADD account int GENERATED ALWAYS AS (CASE id % 40 WHEN 0 THEN id / 300 END) STORED"
    )
    call(db, "train_sessions", model="m", source="events", **options)
    call(db, "track_sessions", source="events", output="kept", model="m")
    assert update(db)["full_run"]


def insert(db, rows):
    db.cursor().executemany("INSERT INTO events VALUES (%s, %s, %s, %s, %s)", rows)


def assert_equals_a_full_run(db):
    assert column(db, "SELECT session FROM kept ORDER BY id") == sessionize(db, model="m")


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_updates_equal_a_full_run_whatever_changes(db, method):
    rng = random.Random(method)
    rows = trace(1, sessions=600, actors=2)
    late = rng.sample(rows[:1500], 12)
    start(db, [row for row in rows[:1500] if row not in late], **METHODS[method])
    for step in range(4):
        insert(db, rows[1500 + 37 * step : 1537 + 37 * step] + late[step::4])
        db.execute("DELETE FROM events WHERE id = %s", [rng.randrange(1500)])
        change = ["ts = ts + 3", "event = NULL", "actor = 'new'", "id = NULL"][step]
        db.execute(f"UPDATE events SET {change} WHERE id = %s", [rng.randrange(1500)])
        assert update(db)["full_run"] is None
        assert_equals_a_full_run(db)
    assert user_tables(db) == {"events", "kept", "kept_changes", "found"}


def test_a_row_that_commits_after_later_ids_is_not_missed(db):
    rows = trace(2)
    start(db, rows[:300], timeout="60 ms")
    with psycopg.connect(db.info.dsn) as slow:
        insert(slow, rows[300:301])
        insert(db, rows[301:320])
        assert update(db)["changes"] == 19
    assert update(db)["changes"] == 1
    assert_equals_a_full_run(db)


@pytest.mark.slow
def test_an_append_reads_and_rewrites_only_the_end(db):
    rows = trace(3, sessions=3000)
    start(db, rows[:-5], labels="session")
    db.execute("CREATE TABLE before AS SELECT id, xmin::text AS written FROM kept")
    insert(db, rows[-5:])
    assert update(db)["events"] < len(rows) / 20
    rewritten = "SELECT count(*) FROM kept JOIN before USING (id) WHERE kept.xmin::text <> written"
    assert value(db, rewritten) < 10


def test_a_new_model_a_truncation_or_lost_tracking_brings_a_full_run(db):
    start(db, trace(4), timeout="60 ms")
    call(db, "train_sessions", model="m", source="events", timeout="1 s")
    assert "another model" in update(db)["full_run"]
    assert_equals_a_full_run(db)
    db.execute("TRUNCATE events")
    assert "truncated" in update(db)["full_run"]
    assert value(db, "SELECT spoor.untrack_sessions('kept')")
    insert(db, trace(5)[:9])
    assert "not tracked" in update(db)["full_run"]
    assert_equals_a_full_run(db)


def test_text_ids_in_a_partitioned_table_are_followed(db):
    db.execute("""
        CREATE TABLE events (id uuid, actor int, ts timestamptz) PARTITION BY RANGE (ts);
        CREATE TABLE day1 PARTITION OF events FOR VALUES FROM ('2026-01-01') TO ('2026-01-02');
        CREATE TABLE day2 PARTITION OF events DEFAULT;
        INSERT INTO events VALUES (md5('a')::uuid, 1, '2026-01-01 23:59');
        SELECT spoor.train_sessions('m', 'events', timeout => '5 min');
        SELECT spoor.track_sessions('events', 'kept', 'm');
    """)
    update(db)
    db.execute("INSERT INTO day2 VALUES (md5('b')::uuid, 1, '2026-01-02 00:01')")
    assert update(db)["full_run"] is None
    assert value(db, "SELECT count(DISTINCT session) FROM kept") == 1
    assert_equals_a_full_run(db)


def test_update_refuses_a_repeated_id_and_a_table_that_it_did_not_write(db):
    rows = trace(6)
    start(db, rows, timeout="60 ms")
    insert(db, rows[:1])
    with pytest.raises(psycopg.errors.UniqueViolation, match="events has more than one"):
        update(db)
    db.execute("CREATE TABLE precious AS SELECT 1")
    with pytest.raises(psycopg.errors.DuplicateTable):
        call(db, "update_sessions", source="events", output="precious", model="m")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["timeout", "entropy", "hidden"])
def test_the_online_rule_says_what_sessionize_says_of_the_last_event(db, method):
    create_table(db, "events", EVENT_COLUMNS, trace(7, actors=1))
    call(db, "train_sessions", model="m", source="events", **METHODS[method])
    answers = []
    for last in range(1, 14):
        db.execute(f"CREATE OR REPLACE VIEW so_far AS SELECT * FROM events WHERE id <= {last}")
        answers.append(value(db, """
            SELECT (spoor.starts_session('m', array_agg(event ORDER BY id),
                                         array_agg(to_timestamp(ts) ORDER BY id))).starts FROM so_far
        """))  # fmt: skip
        assert answers[-1] == (sessionize(db, "so_far", model="m")[-1] == last)
    assert len(set(answers[1:])) == 2
