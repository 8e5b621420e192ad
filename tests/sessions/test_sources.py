"""Whatever the source looks like, every row gets the right session or NULL."""

import random

import pytest
from psycopg import errors
from support import column, create_table, user_tables
from trace_support import EVENT_COLUMNS, sessionize, spell, trace

from pg_spoor.base.queries import call, value

METHODS = ["auto", "hidden", "entropy", "timeout"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "ts", ["n", "n * 1000 + 1e12", "to_timestamp(n)", "to_timestamp(n)::timestamp", "n::numeric"]
)
def test_a_timeout_cuts_only_at_longer_pauses(db, engine, ts):
    db.execute(
        f"CREATE VIEW events AS SELECT n::int AS id, 7 AS actor, {ts} AS ts FROM unnest('{{1, 11, 22, 23}}'::int[]) AS n"
    )
    assert sessionize(db, timeout="10 s", engine=engine) == [1, 1, 22, 22]
    assert value(db, "SELECT pg_typeof(id)::text FROM found LIMIT 1") == "integer"


def test_tied_times_keep_id_order_and_other_ids_give_hashed_sessions(db, engine):
    rows = [("b", 0), ("a", 0), ("d", 99), ("c", 100), (None, 5)]
    create_table(db, "events", "id text, ts int", rows)
    a, d = column(db, "SELECT hashtextextended(unnest('{a, d}'::text[]), 0)")
    assert sessionize(db, actor=None, timeout="10 s", engine=engine) == [a, a, d, d, None]


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_unusable_rows_get_null_and_are_counted(db, engine, method):
    unusable = [
        (1, None, 1, "a"),
        (2, "x", None, "a"),
        (3, "x", "inf", "a"),
        (4, "x", "nan", "a"),
        (5, "x", 1, None),
    ]
    create_table(
        db, "events", "id int, actor text, ts float8, event text", [*unusable, (6, "x", 1, "a")]
    )
    (summary,) = call(
        db, "sessionize", source="events", output="found", method=method, engine=engine
    )
    assert (summary["events"], summary["sessions"], summary["unusable"]) == (6, 1, 5)
    assert column(db, "SELECT session FROM found ORDER BY id") == [None] * 5 + [6]
    assert user_tables(db) == {"events", "found"}
    assert value(db, "SELECT count(*) FROM spoor._model_versions") == 0


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_one_event_at_one_time_over_and_over_is_one_session(db, engine, method):
    create_table(db, "events", EVENT_COLUMNS, [(n, "x", 5, "a", 1) for n in range(1, 121)])
    assert sessionize(db, method=method, engine=engine) == [1] * 120


def test_an_empty_source_has_no_sessions_and_trains_no_model(db, engine):
    create_table(db, "events", EVENT_COLUMNS, [])
    assert sessionize(db, engine=engine) == []
    with pytest.raises(errors.NoDataFound, match="no usable event"):
        call(db, "train_sessions", model="m", source="events", engine=engine)


@pytest.mark.parametrize("id_type", ["int", "text"])
def test_a_duplicate_id_is_named(db, engine, id_type):
    create_table(
        db,
        "events",
        f"id {id_type}, actor int, ts int",
        [(None, 1, 1), (None, 1, 1), (7, 1, 1), (7, 2, 2)],
    )
    with pytest.raises(errors.UniqueViolation, match="id = 7"):
        sessionize(db, timeout="1 s", engine=engine)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "unknown method 'magic'"),
        ({"engine": "rust"}, "unknown engine 'rust'"),
        ({"rule": "mix_3"}, "unknown rule"),
        ({"method": "hidden", "timeout": "1 s"}, "timeout is an option of the timeout method"),
        ({"method": "hidden", "ts": None}, "cannot be learnt"),
        ({"timeout": "-1 s"}, "timeout must be between"),
        ({"model": "m", "threshold": 1}, "already trained"),
        ({"model": "m", "level": 2}, "no level 2"),
    ],
)
def test_a_bad_option_gets_a_clear_error(db, options, message):
    spell(db, "ab")
    call(db, "train_sessions", model="m", source="events")
    with pytest.raises(errors.InvalidParameterValue, match=message):
        sessionize(db, **options)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["hidden", "entropy"])
def test_events_that_the_model_never_saw_are_placed(db, engine, method):
    create_table(db, "training", EVENT_COLUMNS, trace(1))
    call(db, "train_sessions", model="m", source="training", method=method, labels="session")
    spell(db, "uvw", "pab")
    found = sessionize(db, model="m", engine=engine)
    assert (found[0], found[3]) == (1, 4)
    assert None not in found


@pytest.mark.parametrize(
    ("ts", "duration"),
    [
        ("ended", "length"),
        ("began", "length"),
        ("ended", "took"),
        ("began", "ended"),
        ("began", "span"),
    ],
)
def test_a_slow_event_is_not_taken_for_a_pause(db, engine, ts, duration):
    rows = [(1, 0, 1), (2, 2, 60), (3, 61, 62), (4, 100, 130), (5, 131, 132)]
    create_table(db, "times", "id int, b int, e int", rows)
    db.execute("""
        CREATE VIEW events AS
        SELECT id, to_timestamp(b) AS began, to_timestamp(e) AS ended, e - b AS length,
               1000 * (e - b) AS took, make_interval(secs => e - b) AS span FROM times
    """)
    found = sessionize(db, actor=None, ts=ts, duration=duration, timeout="10 s", engine=engine)
    assert found == [1, 1, 1, 4, 4]


@pytest.mark.parametrize("key", [{"key": "account"}, {"key": "raw", "key_literal": 1}])
def test_a_change_of_key_cuts_and_a_missing_key_does_not(db, engine, key):
    accounts = [None, 5, None, 5, None, 6, 6]
    rows = [(n, 0, a, f"select {a or 'now()'}") for n, a in enumerate(accounts, start=1)]
    create_table(db, "events", "id int, ts int, account int, raw text", rows)
    assert sessionize(db, actor=None, timeout="1 h", engine=engine, **key) == [1] * 5 + [6] * 2


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_row_order_does_not_matter(db, engine, method):
    rows = trace(2, sessions=60)
    create_table(db, "events", EVENT_COLUMNS, rows)
    create_table(db, "shuffled", EVENT_COLUMNS, random.Random(1).sample(rows, len(rows)))
    options = {"method": method, "engine": engine}
    assert sessionize(db, **options) == sessionize(db, "shuffled", **options)


def test_labels_teach_the_model_and_do_not_cut_by_themselves(db, engine):
    spell(db, "ab ab ab")
    assert sessionize(db, labels="session", timeout="1 h", engine=engine) == [1] * 6
