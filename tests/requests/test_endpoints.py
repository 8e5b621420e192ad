"""spoor.endpoints, against the true route of each statement."""

from collections import Counter
from dataclasses import replace

import psycopg
import pytest
from generated import QueryLog
from request_support import load_recording, misplaced, overlay
from support import user_tables

from pg_spoor.base.queries import call
from pg_spoor.loader import load
from pg_spoor.readers.records import Options

BUSY = QueryLog(requests=600, at_once=10, held_for="transaction")


@pytest.fixture
def loaded(db, tmp_path):
    def load_both(log, served=None, clock_ahead=0.0):
        db.execute("DROP TABLE IF EXISTS queries, hits")
        load(db, [log.write(tmp_path / "postgresql.log")], "queries", Options())
        access = (served or log).write_requests(tmp_path / "access.log", clock_ahead)
        load(db, [access], "hits", Options())

    return load_both


def endpoints(db, **arguments):
    found = call(db, "endpoints", **{"source": "queries", "requests": "hits"} | arguments)
    return {row["endpoint"]: row for row in found}


def true_ms(log):
    totals = Counter()
    for each, _ in log.logged:
        totals[each.route] += 1000 * each.seconds * log.pace
    return totals


def wrong_share(found, log):
    truth = true_ms(log)
    differences = [abs(row["total_ms"] - truth[name]) for name, row in found.items()]
    return sum(differences) / 2 / truth.total()


@pytest.mark.python
def test_each_endpoint_has_its_requests_statements_and_time(db, loaded):
    log = replace(BUSY, planted="slow statement")
    loaded(log)
    found = endpoints(db)
    assert wrong_share(found, log) < 0.01
    requests = Counter({each.request: each.route for each in log.statements}.values())
    assert {name: row["requests"] for name, row in found.items() if row["requests"]} == requests
    assert sum(row["share"] for row in found.values()) == pytest.approx(1)

    name, first = next(iter(found.items()))
    assert name == "/planted" and "unindexed_rows" in first["templates"][0]
    assert first["template_calls"][0] == pytest.approx(requests[name], rel=0.01)
    query = "SELECT sum(duration_ms) FROM hits WHERE event = '/planted'"
    (response_ms,) = db.execute(query).fetchone()
    assert first["response_ms"] == pytest.approx(response_ms / requests[name])
    assert first["database_part"] == pytest.approx(true_ms(log)[name] / response_ms, rel=0.02)
    assert user_tables(db) == {"queries", "hits"}


@pytest.mark.slow
@pytest.mark.python
def test_the_offset_between_the_clocks_is_found(db, loaded):
    for ahead, pace in [(0, 1), (0.2, 1), (-47.3, 1), (2 * 3600 + 3.1, 1), (4, 10), (4, 0.1)]:
        log = replace(BUSY, pace=pace)
        loaded(log, clock_ahead=ahead)
        found = endpoints(db)
        (offset,) = {row["clock_offset_ms"] for row in found.values()}
        assert offset == pytest.approx(1000 * ahead, abs=10 * pace + 2)
        assert wrong_share(found, log) < 0.04, (ahead, pace)


@pytest.mark.python
def test_a_slow_minute_is_found_in_a_request_log_that_is_mostly_fast(db, loaded):
    loaded(BUSY)
    db.execute("""
        INSERT INTO hits (id, ts, actor, raw, event, method, status, started_at, duration_ms)
        SELECT 1000 + n, ts, actor, raw, '/health', 'GET', 200, started_at - interval '1 min' - n * interval '5 ms', 0
        FROM hits, generate_series(1, 2000) AS n WHERE id = 1
    """)
    found = endpoints(db)
    assert abs(found.popitem()[1]["clock_offset_ms"]) < 10 and wrong_share(found, BUSY) < 0.04


@pytest.mark.slow
@pytest.mark.python
def test_requests_of_another_time_or_other_traffic_are_refused(db, loaded):
    for seed, ahead, message in [
        (0, 2 * 86400, "not overlap"),
        (1, 0, "not rise"),
        (2, 0, "not rise"),
    ]:
        loaded(BUSY, replace(BUSY, seed=seed), ahead)
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=message) as error:
            endpoints(db)
        assert "The statements run from 2026-01-05 09:00:00" in error.value.diag.message_detail
        assert "$request_time $msec" in error.value.diag.message_hint


@pytest.mark.parametrize(
    "change", ["UPDATE hits SET duration_ms = NULL", "ALTER TABLE hits DROP started_at"]
)
def test_a_log_without_durations_gets_the_line_to_add(db, loaded, change):
    loaded(QueryLog(requests=5))
    db.execute(change)
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="no durations") as error:
        endpoints(db)
    assert "$request_time" in error.value.diag.message_hint
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="queries is not an access log"):
        endpoints(db, requests="queries")


