"""Requests whose statements hop between connections."""

import psycopg
import pytest
from generated import QueryLog
from pooled_support import COLUMNS, create_pooled, load_workload, pooled_rows
from support import column, create_table, shared
from trace_support import session_f, sessionize

from pg_spoor.base.queries import call, value
from pg_spoor.loader import load
from pg_spoor.readers.records import Options


def summary(db, source="events", **options):
    return call(db, "sessionize", source=source, output="found", replace=True, **options)[0]


@pytest.mark.python
@pytest.mark.parametrize(
    ("name", "least_f", "least_match", "least_with_labels"),
    [("redmine_pgbouncer", 0.73, 0.97, 0.74), ("vendure", 0.78, 0.92, 0.97), ("mediawiki", 0.94, 0.96, 0.94)],
)  # fmt: skip
@pytest.mark.public_data
def test_recorded_pools_are_untangled_by_default(db, name, least_f, least_match, least_with_labels):
    load_workload(db, name)
    said = summary(db, "log")
    (scores,) = call(db, "evaluate_sessions", source="events", sessions="found")
    assert said["method"] == "linked"
    assert scores["session_f"] >= least_f
    assert scores["match_score"] >= least_match
    assert said["expected_f"] == pytest.approx(scores["session_f"], abs=0.15)
    sessionize(db, labels="known")
    assert session_f(db, "second_halves") >= least_with_labels


@pytest.mark.python
@pytest.mark.public_data
@pytest.mark.parametrize(
    ("name", "least_f"),
    [("davical", 0.99), ("oscar_busy_addhost", 0.98), ("oscar", 0.84), ("oscar_busy", 0)],
)
def test_expected_f_is_never_far_above_the_truth(db, name, least_f):
    load_workload(db, name)
    said = summary(db, "log")
    assert session_f(db) >= max(least_f, said["expected_f"] - 0.1)


@pytest.mark.python
@pytest.mark.slow
def test_a_request_log_helps_to_link_and_checks_the_count(db, tmp_path):
    log = QueryLog(seed=1, requests=800, routes=20, at_once=8, held_for="transaction")
    load(db, [log.write(tmp_path / "queries.log")], "log", Options())
    load(db, [log.write_requests(tmp_path / "access.log", clock_ahead=3)], "hits", Options())
    truth = [(n, each.request) for n, (each, _) in enumerate(log.logged, start=1)]
    create_table(db, "truth", "id bigint, session bigint", truth)
    db.execute("CREATE VIEW events AS SELECT * FROM log JOIN truth USING (id)")
    summary(db, "log")
    alone = session_f(db)
    said = summary(db, "log", requests="hits")
    assert session_f(db) > max(alone + 0.05, said["expected_f"] - 0.1)
    db.execute("DELETE FROM hits WHERE id % 4 > 0")
    assert summary(db, "log", requests="hits")["expected_f"] <= 2 * 200 / (200 + 780)


@pytest.mark.python
@pytest.mark.public_data
def test_a_request_log_does_no_harm_where_requests_mostly_wait(db):
    load_workload(db, "directus_busy")
    load(db, [shared("workloads/directus_busy.requests.jsonl.gz")], "hits", Options())
    summary(db, "log", requests="hits")
    assert session_f(db) > 0.85


@pytest.mark.python
@pytest.mark.slow
def test_loops_that_fall_into_pieces_are_not_trusted(db):
    """A saturated server, where each request reads a dozen rows that nothing ties to it."""
    db.execute("""
        CREATE TABLE events AS
        SELECT row_number() OVER (ORDER BY ts, session, step) AS id, abs(hashint4(session * 99 + step)) % 6 AS actor,
               ts, event, event || abs(hashint4(session * 77 + step)) % 500 AS raw, session
        FROM (SELECT session, step, 'select * from ' || CASE step WHEN 0 THEN 'logins' WHEN 1 THEN 'queues'
                                                        ELSE 'users' END || ' where id = ' AS event,
                     round(session * 0.01 + sum(CASE WHEN step < 2 THEN 0.002
                                                ELSE (hashint4(session * 55 + step) & 63) / 2000.0 END)
                                            OVER (PARTITION BY session ORDER BY step), 3)::float8 AS ts
              FROM generate_series(1, 400) AS session, generate_series(0, 3 + (hashint4(session) & 15)) AS step) AS steps
    """)
    assert summary(db)["expected_f"] < session_f(db) + 0.1


