"""The layer that finds a source's columns and reads its events."""

import pytest
from psycopg import errors
from support import create_table
from trace_support import EVENT_COLUMNS, trace

from pg_spoor.base.queries import call, value
from pg_spoor.readers.tables.columns import DEFINITION, USUAL_NAMES


def read(db, arguments, columns):
    query = value(db, f"SELECT spoor._events_query(spoor._find_events({arguments}))")
    return db.execute(f"SELECT {columns} FROM ({query}) AS e ORDER BY seconds, own_id").fetchall()


def test_unnamed_columns_are_found_unless_they_are_ambiguous(db):
    db.execute("""
        CREATE TABLE e (n int PRIMARY KEY, "userId" text, created_at timestamp, updated_at timestamp,
                        event_name text, url text, duration_ms int, raw text);
        INSERT INTO e VALUES (7, 'ann', '1970-01-01 00:01', NULL, 'pay', '/', 20, 'Pay');
        CREATE TABLE s AS SELECT 7 AS id, 3 AS session;
        SET TimeZone = 'Asia/Tokyo';
    """)
    wanted = "id, own_actor, date_part('epoch', ts), event, duration_ms, raw, tags, session"
    assert read(db, "'e', duration => '', sessions => 's'", wanted) == [
        (7, "ann", 60, "pay", 20, "Pay", None, 3)
    ]
    db.execute("ALTER TABLE e ADD visitor_id int")
    assert read(db, "'e'", "own_actor") == [("ann",)]
    db.execute("CREATE TABLE two (actor text, event text, made timestamp, sent timestamp)")
    with pytest.raises(errors.AmbiguousColumn, match="made or sent"):
        read(db, "'two'", "actor")
    assert read(db, "'e', actor => NULL, event => 'url'", "actor, event") == [(0, "/")]


def test_rows_without_ids_meet_their_sessions_once_each(db):
    db.execute("""
        CREATE TABLE e (user_id numeric, ts bigint, action text, took int);
        INSERT INTO e VALUES (1, 2e12, 'a', 50), (1.0, 2e12, 'a', 50), (1, 2e12 + 100, 'b', 50);
        CREATE TABLE s AS SELECT user_id AS actor, ts, action AS event, 5 AS session FROM e;
    """)
    rows = read(db, "'e', duration => 'took', sessions => 's'", "seconds, event, session, actor")
    assert [row[:3] for row in rows] == [(2e9, "a", 5), (2e9, "a", 5), (2e9 + 0.1, "b", 5)]
    assert len({row[3] for row in rows}) == 1


def test_a_template_is_filled_once(db):
    filled = "SELECT spoor._fill('{a} {b}{c} {1,2} {d', 'a', '{b}', 'b', NULL)"
    assert value(db, filled) == "{b} {c} {1,2} {d"


@pytest.mark.python
def test_embeddings_learn_the_same_from_sessions_as_from_a_column(db):
    create_table(db, "events", EVENT_COLUMNS, trace(1, sessions=40))
    db.execute("""
        CREATE TABLE s AS SELECT id, session FROM events WHERE id > 1;
        CREATE VIEW bare AS SELECT id, ts, event FROM events;
        DELETE FROM events WHERE id = 1;
        SELECT spoor.train_embeddings('column', 'events', ts => 'ts', epochs => 1);
        SELECT spoor.embed_sessions('column', 'events', 'by_column');
        INSERT INTO events VALUES (1, 'a0', 0, 'p', 0);
    """)
    joined = {"model": "joined", "source": "bare", "sessions": "s"}
    assert call(db, "train_embeddings", epochs=1, **joined)[0]["unusable"] == 1
    assert call(db, "embeddings", model="joined") == call(db, "embeddings", model="column")
    assert call(db, "embed_sessions", output="by_join", **joined)[0]["unusable"] == 1
    same = "SELECT count(*) FROM by_join JOIN by_column USING (session, events, embedded)"
    assert value(db, same) == 40
    assert call(db, "update_embeddings", epochs=1, **joined)[0]["version"] == 2
    with pytest.raises(errors.InvalidParameterValue, match="no kernel"):
        db.execute("SELECT spoor._kernel('wire.array_literal', '{}')")


def test_an_option_that_would_have_no_effect_is_refused(db):
    create_table(db, "events", EVENT_COLUMNS, trace(1, sessions=5))
    for options, message in [
        ({"timeout": "1 s", "ngram_order": 3}, "no ngram_order"),
        ({"lookahead": 2}, "forward_n"),
        ({"words_in": "training"}, "needs start_words"),
        ({"ts_marks": "start"}, "needs a duration"),
        ({"duration_unit": "ms"}, "needs a duration"),
    ]:
        with pytest.raises(errors.InvalidParameterValue, match=message):
            call(db, "sessionize", source="events", output="o", **options)
    with pytest.raises(errors.InvalidParameterValue, match="option of interpolation"):
        call(db, "train_ngrams", model="m", source="events", weight=0.5)


def test_every_name_that_the_loader_knows_is_found(db):
    for part, names in USUAL_NAMES.items():
        for name in {*names} - DEFINITION["only_beside"].keys():
            db.execute(f'CREATE TABLE "{name}" (other int, "{name}" int)')
            found = value(db, "SELECT spoor._find_column(%s, %s, '', true)", [f'"{name}"', part])
            assert found == name