@pytest.mark.slow
@pytest.mark.python
def test_assets_scanners_and_background_work_change_no_endpoint(db, loaded):
    loaded(BUSY)
    db.execute("""
        INSERT INTO hits (id, ts, actor, raw, event, method, status, started_at, duration_ms)
        SELECT id + copy * 1000, ts, actor, raw, added.path, 'GET', code,
               started_at + (id * 37 % 100) * interval '10 ms', CASE code WHEN 200 THEN duration_ms ELSE 1 END
        FROM hits, LATERAL (VALUES (1, '/static/app.css', 200), (2, '/probe-' || id, 404)) AS added (copy, path, code);
        INSERT INTO queries (id, actor, ts, raw, event, duration_ms)
        SELECT 100000 + row_number() OVER (), 'worker', at, '', 'select * from jobs', 20
        FROM generate_series((SELECT min(ts) FROM queries), (SELECT max(ts) FROM queries), '50 ms') AS at
    """)
    (jobs_ms,) = db.execute("SELECT sum(duration_ms) FROM queries WHERE id > 100000").fetchone()
    found = endpoints(db)
    background, missing = found.pop("(background)"), found.pop("(not found)")
    assert background["background"] and background["templates"][0] == "select * from jobs"
    assert background["total_ms"] == pytest.approx(jobs_ms, rel=0.05)
    assert missing["share"] < 0.01
    assert found.keys() == true_ms(BUSY).keys() and wrong_share(found, BUSY) < 0.04


@pytest.mark.slow
@pytest.mark.python
def test_statements_from_after_the_request_log_are_set_apart(db, loaded):
    loaded(replace(BUSY, at_once=3))
    db.execute("DELETE FROM hits WHERE id > 300")
    found = endpoints(db)
    assert 0.4 < found["(outside the request log)"]["share"] < 0.5
    assert sum(row["calls"] for row in found.values()) == pytest.approx(len(BUSY.logged), abs=5)


@pytest.mark.slow
@pytest.mark.python
def test_a_transaction_left_open_is_not_given_to_one_request(db, loaded):
    log = QueryLog(requests=300, routes=1, at_once=2, planted="slow statement")
    loaded(log)
    db.execute("""
        INSERT INTO queries (id, actor, ts, raw, event, duration_ms)
        SELECT -min(id), actor, min(ts) - interval '1 s', '', 'begin', 0 FROM queries GROUP BY actor
    """)
    found = {name: row for name, row in endpoints(db).items() if not row["background"]}
    assert found.keys() == true_ms(log).keys() and wrong_share(found, log) < 0.01


@pytest.mark.slow
@pytest.mark.python
def test_sessions_are_given_to_their_endpoints(db, loaded):
    loaded(BUSY)
    requests = [each.request for each, _ in BUSY.logged]
    query = "CREATE TABLE truth AS SELECT * FROM unnest(%s::bigint[]) WITH ORDINALITY AS t (session, id)"
    db.execute(query, [requests])
    found = endpoints(db, sessions="truth")
    routes = {session: name for name, row in found.items() for session in row["session_ids"]}
    assert routes == {each.request: each.route for each in BUSY.statements}


@pytest.mark.slow
@pytest.mark.python
def test_the_order_of_the_rows_changes_nothing(db, loaded):
    loaded(replace(BUSY, requests=100))
    db.execute("CREATE TABLE queries_2 AS SELECT * FROM queries ORDER BY md5(id::text)")
    db.execute("CREATE VIEW hits_2 AS SELECT * FROM hits ORDER BY md5(id::text)")
    once, again = endpoints(db), endpoints(db, source="queries_2", requests="hits_2")
    assert {name: pytest.approx(row["total_ms"]) for name, row in once.items()} == {
        name: row["total_ms"] for name, row in again.items()
    }


def test_route_tags_need_no_request_log(db, loaded):
    log = QueryLog(requests=60, tagged=True)
    loaded(log)
    found = endpoints(db, requests=None)
    assert wrong_share(found, log) < 0.001
    assert sum(row["requests"] for row in found.values()) == 60

    db.execute("CREATE TABLE truth AS SELECT id, tags ->> 'request_id' AS session FROM queries")
    by_kind = endpoints(db, requests=None, sessions="truth")
    assert wrong_share(by_kind, log) < 0.001
    assert sum(len(row["session_ids"]) for row in by_kind.values()) == 60

    db.execute(
        "UPDATE queries SET tags = tags || jsonb_build_object('route', '/posts/on-' || (tags ->> 'request_id'))"
    )
    assert list(endpoints(db, requests=None)) == ["/posts/{id}"]
    db.execute("UPDATE queries SET tags = NULL")
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="tag that names its route"):
        endpoints(db, requests=None)


@pytest.mark.public_data
@pytest.mark.python
@pytest.mark.parametrize(
    ("name", "at_once", "most"), [("oscar_busy", 0, 0.04), ("oscar_busy", 50, 0.1)]
)
def test_little_time_is_on_the_wrong_endpoint_in_a_real_recording(db, name, at_once, most):
    load_recording(db, name)
    if at_once:
        overlay(db, at_once)
    assert misplaced(db) < most


@pytest.mark.slow
@pytest.mark.python
def test_a_scant_or_coarse_log_loses_no_statement(db, loaded):
    loaded(QueryLog(requests=100))
    for change in [
        "DELETE FROM queries WHERE id > 1",
        "DELETE FROM hits WHERE id > 1",
        "UPDATE queries SET duration_ms = NULL",
        "UPDATE queries SET ts = date_trunc('second', ts)",
        "UPDATE hits SET started_at = date_trunc('second', started_at), status = NULL, method = NULL",
    ]:
        with db.transaction(force_rollback=True):
            db.execute(change)
            calls, ms = db.execute("SELECT count(*), sum(duration_ms) FROM queries").fetchone()
            found = endpoints(db).values()
        assert sum(row["calls"] for row in found) == pytest.approx(calls, abs=len(found) / 2), (
            change
        )
        assert sum(row["share"] or 0 for row in found) == pytest.approx(1 if ms else 0, abs=0.002)