@pytest.mark.python
@pytest.mark.public_data
@pytest.mark.parametrize("name", ["pgbench_mix", "davical"])
def test_a_model_of_requests_that_keep_their_connections_answers_for_one_event(db, name):
    load_workload(db, name)
    call(db, "train_sessions", model="m", source="log")
    sessionize(db, "log", model="m")
    assert session_f(db) > 0.97
    second = """
        SELECT (spoor.starts_session('m', array_agg(event ORDER BY id), array_agg(ts ORDER BY id))).starts
        FROM (SELECT * FROM events WHERE session = (SELECT session FROM events WHERE event ~ '^begin' ORDER BY id LIMIT 1)
              ORDER BY id LIMIT 2) AS opening
    """
    assert value(db, second) is False


@pytest.mark.python
@pytest.mark.slow
def test_values_that_followed_each_other_before_tell_like_requests_apart(db):
    """Each user has one basket, whose id is unlike the user's."""
    create_pooled(db, requests=600, per_second=150)
    db.execute("""
        UPDATE events SET raw = replace(
            event, '?', (session % 40 + CASE WHEN event LIKE '%users%' THEN 1000 ELSE 2000 END)::text)
    """)
    sessionize(db)
    with_few_users = session_f(db)
    db.execute("UPDATE events SET raw = replace(raw, '= 1', '= 1' || session)")
    sessionize(db)
    assert with_few_users > session_f(db) + 0.15


@pytest.mark.python
def test_a_model_links_another_day_and_counts_what_it_never_saw(db):
    create_pooled(db, "monday")
    create_pooled(db, seed=1)
    assert call(db, "train_sessions", model="m", source="monday")[0]["method"] == "linked"
    assert summary(db, model="m")["unknown_events"] == 0
    assert session_f(db) > 0.95
    firsts = "SELECT bool_and(first = session) FROM (SELECT session, min(id) AS first FROM found GROUP BY 1) f"
    assert value(db, firsts)
    renamed = db.execute(
        "UPDATE events SET event = 'select new' WHERE event LIKE '%t4_3%'"
    ).rowcount
    assert summary(db, model="m")["unknown_events"] == renamed > 0
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="span actors"):
        db.execute("SELECT spoor.starts_session('m', '{begin}', '{2026-01-01}')")


@pytest.mark.python
def test_values_tell_like_requests_apart_and_stay_out_of_the_model(db):
    create_pooled(db, requests=600, per_second=150)
    db.execute(
        "UPDATE events SET raw = replace(raw, '= ', '= ''secret') || '''' WHERE raw LIKE '%= %'"
    )
    call(db, "train_sessions", model="m", source="events")
    sessionize(db, model="m")
    with_values = session_f(db)
    db.execute("UPDATE events SET raw = event")
    sessionize(db, model="m")
    assert with_values > 0.9 > session_f(db) + 0.2
    stored = "SELECT concat(v, (SELECT array_agg(w) FROM spoor._vocabulary w)) FROM spoor._model_versions v"
    assert "secret" not in value(db, stored)


@pytest.mark.python
def test_the_result_is_the_same_for_any_row_order_id_type_and_block_size(db):
    create_pooled(db)
    call(db, "train_sessions", model="m", source="events")
    expected = sessionize(db, model="m")
    db.execute("""
        CREATE TABLE shuffled AS SELECT * FROM events ORDER BY hashint8(id);
        CREATE VIEW text_ids AS SELECT lpad(id::text, 6, '0') AS id, actor, ts, event, raw, duration_ms FROM events
    """)
    assert sessionize(db, "shuffled") == expected
    assert len(set(zip(sessionize(db, "text_ids"), expected, strict=True))) == len(set(expected))
    db.execute("""
        SELECT spoor._apply_to_stream(
            v, (t).events, (t).cuts, 'public.in_blocks', 'python', NULL, 'NULL::bigint AS session, NULL::real AS confidence',
            500, 400, 'linking.routines.apply', spoor._linking_columns((t).events))
        FROM spoor._session_version('m') AS v, spoor._model_task(v, 'events') AS t
    """)
    assert column(db, "SELECT session FROM in_blocks ORDER BY id") == expected


