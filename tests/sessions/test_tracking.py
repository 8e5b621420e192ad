"""What the triggers cannot see, and what must not stop the application's writes."""

import psycopg
import pytest
from support import column
from trace_support import sessionize

from pg_spoor.base.queries import call, value

LONG = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200) AS n)"


@pytest.fixture(autouse=True)
def tracked(db):
    db.execute("""
        CREATE DOMAIN moment AS bigint NOT NULL;
        CREATE TABLE events (id text, actor varchar(9000), ts moment, day int) PARTITION BY LIST (day);
        CREATE TABLE day0 PARTITION OF events FOR VALUES IN (0);
        CREATE TABLE day1 PARTITION OF events FOR VALUES IN (1);
        CREATE TABLE day2 PARTITION OF events FOR VALUES IN (2);
        INSERT INTO events SELECT n, n % 2, n, n % 3 FROM generate_series(1, 30) AS n;
        SELECT spoor.train_sessions('m', 'events', timeout => '3 s');
        SELECT spoor.track_sessions('events', 'kept', 'm');
    """)
    update(db)


def update(db, source="events"):
    """Why it read everything, once the output is known to equal a full run's."""
    (summary,) = call(db, "update_sessions", source=source, output="kept", model="m")
    assert column(db, "SELECT session FROM kept ORDER BY id") == sessionize(db, source, model="m")
    return summary["full_run"]


def test_a_change_that_no_trigger_sees_brings_one_full_run(db):
    for change in [
        "TRUNCATE kept",
        "UPDATE kept SET session = 0",
        "DROP TABLE kept",
        "ALTER TABLE kept DROP confidence, ADD confidence real",
        "INSERT INTO events VALUES ('lost', 0, 31, 0); DELETE FROM kept_changes",
        "ALTER TABLE events ALTER ts TYPE moment USING ts * 2",
        "ALTER TABLE events DETACH PARTITION day1; UPDATE day1 SET ts = ts + 9;"
        "ALTER TABLE events ATTACH PARTITION day1 FOR VALUES IN (1)",
        "ALTER TABLE day0 DISABLE TRIGGER USER; DELETE FROM day0 WHERE id = '3';"
        "SELECT spoor.track_sessions('events', 'kept', 'm')",
        "TRUNCATE day2",
        "DROP TABLE day1",
        "UPDATE events SET ts = ts * 1000 + 2e12",
    ]:
        db.execute(change)
        assert update(db), change
    db.execute("COMMENT ON TABLE kept IS 'visits'; INSERT INTO events VALUES (0, 0, 2e12, 0)")
    assert update(db) is None
    assert value(db, "SELECT obj_description('kept'::regclass)") == "visits"


def test_writes_go_on_whatever_becomes_of_the_columns_and_the_queue(db):
    db.execute(f"INSERT INTO events VALUES ({LONG}, {LONG}, 5, 0), (NULL, 'a', 1, 0)")
    db.execute("UPDATE events SET id = 'short' WHERE ts = 5 AND day = 0")
    assert update(db) is None
    for n, change in enumerate([
        "ALTER TABLE events RENAME actor TO who",
        "ALTER TABLE events RENAME who TO actor",
        "ALTER TABLE kept_changes RENAME TO elsewhere",
        "ALTER TABLE elsewhere RENAME TO kept_changes",
        "ALTER TABLE events ALTER ts TYPE timestamptz USING to_timestamp(ts)",
    ]):  # fmt: skip
        db.execute(change)
        db.execute(f"INSERT INTO events SELECT 'x{n}', 'a', max(ts), 0 FROM events")
        if n % 2:
            assert update(db), change
    assert "track_sessions again" in update(db)
    db.execute("ALTER TABLE events DROP actor; DELETE FROM events; TRUNCATE events")


@pytest.mark.superuser
def test_replicated_rows_are_followed(db):
    db.execute("SET session_replication_role = replica; DELETE FROM events WHERE id = '4'")
    assert update(db) is None


@pytest.mark.superuser
def test_updates_work_in_a_database_that_publishes_all_its_tables(db):
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    db.execute("INSERT INTO events VALUES ('new', 0, 31, 0)")
    assert update(db) is None
    call(db, "train_sessions", model="m", source="events", timeout="1 s")
    assert update(db)
    call(db, "train_ngrams", model="counts", source="events", event="day")
    for times in range(2, 9):
        (summary,) = call(db, "update_ngrams", model="counts", source="events")
        assert summary["events"] == times * value(db, "SELECT count(*) FROM events")
    call(db, "drop_model", model="counts")
    unchangeable = """
        SELECT relname FROM pg_class WHERE relnamespace = 'spoor'::regnamespace AND relkind = 'r'
        AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL
    """
    assert column(db, unchangeable) == []


def test_the_sessions_of_another_source_are_not_overwritten(db):
    db.execute("CREATE TABLE other AS TABLE events")
    for function in ("update_sessions", "track_sessions"):
        with pytest.raises(psycopg.errors.DuplicateTable, match=r"sessions of public\.events"):
            call(db, function, source="other", output="kept", model="m")
    db.execute("ALTER TABLE kept RENAME TO old; CREATE TABLE kept AS TABLE old")
    with pytest.raises(psycopg.errors.DuplicateTable, match="not an output"):
        update(db)


def test_rows_without_a_session_are_counted(db):
    given = {"source": "events", "output": "kept", "model": "m"}
    for n in (1, 2):
        db.execute(f"INSERT INTO events VALUES ('x{n}', NULL, 1, 0), ('y{n}', 'a', 1, 0)")
        assert call(db, "update_sessions", **given)[0]["unusable"] == 1
    (summary,) = call(db, "update_sessions", rebuild=True, **given)
    assert (summary["unusable"], summary["full_run"]) == (2, "as asked")
