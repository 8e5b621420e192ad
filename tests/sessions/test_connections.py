"""What a log's connections settle: one for each request, and the clients that a pooler names."""

import random

import pytest
from generated import QueryLog
from pooled_support import COLUMNS, create_pooled, load_workload, pooled_rows
from support import column, create_table
from trace_support import session_f, sessionize

from pg_spoor.base.queries import call, value


def create_log(db, connection, pace=1, **shape):
    """A generated log in which `connection(statement)` names each statement's connection."""
    rows = [
        (n, connection(each), round(each.end * pace, 3), "", each.text, 0.1, None, each.request)
        for n, each in enumerate(QueryLog(**shape).statements, start=1)
    ]
    db.execute("DROP TABLE IF EXISTS events")
    create_table(db, "events", COLUMNS, rows)
    db.execute("UPDATE events SET event = spoor.sql_template(raw)")


def one_request_share(db):
    return value(db, """
        SELECT coalesce(sum(share), 0)
        FROM spoor._one_request_pools(spoor._find_events('events', '', '', '', ''))
    """)  # fmt: skip


@pytest.mark.slow
@pytest.mark.parametrize("pace", [0.1, 1000])
def test_a_connection_for_each_request_is_seen_at_any_pace(db, engine, pace):
    create_log(db, lambda each: each.request, pace, requests=150)
    (said,) = call(db, "sessionize", source="events", output="found", engine=engine)
    assert session_f(db) == 1
    assert said["expected_f"] > 0.99
    assert "each of which serves one request" in said["reason"]


@pytest.mark.public_data
@pytest.mark.parametrize(("name", "is_whole"), [("davical", True), ("mediawiki", False)])
def test_sql_trusts_connections_unless_a_request_opens_two(db, name, is_whole):
    load_workload(db, name)
    (said,) = call(db, "sessionize", source="log", output="found", engine="sql")
    assert said["expected_f"] == session_f(db) == is_whole


@pytest.mark.slow
def test_connections_that_are_merely_short_lived_are_not_taken_for_requests(db):
    for requests in (2, 3, 10):
        create_log(db, lambda each, size=requests: each.request // size, at_once=0.05)
        assert one_request_share(db) == 0, requests
    # A pool that closes idle connections at once, as Go's does beyond its second.
    rng, opened = random.Random(0), [0]

    def churning(_):
        opened[0] += rng.random() < 0.6
        return opened[0]

    create_log(db, churning)
    assert one_request_share(db) == 0


@pytest.mark.python
def test_a_worker_beside_them_and_a_process_id_that_comes_back_change_nothing(db):
    create_log(db, lambda each: each.request - 250 * (each.request >= 290))
    db.execute("""
        INSERT INTO events
        SELECT 10000 + n, 'worker', n / 5.0, 'select * from jobs', 'select * from jobs', 0.1, NULL, 1000 + n
        FROM generate_series(1, 100) AS n;
        CREATE VIEW requests AS SELECT * FROM events WHERE actor <> 'worker'
    """)
    sessionize(db)
    assert session_f(db, "requests") == 1


@pytest.mark.slow
def test_a_poolers_client_is_the_connection_and_its_sets_join_their_request(db, engine):
    """Too busy to link: each request comes from one of 100 clients in turn."""
    create_table(db, "pooled", COLUMNS, pooled_rows(0, requests=300, per_second=400))
    db.execute("""
        CREATE TABLE events AS
        SELECT 2 * id - is_set::int AS id, actor, ts, raw, duration_ms, session,
               CASE WHEN is_set THEN 'set application_name = ?' ELSE event END AS event,
               'shop - 10.0.0.7:' || 40000 + session % 100 AS application
        FROM (SELECT *, lag(session) OVER (PARTITION BY actor ORDER BY id) AS last FROM pooled) AS p,
             unnest('{true, false}'::boolean[]) AS is_set
        WHERE NOT is_set OR last IS DISTINCT FROM session
    """)
    call(db, "train_sessions", model="m", source="events", engine=engine)
    (said,) = call(db, "sessionize", source="events", output="found", model="m", engine=engine)
    assert session_f(db) > 0.98
    assert "application_name" in said["reason"]
    assert set(column(db, "SELECT min(id) = session FROM found GROUP BY session")) == {True}


@pytest.mark.slow
def test_a_log_that_lacks_statements_has_no_expected_f(db):
    create_pooled(db, requests=150)
    db.execute("DELETE FROM events WHERE hashint8(id) % 2 = 0")
    (said,) = call(db, "sessionize", source="events", output="found", method="auto")
    assert said["expected_f"] is None
    assert "statements are missing" in said["reason"]