@pytest.mark.python
def test_an_update_equals_a_full_run_and_unusable_rows_get_null(db):
    rows = pooled_rows(0)
    create_table(db, "events", COLUMNS, rows[:1500])
    call(db, "train_sessions", model="m", source="events")
    db.execute("SELECT spoor.track_sessions('events', 'updated', 'm')")
    call(db, "update_sessions", source="events", output="updated", model="m")
    db.cursor().executemany(
        "INSERT INTO events VALUES (%s, %s, %s, %s, %s, %s, %s, %s)", rows[1500:]
    )
    db.execute("UPDATE events SET ts = NULL WHERE id = 7")
    call(db, "update_sessions", source="events", output="updated", model="m")
    whole = sessionize(db, model="m")
    assert column(db, "SELECT session FROM updated ORDER BY id") == whole
    assert [n for n, session in enumerate(whole, start=1) if session is None] == [7]


@pytest.mark.slow
def test_hops_that_only_the_pauses_show_are_seen(db, engine):
    """A third of the requests take a second connection, which is pinged like any other."""
    db.execute("""
        CREATE TABLE events AS
        SELECT row_number() OVER (ORDER BY n, part, step) AS id, (n + n / 3 + part) % 5 AS actor,
               round((n * 0.3 + (hashint4(n) & 255) / 1000.0 + part * 0.005 + step * 0.001), 3)::float8 AS ts,
               (ARRAY['select ?', 'begin', 'select a from t' || part, 'commit'])[step + 1] AS event, n AS session
        FROM generate_series(0, 599) AS n, generate_series(0, (n % 3 = 2)::int) AS part, generate_series(0, 3) AS step
    """)
    said = summary(db, engine=engine)
    if engine == "sql":
        assert "hop between connections" in said["reason"]
    else:
        assert said["method"] == "linked"
        assert session_f(db) > 0.95


@pytest.mark.python
@pytest.mark.parametrize("seed", range(3))
def test_like_requests_on_one_connection_are_not_chained_past_the_others(db, seed):
    db.execute(f"""
        CREATE TABLE events AS
        SELECT id, 1 AS actor, event, event AS raw, 0.1::float8 AS duration_ms, session,
               round(sum(CASE step WHEN 1 THEN 0.012 ELSE 0 END + (hashint8(id + {seed}) & 7) / 4000.0)
                     OVER (ORDER BY id), 3)::float8 AS ts
        FROM (SELECT row_number() OVER (ORDER BY session, step) AS id, *
              FROM generate_series(1, 150) AS session, abs(hashint4(session + 1000 * {seed}) % 4) AS route,
                   unnest('{{begin, select * from users}}'::text[] || array_fill(
                       'select * from t' || route, ARRAY[CASE route WHEN 0 THEN 9 ELSE 2 END]) || '{{commit}}')
                   WITH ORDINALITY AS steps (event, step)) AS steps
    """)
    assert summary(db)["method"] == "linked"
    assert session_f(db) == 1


@pytest.mark.python
def test_no_session_spans_two_databases(db):
    create_pooled(db, "one")
    db.execute("""
        CREATE TABLE events AS
        SELECT id * 2 + n AS id, actor || n AS actor, ts, event, raw, duration_ms, session * 2 + n AS session,
               'app' AS db_user, 'db' || n AS database, NULL::text AS application
        FROM one, generate_series(0, 1) AS n
    """)
    sessionize(db)
    assert session_f(db) > 0.95


@pytest.mark.python
def test_a_log_of_any_size_can_be_linked_on_request(db):
    create_pooled(db)
    for size in (1, 2, 9, 40):
        db.execute(f"CREATE OR REPLACE VIEW few AS SELECT * FROM events WHERE id <= {size}")
        assert None not in sessionize(db, "few", method="linked")


@pytest.mark.slow
def test_the_sql_engine_says_that_a_log_hops_and_what_to_do(db):
    create_pooled(db, requests=120, per_second=10)
    said = summary(db, engine="sql")
    assert "hop between connections" in said["reason"]
    assert ("--local" in said["reason"]) != value(db, "SELECT spoor._has_python()")
    assert said["expected_f"] == 0
    with pytest.raises(psycopg.Error, match=r"no SQL engine|needs PL/Python"):
        summary(db, engine="sql", method="linked")
    db.execute("UPDATE events SET actor = session % 7, ts = ts + session")
    assert "hop" not in summary(db, engine="sql")["reason"]
